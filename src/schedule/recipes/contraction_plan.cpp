#include "schedule/recipes/contraction_plan.h"

#include <algorithm>
#include <cmath>

#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

// The model of a core: two multiply-adds and two loads a cycle, and four cycles before a sum can be added to again.
constexpr double kOperationsPerCycle = 2;
constexpr double kAddLatency = 4.5;
constexpr double kPackedBytesPerCycle = 12;
constexpr double kStreamedBytesPerCycle = 40;
constexpr double kGatherCycles = 1.5;
constexpr double kInPlaceLoadCycles = 0.5;
/// A tile of dot products loads a vector for each row too, and those seldom start on a cache line.
constexpr double kDotProductSlowdown = 1.7;
constexpr double kLaggingShare = 0.1;
constexpr double kRunCycles = 150;
constexpr double kTransposeCycles = 0.3;

/// Each row of a tile may need an address register.
constexpr int64_t kMostTileRows = 8;
/// Rows that are evenly spaced share one.
constexpr int64_t kMostEvenTileRows = 12;
constexpr int64_t kMostPanelVectors = 4;
constexpr int64_t kFewestSlidingRows = 10;
constexpr int64_t kMostSlidingTaps = 7;
constexpr int64_t kWidestFetchedBytes = 2048;
constexpr int64_t kHeaviestFusedFinish = 12;

/// Each is a stream for the prefetcher to follow, and a way of the cache if they collide.
constexpr int64_t kStreamedRows = 8;
constexpr int64_t kShallowBlock = 64;
/// With more rows than this for each packed block, the wait for its source is too small a share to hide.
constexpr int64_t kMostRowsThatWait = 256;
/// With more, a copy pays just by starting on a cache line.
constexpr int64_t kMostRowsUnaligned = 64;
constexpr int64_t kMostRowsOfLoads = 4;

double real(int64_t value) { return static_cast<double>(value); }

/// Whether a broadcast operand is dear to compute or awkward to read, and so better copied first.
bool needs_staging(const TileOp& op, const Expr& operand, const CpuDescription& cpu) {
  const Names depth = long_axes(op, AxisKind::Reduce);
  const auto uses_it = [&](const std::string& name) { return uses(operand, axis_named(op, name).index); };
  if (std::ranges::none_of(depth, uses_it)) return false;
  if (operand.op() != Op::Load) return true;
  // With a long stride along the depth, each step would touch a new cache line.
  const auto is_near = [&](const std::string& name) {
    return uses_it(name) && stride_along(operand, axis_named(op, name)) <= 8;
  };
  return std::ranges::none_of(depth, is_near) && footprint(op, operand) * bytes_of(operand.type()) > cpu.l1_bytes / 2;
}

class Planner {
 public:
  Planner(const TileOp& op, const Axis& across, const CpuDescription& cpu, int threads, const Leeway& leeway)
      : op_(op), across_(across), cpu_(cpu), leeway_(leeway), threads_(threads), bytes_(bytes_of(op.value.type())) {
    for (const Operand& operand : operands_of(op))
      (uses(operand.value, across.index) ? vectors_ : scalars_).push_back(operand.value);
  }

  std::optional<ContractionPlan> run() {
    assign_roles();
    plan_.lanes = lanes_for(op_, across_, cpu_);
    if (plan_.rows.empty() || vectors_.empty() || scalars_.empty() || plan_.lanes == 1) return std::nullopt;
    rows_ = point_count(op_, plan_.rows);
    columns_ = point_count(op_, plan_.columns);
    depth_ = point_count(op_, plan_.depth);
    choose_copies();
    choose_register_tile();
    choose_sliding();
    choose_depth_block();
    choose_finish();
    choose_tasks();
    choose_rows_at_once();
    return plan_;
  }

 private:
  static bool any_uses(const std::vector<Expr>& operands, const Axis& axis) {
    return std::ranges::any_of(operands, [&](const Expr& operand) { return uses(operand, axis.index); });
  }

  [[nodiscard]] Expr largest(const std::vector<Expr>& operands) const {
    return std::ranges::max(operands, {}, [&](const Expr& operand) { return footprint(op_, operand); });
  }

