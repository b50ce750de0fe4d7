#include "lower/gpu/matrix/matrix_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "schedule/recipes/analysis.h"
#include "support/integer.h"
#include "tile/dataflow.h"

namespace tw {
namespace {

bool is_long(const Axis& axis) { return axis.largest_extent() > 1; }

Expr uncast(const Expr& expr) { return expr.op() == Op::Cast ? expr[0] : expr; }

FactorKind kind_of(ScalarType factor, ScalarType total) {
  if (total == ScalarType::I32 && (factor == ScalarType::I8 || factor == ScalarType::U8)) return FactorKind::Int8;
  if (total != ScalarType::F32) return FactorKind::Scalar;
  if (is_half(factor)) return factor == ScalarType::F16 ? FactorKind::F16 : FactorKind::BF16;
  return factor == ScalarType::F32 ? FactorKind::Tf32 : FactorKind::Scalar;
}

class Recogniser {
 public:
  Recogniser(const TileStatement& statement, const GpuDescription& gpu) : statement_(statement), gpu_(gpu) {
    for_each_op(statement, [&](const TileOp& op) {
      if (op.instruction && launch_.product == nullptr) launch_.product = &op;
    });
  }

  MatrixLaunch run() {
    const TileBlock& body = find_loops();
    find_axes();
    for (size_t i = 0; i + 1 < launch_.depth->body.statements.size(); ++i) {
      add_operand(launch_.depth->body.statements[i]);
    }
    require(loads_of(product()).size() == launch_.operands.size(), "reads an operand that is not staged",
            "`cache_read` each operand after splitting the depth, and before splitting for the warps");
    find_epilogue(body);
    for_each_op(statement_, [&](const TileOp& op) { check_plain(op); });
    find_kind();
    find_tile();
    for (StagedOperand& operand : launch_.operands) operand.lay_out(launch_.tile);
    return std::move(launch_);
  }

 private:
  [[nodiscard]] const TileOp& product() const { return *launch_.product; }

  void require(bool holds, std::string_view fault, std::string hint) const {
    require_of_product(product(), holds, fault, std::move(hint));
  }

  const TileBlock& find_loops() {
    launch_.grid = find_grid(statement_, product());
    const TileBlock& body = launch_.grid.back()->body;
    launch_.depth = std::get_if<TileLoop>(&body.statements.front().node);
    require(body.statements.size() == 2 && launch_.depth != nullptr && !launch_.depth->independent,
            "its block is not one loop over the depth and then an epilogue",
            "after `parallel`, write `cache_write`, then split the reduced axis once");
    const TileStatement* inner = &launch_.depth->body.statements.back();
    const Binding wanted =
        unit_of(*product().instruction) == MatrixUnit::Warpgroup ? Binding::Warpgroups : Binding::Warps;
    while (const auto* loop = std::get_if<TileLoop>(&inner->node)) {
      require(loop->binding == wanted && loop->body.statements.size() == 1,
              fmt::format("the loop '{}' is not one for those who run it", loop->name),
              fmt::format("write `bind {} to {}`, and cache nothing inside it", loop->name,
                          wanted == Binding::Warps ? "warps" : "warpgroups"));
      if (most_turns(*loop) > 1) bound_loops_.push_back(loop);
      inner = &loop->body.statements.front();
    }
    require(std::get_if<TileOp>(&inner->node) == launch_.product, "does not end the loop over its depth",
            "give the instruction to one operation of a launch");
    return body;
  }

