#include <fmt/format.h>

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/gpu/cuts.h"
#include "schedule/gpu/online_tile.h"
#include "target/gpu_plan.h"
#include "tile/row_axes.h"

namespace tw {
namespace {

constexpr int64_t kMostGroupedBatches = 16;

// Threads on their own stand in a square, and each has a few rows and columns.
constexpr int64_t kSquareSide = 16;
constexpr int64_t kLargestThreadTileSide = 64;
constexpr int64_t kMostCarriedBytes = 256;
constexpr int64_t kWidestInRegisters = 512;
constexpr int64_t kUnrolledDepth = 4;
/// With fewer rows than this, nothing is read often enough to be worth a copy, and a turn is long to keep memory busy.
constexpr int64_t kFewestTiledRows = 4;
constexpr int64_t kStreamedKeys = 512;
/// The scores, the weights and the parts of their reductions may all be in shared memory.
constexpr int64_t kLocalsOfATurn = 8;
constexpr int64_t kMostStreamedPoints = 2048;

/// Gives the name of the copy.
std::string cache(Scheduler& scheduler, const std::string& op, const OnlineFactor& factor, const Names& layout,
                  std::optional<ScalarType> type) {
  std::string name = scheduler.new_name(factor.operand.substr(0, factor.operand.find('\'')) + "_tile");
  scheduler.step("cache_read {}.{} as {}{} layout {}", op, factor.operand, name,
                 type ? fmt::format(" type {}", name_of(*type)) : "", fmt::join(layout, " "));
  return name;
}

/// Where both factors read one tensor, the copy of the left one has taken a `'` from the right one's name.
OnlineFactor right_factor(const OnlineContraction& product) {
  OnlineFactor right = product.right;
  if (product.left && right.operand.starts_with(product.left->operand + "'")) right.operand.pop_back();
  return right;
}

/// Whether the tiles of the later half of the rows take about as many turns as each other.
bool has_even_turns(const Scheduler& scheduler, const Names& grid, const TileLoop& loop) {
  const TileLoop rows = scheduler.loop(grid.back());
  const auto turns_at = [&](int64_t tile) {
    return substitute_and_simplify(loop.end - loop.begin, {{rows.index, index_constant(tile)}});
  };
  const int64_t last = rows.end->range.highest - 1;
  return simplify(turns_at(last) - turns_at(last / 2))->range.within(-1, 1) &&
         !contains(loop.end - loop.begin, Op::Load);
}

void order_blocks(Scheduler& scheduler, const OnlineForm& form, const GpuTile& tile, const Names& grid,
                  const TileLoop& loop) {
  const GpuDescription& gpu = scheduler.gpu();
  if (saturating_mul(form.batches, ceil_div(form.rows, tile.block.m)) <= gpu.multiprocessors) return;
  if (has_even_turns(scheduler, grid, loop)) {
    // One block fills a multiprocessor, which would otherwise idle while each starts.
    if (unit_of(tile.instruction) == MatrixUnit::Warpgroup) scheduler.step("persist {}", grid.front());
    return;
  }
  if (grid.size() < 2 || form.rows <= tile.block.m) return;
  // The long tiles of several batches go before the short ones of any, as far as their operands stay in the cache.
  int64_t bytes = 0;
  for (const OnlineContraction& product : form.products)
    bytes += form.keys * product.width * product.right.demand.element_bytes;
  const int64_t batches = std::min(power_below(gpu.l2_bytes / (3 * bytes)), kMostGroupedBatches);
  if (batches > 1) scheduler.step("group {} by {}", grid[grid.size() - 2], batches);
}

void write_for_tensor_cores(Scheduler& scheduler, const OnlineForm& form, const GpuTile& tile) {
  const Names grid = write_online_grid(scheduler, form, tile.block.m);
  for (const OnlineContraction& product : form.products) {
    if (product.left) cache(scheduler, product.op, *product.left, product.left->axes, form.factor_type);
  }
  const std::string loop = write_online_loop(scheduler, form, tile.block.n);
  for (const OnlineContraction& product : form.products) {
    cache(scheduler, product.op, right_factor(product), product.right.axes, form.factor_type);
    scheduler.step("instruction {} {}", product.op,
                   to_string(instruction_like(tile.instruction, product.left ? tile.block.n : product.width)));
  }
  const OnlineContraction& first = form.products.front();
  if (tile.warp.m > tile.instruction.m) scheduler.unroll(first.op, first.row_axis, tile.warp.m / tile.instruction.m);
  if (tile.stages > 1) scheduler.step("pipeline {} by {}", loop, tile.stages);
  order_blocks(scheduler, form, tile, grid, scheduler.loop(loop));
}

/// For products that tensor cores cannot take.
class ThreadRecipe {
 public:
  ThreadRecipe(const GpuSite& site, const OnlineForm& form)
      : site_(site.in_one_block()),
        scheduler_(site.scheduler),
        form_(form),
        bytes_(bytes_of(form.chain.ops.front().value.type())) {
    rows_ = keys_ = std::max(site.cautious(kLargestThreadTileSide), kSquareSide);
    const auto is_tall = [&] {
      return rows_ * form.carried_points * bytes_ > kMostCarriedBytes * kSquareSide * kSquareSide + rows_ * bytes_ ||
             rows_ / 2 >= form.rows ||
             saturating_mul(form.batches, ceil_div(form.rows, rows_)) < site.multiprocessors();
    };
    while (rows_ > kSquareSide && is_tall()) rows_ /= 2;
    const GpuDescription& gpu = scheduler_.gpu();
    // Two blocks on a multiprocessor hide each other's copies.
    while (shared_bytes() > std::min(gpu.shared_bytes, gpu.multiprocessor_shared_bytes / 2 - 1024) &&
           std::max(rows_, keys_) > kSquareSide)
      (keys_ >= rows_ ? keys_ : rows_) /= 2;
    is_tiled_ = form.rows >= kFewestTiledRows && shared_bytes() <= gpu.shared_bytes &&
                site.most_threads() >= kSquareSide * kSquareSide;
  }

