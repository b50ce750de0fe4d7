#include "lower/launch_work.h"

#include <algorithm>

#include "expr/simplify.h"
#include "tile/access.h"

namespace tw {
namespace {

/// A core issues about this many instructions in the time that a launch takes.
constexpr double kFewestInstructions = 8000;

Expr real(double value) { return real_constant(ScalarType::F64, value); }

/// Counts in floats, which cannot wrap.
class WorkCounter {
 public:
  /// At most how many instructions a statement takes.
  Expr count(const TileStatement& statement) {
    if (const auto* op = std::get_if<TileOp>(&statement.node)) return count(*op);
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    const Expr turns = loop != nullptr ? at_most(simplify(loop->end - loop->begin)) : real(1);
    if (loop != nullptr) inner_indices_.insert(loop->index);
    Expr body = real(0);
    for (const TileBlock* block : blocks_of(statement)) {
      for (const TileStatement& inner : block->statements) body = body + count(inner);
    }
    return loop != nullptr && loop->lanes > 1 ? turns * body * real(1.0 / loop->lanes) : turns * body;
  }

 private:
  [[nodiscard]] Expr count(const TileOp& op) const {
    Expr work = real(static_cast<double>(arithmetic_cost(op.value)) + static_cast<double>(touched_by(op).size()));
    for (const Axis& axis : op.axes) work = work * at_most(axis.extent) * real(1.0 / axis.lanes);
    for (const Expr& reduction : collect(op.value, Op::Reduce))
      work = work * real(static_cast<double>(std::max<int64_t>((reduction[2] - reduction[1])->range.highest, 1)));
    return work;
  }

  /// The count itself if it is known before the launch.
  [[nodiscard]] Expr at_most(const Expr& count) const {
    const auto is_outer = [&](const Var& var) { return !inner_indices_.contains(var); };
    const bool is_known =
        !contains(count, Op::Load) && !contains(count, Op::Reduce) && std::ranges::all_of(free_vars(count), is_outer);
    if (!is_known) return real(static_cast<double>(std::max<int64_t>(count->range.highest, 0)));
    return cast(ScalarType::F64, maximum(count, index_constant(0)));
  }

  ExprSet inner_indices_;
};

}  // namespace

Expr pays_for_launch(const TileStatement& loop) {
  const Expr work = simplify(WorkCounter().count(loop));
  return contains(work, Op::Var) ? less_equal(real(kFewestInstructions), work) : bool_constant(true);
}

}  // namespace tw
