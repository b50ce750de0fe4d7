#include <algorithm>
#include <ranges>

#include "schedule/gpu/cuts.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A thread that adds up fewer vectors than this spends its time on combining.
constexpr int64_t kFewestVectorsPerThread = 4;
/// With fewer terms, a thread of its own for each result is enough however few results there are.
constexpr int64_t kFewestSharedTerms = 32;
constexpr int64_t kMostAccumulators = 32;
constexpr int64_t kMostRepeats = 8;
constexpr int64_t kWindowRows = 4;
/// Windows are read from the first cache, so their loads may fill more registers than memory needs.
constexpr int64_t kWindowWords = 48;
/// Up to this many vectors are done by one block, which can share a launch with its neighbours.
constexpr int64_t kMostVectorsOfOneBlock = 1024;
/// A block that must do this many by itself takes all the threads that it can have.
constexpr int64_t kVectorsOfAFullBlock = 32768;

/// Whether neighbouring points of `axis` read some of the same elements, as in a stencil or a sliding window.
bool slides(const TileOp& op, const Axis& axis, const std::vector<Expr>& accesses) {
  for (const Expr& access : accesses) {
    for (size_t dimension = 0; dimension < access->operands.size(); ++dimension) {
      const Expr& subscript = access[dimension];
      const auto is_tap = [&](const Axis& tap) { return tap.kind == AxisKind::Reduce && uses(subscript, tap.index); };
      const auto is_neighbour = [&](const Expr& other) {
        return other->buffer == access->buffer && other[dimension] != subscript && uses(other[dimension], axis.index);
      };
      if (uses(subscript, axis.index) && !contains(subscript, Op::Load) &&
          (std::ranges::any_of(op.axes, is_tap) || std::ranges::any_of(accesses, is_neighbour))) {
        return true;
      }
    }
  }
  return false;
}

class ResultsRecipe {
 public:
  ResultsRecipe(const GpuSite& site, const std::string& name)
      : site_(site), scheduler_(site.scheduler), name_(name), op_(scheduler_.op(name)) {}

  void write() {
    const Expr source = dominant_load(op_, op_.value);
    const int64_t terms = point_count(op_, AxisKind::Reduce);
    // Where each result has a few terms, or they overlap, the results are as much of the traffic as the terms.
    const bool follows_source =
        source && terms >= kFewestVectorsPerThread && footprint(op_, source) > point_count(op_) / 2;
    results_ = by_stride(op_, long_axes(op_, AxisKind::Parallel), follows_source ? source : op_.target);
    terms_ = fuse_dense(scheduler_, name_, by_stride(op_, long_axes(op_, AxisKind::Reduce), source));
    op_ = scheduler_.op(name_);
    const bool runs_along_terms = is_contiguous_along_terms();
    find_repeated_axis(runs_along_terms);
    results_ = fuse_all(scheduler_, name_, results_);
    op_ = scheduler_.op(name_);
    if (runs_along_terms) {
      plan_rows();
    } else {
      plan_columns();
    }
    apply(runs_along_terms);
  }

 private:
  [[nodiscard]] int64_t extent_of(const std::string& axis) const { return axis_named(op_, axis).largest_extent(); }

  [[nodiscard]] bool is_contiguous_along_terms() const {
    if (terms_.empty()) return false;
    const Expr source = dominant_load(op_, op_.value);
    if (results_.empty() || !source) return point_count(op_, results_) < site_.busy_threads();
    const int64_t stride = stride_along(source, axis_named(op_, terms_.back()));
    const auto is_as_near = [&](const std::string& axis) {
      const int64_t other = stride_along(source, axis_named(op_, axis));
      return other != 0 && other <= stride;
    };
    const auto runs_across = [&](const Expr& access) {
      return access != op_.target && stride_along(access, axis_named(op_, results_.back())) == 1;
    };
    return stride != 0 && std::ranges::none_of(results_, is_as_near) &&
           saturating_mul(extent_of(terms_.back()), bytes_of(source.type())) >= kGpuSectorBytes &&
           std::ranges::none_of(heavy_accesses(op_), runs_across);
  }