  /// Very wide products are better off as launches of their own.
  [[nodiscard]] bool fits() const {
    const auto is_narrow = [](const OnlineContraction& product) { return product.width <= kMostStreamedPoints; };
    return is_tiled_ || (form_.carried_points <= kMostStreamedPoints && std::ranges::all_of(form_.products, is_narrow));
  }

  void write() {
    if (!is_tiled_) {
      const Names grid = write_online_grid(scheduler_, form_, 1);
      write_online_loop(
          scheduler_, form_,
          std::min(kStreamedKeys, power_below(scheduler_.gpu().shared_bytes / (kLocalsOfATurn * bytes_))));
      const TileLoop tile = scheduler_.loop(grid.back());
      for (const TileOp* op : ops_in(tile)) schedule_results(site_, op->name);
      return;
    }
    const Names grid = write_online_grid(scheduler_, form_, rows_);
    Names copies;
    for (const OnlineContraction& product : form_.products) {
      if (product.left)
        copies.push_back(cache(scheduler_, product.op, *product.left, {product.row_axis, product.depth_axis}, {}));
    }
    const std::string loop = write_online_loop(scheduler_, form_, keys_);
    const TileLoop tile = scheduler_.loop(grid.back());
    std::vector<Buffer> locals = scheduler_.loop(loop).body.locals;
    locals.insert(locals.end(), tile.body.locals.begin(), tile.body.locals.end());
    const std::vector<const TileOp*> ops = ops_in(tile);
    const auto axes = find_row_axes(ops, locals);
    for (const OnlineContraction& product : form_.products)
      copies.push_back(
          cache(scheduler_, product.op, right_factor(product), {product.depth_axis, product.column_axis}, {}));
    for (const std::string& copy : copies) shape_copy(copy);
    for (const TileOp* op : ops) {
      if (std::ranges::count(copies, op->name) == 0) shape(*op, axes.at(op));
    }
  }

 private:
  /// As if no fragment of a turn stayed in registers.
  [[nodiscard]] int64_t shared_bytes() const {
    int64_t points = rows_ * ((keys_ + kSquareSide) * std::ssize(form_.chain.ops) / 3 + form_.carried_points);
    for (const OnlineContraction& product : form_.products) {
      points += (keys_ + (product.left ? rows_ : 0)) * (product.width + 1);
      if (!product.left && product.width <= kWidestInRegisters) points -= rows_ * product.width;
    }
    // Without warps, the maximum and the sum of a row meet there too.
    if (!scheduler_.gpu().has_warps()) points += 2 * rows_ * kSquareSide;
    return points * bytes_;
  }

