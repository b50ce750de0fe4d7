#pragma once

#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "expr/expr.h"

namespace tw {

// Lane IR: scalars and vectors in registers, flat addresses, and explicit control flow. Its expressions evaluate all
// their operands, Selects too, and hold no Load, Checked or Reduce.

struct LaneStatement;
using LaneBlock = std::vector<LaneStatement>;

/// Names a value for the rest of the block.
struct LaneLet {
  Var var;
  Expr value;
};

/// Sets a register, which keeps its value across blocks and turns until it is set again.
struct LaneAssign {
  Var var;
  Expr value;
};

/// Stores the first `lanes` lanes of `value`: one after another from a scalar offset, or each at its own.
struct LaneWrite {
  Buffer buffer;
  Expr offset;
  Expr value;
  int lanes = 1;
  bool streams = false;
  Expr mask;  // on a CPU, with a scalar offset: the lanes to store, if not all
};

/// Any offset is allowed.
struct LanePrefetch {
  Buffer buffer;
  Expr offset;
  bool skips_first_cache = false;
};

/// Does nothing, but what is read after it is read afresh, and not kept in a register from before.
struct LaneForget {};

/// Reports that the subscript at a check site had this value, and ends the kernel.
struct LaneFail {
  int site = 0;
  Expr value;
};

// The statements from here to LaneInstruction are for GPUs, whose Lane IR is the scalar program of one thread. A place
// is a scalar Read that stands for the element and not for its value.

/// Moves `count` consecutive elements in one access: a power of two, and at most 16 bytes, on which both places are
/// aligned. Their types may differ; `count` is in elements of `from`.
struct LaneCopy {
  Expr to;
  Expr from;
  int count = 1;
};

/// Combines `values` with consecutive elements from a place, each atomically. Several are aligned as for a LaneCopy.
struct LaneAtomic {
  ReduceKind kind = ReduceKind::Sum;
  Expr to;
  std::vector<Expr> values;
};

/// Names, for the rest of the block, the `value` of the thread in this warp whose number differs in the bits of `mask`.
/// Every thread of the warp takes part.
struct LaneExchange {
  Var var;
  Expr value;
  int mask = 1;
};

/// Waits for the other threads, and orders their accesses to memory.
struct LaneBarrier {
  bool whole_block = true;  // or just the warp
};

struct LaneOperand {
  enum class Kind : uint8_t {
    In,
    Out,      // a place, or a Var that is named for the rest of the block
    InOut,    // a place
    Address,  // of a place in global memory
  };
  Kind kind = Kind::In;
  Expr value;
};

/// Instructions in the target's own assembly language, which keep their order. `%0` is the first operand, and those
/// that are written come first. Two with one name and one text share a function in the source.
struct LaneInstruction {
  std::string name;
  std::string text;
  std::vector<LaneOperand> operands;
};

enum class Unrolling : uint8_t { Free, Always, Never };

/// A parallel loop starts at 0, and its body uses no value from outside but the indices of loops.
struct LaneLoop {
  Var index;
  Expr begin;
  Expr end;
  bool parallel = false;
  Unrolling unrolling = Unrolling::Free;  // on a GPU
  LaneBlock body;
};

struct LaneBranch {
  Expr condition;
  LaneBlock then_body;
  LaneBlock else_body;
};

struct LaneStatement {
  std::variant<LaneLet, LaneAssign, LaneWrite, LanePrefetch, LaneForget, LaneFail, LaneCopy, LaneAtomic, LaneExchange,
               LaneBarrier, LaneInstruction, LaneLoop, LaneBranch>
      node;
};

enum class Memory : uint8_t { Argument, SharedScratch, ThreadScratch, Stack };

/// Where a buffer lives. Two buffers overlap only if they have the same placement, or are arguments that are only read.
struct Placement {
  Memory memory = Memory::Argument;
  int64_t position = 0;  // the argument's number, the offset in bytes, or a number of its own on the stack
  auto operator<=>(const Placement&) const = default;
};

struct MemoryPlan {
  std::unordered_map<Buffer, Placement> placements;
  int64_t shared_bytes = 0;
  int64_t thread_bytes = 0;
};

struct LaneProgram {
  MemoryPlan memory;
  LaneBlock body;
};

Expr broadcast(const Expr& value, int lanes);
Expr ramp(const Expr& base, int64_t stride, int lanes);
Expr shuffle(std::vector<Expr> vectors, std::vector<int> picks);
/// Lanes that `mask` turns off touch no memory and give 0.
Expr read(const Buffer& buffer, const Expr& offset, int lanes, const Expr& mask = {});
Expr any_lane(const Expr& mask);
/// True in the first `active` of `lanes` lanes.
Expr prefix_mask(int active, int lanes);

}  // namespace tw
