#include "lower/prefetcher.h"

#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/prepare.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A core has few requests in flight, so a longer burst would only stall it.
constexpr int64_t kMostLinesPerTurn = 8;

int64_t count_turns(const TileOp& op) {
  int64_t turns = 1;
  for (const Axis& axis : op.axes) {
    turns =
        saturating_mul(turns, std::max<int64_t>(ceil_div(axis.largest_extent(), int64_t{axis.lanes} * axis.unroll), 1));
  }
  return turns;
}

}  // namespace

Prefetcher::Prefetcher(const TileOp& op, const CpuDescription& cpu, LaneBuilder& builder) : builder_(builder) {
  for (Prefetch prefetch : op.prefetches) {
    prefetch.access = flatten(prefetch.access);
    const auto moves_it = [&](const Axis& axis) {
      return axis.kind == AxisKind::Reduce && uses(prefetch.access, axis.index);
    };
    if (!prefetch.line) {
      (std::ranges::any_of(op.axes, moves_it) ? turn_reads_ : tile_reads_).push_back(prefetch.access);
      continue;
    }
    spreads_.push_back(
        {.prefetch = prefetch,
         .next_line = builder.make_register(index_constant(0)),
         .lines_per_turn = std::min(ceil_div(prefetch.lines - prefetch.lines / 16, count_turns(op)), kMostLinesPerTurn),
         .is_large = prefetch.lines * kCacheLineBytes > cpu.l1_bytes / 4});
  }
}

void Prefetcher::at_turn(const std::vector<TilePoint>& points) const {
  emit_at(turn_reads_, points);
  for (const Spread& spread : spreads_) {
    const auto& [access, line, lines] = spread.prefetch;
    builder_.branch(less(spread.next_line, index_constant(lines)), [&, &access = access, &line = line] {
      builder_.add({LaneLet{.var = line, .value = spread.next_line}});
      for (int64_t i = 0; i < spread.lines_per_turn; ++i) {
        builder_.add({LanePrefetch{.buffer = access->buffer,
                                   .offset = substitute_and_simplify(access[0], {{line, line + i}}),
                                   .skips_first_cache = spread.is_large}});
      }
      builder_.assign(spread.next_line, line + spread.lines_per_turn);
    });
  }
}

void Prefetcher::emit_at(const std::vector<Expr>& reads, const std::vector<TilePoint>& points) const {
  Vectorizer vectorizer(builder_);
  ExprSet lines;
  for (const Expr& access : reads) {
    for (const TilePoint& point : points) {
      const Expr offset = at_first_lane(point.at(access[0]), point.lanes);
      LinearForm line = linear_form(offset);
      line.constant = floor_div(line.constant, kCacheLineBytes / bytes_of(access.type()));
      if (lines.insert(read(access->buffer, to_expr(line), 1)).second) {
        builder_.add({LanePrefetch{.buffer = access->buffer, .offset = vectorizer.emit(offset)}});
      }
    }
  }
}

}  // namespace tw