  void find_axes() {
    std::vector<const Axis*> axes;
    for (const AxisKind kind : {AxisKind::Parallel, AxisKind::Reduce}) {
      for (const Axis& axis : product().axes) {
        if (axis.kind == kind && is_long(axis)) axes.push_back(&axis);
      }
    }
    require(axes.size() == 3 && axes[1]->kind == AxisKind::Parallel && axes[2]->kind == AxisKind::Reduce,
            "has not just two parallel axes and one reduced axis",
            "fuse its axes into three, and split the others by 1");
    for (size_t i = 0; i < axes.size(); ++i) {
      ProductAxis& axis = launch_.axes.at(i);
      axis = {.axis = axes[i], .share = axes[i]->largest_extent()};
      const auto loop = std::ranges::find_if(bound_loops_, [&](const TileLoop* candidate) {
        return linear_form(axes[i]->origin).coefficient_of(candidate->index) == axis.share;
      });
      if (loop == bound_loops_.end()) continue;
      axis.loop = *loop;
      bound_loops_.erase(loop);
    }
    require(bound_loops_.empty(), "its bound loops are not one for the rows and one for the columns",
            "split each of the two axes once for the warps");
  }

  /// Which axis of the product each long dimension of a buffer runs along. `whole` is its access by an operation that
  /// spans the block's tile, and `part` the product's.
  [[nodiscard]] std::vector<std::pair<MatrixAxis, const Axis*>> match_dimensions(const TileOp& op, const Expr& whole,
                                                                                 const Expr& part) const {
    std::vector<std::pair<MatrixAxis, const Axis*>> dimensions;
    const std::string fault = fmt::format("'{}' is not a plain matrix", whole->buffer->name);
    const std::string hint = "give it no panels or windows, and leave the axes of its operation as they are";
    for (size_t dimension = 0; dimension < whole->operands.size(); ++dimension) {
      if (is_integer_constant(whole[dimension], 0) && is_integer_constant(part[dimension], 0)) continue;
      const auto own = std::ranges::find(op.axes, whole[dimension], &Axis::index);
      const auto* axis = std::ranges::find(launch_.axes, part[dimension], &ProductAxis::position);
      require(own != op.axes.end() && axis != launch_.axes.end(), fault, hint);
      dimensions.emplace_back(static_cast<MatrixAxis>(axis - launch_.axes.begin()), &*own);
    }
    require(dimensions.size() <= 2 && std::cmp_equal(dimensions.size(), std::ranges::count_if(op.axes, is_long)), fault,
            hint);
    return dimensions;
  }

  void add_operand(const TileStatement& statement) {
    const auto* copy = std::get_if<TileOp>(&statement.node);
    const std::vector<Expr> accesses =
        copy != nullptr ? loads_of(product(), copy->target->buffer) : std::vector<Expr>{};
    const auto is_staged = [&](const Buffer& buffer) { return reads(copy->value, buffer); };
    require(accesses.size() == 1 && !copy->reduction && std::ranges::none_of(launch_.depth->body.locals, is_staged),
            "its loop over the depth holds more than one copy for each operand",
            "cache each operand once, and do not split the copies");
    StagedOperand operand{.copy = {.op = copy}, .access = accesses[0]};
    const auto dimensions = match_dimensions(*copy, copy->target, operand.access);
    for (size_t i = 0; i < dimensions.size(); ++i) {
      const size_t place = 2 - dimensions.size() + i;
      std::tie(operand.along.at(place), operand.copy.axes.at(place)) = dimensions[i];
    }
    require(!operand.runs_along(MatrixAxis::Rows) || !operand.runs_along(MatrixAxis::Columns),
            fmt::format("'{}' differs along both the rows and the columns", copy->name), "leave the instruction out");
    operand.contiguous = contiguous_axis(*copy, copy->value, operand.copy.axes);
    launch_.operands.push_back(std::move(operand));
  }

