#include "support/read_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace tw {

std::optional<std::string> try_read_file(const std::string& path, size_t most_bytes) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  std::string text;
  std::array<char, 4096> chunk{};
  int error = 0;
  while (text.size() < most_bytes && error == 0) {
    const ssize_t count = read(file, chunk.data(), std::min(chunk.size(), most_bytes - text.size()));
    if (count == 0) break;
    if (count > 0) text.append(chunk.data(), static_cast<size_t>(count));
    if (count < 0 && errno != EINTR) error = errno;
  }
  close(file);
  if (error == 0) return text;
  errno = error;
  return std::nullopt;
}

}  // namespace tw
