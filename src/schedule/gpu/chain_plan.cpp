#include "schedule/gpu/chain_plan.h"

#include <algorithm>
#include <unordered_map>

#include "schedule/gpu/thread_transforms.h"
#include "target/gpu_plan.h"
#include "target/occupancy.h"
#include "tile/dataflow.h"

namespace tw {
namespace {

/// One block gets through this many points of an operation in about the time of a launch.
constexpr int64_t kMostPointsOfOneBlock = 32768;
/// Smaller operations share a launch without any help.
constexpr int64_t kFewestPointsOfOneBlock = 64;
/// For addresses, totals and the temporaries of a function.
constexpr int64_t kOtherRegisters = 24;
constexpr int64_t kMostValuesPerThread = 64;
constexpr int64_t kSmallestBlockThreads = 128;
/// Left for the partial results of the warps.
constexpr int64_t kOtherSharedBytes = 16384;

int64_t row_length(const Chain& chain) {
  int64_t length = 1;
  for (const TileOp& op : chain.ops) length = std::max(length, point_count(op) / chain.points());
  return length;
}

/// The intermediates that the chain passes on, which shrink to a block's rows unless something after it reads them.
std::unordered_set<Buffer> passed_on(const Chain& chain) {
  std::unordered_set<Buffer> buffers;
  for (size_t member = 0; member + 1 < chain.ops.size(); ++member) {
    const Buffer& buffer = chain.ops[member].target->buffer;
    if (buffer->role > BufferRole::Result) buffers.insert(buffer);
  }
  return buffers;
}

/// The accesses of an operation that matter to the chain's traffic.
std::vector<Expr> traffic_of(const Chain& chain, const TileOp& op) {
  const int64_t points = saturating_mul(chain.points(), row_length(chain));
  std::vector<Expr> accesses = heavy_accesses(op, passed_on(chain));
  std::erase_if(accesses, [&](const Expr& access) { return footprint(op, access) < points / 2; });
  return accesses;
}

/// The axis of an operation along which neighbouring threads would lie; null if it has none.
const Axis* thread_axis(const Chain& chain, size_t member, bool runs_across) {
  if (runs_across) return chain.axes.empty() ? nullptr : &chain.axes.back()[member];
  const Names inner = inner_axes(chain, member);
  return inner.empty() ? nullptr : &axis_named(chain.ops[member], inner.back());
}

bool is_coalesced(const Chain& chain, bool runs_across) {
  for (size_t member = 0; member < chain.ops.size(); ++member) {
    const Axis* axis = thread_axis(chain, member, runs_across);
    const TileOp& op = chain.ops[member];
    const auto lies_otherwise = [&](const Expr& access) {
      const auto is_nearer = [&](const Axis& other) { return stride_along(access, other) == 1; };
      return axis != nullptr && stride_along(access, *axis) > 2 && std::ranges::any_of(op.axes, is_nearer);
    };
    if (std::ranges::any_of(traffic_of(chain, op), lies_otherwise)) return false;
  }
  return true;
}

bool runs_across(const Chain& chain) {
  return !chain.axes.empty() && (row_length(chain) == 1 || !is_coalesced(chain, false));
}

/// The bytes of the widest element that the chain moves.
int64_t element_bytes(const Chain& chain) {
  int64_t bytes = 1;
  for (const TileOp& op : chain.ops) {
    for (const Expr& access : traffic_of(chain, op)) bytes = std::max<int64_t>(bytes, bytes_of(access.type()));
  }
  return bytes;
}

class ChainPlanner {
 public:
  ChainPlanner(const GpuSite& site, const Chain& chain)
      : site_(site),
        chain_(chain),
        length_(row_length(chain)),
        bytes_(element_bytes(chain)),
        plan_{.runs_across = runs_across(chain), .common = std::vector<AxisCut>(chain.axes.size())} {
    for (const Buffer& buffer : passed_on(chain)) held_[buffer] = ceil_div(element_count(buffer), chain.points());
    find_rereads();
  }

