#pragma once

#include <cstdint>
#include <string_view>

namespace tw {

/// FNV-1a, which changes whenever any one byte does. Tuning records hold its values, so it must stay as it is.
constexpr uint64_t digest(std::string_view bytes) {
  uint64_t value = 0xCBF29CE484222325;
  for (const char byte : bytes) value = (value ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return value;
}

}  // namespace tw
