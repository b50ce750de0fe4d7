#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "schedule/recipes/recipes.h"
#include "schedule/recipes/shaping.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// Enough independent accumulators to hide the latency of an add.
constexpr int64_t kAccumulators = 8;

/// Up to this many terms are read at once for each result; more would be more streams than a prefetcher follows.
constexpr int64_t kMostRowsAtOnce = 16;
constexpr int64_t kRowsPerPass = 8;
constexpr int64_t kFewestResultsPerCopy = 128;
constexpr int64_t kShortestSharedRunBytes = 2048;
/// Partial results that pass through memory are restarted after this many terms, for accuracy.
constexpr int64_t kMostTermsPerPart = 8192;
constexpr int64_t kLargestUnrolledWindow = 7;
constexpr int64_t kFewestWindowRows = 12;
constexpr int64_t kLongestNearRow = 64;
constexpr int64_t kNarrowestImage = 4;
/// A window that reads each element more often gains more from an aligned copy than the copy costs.
constexpr int64_t kMostReadsInPlace = 25;
/// The points of a row for each of those reads, with fewer of which too many tiles meet the padding.
constexpr double kFewestPointsPerRead = 2.5;
/// With 32 registers, those of a long tile along a window share most of their loads.
constexpr int64_t kSlidingAccumulators = 12;

/// Whether its term is short enough to be written out for each point of a register tile.
bool has_short_term(const TileOp& op) { return op.value->tree_size <= 400; }

bool is_cheap(const TileOp& op) { return arithmetic_cost(op.value) <= kCheapCost && has_short_term(op); }

/// Whether some operand that is read in vectors stays the same along `axis`, so that unrolling that saves loads.
bool reuses_vectors(const TileOp& op, const std::string& axis, const std::string& vector_axis) {
  return std::ranges::any_of(operands_of(op), [&](const Operand& operand) {
    return uses(operand.value, axis_named(op, vector_axis).index) && !uses(operand.value, axis_named(op, axis).index);
  });
}

/// A copy of an image that comes from memory would wait for it with nothing to do, which the arithmetic does not.
bool is_better_in_place(const TileOp& op, const Expr& source, const Names& axes, const CpuDescription& cpu) {
  const int64_t elements = footprint(op, source);
  if (elements <= cpu.l2_bytes / 2 / bytes_of(source.type())) return false;
  const int64_t reads = point_count(op) / elements;
  const int64_t row = usual_extent(axis_named(op, axes[std::max<size_t>(axes.size(), 2) - 2]));
  return reads <= kMostReadsInPlace && static_cast<double>(row) >= kFewestPointsPerRead * static_cast<double>(reads);
}