  void assign_roles() {
    if (vectors_.empty() || scalars_.empty()) return;
    for (const std::string& name : long_axes(op_, AxisKind::Parallel)) {
      const Axis& axis = axis_named(op_, name);
      if (name == across_.name) continue;
      (!any_uses(vectors_, axis) ? plan_.rows : any_uses(scalars_, axis) ? plan_.batch : plan_.columns).push_back(name);
    }
    plan_.columns.push_back(across_.name);
    plan_.depth = by_stride(op_, long_axes(op_, AxisKind::Reduce), dominant_load(op_, largest(scalars_)));
  }

  /// The operations in one step of one accumulator: 1 for a multiply-add.
  [[nodiscard]] double step_cost() const {
    int64_t cost = arithmetic_cost(op_.value);
    for (const Operand& operand : operands_of(op_)) cost -= arithmetic_cost(operand.value);
    if (!is_multiply_add(op_)) return real(std::max<int64_t>(cost, 1) + 1);
    return real(std::max<int64_t>(cost - (op_.value.op() == Op::Neg ? 1 : 0), 1));
  }

  /// For one step along the depth of `rows` by `columns` points.
  [[nodiscard]] double step_cycles(int64_t rows, int64_t columns, int64_t tile_rows, int64_t tile_vectors) const {
    const double row_tiles = real(ceil_div(rows, tile_rows));
    const double height = real(rows) / row_tiles;
    const auto tile = [&](double vectors) {
      const double loads = height * real(std::ssize(scalars_)) + vectors * real(std::ssize(vectors_));
      // Loads compete with the arithmetic a little even when they are not the limit. Vectors come from further away,
      // and in place each straddles two lines.
      const double distraction =
          loads / 40 + vectors * (has_blocks() || rows_ > 2 * kMostEvenTileRows ? 1.0 / 40 : kInPlaceLoadCycles);
      return vectors == 0 ? 0
                          : std::max({height * vectors * step_cost_ / kOperationsPerCycle, loads / kOperationsPerCycle,
                                      kAddLatency}) +
                                distraction;
    };
    const int64_t run = std::min(columns, usual_extent(across_));
    const int64_t vectors = ceil_div(run, plan_.lanes);
    const int64_t whole_tiles = vectors / tile_vectors;
    return row_tiles * (real(whole_tiles) * tile(real(tile_vectors)) + tile(real(vectors % tile_vectors))) *
           real(columns) / real(run);
  }

  [[nodiscard]] int64_t tallest_tile() const {
    const bool is_even = plan_.rows.size() == 1 && std::ranges::all_of(op_.axes, &Axis::is_constant);
    return is_even && rows_ <= 2 * kMostEvenTileRows && cpu_.vector_registers >= 32 ? kMostEvenTileRows : kMostTileRows;
  }

  void choose_register_tile() {
    step_cost_ = step_cost();
    const int64_t spare = std::ssize(scalars_) + (step_cost_ > 1 ? 2 : 0);
    const int64_t given = plan_.finds_panels ? packed_panel_columns(op_.value.type(), cpu_) / plan_.lanes : 0;
    const int64_t asked = leeway_.pick("tile_vectors", {1, 2, 3, 4}).value_or(given);
    double best = HUGE_VAL;
    const int64_t most_vectors = plan_.packs_by_panel ? kMostPanelVectors : cpu_.vector_registers / 4;
    for (int64_t vectors = std::max<int64_t>(asked, 1); vectors <= (asked > 0 ? asked : most_vectors); ++vectors) {
      const int64_t room = cpu_.vector_registers - spare - vectors * std::ssize(vectors_);
      const int64_t rows = std::clamp<int64_t>(room / vectors, 1,
                                               step_cost_ > 8 ? 2
                                               : has_blocks() ? kMostTileRows
                                                              : tallest_tile());
      // Panels that are whole cache lines are the cheaper to pack and to store.
      const double cycles =
          step_cycles(rows_, columns_, rows, vectors) * (vectors * cpu_.vector_bytes % kCacheLineBytes == 0 ? 1
                                                         : plan_.streams_columns                            ? 1.2
                                                                                                            : 1.025);
      if (cycles >= best) continue;
      best = cycles;
      plan_.tile_rows = std::min(leeway_.scale("tile_rows", rows, {66, 83, 100, 150}), std::max(room / vectors, rows));
      plan_.tile_vectors = vectors;
    }
  }

