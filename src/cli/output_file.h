#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tw {

/// One file for `save_outputs` to write.
struct OutputFile {
  std::string path;
  std::string prefix;
  const std::byte* data = nullptr;  // only `save_outputs` reads it
  int64_t data_bytes = 0;
};

/// Fails with `io` unless the files are distinct, writable and have room on their disks. It changes nothing.
void require_writable(std::span<const OutputFile> files);

/// Writes every file under a temporary name, and only then renames them all, so a failure leaves the old files as they
/// were. A symbolic link is written through. A pipe, a device or an open descriptor is written in place.
void save_outputs(std::span<const OutputFile> files);

/// Whether `path` is the file or pipe that standard output goes to.
bool is_standard_output(const std::string& path);

/// Writes all of `bytes`. Returns 0, or the `errno` that stopped it.
int write_all(int descriptor, std::string_view bytes);

}  // namespace tw
