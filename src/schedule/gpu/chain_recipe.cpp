#include <fmt/format.h>

#include <algorithm>

#include "schedule/gpu/chain_plan.h"
#include "schedule/gpu/thread_transforms.h"
#include "tile/dataflow.h"

namespace tw {
namespace {

/// Memory is slow enough to hide this much arithmetic for each element.
constexpr int64_t kDearestRecomputed = 48;
/// An intermediate this small is read from the cache, and not worth computing twice.
constexpr int64_t kLargestCachedElements = 4096;

bool can_join(const GpuSite& site, const TileOp& op) {
  const Expr source = dominant_load(op, op.value);
  return std::ranges::all_of(op.axes, &Axis::is_constant) && point_count(op) > 0 &&
         point_count(op, AxisKind::Ordered) == 1 && most_points_at_once(site, op) >= site.cautious(8) &&
         std::ranges::none_of(expressions_of(op), [](const Expr& root) { return contains(root, Op::Reduce); }) &&
         !suits_gpu_contraction(op, site.options) && !(source && op.reduction && has_window(op, source));
}

/// Whether the last operation would join rows that were reduced apart into ones that the registers cannot hold.
bool spoils_rows(const GpuSite& site, const Chain& chain, const Chain& longer) {
  return longer.points() < chain.points() && chain.ops.size() > 1 &&
         std::ranges::any_of(chain.ops, [](const TileOp& op) { return op.reduction.has_value(); }) &&
         !plan_chain(site, longer).fits_registers;
}

std::vector<Chain> find_gpu_chains(const GpuSite& site) {
  return find_chains(
      site.scheduler.program().body, [&](const TileOp& op) { return can_join(site, op); },
      [&](const Chain& chain, const Chain& longer) {
        return suits_blocks(site, longer) && !spoils_rows(site, chain, longer);
      });
}

/// Whether computing an intermediate in each of its readers moves no more memory than storing it would.
bool pays_to_recompute(const GpuSite& site, const TileOp& op, const std::vector<const TileOp*>& readers) {
  const auto reads_once = [&](const TileOp* reader) {
    return point_count(*reader) <= point_count(op) && loads_of(*reader, op.target->buffer).size() == 1 &&
           !suits_gpu_contraction(*reader, site.options);
  };
  int64_t source_bytes = 0;
  for (const Expr& access : heavy_accesses(op, {op.target->buffer})) source_bytes += bytes_of(access.type());
  const int64_t count = std::ssize(readers);
  return count > 0 && std::ranges::all_of(readers, reads_once) &&
         source_bytes * (count - 1) <= bytes_of(op.target.type()) * (count + 1);
}

/// Rows that registers cannot hold are better read again than written out. Gives the operations that are gone.
std::unordered_set<std::string> recompute_long_rows(const GpuSite& site) {
  std::unordered_set<std::string> inlined;
  std::unordered_set<std::string> in_registers;
  for (const Chain& chain : find_gpu_chains(site)) {
    if (!plan_chain(site, chain).fits_registers) continue;
    for (const TileOp& op : chain.ops) in_registers.insert(op.name);
  }
  const TileProgram& program = site.scheduler.program();
  for (size_t position = 0; position < program.body.statements.size();) {
    const auto* op = std::get_if<TileOp>(&program.body.statements[position].node);
    if (op != nullptr && !op->reduction && !in_registers.contains(op->name) &&
        point_count(*op) > kLargestCachedElements && arithmetic_cost(op->value) <= kDearestRecomputed &&
        pays_to_recompute(site, *op, find_inlinable_readers(program, position))) {
      site.scheduler.step("inline {}", *inlined.insert(op->name).first);
    } else {
      ++position;
    }
  }
  return inlined;
}

class ChainWriter {
 public:
  ChainWriter(Scheduler& scheduler, const Chain& chain, const ChainPlan& plan)
      : scheduler_(scheduler), chain_(chain), plan_(plan) {}

