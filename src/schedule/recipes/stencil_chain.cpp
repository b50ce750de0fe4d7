#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "schedule/nest_transforms.h"
#include "schedule/placement.h"
#include "schedule/recipes/analysis.h"
#include "schedule/recipes/recipes.h"
#include "support/integer.h"
#include "tile/dataflow.h"

namespace tw {
namespace {

constexpr size_t kMostStencilStages = 8;
/// Halos are computed twice. Past this share of the work, storing the whole costs less.
constexpr double kMostRepeatedWork = 1.3;
constexpr double kLeastRepeatedWork = 1.001;
/// The height of a tile whose rows are too long to be whole.
constexpr int64_t kStencilTileHeight = 32;

/// An operation, then the intermediates that only it and they read, from the last to the first.
using Stages = std::vector<TileOp>;

bool is_stage(const TileOp& op) {
  return !is_contraction(op) && long_axes(op, AxisKind::Ordered).empty() &&
         std::ranges::all_of(op.axes, &Axis::is_constant);
}

/// Whether neighbouring points of `reader` read the same elements, so that no common `split` can serve it.
bool reads_a_window(const TileOp& reader, const Buffer& buffer) {
  const std::vector<Expr> loads = loads_of(reader, buffer);
  const auto slides = [&](const Expr& subscript) {
    const auto moves_it = [&](const Axis& axis) { return uses(subscript, axis.index); };
    return std::ranges::count_if(reader.axes, moves_it) > 1;
  };
  return loads.size() > 1 || (loads.size() == 1 && std::ranges::any_of(loads[0]->operands, slides));
}

std::vector<Stages> find_stencil_chains(const TileBlock& block, int64_t smallest_bytes) {
  std::unordered_map<Buffer, size_t> first_use;
  std::unordered_map<Buffer, size_t> last_use;
  for (size_t position = 0; position < block.statements.size(); ++position) {
    for (const Expr& access : accesses_of(block.statements[position])) {
      first_use.try_emplace(access->buffer, position);
      last_use[access->buffer] = position;
    }
  }
  std::vector<Stages> chains;
  for (size_t end = block.statements.size(); end > 0;) {
    Stages stages;
    size_t windowed = 0;  // the stages up to the earliest that is read through a window
    while (stages.size() < std::min(end, kMostStencilStages)) {
      const size_t position = end - 1 - stages.size();
      const auto* op = std::get_if<TileOp>(&block.statements[position].node);
      if (op == nullptr || !is_stage(*op)) break;
      const Buffer& buffer = op->target->buffer;
      const bool is_private =
          buffer->role == BufferRole::Intermediate && first_use.at(buffer) == position && last_use.at(buffer) < end;
      if (!stages.empty() && (!is_private || bytes_of(buffer) <= smallest_bytes)) break;
      if (std::ranges::any_of(stages, [&](const TileOp& reader) { return reads_a_window(reader, buffer); }))
        windowed = stages.size() + 1;
      stages.push_back(*op);
    }
    end -= windowed > 0 ? stages.size() : 1;
    if (windowed > 0) chains.push_back(std::move(stages));
  }
  return chains;
}

class StencilSteps {
 public:
  StencilSteps(Scheduler& scheduler, const Stages& stages)
      : scheduler_(scheduler),
        stages_(stages),
        leeway_(scheduler.leeway(stages)),
        axes_(by_stride(stages[0], long_axes(stages[0], AxisKind::Parallel), stages[0].target)) {
    double cycles = 0;
    for (const TileOp& op : stages) cycles += estimate_cycles(op, scheduler.cpu());
    is_shared_ = count_tasks(cycles, scheduler.threads()) > 1;
    for (const TileOp& op : stages | std::views::drop(1)) bytes_ = saturating_add(bytes_, bytes_of(op.target->buffer));
  }

  /// Cuts as few axes as will do: whole rows are read and written in the longest runs.
  void write() {
    if (!leeway_.flip("stencil_chain", true)) return;
    for (size_t count = 1; count <= axes_.size(); ++count) {
      for (const int64_t height : {int64_t{1}, kStencilTileHeight}) {
        if (count == 1 && height > 1) continue;
        const std::vector<int64_t> sizes = plan_tile(count, height);
        const std::optional<double> work = work_in_tiles(sizes);
        if (!work) continue;
        // With no halo, the chain recipe does as well and prefetches too.
        if (*work > kLeastRepeatedWork) write(sizes);
        return;
      }
    }
  }

