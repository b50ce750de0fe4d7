#pragma once

#include <cstdint>

namespace tw {

/// How one dense argument or result travels between the host and a device.
struct Transfer {
  int64_t bytes = 0;
  bool by_value = false;
  bool read = false;
  bool written = false;
};

}  // namespace tw
