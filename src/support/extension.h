#pragma once

#include <algorithm>
#include <string_view>

namespace tw {

/// Whether a file's name ends in `extension`, such as ".onnx", in small letters or in capitals.
inline bool has_extension(std::string_view path, std::string_view extension) {
  const auto small = [](char byte) { return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte; };
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()), extension, {}, small);
}

}  // namespace tw
