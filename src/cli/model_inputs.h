#pragma once

#include <string>
#include <vector>

#include "cli/options.h"
#include "onnx/model.h"

namespace tw {

/// The inputs that a command line gives to a model. Absent ones are random, with the extents of `--size`: floats from
/// -1 to 1, and otherwise 0 or 1, which suits both indices and masks.
class ModelInputs {
 public:
  ModelInputs(const onnx::Model& model, const CommandOptions& options);

  [[nodiscard]] const onnx::Feeds& feeds() const { return feeds_; }
  [[nodiscard]] const std::vector<std::string>& random_names() const { return random_names_; }

 private:
  std::byte* add(const std::string& name, const model::TensorType& type);

  std::vector<Block> blocks_;
  onnx::Feeds feeds_;
  std::vector<std::string> random_names_;
};

}  // namespace tw
