#include "schedule/recipes/shaping.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "expr/linear.h"
#include "schedule/recipes/recipes.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

constexpr int64_t kLinesAhead = 4;

/// The divisions that are left once subscripts have become addresses.
size_t count_divisions(const TileOp& op) {
  size_t count = 0;
  for (const Expr& root : expressions_of(op)) {
    const Expr flat = rewrite(
        root, [](const Expr& expr) { return expr.op() == Op::Load ? cast(expr.type(), element_offset(expr)) : expr; });
    count += collect(flat, Op::FloorDiv).size() + collect(flat, Op::Mod).size();
  }
  return count;
}

bool is_dense(TileOp op, const Names& run) {
  const Axis& outer = axis_named(op, run[run.size() - 2]);
  const Axis& inner = axis_named(op, run.back());
  const auto continues = [&](const Expr& access) {
    return stride_along(access, outer) == saturating_mul(stride_along(access, inner), usual_extent(inner));
  };
  int64_t largest_points = 1;
  for (const std::string& name : run)
    largest_points = saturating_mul(largest_points, axis_named(op, name).largest_extent());
  if (!inner.is_constant() || largest_points == INT64_MAX || !continues(op.target) ||
      !std::ranges::all_of(loads_of(op), continues)) {
    return false;
  }
  const size_t before = count_divisions(op);
  fuse_axes(op, run, run.back());
  return count_divisions(op) <= before;
}

std::vector<Digit> find_windows(const TileOp& op, const Expr& operand) {
  std::vector<Digit> windows;
  const auto is_free = [&](const Axis& axis) {
    return std::ranges::none_of(
        windows, [&](const Digit& window) { return window.axis == axis.name || window.tap_axis == axis.name; });
  };
  const Expr access = dominant_load(op, operand);
  for (const Expr& subscript : access->operands) {
    const LinearForm form = linear_form(subscript);
    for (const Axis& slide : op.axes) {
      for (const Axis& tap : op.axes) {
        const int64_t stride = form.coefficient_of(slide.index);
        const int64_t dilation = form.coefficient_of(tap.index);
        if (slide.kind != AxisKind::Parallel || tap.kind != AxisKind::Reduce || stride == 0 || dilation == 0 ||
            !subscript->range.within(INT32_MIN, INT32_MAX) || !is_free(slide) || !is_free(tap)) {
          continue;
        }
        const int64_t common = std::gcd(stride, dilation) * (stride < 0 ? -1 : 1);
        const Digit window{.kind = Digit::Kind::Window,
                           .axis = slide.name,
                           .factor = stride / common,
                           .tap_axis = tap.name,
                           .dilation = dilation / common};
        if (is_window_of(op, operand, window)) windows.push_back(window);
      }
    }
  }
  return windows;
}

std::string spell(const Digit& window) {
  const auto multiple = [](int64_t factor, const std::string& axis) {
    return factor == 1 ? axis : fmt::format("{}*{}", factor, axis);
  };
  return multiple(window.factor, window.axis) + (window.dilation < 0 ? "-" : "+") +
         multiple(std::abs(window.dilation), window.tap_axis);
}

}  // namespace

void expose_digits(Scheduler& scheduler, const std::string& op_name) {
  const TileOp op = scheduler.op(op_name);
  for (const Axis& axis : op.axes) {
    const std::optional<int64_t> divisor = divisor_of(op.value, axis);
    if (!divisor || !axis.is_constant() || usual_extent(axis) % *divisor != 0 || usual_extent(axis) == *divisor)
      continue;
    scheduler.step("unfuse {}.{} by {} as {}", op_name, axis.name, *divisor, new_axis_name(op, axis.name + "_group"));
    expose_digits(scheduler, op_name);
    return;
  }
}

Names fuse_dense(Scheduler& scheduler, const std::string& op_name, const Names& axes) {
  scheduler.reorder(op_name, axes);
  Names fused;
  for (auto next = axes.begin(); next != axes.end();) {
    auto end = next + 1;
    while (end != axes.end() && is_dense(scheduler.op(op_name), Names(next, end + 1))) ++end;
    fused.push_back(scheduler.fuse(op_name, Names(next, end)));
    next = end;
  }
  return fused;
}

Blocking plan_blocks(const std::vector<int64_t>& extents, int64_t points, int64_t granule) {
  if (extents.empty()) return {};
  points = std::max(points, granule);
  Blocking blocking{.position = extents.size() - 1};
  int64_t inner = 1;
  while (blocking.position > 0 && saturating_mul(inner, extents[blocking.position]) <= points)
    inner *= extents[blocking.position--];
  const int64_t extent = extents[blocking.position];
  const int64_t even = ceil_div(extent, ceil_div(extent, std::max<int64_t>(points / inner, 1)));
  blocking.size = std::min(extent, inner == 1 ? round_up(even, granule) : even);
  blocking.points = blocking.size * inner;
  blocking.count = ceil_div(extent, blocking.size);
  for (size_t outer = 0; outer < blocking.position; ++outer)
    blocking.count = saturating_mul(blocking.count, extents[outer]);
  return blocking;
}

