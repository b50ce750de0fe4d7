#pragma once

#include <map>
#include <string>

#include "model/formulas.h"

namespace tw::model {

/// The constants that a model's plans have in common, by how they are computed.
class SharedConstants {
 public:
  /// `source` is a kernel of these parameters. `threads` is for a large one.
  ConstantRef computed_by(const std::string& source, const std::vector<ConstantRef>& parameters, const TensorType& type,
                          std::optional<int> threads);

 private:
  std::map<std::string, std::weak_ptr<const Constant>> known_;
};

/// Works out tensors that depend on constants alone, on the host.
class Folder {
 public:
  Folder(SharedConstants& shared, std::optional<int> threads) : shared_(shared), threads_(threads) {}

  /// Says what a tensor holds.
  void give(const TensorRef& tensor, ConstantRef constant);
  /// Every placeholder behind the tensor must have been given. Nothing is computed until its data is asked for.
  ConstantRef fold(const TensorRef& tensor);
  [[nodiscard]] bool knows(const BuiltTensor& tensor) const { return known_.contains(&tensor); }

 private:
  SharedConstants& shared_;
  std::optional<int> threads_;
  TensorMap<std::pair<TensorRef, ConstantRef>> known_;
};

}  // namespace tw::model
