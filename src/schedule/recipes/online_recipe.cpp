#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "schedule/recipes/common_axes.h"
#include "schedule/recipes/recipes.h"
#include "schedule/recipes/shaping.h"
#include "support/integer.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// A part of the scores then stays in the first cache, and little is wasted along the edge of a mask. Larger blocks
/// and parts measure no faster.
constexpr int64_t kBlockRows = 64;
constexpr int64_t kPartPoints = 64;
/// With the lanes elsewhere, each part ends in sums across them.
constexpr int64_t kLongPartPoints = 256;
constexpr int64_t kDepthUnroll = 4;

std::set<std::string> op_names(const TileProgram& program) {
  std::set<std::string> names;
  for (const TileStatement& statement : program.body.statements)
    for_each_op(statement, [&](const TileOp& op) { names.insert(op.name); });
  return names;
}

Names axes_used(const TileOp& op, const Expr& expr, const std::string& except) {
  Names names;
  for (const Axis& axis : op.axes) {
    if (axis.name != except && uses(expr, axis.index)) names.push_back(axis.name);
  }
  return names;
}

/// How many neighbouring points of `axis` read the same elements of some matrix.
int64_t rows_that_share(const TileOp& product, const Axis& axis) {
  int64_t rows = 1;
  for (const Expr& access : collect(product.value, Op::Load)) {
    if (footprint(product, access) <= point_count(product, AxisKind::Reduce)) continue;
    if (!uses(access, axis.index)) return usual_extent(axis);
    rows = std::max(rows, divisor_of(access, axis).value_or(1));
  }
  return rows;
}

/// Shapes operations with their lanes along the rows, in panels as wide as a register tile. The large operands are
/// then broadcast from where they lie, with no packing, and no reduction has to cross lanes.
class RowLanes {
 public:
  RowLanes(Scheduler& scheduler, ScalarType type)
      : scheduler_(scheduler),
        lanes_(scheduler.cpu().vector_bytes / bytes_of(type)),
        vectors_(scheduler.cpu().vector_registers / 8) {}

  [[nodiscard]] int64_t lanes() const { return lanes_; }
  [[nodiscard]] int64_t panel() const { return lanes_ * vectors_; }

  /// Packs the operands of a product that have rows and a depth alone.
  void pack(const std::string& name, const std::string& row) {
    for (const Operand& operand : operands_of(scheduler_.op(name))) {
      const TileOp op = scheduler_.op(name);
      const Names others = axes_used(op, operand.value, row);
      const auto is_reduced = [&](const std::string& axis) { return axis_named(op, axis).kind == AxisKind::Reduce; };
      if (has_operand(op, operand.value) && uses(operand.value, axis_named(op, row).index) &&
          std::ranges::all_of(others, is_reduced) && !is_in_panels(op, operand.value, row)) {
        stage_operand(scheduler_, name, operand.value, in_panels(row, others));
      }
    }
  }

  /// Gives the operations of the loop that it has shaped.
  Names shape_loop(const TileLoop& loop, const std::string& top_row) {
    std::vector<const TileOp*> ops;
    ops.reserve(loop.body.statements.size());
    for (const TileStatement& statement : loop.body.statements) ops.push_back(&std::get<TileOp>(statement.node));
    const auto is_maximum = [](const TileOp* op) { return op->reduction && op->reduction->kind == ReduceKind::Max; };
    const auto top = std::find_if(ops.rbegin(), ops.rend(), is_maximum).base() - 1;
    const CommonAxis rows = follow_axis(ops, static_cast<size_t>(top - ops.begin()), axis_named(**top, top_row));
    Names shaped;
    std::set<Buffer> arranged;
    for (size_t i = 0; i < rows.size(); ++i) {
      const TileOp& op = *ops[i];
      if (lanes_for(op, rows[i], scheduler_.cpu()) == 1) continue;
      const Names others = axes_used(op, op.target, rows[i].name);
      if (!others.empty() && arranged.insert(op.target->buffer).second) {
        // A total is transposed on its way out, which takes plain strides.
        Names layout = others;
        layout.push_back(rows[i].name);
        if (std::ranges::count(loop.body.locals, op.target->buffer) > 0) layout = in_panels(rows[i].name, others);
        scheduler_.step("arrange {} layout {}", op.name, fmt::join(layout, " "));
      }
      shape(op.name, rows[i].name, others);
      shaped.push_back(op.name);
    }
    return shaped;
  }

 private:
  [[nodiscard]] Names in_panels(const std::string& row, Names others) const {
    others.insert(others.begin(), fmt::format("{}/{}", row, panel()));
    others.push_back(fmt::format("{}%{}", row, panel()));
    return others;
  }