  /// Neighbouring threads write neighbours, and each reads a vector, whichever way that runs.
  void shape_copy(const std::string& name) {
    const TileOp op = scheduler_.op(name);
    const Names axes = long_axes(op, AxisKind::Parallel);
    const std::string along = by_stride(op, axes, dominant_load(op, op.value)).back();
    AxisCuts cuts;
    cuts[along].lanes = choose_lanes(site_, op, along, collect(op.value, Op::Load));
    int64_t threads = kSquareSide * kSquareSide;
    for (const std::string& axis : Names(axes.rbegin(), axes.rend())) {
      AxisCut& cut = cuts[axis];
      cut.threads = std::min(threads, power_above(ceil_div(axis_named(op, axis).largest_extent(), cut.lanes)));
      threads /= cut.threads;
    }
    cuts[axes.front()].unroll = std::min(kUnrolledDepth, most_points_at_once(site_, op));
    apply_cuts(scheduler_, name, cuts);
  }

  /// All operations share rows and columns in the same way, so that what they pass on stays in registers.
  void shape(const TileOp& op, const OpAxes& axes) {
    AxisCuts cuts;
    Names order;
    if (axes.row != nullptr) {
      cuts[axes.row->name] = {.threads = kSquareSide, .unroll = rows_ / kSquareSide};
      order.push_back(axes.row->name);
    }
    const std::vector<const Axis*>& across = axes.others.empty() ? axes.reduced : axes.others;
    if (!across.empty()) {
      const int64_t extent = across.back()->largest_extent();
      const int64_t lanes = std::min<int64_t>(power_below(extent / kSquareSide), kGpuVectorBytes / bytes_);
      cuts[across.back()->name] = {.lanes = lanes,
                                   .threads = kSquareSide,
                                   .unroll = std::min(ceil_div(extent, lanes * kSquareSide), kSquareSide)};
      order.push_back(across.back()->name);
    }
    if (!axes.others.empty() && !axes.reduced.empty()) cuts[axes.reduced.back()->name].unroll = kUnrolledDepth;
    scheduler_.reorder(op.name, order);
    apply_cuts(scheduler_, op.name, cuts);
  }

  GpuSite site_;
  Scheduler& scheduler_;
  const OnlineForm& form_;
  int64_t bytes_;  // of a total
  int64_t rows_;
  int64_t keys_;
  bool is_tiled_;
};

bool schedule_form(const GpuSite& site, const OnlineForm& form) {
  const GpuDescription& gpu = site.scheduler.gpu();
  const TileRequest& request = site.options.tile;
  if (suits_tensor_cores(form, gpu, request)) {
    if (std::optional<GpuTile> tile = plan_online_tile(form, gpu, request, site.options.caution)) {
      if (const std::optional<TileRequest> varied = vary_tile(*tile, request, site.leeway))
        tile = plan_online_tile(form, gpu, *varied, site.options.caution);
      write_for_tensor_cores(site.scheduler, form, *tile);
      return true;
    }
  }
  ThreadRecipe recipe(site, form);
  if (request.shapes_contractions() || !recipe.fits()) return false;
  recipe.write();
  return true;
}

}  // namespace

std::unordered_set<std::string> schedule_gpu_online(const GpuSite& site) {
  const TileProgram& program = site.scheduler.program();
  std::vector<OnlineForm> forms;
  for (const OnlineGroup& group : find_online_groups(program.body)) {
    if (std::optional<OnlineForm> form = describe_online(program, group, site.scheduler.gpu(), site.options.alignments))
      forms.push_back(std::move(*form));
  }
  std::unordered_set<std::string> scheduled;
  for (const OnlineForm& form : forms) {
    if (!schedule_form(site.with(site.scheduler.leeway(form.chain.ops)), form)) continue;
    for (const TileOp& op : form.chain.ops) scheduled.insert(op.name);
  }
  return scheduled;
}

}  // namespace tw