  /// A narrow tile would wait for its broadcasts. Along a row of an image, each of them serves all the taps of a
  /// window.
  void choose_sliding() {
    const Axis& slide = axis_named(op_, plan_.rows.back());
    const Expr source = dominant_load(op_, largest(scalars_));
    if (plan_.tile_vectors > 2 || cpu_.vector_registers < 32 || scalars_.size() > 1 || !source || step_cost_ > 1 ||
        !slide.is_constant() || usual_extent(slide) < kFewestSlidingRows) {
      return;
    }
    const auto slides = [&](const std::string& name) {
      const Axis& tap = axis_named(op_, name);
      const int64_t step = stride_along(source, tap);
      const int64_t stride = stride_along(source, slide);
      return tap.is_constant() && usual_extent(tap) <= kMostSlidingTaps &&
             (stride == step || (stride == 2 * step && usual_extent(tap) > 2));
    };
    const auto tap = std::ranges::find_if(plan_.depth, slides);
    if (tap == plan_.depth.end() || !has_window(op_, largest(scalars_)) || !leeway_.flip("slide", true)) return;
    plan_.sliding_tap = *tap;
    // The broadcasts that wait for the next tap take a register for each row.
    plan_.tile_rows =
        leeway_.scale("sliding_rows", (cpu_.vector_registers - 4) / (plan_.tile_vectors + 1), {66, 83, 100});
    plan_.tile_rows -= plan_.tile_vectors - 1;
  }

  [[nodiscard]] bool lies_in_panels() const {
    const int64_t width = packed_panel_columns(op_.value.type(), cpu_);
    const Expr& operand = vectors_.front();
    return vectors_.size() == 1 && !plan_.depth.empty() &&
           divisor_of(operand, across_).value_or(usual_extent(across_)) == width &&
           largest_stride_along(operand, axis_named(op_, plan_.depth.back())) == width;
  }

  /// Whether a block of the vector operands is a few long runs, which stay in the second cache.
  [[nodiscard]] bool has_blocks() const { return plan_.packs_columns || plan_.finds_panels; }

  /// Packing pays when several tiles of rows reuse the copy, and sooner where rows in place collide in the cache.
  void choose_copies() {
    const bool readable = std::ranges::all_of(vectors_, [&](const Expr& operand) {
      return arithmetic_cost(operand) <= 2 && !contains(operand, Op::Select) &&
             largest_stride_along(operand, across_) == 1;
    });
    const bool needs_no_cast =
        std::ranges::all_of(vectors_, [](const Expr& operand) { return operand.op() == Op::Load; });
    const int64_t operand_bytes = saturating_mul(saturating_mul(columns_, depth_), bytes_);
    const bool is_large = operand_bytes > cpu_.l2_bytes;
    collides_ = !plan_.depth.empty() &&
                rows_collide(largest_stride_along(largest(vectors_), axis_named(op_, plan_.depth.back())) * bytes_,
                             2 * kStreamedRows);
    int64_t most_rows_in_place = collides_ ? std::max<int64_t>(tallest_tile(), 10) : 2 * tallest_tile();
    if (operand_bytes <= cpu_.l1_bytes / 2) most_rows_in_place = 128;
    if (!needs_no_cast) most_rows_in_place = 6;
    // A matrix that happens to be one panel wide need not start on a cache line, as a copy does.
    const bool has_panels =
        needs_no_cast && lies_in_panels() && (divisor_of(vectors_.front(), across_) || rows_ <= kMostRowsUnaligned);
    plan_.packs_columns = !readable || leeway_.flip("pack", rows_ > most_rows_in_place && !has_panels);
    plan_.finds_panels = has_panels && !plan_.packs_columns;
    plan_.streams_columns = !has_blocks() && is_large && usual_extent(across_) > 8 * plan_.lanes;
    const bool has_runs = !plan_.depth.empty() && largest_stride_along(largest(vectors_), across_) == 1;
    plan_.packs_by_panel = plan_.packs_columns && has_runs && operand_bytes > cpu_.l1_bytes &&
                           leeway_.flip("pack_by_panel", rows_ <= kMostRowsThatWait);
    // Panels are a model's weights, which the other layers have pushed out of the cache whatever their size.
    const bool is_far =
        plan_.finds_panels ? operand_bytes > cpu_.l1_bytes : is_large && (has_blocks() || plan_.streams_columns);
    // The processor follows long rows by itself.
    const bool is_narrow = columns_ * bytes_ <= kWidestFetchedBytes;
    plan_.fetches_ahead =
        is_far && leeway_.flip("fetch_ahead", plan_.streams_columns ? is_narrow : rows_ <= kMostRowsThatWait);
    // Lines that collide would be pushed out again before their turn.
    const bool waits_for_lines =
        operand_bytes <= cpu_.l2_bytes * threads_ ? rows_ <= kMostRowsOfLoads : !collides_ && !is_narrow;
    plan_.fetches_in_place =
        !has_blocks() && operand_bytes > cpu_.l1_bytes && leeway_.flip("fetch_in_place", waits_for_lines);
    plan_.fetches_down = !plan_.packs_by_panel || is_narrow;
    plan_.stages_rows =
        std::ranges::any_of(scalars_, [&](const Expr& operand) { return needs_staging(op_, operand, cpu_); }) ||
        (!plan_.depth.empty() && leeway_.flip("stage_rows", false));
    // Where a vector is a cache line, a strip that is copied as it lies is as quick to read as a transposed one.
    const Expr rows = largest(scalars_);
    plan_.stages_strips = plan_.stages_rows && !plan_.packs_by_panel && cpu_.vector_bytes >= kCacheLineBytes &&
                          is_plain(rows) && !has_window(op_, rows) &&
                          largest_stride_along(rows, axis_named(op_, plan_.rows.back())) == 1 &&
                          leeway_.flip("strips", true);
  }