  void find_epilogue(const TileBlock& body) {
    const auto* epilogue = std::get_if<TileOp>(&body.statements.back().node);
    const Buffer& totals = product().target->buffer;
    const std::vector<Expr> accesses = epilogue != nullptr ? loads_of(*epilogue, totals) : std::vector<Expr>{};
    const Reduction& reduction = *product().reduction;
    require(accesses.size() == 1 && !epilogue->reduction && body.locals == std::vector{totals} &&
                reduction.finish == reduction.total &&
                reduction.first == simplify(equal(launch_.depth->index, index_constant(0))),
            "its totals do not stay in the block until one epilogue reads them",
            "write `cache_write` after `parallel`, and before the depth is split");
    launch_.total = accesses[0];
    launch_.epilogue.op = epilogue;
    for (const auto& [along, axis] : match_dimensions(*epilogue, launch_.total, product().target)) {
      launch_.epilogue.axes.at(static_cast<size_t>(along)) = axis;
    }
  }

  void check_plain(const TileOp& op) const {
    const auto is_shaped = [](const Axis& axis) { return axis.lanes > 1 || axis.threads > 1 || axis.unroll > 1; };
    require(std::ranges::none_of(op.axes, is_shaped), fmt::format("'{}' is vectorized, spread or unrolled", op.name),
            "leave those steps out: the instruction decides which thread does what");
    // A thread that reports a subscript leaves, and the others would wait for it.
    const auto is_checked = [](const Expr& expr) { return contains(expr, Op::Checked); };
    require(std::ranges::none_of(expressions_of(op), is_checked), fmt::format("'{}' checks a subscript", op.name),
            "take that part out of the launch first, by `cache_read` or `cache_write`");
  }

  void find_kind() {
    const Expr& term = product().value;
    if (unit_of(*product().instruction) == MatrixUnit::Thread) return;
    const auto is_factor = [&](const StagedOperand& operand) {
      return operand.runs_along(MatrixAxis::Depth) && operand.along[0] != MatrixAxis::None &&
             (uncast(term[0]) == operand.access || uncast(term[1]) == operand.access);
    };
    const std::vector<StagedOperand>& operands = launch_.operands;
    if (product().reduction->kind == ReduceKind::Sum && term.op() == Op::Mul && operands.size() == 2 &&
        std::ranges::all_of(operands, is_factor) &&
        operands[0].runs_along(MatrixAxis::Rows) != operands[1].runs_along(MatrixAxis::Rows) &&
        kind_of(operands[0].type(), term.type()) == kind_of(operands[1].type(), term.type())) {
      launch_.kind = kind_of(operands[0].type(), term.type());
    }
    if (std::optional<Diagnostic> lack = find_lack(*product().instruction, launch_.kind, gpu_)) throw Error(*lack);
  }

  void find_tile() {
    const auto& [rows, columns, depth] = launch_.axes;
    GpuTile& tile = launch_.tile;
    tile.instruction = *product().instruction;
    tile.stages = launch_.depth->stages;
    const auto padded = [&](const ProductAxis& axis, int64_t step) {
      require(axis.loop == nullptr || axis.share % step == 0,
              fmt::format("the {} points of '{}' in one turn of '{}' are not whole instructions", axis.share,
                          axis.axis->name, axis.loop == nullptr ? "" : axis.loop->name),
              fmt::format("split it by a multiple of {}", step));
      return round_up(axis.share, step);
    };
    tile.warp = {padded(rows, tile.instruction.m), padded(columns, tile.instruction.n),
                 padded(depth, tile.instruction.k)};
    if (launch_.unit() == MatrixUnit::Thread) pad_for_lanes(tile.warp);
    const auto turns = [](const ProductAxis& axis) { return axis.loop == nullptr ? 1 : most_turns(*axis.loop); };
    tile.block = {tile.warp.m * turns(rows), tile.warp.n * turns(columns), tile.warp.k};
    require(launch_.teams() <= 1 || launch_.unit() == MatrixUnit::Warpgroup, "only warpgroups work in teams",
            "write `persist` with no number");
  }