  ChainPlan run() {
    if (plan_.runs_across) {
      cut_columns();
    } else {
      cut_rows();
    }
    int64_t threads = plan_.inner.threads;
    int64_t values = plan_.inner.lanes * plan_.inner.unroll;
    int64_t rows = 1;
    for (const AxisCut& cut : plan_.common) {
      threads *= cut.threads;
      values *= cut.lanes * cut.unroll;
      rows *= cut.points();
    }
    plan_.fits_registers = fits_registers(threads, values) && is_regular();
    plan_.fits_chip = plan_.fits_registers;
    if (!plan_.fits_registers) use_shared_memory(rows);
    return plan_;
  }

 private:
  void find_rereads() {
    std::unordered_set<Buffer> seen;
    for (size_t member = 0; member < chain_.ops.size(); ++member) {
      const TileOp& op = chain_.ops[member];
      for (const Expr& access : collect(op.value, Op::Load)) {
        const Buffer& buffer = access->buffer;
        const auto reads_it = [&](const TileOp& later) { return !loads_of(later, buffer).empty(); };
        if (held_.contains(buffer) || footprint(op, access) < point_count(op) ||
            point_count(op) / chain_.points() < length_ || !seen.insert(buffer).second ||
            !find_keepable(op, buffer->name) ||
            std::none_of(chain_.ops.begin() + static_cast<ptrdiff_t>(member) + 1, chain_.ops.end(), reads_it)) {
          continue;
        }
        plan_.kept.emplace_back(member, buffer->name);
        reread_.insert(buffer);
      }
    }
  }

  [[nodiscard]] int64_t choose_chain_lanes() const {
    int64_t lanes = kGpuVectorBytes / bytes_;
    for (size_t member = 0; member < chain_.ops.size(); ++member) {
      const Axis* axis = thread_axis(chain_, member, plan_.runs_across);
      if (axis == nullptr) continue;
      const TileOp& op = chain_.ops[member];
      const std::vector<Expr> traffic = traffic_of(chain_, op);
      if (!traffic.empty()) lanes = std::min(lanes, choose_lanes(site_, op, axis->name, traffic));
      lanes = std::min(lanes, power_below(axis->largest_extent()));
    }
    return std::min(lanes, site_.cautious(kGpuVectorBytes));
  }

  /// The vectors that a thread should have in flight, or fewer if that is what it takes to fill the chip.
  [[nodiscard]] int64_t wanted_vectors(int64_t lanes) const {
    const int64_t vectors = saturating_mul(chain_.points(), length_) / lanes;
    const int64_t in_flight = std::min(kWordsInFlight / ceil_div(lanes * bytes_, 4), kMostValuesPerThread / 2 / lanes);
    return site_.leeway.scale("unroll",
                              std::min(site_.cautious(in_flight), power_below(vectors / (site_.busy_threads() / 2))),
                              {25, 50, 100, 200});
  }

  void cut_rows() {
    AxisCut& inner = plan_.inner = {.lanes = choose_chain_lanes()};
    const int64_t vectors = ceil_div(length_, inner.lanes);
    const int64_t wanted = wanted_vectors(inner.lanes);
    const int64_t coalescing =
        std::min({power_above(vectors), kGpuLineBytes / (inner.lanes * bytes_), site_.warp_threads()});
    int64_t unroll = std::max(wanted, ceil_div(vectors, site_.most_threads()));
    // Threads that are a little too many for the registers would leave half of them unused.
    if (site_.most_threads() > 1 &&
        !fits_registers(std::min(round_up(ceil_div(vectors, unroll), kWarpThreads), site_.most_threads()),
                        unroll * inner.lanes)) {
      const int64_t halved = ceil_div(vectors, site_.most_threads() / 2);
      if (fits_registers(site_.most_threads() / 2, halved * inner.lanes)) unroll = halved;
    }
    const int64_t needed = ceil_div(vectors, unroll);
    inner.threads = needed <= kWarpThreads ? std::max(power_above(needed), coalescing)
                                           : std::min(round_up(needed, kWarpThreads), site_.most_threads());
    inner.unroll = ceil_div(vectors, inner.threads);
    cut_common(power_below(std::min(site_.leeway.scale("threads", kSmallestBlockThreads), site_.most_threads()) /
                           inner.threads),
               power_below(wanted / inner.unroll), 1);
  }

