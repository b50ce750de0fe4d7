#include "schedule/recipes/lane_choice.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ranges>

#include "expr/open_size.h"
#include "expr/simplify.h"
#include "schedule/analysis/lane_plan.h"
#include "schedule/analysis/touches.h"
#include "schedule/recipes/analysis.h"
#include "schedule/transforms.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

constexpr double kLoadedTurns = 16;
/// The lowering unrolls a loop this short, after which a gather in it can move out of the loops around it.
constexpr double kUnrolledTurns = 16;
/// Of a turn that waits for the one before.
constexpr double kRecurrenceCycles = 4;
/// To combine the lanes of a total.
constexpr double kCombiningCycles = 8;
constexpr double kBranchCycles = 2;
/// Lanes must promise this much, since they make more code.
constexpr double kLeastGain = 1.2;
/// A body with more arithmetic than this has enough in flight without more vectors.
constexpr int64_t kLongBody = 100;

/// For one register's worth of an access.
double access_cycles(const Expr& access, const Var& index, double lanes, bool is_gathered) {
  if (access->buffer->shape.empty()) return 0;
  if (is_gathered) return 1.5 * lanes;
  const std::optional<int64_t> stride = access_stride(access, index);
  // Clamps and remainders mostly fold away from the edges.
  if (!stride) return access->operands.size() > 1 && !uses(access->operands.back(), index) ? lanes : 2;
  return std::abs(*stride) <= 1 ? 0.5 : std::abs(*stride) <= 4 ? 2.5 : 0.8 * lanes;
}

double arithmetic_cycles(const TileStatement& statement) {
  if (const auto* op = std::get_if<TileOp>(&statement.node))
    return static_cast<double>(point_count(*op)) * (static_cast<double>(arithmetic_cost(op->value)) + 1) / 2;
  double cycles = 0;
  for (const TileBlock* block : blocks_of(statement)) {
    for (const TileStatement& inner : block->statements) cycles += arithmetic_cycles(inner);
  }
  if (const auto* loop = std::get_if<TileLoop>(&statement.node)) return cycles * usual_turns(loop->begin, loop->end);
  return cycles + (static_cast<double>(arithmetic_cost(std::get<TileBranch>(statement.node).condition)) + 2) / 2;
}

/// As the other recipes would shape it.
double op_cycles(const TileOp& op, const CpuDescription& cpu) {
  const auto points = static_cast<double>(point_count(op));
  const std::vector<Expr> accesses = touched_by(op);
  const double arithmetic = static_cast<double>(arithmetic_cost(op.value)) / 2;
  const auto in_memory = std::ranges::count_if(accesses, [](const Expr& access) { return !access->operands.empty(); });
  double best = points * std::max(arithmetic + static_cast<double>(in_memory) / 2, 0.5);
  if (!long_axes(op, AxisKind::Ordered).empty() || contains(op.value, Op::Reduce))
    best = std::max(1.5 * best, points * kRecurrenceCycles);
  for (const Axis& axis : op.axes) {
    const auto lanes = static_cast<double>(lanes_for(op, axis, cpu));
    const auto extent = static_cast<double>(std::max<int64_t>(usual_extent(axis), 1));
    double vector = arithmetic;
    for (const Expr& access : accesses) vector += access_cycles(access, axis.index, lanes, false);
    const double combining = axis.kind == AxisKind::Reduce ? kCombiningCycles : 0;
    if (lanes > 1) best = std::min(best, points / extent * (std::ceil(extent / lanes) * vector + combining));
  }
  return best;
}

double memory_cycles(const TileStatement& statement, const LanePlan& plan, double lanes) {
  const auto& loop = std::get<TileLoop>(statement.node);
  std::unordered_set<Buffer> buffers;
  for (const Expr& access : accesses_of(statement)) buffers.insert(access->buffer);
  ExprMap<double> reads;
  double cycles = 0;
  for (const Touch& touch : touches_of(loop.body.statements, buffers)) {
    const auto is_loaded = [&](const Expr& part) { return contains(part, Op::Load) && varies(part, loop, plan); };
    double own = access_cycles(touch.access, loop.index, lanes, std::ranges::any_of(touch.access->operands, is_loaded));
    bool moves_out = !touch.writes;
    for (const IndexRange& range : std::views::reverse(touch.ranges)) {
      const double turns = usual_turns(range.begin, range.end);
      const bool is_used = uses(touch.access, range.index);
      if (is_used || !moves_out) own *= turns;
      moves_out = moves_out && (!is_used || turns <= kUnrolledTurns);
    }
    if (touch.writes || reads.emplace(touch.access, own).second) cycles += own;
  }
  return cycles;
}

