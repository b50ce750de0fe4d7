#pragma once

#include <string>
#include <vector>

#include "model/network.h"
#include "target/target.h"

namespace tw::model {

/// A tensor that is stored: an input, a constant, or the result of a step.
struct Value {
  TensorType type;
  ConstantRef constant;
};

/// One call of a kernel.
struct Step {
  std::string source;          // the same for steps that compute the same
  std::vector<size_t> values;  // its parameters, and then its result
  std::vector<std::string> nodes;
};

/// The first values are the inputs. Each output is the result of a step, and no two are the same.
struct Steps {
  std::vector<Value> values;
  size_t inputs = 0;
  std::vector<size_t> outputs;
  std::vector<Step> steps;
};

/// Cuts a network into kernels, with its constants folded and its weights packed. Call it on a large stack.
Steps make_steps(Network network, const Target& target);

}  // namespace tw::model
