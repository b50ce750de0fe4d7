#include <algorithm>

#include "tile/constant_bounds.h"
#include "tile/fusion.h"
#include "tile/online_group.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

size_t count_groups_with_scores(TileProgram program) {
  extract_reductions(program);
  const auto has_scores = [](const OnlineGroup& group) { return !group.scores.empty(); };
  return static_cast<size_t>(std::ranges::count_if(find_online_groups(program.body), has_scores));
}

}  // namespace

void mask_ragged_softmaxes(TileProgram& program) {
  TileProgram masked = program;
  const bool is_open = has_open_sizes(program);
  std::span<const Axis> open_axes;
  ExprSet lengths;  // of the maxima so far
  const auto mask = [&](const Expr& expr) {
    if (expr.op() != Op::Reduce || !is_float(expr.type())) return expr;
    const Expr whole = expr->reduction == ReduceKind::Max || !lengths.empty() ? over_its_hull(expr, open_axes) : Expr();
    if (whole && expr->reduction == ReduceKind::Max) lengths.insert(whole[2]);
    return whole && lengths.contains(whole[2]) ? whole : expr;
  };
  for (TileStatement& statement : masked.body.statements) {
    auto* op = std::get_if<TileOp>(&statement.node);
    if (op == nullptr || !contains(op->value, Op::Reduce) || (is_open && op->axes.empty())) continue;
    if (is_open) open_axes = op->axes;
    op->value = rewrite(op->value, mask);
  }
  if (!lengths.empty() && count_groups_with_scores(masked) > count_groups_with_scores(program))
    program = std::move(masked);
}

}  // namespace tw
