#include "schedule/region.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "tile/rewrite_block.h"

namespace tw {
namespace {

/// Each known extent is code of its own: enough for the first tile, the last two and all the others.
constexpr size_t kMostRegionExtents = 4;
constexpr size_t kMostSlopes = 8;

/// What one turn needs of one dimension: `extent` elements from `first`. It holds `size` elements from `origin`.
struct Stretch {
  Expr first;
  Expr extent;
  std::vector<int64_t> extents;
  Expr origin;
  int64_t size = 1;
};

Expr bound_of_reads(const std::vector<Touch>& reads, size_t dimension, BoundSide side) {
  Expr result;
  for (const Touch& read : reads) {
    const Expr bound = bound_over(read.access[dimension], read.ranges, side);
    if (!bound) return {};
    result = simplify(result ? call(side == BoundSide::Lower ? Op::Min : Op::Max, {result, bound}) : bound);
  }
  return result;
}

/// The sums that an expression may be as its `min`s and `max`es choose, without their constants.
std::vector<Expr> slopes_of(const Expr& expr) {
  std::vector<Expr> sums = {index_constant(0)};
  for (const auto& [atom, coefficient] : linear_form(expr).terms) {
    std::vector<Expr> choices = {atom};
    if (atom.op() == Op::Min || atom.op() == Op::Max) {
      choices = slopes_of(atom[0]);
      std::ranges::copy(slopes_of(atom[1]), std::back_inserter(choices));
    }
    for (const Expr& sum : std::exchange(sums, {})) {
      for (const Expr& choice : choices) {
        const Expr next = simplify(sum + choice * coefficient);
        if (sums.size() < kMostSlopes && std::ranges::count(sums, next) == 0) sums.push_back(next);
      }
    }
  }
  return sums;
}

/// A short `min` of sums that is never below `bound`. Down a chain, each bound would else hold several of the last.
Expr shortened(const Expr& bound, const Conditions& turn, IndexSolver& solver) {
  if (collect(bound, Op::Min).size() + collect(bound, Op::Max).size() <= 1) return bound;
  std::vector<Expr> limits;
  for (const Expr& slope : slopes_of(bound)) {
    const Expr limit = slope + solver.highest_value(turn, simplify(bound - slope));
    if (is_plain_index(limit)) limits.push_back(simplify(limit));
  }
  const auto lowest_of = [&](const std::vector<Expr>& some) {
    return simplify(std::accumulate(some.begin(), some.end(), index_constant(bound->range.highest), minimum));
  };
  for (size_t position = limits.size(); position-- > 0;) {
    std::vector<Expr> others = limits;
    others.erase(others.begin() + static_cast<ptrdiff_t>(position));
    if (solver.highest_value(turn, simplify(lowest_of(others) - limits[position])) <= 0) limits = others;
  }
  return lowest_of(limits);
}

/// `-expr`, with the sign moved inside each `min` and `max`.
Expr negated(const Expr& expr) {
  if (expr.op() != Op::Min && expr.op() != Op::Max) return simplify(expr * -1);
  return call(expr.op() == Op::Min ? Op::Max : Op::Min, {negated(expr[0]), negated(expr[1])});
}

Stretch find_stretch(const std::vector<Touch>& reads, size_t dimension, const Axis& axis, const Conditions& turn,
                     IndexSolver& solver) {
  const Expr zero = index_constant(0);
  Expr low = bound_of_reads(reads, dimension, BoundSide::Lower);
  Expr high = bound_of_reads(reads, dimension, BoundSide::Upper);
  if (!low || !high) {
    low = zero;
    high = axis.extent - 1;
  }
  low = negated(shortened(negated(low), turn, solver));
  high = shortened(high, turn, solver);
  // The buffer starts where the reads do, even before the tensor: their subscripts then stay as plain as they were.
  Stretch stretch{.first = simplify(maximum(low, zero)), .origin = low};
  Expr end = simplify(minimum(high + 1, axis.extent));
  if (solver.highest_value(turn, simplify(stretch.first - end)) >= 0) {
    // Some turn reads nothing, and computes one element all the same.
    stretch.origin = stretch.first = simplify(minimum(stretch.first, axis.extent - 1));
    end = simplify(maximum(end, stretch.first + 1));
  }
  stretch.size = std::max<int64_t>(solver.highest_value(turn, simplify(end - stretch.origin)), 1);
  if (stretch.size >= axis.largest_extent()) {
    stretch.origin = zero;
    stretch.size = axis.largest_extent();
  }
  stretch.extent = simplify(minimum(end - stretch.first, index_constant(stretch.size)));
  stretch.extents = solver.values_of(turn, stretch.extent, kMostRegionExtents);
  stretch.extent = simplify(maximum(stretch.extent, index_constant(1)));
  return stretch;
}

void narrow_axis(TileOp& op, Axis& axis, const Stretch& stretch) {
  Axis narrowed = make_axis(axis.name, stretch.extent, AxisKind::Parallel, stretch.extents);
  narrowed.lanes = axis.lanes;
  narrowed.threads = axis.threads;
  narrowed.unroll = axis.unroll;
  substitute_in(op, {{axis.index, stretch.first + narrowed.index}});
  axis = narrowed;
}

void drop_prefetches(TileBlock& block, const Buffer& buffer) {
  for (TileStatement& statement : block.statements) {
    if (auto* op = std::get_if<TileOp>(&statement.node))
      std::erase_if(op->prefetches, [&](const Prefetch& prefetch) { return reads(prefetch.access, buffer); });
    for (TileBlock* inner : blocks_of(statement)) drop_prefetches(*inner, buffer);
  }
}

void check_innermost_of_nest(const TileLoop& loop) {
  const auto* inner = std::get_if<TileLoop>(&loop.body.statements.front().node);
  if (inner == nullptr) return;
  const bool are_bound = loop.binding != Binding::None && inner->binding != Binding::None;
  const bool are_one_nest = (loop.parallel && inner->parallel) || are_bound;
  if (!are_one_nest) return;
  refuse(
      fmt::format("'{}' and '{}' are shared out together, so nothing can stand between them", loop.name, inner->name),
      fmt::format("choose '{}', or share out '{}' alone", inner->name, loop.name));
}

}  // namespace

void place_in_loop(TileOp definition, const Place& loop) {
  check_innermost_of_nest(loop.loop());
  TileBlock& body = loop.loop().body;
  const Buffer whole = definition.target->buffer;
  const std::vector<Touch> reads = touches_of(body.statements, {whole});
  const Conditions turn = conditions_at(loop.inside(0));
  IndexSolver solver;

  BufferNode node{.name = whole->name, .type = whole->type, .shape = whole->shape, .loc = whole->loc};
  std::vector<Expr> origins(node.shape.size(), index_constant(0));
  const std::vector<Expr> subscripts = definition.target->operands;
  for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
    const auto axis = std::ranges::find(definition.axes, subscripts[dimension], &Axis::index);
    if (axis == definition.axes.end()) continue;
    const Stretch stretch = find_stretch(reads, dimension, *axis, turn, solver);
    node.shape[dimension] = index_constant(stretch.size);
    origins[dimension] = stretch.origin;
    narrow_axis(definition, *axis, stretch);
  }
  const auto position = static_cast<ptrdiff_t>(reads.front().path.front());
  body.statements.insert(body.statements.begin() + position, {std::move(definition)});
  drop_prefetches(body, whole);

  const Buffer part = body.locals.emplace_back(make_buffer(std::move(node)));
  for (TileStatement& statement : body.statements) {
    redirect_accesses(statement, whole, [&](const Expr& access) {
      std::vector<Expr> shifted = access->operands;
      for (size_t dimension = 0; dimension < shifted.size(); ++dimension)
        shifted[dimension] = shifted[dimension] - origins[dimension];
      return load(part, std::move(shifted), access->loc);
    });
  }
}

}  // namespace tw
