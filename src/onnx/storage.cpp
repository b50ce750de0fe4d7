#include "onnx/storage.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "support/diagnostic.h"
#include "support/phrases.h"

namespace tw::onnx {
namespace {

namespace fs = std::filesystem;

int64_t time_of(const struct stat& status) { return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec; }

bool is_under(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

OpenFile::OpenFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_ < 0) refuse(std::strerror(errno));
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    refuse("it is not a regular file");
  }
  size_ = status.st_size;
  written_at_ = time_of(status);
}

OpenFile::~OpenFile() { close(descriptor_); }

void OpenFile::refuse(std::string_view why) const {
  fail(Code::Io, fmt::format("cannot read '{}': {}", printable(path_), why));
}

void OpenFile::with_contents(const std::function<void(std::string_view)>& action) const {
  const auto length = static_cast<size_t>(std::max<int64_t>(size_, 1));
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) refuse(std::strerror(errno));
  const auto unmap = [length](void* pages) { munmap(pages, length); };
  const std::unique_ptr<void, decltype(unmap)> mapped(start, unmap);
  action({static_cast<const char*>(start), static_cast<size_t>(size_)});
}

void OpenFile::read(int64_t offset, int64_t bytes, std::byte* to) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, to + done, static_cast<size_t>(bytes - done), offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) refuse(std::strerror(errno));
    done += std::max<ssize_t>(count, 0);
  }
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || status.st_size != size_ || time_of(status) != written_at_)
    refuse("it has changed since the model was loaded, so load it again");
}

fs::path external_path(const fs::path& model, const std::string& location) {
  const fs::path relative = location;
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const bool is_plain = relative.is_relative() && location.find('\0') == std::string::npos;
  fs::path found = is_plain ? fs::canonical(folder / relative, error) : fs::path();
  if (is_plain && error)
    fail(Code::Io, fmt::format("cannot read the model's external data '{}': {}", printable(location), error.message()));
  // A hub's cache keeps a model and its data as links into one other folder.
  if (is_under(found, folder) || is_under(found, fs::canonical(model, error).parent_path())) return found;
  fail(Code::Io, fmt::format("the model's external data '{}' is outside its folder", printable(location)), {},
       "keep the data beside the model, or in a folder below it");
}

}  // namespace tw::onnx
