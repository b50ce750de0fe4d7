#include "lower/prefetches.h"

#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/prepare.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw {
namespace {

constexpr int64_t kCacheLineBytes = 64;

/// Nothing, when working out the address could itself fail.
Expr look_ahead(const Expr& access, const Var& index, const Expr& end, int64_t distance) {
  const Expr unchecked = rewrite(access, [](const Expr& expr) { return expr.op() == Op::Checked ? expr[0] : expr; });
  const auto is_plain = [](const Expr& subscript) {
    bool is_integral = !contains(subscript, Op::Reduce);
    visit(subscript, [&](const Expr& part) { is_integral = is_integral && !is_float(part.type()); });
    return is_integral && is_safe_without_guards(subscript);
  };
  if (!std::ranges::all_of(unchecked->operands, is_plain)) return {};
  // A prefetch may go past the end, but the loads that give its address may not.
  const bool loads_address = contains(element_offset(unchecked), Op::Load);
  return substitute_and_simplify(flatten(unchecked),
                                 {{index, loads_address ? minimum(index + distance, end - 1) : index + distance}});
}

}  // namespace

std::vector<Expr> plan_prefetches(const TileOp& op, const std::vector<const TileLoop*>& loops) {
  std::vector<Expr> accesses = loads_of(op);
  accesses.push_back(op.target);
  ExprSet bound;
  for (const Expr& root : expressions_of(op)) {
    for (const Expr& reduction : collect(root, Op::Reduce)) bound.insert(reduction[0]);
  }
  if (op.reduction) bound.insert(op.reduction->total);
  std::erase_if(accesses, [&](const Expr& access) {
    return std::ranges::any_of(bound, [&](const Var& var) { return uses(access, var); });
  });

  std::vector<Expr> reads;
  for (const Prefetch& prefetch : op.prefetches) {
    const auto axis = std::ranges::find(op.axes, prefetch.along, &Axis::name);
    const auto loop = std::ranges::find(loops, prefetch.along, &TileLoop::name);
    // A later step may have fused the axis away.
    if (axis == op.axes.end() && loop == loops.end()) continue;
    const Var index = axis != op.axes.end() ? axis->index : (*loop)->index;
    const Expr end = axis != op.axes.end() ? axis->extent : (*loop)->end;
    if (contains(end, Op::Load) || contains(end, Op::Reduce)) continue;
    for (const Expr& access : accesses) {
      if (access->buffer != prefetch.buffer) continue;
      if (const Expr ahead = look_ahead(access, index, end, prefetch.distance)) reads.push_back(ahead);
    }
  }
  return reads;
}

void emit_prefetches(const std::vector<Expr>& reads, const std::vector<TilePoint>& points, LaneBuilder& builder) {
  Vectorizer vectorizer(builder);
  ExprSet lines;
  for (const Expr& access : reads) {
    for (const TilePoint& point : points) {
      Expr offset = point.at(access[0]);
      if (point.lanes.index) offset = substitute_and_simplify(offset, {{point.lanes.index, index_constant(0)}});
      LinearForm line = linear_form(offset);
      line.constant = floor_div(line.constant, kCacheLineBytes / bytes_of(access.type()));
      if (lines.insert(read(access->buffer, to_expr(line), 1)).second) {
        builder.add({LanePrefetch{.buffer = access->buffer, .offset = vectorizer.emit(offset)}});
      }
    }
  }
}

}  // namespace tw
