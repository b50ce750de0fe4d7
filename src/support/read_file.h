#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace tw {

/// Up to `most_bytes` from the start of a file of any kind. Without a value, `errno` tells why.
std::optional<std::string> try_read_file(const std::string& path, size_t most_bytes);

}  // namespace tw