  void cut_columns() {
    const int64_t lanes = choose_chain_lanes();
    const int64_t wanted = wanted_vectors(lanes);
    const int64_t widest = power_above(ceil_div(chain_.axes.back().front().largest_extent(), lanes));
    const int64_t most = site_.most_threads();
    const int64_t sector = std::min({widest, ceil_div(kGpuSectorBytes, lanes * bytes_), most});
    AxisCut& inner = plan_.inner = {.threads = std::min(power_above(ceil_div(length_, wanted)), most / sector)};
    inner.unroll = ceil_div(length_, inner.threads);
    const int64_t threads =
        std::max(site_.usual_threads() / inner.threads, std::min({widest, 2 * sector, most / inner.threads}));
    cut_common(threads, power_below(wanted / inner.unroll), lanes);
  }

  /// Gives a block's threads to the common axes from the innermost, and unrolls the one at which they run out.
  void cut_common(int64_t threads, int64_t unroll, int64_t lanes) {
    for (size_t position = chain_.axes.size(); position-- > 0; lanes = 1) {
      const int64_t vectors = ceil_div(chain_.axes[position].front().largest_extent(), lanes);
      AxisCut& cut = plan_.common[position] = {.lanes = lanes, .threads = std::min(threads, power_above(vectors))};
      cut.unroll = std::min(unroll, ceil_div(vectors, cut.threads));
      threads /= cut.threads;
      unroll /= cut.unroll;
    }
  }

  /// The most bytes that a thread holds at once for each of its values of a row.
  [[nodiscard]] int64_t live_bytes() const {
    int64_t most = 0;
    std::unordered_set<Buffer> alive;
    for (auto op = chain_.ops.rbegin(); op != chain_.ops.rend(); ++op) {
      if (held_.contains(op->target->buffer)) alive.erase(op->target->buffer);
      int64_t bytes = 0;
      for (const Expr& access : collect(op->value, Op::Load)) {
        if (footprint(*op, access) % length_ != 0 ||
            (held_.contains(access->buffer) && held_.at(access->buffer) < length_))
          continue;
        if (held_.contains(access->buffer) || reread_.contains(access->buffer)) {
          alive.insert(access->buffer);
        } else if (footprint(*op, access) != chain_.points() || length_ == 1) {
          bytes += bytes_of(access.type());
        }
      }
      for (const Buffer& buffer : alive) bytes += std::max(bytes_of(buffer->type), 4);
      most = std::max(most, bytes);
    }
    return std::max<int64_t>(most, 4);
  }

  [[nodiscard]] bool fits_registers(int64_t threads, int64_t values) const {
    const int64_t budget = register_budget(site_.scheduler.gpu(), static_cast<int>(threads)) - kOtherRegisters;
    return values <= site_.cautious(kMostValuesPerThread) && values * live_bytes() / 4 <= site_.cautious(budget);
  }

  /// Whether every operation takes whole rows, in one order, so that each element stays with one thread.
  [[nodiscard]] bool is_regular() const {
    std::unordered_map<Buffer, std::vector<int64_t>> orders;
    for (size_t member = 0; member < chain_.ops.size(); ++member) {
      const TileOp& op = chain_.ops[member];
      const Names inner = inner_axes(chain_, member);
      for (const Expr& access : touched_by(op)) {
        if (!held_.contains(access->buffer) || held_.at(access->buffer) == 1) continue;
        std::vector<int64_t> order = extents_of(op, inner);
        for (const std::string& axis : inner)
          order.push_back(access_stride(access, axis_named(op, axis).index).value_or(0));
        const auto is_plain = [](const Expr& subscript) {
          return subscript.op() == Op::Var || is_integer_constant(subscript, 0);
        };
        const auto is_in_order =
            std::ranges::is_sorted(order.begin() + std::ssize(inner), order.end(), std::greater<>());
        if (!std::ranges::all_of(access->operands, is_plain) || !is_in_order || std::ranges::count(order, 0) > 0 ||
            point_count(op, inner) != held_.at(access->buffer) ||
            orders.try_emplace(access->buffer, order).first->second != order) {
          return false;
        }
      }
    }
    return true;
  }