void split_blocks(Scheduler& scheduler, const std::string& op_name, const Names& axes, const Blocking& blocking,
                  Names* loops) {
  for (size_t i = 0; i <= blocking.position && i < axes.size(); ++i) {
    // A plan for the usual sizes may not have foreseen that open terms are cut. They then stay whole.
    const TileOp op = scheduler.op(op_name);
    const Axis& axis = axis_named(op, axes[i]);
    const bool has_open_terms = axis.kind == AxisKind::Reduce && has_open_size(axis.extent);
    if (has_open_terms && (!can_carry_partials(op) || (!is_sized(axis) && !only_adds_terms(op)))) return;
    scheduler.split(op_name, axes[i], i == blocking.position ? blocking.size : 1, loops);
  }
}

void distribute(Scheduler& scheduler, const std::string& op_name, const Names& axes, int64_t granule) {
  const TileOp op = scheduler.op(op_name);
  const int64_t tasks = count_tasks(op, scheduler);
  if (tasks == 1) return;
  Names loops;
  split_blocks(scheduler, op_name, axes,
               plan_blocks(extents_of(op, axes), ceil_div(point_count(op, axes), tasks), granule), &loops);
  share_out(scheduler, loops);
}

void share_out(Scheduler& scheduler, Names loops) {
  const auto varies = [&](const std::string& loop) { return !is_fixed_in_call(scheduler.loop(loop).end); };
  if (!loops.empty()) loops.erase(std::find_if(loops.begin() + 1, loops.end(), varies), loops.end());
  scheduler.parallel(loops);
}

Names natural_layout(const TileOp& op, const Expr& operand) {
  const std::vector<Digit> windows = find_windows(op, operand);
  Names axes;
  for (const Axis& axis : op.axes) {
    const bool is_tap = std::ranges::find(windows, axis.name, &Digit::tap_axis) != windows.end();
    if (uses(operand, axis.index) && !is_tap) axes.push_back(axis.name);
  }
  Names layout = by_stride(op, axes, dominant_load(op, operand));
  for (const Digit& window : windows) *std::ranges::find(layout, window.axis) = spell(window);
  return layout;
}

bool has_window(const TileOp& op, const Expr& operand) { return !find_windows(op, operand).empty(); }

std::string stage_operand(Scheduler& scheduler, const std::string& op_name, const Expr& operand, const Names& layout,
                          bool aligns_rows) {
  const std::vector<Operand> operands = operands_of(scheduler.op(op_name));
  const auto found = std::ranges::find(operands, operand, &Operand::value);
  ensure(found != operands.end(), "the operand has changed");
  std::string name = scheduler.new_name(found->name.substr(0, found->name.find('\'')) + "_packed");
  scheduler.step("cache_read {}.{} as {}{}{}{}", op_name, found->name, name,
                 aligns_rows ? fmt::format(" align {}", kCacheLineBytes) : "", layout.empty() ? "" : " layout ",
                 fmt::join(layout, " "));
  schedule_map(scheduler, name);
  return name;
}

bool is_worth_staging(const TileOp& op, const Expr& operand, const Axis& along, const CpuDescription& cpu) {
  // The size of the copy, not of what it reads: the operation that fills it must not qualify in its turn.
  int64_t elements = 1;
  for (const Axis& axis : op.axes) {
    if (uses(operand, axis.index)) elements = saturating_mul(elements, usual_extent(axis));
  }
  if (!uses(operand, along.index) || !has_known_extents(op) || elements > point_count(op) / 4 ||
      elements > cpu.l2_bytes / bytes_of(operand.type()) || reads(operand, op.target->buffer)) {
    return false;
  }
  const bool is_dear = op.reduction ? !is_plain(operand) : arithmetic_cost(operand) > 4;
  return is_dear || largest_stride_along(operand, along) > 1;
}

void stage_shared_operands(Scheduler& scheduler, const std::string& op_name, const std::string& along) {
  TileOp op = scheduler.op(op_name);
  for (const Operand& shared : operands_of(op)) {
    const Expr& operand = shared.value;
    const Axis& axis = axis_named(op, along);
    if (!is_worth_staging(op, operand, axis, scheduler.cpu()) || !has_operand(op, operand)) continue;
    Names layout;
    for (const Axis& other : op.axes) {
      if (other.name != along && uses(operand, other.index)) layout.push_back(other.name);
    }
    const bool has_ragged_rows = !layout.empty() &&
                                 usual_extent(axis) * bytes_of(operand.type()) % kCacheLineBytes != 0 &&
                                 usual_extent(axis) * bytes_of(operand.type()) > 4 * kCacheLineBytes;
    layout.push_back(along);
    stage_operand(scheduler, op_name, operand, layout, has_ragged_rows);
    op = scheduler.op(op_name);
  }
}

