#include "cli/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <list>
#include <map>
#include <optional>
#include <tuple>

#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;

[[noreturn]] void fail_write(const std::string& path, int error) {
  fail(Code::Io, fmt::format("cannot write '{}': {}", path, std::strerror(error)), {},
       error == ENOENT ? "create its folder first" : "");
}

std::optional<struct stat> status_of(const fs::path& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

/// The file that a rename must replace, which need not exist yet, or nothing where `path` is written in place.
std::optional<fs::path> file_to_replace(const std::string& path) {
  if (const auto status = status_of(path)) {
    if (S_ISDIR(status->st_mode)) fail_write(path, EISDIR);
    if (is_standard_output(path)) return std::nullopt;
    // A rename would replace a read-only file too.
    if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) fail_write(path, errno);
    if (!S_ISREG(status->st_mode)) return std::nullopt;
  } else if (errno != ENOENT) {
    fail_write(path, errno);
  }
  std::error_code error;
  fs::path file = fs::absolute(path, error);
  for (int links = 0; links < kMostLinks && !error; ++links) {
    const fs::path folder = fs::canonical(file.parent_path(), error);
    if (error) break;
    file = folder / file.filename();
    if (std::error_code absent; !fs::is_symlink(file, absent)) return file;
    // Such a link, as /dev/fd/3 is, stands for a descriptor, whose holder would never see a new file.
    if (folder.native().starts_with("/proc/")) return std::nullopt;
    file = folder / fs::read_symlink(file, error);
  }
  fail_write(path, error ? error.value() : ELOOP);
}

int write_contents(int descriptor, const OutputFile& file) {
  if (const int error = write_all(descriptor, file.prefix)) return error;
  return write_all(descriptor, {reinterpret_cast<const char*>(file.data), static_cast<size_t>(file.data_bytes)});
}

void write_in_place(const OutputFile& file) {
  const int descriptor =
      is_standard_output(file.path) ? dup(STDOUT_FILENO) : open(file.path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (descriptor < 0) fail_write(file.path, errno);
  const int error = write_contents(descriptor, file);
  close(descriptor);
  if (error != 0) fail_write(file.path, error);
}

/// A new file beside the one that it is to replace. It is removed unless it is committed.
class Replacement {
 public:
  Replacement(const OutputFile& file, fs::path destination) : file_(file), destination_(std::move(destination)) {
    for (int attempt = 0; descriptor_ < 0; ++attempt) {
      temporary_ = destination_.parent_path() / fmt::format(".tilewright-{}-{}.tmp", getpid(), attempt);
      descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      if (descriptor_ < 0 && errno != EEXIST) fail_write(file_.path, errno);
    }
  }
  ~Replacement() {
    close(descriptor_);
    if (!committed_) unlink(temporary_.c_str());
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  void write() const {
    // Some file systems keep no owners or modes, and only root may give a file away.
    if (const auto old = status_of(destination_)) {
      std::ignore = fchown(descriptor_, old->st_uid, old->st_gid);
      std::ignore = fchmod(descriptor_, old->st_mode & ACCESSPERMS);
    }
    if (const int error = write_contents(descriptor_, file_)) fail_write(file_.path, error);
    // A full disk may show only now, and a crash must not leave the name on data that never reached the disk.
    if (fsync(descriptor_) != 0 && errno != EINVAL) fail_write(file_.path, errno);
  }

  void commit() {
    if (rename(temporary_.c_str(), destination_.c_str()) != 0) fail_write(file_.path, errno);
    committed_ = true;
  }

 private:
  const OutputFile& file_;
  fs::path destination_;
  fs::path temporary_;
  int descriptor_ = -1;
  bool committed_ = false;
};

void require_room(const OutputFile& file, const fs::path& folder, std::map<uint64_t, int64_t>& bytes_by_disk) {
  struct statvfs disk = {};
  // A file system without blocks does not know its room.
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return;
  int64_t& bytes = bytes_by_disk[disk.f_fsid];
  bytes = saturating_add(bytes, file.data_bytes);
  const uint64_t free_bytes = (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
  if (static_cast<uint64_t>(bytes) <= free_bytes) return;
  fail(Code::Io,
       fmt::format("cannot write '{}': the outputs need {} bytes, and its disk has {} free", file.path, bytes,
                   free_bytes),
       {}, "free some space, or choose another disk");
}

}  // namespace

void require_writable(std::span<const OutputFile> files) {
  std::map<fs::path, std::string> claimed;
  std::map<uint64_t, int64_t> bytes_by_disk;
  for (const OutputFile& file : files) {
    const std::optional<fs::path> destination = file_to_replace(file.path);
    if (!destination) continue;
    if (const auto [first, is_new] = claimed.emplace(*destination, file.path); !is_new) {
      fail(Code::Io, fmt::format("the outputs '{}' and '{}' are one file", first->second, file.path), {},
           "give each output a file of its own");
    }
    const Replacement trial(file, *destination);
    require_room(file, destination->parent_path(), bytes_by_disk);
  }
}

void save_outputs(std::span<const OutputFile> files) {
  std::list<Replacement> replacements;
  std::list<const OutputFile*> streams;
  for (const OutputFile& file : files) {
    if (const std::optional<fs::path> destination = file_to_replace(file.path)) {
      replacements.emplace_back(file, *destination).write();
    } else {
      streams.push_back(&file);
    }
  }
  // What goes to a stream cannot be taken back, so it waits for the steps that are likelier to fail.
  for (const OutputFile* file : streams) write_in_place(*file);
  for (Replacement& replacement : replacements) replacement.commit();
}

bool is_standard_output(const std::string& path) {
  const auto file = status_of(path);
  struct stat output = {};
  // Terminals and /dev/null keep nothing, so sharing them does no harm.
  return file && !S_ISCHR(file->st_mode) && fstat(STDOUT_FILENO, &output) == 0 && file->st_dev == output.st_dev &&
         file->st_ino == output.st_ino;
}

int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd ready = {.fd = descriptor, .events = POLLOUT};
      poll(&ready, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace tw