/// A window is read many times over, so its padding and its arithmetic are done once, on a few rows at a time.
void stage_windows(Scheduler& scheduler, const std::string& name, const Names& axes, bool prefers_in_place) {
  const TileOp whole = scheduler.op(name);
  const std::vector<Operand> operands = operands_of(whole);
  const auto worthy = std::ranges::find_if(operands, [&](const Operand& operand) {
    return !is_plain(operand.value) && has_known_extents(whole) && has_window(whole, operand.value);
  });
  if (worthy == operands.end()) return;
  const Leeway leeway = scheduler.leeway(name);
  if (leeway.flip("in_place", prefers_in_place && only_pads(worthy->value))) return;
  // The few long rows that the first cache holds would be mostly the overlap of a wide window.
  const bool is_wide = point_count(whole, AxisKind::Reduce) > kMostReadsInPlace && axes.size() > 1 &&
                       usual_extent(axis_named(whole, axes[axes.size() - 2])) > kLongestNearRow;
  const int64_t bytes = is_wide ? scheduler.cpu().l2_bytes / 6 : scheduler.cpu().l1_bytes;
  const int64_t points = leeway.scale("window", bytes / bytes_of(worthy->value.type()));
  // Thin blocks would copy their overlap many times, so a long innermost axis outside the window is cut first.
  const Axis& innermost = axis_named(whole, axes.back());
  const int64_t row = point_count(whole, axes.size() > 1 ? Names(axes.end() - 2, axes.end()) : axes);
  const Names layout = natural_layout(whole, worthy->value);
  if (std::ranges::count(layout, innermost.name) > 0 && 2 * row > points / kFewestWindowRows) {
    const int64_t width = row / usual_extent(innermost);
    const int64_t granule = 2 * kCacheLineBytes / bytes_of(worthy->value.type());
    // The copy of a small image is mostly padding, and would outgrow the first cache with more channels.
    const int64_t channels = width >= kNarrowestImage ? granule : points / kFewestWindowRows / width;
    scheduler.split(name, innermost.name, plan_blocks({usual_extent(innermost)}, channels, granule).size);
  }
  split_blocks(scheduler, name, axes, plan_blocks(extents_of(scheduler.op(name), axes), points));
  const TileOp op = scheduler.op(name);
  for (const Operand& operand : operands_of(op)) {
    if (operand.name == worthy->name && has_window(op, operand.value)) {
      stage_operand(scheduler, name, operand.value, natural_layout(op, operand.value));
    }
  }
}

/// Each task of a window reads its overlap with the next again, so it takes many rows, or else some of the channels.
void share_results(Scheduler& scheduler, const std::string& name, const Names& axes, int64_t lanes, bool slides) {
  const TileOp op = scheduler.op(name);
  const int64_t threads = scheduler.threads_for(name);
  const int64_t wanted = kFewestWindowRows * threads;
  const int64_t rows = axes.size() > 2 ? point_count(op, Names(axes.begin(), axes.end() - 2)) : 0;
  const int64_t tasks = std::max(rows / wanted, int64_t{1}) * threads;
  if (rows > 0 && rows < 2 * wanted && usual_extent(axis_named(op, axes.back())) >= wanted * lanes) {
    distribute(scheduler, name, {axes.back()}, lanes * kAccumulators);
  } else if (slides && rows >= threads && tasks < count_tasks(op, scheduler)) {
    Names loops;
    split_blocks(scheduler, name, axes,
                 plan_blocks(extents_of(op, axes), ceil_div(rows, tasks) * (point_count(op, axes) / rows)), &loops);
    share_out(scheduler, loops);
  } else {
    distribute(scheduler, name, axes, lanes * kAccumulators);
  }
}

void schedule_in_registers(Scheduler& scheduler, const std::string& name, Names axes, int64_t lanes) {
  const std::string across = axes.back();
  const Leeway leeway = scheduler.leeway(name);
  const TileOp whole = scheduler.op(name);
  const Expr source = dominant_load(whole, whole.value);
  const bool slides = source && has_window(whole, source);
  share_results(scheduler, name, axes, lanes, slides);
  const bool prefers_in_place = slides && is_better_in_place(whole, source, axes, scheduler.cpu());
  stage_windows(scheduler, name, axes, prefers_in_place);
  const TileOp op = scheduler.op(name);
  std::erase_if(axes, [&](const std::string& axis) { return axis_named(op, axis).largest_extent() == 1; });
  std::erase(axes, across);
  const bool is_light = is_cheap(op) && arithmetic_cost(op.reduction->finish) <= kCheapCost;
  const bool reuses = !axes.empty() && reuses_vectors(op, axes.back(), across);
  const bool shares_loads = is_light && slides && reuses && scheduler.cpu().vector_registers >= 32;
  const bool is_long = shares_loads && usual_extent(axis_named(op, axes.back())) >= kAccumulators - 1;
  const int64_t usual_accumulators = shares_loads ? kSlidingAccumulators : is_light ? kAccumulators : 2;
  const int64_t accumulators = leeway.scale("accumulators", usual_accumulators, {50, 100, 150});
  const int64_t vectors = ceil_div(usual_extent(axis_named(op, across)), lanes);
  const int64_t usual_width = is_long && !prefers_in_place ? 1 : reuses ? 2 : accumulators;
  const int64_t wide = std::min({vectors, accumulators, leeway.scale("tile_vectors", usual_width, {25, 50, 100, 200})});
  scheduler.vectorize(name, across, lanes);
  scheduler.unroll(name, across, wide);
  if (!axes.empty()) scheduler.unroll(name, axes.back(), accumulators / wide);
  if (is_cheap(op)) unroll_reduced_axes(scheduler, name, long_axes(op, AxisKind::Reduce), 1, kLargestUnrolledWindow);
  if (slides && reads(op.value, source->buffer) && leeway.flip("prefetch", prefers_in_place)) {
    prefetch_along_lanes(scheduler, name, dominant_load(op, op.value), across);
    prefetch_along_lanes(scheduler, name, op.target, across);
  }
}

