#include "lower/register_tile.h"

#include <algorithm>
#include <numeric>

#include "expr/linear.h"
#include "expr/simplify.h"

namespace tw {
namespace {

/// Every target interleaves cheaply within this many bytes of a vector, and not across them.
constexpr int kInterleaveBytes = 16;

void find_unguarded_reads(const Expr& expr, ExprSet& seen, std::vector<Expr>& reads) {
  if (expr.op() == Op::Reduce || !contains(expr, Op::Read) || !seen.insert(expr).second) return;
  if (expr.op() == Op::Read) {
    if (!contains(expr[0], Op::Read)) reads.push_back(expr);
    return;
  }
  const size_t count = expr.op() == Op::Select ? 1 : expr->operands.size();
  for (size_t i = 0; i < count; ++i) find_unguarded_reads(expr[i], seen, reads);
}

Expr concatenate(std::vector<Expr> parts) {
  while (parts.size() > 1) {
    std::vector<int> picks(2 * static_cast<size_t>(parts[0].lanes()));
    std::iota(picks.begin(), picks.end(), 0);
    for (size_t i = 0; 2 * i < parts.size(); ++i) parts[i] = shuffle({parts[2 * i], parts[2 * i + 1]}, picks);
    parts.resize(parts.size() / 2);
  }
  return parts[0];
}

/// Alternates the lanes of `a` and `b` from the low or the high half of each group.
Expr interleave(const Expr& a, const Expr& b, int group, bool high) {
  std::vector<int> picks;
  for (int lane = 0; lane < a.lanes(); ++lane) {
    const int source = lane / group * group + lane % group / 2 + (high ? group / 2 : 0);
    picks.push_back(source + lane % 2 * a.lanes());
  }
  return shuffle({a, b}, picks);
}

/// The `group` vectors that start at `corner`, `corner + 1`, ... and whose lanes are `stride` apart.
std::vector<Expr> read_columns(const Buffer& buffer, const Expr& corner, int64_t stride, int lanes, int group,
                               LaneBuilder& builder) {
  std::vector<Expr> rows;
  for (int row = 0; row < group; ++row) {
    std::vector<Expr> parts;
    for (int lane = row; lane < lanes; lane += group)
      parts.push_back(read(buffer, simplify(corner + lane * stride), group));
    rows.push_back(builder.let(concatenate(parts)));
  }
  const size_t half = rows.size() / 2;
  for (int round = 1; round < group; round *= 2) {
    std::vector<Expr> next;
    next.reserve(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      next.push_back(builder.let(interleave(rows[i / 2], rows[i / 2 + half], group, i % 2 == 1)));
    }
    rows = std::move(next);
  }
  return rows;
}

void transpose_read(const Expr& access, const Span& along, int64_t stride, const std::vector<TilePoint>& points,
                    LaneBuilder& builder, Vectorizer& vectorizer) {
  ExprSet done;
  for (const TilePoint& point : points) {
    const int lanes = point.lanes.count;
    const int group = std::min(lanes, kInterleaveBytes / bytes_of(access.type()));
    const int64_t step = *as_integer(simplify(point.indices.at(along.axis->index) - along.first));
    const Expr offset = point.at(access[0]);
    if (point.lanes.active < lanes || group < 2 || step % group != 0 || step + group > along.points ||
        !done.insert(offset).second) {
      continue;
    }
    const Expr corner = at_first_lane(offset, point.lanes);
    int64_t column = 0;
    for (const Expr& value : read_columns(access->buffer, corner, stride, lanes, group, builder)) {
      vectorizer.assume(read(access->buffer, simplify(offset + column++), 1), value);
    }
  }
}

}  // namespace

Expr TilePoint::at(const Expr& expr) const { return substitute_and_simplify(expr, indices); }

Lanes LaneIndices::lanes(int count, int active) {
  by_active_count_.resize(static_cast<size_t>(count) + 1);
  Var& index = by_active_count_[static_cast<size_t>(active)];
  if (!index) index = make_var("lane", ScalarType::I64, {.lowest = 0, .highest = active - 1});
  return {.index = index, .count = count, .active = active};
}

Lanes LaneIndices::masked_lanes(int count, const Expr& mask) {
  if (!masked_) masked_ = make_var("lane", ScalarType::I64, {.lowest = 0, .highest = count - 1});
  return {.index = masked_, .count = count, .active = count, .mask = mask};
}

std::vector<TilePoint> expand_points(std::vector<TilePoint> base, const std::vector<Span>& spans,
                                     LaneIndices& indices) {
  for (const Span& span : spans) {
    const int lanes = span.axis->lanes;
    std::vector<TilePoint> expanded;
    for (const TilePoint& outer : base) {
      for (int64_t step = 0; step < span.points; step += lanes) {
        TilePoint point = outer;
        Expr index = span.first + step;
        if (lanes > 1) {
          point.lanes = indices.lanes(lanes, static_cast<int>(std::min<int64_t>(lanes, span.points - step)));
          if (span.mask && step + lanes == span.points) point.lanes = indices.masked_lanes(lanes, span.mask);
          point.vector_number = static_cast<size_t>(step / lanes);
          index = index + point.lanes.index;
        }
        point.indices[span.axis->index] = index;
        expanded.push_back(std::move(point));
      }
    }
    base = std::move(expanded);
  }
  return base;
}

std::vector<size_t> thrifty_order(const std::vector<TilePoint>& points) {
  std::vector<size_t> order(points.size());
  std::iota(order.begin(), order.end(), 0);
  const size_t vectors = points.back().vector_number + 1;
  if (vectors * vectors >= points.size()) return order;
  std::vector<size_t> seen(vectors);
  std::vector<size_t> rows;
  rows.reserve(points.size());
  for (const TilePoint& point : points) rows.push_back(seen[point.vector_number]++);
  std::ranges::stable_sort(order, {}, [&](size_t point) { return rows[point]; });
  return order;
}

void transpose_reads(const Expr& value, const std::vector<Span>& spans, const std::vector<TilePoint>& points,
                     LaneBuilder& builder, Vectorizer& vectorizer) {
  const auto across = std::ranges::find_if(spans, [](const Span& span) { return span.axis->lanes > 1; });
  if (across == spans.end() || across->mask) return;
  ExprSet seen;
  std::vector<Expr> reads;
  find_unguarded_reads(value, seen, reads);
  for (const Expr& access : reads) {
    const int64_t stride = stride_in(access[0], across->axis->index).value_or(0);
    const auto along = std::ranges::find_if(spans, [&](const Span& span) {
      return span.axis->lanes == 1 && span.points > 1 && stride_in(access[0], span.axis->index) == 1;
    });
    if (std::abs(stride) > 1 && along != spans.end())
      transpose_read(access, *along, stride, points, builder, vectorizer);
  }
}

}  // namespace tw