  /// Finds an axis along which a thread should take several points, because they read the same memory.
  void find_repeated_axis(bool runs_along_terms) {
    const Expr source = dominant_load(op_, op_.value);
    if (!source || !std::ranges::all_of(op_.axes, &Axis::is_constant) || point_count(op_, AxisKind::Ordered) > 1)
      return;
    const std::vector<Expr> heavy = heavy_accesses(op_);
    Names sliding;
    for (const std::string& name : results_) {
      const Axis& axis = axis_named(op_, name);
      if (slides(op_, axis, heavy)) sliding.push_back(name);
      if (name == results_.back() && !runs_along_terms) continue;
      const bool is_interleaved =
          terms_.empty() && stride_along(source, axis) == 1 && axis.largest_extent() <= kMostRepeats;
      if (is_interleaved || (!terms_.empty() && !uses(source, axis.index))) repeated_ = name;
    }
    // The threads of a block already cover the innermost one.
    has_window_ = !sliding.empty();
    if (sliding.size() > 1 && !runs_along_terms) repeated_ = sliding[sliding.size() - 2];
    if (point_count(op_) < kMostRepeats * kMostRepeats * site_.busy_threads() && has_window_) repeated_.clear();
    std::erase(results_, repeated_);
  }

  void cut_repeated_axis(int64_t lanes, int64_t words) {
    if (repeated_.empty()) return;
    const int64_t most = std::min(has_window_ ? kWindowRows : kMostRepeats, kMostAccumulators / lanes);
    unroll_within(site_, op_, cuts_, repeated_, most, words);
  }

  [[nodiscard]] int64_t count_repeated_blocks() const {
    return repeated_.empty() ? 1 : ceil_div(extent_of(repeated_), cuts_.at(repeated_).unroll);
  }

  [[nodiscard]] bool slides_with_repeated_axis(const std::string& tap) const {
    return std::ranges::any_of(dominant_load(op_, op_.value)->operands, [&](const Expr& subscript) {
      return uses(subscript, axis_named(op_, repeated_).index) && uses(subscript, axis_named(op_, tap).index);
    });
  }

  [[nodiscard]] bool can_factor() const { return site_.has_grid && std::ranges::all_of(op_.axes, &Axis::is_constant); }

  void fuse_terms() {
    terms_ = fuse_all(scheduler_, name_, terms_);
    op_ = scheduler_.op(name_);
  }

  /// Neighbouring threads take neighbouring terms of one result.
  void plan_rows() {
    fuse_terms();
    const std::string& along = terms_.back();
    const std::vector<Expr> heavy = heavy_accesses(op_);
    AxisCut& cut = cuts_[along] = {.lanes = choose_lanes(site_, op_, along, heavy)};
    cut_repeated_axis(1, kWindowWords);
    const int64_t vector_bytes = cut.lanes * element_bytes_along(axis_named(op_, along), heavy);
    const int64_t vectors = ceil_div(extent_of(along), cut.lanes);
    const int64_t rows = saturating_mul(point_count(op_, results_), count_repeated_blocks());
    const bool is_long = vectors > kBytesWorthALaunch / vector_bytes;
    const bool factors = is_long && rows < 2 * site_.multiprocessors() && can_factor();

    const int64_t coalescing = std::min({power_above(vectors), kGpuLineBytes / vector_bytes, site_.warp_threads()});
    const int64_t filling = power_above(ceil_div(kBlocksForBalance * site_.busy_threads(), rows));
    const int64_t useful = power_above(vectors / kFewestVectorsPerThread);
    const int64_t most = is_long || rows < site_.multiprocessors() ? site_.most_threads() : site_.usual_threads();
    cut.threads = factors ? site_.usual_threads()
                          : std::max(coalescing, std::min({std::max<int64_t>(filling, kWarpThreads), useful, most}));
    const int64_t words = (cut.threads > kBusyThreads ? 1 : 2) * kWordsInFlight * (repeated_.empty() ? 1 : 2);
    unroll_within(site_, op_, cuts_, along, cut.lanes > 1 ? 4 : 16, words);
    if (factors) part_size_ = size_of_parts(rows);
    if (results_.empty()) return;

    AxisCut& across = cuts_[results_.back()];
    const int64_t most_rows = power_below(site_.has_grid ? rows / site_.multiprocessors() : 2 * rows - 1);
    across.threads =
        std::min({std::max<int64_t>(site_.usual_threads() / cut.threads, 1), power_above(extent_of(results_.back())),
                  std::max(most_rows, site_.usual_threads() / 2 / cut.threads)});
    if (rows / kBlocksForBalance >= site_.busy_threads() / cut.threads) {
      unroll_within(site_, op_, cuts_, results_.back(), 4, kWordsInFlight);
    }
  }