  void write() {
    make_blocks();
    std::vector<Names> inner;
    inner.reserve(chain_.ops.size());
    for (size_t member = 0; member < chain_.ops.size(); ++member) {
      inner.push_back(fuse_all(scheduler_, chain_.ops[member].name, inner_axes(chain_, member)));
    }
    for (size_t member = 0; member < chain_.ops.size(); ++member) {
      const std::string& name = chain_.ops[member].name;
      for (const auto& [reader, tensor] : plan_.kept) {
        if (reader != member || !find_keepable(scheduler_.op(name), tensor)) continue;
        keep(member, tensor, inner[member]);
      }
      if (is_read_back(member)) keep(member, chain_.ops[member].target->buffer->name, inner[member]);
      shape(name, member, inner[member]);
    }
  }

 private:
  void keep(size_t member, const std::string& tensor, const Names& inner) {
    const std::string copy = scheduler_.new_name(tensor + "_kept");
    scheduler_.step("keep {}.{} as {}", chain_.ops[member].name, tensor, copy);
    shape(copy, member, inner);
  }

  /// Whether a later operation would have to wait for this one's target to come back from global memory.
  [[nodiscard]] bool is_read_back(size_t member) const {
    const TileOp op = scheduler_.op(chain_.ops[member].name);
    const Buffer& buffer = op.target->buffer;
    const auto reads_it = [&](const TileOp& later) { return !loads_of(later, buffer).empty(); };
    // One that has shrunk to a block's part is another buffer by now, and a lone block has its intermediates to itself.
    const bool is_global = buffer->role <= BufferRole::Result || has_grid_;
    return is_global && (plan_.fits_registers || op.reduction) && loads_of(op, buffer).empty() &&
           find_keepable(op, buffer->name) &&
           std::any_of(chain_.ops.begin() + static_cast<ptrdiff_t>(member) + 1, chain_.ops.end(), reads_it);
  }

  void make_blocks() {
    Names loops;
    for (size_t position = 0; position < chain_.axes.size(); ++position) {
      const CommonAxis& common = chain_.axes[position];
      const int64_t size = plan_.common[position].points();
      if (size < common.front().largest_extent()) loops.push_back(split_common(scheduler_, chain_, position, size));
    }
    // A local that an inner loop does not share out ends the nest.
    const auto has_locals = [&](const std::string& loop) { return !scheduler_.loop(loop).body.locals.empty(); };
    if (const auto last = std::ranges::find_if(loops, has_locals); last != loops.end())
      loops.erase(last + 1, loops.end());
    scheduler_.parallel(loops);
    has_grid_ = !loops.empty();
  }

  /// Shares out an operation that has the axes of a member, or some of them.
  void shape(const std::string& name, size_t member, const Names& inner) {
    Names order;
    AxisCuts cuts;
    for (size_t position = 0; position < chain_.axes.size(); ++position) {
      order.push_back(chain_.axes[position][member].name);
      cuts[order.back()] = plan_.common[position];
    }
    order.insert(plan_.runs_across ? order.begin() : order.end(), inner.begin(), inner.end());
    if (!inner.empty()) cuts[inner.back()] = plan_.inner;
    const TileOp op = scheduler_.op(name);
    std::erase_if(order, [&](const std::string& axis) { return std::ranges::count(op.axes, axis, &Axis::name) == 0; });
    scheduler_.reorder(name, order);
    apply_cuts(scheduler_, name, cuts);
  }

  Scheduler& scheduler_;
  const Chain& chain_;
  const ChainPlan& plan_;
  bool has_grid_ = false;
};

}  // namespace

std::unordered_set<std::string> schedule_gpu_chains(const GpuSite& site) {
  std::unordered_set<std::string> scheduled = recompute_long_rows(site);
  for (const Chain& chain : find_gpu_chains(site)) {
    const ChainPlan plan = plan_chain(site.with(site.scheduler.leeway(chain.ops)), chain);
    if (!plan.fits_chip) continue;
    ChainWriter(site.scheduler, chain, plan).write();
    for (const TileOp& op : chain.ops) scheduled.insert(op.name);
  }
  return scheduled;
}

}  // namespace tw
