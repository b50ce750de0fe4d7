#include "schedule/recipes/analysis.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "schedule/lookup.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/edges.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// A launch costs about 1,500 cycles when the workers are awake, and much more when they are not, or when its data must
/// move between their caches.
constexpr double kFewestCyclesPerTask = 12000;
/// More tasks than threads let the others take over from one that starts late.
constexpr int64_t kMostTasksPerThread = 8;

int widest_bytes(const Expr& expr, ExprSet& seen) {
  const bool is_data = is_float(expr.type()) || contains(expr, Op::Load);
  if (!is_data || !seen.insert(expr).second) return 1;
  if (expr.op() != Op::Const && expr.type() == ScalarType::F64 && is_fixed_in_call(expr)) return 1;
  int bytes = bytes_of(expr.type());
  if (expr.op() == Op::Load) return bytes;
  for (const Expr& operand : expr->operands) bytes = std::max(bytes, widest_bytes(operand, seen));
  return bytes;
}

Expr usual_offset(const Expr& access) {
  const Expr offset = element_offset(access);
  return has_open_size(offset) ? simplify(at_usual_sizes(offset)) : offset;
}

}  // namespace

int64_t stride_along(const Expr& access, const Axis& axis) {
  if (!uses(access, axis.index)) return 0;
  const Expr offset = usual_offset(access);
  std::optional<int64_t> stride = stride_in(offset, axis.index);
  if (!stride) stride = stride_in(without_edges(offset), axis.index);
  if (!stride) {
    const auto at = [&](int64_t point) {
      return substitute_and_simplify(offset, {{axis.index, index_constant(point)}});
    };
    const Expr step = to_expr(linear_form(at(1) - at(0)));
    stride = step->range.within(-1, 1) ? 1 : as_integer(step);
  }
  return stride > -kIrregularStride && stride < kIrregularStride ? std::abs(*stride) : kIrregularStride;
}

int64_t largest_stride_along(const Expr& expr, const Axis& axis) {
  int64_t largest = 0;
  for (const Expr& access : collect(expr, Op::Load)) largest = std::max(largest, stride_along(access, axis));
  return largest;
}

size_t contiguous_axis(const TileOp& op, const Expr& expr, const std::array<const Axis*, 2>& axes) {
  const Expr access = dominant_load(op, expr);
  if (axes[0] == nullptr || axes[1] == nullptr || !access) return axes[0] != nullptr && axes[1] == nullptr ? 0 : 1;
  const auto stride = [&](const Axis* axis) {
    const int64_t elements = stride_along(access, *axis);
    return elements == 0 ? kIrregularStride : elements;
  };
  return stride(axes[0]) < stride(axes[1]) ? 0 : 1;
}

Names long_axes(const TileOp& op, AxisKind kind) {
  Names names;
  for (const Axis& axis : op.axes) {
    if (axis.kind == kind && axis.largest_extent() > 1) names.push_back(axis.name);
  }
  return names;
}

const Axis& axis_named(const TileOp& op, const std::string& name) { return op.axes[find_axis(op, name)]; }

std::vector<int64_t> extents_of(const TileOp& op, const Names& axes) {
  std::vector<int64_t> extents;
  for (const std::string& name : axes) extents.push_back(usual_extent(axis_named(op, name)));
  return extents;
}

int64_t point_count(const TileOp& op, const Names& axes) {
  int64_t count = 1;
  for (const int64_t extent : extents_of(op, axes)) count = saturating_mul(count, extent);
  return count;
}

Names by_stride(const TileOp& op, Names axes, const Expr& access) {
  if (!access) return axes;
  std::ranges::stable_sort(axes, std::greater<>(), [&](const std::string& name) {
    const int64_t stride = stride_along(access, axis_named(op, name));
    return stride == 0 ? INT64_MAX : stride;
  });
  return axes;
}

int64_t footprint(const TileOp& op, const Expr& expr) {
  int64_t count = 1;
  for (const Axis& axis : op.axes) {
    if (uses(expr, axis.index)) count = saturating_mul(count, usual_extent(axis));
  }
  return expr.op() == Op::Load ? std::min(count, element_count(expr->buffer)) : count;
}

Expr dominant_load(const TileOp& op, const Expr& expr) {
  const std::vector<Expr> loads = collect(expr, Op::Load);
  const auto found = std::ranges::max_element(loads, {}, [&](const Expr& access) { return footprint(op, access); });
  return found == loads.end() ? Expr() : *found;
}

int64_t native_lanes(const TileOp& op, const CpuDescription& cpu) {
  ExprSet seen;
  return cpu.vector_bytes / std::max(bytes_of(op.value.type()), widest_bytes(op.value, seen));
}

