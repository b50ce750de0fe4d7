#include <algorithm>

#include "expr/simplify.h"
#include "lower/gpu/matrix/warpgroup_product.h"
#include "lower/gpu/online/online_block.h"
#include "lower/gpu/online/operand_ring.h"
#include "target/occupancy.h"

namespace tw {
namespace {

constexpr int64_t kWarpgroupWarps = kWarpgroupThreads / kWarpThreads;

/// How many of a turn's steps leave the late products' totals and weights alone.
size_t count_free_steps(const OnlineLaunch& launch) {
  const auto waits = [&](const FragmentStep& step) {
    return std::ranges::any_of(launch.late, [&](const OnlineProduct& product) {
      return step.packs || step.repair || step.target == product.totals || reads(step.value, product.totals);
    });
  };
  return static_cast<size_t>(std::ranges::find_if(launch.steps, waits) - launch.steps.begin());
}

class OverlappedPipeline {
 public:
  OverlappedPipeline(KernelBuilder& builder, const OnlineLaunch& launch)
      : builder_(builder),
        launch_(launch),
        stages_(launch.demand.tile.stages),
        warps_(launch.demand.computing_warps()),
        consumers_(warps_ / kWarpgroupWarps),
        block_(builder, launch),
        resident_(builder, launch.resident, nullptr, 1, launch.demand.barrier_offset()),
        early_(builder, launch.early_operands, &block_.turns(), stages_, resident_.barriers_end()),
        late_(builder, launch.late_operands, &block_.turns(), stages_, early_.barriers_end()),
        warp_(make_var("consumer", ScalarType::I64, {.lowest = 0, .highest = warps_ - 1})),
        fragments_(builder, launch, simplify(warp_ * kWarpThreads + floor_mod(builder.thread(), kWarpThreads))) {
    builder.shared("barriers", ScalarType::U64, launch.demand.barriers(), launch.demand.barrier_offset());
  }

  void emit() {
    const Expr is_first_thread = equal(builder_.thread(), index_constant(0));
    builder_.branch(is_first_thread, [&] {
      for (const KernelTensorMap& map : builder_.kernel().tensor_maps) ptx::prefetch_map(builder_, map.address);
      for (OperandRing* ring : {&resident_, &early_, &late_}) ring->set_up(warps_);
      ptx::fence_barrier_inits(builder_);
    });
    builder_.barrier();
    const Expr warp = ptx::uniform_warp(builder_);
    const GpuDescription& gpu = builder_.context().gpu;
    const bool threads_copy = resident_.threads_copy() || early_.threads_copy() || late_.threads_copy();
    const std::optional<RoleRegisters> registers = launch_.demand.role_registers(threads_copy, gpu);
    if (registers) builder_.kernel().least_registers = register_budget(gpu, builder_.kernel().threads);
    builder_.branch(
        less(warp, index_constant(kWarpgroupWarps)),
        [&] {
          if (registers) ptx::set_registers(builder_, registers->producer, false);
          builder_.branch(threads_copy ? bool_constant(true) : is_first_thread, [&] { produce(); });
        },
        [&] {
          if (registers) ptx::set_registers(builder_, registers->consumer, true);
          builder_.add({LaneLet{.var = warp_, .value = warp - kWarpgroupWarps}});
          consume();
        });
  }

 private:
  /// `body` is also given the number of turns in the tiles before, as far as the rings tell those apart.
  void for_each_tile(const std::function<void(const Expr& tile, const Expr& earlier)>& body) {
    if (builder_.kernel().blocks == most_turns(launch_.grid)) {
      block_.for_each_tile([&](const Expr& tile) { body(tile, index_constant(0)); });
      return;
    }
    const Var earlier =
        builder_.make_register(index_constant(0), "earlier_turns", {.lowest = 0, .highest = 2 * stages_ - 1});
    block_.for_each_tile([&](const Expr& tile) {
      body(tile, earlier);
      builder_.assign(earlier, simplify(floor_mod(earlier + block_.count_turns(), 2 * stages_)));
    });
  }

  [[nodiscard]] Expr has_turns() const { return simplify(less(block_.turns().begin, block_.turns().end)); }
  [[nodiscard]] Expr last_turn() const { return simplify(maximum(block_.count_turns() - 1, index_constant(0))); }

  /// `body` is given the number of the turn before.
  void for_each_later_turn(const std::function<void(const Expr& previous)>& body) {
    builder_.repeat(launch_.loop->name, last_turn(), body, Unrolling::Never);
  }

  /// In the order in which the operands are needed.
  void produce() {
    for_each_tile([&](const Expr& tile, const Expr& earlier) {
      const auto fill = [&](OperandRing& ring, const Expr& number) {
        ring.fill(simplify(earlier + number), simplify(block_.turns().begin + number));
      };
      builder_.branch(has_turns(), [&] { fill(early_, index_constant(0)); });
      resident_.fill(tile, index_constant(0));
      for_each_later_turn([&](const Expr& previous) {
        fill(early_, previous + 1);
        fill(late_, previous);
      });
      builder_.branch(has_turns(), [&] { fill(late_, last_turn()); });
    });
  }

