#pragma once

#include <span>

#include "model/network.h"
#include "onnx/file.h"

namespace tw::onnx {

struct Imported {
  model::Network network;
  /// For each input, whether its values decided a shape or a branch, so that the network serves only those.
  std::vector<bool> is_pinned;
};

/// `names` are those of the inputs, which take the place of any initializers. Call it on a large stack, for a model
/// that has passed `check_model`.
Imported import_model(const File& file, std::span<const std::string> names, std::span<const model::HostTensor> inputs,
                      model::Folder folder);

}  // namespace tw::onnx
