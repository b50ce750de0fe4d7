#pragma once

#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "schedule/gpu/recipes.h"
#include "schedule/recipes/shaping.h"

namespace tw {

// What the recipes for a GPU's threads share.

/// The usual size of a block: small enough to fill a multiprocessor evenly, large enough to be worth starting.
constexpr int64_t kUsualBlockThreads = 256;
/// A multiprocessor keeps memory busy with this many threads, if each has `kWordsInFlight` on their way.
constexpr int64_t kBusyThreads = 512;
constexpr int64_t kWordsInFlight = 16;
/// Blocks for each multiprocessor, at which the last ones to finish hold up the launch little.
constexpr int64_t kBlocksForBalance = 8;
/// Accesses are coalesced in lines, and memory moves no less than a sector.
constexpr int64_t kGpuLineBytes = 128;
constexpr int64_t kGpuSectorBytes = 32;
/// One block moves this much in about the time that another launch would take to start.
constexpr int64_t kBytesWorthALaunch = int64_t{256} << 10;

/// Powers of two, of at least 1.
int64_t power_below(int64_t count);
int64_t power_above(int64_t count);

/// Where an operation stands, and so what a recipe may do with it.
struct GpuSite {
  Scheduler& scheduler;
  const GpuRecipeOptions& options;
  bool has_grid = true;       // it may become a launch of its own; otherwise one block runs it
  bool is_nested = false;     // in a loop or a branch of the kernel's
  bool has_premises = false;  // its launch is under a condition
  Leeway leeway;

  [[nodiscard]] GpuSite in_one_block() const {
    return {.scheduler = scheduler, .options = options, .has_grid = false, .is_nested = true, .leeway = leeway};
  }
  [[nodiscard]] GpuSite with(Leeway other) const {
    GpuSite site = *this;
    site.leeway = std::move(other);
    return site;
  }
  [[nodiscard]] int64_t multiprocessors() const { return has_grid ? scheduler.gpu().multiprocessors : 1; }
  [[nodiscard]] int64_t busy_threads() const {
    return multiprocessors() * leeway.scale("busy_threads", kBusyThreads, {25, 100, 400});
  }
  [[nodiscard]] int64_t most_threads() const {
    return power_below(std::min(scheduler.gpu().max_threads, options.most_threads));
  }
  /// Those whose accesses to memory go together.
  [[nodiscard]] int64_t warp_threads() const { return std::min<int64_t>(kWarpThreads, most_threads()); }
  [[nodiscard]] int64_t usual_threads() const {
    return std::min(leeway.scale("threads", kUsualBlockThreads), most_threads());
  }
  /// Whether the operation can be atomic, and the device has atomic updates for its target.
  [[nodiscard]] bool may_be_atomic(const TileOp& op) const;
  /// `count`, or less after the device's compiler has run out of registers.
  [[nodiscard]] int64_t cautious(int64_t count) const {
    return std::max<int64_t>(count >> std::min(options.caution, 16), 1);
  }
};

/// How a block takes an axis in one turn.
struct AxisCut {
  int64_t lanes = 1;
  int64_t threads = 1;
  int64_t unroll = 1;

  [[nodiscard]] int64_t points() const { return lanes * threads * unroll; }
};
using AxisCuts = std::map<std::string, AxisCut>;

/// The accesses that make up most of an operation's traffic, leaving out those to `on_chip`.
std::vector<Expr> heavy_accesses(const TileOp& op, const std::unordered_set<Buffer>& on_chip = {});
/// The most lanes along an axis at which each of `accesses` is one aligned vector, or does not care.
int64_t choose_lanes(const GpuSite& site, const TileOp& op, const std::string& axis, const std::vector<Expr>& accesses);
/// The bytes of the widest of them that runs along the axis; 2 if none does.
int64_t element_bytes_along(const Axis& axis, const std::vector<Expr>& accesses);
/// How many points a thread can take at once before its code is too large.
int64_t most_points_at_once(const GpuSite& site, const TileOp& op);
/// Unrolls an axis up to `most` times, as far as a thread's loads then fit `words` registers.
void unroll_within(const GpuSite& site, const TileOp& op, AxisCuts& cuts, const std::string& axis, int64_t most,
                   int64_t words);

/// Orders `axes` as given, and fuses them as far as their extents allow, dense or not. A division for each vector costs
/// less than threads that stand idle at the end of each row.
Names fuse_all(Scheduler& scheduler, const std::string& op_name, const Names& axes);
/// Gives each turn along `axes` a block of its own, within the parallel `loops`.
void make_grid(const GpuSite& site, const std::string& op_name, Names axes, const AxisCuts& cuts, Names loops = {});
void apply_cuts(Scheduler& scheduler, const std::string& op_name, const AxisCuts& cuts);

/// A request for a block like that of `tile`, if the tuner wants another. What the caller has asked for stays.
std::optional<TileRequest> vary_tile(const GpuTile& tile, TileRequest request, const Leeway& leeway);

/// A name for a new operation, such that the one with `suffix` is free too.
std::string new_name_pair(Scheduler& scheduler, const std::string& wanted, const std::string& suffix);

/// Schedules a statement that no step has touched, with its loops in the order that they have.
void schedule_gpu_statement(const GpuSite& site, TileStatement statement);
/// Gives the affine nests in one of the program's outermost statements a `polyhedral` step, if that makes much better
/// launches of them. Gives what stands in its place, which is yet to be scheduled.
std::vector<TileStatement> reorder_loop_nests(const GpuSite& site, const TileStatement& statement);
/// Chooses a recipe for an operation that no step has touched.
void schedule_gpu_op(const GpuSite& outer_site, const std::string& name);
/// Maps, reductions and scans: each result goes to one thread, or to several that combine.
void schedule_results(const GpuSite& site, const std::string& name);
/// Takes a map that reads along another axis than it writes through shared memory. Does nothing to any other.
bool schedule_transpose(const GpuSite& site, const std::string& name);
/// Takes the box that a block reads of a tensor through shared memory, if windows overlap much in it. Else does
/// nothing.
bool schedule_stencil(const GpuSite& site, const std::string& name);
/// Makes one launch of each group that `online` can keep from storing its scores. Gives its operations.
std::unordered_set<std::string> schedule_gpu_online(const GpuSite& site);
/// Makes one launch of neighbours that pass rows or columns on. Gives the operations that it has dealt with.
std::unordered_set<std::string> schedule_gpu_chains(const GpuSite& site);

}  // namespace tw