 private:
  /// The sizes along the first `count` axes at which the intermediates take half of the second cache.
  [[nodiscard]] std::vector<int64_t> plan_tile(size_t count, int64_t height) const {
    const std::vector<int64_t> extents = extents_of(stages_[0], axes_);
    std::vector<int64_t> sizes(count, 1);
    if (count > 1) sizes[count - 2] = std::min(height, extents[count - 2]);
    int64_t outer_tiles = 1;
    for (size_t i = 0; i + 1 < count; ++i) outer_tiles = saturating_mul(outer_tiles, ceil_div(extents[i], sizes[i]));
    int64_t cuts =
        ceil_div(ceil_div(bytes_, leeway_.scale("stencil_tile", scheduler_.cpu().l2_bytes / 2, {12, 25, 50, 100, 150})),
                 outer_tiles);
    if (is_shared_ && outer_tiles == 1) cuts = round_up(cuts, scheduler_.threads());
    sizes.back() = ceil_div(extents[count - 1], cuts);
    if (count == axes_.size()) sizes.back() = round_up(sizes.back(), kCacheLineBytes);
    return sizes;
  }

  [[nodiscard]] Names outer_levels(size_t count) const {
    Names levels(count);
    for (size_t i = 0; i < count; ++i) levels[i] = stages_[0].name + "." + axes_[i];
    return levels;
  }

  void write(const std::vector<int64_t>& sizes) {
    Names loops(sizes.size());
    for (size_t i = 0; i < loops.size(); ++i) loops[i] = scheduler_.new_name(stages_[0].name + "_" + axes_[i]);
    scheduler_.step("tile {} by {} as {}", fmt::join(outer_levels(sizes.size()), " "), fmt::join(sizes, " "),
                    fmt::join(loops, " "));
    if (is_shared_) scheduler_.parallel(loops);
    for (const TileOp& op : stages_ | std::views::drop(1)) scheduler_.step("compute_at {} {}", op.name, loops.back());
  }

  /// The work on the intermediates, as a multiple of their size; nothing if it is too much, or does not fit the cache.
  /// Only the steps can tell how large each halo is, so they are tried on the stages alone.
  [[nodiscard]] std::optional<double> work_in_tiles(const std::vector<int64_t>& sizes) const {
    TileProgram trial;
    for (const TileOp& op : std::views::reverse(stages_)) {
      trial.body.locals.push_back(op.target->buffer);
      trial.body.statements.push_back({op});
    }
    NameSupply names = names_in(trial);
    Names loops(sizes.size());
    std::ranges::generate(loops, [&] { return names.claim("trial"); });
    double share = 1;  // of the result, in one tile
    for (size_t i = 0; i < sizes.size(); ++i) {
      const int64_t extent = axis_named(stages_[0], axes_[i]).largest_extent();
      share *= static_cast<double>(std::min(sizes[i], extent)) / static_cast<double>(extent);
    }
    const double most_bytes = std::min(static_cast<double>(scheduler_.cpu().l2_bytes),
                                       kMostRepeatedWork * share * static_cast<double>(bytes_));
    double bytes = 0;
    try {
      tile(trial, outer_levels(sizes.size()), sizes, loops);
      for (const TileOp& op : stages_ | std::views::drop(1)) {
        compute_at(trial, op.name, loops.back());
        bytes += static_cast<double>(bytes_of(find_op(trial, op.name).op().target->buffer));
        if (bytes > most_bytes) return std::nullopt;
      }
    } catch (const Error& error) {
      if (error.diagnostic().code != Code::Schedule) throw;
      return std::nullopt;
    }
    return bytes / (share * static_cast<double>(bytes_));
  }

  Scheduler& scheduler_;
  const Stages& stages_;
  Leeway leeway_;
  Names axes_;
  int64_t bytes_ = 0;  // of the intermediates, stored whole
  bool is_shared_ = false;
};

}  // namespace

void schedule_stencil_chains(Scheduler& scheduler) {
  for (const Stages& stages : find_stencil_chains(scheduler.program().body, scheduler.cpu().l2_bytes))
    StencilSteps(scheduler, stages).write();
}

}  // namespace tw
