#include "support/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <tuple>
#include <vector>

#include "support/digest.h"
#include "support/folders.h"
#include "support/read_file.h"

namespace tw {
namespace {

// "TWCODE" and the format's version.
constexpr uint64_t kFormat = 0x0002'4544'4F43'5754;
// Each subfolder is trimmed to its share of the capacity on its own, so a store lists only a few files.
constexpr uint64_t kSubfolders = 64;
constexpr int64_t kMaxEntryBytes = 64 << 20;
constexpr std::string_view kSuffix = ".code";

/// An entry is this, the whole key, the code, and a digest of all three. With the key inside, two keys that get the
/// same file name cost a compile and never a wrong answer.
struct Preamble {
  uint64_t format = kFormat;
  uint64_t key_bytes = 0;
};

template <typename Value>
std::string_view raw_bytes(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string encode(std::string_view key, std::string_view code) {
  std::string entry(raw_bytes(Preamble{.key_bytes = key.size()}));
  entry.append(key).append(code);
  return entry.append(raw_bytes(digest(entry)));
}

std::optional<std::string> decode(std::string_view entry, std::string_view key) {
  Preamble preamble;
  if (entry.size() < sizeof preamble + key.size() + sizeof(uint64_t)) return std::nullopt;
  const std::string_view body = entry.substr(0, entry.size() - sizeof(uint64_t));
  if (!entry.ends_with(raw_bytes(digest(body)))) return std::nullopt;
  std::memcpy(&preamble, body.data(), sizeof preamble);
  if (preamble.format != kFormat || body.substr(sizeof preamble, preamble.key_bytes) != key) return std::nullopt;
  return std::string(body.substr(sizeof preamble + key.size()));
}

std::string path_of(const std::string& folder, std::string_view key) {
  const uint64_t name = digest(key);
  return fmt::format("{}/{:02}/{:016x}{}", folder, name % kSubfolders, name, kSuffix);
}

/// Readers see the old file or the new one. A crash may leave it cut, which the digest reveals, so there is no fsync.
bool replace_file(const std::string& path, std::string_view bytes) {
  std::string temporary = path + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return false;
  const bool written = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(file) == 0 && written && rename(temporary.c_str(), path.c_str()) == 0) return true;
  unlink(temporary.c_str());
  return false;
}

/// Deletes the entries that were used longest ago, and abandoned temporary files with them, but never the newest.
void trim(const std::string& subfolder, int64_t capacity_bytes) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(subfolder.c_str()), closedir);
  if (!listing) return;
  std::vector<std::tuple<int64_t, int64_t, int64_t, std::string>> files;
  int64_t total = 0;
  while (const dirent* item = readdir(listing.get())) {
    const std::string name = item->d_name;
    struct stat status{};
    if (name.find(kSuffix) == std::string::npos || fstatat(dirfd(listing.get()), name.c_str(), &status, 0) != 0)
      continue;
    const int64_t bytes = std::max<int64_t>(status.st_size, status.st_blocks * 512);
    files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, bytes, name);
    total += bytes;
  }
  std::sort(files.begin(), files.end());
  for (size_t oldest = 0; oldest + 1 < files.size() && total > capacity_bytes; ++oldest) {
    const auto& [seconds, nanoseconds, bytes, name] = files[oldest];
    unlinkat(dirfd(listing.get()), name.c_str(), 0);
    total -= bytes;
  }
}

}  // namespace

DiskCache::DiskCache(std::string folder, std::string build, int64_t capacity_bytes)
    : folder_(std::move(folder)), capacity_bytes_(capacity_bytes), build_(std::move(build)) {
  if (build_.empty()) folder_.clear();
}

std::optional<std::string> DiskCache::load(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string whole_key = build_ + std::string(key);
  const std::string path = path_of(folder_, whole_key);
  struct stat status{};
  // An entry is machine code that will run, so another user's is not trusted.
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()) return std::nullopt;
  std::optional<std::string> code = decode(try_read_file(path, kMaxEntryBytes).value_or(""), whole_key);
  if (code) utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return code;
}

void DiskCache::store(std::string_view key, std::string_view code) const {
  if (folder_.empty()) return;
  const std::string whole_key = build_ + std::string(key);
  const std::string path = path_of(folder_, whole_key);
  const std::string entry = encode(whole_key, code);
  if (std::ssize(entry) > kMaxEntryBytes) return;
  make_parent_folders(path);
  if (replace_file(path, entry)) trim(path.substr(0, path.rfind('/')), capacity_bytes_ / int64_t{kSubfolders});
}

}  // namespace tw
