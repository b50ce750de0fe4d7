#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "program/program.h"

namespace tw {

struct ArgumentLayout {
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // in elements; empty means dense and row-major
};

using SizeValues = std::map<std::string, int64_t>;

/// The program for one call: constant shapes, the arguments' strides, ranges on all indices, and bounds proven or
/// checked. There is one layout for each parameter; one that is absent takes its shape from the sizes. `sizes` may name
/// any size, and must agree with the shapes. Fails with `name`, `shape`, `bounds` or `limit`.
Program specialize(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                   const SizeValues& sizes);

}  // namespace tw
