#pragma once

#include <cstddef>
#include <cstdint>

namespace tw {

/// Where things will lie when the code runs.
struct RelocationAddresses {
  int64_t place = 0;
  int64_t symbol = 0;
  int64_t stub = 0;  // jumps to the symbol, should that be too far for a call
  int64_t slot = 0;  // holds the symbol's address
};

/// Applies an ELF relocation of position-independent code. The numbers of x86-64's and AArch64's do not overlap.
void relocate(uint64_t type, std::byte* place, const RelocationAddresses& addresses, int64_t addend);

/// Whether it reads `RelocationAddresses::slot`.
bool needs_slot(uint64_t type);

}  // namespace tw
