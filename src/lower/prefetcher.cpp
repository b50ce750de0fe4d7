#include "lower/prefetcher.h"

#include <algorithm>
#include <bit>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/prepare.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A core has few requests in flight, so a longer burst would only stall it.
constexpr int64_t kMostLinesPerTurn = 8;
constexpr int64_t kLargestGroup = 6;
/// The branch of a longer one would be mispredicted.
constexpr int64_t kLongestPeriod = 8;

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
    Spread& spread = spreads_.emplace_back(plan_spread(prefetch, count_turns(op)));
    spread.turn = builder.make_register(index_constant(0));
    spread.is_large = prefetch.lines * kCacheLineBytes > cpu.l1_bytes / 4;
  }
}

int64_t Prefetcher::Spread::groups() const { return ceil_div(prefetch.lines, run) * ceil_div(run, group); }

Prefetcher::Spread Prefetcher::plan_spread(const Prefetch& prefetch, int64_t turns) {
  Spread spread{.prefetch = prefetch, .run = std::max<int64_t>(prefetch.lines, 1)};
  const Expr& offset = prefetch.access[0];
  for (const Op op : {Op::FloorDiv, Op::Mod}) {
    for (const Expr& division : collect(offset, op)) {
      if (division[0] == prefetch.line)
        spread.run = std::clamp<int64_t>(as_integer(division[1]).value_or(1), 1, spread.run);
    }
  }
  const auto at = [&](int64_t line) {
    return substitute_and_simplify(offset, {{prefetch.line, index_constant(line)}});
  };
  spread.line_step = as_integer(to_expr(linear_form(at(1) - at(0)))).value_or(0);
  if (spread.line_step == 0) spread.run = 1;
  if (spread.run < prefetch.lines) spread.group = ceil_div(spread.run, ceil_div(spread.run, kLargestGroup));
  const int64_t groups = std::max<int64_t>(spread.groups() - spread.groups() / 16, 1);
  spread.groups_per_turn = std::min(ceil_div(groups, turns), kMostLinesPerTurn / spread.group);
  if (spread.group > 1 && turns > groups)
    spread.period =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(turns / groups, kLongestPeriod))));
  return spread;
}

void Prefetcher::at_turn(const std::vector<TilePoint>& points) const {
  emit_at(turn_reads_, points);
  for (const Spread& spread : spreads_) {
    const int64_t last = ceil_div(spread.groups(), spread.groups_per_turn) * spread.period;
    builder_.branch(less(spread.turn, index_constant(last)), [&] { emit_groups(spread); });
  }
}

void Prefetcher::emit_groups(const Spread& spread) const {
  const Expr& access = spread.prefetch.access;
  const int64_t groups_per_run = ceil_div(spread.run, spread.group);
  const Var turn = make_var("turn", ScalarType::I64, {.lowest = 0, .highest = spread.groups() * spread.period});
  builder_.add({LaneLet{.var = turn, .value = spread.turn}});
  builder_.assign(spread.turn, turn + 1);
  builder_.branch(simplify(equal(floor_mod(turn, spread.period), index_constant(0))), [&] {
    for (int64_t i = 0; i < spread.groups_per_turn; ++i) {
      const Expr number = floor_div(turn, spread.period) * spread.groups_per_turn + i;
      const Expr line =
          floor_div(number, groups_per_run) * spread.run + floor_mod(number, groups_per_run) * spread.group;
      const Expr first =
          substitute_and_simplify(access[0], {{spread.prefetch.line, spread.group == 1 ? number : line}});
      for (int64_t next = 0; next < spread.group; ++next) {
        builder_.add({LanePrefetch{.buffer = access->buffer,
                                   .offset = first + next * spread.line_step,
                                   .skips_first_cache = spread.is_large}});
      }
    }
  });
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
