#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "schedule/recipes/common_axes.h"
#include "schedule/recipes/recipes.h"
#include "schedule/recipes/shaping.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// A contraction packs its other operand again for each block, which this many rows pay for.
constexpr int64_t kFewestContractedRows = 192;
constexpr int64_t kFewestMultipliedRows = 4;  // that share the loads of a vector
/// A strip down the columns is at least this wide, so that it is read in runs of whole cache lines.
constexpr int64_t kNarrowestStripBytes = 512;

/// The bytes that the chain touches for each point of its common axes.
int64_t bytes_per_point(const Chain& chain) {
  std::unordered_map<Buffer, int64_t> bytes;
  for (size_t i = 0; i < chain.ops.size(); ++i) {
    for (const Expr& access : touched_by(chain.ops[i])) {
      if (!uses(access, chain.axes.back()[i].index)) continue;
      const int64_t share =
          saturating_mul(ceil_div(footprint(chain.ops[i], access), chain.points()), bytes_of(access.type()));
      bytes[access->buffer] = std::max(bytes[access->buffer], share);
    }
  }
  int64_t total = 1;
  for (const auto& [buffer, share] : bytes) total = saturating_add(total, share);
  return total;
}

/// The fewest points in a block at which each operation can still run at full speed.
int64_t fewest_points(const Chain& chain) {
  int64_t fewest = 1;
  int64_t inner = 1;
  ExprMap<int64_t> reuse;  // of each operand, along the inner axes
  for (auto common = chain.axes.rbegin(); common != chain.axes.rend(); ++common) {
    const int64_t extent = usual_extent(common->front());
    for (size_t i = 0; i < chain.ops.size(); ++i) {
      const TileOp& op = chain.ops[i];
      const Axis& axis = (*common)[i];
      const auto is_reused = [&](const Operand& operand) { return !uses(operand.value, axis.index); };
      const auto is_shared_vector = [&](const Operand& operand) {
        return common == chain.axes.rbegin() && is_reused(operand) && footprint(op, operand.value) > 1 &&
               op.axes.size() == 2 && is_multiply_add(op);
      };
      for (const Operand& operand : is_contraction(op) ? operands_of(op) : std::vector<Operand>()) {
        int64_t& uses_so_far = reuse.try_emplace(operand.value, 1).first->second;
        if (!is_reused(operand) || uses_so_far >= kFewestContractedRows) continue;
        fewest =
            std::max(fewest, saturating_mul(inner, std::min(extent, ceil_div(kFewestContractedRows, uses_so_far))));
        uses_so_far = saturating_mul(uses_so_far, extent);
      }
      if (op.reduction && std::ranges::any_of(operands_of(op), is_shared_vector))
        fewest = std::max(fewest, saturating_mul(inner, std::min(extent, kFewestMultipliedRows)));
      for (const Expr& access : touched_by(op)) {
        if (stride_along(access, axis) != 1 || footprint(op, access) <= chain.points()) continue;
        fewest =
            std::max(fewest, saturating_mul(inner, std::min(extent, kNarrowestStripBytes / bytes_of(access.type()))));
      }
    }
    inner = saturating_mul(inner, extent);
  }
  return fewest;
}

/// Without what is computed once for a whole row.
int64_t cost_per_point(const TileOp& op) {
  int64_t cost = arithmetic_cost(op.value);
  for (const Operand& operand : operands_of(op)) {
    if (!op.axes.empty() && !uses(operand.value, op.axes.back().index)) cost -= arithmetic_cost(operand.value);
  }
  return std::max<int64_t>(cost, 0);
}

/// Whether each operation reads a large argument that none before it has brought into the cache.
bool keeps_memory_busy(const Chain& chain, const CpuDescription& cpu) {
  std::vector<Buffer> fetched;
  for (const TileOp& op : chain.ops) {
    const size_t before = fetched.size();
    for (const Expr& access : loads_of(op)) {
      const bool is_large = footprint(op, access) > cpu.l2_bytes / bytes_of(access.type());
      if (is_large && access->buffer->role < BufferRole::Result && std::ranges::count(fetched, access->buffer) == 0)
        fetched.push_back(access->buffer);
    }
    if (fetched.size() == before || arithmetic_cost(op.value) > kCheapCost) return false;
  }
  return true;
}

class ChainSteps {
 public:
  ChainSteps(Scheduler& scheduler, const Chain& chain)
      : scheduler_(scheduler), chain_(chain), leeway_(scheduler.leeway(chain.ops)) {
    for (const CommonAxis& axis : chain.axes) most_.push_back(axis.front().largest_extent());
  }

