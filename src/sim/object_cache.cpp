#include "sim/object_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "support/read_file.h"

namespace tw::sim {
namespace {

// A key has one slot, and takes it from any other key. That bounds the folder without ever listing it.
constexpr size_t kSlots = 8192;
constexpr size_t kMostEntryBytes = size_t{16} << 20U;

std::string digest(std::string_view bytes) { return fmt::format("{:016x}", std::hash<std::string_view>()(bytes)); }

std::string path_of(const std::string& folder, std::string_view key) {
  return fmt::format("{}/{:04}.sim", folder, std::hash<std::string_view>()(key) % kSlots);
}

/// An entry holds its whole key, so another key is a miss, and a digest, so a file that was cut is one too.
std::string entry_of(std::string_view key, std::string_view object) {
  return fmt::format("{}{}{}{}", digest(key), key, digest(object), object);
}

}  // namespace

std::optional<std::string> load_object(const std::string& folder, std::string_view key) {
  if (folder.empty()) return std::nullopt;
  const std::string path = path_of(folder, key);
  struct stat status{};
  // It is machine code that will run, so another user's is not trusted.
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()) return std::nullopt;
  const std::string entry = try_read_file(path, kMostEntryBytes).value_or("");
  const size_t object_start = entry_of(key, "").size();
  if (entry.size() <= object_start) return std::nullopt;
  std::string object = entry.substr(object_start);
  return entry == entry_of(key, object) ? std::optional(std::move(object)) : std::nullopt;
}

void store_object(const std::string& folder, std::string_view key, std::string_view object) {
  const std::string entry = entry_of(key, object);
  if (folder.empty() || entry.size() > kMostEntryBytes) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const std::string path = path_of(folder, key);
  std::string temporary = path + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return;
  const bool written = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !written || rename(temporary.c_str(), path.c_str()) != 0) unlink(temporary.c_str());
}

}  // namespace tw::sim
