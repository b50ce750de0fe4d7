#include <algorithm>
#include <numeric>

#include "schedule/recipes/contraction_plan.h"
#include "schedule/recipes/recipes.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

constexpr int64_t kDepthUnroll = 4;
constexpr int64_t kPackedRowsAhead = 4;
constexpr int64_t kLargestUnrolledWindow = 9;
/// The model may be wrong about which form is faster, unless it expects more than this.
constexpr double kDoubtfulGain = 3;

Names joined(std::initializer_list<Names> parts) {
  Names all;
  for (const Names& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

/// Writes the steps of a plan:
///
///     for each task: a block of the batch, of the columns and of the rows
///       for each block of the depth
///         pack the vector operands, in panels as wide as the register tile
///         for a few rows at a time, if they are staged
///           for each register tile, along the columns fastest
///
/// With few rows, all of them are staged first, and each panel is used as soon as it is packed.
class ContractionSteps {
 public:
  ContractionSteps(Scheduler& scheduler, const std::string& name, const ContractionPlan& plan)
      : scheduler_(scheduler),
        name_(name),
        plan_(plan),
        across_(plan.columns.back()),
        leeway_(scheduler.leeway(name)) {}

  void write() {
    result_ = scheduler_.op(name_).target->buffer;
    scheduler_.reorder(name_, joined({plan_.batch, plan_.rows, plan_.columns}));
    scheduler_.reorder(name_, plan_.depth);
    make_tasks();
    const bool cuts_depth = plan_.depth_block.count > 1;
    if (plan_.detaches_finish && cuts_depth) detach_finish(scheduler_, name_);
    split_blocks(scheduler_, name_, plan_.depth_to_block, plan_.depth_block, &pack_loops_);
    if (plan_.packs_by_panel) {
      pack_a_panel();
    } else {
      if (plan_.packs_columns) pack_columns();
      if (!plan_.packs_columns) note_columns();
      if (plan_.stages_rows || (plan_.detaches_finish && !cuts_depth)) take_a_few_rows();
    }
    if (plan_.detaches_finish && !cuts_depth) detach_finish(scheduler_, name_);
    if (plan_.stages_rows && !plan_.packs_by_panel) stage_rows();
    shape_register_tile();
  }

 private:
  [[nodiscard]] int64_t tile_columns() const { return plan_.lanes * plan_.tile_vectors; }

  void make_tasks() {
    Names loops = factor_terms(scheduler_, name_, plan_.depth_parts, plan_.depth_block.size);
    split_blocks(scheduler_, name_, plan_.batch, plan_.batch_block, &loops);
    split_blocks(scheduler_, name_, plan_.columns, plan_.column_block, &loops);
    pack_loops_ = loops;
    split_blocks(scheduler_, name_, plan_.rows, plan_.row_block, &loops);
    if (plan_.is_parallel) scheduler_.parallel(loops);
    if (plan_.packs_columns || plan_.stages_rows || plan_.detaches_finish || plan_.depth_block.count > 1) {
      for (const std::string& axis : plan_.batch) scheduler_.split(name_, axis, 1);
    }
  }

  /// Calls `action` on each operand in turn, with the operation as it then is.
  template <typename Action>
  void for_each_operand(const Action& action) {
    for (const Operand& operand : operands_of(scheduler_.op(name_))) {
      const TileOp op = scheduler_.op(name_);
      if (has_operand(op, operand.value)) action(op, operand.value);
    }
  }

  static Names used_by(const TileOp& op, const Expr& operand, Names axes) {
    std::erase_if(axes, [&](const std::string& axis) { return !uses(operand, axis_named(op, axis).index); });
    return axes;
  }

  void pack_columns() {
    for_each_operand([&](const TileOp& op, const Expr& operand) {
      const Axis& across = axis_named(op, across_);
      if (!uses(operand, across.index) || !used_by(op, operand, plan_.rows).empty()) return;
      const Names outer = used_by(op, operand, Names(plan_.columns.begin(), plan_.columns.end() - 1));
      const Names panel = {fmt::format("{}/{}", across_, tile_columns())};
      const Names lane = {fmt::format("{}%{}", across_, tile_columns())};
      const Expr source = dominant_load(op, operand);
      if (source->buffer->role <= BufferRole::Result && source->buffer != result_ &&
          bytes_of(source->buffer) > scheduler_.cpu().l2_bytes) {
        packed_tensors_.push_back(source->buffer->name);
      }
      const Names depth = used_by(op, operand, plan_.depth);
      const std::string copy = stage_operand(scheduler_, name_, operand, joined({outer, panel, depth, lane}));
      if (plan_.packs_by_panel && !depth.empty()) prefetch_panel(copy, source, depth.back());
    });
  }

  /// A panel's rows are too short for the processor to follow.
  void prefetch_panel(const std::string& copy, const Expr& source, const std::string& down) {
    if (std::ranges::count(scheduler_.op(copy).axes, down, &Axis::name) > 0)
      scheduler_.step("prefetch {}.{} along {} by {}", copy, source->buffer->name, down, kPackedRowsAhead);
  }

  void pack_a_panel() {
    if (plan_.stages_rows) stage_rows();
    Names panels;
    const Blocking panel = plan_blocks(extents_of(scheduler_.op(name_), plan_.columns), tile_columns(), tile_columns());
    split_blocks(scheduler_, name_, plan_.columns, panel, &panels);
    if (!panels.empty() && (!plan_.fetches_down || pack_loops_.empty())) pack_loops_.push_back(panels.back());
    pack_columns();
  }

  void note_columns() {
    for_each_operand([&](const TileOp& op, const Expr& operand) {
      const Expr source = dominant_load(op, operand);
      if (source && uses(operand, axis_named(op, across_).index)) packed_tensors_.push_back(source->buffer->name);
    });
  }

  void take_a_few_rows() {
    const TileOp op = scheduler_.op(name_);
    const int64_t granule = std::lcm(plan_.tile_rows, plan_.lanes);
    split_blocks(scheduler_, name_, plan_.rows, plan_blocks(extents_of(op, plan_.rows), plan_.rows_at_once, granule),
                 &row_loops_);
  }

  void stage_rows() {
    for_each_operand([&](const TileOp& op, const Expr& operand) {
      if (uses(operand, axis_named(op, across_).index) || !used_by(op, operand, plan_.columns).empty()) return;
      if (operand.op() == Op::Load && used_by(op, operand, plan_.rows).empty()) return;
      const Names rows = used_by(op, operand, plan_.rows);
      const Names depth = used_by(op, operand, plan_.depth);
      // A guarded operand cannot be transposed in registers, and gathering it would cost more than the product.
      const bool keeps_order = contains(operand, Op::Select) && !rows.empty() && !depth.empty() &&
                               largest_stride_along(operand, axis_named(op, depth.back())) > 1;
      const bool is_natural = has_window(op, operand) || keeps_order || plan_.stages_strips;
      const std::string copy =
          stage_operand(scheduler_, name_, operand, is_natural ? natural_layout(op, operand) : joined({rows, depth}));
      if (plan_.stages_strips && !depth.empty()) prefetch_panel(copy, dominant_load(op, operand), depth.back());
    });
  }

  void shape_register_tile() {
    Names rows = plan_.rows;
    const TileOp op = scheduler_.op(name_);
    std::erase_if(rows, [&](const std::string& axis) { return axis_named(op, axis).largest_extent() == 1; });
    // Rows need not be evenly spaced, as each has an address of its own.
    const auto first_fused = std::find_if_not(
        rows.rbegin(), rows.rend(), [&](const std::string& axis) { return axis_named(op, axis).is_constant(); });
    if (first_fused != rows.rend()) rows.erase(rows.begin(), first_fused.base() - 1);
    const bool slides = !plan_.sliding_tap.empty() && !rows.empty();
    if (slides) rows = {rows.back()};
    if (!rows.empty()) {
      const std::string down = scheduler_.fuse(name_, rows);
      scheduler_.unroll(name_, down, plan_.tile_rows);
      if (plan_.streams_columns) scheduler_.reorder(name_, {across_, down});
    }
    scheduler_.vectorize(name_, across_, plan_.lanes);
    scheduler_.unroll(name_, across_, plan_.tile_vectors);
    if (slides) {
      unroll_taps();
    } else {
      const bool is_light = arithmetic_cost(op.value.op() == Op::Neg ? op.value[0] : op.value) == 1 &&
                            op.reduction->kind == ReduceKind::Sum;
      unroll_reduced_axes(scheduler_, name_, plan_.depth,
                          leeway_.scale("depth_unroll", is_light ? kDepthUnroll : 1, {25, 50, 100, 200}),
                          is_light ? kLargestUnrolledWindow : 1);
    }
    prefetch();
  }

  void unroll_taps() {
    Names depth = plan_.depth;
    std::erase(depth, plan_.sliding_tap);
    depth.push_back(plan_.sliding_tap);
    scheduler_.reorder(name_, depth);
    scheduler_.unroll(name_, plan_.sliding_tap, scheduler_.axis(name_, plan_.sliding_tap).largest_extent());
  }

  void prefetch() {
    const TileOp op = scheduler_.op(name_);
    const Buffer& target = op.target->buffer;
    const int64_t share_bytes = scheduler_.cpu().l2_bytes / 4 * (plan_.is_parallel ? 2 * scheduler_.threads() : 1);
    if (!plan_.streams_columns && leeway_.flip("prefetch", bytes_of(target) > share_bytes)) {
      // The next tile along the columns may be another core's, or not the next at all.
      const bool looks_ahead = !plan_.packs_by_panel && plan_.column_block.count == 1;
      scheduler_.step("prefetch {}.{} along {} by {}", name_, target->name, across_, looks_ahead ? tile_columns() : 0);
    }
    if (plan_.fetches_in_place) prefetch_along_lanes(scheduler_, name_, dominant_load(op, op.value), across_);
    // A finish of its own would otherwise wait for each line that it stores to.
    const bool is_finished_by_rows = plan_.detaches_finish && plan_.depth_block.count == 1 && !row_loops_.empty();
    if (is_finished_by_rows && result_->role == BufferRole::Result && bytes_of(result_) > scheduler_.cpu().l2_bytes) {
      scheduler_.step("prefetch {}.{} along {} by 0", name_, result_->name, row_loops_.back());
    }
    if (!pack_loops_.empty() && plan_.fetches_ahead) {
      for (const std::string& tensor : packed_tensors_)
        scheduler_.step("prefetch {}.{} along {} by 1", name_, tensor, pack_loops_.back());
    }
  }

  Scheduler& scheduler_;
  const std::string& name_;
  const ContractionPlan& plan_;
  const std::string& across_;
  Leeway leeway_;
  Names pack_loops_;  // those whose turns have different vector operands
  Names row_loops_;
  Names packed_tensors_;
  Buffer result_;
};

/// x86 multiplies pairs of 16-bit integers, and adds each pair, faster than it multiplies 32-bit ones.
void pair_short_integers(Scheduler& scheduler, const std::string& name) {
  const TileOp op = scheduler.op(name);
  const Names depth = long_axes(op, AxisKind::Reduce);
  if (scheduler.cpu().architecture != Architecture::X86 || depth.empty() || !multiplies_short_integers(op)) return;
  const std::string longest =
      std::ranges::max(depth, {}, [&](const std::string& axis) { return usual_extent(axis_named(op, axis)); });
  // Packing the pairs pays only when each is used several times.
  const auto is_reused = [&](const Expr& factor) { return footprint(op, factor) <= point_count(op) / 8; };
  if (axis_named(op, longest).is_constant() && std::ranges::all_of(op.value->operands, is_reused))
    scheduler.step("pair {}.{}", name, longest);
}

}  // namespace

void schedule_contraction(Scheduler& scheduler, const std::string& name) {
  pair_short_integers(scheduler, name);
  const TileOp op = scheduler.op(name);
  const Leeway leeway = scheduler.leeway(name);
  // Each with its cycles. Dot products have no plan.
  std::vector<std::pair<double, std::optional<ContractionPlan>>> forms;
  for (const std::string& axis : long_axes(op, AxisKind::Parallel)) {
    if (auto plan = plan_contraction(op, axis_named(op, axis), scheduler.cpu(), scheduler.threads_for(name), leeway))
      forms.emplace(forms.begin(), plan->cycles, plan);
  }
  const Names depth = by_stride(op, long_axes(op, AxisKind::Reduce), dominant_load(op, op.value));
  const std::optional<double> dots =
      depth.empty()
          ? std::nullopt
          : estimate_dot_products(op, axis_named(op, depth.back()), scheduler.cpu(), scheduler.threads_for(name));
  if (dots) forms.emplace_back(*dots, std::nullopt);
  if (forms.empty()) {
    schedule_column_reduction(scheduler, name, long_axes(op, AxisKind::Parallel).back());
    return;
  }
  std::ranges::stable_sort(forms, {}, [](const auto& form) { return form.first; });
  const bool is_close = forms.size() > 1 && forms[1].first < kDoubtfulGain * forms[0].first;
  if (const std::optional<ContractionPlan>& plan = forms[is_close && leeway.flip("form", false) ? 1 : 0].second) {
    ContractionSteps(scheduler, name, *plan).write();
  } else {
    schedule_row_reduction(scheduler, name, fuse_dense(scheduler, name, depth).back());
  }
}

}  // namespace tw
