#pragma once

#include <unordered_map>

#include "gradient/steps.h"

namespace tw::gradient {

/// The steps that take gradients from a kernel's results to its parameters. They read the kernel's own tensors.
struct Reversal {
  Steps steps;
  std::vector<Requirement> requirements;
  /// The definition of each wanted parameter's gradient, in its type. One that nothing reaches is absent.
  std::unordered_map<Buffer, Step> gradients;
};

/// `seeds` gives some of the kernel's tensors the parameter that holds a gradient. None passes through `constants`.
Reversal reverse(const PureKernel& kernel, const BufferSet& wanted, const std::unordered_map<Buffer, Buffer>& seeds,
                 const BufferSet& constants);

}  // namespace tw::gradient