  [[nodiscard]] int64_t size_of_parts(int64_t blocks) const {
    const int64_t parts = ceil_div(kBlocksForBalance * site_.multiprocessors(), blocks);
    return round_up(ceil_div(extent_of(terms_.back()), parts), cuts_.at(terms_.back()).points());
  }

  /// Neighbouring threads take neighbouring results.
  void plan_columns() {
    if (results_.empty()) return;
    const std::string& across = results_.back();
    const std::vector<Expr> heavy = heavy_accesses(op_);
    AxisCut& cut = cuts_[across] = {.lanes = choose_lanes(site_, op_, across, heavy)};
    cut_repeated_axis(cut.lanes, kWindowWords);
    const int64_t vectors = ceil_div(extent_of(across), cut.lanes);
    const int64_t workers = saturating_mul(ceil_div(point_count(op_, results_), cut.lanes), count_repeated_blocks());
    const int64_t terms = point_count(op_, terms_);
    const int64_t sharing =
        std::min(power_below(3 * site_.busy_threads() / 2 / workers), power_below(terms / kFewestVectorsPerThread));
    if (terms >= kFewestSharedTerms && sharing > 1) {
      share_terms_of_columns(sharing, workers, cut.lanes * element_bytes_along(axis_named(op_, across), heavy));
      return;
    }
    const bool is_small =
        workers <= kMostVectorsOfOneBlock && point_count(op_) <= kMostRepeats * kMostVectorsOfOneBlock;
    const int64_t spread_thin = std::max<int64_t>(power_below(workers / site_.multiprocessors()), 2 * kWarpThreads);
    cut.threads = std::min(is_small ? site_.usual_threads() : spread_thin, site_.usual_threads());
    if (!site_.has_grid && workers >= kVectorsOfAFullBlock) cut.threads = site_.most_threads();
    cut.threads = std::min(cut.threads, vectors < kWarpThreads ? vectors : round_up(vectors, kWarpThreads));
    if (!repeated_.empty() && has_window_) {
      cuts_[repeated_].threads =
          std::min(std::max<int64_t>(site_.usual_threads() / cut.threads, 1), count_repeated_blocks());
    }
    if (!repeated_.empty()) {
      // The taps along the repeated axis are unrolled first, since its points share what those read.
      std::ranges::stable_partition(terms_, [&](const std::string& tap) { return !slides_with_repeated_axis(tap); });
    }
    for (const std::string& axis : std::views::reverse(terms_)) {
      unroll_within(site_, op_, cuts_, axis, kMostRepeats, has_window_ ? kWindowWords : 2 * kWordsInFlight);
      if (cuts_[axis].unroll < extent_of(axis)) break;
    }
    if (point_count(op_, AxisKind::Ordered) > 1) return;
    const int64_t spare =
        is_small || !site_.has_grid ? kMostRepeats : power_below(workers / (2 * site_.busy_threads()));
    unroll_within(site_, op_, cuts_, across, std::min<int64_t>(spare, cut.lanes > 1 ? 4 : 8),
                  has_window_ ? 2 * kWordsInFlight : kWordsInFlight);
  }