struct Widths {
  int64_t register_lanes = 1;  // of the widest type
  int64_t registers = 1;       // that a value takes, so that each hides the latency of the others
};

Widths widths_for(const TileStatement& statement, const LanePlan& plan, const CpuDescription& cpu) {
  int64_t lanes = cpu.vector_bytes;
  int64_t arithmetic = 0;
  bool has_chain = !plan.totals.empty();
  for_each_statement(statement, [&](const TileStatement& inner) {
    const auto* op = std::get_if<TileOp>(&inner.node);
    has_chain = has_chain || (op != nullptr ? point_count(*op) > 1 || contains(op->value, Op::Reduce)
                                            : &inner != &statement && std::holds_alternative<TileLoop>(inner.node));
    if (op == nullptr) return;
    arithmetic += std::min(arithmetic_cost(op->value), kLongBody);
    // A count or a position beside floats is seldom what takes the time.
    const bool is_aside = op->value.type() == ScalarType::I64 && op->target->operands.empty();
    lanes = std::min(lanes, is_aside ? int64_t{cpu.vector_bytes / 4} : native_lanes(*op, cpu));
  });
  const bool is_light = std::ssize(plan.varying) + std::ssize(plan.totals) <= cpu.vector_registers / 5;
  return {.register_lanes = lanes, .registers = arithmetic >= kLongBody ? 1 : has_chain && is_light ? 4 : 2};
}

LaneChoice choose_for_loop(const TileStatement& statement, LaneChoice serial, const CpuDescription& cpu) {
  const auto& loop = std::get<TileLoop>(statement.node);
  const double turns = usual_turns(loop.begin, loop.end);
  const std::optional<LanePlan> plan = plan_lanes(statement);
  const double turn_cycles = std::max(serial.cycles + 0.5, plan && plan->totals.empty() ? 0 : kRecurrenceCycles);
  serial.cycles = turns * turn_cycles;
  if (!plan) return serial;
  const Widths widths = widths_for(statement, *plan, cpu);
  const auto lanes = static_cast<double>(widths.register_lanes);
  if (turns < lanes || lanes < 2) return serial;
  const double vector_cycles = arithmetic_cycles(statement) / turns + memory_cycles(statement, *plan, lanes);
  const double cycles = std::floor(turns / lanes) * vector_cycles + std::fmod(turns, lanes) * turn_cycles +
                        kCombiningCycles * static_cast<double>(plan->totals.size());
  if (kLeastGain * cycles > serial.cycles) return serial;
  int64_t count = std::min(widths.register_lanes * widths.registers, kMostLanes / 2);
  while (count > widths.register_lanes && static_cast<double>(2 * count) > turns) count /= 2;
  return {.cycles = cycles, .loops = {{loop.name, count}}};
}

}  // namespace

LaneChoice choose_lanes(const TileStatement& statement, const CpuDescription& cpu) {
  if (const auto* op = std::get_if<TileOp>(&statement.node)) return {.cycles = op_cycles(*op, cpu)};
  LaneChoice choice;
  for (const TileBlock* block : blocks_of(statement)) {
    for (const TileStatement& inner : block->statements) {
      const LaneChoice part = choose_lanes(inner, cpu);
      choice.cycles += part.cycles;
      choice.loops.insert(choice.loops.end(), part.loops.begin(), part.loops.end());
    }
  }
  const auto* branch = std::get_if<TileBranch>(&statement.node);
  if (branch == nullptr) return choose_for_loop(statement, std::move(choice), cpu);
  choice.cycles += kBranchCycles + static_cast<double>(arithmetic_cost(branch->condition)) / 2;
  return choice;
}

double usual_turns(const Expr& begin, const Expr& end) {
  const Expr turns = simplify(end - begin);
  return contains(turns, Op::Load) || !turns->range.is_bounded()
             ? kLoadedTurns
             : static_cast<double>(std::max<int64_t>(usual_count(turns), 1));
}

}  // namespace tw