  /// The threads go over a row in turns. What the operations read again is kept as far as there is room.
  void use_shared_memory(int64_t rows) {
    const int64_t lanes = plan_.runs_across ? plan_.common.back().lanes : plan_.inner.lanes;
    plan_.inner.unroll = std::min(plan_.inner.unroll, site_.cautious(lanes > 1 ? 4 : 8));
    int64_t bytes = 0;
    for (const auto& [buffer, elements] : held_)
      bytes = saturating_add(bytes, saturating_mul(elements, rows * bytes_of(buffer->type)));
    const GpuDescription& gpu = site_.scheduler.gpu();
    const int64_t room =
        gpu.shared_bytes - (gpu.has_warps() ? kOtherSharedBytes : std::min(kOtherSharedBytes, gpu.shared_bytes / 4));
    // A lone block has global memory to itself, and the first cache.
    const bool is_alone = rows >= chain_.points();
    plan_.fits_chip = bytes <= room - room / 8 || chain_.axes.empty();
    for (const Buffer& buffer : reread_)
      bytes = saturating_add(bytes, saturating_mul(length_, rows * bytes_of(buffer->type)));
    if (bytes > room || is_alone || plan_.runs_across) plan_.kept.clear();
  }

  const GpuSite& site_;
  const Chain& chain_;
  int64_t length_;
  int64_t bytes_;
  ChainPlan plan_;
  std::unordered_map<Buffer, int64_t> held_;  // what the chain passes on, with its elements in one row
  std::unordered_set<Buffer> reread_;
};

}  // namespace

Names inner_axes(const Chain& chain, size_t member) {
  const TileOp& op = chain.ops[member];
  Names axes;
  for (const Axis& axis : op.axes) {
    const auto is_it = [&](const CommonAxis& common) { return common[member].name == axis.name; };
    if (axis.largest_extent() > 1 && std::ranges::none_of(chain.axes, is_it)) axes.push_back(axis.name);
  }
  return by_stride(op, axes, point_count(op, AxisKind::Reduce) > 1 ? dominant_load(op, op.value) : op.target);
}

bool suits_blocks(const GpuSite& site, const Chain& chain) {
  for (size_t member = 0; member < chain.ops.size(); ++member) {
    const int64_t terms = point_count(chain.ops[member], AxisKind::Reduce);
    if (terms > 1 && terms != point_count(chain.ops[member], inner_axes(chain, member))) return false;
  }
  const int64_t length = row_length(chain);
  const bool across = runs_across(chain);
  if (!is_coalesced(chain, across)) return false;
  if (chain.axes.empty()) {
    const auto is_a_row = [&](const TileOp& op) { return point_count(op) == 1 || point_count(op) == length; };
    return length >= kFewestPointsOfOneBlock && length <= kMostPointsOfOneBlock &&
           std::ranges::all_of(chain.ops, is_a_row) &&
           std::ranges::any_of(chain.ops, [](const TileOp& op) { return op.reduction.has_value(); });
  }
  const int64_t rows_per_block =
      across ? std::min(ceil_div(kGpuSectorBytes, element_bytes(chain)), chain.extents().back()) : 1;
  const int64_t blocks = chain.points() / rows_per_block;
  return blocks >= site.multiprocessors() / 2 || length <= 2 * kMostPointsOfOneBlock / rows_per_block;
}

ChainPlan plan_chain(const GpuSite& site, const Chain& chain) { return ChainPlanner(site, chain).run(); }

}  // namespace tw
