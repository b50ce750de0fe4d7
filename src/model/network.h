#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/folder.h"

namespace tw::model {

/// A model for inputs of known shapes, as tensors of the builder. Any placeholder but an input is known to the folder.
struct Network {
  std::vector<TensorRef> inputs;
  std::vector<TensorRef> outputs;
  Folder folder;
  /// The model's nodes for people, by the serial of the last tensor that each made.
  std::map<uint64_t, std::string> nodes;
};

}  // namespace tw::model