int64_t lanes_for(const TileOp& op, const Axis& axis, const CpuDescription& cpu) {
  if (axis.kind == AxisKind::Ordered || find_ragged_reduction(op, axis)) return 1;
  const int64_t native = native_lanes(op, cpu);
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(usual_extent(axis), 1, native))));
}

double estimate_cycles(const TileOp& op, const CpuDescription& cpu) {
  const auto memory_operations = static_cast<double>(collect(op.value, Op::Load).size() + (op.reduction ? 0 : 1));
  const double per_vector = static_cast<double>(arithmetic_cost(op.value)) / 2 + memory_operations + 0.5;
  const int64_t lanes = op.axes.empty() || contains(op.value, Op::Reduce) ? 1 : native_lanes(op, cpu);
  return static_cast<double>(point_count(op)) * per_vector / static_cast<double>(lanes);
}

int64_t count_tasks(double cycles, int threads) {
  if (threads == 1) return 1;
  const auto tasks = static_cast<int64_t>(
      std::clamp(cycles / kFewestCyclesPerTask, 1.0, static_cast<double>(kMostTasksPerThread * threads)));
  return tasks > threads ? tasks / threads * threads : tasks;
}

int64_t count_tasks(double cycles, int threads, const Leeway& leeway) {
  if (threads == 1) return 1;
  const int64_t tasks = leeway.scale("tasks", count_tasks(cycles, threads), {6, 12, 25, 100, 400});
  return tasks > threads ? tasks / threads * threads : tasks;
}

int64_t count_tasks(const TileOp& op, const Scheduler& scheduler) {
  // Where extents vary, the usual turn is smaller than the largest, and its data moves between cores from turn to turn.
  constexpr double kVaryingShare = 0.125;
  const double share = std::ranges::all_of(op.axes, is_steady) ? 1 : kVaryingShare;
  return count_tasks(share * estimate_cycles(op, scheduler.cpu()), scheduler.threads_for(op.name),
                     scheduler.leeway(op.name));
}

bool rows_collide(int64_t stride_bytes, int64_t rows) {
  // A way of the first cache is one page on every processor that we know, and there are eight of them or more.
  constexpr int64_t kWayBytes = 4096;
  constexpr int64_t kWays = 8;
  return rows > kWayBytes / std::max(std::gcd(stride_bytes, kWayBytes), kCacheLineBytes) * kWays / 2;
}

bool should_stream(const Scheduler& scheduler, const TileOp& op, double share) {
  const Buffer& target = op.target->buffer;
  int64_t total = 0;
  for (const Buffer& argument : scheduler.program().arguments) total = saturating_add(total, bytes_of(argument));
  if (scheduler.cpu().architecture != Architecture::X86 || target->role != BufferRole::Result || op.reduction ||
      bytes_of(target) < total / 8) {
    return false;
  }
  const bool overflows = static_cast<double>(total) >= share * static_cast<double>(scheduler.cpu().l3_bytes);
  if (total > scheduler.cpu().l2_bytes ? !scheduler.leeway(op.name).flip("stream", overflows) : !overflows)
    return false;
  int64_t uses_of_target = 0;
  for (const TileStatement& statement : scheduler.program().body.statements) {
    uses_of_target +=
        std::ranges::count(accesses_of(statement), target, [](const Expr& access) { return access->buffer; });
  }
  const int64_t line = kCacheLineBytes / bytes_of(target->type);
  const LinearForm offset = linear_form(usual_offset(op.target));
  return uses_of_target == 1 && std::ranges::all_of(offset.terms, [&](const LinearForm::Term& term) {
           return term.coefficient == 1 || term.coefficient % line == 0;
         });
}

bool is_multiply_add(const TileOp& op) {
  const Expr& term = op.value.op() == Op::Neg ? op.value[0] : op.value;
  return op.reduction && op.reduction->kind == ReduceKind::Sum && is_float(term.type()) && term.op() == Op::Mul;
}

bool is_plain(const Expr& operand) {
  return operand.op() == Op::Cast ? is_plain(operand[0]) : operand.op() == Op::Load;
}

bool only_pads(const Expr& operand) {
  if (operand.op() == Op::Cast) return only_pads(operand[0]);
  if (operand.op() != Op::Select) return operand.op() == Op::Load || operand.op() == Op::Const;
  return !contains(operand[0], Op::Load) && only_pads(operand[1]) && only_pads(operand[2]);
}

bool has_known_extents(const TileOp& op) { return std::ranges::all_of(op.axes, is_sized); }

std::optional<int64_t> divisor_of(const Expr& expr, const Axis& axis) {
  for (const Op op : {Op::FloorDiv, Op::Mod}) {
    for (const Expr& division : collect(expr, op)) {
      if (division[0] == axis.index && as_integer(division[1]) > 1) return as_integer(division[1]);
    }
  }
  return std::nullopt;
}

}  // namespace tw
