#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/specialize.h"

// Reverse-mode differentiation, from a Program to the source of other kernels. docs/gradients.md has the rules.
namespace tw::gradient {

/// A kernel that takes the program's parameters and then a gradient for each float result, and returns the gradients
/// of the parameters named in `wanted`, by default all the floats. The sizes in `fixed` become constants.
/// Fails with `unsupported`, `name`, `type` or `limit`.
std::string gradient_source(const Program& program, const std::optional<std::vector<std::string>>& wanted,
                            const SizeValues& fixed);

/// A gradient in two passes, the first of which keeps what would be dear to compute again.
struct Passes {
  /// Takes the program's parameters, and returns its results and then the saved tensors: together, the *outputs*.
  /// It is empty where nothing is saved, and the program itself will do.
  std::string forward;
  /// Takes the values `kept`, the gradients of the outputs `seeded`, and the `sizes` by name. It is empty where there
  /// is nothing to compute.
  std::string backward;
  std::vector<size_t> kept;  // positions among the parameters, followed by the outputs
  std::vector<size_t> seeded;
  std::vector<std::string> sizes;
  /// For each parameter, the position of its gradient among the arguments of `backward` followed by its results.
  /// Several may share one, and one that is 0 or not wanted has none.
  std::vector<std::optional<size_t>> gradients;
};

/// `wanted` are positions of float parameters. `seeded` are the outputs that have a gradient, by default the float
/// results. It changes nothing in `forward`, and needs no value that the default does not keep.
Passes split_passes(const Program& program, const std::vector<size_t>& wanted,
                    const std::optional<std::vector<size_t>>& seeded, const SizeValues& fixed);

}  // namespace tw::gradient