  // The right to start products goes round the warpgroups, so that one's products run during the others' steps.
  [[nodiscard]] Expr group() const { return simplify(floor_div(warp_, kWarpgroupWarps)); }
  void await_cue() {
    if (consumers_ > 1) ptx::meet(builder_, group() + 1, 2 * kWarpgroupThreads, true);
  }
  void cue_next() {
    if (consumers_ > 1) ptx::meet(builder_, floor_mod(group() + 1, consumers_) + 1, 2 * kWarpgroupThreads, false);
  }

  [[nodiscard]] std::vector<Expr> totals_of(const std::vector<OnlineProduct>& products) const {
    std::vector<Expr> all;
    for (const OnlineProduct& product : products) {
      const Buffer& array = fragments_.array_of(product.totals);
      std::ranges::move(places(array, index_constant(0), element_count(array)), std::back_inserter(all));
    }
    return all;
  }

  [[nodiscard]] Factor early_factor(const StagedOperand* operand, const Expr& count) const {
    return {.staged = operand, .stage = launch_.is_resident(operand) ? index_constant(0) : early_.stage_of(count)};
  }

  void start_early(const Expr& count) {
    ptx::fence_products(builder_);
    for (const OnlineProduct& product : launch_.early) {
      start_warpgroup_products(builder_, product.tile, fragments_.totals_of(product.totals),
                               early_factor(product.left, count), early_factor(product.right, count),
                               bool_constant(false));
    }
    ptx::commit_products(builder_);
  }

  void start_late(const Expr& count) {
    if (launch_.late.empty()) return;
    late_.await(count);
    ptx::fence_products(builder_, totals_of(launch_.late));
    for (const OnlineProduct& product : launch_.late) {
      start_warpgroup_products(builder_, product.tile, fragments_.totals_of(product.totals),
                               {.pairs = fragments_.array_of(product.weights)},
                               {.staged = product.right, .stage = late_.stage_of(count)}, bool_constant(true));
    }
    ptx::commit_products(builder_);
  }

  void await_late(const Expr& count) {
    if (launch_.late.empty()) return;
    ptx::await_products(builder_, 0, totals_of(launch_.late));
    late_.release(count);
  }

  void run_first_turn(const Expr& count) {
    block_.enter_turn(index_constant(0));
    fragments_.fetch(launch_.steps);
    early_.await(count);
    start_early(count);
    ptx::await_products(builder_, 0, totals_of(launch_.early));
    early_.release(count);
    fragments_.run(launch_.steps);
  }

  void run_later_turn(const Expr& earlier, const Expr& previous) {
    const std::span<const FragmentStep> steps = launch_.steps;
    const size_t free_steps = count_free_steps(launch_);
    const Expr behind = builder_.let(simplify(earlier + previous), "count");
    block_.enter_turn(previous + 1);
    fragments_.fetch(steps);
    early_.await(behind + 1);
    await_cue();
    start_early(behind + 1);
    start_late(behind);
    cue_next();
    ptx::await_products(builder_, launch_.late.empty() ? 0 : 1, totals_of(launch_.early));
    early_.release(behind + 1);
    fragments_.run(steps.first(free_steps));
    // This passes at once. Its loop keeps the assembler from moving the wait below ahead of those steps.
    late_.await(behind);
    await_late(behind);
    fragments_.run(steps.subspan(free_steps));
  }

  void consume() {
    const auto is_group = [&](int64_t number) { return simplify(equal(group(), index_constant(number))); };
    builder_.branch(is_group(consumers_ - 1), [&] { cue_next(); });
    for_each_tile([&](const Expr& tile, const Expr& earlier) {
      block_.start(fragments_);
      resident_.await(tile);
      builder_.branch(
          has_turns(),
          [&] {
            run_first_turn(earlier);
            for_each_later_turn([&](const Expr& previous) { run_later_turn(earlier, previous); });
            resident_.release(tile);
            start_late(earlier + last_turn());
            await_late(earlier + last_turn());
          },
          [&] {
            builder_.warp_barrier();
            resident_.release(tile);
          });
      block_.finish(fragments_, warp_);
    });
    builder_.branch(is_group(0), [&] { await_cue(); });
    block_.drain(floor_mod(builder_.thread(), kWarpThreads));
  }

  KernelBuilder& builder_;
  const OnlineLaunch& launch_;
  int64_t stages_;
  int64_t warps_;      // that compute
  int64_t consumers_;  // their warpgroups
  OnlineBlock block_;
  OperandRing resident_;
  OperandRing early_;
  OperandRing late_;
  Var warp_;  // among those that compute
  FragmentFile fragments_;
};

}  // namespace

void emit_overlapped_pipeline(KernelBuilder& builder, const OnlineLaunch& launch) {
  OverlappedPipeline(builder, launch).emit();
}

}  // namespace tw
