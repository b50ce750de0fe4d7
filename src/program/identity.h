#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "program/program.h"

namespace tw {

/// What a specialised program computes, whatever its names and its spelling. Tuning records hold the digests, so those
/// of a program must not change between releases.
struct ProgramIdentity {
  uint64_t computation = 0;  // with its sizes, strides and precision
  uint64_t structure = 0;    // the same without the sizes and the other constants
  /// Of its tensors and indices, in an order that depends only on the computation.
  std::vector<std::string> names;
  /// In the same order, the extents of each tensor and the number of values that each index may take.
  std::vector<int64_t> extents;
};

ProgramIdentity identify(const Program& program);

/// The program with the names of another that has the same structure. Fails with `schedule` if they cannot be that.
Program with_names(const Program& program, const std::vector<std::string>& names);

}  // namespace tw
