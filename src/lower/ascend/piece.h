#pragma once

#include <string>
#include <vector>

#include "lower/lane_ir.h"
#include "target/ascend.h"

namespace tw::ascend {

/// A buffer on the core, or a tensor that the launch writes.
struct Storage {
  std::string name;
  CoreMemory memory = CoreMemory::Ub;
  int64_t bytes = 0;
  std::vector<Buffer> views;  // one for each type in which it is used
  bool may_double = true;
  bool is_global = false;
};

struct Touch {
  size_t storage = 0;
  Pipe pipe = Pipe::S;
  bool writes = false;
  auto operator<=>(const Touch&) const = default;
};

/// Code that needs no flag inside it, or a loop around such pieces.
struct Piece {
  LaneBlock code;
  std::vector<Touch> touches;

  // Of a loop, which runs from 0.
  Var index;
  Expr count;
  Var side;  // if it has double buffers: which copy this turn uses
  std::vector<Piece> body;

  // Flags and barriers.
  LaneBlock before;
  LaneBlock after;

  [[nodiscard]] bool is_loop() const { return static_cast<bool>(index); }
};

}  // namespace tw::ascend
