#pragma once

#include <functional>
#include <string>

#include "lower/lane_ir.h"

namespace tw {

/// Appends Lane IR statements, to the innermost block that is open.
class LaneBuilder {
 public:
  using Body = std::function<void()>;

  void add(LaneStatement statement) { block_.push_back(std::move(statement)); }
  /// A variable, or a constant, with the value that `value` has at this point.
  Expr let(const Expr& value, const std::string& name = "t");
  Var make_register(const Expr& initial, const std::string& name = "r", Interval range = {});
  void assign(const Var& target, const Expr& value);

  void loop(const Var& index, const Expr& begin, const Expr& end, const Body& body, bool parallel = false);
  /// A loop from 0, or no loop when `count` is the constant 0 or 1.
  void repeat(const std::string& name, const Expr& count, const std::function<void(const Expr& turn)>& body,
              Unrolling unrolling = Unrolling::Free);
  /// Only the body that runs, when the condition is a constant.
  void branch(const Expr& condition, const Body& then_body, const Body& else_body = [] {});

  /// Emits `body`, which seldom runs, so that a GPU's compiler unrolls none of its loops unasked.
  void rarely(const Body& body);

  /// Emits `body`, with its independent chains of values advancing in step: a core overlaps only what is near in the
  /// code.
  void interleaved(const Body& body);

  LaneBlock finish() { return std::move(block_); }

 private:
  LaneBlock nested(const Body& body);

  LaneBlock block_;
};

}  // namespace tw