/// Whether the results are the few taps of a window, each with a term from every place of a large image: the gradient
/// of a depthwise filter, or a correlation.
bool sums_over_places(const TileOp& op, const Names& taps, const CpuDescription& cpu) {
  const auto is_tap = [&](const std::string& name) {
    return axis_named(op, name).is_constant() && usual_extent(axis_named(op, name)) <= kLargestUnrolledWindow;
  };
  const auto is_image = [&](const Expr& access) {
    return has_window(op, access) && footprint(op, access) > cpu.l1_bytes / bytes_of(access.type());
  };
  return !taps.empty() && std::ranges::all_of(taps, is_tap) && std::ranges::all_of(op.axes, is_steady) &&
         can_carry_partials(op) && has_short_term(op) &&
         point_count(op, AxisKind::Reduce) > kMostRowsAtOnce * point_count(op, taps) &&
         std::ranges::any_of(loads_of(op), is_image);
}

/// All the taps stand in registers, so that the image is read once, in place, a few rows at a time.
void schedule_over_places(Scheduler& scheduler, const std::string& name, const Names& taps, const std::string& across,
                          int64_t lanes) {
  const CpuDescription& cpu = scheduler.cpu();
  const Leeway leeway = scheduler.leeway(name);
  const int64_t tasks = std::min<int64_t>(count_tasks(scheduler.op(name), scheduler), scheduler.threads_for(name));
  scheduler.parallel(factor_terms(scheduler, name, tasks, 1));
  const TileOp op = scheduler.op(name);
  const Names places = long_axes(op, AxisKind::Reduce);
  const int64_t place_bytes = usual_extent(axis_named(op, across)) * bytes_of(op.value.type());
  Names loops;
  if (!places.empty()) {
    const int64_t fitting = leeway.scale("rows", cpu.l1_bytes / place_bytes);
    split_blocks(scheduler, name, places,
                 plan_blocks(extents_of(op, places), std::max(fitting, usual_extent(axis_named(op, places.back())))),
                 &loops);
  }
  int64_t budget = leeway.scale("accumulators", cpu.vector_registers * 5 / 8, {50, 100, 150});
  for (const std::string& tap : taps | std::views::reverse) {
    const int64_t count = usual_extent(axis_named(op, tap));
    if (count > budget) break;
    scheduler.unroll(name, tap, count);
    budget /= count;
  }
  scheduler.vectorize(name, across, lanes);
  scheduler.unroll(name, across, std::min<int64_t>(budget, 2));
  std::unordered_set<Buffer> fetched;
  for (const Expr& access : collect(op.value, Op::Load)) {
    if (!loops.empty() && bytes_of(access->buffer) > cpu.l2_bytes / 2 && fetched.insert(access->buffer).second)
      scheduler.step("prefetch {}.{} along {} by 1", name, access->buffer->name, loops.back());
  }
}

