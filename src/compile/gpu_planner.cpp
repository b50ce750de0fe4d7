#include "compile/gpu_planner.h"

#include <algorithm>

#include "compile/common_passes.h"
#include "lower/gpu/lower_gpu.h"
#include "lower/gpu/online/lower_online.h"
#include "schedule/gpu/online_tile.h"
#include "tile/verify.h"

namespace tw {

GpuPlanner::GpuPlanner(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options)
    : passing_(passing),
      options_(options),
      fused_(fuse(program, options.schedule, options.target.kind)),
      fit_(fused_, options.target.gpu, recipes_) {
  for (size_t i = 0; i < passing.size(); ++i) recipes_.alignments[fused_.arguments[i]] = passing[i].alignment;
  recipes_.holes = options.holes;
  if (options.tile) recipes_.tile = parse_tile_request(*options.tile);
}

GpuAttempt GpuPlanner::schedule(const GpuRecipeOptions& recipes) const {
  GpuAttempt attempt{.tiles = fused_};
  attempt.schedule =
      options_.schedule ? replay(options_, attempt.tiles) : schedule_for_gpu(attempt.tiles, options_.target, recipes);
  verify(attempt.tiles);
  return attempt;
}

void GpuPlanner::lower(GpuAttempt& attempt) const {
  try {
    attempt.launches = lower_for_gpu(attempt.tiles, passing_, options_.target.gpu);
  } catch (const Error& error) {
    throw Error(with_tile(error.diagnostic(), attempt.tiles));
  }
}

/// A hand schedule's contraction that the chip cannot take is told of a tile that it can.
Diagnostic GpuPlanner::with_tile(Diagnostic diagnostic, const TileProgram& tiles) const {
  if (diagnostic.code != Code::Resources && diagnostic.code != Code::Unsupported) return diagnostic;
  for (const TileStatement& statement : tiles.body.statements) {
    for_each_op(statement, [&](const TileOp& op) {
      if (op.instruction && diagnostic.tile.empty())
        diagnostic.tile = fit_.default_tile(op.name, is_online_launch(statement));
    });
  }
  return diagnostic;
}

std::vector<std::string> GpuPlanner::advise(const GpuAttempt& attempt) const {
  const GpuDescription& gpu = options_.target.gpu;
  std::vector<std::string> advice;
  if (!options_.schedule && !recipes_.tile.shapes_contractions() && gpu.has_warps())
    advice = advise_on_online_loops(fused_, gpu, recipes_.alignments);
  std::ranges::copy(attempt.tiles.remarks, std::back_inserter(advice));
  const auto is_contraction = [](const GpuKernel& kernel) { return kernel.tile.has_value(); };
  if (recipes_.tile.shapes_contractions() && std::ranges::none_of(attempt.launches.kernels, is_contraction))
    advice.emplace_back("the tile has no effect, as nothing here is a contraction: `threads=` shapes other work");
  return advice;
}

}  // namespace tw
