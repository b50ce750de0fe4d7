#include "lower/gpu/online/lower_online.h"

#include <utility>

#include "lower/gpu/online/online_block.h"
#include "lower/gpu/online/postpone_factors.h"

namespace tw {

bool is_online_launch(const TileStatement& statement) {
  int reductions = 0;
  for_each_op(statement, [&](const TileOp& op) { reductions += op.reduction ? 1 : 0; });
  return reductions > 1;
}

GpuKernel lower_online_launch(const TileStatement& statement, const GpuContext& context) {
  OnlineLaunch launch = recognise_online_launch(statement, context.gpu);
  const OnlineDemand& demand = launch.demand;
  if (std::optional<Diagnostic> refusal = find_excess(demand, context.gpu)) throw Error(std::move(*refusal));
  postpone_factors(launch);

  const int resident = demand.resident_blocks(context.gpu);
  KernelBuilder builder(context, launch.name, count_blocks(launch.grid, resident, context.gpu),
                        static_cast<int>(demand.threads()));
  for (const FragmentStore& store : launch.stores)
    builder.kernel().tensors.push_back(store.op.op->target->buffer->name);
  builder.kernel().tile = demand.tile;
  builder.kernel().is_online = true;
  builder.leave_room_for(resident);
  int64_t end = 0;
  for (StagedOperand& operand : launch.resident) end = operand.allocate(builder, 1, end);
  for (auto* operands : {&launch.early_operands, &launch.late_operands}) {
    for (StagedOperand& operand : *operands) end = operand.allocate(builder, demand.tile.stages, end);
  }
  if (demand.unit() == MatrixUnit::Warpgroup) {
    emit_overlapped_pipeline(builder, launch);
  } else {
    emit_staggered_pipeline(builder, launch);
  }
  return builder.finish_kernel();
}

}  // namespace tw
