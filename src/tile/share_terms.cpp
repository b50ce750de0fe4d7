#include <algorithm>
#include <utility>

#include "expr/simplify.h"
#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/fusion.h"
#include "tile/names.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// A cheaper term is computed again sooner than it is stored and read back.
constexpr int64_t kCheapestSharedTerm = 12;

/// The reduction's terms as a tensor, over all its axes.
TileOp tabulate_terms(const TileOp& reduction, NameSupply& names) {
  BufferNode buffer{.name = names.claim(reduction.name + "_term"), .type = reduction.value.type()};
  std::vector<Expr> subscripts;
  for (const Axis& axis : reduction.axes) {
    buffer.shape.push_back(axis.extent);
    subscripts.push_back(axis.index);
  }
  TileOp op{.name = buffer.name,
            .axes = reduction.axes,
            .target = load(make_buffer(buffer), subscripts),
            .value = reduction.value};
  for (Axis& axis : op.axes) axis.kind = AxisKind::Parallel;
  return op;
}

/// The point of the reduction whose term `user` computes again, if it does.
std::optional<ExprMap<Expr>> find_repeated_term(const TileOp& reduction, const TileOp& user) {
  const Axis& reduced = reduction.axes.back();
  ExprSet parts;
  visit(user.value, [&](const Expr& part) { parts.insert(part); });
  for (const Expr& access : loads_of(user, reduction.target->buffer)) {
    if (!is_in_range_over(access, user.axes)) continue;
    ExprMap<Expr> point;
    for (const Axis& axis : reduction.axes) point[axis.index] = at_element(reduction, axis.index, access);
    for (const Axis& axis : user.axes) {
      point[reduced.index] = axis.index;
      if (axis.extent == reduced.extent && parts.contains(substitute_and_simplify(reduction.value, point)))
        return point;
    }
  }
  return std::nullopt;
}

}  // namespace

void share_terms(TileProgram& program) {
  Dataflow flow(program.body);
  NameSupply names = names_in(program);
  for (size_t position = 0; position < program.body.statements.size(); ++position) {
    if (!flow.defines_intermediate(position)) continue;
    TileOp& reduction = *flow.op_at(position);
    if (std::ranges::count(reduction.axes, AxisKind::Reduce, &Axis::kind) != 1 ||
        contains(reduction.value, Op::Reduce) || arithmetic_cost(reduction.value) < kCheapestSharedTerm ||
        is_contraction(reduction)) {
      continue;
    }
    for (const size_t reader : flow.readers_of(reduction.target->buffer)) {
      TileOp* user = flow.op_at(reader);
      const auto point =
          user != nullptr && flow.can_delay(position, reader) ? find_repeated_term(reduction, *user) : std::nullopt;
      if (!point) continue;
      TileOp terms = tabulate_terms(reduction, names);
      user->value = substitute(user->value, {{substitute_and_simplify(reduction.value, *point),
                                              substitute_and_simplify(terms.target, *point)}});
      reduction.value = simplify(terms.target);
      renew_axes(terms);
      flow.define_before(position, std::move(terms));
      break;
    }
  }
  flow.sweep();
}

}  // namespace tw