  [[nodiscard]] int64_t tile_columns() const { return plan_.lanes * plan_.tile_vectors; }

  /// Half of the second cache; less when the next block is on its way into it too.
  [[nodiscard]] int64_t packed_bytes() const { return cpu_.l2_bytes * (plan_.fetches_ahead ? 3 : 8) / 16; }

  [[nodiscard]] int64_t deepest_block() const {
    if (plan_.streams_columns) {
      // Lines that collide are gone before a second tile of rows, or the rest of a straddling vector, comes to them.
      const bool rereads = rows_ > plan_.tile_rows || tile_columns() * bytes_ <= kCacheLineBytes;
      // Many rows of totals are dear to fetch and to store again after each block.
      const bool is_deep =
          plan_.fetches_ahead || (!collides_ && rows_ > kMostRowsOfLoads && cpu_.vector_registers >= 32);
      return collides_ && rereads ? kStreamedRows - 1 : (is_deep ? 4 : 2) * kStreamedRows;
    }
    if (plan_.packs_by_panel)
      return std::min(std::max(2 * rows_, kShallowBlock), cpu_.l1_bytes / 2 / bytes_ / tile_columns());
    if (!has_blocks() && (collides_ || rows_ <= 2 * plan_.tile_rows)) return kShallowBlock;
    // The rows of one register tile stay in the first cache while the columns go by from the second.
    const int64_t usual = std::max<int64_t>(cpu_.l1_bytes * 3 / 64 / bytes_, kStreamedRows);
    if (plan_.finds_panels) return usual;
    const int64_t with_all_columns = std::min(packed_bytes() / bytes_ / std::max(columns_, tile_columns()), 3 * usual);
    // With few rows the results are cheap to revisit, and a shallow, wide block is read from memory in long runs.
    const int64_t wanted = plan_.fetches_ahead ? std::min(usual, std::max(2 * rows_, kShallowBlock / 2)) : usual;
    return plan_.fetches_ahead && columns_ * bytes_ >= kWidestFetchedBytes ? wanted
                                                                           : std::max(wanted, with_all_columns);
  }

  void choose_depth_block() {
    // Cutting the taps of a window apart would copy its overlap again for each; cutting its channels does not.
    plan_.depth_to_block = plan_.depth;
    if (plan_.stages_rows && has_window(op_, largest(scalars_))) {
      std::ranges::stable_sort(plan_.depth_to_block, std::greater<>(),
                               [&](const std::string& name) { return usual_extent(axis_named(op_, name)); });
    }
    const std::vector<int64_t> extents = extents_of(op_, plan_.depth_to_block);
    const int64_t points = leeway_.scale("depth", deepest_block());
    // A little over one block is better left whole.
    Blocking& block = plan_.depth_block =
        plan_blocks(extents, depth_ <= points + points / 4 ? depth_ : points, points < kStreamedRows ? 1 : 4);
    // Channels are copied in whole cache lines, however many taps that makes the block.
    if (extents.size() > 1 && block.position == 0 && plan_.depth_to_block.front() == plan_.depth.back()) {
      const int64_t size = std::min(round_up(block.size, kCacheLineBytes / bytes_), extents[0]);
      block = {.size = size, .points = block.points / block.size * size, .count = ceil_div(extents[0], size)};
    }
  }

