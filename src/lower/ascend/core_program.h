#pragma once

#include <array>
#include <string>
#include <unordered_map>
#include <vector>

#include "lower/lane_ir.h"
#include "target/ascend.h"
#include "target/gpu_plan.h"

namespace tw::ascend {

// A core's program is scalar Lane IR in which each LaneInstruction is a call: its operands, and then its text. A text
// with `%0` is all the arguments. Three names are not calls.

/// (address, place...): a pointer, with one name for all the places. Its text is the memory's qualifier.
constexpr const char* kDeclarePointer = "pointer";
/// (place, arguments...): the scalar unit's cache of a tensor.
constexpr const char* kDeclareCache = "Cache";
constexpr const char* kReturn = "return";

/// One function, and the cores that run it.
struct CoreLaunch {
  std::string name;                  // of an operation, for people
  std::vector<std::string> tensors;  // what it computes
  std::string unit;                  // that does the main work
  int cores = 1;
  Var core;
  std::vector<Var> loop_indices;  // of the host's loops around it, outermost first
  std::vector<Buffer> global;     // the tensors that it touches
  Buffer reports;                 // a block for each core, if a subscript can fail
  std::array<int64_t, kCoreMemories> used_bytes{};
  LaneBlock body;
};

struct CoreProgram {
  std::vector<Buffer> arguments;  // the parameters, then the results
  std::unordered_map<Buffer, int64_t> scratch_offsets;
  int64_t scratch_bytes = 0;
  std::vector<CoreLaunch> launches;
  std::vector<GpuStep> steps;
};

}  // namespace tw::ascend
