#include <fmt/format.h>

#include <algorithm>

#include "schedule/gpu/contraction_search.h"
#include "schedule/gpu/cuts.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Below these a block would be mostly idle, and a thread for each result does better.
constexpr int64_t kFewestResults = 128;
constexpr int64_t kShallowestDepth = 4;
/// The blocks that run at one time cover about this many rows, so that their operands stay in the second cache.
constexpr int64_t kGroupedRows = 1024;

class ContractionRecipe {
 public:
  ContractionRecipe(Scheduler& scheduler, const Contraction& contraction, const ContractionPlan& plan,
                    const Alignments& alignments)
      : scheduler_(scheduler), contraction_(contraction), op_(contraction.op), plan_(plan), alignments_(alignments) {}

  void write(Names& added) {
    const GpuTile& tile = plan_.tile;
    write_grid(added);
    scheduler_.step("cache_write {} as {}", op_, scheduler_.new_name(op_ + "_totals"));
    const std::string depth = split(contraction_.axis(MatrixAxis::Depth), tile.block.k, "depth");
    stage_operands();
    const std::string rows = split(contraction_.axis(MatrixAxis::Rows), tile.warp.m, "warp_rows");
    const std::string columns = split(contraction_.axis(MatrixAxis::Columns), tile.warp.n, "warp_columns");
    scheduler_.step("bind {} {} to {}", rows, columns,
                    unit_of(tile.instruction) == MatrixUnit::Warpgroup ? "warpgroups" : "warps");
    scheduler_.step("instruction {} {}", op_, to_string(tile.instruction));
    if (tile.stages > 1) scheduler_.step("pipeline {} by {}", depth, tile.stages);
  }

 private:
  /// Unlike the scheduler's, this one is written even if it makes one turn: the steps then show the whole tile.
  std::string split(const std::string& axis, int64_t size, const std::string& role) {
    std::string loop = scheduler_.new_name(op_ + "_" + role);
    scheduler_.step("split {}.{} by {} as {}", op_, axis, size, loop);
    return loop;
  }

  void write_grid(Names& added) {
    const MatrixShape& block = plan_.tile.block;
    Names grid;
    if (plan_.part_depth > 0) {
      const std::string combine = new_name_pair(scheduler_, op_ + "_combine", "_parts");
      scheduler_.step("factor {}.{} by {} as {}", op_, contraction_.axis(MatrixAxis::Depth), plan_.part_depth, combine);
      added.push_back(combine);
      grid.push_back(combine + "_parts");
    }
    for (const std::string& axis : contraction_.batch) grid.push_back(split(axis, 1, axis));
    const std::string rows = split(contraction_.axis(MatrixAxis::Rows), block.m, "rows");
    grid.push_back(rows);
    grid.push_back(split(contraction_.axis(MatrixAxis::Columns), block.n, "columns"));
    scheduler_.parallel(grid);

    const int64_t down = ceil_div(contraction_.size.m, block.m);
    const int64_t across = ceil_div(contraction_.size.n, block.n);
    const int64_t group = std::min(
        scheduler_.leeway(op_).scale("group", std::min<int64_t>(kGroupedRows / block.m, 16), {6, 50, 100, 200}), down);
    if (group > 1 && across > 1 && saturating_mul(down, across) > scheduler_.gpu().multiprocessors) {
      scheduler_.step("group {} by {}", rows, group);
    }
    if (plan_.teams > 0)
      scheduler_.step("persist {}{}", grid.front(), plan_.teams > 1 ? fmt::format(" by {}", plan_.teams) : "");
  }

