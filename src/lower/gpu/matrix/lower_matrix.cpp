#include "lower/gpu/matrix/lower_matrix.h"

#include <algorithm>
#include <utility>

#include "expr/simplify.h"
#include "lower/gpu/matrix/pipelines.h"
#include "support/integer.h"

#include "tile/tile_demand.h"

namespace tw {
namespace {

constexpr int64_t kMostBlocks = INT32_MAX;
/// More resident blocks than this hide no more latency, and leave each fewer registers.
constexpr int kMostWantedBlocks = 4;

TileDemand demand_of(const MatrixLaunch& launch, const GpuContext& context) {
  TileDemand demand{.tile = launch.tile, .teams = launch.teams(), .total_bytes = bytes_of(launch.total.type())};
  demand.operands.reserve(launch.operands.size());
  for (const StagedOperand& operand : launch.operands) {
    const MatrixOp& copy = operand.copy;
    const OperandRoute route =
        route_of(copy.op->value, copy.axes.at(operand.contiguous), copy.axes.at(1 - operand.contiguous),
                 operand.contiguous == 0, context.alignments, context.gpu);
    demand.operands.push_back({.outer = operand.along[0],
                               .inner = operand.along[1],
                               .element_bytes = bytes_of(operand.type()),
                               .route = route});
  }
  return demand;
}

}  // namespace

Expr tile_count(KernelBuilder& builder, const MatrixLaunch& launch) {
  const int64_t blocks = builder.kernel().blocks;
  return simplify(floor_div(index_constant(most_turns(launch.grid) + blocks - 1) - builder.block(), blocks));
}

void for_each_tile(KernelBuilder& builder, const MatrixLaunch& launch, const Expr& first, int64_t step,
                   const std::function<void(const Expr&)>& body) {
  const Expr count = simplify(floor_div(tile_count(builder, launch) - first + (step - 1), step));
  const auto visit = [&](const Expr& round) {
    const Expr number = simplify(round * step + first);
    const Var tile = make_var("tile", ScalarType::I64, {.lowest = 0, .highest = most_turns(launch.grid) - 1});
    builder.add({LaneLet{.var = tile, .value = simplify(number * builder.kernel().blocks + builder.block())}});
    builder.enter_turn(launch.grid, tile);
    body(number);
  };
  builder.repeat("round", count, visit, Unrolling::Never);
}

GpuKernel lower_matrix_launch(const TileStatement& statement, const GpuContext& context) {
  MatrixLaunch launch = recognise_launch(statement, context.gpu);
  const TileDemand demand = demand_of(launch, context);
  if (std::optional<Diagnostic> refusal = find_excess(demand, context.gpu)) throw Error(std::move(*refusal));
  const int resident = std::min(demand.resident_blocks(context.gpu), kMostWantedBlocks);
  const int64_t blocks = std::min(most_turns(launch.grid),
                                  launch.teams() > 0 ? int64_t{context.gpu.multiprocessors} * resident : kMostBlocks);

  KernelBuilder builder(context, launch.product->name, blocks, static_cast<int>(demand.threads()));
  builder.kernel().tensors = {launch.epilogue.op->target->buffer->name};
  builder.kernel().tile = launch.tile;
  builder.kernel().least_resident_blocks =
      static_cast<int>(std::min<int64_t>(resident, ceil_div(blocks, context.gpu.multiprocessors)));
  int64_t end = 0;
  for (StagedOperand& operand : launch.operands) {
    const int64_t bytes = operand.layout.stage_bytes * launch.tile.stages;
    operand.byte_offset = std::exchange(end, end + bytes);
    operand.stages =
        builder.shared(operand.copy.op->name, operand.type(), bytes / bytes_of(operand.type()), operand.byte_offset);
  }
  if (launch.unit() == MatrixUnit::Warpgroup) {
    emit_role_pipeline(builder, launch, end);
  } else {
    emit_lockstep_pipeline(builder, launch);
  }
  return builder.finish_kernel();
}

}  // namespace tw
