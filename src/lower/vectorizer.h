#pragma once

#include <functional>
#include <vector>

#include "expr/traverse.h"
#include "lower/lane_builder.h"

namespace tw {

/// The lanes of one vector: `index` numbers them, and only the first `active` stand for points.
struct Lanes {
  Var index;
  int count = 1;
  int active = 1;
  Expr mask;  // of those that do, where that is known only as the kernel runs

  /// Nothing, if every lane stands for a point.
  [[nodiscard]] Expr tail_mask() const { return active < count ? prefix_mask(active, count) : mask; }
};

/// `expr` in lane 0.
Expr at_first_lane(const Expr& expr, const Lanes& lanes);

/// Emits prepared scalar expressions as straight Lane IR, across the lanes where they use the lane index. Each value is
/// emitted once, so no element that an expression reads may be written while one Vectorizer is in use.
///
/// A Select guards the reads in its branches: by a real branch when its condition is the same in all lanes, and by a
/// mask when it is not.
class Vectorizer {
 public:
  /// `guard`, if there is one, is the mask of the lanes whose turns evaluate the expressions.
  explicit Vectorizer(LaneBuilder& builder, const Expr& guard = {}) : builder_(builder), scopes_{{.mask = guard}} {}

  /// A scalar when the value is the same in all lanes.
  Expr emit(const Expr& expr, const Lanes& lanes = {});
  /// Says that `expr` has already been emitted as `value`.
  void assume(const Expr& expr, const Expr& value) { remember(expr, {.expr = value}); }

 private:
  /// An emitted value, and the innermost scope that it needs: it is defined in that block, or valid under that mask.
  struct Value {
    Expr expr;
    size_t scope = 0;
  };

  struct Scope {
    Expr mask;         // of the lanes that the guards so far let through; nothing for all
    size_t block = 0;  // the innermost scope that is a block of statements
    std::vector<Expr> remembered;
  };

  Value value_of(const Expr& expr);
  Value compute(const Expr& expr);
  Value compute_elementwise(const Expr& expr);
  Value compute_select(const Expr& expr);
  /// Emits what a Select needs on both of its sides. A copy on each side would double the code at each level of
  /// nesting.
  void emit_common_parts(const Expr& choice);
  Value compute_under(const Expr& condition, const Expr& expr);
  Value compute_read(const Expr& expr);
  [[nodiscard]] Expr read_strided(const Buffer& buffer, const Expr& first, int64_t stride, const Expr& mask) const;
  Value compute_checked(const Expr& expr);
  Value compute_reduce(const Expr& expr);
  void emit_combining(const Expr& reduction, const Expr& begin, const Expr& end, const Var& total);
  Expr emit_position(const Expr& reduction, const Expr& begin, const Expr& end, const Var& extreme);

  [[nodiscard]] bool varies(const Expr& expr) const;
  /// Whether a part of `expr` that is yet to be emitted passes `test`.
  [[nodiscard]] bool has_pending(const Expr& expr, bool (*test)(const Expr&)) const;
  [[nodiscard]] Expr live_mask() const;
  [[nodiscard]] Value here(const Expr& expr) const { return {.expr = expr, .scope = scopes_.size() - 1}; }
  Var zeroed_register(const Expr& expr);
  void remember(const Expr& expr, const Value& value);
  /// `body`, which emits into a block of its own, with what it remembers forgotten afterwards.
  LaneBuilder::Body in_block(LaneBuilder::Body body);
  void close_scope();

  LaneBuilder& builder_;
  Lanes lanes_;
  ExprMap<Value> emitted_;
  std::vector<Scope> scopes_;
};

/// A float sum with more terms than this for one accumulator is added up in blocks.
constexpr int64_t kLongestPlainSum = 4096;

}  // namespace tw