  void choose_finish() {
    const bool is_cut = plan_.depth_block.count > 1;
    const int64_t target_pitch = stride_along(op_.target, axis_named(op_, plan_.rows.back())) * bytes_;
    const bool partials_collide =
        !plan_.packs_by_panel && plan_.depth_block.points <= kShallowBlock && rows_collide(target_pitch, rows_);
    const Expr& finish = op_.reduction->finish;
    const bool pays = (is_cut && partials_collide) || arithmetic_cost(finish) > kHeaviestFusedFinish;
    plan_.detaches_finish = stride_along(op_.target, across_) != 1 || (is_cut && !can_carry_partials(op_)) ||
                            contains(finish, Op::Reduce) || leeway_.flip("detach_finish", pays);
  }

  [[nodiscard]] double pack_cycles_per_element() const {
    double cycles = 0;
    for (const Expr& operand : vectors_) {
      const auto lies_along = [&](const std::string& name) {
        return largest_stride_along(operand, axis_named(op_, name)) == 1;
      };
      const bool is_transposable = !contains(operand, Op::Select) && std::ranges::any_of(plan_.depth, lies_along);
      cycles += real(bytes_) / kPackedBytesPerCycle + (contains(operand, Op::Select) ? kTransposeCycles : 0);
      if (largest_stride_along(operand, across_) > 1) cycles += is_transposable ? kTransposeCycles : kGatherCycles;
    }
    return cycles;
  }

  [[nodiscard]] double row_cycles_per_element() const {
    const Expr operand = largest(scalars_);
    const bool is_cached = has_window(op_, operand) || rows_ <= cpu_.l2_bytes / bytes_ / depth_;
    if (!plan_.stages_rows || has_window(op_, operand))
      return real(bytes_) / kStreamedBytesPerCycle * (is_cached ? 1 : 2);
    // A transposing copy of a few rows also reads its source in short runs.
    const bool is_transposed =
        !plan_.depth.empty() && largest_stride_along(operand, axis_named(op_, plan_.depth.back())) > 1;
    return real(bytes_) / kPackedBytesPerCycle + (is_transposed ? 2 * kTransposeCycles : 0);
  }

  [[nodiscard]] double task_cycles(int64_t rows, int64_t columns) const {
    const double per_column = plan_.packs_columns ? pack_cycles_ : real(bytes_) / kStreamedBytesPerCycle;

    const double per_result =
        1 / real(plan_.lanes) +
        (stride_along(op_.target, across_) == 1 ? 0 : 2 * kTransposeCycles / real(plan_.depth_block.count));
    // Each run of a large target begins with misses that no prefetcher foresees, and one of a shared target ends in
    // lines that the prefetcher takes from another core.
    const bool runs_cost =
        bytes_of(op_.target->buffer) > cpu_.l2_bytes || (plan_.is_parallel && plan_.depth_block.count == 1);
    const double per_run = columns < columns_ && runs_cost ? kRunCycles : 0;
    return real(depth_) * (step_cycles(rows, columns, plan_.tile_rows, plan_.tile_vectors) +
                           real(columns) * per_column + real(rows) * row_cycles_) +
           real(plan_.depth_block.count) * real(rows) * (real(columns) * per_result + per_run);
  }

  [[nodiscard]] int64_t widest_block() const {
    if (plan_.finds_panels && plan_.fetches_ahead) return tile_columns();
    if (!has_blocks() || plan_.packs_by_panel) return cpu_.l2_bytes / 2 / bytes_ / rows_;
    const int64_t fitting = packed_bytes() / bytes_ / plan_.depth_block.points;
    return plan_.fetches_ahead ? std::min(fitting, kWidestFetchedBytes / bytes_) : fitting;
  }