  static bool is_in_panels(const TileOp& op, const Expr& operand, const std::string& row) {
    return operand.op() == Op::Load && operand->buffer->role == BufferRole::Intermediate &&
           stride_along(operand, axis_named(op, row)) == 1;
  }

  /// Copies the broadcast operands that need a cast or arithmetic, or whose rows would push each other out of the
  /// cache.
  void stage_broadcast_operands(const std::string& name, const std::string& row) {
    for (const Operand& operand : operands_of(scheduler_.op(name))) {
      const TileOp op = scheduler_.op(name);
      if (!has_operand(op, operand.value) || uses(operand.value, axis_named(op, row).index)) continue;
      const auto collides = [&](const Axis& axis) {
        const int64_t stride = saturating_mul(stride_along(operand.value, axis), bytes_of(operand.value.type()));
        return stride > 0 && rows_collide(stride, usual_extent(axis) / 4);
      };
      if (operand.value.op() != Op::Load || std::ranges::any_of(op.axes, collides))
        stage_operand(scheduler_, name, operand.value, natural_layout(op, operand.value));
    }
  }

  void shape(const std::string& name, const std::string& row, Names others) {
    const bool reduces = scheduler_.op(name).reduction.has_value();
    const bool is_product = reduces && !others.empty();
    if (is_product) {
      pack(name, row);
      stage_broadcast_operands(name, row);
    }
    const TileOp op = scheduler_.op(name);
    const std::string down = others.empty() ? "" : others.back();
    const bool follows_panels = !reduces && divisor_of(op.target, axis_named(op, row));
    others.insert(follows_panels ? others.begin() : others.end(), row);
    scheduler_.reorder(name, others);
    scheduler_.vectorize(name, row, lanes_);
    scheduler_.unroll(name, row, vectors_);
    if (!down.empty())
      scheduler_.unroll(name, down, (is_product ? scheduler_.cpu().vector_registers * 3 / 4 : 4) / vectors_);
    if (reduces)
      unroll_reduced_axes(scheduler_, name, long_axes(op, AxisKind::Reduce),
                          scheduler_.leeway(name).scale("depth_unroll", kDepthUnroll, {25, 50, 100, 200}), 1);
  }

  Scheduler& scheduler_;
  int64_t lanes_;
  int64_t vectors_;
};

/// Writes the steps of a group:
///
///     for each task: a block of rows
///       pack what the scores read of those rows
///       for each part of the scanned axis
///         the scores, the maximum, the weights and the sums
class OnlineSteps {
 public:
  OnlineSteps(Scheduler& scheduler, const TileBlock& block, const OnlineGroup& group)
      : scheduler_(scheduler),
        chain_(chain_of(block, group)),
        top_(group.top - group.first),
        row_lanes_(scheduler, top().value.type()) {
    for (const size_t position : group.scores) {
      if (chain_.ops[position - group.first].reduction) products_.push_back(position - group.first);
    }
    for (const WeightedSum& sum : group.sums) {
      if (point_count(chain_.ops[sum.position - group.first]) > point_count(top()))
        products_.push_back(sum.position - group.first);
    }
    plan_tasks();
  }

  /// Without a product, the scores are no larger than what they are made from. With fewer blocks than threads they
  /// are few, and each operation does better to share out its own work.
  [[nodiscard]] bool pays() const { return !products_.empty() && count_blocks() >= threads_; }

  /// Gives the operations that need no other recipe.
  Names write() {
    std::set<std::string> others = op_names(scheduler_.program());
    for (const TileOp& op : chain_.ops) others.erase(op.name);
    split_rows();
    for (const size_t product : products_) {
      if (across_ && product < top_) row_lanes_.pack(chain_.ops[product].name, chain_.axes[*across_][product].name);
    }
    std::set<std::string> shaped = op_names(scheduler_.program());
    for (const TileOp& op : chain_.ops) shaped.erase(op.name);

    // Splitting rewrites subscripts, and may leave some in a form that the group can no longer be found in.
    const std::string loop = leads_online_group(scheduler_.program().body, top().name) ? go_online() : "";
    const std::set<std::string> made = op_names(scheduler_.program());
    for (const std::string& name : made) scheduler_.reserve_name(name);
    if (across_ && !loop.empty()) {
      for (const std::string& name : row_lanes_.shape_loop(scheduler_.loop(loop), chain_.axes[*across_][top_].name))
        shaped.insert(name);
    }
    if (!loop.empty() && scheduler_.leeway(chain_.ops).flip("online_prefetch", true)) prefetch_operands(loop);
    for (const std::string& name : made) {
      if (!shaped.contains(name) && point_count(scheduler_.op(name)) > 1) schedule_op(scheduler_, name);
    }
    Names done;
    std::ranges::set_difference(op_names(scheduler_.program()), others, std::back_inserter(done));
    return done;
  }