/// Passes over a few rows at a time, each from end to end, so that memory is read in the order that it lies in.
void schedule_in_passes(Scheduler& scheduler, const std::string& name, const Names& axes, int64_t lanes) {
  const TileOp op = scheduler.op(name);
  const std::string& across = axes.back();
  const int threads = scheduler.threads_for(name);
  const int64_t tasks = std::min<int64_t>(count_tasks(op, scheduler), threads);
  const bool is_constant = std::ranges::all_of(op.axes, is_steady);
  const Leeway leeway = scheduler.leeway(name);
  int64_t widest = leeway.scale("columns", scheduler.cpu().l1_bytes / 2 / bytes_of(op.value.type()));
  // Terms whose count varies are not shared out, so the columns must be.
  if (!is_constant && tasks > 1) {
    widest = std::min(widest, std::max(ceil_div(usual_extent(axis_named(op, across)), 2 * tasks),
                                       kShortestSharedRunBytes / bytes_of(op.value.type())));
  }
  const Blocking blocking =
      plan_blocks(extents_of(op, axes), std::min(widest, usual_extent(axis_named(op, across))), lanes * kAccumulators);
  const int64_t terms = point_count(op, AxisKind::Reduce);
  const int64_t parts_for_threads =
      blocking.count % tasks == 0 || blocking.count > 4 * tasks ? 1 : std::min(tasks, terms / kRowsPerPass);
  // Terms whose count is open get as many parts as they need, if they have any.
  const bool may_grow = std::ranges::any_of(op.axes, [](const Axis& axis) {
    return axis.kind == AxisKind::Reduce && axis.largest_extent() > usual_extent(axis);
  });
  const bool rounds = op.reduction->kind == ReduceKind::Sum && is_float(op.value.type());
  const int64_t parts_for_accuracy =
      rounds ? std::max<int64_t>(ceil_div(terms, kMostTermsPerPart), may_grow ? 2 : 1) : 1;
  Names loops = factor_terms(scheduler, name, round_up(parts_for_accuracy, std::max<int64_t>(parts_for_threads, 1)),
                             kRowsPerPass);
  split_blocks(scheduler, name, axes, blocking, &loops);
  if (tasks > 1) share_out(scheduler, loops);

  const Names reduced = long_axes(scheduler.op(name), AxisKind::Reduce);
  const bool fits_registers = blocking.points <= lanes * kAccumulators;
  if (!fits_registers) {
    if (!can_carry_partials(scheduler.op(name))) detach_finish(scheduler, name);
    split_blocks(
        scheduler, name, reduced,
        plan_blocks(extents_of(scheduler.op(name), reduced), leeway.scale("rows", kRowsPerPass, {50, 100, 200})));
  }
  scheduler.vectorize(name, across, lanes);
  scheduler.unroll(name, across,
                   leeway.scale("unroll",
                                !is_cheap(op)    ? 2
                                : fits_registers ? kAccumulators
                                                 : 4,
                                {50, 100, 200}));
  if (is_cheap(op) && fits_registers)
    unroll_reduced_axes(scheduler, name, reduced, kAccumulators / ceil_div(blocking.points, lanes), 1);
  // From further away, so many rows at once keep all of a core's requests busy already.
  if (const Expr source = dominant_load(op, op.value);
      footprint(op, source) <= 2 * scheduler.cpu().l2_bytes / bytes_of(source.type()))
    prefetch_arguments(scheduler, name, across);
}

}  // namespace

