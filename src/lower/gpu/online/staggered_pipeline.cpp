#include "expr/simplify.h"
#include "lower/gpu/matrix/tile_copy.h"
#include "lower/gpu/online/online_block.h"

namespace tw {
namespace {

class StaggeredPipeline {
 public:
  StaggeredPipeline(KernelBuilder& builder, const OnlineLaunch& launch)
      : builder_(builder),
        launch_(launch),
        stages_(launch.demand.tile.stages),
        block_(builder, launch),
        fragments_(builder, launch, builder.thread()),
        resident_(make_copies(launch.resident, nullptr)),
        early_(make_copies(launch.early_operands, &block_.turns())),
        late_(make_copies(launch.late_operands, &block_.turns())) {}

  void emit() {
    const bool takes_many_tiles = builder_.kernel().blocks < most_turns(launch_.grid);
    block_.for_each_tile([&](const Expr& /*number*/) {
      fill_stages();
      block_.start(fragments_);
      builder_.repeat(
          launch_.loop->name, block_.count_turns(), [&](const Expr& number) { emit_turn(number); }, Unrolling::Never);
      await_copies(0);
      block_.finish(fragments_, floor_div(builder_.thread(), kWarpThreads));
      if (takes_many_tiles) builder_.barrier();
    });
  }

 private:
  using Copies = std::vector<TileCopy>;

  [[nodiscard]] Copies make_copies(const std::deque<StagedOperand>& operands, const TileLoop* loop) const {
    Copies copies;
    copies.reserve(operands.size());
    for (const StagedOperand& operand : operands)
      copies.emplace_back(builder_, loop, operand, builder_.thread(), builder_.kernel().threads);
    return copies;
  }

  [[nodiscard]] bool has_groups() const { return builder_.context().gpu.has_async_copies(); }
  [[nodiscard]] Expr stage_of(const Expr& number) const { return simplify(floor_mod(number, stages_)); }
  [[nodiscard]] DepthTurn turn(const Expr& number) const {
    return {.number = simplify(block_.turns().begin + number), .stage = stage_of(number)};
  }

  /// A group is committed even if it is empty, so that the number to wait for is a constant.
  void issue(Copies& copies, const DepthTurn& turn) {
    for (TileCopy& copy : copies) copy.issue(turn, index_constant(0), 1);
    if (has_groups()) ptx::commit_copies(builder_);
  }

  /// Copies that go through registers are under way only during `work`.
  static void move_during(Copies& copies, const DepthTurn& turn, const LaneBuilder::Body& work) {
    for (TileCopy& copy : copies) copy.fetch(turn);
    work();
    for (TileCopy& copy : copies) copy.deposit(turn);
  }

  void copy_whole(Copies& copies, const DepthTurn& turn) {
    issue(copies, turn);
    move_during(copies, turn, [] {});
  }

  void await_copies(int64_t pending) {
    if (has_groups()) ptx::await_copies(builder_, pending);
    builder_.barrier();
  }

  /// All but the last stage of the late operands.
  void fill_stages() {
    copy_whole(resident_, turn(index_constant(0)));
    builder_.unrolled("stage", stages_ - 1, [&](const Expr& number) {
      copy_whole(early_, turn(number));
      copy_whole(late_, turn(number));
    });
    copy_whole(early_, turn(index_constant(stages_ - 1)));
  }

  [[nodiscard]] Factor staged(const StagedOperand* operand, const Expr& stage) const {
    return {.staged = operand, .stage = launch_.is_resident(operand) ? index_constant(0) : stage};
  }

  void multiply_early(const Expr& stage) {
    for (const OnlineProduct& product : launch_.early) {
      const Accumulators totals = fragments_.totals_of(product.totals);
      builder_.unrolled("number", element_count(totals.registers), [&](const Expr& number) {
        builder_.store(element(totals.registers, number), real_constant(ScalarType::F32, 0));
      });
      add_warp_product(builder_, product.tile, totals, staged(product.left, stage), staged(product.right, stage));
    }
  }

  void multiply_late(const Expr& stage) {
    for (const OnlineProduct& product : launch_.late) {
      add_warp_product(builder_, product.tile, fragments_.totals_of(product.totals),
                       {.pairs = fragments_.array_of(product.weights)}, staged(product.right, stage));
    }
  }

  void emit_turn(const Expr& number) {
    const DepthTurn next_late = turn(number + (stages_ - 1));
    const DepthTurn next_early = turn(number + stages_);
    block_.enter_turn(number);
    fragments_.fetch(launch_.steps);
    await_copies(2 * stages_ - 2);
    issue(late_, next_late);
    move_during(late_, next_late, [&] { multiply_early(stage_of(number)); });
    await_copies(2 * stages_ - 2);
    issue(early_, next_early);
    fragments_.run(launch_.steps);
    move_during(early_, next_early, [&] { multiply_late(stage_of(number)); });
  }

  KernelBuilder& builder_;
  const OnlineLaunch& launch_;
  int64_t stages_;
  OnlineBlock block_;
  FragmentFile fragments_;
  Copies resident_;
  Copies early_;
  Copies late_;
};

}  // namespace

void emit_staggered_pipeline(KernelBuilder& builder, const OnlineLaunch& launch) {
  StaggeredPipeline(builder, launch).emit();
}

}  // namespace tw
