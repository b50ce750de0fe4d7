#include "lower/gpu/matrix/lower_matrix.h"

#include <algorithm>
#include <utility>

#include "lower/gpu/matrix/pipelines.h"
#include "tile/tile_demand.h"

namespace tw {
namespace {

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

GpuKernel lower_matrix_launch(const TileStatement& statement, const GpuContext& context) {
  MatrixLaunch launch = recognise_launch(statement, context.gpu);
  const TileDemand demand = demand_of(launch, context);
  if (std::optional<Diagnostic> refusal = find_excess(demand, context.gpu)) throw Error(std::move(*refusal));
  const int resident = demand.resident_blocks(context.gpu);
  const int64_t blocks = count_blocks(launch.grid, std::min(resident, kMostWantedBlocks), context.gpu);
  KernelBuilder builder(context, launch.product->name, blocks, static_cast<int>(demand.threads()));
  builder.kernel().tensors = {launch.epilogue.op->target->buffer->name};
  builder.kernel().tile = launch.tile;
  builder.leave_room_for(resident);
  int64_t end = 0;
  for (StagedOperand& operand : launch.operands) end = operand.allocate(builder, launch.tile.stages, end);
  if (launch.unit() == MatrixUnit::Warpgroup) {
    emit_role_pipeline(builder, launch, end);
  } else {
    emit_lockstep_pipeline(builder, launch);
  }
  return builder.finish_kernel();
}

}  // namespace tw