  /// Each task packs for itself, so none waits for another. Cutting the rows packs the columns again, cutting the
  /// columns reads the rows again, and cutting the depth leaves parts to add up: take the grid that ends first.
  void choose_tasks() {
    pack_cycles_ = pack_cycles_per_element();
    row_cycles_ = row_cycles_per_element();
    const int64_t batches = point_count(op_, plan_.batch);
    const double cycles = real(batches) * task_cycles(rows_, columns_);
    // Once every thread has work, the count matters only to a batch.
    const bool count_matters = batches > 1 || count_tasks(cycles, threads_) <= 2 * int64_t{threads_};
    const int64_t useful_tasks = count_tasks(cycles, threads_, count_matters ? leeway_ : Leeway());
    const int64_t threads = std::min<int64_t>(threads_, useful_tasks);
    plan_.is_parallel = threads > 1;
    plan_.batch_block = plan_blocks(extents_of(op_, plan_.batch), ceil_div(batches, useful_tasks));
    plan_.cycles = HUGE_VAL;

    const bool can_factor = plan_.depth.size() == 1 && std::ranges::all_of(op_.axes, is_steady) &&
                            saturating_mul(saturating_mul(batches, rows_), columns_) <= cpu_.l2_bytes / bytes_;
    const int64_t fewest_column_blocks =
        ceil_div(columns_, std::max(leeway_.scale("columns", widest_block()), tile_columns()));
    const bool holds_totals = plan_.detaches_finish && plan_.depth_block.count > 1;
    for (int64_t more_columns = 0; more_columns < (threads == 1 ? 1 : 2 * threads); ++more_columns) {
      const Blocking columns = plan_blocks(extents_of(op_, plan_.columns),
                                           ceil_div(columns_, fewest_column_blocks + more_columns), tile_columns());
      const int64_t fewest_row_blocks =
          holds_totals ? ceil_div(rows_, std::max<int64_t>(cpu_.l2_bytes / bytes_ / columns.points, 64)) : 1;
      for (int64_t more_rows = 0; more_rows < (threads == 1 ? 1 : 8 * threads); ++more_rows) {
        const Blocking rows =
            plan_blocks(extents_of(op_, plan_.rows), ceil_div(rows_, fewest_row_blocks + more_rows), plan_.tile_rows);
        consider(rows, columns, 1, threads);
        for (int64_t parts = threads == 1 ? 1 : 2 * threads; can_factor && more_rows == 0 && parts > 1; parts /= 2) {
          if (plan_.depth_block.count >= 2 * parts) consider(rows, columns, parts, threads);
        }
      }
    }
    if (plan_.depth_parts > 1) plan_.detaches_finish = false;
    if (const int64_t rows = leeway_.scale("rows", plan_.row_block.points); rows != plan_.row_block.points)
      plan_.row_block = plan_blocks(extents_of(op_, plan_.rows), rows, plan_.tile_rows);
  }

  void choose_rows_at_once() {
    double elements_per_row =
        plan_.detaches_finish && plan_.depth_block.count == 1 ? real(plan_.column_block.points) : 1;
    if (plan_.stages_rows) {
      // Windows overlap, so a copy of them is only as dense as their source.
      const Expr operand = largest(scalars_);
      const double density = has_window(op_, operand)
                                 ? real(footprint(op_, dominant_load(op_, operand))) / real(footprint(op_, operand))
                                 : 1;
      elements_per_row = std::max(elements_per_row, density * real(plan_.depth_block.points));
    }
    // Where the channels of a window are planes, each step of the depth touches new lines, so they must all be near.
    const bool is_planar = plan_.stages_rows && has_window(op_, largest(scalars_)) &&
                           largest_stride_along(largest(scalars_), axis_named(op_, plan_.rows.back())) <= 4 &&
                           plan_.depth_to_block.front() != plan_.depth.back();
    plan_.rows_at_once =
        static_cast<int64_t>(real((is_planar ? cpu_.l1_bytes / 2 : cpu_.l2_bytes / 8) / bytes_) / elements_per_row);
    if (plan_.stages_strips) plan_.rows_at_once = 2 * plan_.lanes;
    if (elements_per_row > 1) plan_.rows_at_once = leeway_.scale("rows_at_once", plan_.rows_at_once);
  }

  [[nodiscard]] bool cuts_open_axis(const Names& axes, const Blocking& blocking) const {
    return blocking.count > 1 && has_open_size(axis_named(op_, axes[blocking.position]).extent);
  }