bool has_operand(const TileOp& op, const Expr& operand) {
  return std::ranges::count(operands_of(op), operand, &Operand::value) > 0;
}

Names factor_terms(Scheduler& scheduler, const std::string& op_name, int64_t parts, int64_t granule) {
  const TileOp op = scheduler.op(op_name);
  const Names reduced = long_axes(op, AxisKind::Reduce);
  if (parts <= 1 || reduced.empty() || !std::ranges::all_of(op.axes, is_steady)) return {};
  const auto has_room = [&](const std::string& axis) { return usual_extent(axis_named(op, axis)) >= parts; };
  const auto roomy = std::ranges::find_if(reduced, has_room);
  const Axis& axis = axis_named(op, roomy == reduced.end() ? reduced.front() : *roomy);
  const int64_t size = round_up(ceil_div(usual_extent(axis), parts), axis.name == reduced.back() ? granule : 1);
  if (size >= usual_extent(axis)) return {};
  std::string total = scheduler.new_name(op_name + "_total");
  while (scheduler.new_name(total + "_parts") != total + "_parts") total = scheduler.new_name(total);
  scheduler.step("factor {}.{} by {} as {}", op_name, axis.name, size, total);
  schedule_op(scheduler, total);
  return {total + "_parts"};
}

void prefetch_along_lanes(Scheduler& scheduler, const std::string& op_name, const Expr& access,
                          const std::string& axis) {
  if (stride_along(access, scheduler.axis(op_name, axis)) != 1) return;
  scheduler.step("prefetch {}.{} along {} by {}", op_name, access->buffer->name, axis,
                 kLinesAhead * kCacheLineBytes / bytes_of(access.type()));
}

void prefetch_arguments(Scheduler& scheduler, const std::string& op_name, const std::string& axis) {
  constexpr size_t kMostStreams = 4;
  const TileOp op = scheduler.op(op_name);
  const Axis& along = axis_named(op, axis);
  const CpuDescription& cpu = scheduler.cpu();
  std::vector<Expr> streams = touched_by(op);
  std::erase_if(streams, [&](const Expr& access) {
    return access->buffer->role > BufferRole::Result || bytes_of(access->buffer) <= cpu.l1_bytes ||
           footprint(op, access) < point_count(op) || (access == op.target && (op.streams || op.reduction));
  });
  // In a chain the data is near already, or another operation asks for it.
  const bool is_alone = std::ranges::all_of(scheduler.loops_around(op_name),
                                            [](const TileLoop* loop) { return loop->body.statements.size() == 1; });
  const bool is_long = usual_extent(along) * bytes_of(op.value.type()) > 2 * kLinesAhead * kCacheLineBytes;
  if (streams.empty() || streams.size() > kMostStreams || !is_alone || !is_long || along.lanes == 1 ||
      !scheduler.leeway(op_name).flip("prefetch", arithmetic_cost(op.value) <= kCheapCost)) {
    return;
  }
  std::vector<Buffer> done;
  for (const Expr& access : streams) {
    if (std::ranges::count(done, access->buffer) == 0) prefetch_along_lanes(scheduler, op_name, access, axis);
    done.push_back(access->buffer);
  }
}

void detach_finish(Scheduler& scheduler, const std::string& op_name) {
  const std::string name = scheduler.new_name(op_name + "_total");
  scheduler.step("cache_write {} as {}", op_name, name);
  schedule_map(scheduler, name);
}

void unroll_reduced_axes(Scheduler& scheduler, const std::string& op_name, const Names& axes, int64_t steps,
                         int64_t whole_steps) {
  Names remaining = axes;
  std::erase_if(remaining,
                [&](const std::string& name) { return scheduler.axis(op_name, name).largest_extent() == 1; });
  remaining = fuse_dense(scheduler, op_name, remaining);
  for (int64_t unrolled = 1; !remaining.empty(); remaining.pop_back()) {
    const Axis axis = scheduler.axis(op_name, remaining.back());
    if (axis.extents.empty() || usual_extent(axis) > whole_steps / unrolled) {
      scheduler.unroll(op_name, axis.name, steps / unrolled);
      return;
    }
    scheduler.unroll(op_name, axis.name, usual_extent(axis));
    unrolled *= usual_extent(axis);
  }
}

}  // namespace tw