  void stage_operands() {
    Names tiles;
    const auto is_staged = [&](const ContractionOperand& operand) {
      const auto is_tile = [&](const Expr& access) { return std::ranges::count(tiles, access->buffer->name) > 0; };
      return std::ranges::any_of(collect(operand.value, Op::Load), is_tile);
    };
    while (true) {
      const std::vector<ContractionOperand> operands =
          describe_operands(scheduler_.op(op_), contraction_, scheduler_.gpu(), alignments_);
      const auto next = std::ranges::find_if_not(operands, is_staged);
      if (next == operands.end()) return;
      std::string layout;
      for (const MatrixAxis axis : {next->demand.outer, next->demand.inner}) {
        if (axis != MatrixAxis::None) layout += " " + contraction_.axis(axis);
      }
      tiles.push_back(scheduler_.new_name(next->name.substr(0, next->name.find('\'')) + "_tile"));
      scheduler_.step("cache_read {}.{} as {}{}{}", op_, next->name, tiles.back(), type_clause(*next),
                      layout.empty() ? "" : " layout" + layout);
    }
  }

  Scheduler& scheduler_;
  const Contraction& contraction_;
  const std::string& op_;
  const ContractionPlan& plan_;
  const Alignments& alignments_;
};

/// The model's plan. A tuner may ask for another block, and then for other warps in it than the model would choose.
ContractionPlan choose_plan(const Contraction& contraction, const GpuDescription& gpu, const GpuRecipeOptions& options,
                            const Leeway& leeway) {
  ContractionPlan plan = plan_gpu_contraction(contraction, gpu, options.tile, options.caution);
  if (const std::optional<TileRequest> varied = vary_tile(plan.tile, options.tile, leeway))
    plan = plan_gpu_contraction(contraction, gpu, *varied, options.caution);
  const auto [block, usual, instruction, stages] = plan.tile;
  const bool is_warpgroup = unit_of(instruction) == MatrixUnit::Warpgroup;
  // A share that the block or the instruction does not suit stays as it was.
  const auto vary = [&](const char* role, int64_t size, int64_t whole, int64_t part) {
    const int64_t scaled = options.tile.warp ? size : leeway.scale(role, size, {50, 100, 200});
    return whole % scaled == 0 && scaled % part == 0 ? scaled : size;
  };
  const MatrixShape warp{vary("warp_rows", usual.m, block.m, instruction.m),
                         vary("warp_columns", usual.n, block.n, is_warpgroup ? 16 : instruction.n), usual.k};
  if (warp != usual) {
    const bool follows_warp = is_warpgroup && !options.tile.instruction;
    const TileRequest request{block, warp, follows_warp ? warpgroup_instruction(warp.n) : instruction, stages};
    plan = plan_gpu_contraction(contraction, gpu, request, options.caution);
  }
  // Only shallower parts, since the depth of each also bounds its rounding error.
  const int64_t depth = plan.part_depth > 0 ? plan.part_depth : contraction.size.k;
  const int64_t part = round_up(leeway.scale("part_depth", depth, {25, 50, 100}), block.k);
  if (part < depth) plan.part_depth = part;
  return plan;
}

}  // namespace

bool suits_gpu_contraction(const TileOp& op, const GpuRecipeOptions& options) {
  if (!op.reduction || !options.tile.threads.empty()) return false;
  if (!options.tile.shapes_contractions() && (!options.stages_data || options.most_threads < kWarpThreads))
    return false;
  // Whether it is a contraction, and its extents, do not depend on the chip.
  const std::optional<Contraction> contraction = preview_contraction(op, {}, false, options);
  if (!contraction) return false;
  const MatrixShape& size = contraction->size;
  return options.tile.shapes_contractions() || (size.m * size.n >= kFewestResults && size.k >= kShallowestDepth);
}

Names schedule_gpu_contraction(Scheduler& scheduler, const std::string& op_name, const GpuRecipeOptions& options) {
  Names added;
  const std::optional<Contraction> contraction = shape_contraction(scheduler, op_name, options, added);
  ensure(contraction.has_value(), "the contraction recipe was given another kind of operation");
  GpuDescription gpu = scheduler.gpu();
  if (!options.tile.block || !options.tile.warp) gpu.max_threads = std::min(gpu.max_threads, options.most_threads);
  const ContractionPlan plan = choose_plan(*contraction, gpu, options, scheduler.leeway(op_name));
  ContractionRecipe(scheduler, *contraction, plan, options.alignments).write(added);
  return added;
}

}  // namespace tw