  void write() {
    const CpuDescription& cpu = scheduler_.cpu();
    const int threads = scheduler_.threads();
    double cycles = 0;
    for (const TileOp& op : chain_.ops) cycles += estimate_cycles(op, cpu);
    const int64_t tasks = count_tasks(cycles, threads, leeway_);
    const int64_t fewest = fewest_points(chain_);
    const bool contracts = std::ranges::any_of(chain_.ops, is_contraction);
    if (contracts && !leeway_.flip("chain", true)) return;
    // Where the data comes from afar, the next block arrives in the first cache beside this one, and small ones take
    // turns between waiting and computing more finely.
    const bool is_far = chain_.points() > cpu.l2_bytes / bytes_per_point(chain_);
    const int64_t block_bytes = contracts ? cpu.l2_bytes : cpu.l1_bytes / (is_far ? 6 : 2);
    const int64_t fitting =
        leeway_.scale("chain_block", block_bytes, {25, 50, 100, 200, 400, 1600}) / bytes_per_point(chain_);
    // With too few blocks to keep the threads even, each operation does better to share out its own work.
    const int64_t most_blocks = chain_.points() / fewest;
    const bool is_open =
        std::ranges::any_of(chain_.axes, [](const CommonAxis& axis) { return has_open_size(axis.front().extent); });
    const int64_t idle_blocks = round_up(most_blocks, threads) - most_blocks;
    const bool is_even = contracts ? idle_blocks == 0 && !is_open : 3 * idle_blocks <= most_blocks;
    if (tasks > 1 && most_blocks < 4 * int64_t{threads} && !is_even) return;
    if (tasks > 1 && most_blocks < threads) return;

    std::vector<int64_t> extents = chain_.extents();
    const int64_t granule = fewest > kFewestMultipliedRows && !contracts ? cpu.vector_bytes : 1;
    if (tasks > 1) {
      const int64_t count = most_blocks >= tasks ? tasks : contracts ? most_blocks / threads * threads : most_blocks;
      scheduler_.parallel(split(extents, plan_blocks(extents, ceil_div(chain_.points(), count), granule)));
    }
    const Names loops = split(extents, plan_blocks(extents, std::max(fitting, fewest), granule));
    if (!loops.empty() && !contracts) prefetch_next_block(loops.back());
  }

 private:
  /// Leaves in `extents` those of one block.
  Names split(std::vector<int64_t>& extents, const Blocking& blocking) {
    Names loops;
    for (size_t position = 0; position <= blocking.position; ++position) {
      const int64_t size = position == blocking.position ? blocking.size : 1;
      if (size >= most_[position]) continue;
      loops.push_back(split_common(scheduler_, chain_, position, size));
      most_[position] = extents[position] = size;
    }
    return loops;
  }

  /// While the dearest operation works in cache, memory would be idle.
  void prefetch_next_block(const std::string& loop) {
    const CpuDescription& cpu = scheduler_.cpu();
    if (bytes_per_point(chain_) > cpu.l2_bytes / 4 || leeway_.flip("chain_prefetch", keeps_memory_busy(chain_, cpu)))
      return;
    const TileOp& dearest = *std::ranges::max_element(
        chain_.ops, {}, [&](const TileOp& op) { return saturating_mul(point_count(op), cost_per_point(op)); });
    // Light arithmetic hides little, and what the last cache holds comes quickly enough without asking.
    const int64_t smallest_bytes = cost_per_point(dearest) > kCheapCost ? cpu.l2_bytes : cpu.l3_bytes / 4;
    std::vector<Buffer> done;
    for (const TileOp& op : chain_.ops) {
      for (const Expr& access : touched_by(op)) {
        const Buffer& buffer = access->buffer;
        if (buffer->role > BufferRole::Result || footprint(op, access) <= smallest_bytes / bytes_of(buffer->type) ||
            std::ranges::count(done, buffer) > 0) {
          continue;
        }
        done.push_back(buffer);
        if (access == op.target && should_stream(scheduler_, op, kStreamingShare)) continue;
        scheduler_.step("prefetch {}.{} along {} by 1", dearest.name, buffer->name, loop);
      }
    }
  }

  Scheduler& scheduler_;
  const Chain& chain_;
  Leeway leeway_;
  std::vector<int64_t> most_;  // points that each common axis can still have
};

std::vector<Chain> find_cpu_chains(const TileBlock& block, int threads) {
  // A scatter or a scan could share only its columns, and narrow strips of those are slow.
  const auto can_join = [](const TileOp& op) { return long_axes(op, AxisKind::Ordered).empty(); };
  // An operation that would leave the chain too few points to block and to share out starts another.
  return find_chains(block, can_join, [&](const Chain& chain, const Chain& longer) {
    return !longer.axes.empty() &&
           (chain.ops.size() == 1 || longer.points() >= std::min<int64_t>(chain.points(), 8 * threads));
  });
}

/// An intermediate that lives in the tensor made from it takes no memory, and leaves that tensor's lines in the cache.
void overlay_intermediates(Scheduler& scheduler) {
  const TileBlock& body = scheduler.program().body;
  const CpuDescription& cpu = scheduler.cpu();
  // Those in an earlier chain than the last shrink to one block, which is as good.
  std::unordered_map<Buffer, size_t> counts;
  for (size_t position = body.statements.size(); position-- > 0;) {
    const auto* op = std::get_if<TileOp>(&body.statements[position].node);
    if (op == nullptr || op->axes.empty() || op->target->buffer->role != BufferRole::Result ||
        bytes_of(op->target->buffer) <= cpu.l1_bytes || counts[op->target->buffer] == kLongestChain)
      continue;
    // A row that stays in cache and is then streamed out is better kept apart.
    const bool has_short_rows = usual_extent(op->axes.back()) <= cpu.l2_bytes / 4 / bytes_of(op->target.type());
    if (has_short_rows && should_stream(scheduler, *op, kStreamingShare)) continue;
    const std::vector<Expr> loads = loads_of(*op);
    const auto found =
        std::ranges::find_if(loads, [&](const Expr& access) { return can_overlay(body, position, access->buffer); });
    if (found == loads.end()) continue;
    ++counts[op->target->buffer];
    scheduler.step("overlay {}.{}", op->name, (*found)->buffer->name);
  }
}

}  // namespace

void schedule_chains(Scheduler& scheduler) {
  overlay_intermediates(scheduler);
  for (const Chain& chain : find_cpu_chains(scheduler.program().body, scheduler.threads()))
    ChainSteps(scheduler, chain).write();
}

}  // namespace tw
