#pragma once

#include <cstdint>
#include <vector>

#include "program/open_program.h"

namespace tw {

/// How code for fixed sizes serves an open one that only counts independent slices, such as rows or a batch. A piece is
/// the kernel for a power of two of them, from 1 to `largest_piece`, on tensors that start at its first slice.
struct Slicing {
  std::vector<int64_t> slice_bytes;  // of each parameter and then each result; 0 for one that every piece gets whole
  int64_t largest_piece = 1;
  bool may_repeat = false;  // computing a slice twice does no harm
};

/// Fails with `unsupported`, and the reason, unless one size is open and it is of that kind.
Slicing find_slicing(const OpenProgram& open);

struct Piece {
  int64_t first = 0;
  int64_t slices = 1;
};

/// The piece to run when `done` of `total` slices are done. After it, `first + slices` are.
Piece next_piece(const Slicing& slicing, int64_t done, int64_t total);

}  // namespace tw