void schedule_row_reduction(Scheduler& scheduler, const std::string& name, const std::string& along) {
  TileOp op = scheduler.op(name);
  const Expr dominant = dominant_load(op, op.value);
  // The axes along which the largest operand stays the same go innermost, so that it is read from memory once.
  Names axes = by_stride(op, long_axes(op, AxisKind::Parallel), dominant);
  const auto repeats = std::ranges::stable_partition(
      axes, [&](const std::string& axis) { return !dominant || uses(dominant, axis_named(op, axis).index); });
  const Names outer(axes.begin(), repeats.begin());
  const Names inner(repeats.begin(), repeats.end());
  scheduler.reorder(name, axes);

  const int64_t lanes = lanes_for(op, axis_named(op, along), scheduler.cpu());
  const int threads = scheduler.threads_for(name);
  const Leeway leeway = scheduler.leeway(name);
  const int64_t tasks = count_tasks(estimate_cycles(op, scheduler.cpu()), threads, leeway);
  const int64_t results = point_count(op, outer);
  if (results < tasks && results % threads != 0) {
    scheduler.parallel(factor_terms(scheduler, name, tasks, lanes * kAccumulators));
  } else {
    // Each task stages the shared operands again, which only many results pay for.
    const bool stages = std::ranges::any_of(operands_of(op), [&](const Operand& operand) {
      return is_worth_staging(op, operand.value, axis_named(op, along), scheduler.cpu());
    });
    const int64_t fewest = stages ? std::min(kFewestResultsPerCopy, ceil_div(results, threads)) : 1;
    distribute(scheduler, name, outer, round_up(fewest, results >= 4 * tasks ? 4 : 1));
  }
  stage_shared_operands(scheduler, name, along);

  op = scheduler.op(name);
  int64_t budget = is_cheap(op) ? kAccumulators : 4;
  if (is_cheap(op) && !inner.empty()) budget = scheduler.cpu().vector_registers * 3 / 4;
  budget = leeway.scale("accumulators", budget, {25, 50, 100, 150});
  const int64_t most_repeats = scheduler.cpu().vector_registers >= 32 ? 6 : 3;
  const auto spend = [&](const std::string& axis, int64_t most) {
    const int64_t count = std::min({most, budget, usual_extent(axis_named(op, axis))});
    scheduler.unroll(name, axis, count);
    budget /= count;
  };
  if (!inner.empty()) {
    const int64_t repeats_in_all = usual_extent(axis_named(op, inner.back()));
    spend(inner.back(), ceil_div(repeats_in_all, ceil_div(repeats_in_all, most_repeats)));
  }
  const bool is_short = usual_extent(axis_named(op, along)) <= 4 * lanes;
  if (!outer.empty())
    spend(outer.back(),
          leeway.pick("tile_rows", {1, 2, 4, 8}).value_or(is_short || reuses_vectors(op, outer.back(), along) ? 4 : 1));
  scheduler.vectorize(name, along, lanes);
  scheduler.unroll(name, along, budget);
  prefetch_arguments(scheduler, name, along);
}

void schedule_column_reduction(Scheduler& scheduler, const std::string& name, const std::string& across) {
  const TileOp op = scheduler.op(name);
  Names axes = long_axes(op, AxisKind::Parallel);
  std::erase(axes, across);
  axes.push_back(across);
  scheduler.reorder(name, axes);
  const int64_t lanes = lanes_for(op, axis_named(op, across), scheduler.cpu());
  const Expr dominant = dominant_load(op, op.value);
  const bool reads_once = dominant && footprint(op, dominant) > point_count(op) / 2;
  // Terms whose count is not known cannot be restarted, so there must be few.
  const bool can_pass =
      has_known_extents(op) || (only_adds_terms(op) && can_carry_partials(op) &&
                                point_count(op, AxisKind::Reduce) <= kRowsPerPass * kMostTermsPerPart);
  if (reads_once && can_pass &&
      scheduler.leeway(name).flip("passes", point_count(op, AxisKind::Reduce) > kMostRowsAtOnce)) {
    schedule_in_passes(scheduler, name, axes, lanes);
  } else if (const Names taps(axes.begin(), axes.end() - 1); sums_over_places(op, taps, scheduler.cpu())) {
    schedule_over_places(scheduler, name, taps, across, lanes);
  } else {
    schedule_in_registers(scheduler, name, axes, lanes);
  }
}

}  // namespace tw