 private:
  [[nodiscard]] const TileOp& top() const { return chain_.ops[top_]; }
  [[nodiscard]] int64_t extent(size_t axis) const { return usual_extent(chain_.axes[axis].front()); }

  [[nodiscard]] int64_t count_blocks() const {
    int64_t count = 1;
    for (size_t axis = 0; axis < sizes_.size(); ++axis)
      count = saturating_mul(count, ceil_div(extent(axis), sizes_[axis]));
    return count;
  }

  void plan_tasks() {
    double cycles = 0;
    for (const TileOp& op : chain_.ops) cycles += estimate_cycles(op, scheduler_.cpu());
    const int threads = scheduler_.threads_for(top().name);
    threads_ = std::min<int64_t>(count_tasks(cycles, threads), threads);
    for (size_t axis = 0; axis < chain_.axes.size(); ++axis) {
      int64_t rows = extent(axis);
      for (const size_t product : products_)
        rows = std::min(rows, rows_that_share(chain_.ops[product], chain_.axes[axis][product]));
      sizes_.push_back(rows);
      if (rows == extent(axis) && rows >= row_lanes_.lanes() && (!across_ || rows >= sizes_[*across_])) across_ = axis;
    }
    if (!across_) return;
    std::ranges::fill(sizes_, 1);
    const int64_t panel = row_lanes_.panel();
    int64_t& rows = sizes_[*across_];
    rows = round_up(scheduler_.leeway(chain_.ops).scale("online_rows", kBlockRows), panel);
    while (rows > panel && count_blocks() < 4 * threads_ && count_blocks() % threads_ != 0) rows -= panel;
  }

  std::string go_online() {
    const std::string& scanned = scanned_axis(top()).name;
    std::string loop = scheduler_.new_name(top().name + "_" + scanned);
    scheduler_.step(
        "online {}.{} by {} as {}", top().name, scanned,
        scheduler_.leeway(chain_.ops)
            .scale("online_part", across_ ? kPartPoints : kLongPartPoints, {25, 50, 75, 100, 150, 200, 400}),
        loop);
    return loop;
  }

  /// Each product asks for the large operand of the next, whose loads are too scattered for the processor to foresee.
  void prefetch_operands(const std::string& loop_name) {
    const TileLoop loop = scheduler_.loop(loop_name);
    std::vector<const TileOp*> products;
    std::vector<std::pair<size_t, Buffer>> operands;  // each after so many products
    for (const TileStatement& statement : loop.body.statements) {
      const auto* op = std::get_if<TileOp>(&statement.node);
      if (op == nullptr) continue;

      for (const Expr& access : collect(op->value, Op::Load)) {
        if (access->buffer->role <= BufferRole::Result && uses(access, loop.index) &&
            bytes_of(access->buffer) > scheduler_.cpu().l2_bytes) {
          operands.emplace_back(products.size(), access->buffer);
        }
      }
      if (is_contraction(*op)) products.push_back(op);
    }
    for (const auto& [position, tensor] : operands) {
      if (products.size() < 2) return;
      const TileOp& earlier = *products[(position + products.size() - 1) % products.size()];
      if (!reads(earlier.value, tensor))
        scheduler_.step("prefetch {}.{} along {} by {}", earlier.name, tensor->name, loop_name, position == 0 ? 1 : 0);
    }
  }

  void split_rows() {
    Names loops;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      if (sizes_[axis] < chain_.axes[axis].front().largest_extent())
        loops.push_back(split_common(scheduler_, chain_, axis, sizes_[axis]));
    }
    if (threads_ > 1) scheduler_.parallel(loops);
  }

  Scheduler& scheduler_;
  Chain chain_;
  size_t top_;  // these two hold positions in the chain
  std::vector<size_t> products_;
  RowLanes row_lanes_;

  int64_t threads_ = 1;
  std::vector<int64_t> sizes_;    // of a task, along each common axis
  std::optional<size_t> across_;  // the common axis that has the lanes, if one has rows enough
};

void plan_groups(Scheduler& scheduler, const TileBlock& block, std::vector<OnlineSteps>& plans) {
  for (const OnlineGroup& group : find_online_groups(block)) {
    if (!group.bystanders.empty()) continue;
    OnlineSteps steps(scheduler, block, group);
    if (steps.pays()) plans.push_back(std::move(steps));
  }
  for (const TileStatement& statement : block.statements) {
    for (const TileBlock* inner : blocks_of(statement)) plan_groups(scheduler, *inner, plans);
  }
}

}  // namespace

Names schedule_online_groups(Scheduler& scheduler) {
  std::vector<OnlineSteps> plans;
  plan_groups(scheduler, scheduler.program().body, plans);
  Names done;
  for (OnlineSteps& steps : plans) std::ranges::move(steps.write(), std::back_inserter(done));
  return done;
}

}  // namespace tw
