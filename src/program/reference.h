#pragma once

#include <deque>
#include <memory>
#include <span>
#include <unordered_map>

#include "program/enclosing_evaluator.h"
#include "support/integer.h"

namespace tw {

/// What a call of a specialised program may give, worked out one element at a time from the elements that it needs.
class Reference {
 public:
  /// `arguments` holds the address of element 0 of each parameter.
  Reference(const Program& program, std::span<const std::byte* const> arguments, bool has_matrix_instructions);

  /// A result or a parameter after the call.
  TensorState& final_state(const Buffer& tensor) { return *latest_.at(tensor); }
  [[nodiscard]] int64_t effort() const { return context_.effort; }
  /// After this much more, evaluation fails with `limit` and leaves the reference unusable.
  void allow_effort(int64_t effort) { context_.most_effort = saturating_add(context_.effort, effort); }

 private:
  void add_state(const Buffer& tensor, std::unique_ptr<TensorState> state);

  EvaluationContext context_;
  std::deque<Routine> routines_;
  std::vector<std::unique_ptr<TensorState>> states_;
  std::unordered_map<Buffer, TensorState*> latest_;
};

/// A tensor's values in memory.
class StoredTensor final : public TensorState {
 public:
  StoredTensor(const Buffer& tensor, const std::byte* data);
  Enclosure element(Coordinates at) override;

 private:
  ScalarType type_;
  const std::byte* data_;
  std::vector<int64_t> byte_strides_;
};

}  // namespace tw