  /// Too few results would leave the chip idle. Narrow strips of them make more blocks, and so do parts of the terms,
  /// which take another launch.
  void share_terms_of_columns(int64_t sharing, int64_t workers, int64_t vector_bytes) {
    fuse_terms();
    AxisCut& across = cuts_[results_.back()];
    AxisCut& along = cuts_[terms_.back()];
    const int64_t widest = power_above(ceil_div(extent_of(results_.back()), across.lanes));
    const int64_t narrowest = std::min({widest, 2 * kGpuSectorBytes / vector_bytes, site_.warp_threads()});
    const int64_t accumulators = across.lanes * (repeated_.empty() ? 1 : cuts_[repeated_].unroll);
    const int64_t most_threads = accumulators > kMostRepeats ? site_.usual_threads() : site_.most_threads();
    along.threads = std::clamp<int64_t>(most_threads / narrowest, 1, sharing);
    across.threads = std::min(widest, std::max(narrowest, site_.usual_threads() / along.threads));
    const bool has_blocks = workers / across.threads >= site_.multiprocessors() * 3 / 4;
    const bool is_long = extent_of(terms_.back()) > kBytesWorthALaunch / (across.threads * vector_bytes);
    const bool factors = along.threads < sharing && !has_blocks && is_long && can_factor();
    if (factors) {
      across.threads = std::min(widest, site_.warp_threads());
      along.threads = site_.usual_threads() / across.threads;
    }
    const bool is_crowded = along.threads * across.threads > kBusyThreads;
    unroll_within(site_, op_, cuts_, terms_.back(), across.lanes > 1 ? 8 : 16,
                  is_crowded ? kWordsInFlight : 5 * kWordsInFlight / 2);
    if (factors) part_size_ = size_of_parts(2 * ceil_div(workers, across.threads));
  }

  void apply(bool runs_along_terms) {
    Names grid = results_;
    // Blocks that read the same elements start together, unless a window only makes them neighbours.
    if (!repeated_.empty()) grid.insert(has_window_ ? grid.begin() : grid.end(), repeated_);
    Names order = results_;
    if (!repeated_.empty()) order.insert(order.begin(), repeated_);
    const bool shares_terms = !terms_.empty() && cuts_.contains(terms_.back()) && cuts_[terms_.back()].threads > 1;
    order.insert(runs_along_terms || !shares_terms ? order.end() : order.begin(), terms_.begin(), terms_.end());
    scheduler_.reorder(name_, order);
    Names loops;
    std::string total;
    if (part_size_ > 0 && part_size_ < extent_of(terms_.back())) {
      total = new_name_pair(scheduler_, name_ + "_total", "_parts");
      scheduler_.step("factor {}.{} by {} as {}", name_, terms_.back(), part_size_, total);
      loops.push_back(total + "_parts");
    }
    make_grid(site_, name_, grid, cuts_, loops);
    apply_cuts(scheduler_, name_, cuts_);
    if (!total.empty()) schedule_results(site_, total);
  }

  const GpuSite& site_;
  Scheduler& scheduler_;
  const std::string& name_;
  TileOp op_;
  Names results_;  // the Parallel axes, but for `repeated_`
  Names terms_;
  std::string repeated_;
  bool has_window_ = false;
  AxisCuts cuts_;
  int64_t part_size_ = 0;  // of the terms that one block takes, if another launch combines the parts
};

}  // namespace

void schedule_results(const GpuSite& site, const std::string& name) { ResultsRecipe(site, name).write(); }

}  // namespace tw