  /// An axis that one warp has to itself may end anywhere. It grows to a size that the threads divide well.
  void pad_for_lanes(MatrixShape& warp) const {
    const auto& [rows, columns, depth] = launch_.axes;
    const auto pad = [](int64_t extent) {
      return std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent))),
                      round_up(extent, kWarpThreads));
    };
    if (rows.loop == nullptr) warp.m = pad(warp.m);
    if (columns.loop == nullptr) warp.n = pad(warp.n);
    require(arrange_lanes(warp) || rows.loop == nullptr || columns.loop == nullptr,
            fmt::format("32 threads cannot divide a warp's {}x{} totals", warp.m, warp.n), "split by multiples of 8");
    while (!arrange_lanes(warp)) (columns.loop == nullptr ? warp.n : warp.m) *= 2;
  }

  const TileStatement& statement_;
  const GpuDescription& gpu_;
  MatrixLaunch launch_;
  std::vector<const TileLoop*> bound_loops_;
};

}  // namespace

Expr MatrixOp::at(const Expr& expr, const MatrixPoint& point) const {
  ExprMap<Expr> positions;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes.at(i) != nullptr) positions[axes.at(i)->index] = point.at(i);
  }
  return substitute_and_simplify(expr, positions);
}

Expr MatrixOp::covers(const MatrixPoint& point, const Var& lane) const {
  const auto is_whole_runs = [&](int64_t extent) { return extent % (lane->range.highest + 1) == 0; };
  Expr inside = bool_constant(true);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis* axis = axes.at(i);
    if (axis == nullptr) continue;
    const bool ignores_lane = std::ranges::all_of(axis->extents, is_whole_runs);
    inside = both(
        inside, less(ignores_lane ? substitute(point.at(i), {{lane, index_constant(0)}}) : point.at(i), axis->extent));
  }
  return simplify(inside);
}

MatrixPoint StagedOperand::point(const Expr& across, const Expr& depth) const {
  const auto pick = [&](MatrixAxis axis) {
    return axis == MatrixAxis::None ? index_constant(0) : (axis == MatrixAxis::Depth ? depth : across);
  };
  return {pick(along[0]), pick(along[1])};
}

Expr StagedOperand::offset(const Expr& stage, const MatrixPoint& point) const {
  return simplify(stage * (layout.stage_bytes / bytes_of(type())) + memory_offset(layout.layout, point));
}

void StagedOperand::lay_out(const GpuTile& tile) {
  extents = {extent_along(tile.block, along[0]), extent_along(tile.block, along[1])};
  layout = operand_layout(tile, along[0], along[1], bytes_of(type()));
}

int64_t StagedOperand::allocate(KernelBuilder& builder, int count, int64_t first_byte) {
  const int64_t bytes = layout.stage_bytes * count;
  byte_offset = first_byte;
  stages = builder.shared(copy.op->name, type(), bytes / bytes_of(type()), first_byte);
  return first_byte + bytes;
}

Expr ProductAxis::position() const {
  return simplify(loop != nullptr ? loop->index * share + axis->index : axis->index);
}

const StagedOperand& MatrixLaunch::factor(MatrixAxis axis) const {
  return operands[operands[0].runs_along(axis) ? 0 : 1];
}

void require_of_product(const TileOp& product, bool holds, std::string_view fault, std::string hint) {
  if (holds) return;
  fail(Code::Schedule, fmt::format("'{}' has an instruction, but {}", product.name, fault), {}, std::move(hint));
}

std::vector<const TileLoop*> find_grid(const TileStatement& statement, const TileOp& product) {
  const auto* outermost = std::get_if<TileLoop>(&statement.node);
  require_of_product(product, outermost != nullptr && outermost->parallel, "is in no parallel loop",
                     "split its rows and columns, and make those loops `parallel`");
  require_of_product(product, as_integer(outermost->end).has_value(),
                     fmt::format("the number of turns of '{}' varies", outermost->name),
                     "split its axis once before `parallel`, or by sizes that divide it");
  return parallel_nest(*outermost);
}

MatrixLaunch recognise_launch(const TileStatement& statement, const GpuDescription& gpu) {
  return Recogniser(statement, gpu).run();
}

}  // namespace tw
