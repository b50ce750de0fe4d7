#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "expr/scalar.h"
#include "runtime/memory.h"

namespace tw::model {

struct TensorType {
  ScalarType type = ScalarType::F32;
  std::vector<int64_t> shape;

  /// These saturate.
  [[nodiscard]] int64_t count() const;
  [[nodiscard]] int64_t bytes() const;
  bool operator==(const TensorType&) const = default;
};

/// "f32[2, 3]".
std::string to_string(const TensorType& tensor);

/// Dense, in the host's memory.
struct HostTensor : TensorType {
  const std::byte* data = nullptr;
};

/// A dense tensor that never changes. It is read or computed when it is needed, and a large one is dropped when no one
/// holds its data: so a weight takes memory only in the form that a plan uses.
class Constant {
 public:
  using Fill = std::function<void(std::byte*)>;

  Constant(TensorType type, Fill fill);

  [[nodiscard]] const TensorType& type() const { return type_; }
  /// No other has had it.
  [[nodiscard]] uint64_t serial() const { return serial_; }
  [[nodiscard]] std::shared_ptr<const Block> data() const;
  [[nodiscard]] std::vector<Scalar> elements() const;

 private:
  TensorType type_;
  Fill fill_;
  uint64_t serial_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const Block> held_;
  mutable std::shared_ptr<const Block> kept_;
};

using ConstantRef = std::shared_ptr<const Constant>;

ConstantRef make_constant(TensorType type, std::string bytes);
ConstantRef make_constant(TensorType type, std::span<const Scalar> elements);

}  // namespace tw::model