  void consider(const Blocking& rows, const Blocking& columns, int64_t parts, int64_t threads) {
    const int64_t tasks = saturating_mul(plan_.batch_block.count * parts, saturating_mul(rows.count, columns.count));
    double cycles = real(plan_.batch_block.points) * task_cycles(rows.points, columns.points) / real(parts);
    if (plan_.streams_columns && columns.count > 1)
      cycles += real(plan_.batch_block.points * depth_ / parts) * 4 * kRunCycles;
    // Cores do not run evenly, and the last task to end keeps the others waiting for a part of its length.
    // An open axis may also end anywhere in a block, and leave a thread without its last task.
    const bool is_ragged = cuts_open_axis(plan_.rows, rows) || cuts_open_axis(plan_.columns, columns);
    // The last blocks are smaller, which a thread that is alone gains by.
    const double filled =
        real(rows_) / real(rows.points * rows.count) * real(columns_) / real(columns.points * columns.count);
    cycles *= threads == 1 ? real(tasks) * filled : real(ceil_div(tasks, threads)) + (is_ragged ? 1 : kLaggingShare);
    if (parts > 1) cycles += real(point_count(op_, AxisKind::Parallel)) * real(parts * bytes_) / kPackedBytesPerCycle;
    if (cycles * real(threads) >= plan_.cycles) return;
    plan_.cycles = cycles * real(threads);
    plan_.row_block = rows;
    plan_.column_block = columns;
    plan_.depth_parts = parts;
  }

  const TileOp& op_;
  const Axis& across_;
  const CpuDescription& cpu_;
  const Leeway& leeway_;
  int threads_;
  int64_t bytes_;
  std::vector<Expr> vectors_;
  std::vector<Expr> scalars_;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  int64_t depth_ = 1;
  double step_cost_ = 1;
  double pack_cycles_ = 0;
  double row_cycles_ = 0;
  bool collides_ = false;
  ContractionPlan plan_;
};

}  // namespace

std::optional<ContractionPlan> plan_contraction(const TileOp& op, const Axis& across, const CpuDescription& cpu,
                                                int threads, const Leeway& leeway) {
  return Planner(op, across, cpu, threads, leeway).run();
}

int64_t packed_panel_columns(ScalarType type, const CpuDescription& cpu) {
  return int64_t{cpu.vector_registers >= 32 ? 4 : 2} * cpu.vector_bytes / bytes_of(type);
}

std::optional<double> estimate_dot_products(const TileOp& op, const Axis& along, const CpuDescription& cpu,
                                            int threads) {
  const Expr dominant = dominant_load(op, op.value);
  double staging = 0;
  for (const Operand& operand : operands_of(op)) {
    const int64_t elements = footprint(op, operand.value);
    const bool is_direct = !contains(operand.value, Op::Select) && largest_stride_along(operand.value, along) <= 1;
    if (std::ranges::count(collect(operand.value, Op::Load), dominant) > 0) {
      if (!is_direct) return std::nullopt;
    } else if (!is_direct && elements > cpu.l2_bytes / bytes_of(operand.value.type())) {
      return std::nullopt;
    } else if (elements > cpu.l2_bytes / bytes_of(operand.value.type())) {
      staging += real(point_count(op)) * real(bytes_of(operand.value.type())) / 4 / kPackedBytesPerCycle;
    } else if (!is_direct) {
      // Each thread stages its own copy.
      staging += real(elements * threads) * kGatherCycles;
    }
  }
  const int64_t lanes = lanes_for(op, along, cpu);
  const double steps =
      real(point_count(op, AxisKind::Reduce) / usual_extent(along)) * real(ceil_div(usual_extent(along), lanes));
  const double per_step =
      kDotProductSlowdown * real(std::max<int64_t>(arithmetic_cost(op.value), 1)) / kOperationsPerCycle;
  const int64_t dominant_bytes = saturating_mul(footprint(op, dominant), bytes_of(dominant.type()));
  const double reading = real(dominant_bytes) / kStreamedBytesPerCycle * (dominant_bytes <= cpu.l2_bytes ? 1 : 2);
  return staging + reading +
         real(point_count(op, AxisKind::Parallel)) * (steps * per_step + 1.5 * std::log2(real(lanes)));
}

}  // namespace tw
