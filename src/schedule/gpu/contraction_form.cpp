#include "schedule/gpu/contraction_form.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "schedule/recipes/shaping.h"
#include "support/integer.h"
#include "target/gpu_plan.h"
#include "tile/operand_forms.h"

namespace tw {
namespace {

/// A whole copy of an operand is a launch and a pass through memory. These say when it pays: the least work of the
/// product, and the least extent along which the operand is reused if it is misaligned, or if it only needs arithmetic.
constexpr double kLeastRepackedTerms = 1 << 28;
constexpr int64_t kLeastReuseOfAwkward = 256;
constexpr int64_t kLeastReuseOfComputed = 2048;
/// Unfolding windows multiplies an operand's size. Past this it is left to the copies into shared memory.
constexpr int64_t kLargestUnfoldedBytes = int64_t{256} << 20;
constexpr int64_t kRepackedRowAlignment = 128;

struct AxisGroups {
  Names batch;
  Names rows;
  Names columns;
};

/// Parallel axes go together when the same operands use them. Rows and columns are two groups with no operand in
/// common.
std::optional<AxisGroups> group_axes(const TileOp& op) {
  const std::vector<Operand> operands = operands_of(op);
  const Names axes = by_stride(op, long_axes(op, AxisKind::Parallel), op.target);
  std::map<std::vector<bool>, Names> groups;
  for (const std::string& name : axes) {
    std::vector<bool> users(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) users[i] = uses(operands[i].value, axis_named(op, name).index);
    if (std::ranges::count(users, true) > 0) groups[users].push_back(name);
  }
  const auto smaller_side = [&](const AxisGroups& found) {
    return std::min(point_count(op, found.rows), point_count(op, found.columns));
  };
  std::optional<AxisGroups> best;
  for (const auto& [row_users, rows] : groups) {
    for (const auto& [column_users, columns] : groups) {
      const bool are_apart = std::ranges::equal(row_users, column_users, [](bool a, bool b) { return !a || !b; });
      // The columns are the side along which the target is nearer to contiguous.
      if (!are_apart || std::ranges::find(axes, rows.back()) > std::ranges::find(axes, columns.back())) continue;
      const AxisGroups found{.batch = axes, .rows = rows, .columns = columns};
      if (!best || smaller_side(found) > smaller_side(*best)) best = found;
    }
  }
  if (best) {
    std::erase_if(best->batch, [&](const std::string& name) {
      return std::ranges::count(best->rows, name) + std::ranges::count(best->columns, name) > 0;
    });
  }
  return best;
}

Expr as_factor(const TileOp& op, const Expr& operand, FactorKind kind) {
  switch (kind) {
    case FactorKind::F16: return narrowed_operand(op, operand, ScalarType::F16);
    case FactorKind::BF16: return narrowed_operand(op, operand, ScalarType::BF16);
    case FactorKind::Int8: {
      const Expr as_signed = narrowed_exactly(operand, ScalarType::I8);
      return as_signed ? as_signed : narrowed_exactly(operand, ScalarType::U8);
    }
    default: return operand;
  }
}

FactorKind find_factor_kind(const TileOp& op, const Contraction& contraction, bool allows_tf32) {
  const std::vector<Operand> operands = operands_of(op);
  const Var& depth = axis_named(op, contraction.axis(MatrixAxis::Depth)).index;
  const auto is_factor = [&](const Operand& operand) {
    return std::ranges::count(op.value->operands, operand.value) == 1 && uses(operand.value, depth);
  };
  if (op.reduction->kind != ReduceKind::Sum || op.value.op() != Op::Mul || operands.size() != 2 ||
      !std::ranges::all_of(operands, is_factor)) {
    return FactorKind::Scalar;
  }
  const auto suits = [&](FactorKind kind) {
    return as_factor(op, operands[0].value, kind) && as_factor(op, operands[1].value, kind);
  };
  if (op.value.type() == ScalarType::I32) return suits(FactorKind::Int8) ? FactorKind::Int8 : FactorKind::Scalar;
  if (op.value.type() != ScalarType::F32) return FactorKind::Scalar;
  if (suits(FactorKind::F16)) return FactorKind::F16;
  if (suits(FactorKind::BF16)) return FactorKind::BF16;
  return allows_tf32 ? FactorKind::Tf32 : FactorKind::Scalar;
}

bool pays_to_repack(const Contraction& contraction, const ContractionOperand& operand) {
  if (contains(operand.value, Op::Checked)) return true;
  const MatrixShape& size = contraction.size;
  const double terms = static_cast<double>(contraction.batches) * static_cast<double>(size.m) *
                       static_cast<double>(size.n) * static_cast<double>(size.k);
  if (operand.across == MatrixAxis::None || !operand.uses_depth || terms < kLeastRepackedTerms) return false;
  const int64_t reuse = operand.across == MatrixAxis::Rows ? size.n : size.m;
  const double bytes = terms / static_cast<double>(reuse) * operand.demand.element_bytes;
  if (bytes > std::max(2.0 * static_cast<double>(operand.source_bytes), double{kLargestUnfoldedBytes})) return false;
  if (arithmetic_cost(operand.value) > kCheapCost) return reuse >= kLeastReuseOfAwkward;
  const OperandRoute& route = operand.demand.route;
  if (!contraction.uses_tensor_cores) {
    // Only an operand that is not transposed on its way can go in vectors.
    return operand.contiguous == operand.across && route.run_bytes < kGpuVectorBytes && reuse >= kLeastReuseOfComputed;
  }
  const bool is_transposed = contraction.kind == FactorKind::Int8 && operand.contiguous != MatrixAxis::Depth;
  const bool is_awkward = route.run_bytes < kGpuVectorBytes || is_transposed;
  return reuse >= (is_awkward ? kLeastReuseOfAwkward : kLeastReuseOfComputed) && (is_awkward || !route.only_moves);
}

std::string repack(Scheduler& scheduler, const Contraction& contraction, const ContractionOperand& operand) {
  const TileOp op = scheduler.op(contraction.op);
  Names layout = contraction.batch;
  const bool depth_last = contraction.kind == FactorKind::Int8 || operand.contiguous == MatrixAxis::Depth;
  if (!depth_last) layout.push_back(contraction.axis(MatrixAxis::Depth));
  if (operand.across != MatrixAxis::None) layout.push_back(contraction.axis(operand.across));
  if (depth_last) layout.push_back(contraction.axis(MatrixAxis::Depth));
  std::erase_if(layout, [&](const std::string& axis) { return !uses(operand.value, axis_named(op, axis).index); });
  std::string name = scheduler.new_name(operand.name.substr(0, operand.name.find('\'')) + "_packed");
  scheduler.step("cache_read {}.{} as {}{} align {} layout {}", contraction.op, operand.name, name,
                 type_clause(operand), kRepackedRowAlignment, fmt::join(layout, " "));
  return name;
}

bool is_regular(const TileOp& op) {
  const auto is_plain_axis = [](const Axis& axis) { return axis.is_constant() && axis.kind != AxisKind::Ordered; };
  return op.reduction && std::ranges::all_of(op.axes, is_plain_axis) && point_count(op) > 0 &&
         point_count(op) < INT64_MAX && !long_axes(op, AxisKind::Reduce).empty() &&
         !reads(op.value, op.target->buffer) && !contains(op.value, Op::Reduce) && !contains(op.target, Op::Checked);
}

}  // namespace

std::vector<ContractionOperand> describe_operands(const TileOp& op, const Contraction& contraction,
                                                  const GpuDescription& gpu, const Alignments& alignments) {
  const auto axis = [&](MatrixAxis which) {
    return which == MatrixAxis::None ? nullptr : &axis_named(op, contraction.axis(which));
  };
  std::vector<ContractionOperand> described;
  for (const auto& [name, value] : operands_of(op)) {
    ContractionOperand operand{.name = name, .value = value, .uses_depth = uses(value, axis(MatrixAxis::Depth)->index)};
    operand.stored = contraction.uses_tensor_cores ? as_factor(op, value, contraction.kind) : value;
    for (const MatrixAxis side : {MatrixAxis::Rows, MatrixAxis::Columns}) {
      if (uses(value, axis(side)->index)) operand.across = side;
    }
    const MatrixAxis depth = operand.uses_depth ? MatrixAxis::Depth : MatrixAxis::None;
    const bool reads_along_depth = contiguous_axis(op, value, {axis(operand.across), axis(depth)}) == 1;
    operand.contiguous = reads_along_depth ? depth : operand.across;
    // Tensor cores take either order. A thread on its own wants its rows, or columns, side by side.
    const bool depth_is_inner =
        operand.across == MatrixAxis::None || (contraction.uses_tensor_cores && reads_along_depth);
    operand.demand = {.outer = depth_is_inner ? operand.across : depth,
                      .inner = depth_is_inner ? depth : operand.across,
                      .element_bytes = bytes_of(operand.stored.type())};
    operand.demand.route =
        route_of(operand.stored, axis(operand.contiguous), axis(reads_along_depth ? operand.across : depth),
                 operand.contiguous != operand.demand.inner, alignments, gpu);
    const Expr access = dominant_load(op, value);
    operand.source_bytes = saturating_mul(footprint(op, access), bytes_of(access.type()));
    described.push_back(std::move(operand));
  }
  std::ranges::stable_sort(described, std::greater<>(), [](const ContractionOperand& operand) {
    return std::pair(operand.across != MatrixAxis::None, operand.across != MatrixAxis::None && operand.uses_depth);
  });
  return described;
}

std::string type_clause(const ContractionOperand& operand) {
  return operand.stored.type() == operand.value.type() ? "" : fmt::format(" type {}", name_of(operand.stored.type()));
}

std::optional<Contraction> shape_contraction(Scheduler& scheduler, const std::string& op_name,
                                             const GpuRecipeOptions& options, Names& added) {
  if (!is_regular(scheduler.op(op_name))) return std::nullopt;
  expose_digits(scheduler, op_name);
  TileOp op = scheduler.op(op_name);
  const std::optional<AxisGroups> groups = group_axes(op);
  if (!groups) return std::nullopt;

  Contraction contraction{.op = op_name, .batch = groups->batch, .batches = point_count(op, groups->batch)};
  const Names depth = by_stride(op, long_axes(op, AxisKind::Reduce), dominant_load(op, op.value));
  contraction.size = {point_count(op, groups->rows), point_count(op, groups->columns), point_count(op, depth)};
  contraction.axes = {scheduler.fuse(op_name, groups->rows), scheduler.fuse(op_name, groups->columns),
                      scheduler.fuse(op_name, depth)};
  Names order = contraction.batch;
  order.insert(order.end(), contraction.axes.begin(), contraction.axes.end());
  scheduler.reorder(op_name, order);
  if (contains(op.reduction->finish, Op::Checked)) {
    added.push_back(scheduler.new_name(op_name + "_finish"));
    scheduler.step("cache_write {} as {}", op_name, added.back());
  }

  op = scheduler.op(op_name);
  contraction.kind = find_factor_kind(op, contraction, scheduler.program().allows_tf32);
  contraction.uses_tensor_cores =
      !warp_instructions(contraction.kind, scheduler.gpu()).empty() && options.tile.instruction != MatrixShape{};
  const auto wants_repacking = [&](const ContractionOperand& operand) {
    return std::ranges::count(added, operand.name) == 0 && pays_to_repack(contraction, operand);
  };
  while (true) {
    op = scheduler.op(op_name);
    contraction.operands = describe_operands(op, contraction, scheduler.gpu(), options.alignments);
    const auto next = std::ranges::find_if(contraction.operands, wants_repacking);
    if (next == contraction.operands.end()) break;
    added.push_back(repack(scheduler, contraction, *next));
  }

  int64_t term_cost = arithmetic_cost(op.value);
  for (const ContractionOperand& operand : contraction.operands) term_cost -= arithmetic_cost(operand.value);
  const bool fuses = op.reduction->kind == ReduceKind::Sum && op.value.op() == Op::Mul;
  contraction.term_cost = std::max<int64_t>(term_cost + (fuses ? 0 : 1), 1);
  contraction.total_type = op.value.type();
  contraction.reduction = op.reduction->kind;
  // A reduction in a finish is the rare recomputation of a NaN.
  contraction.finish_cost =
      contains(op.reduction->finish, Op::Reduce) ? kCheapCost : arithmetic_cost(op.reduction->finish);
  contraction.result_bytes = bytes_of(op.target.type());
  return contraction;
}

std::optional<Contraction> preview_contraction(const TileOp& op, const GpuDescription& gpu, bool allows_tf32,
                                               const GpuRecipeOptions& options) {
  TileProgram alone{.body = {.statements = {{op}}}, .allows_tf32 = allows_tf32};
  for (const Expr& access : touched_by(op)) alone.arguments.push_back(access->buffer);
  const Target target{.kind = TargetKind::Cuda, .gpu = gpu};
  Scheduler scheduler(alone, target, 1);
  Names added;
  return shape_contraction(scheduler, op.name, options, added);
}

}  // namespace tw
