#include <algorithm>

#include "expr/simplify.h"
#include "lower/gpu/matrix/epilogue.h"
#include "lower/gpu/matrix/pipelines.h"
#include "lower/gpu/matrix/tile_copy.h"

namespace tw {
namespace {

class LockstepPipeline {
 public:
  LockstepPipeline(KernelBuilder& builder, const MatrixLaunch& launch)
      : builder_(builder),
        launch_(launch),
        stages_(launch.tile.stages),
        steps_(launch.tile.block.k / launch.tile.instruction.k),
        totals_{.layout = accumulator_layout(launch.tile, bytes_of(launch.total.type())), .thread = builder.thread()},
        epilogue_(builder, launch.store(), builder.kernel().threads / kWarpThreads, 0, 1) {
    totals_.registers =
        builder.registers("totals", launch.total.type(), span_along(totals_.layout, HardwareAxis::Register));
    multiplier_ = launch.unit() == MatrixUnit::Thread ? make_thread_multiplier(builder, launch, totals_)
                                                      : make_warp_multiplier(builder, launch, totals_);
    copies_.reserve(launch.operands.size());
    for (const StagedOperand& operand : launch.operands) {
      copies_.emplace_back(builder, launch.depth, operand, builder.thread(), builder.kernel().threads);
    }
  }

  void emit() {
    const bool takes_many_tiles = builder_.kernel().blocks < most_turns(launch_.grid);
    builder_.for_each_round(launch_.grid, [&](const Expr& /*number*/) {
      clear_totals();
      if (stages_ == 1) {
        emit_plain_loop();
      } else {
        emit_pipelined_loop();
        if (has_async_copies()) ptx::await_copies(builder_, 0);
        if (epilogue_.uses_shared_memory()) builder_.barrier();
      }
      epilogue_.emit(totals_, floor_div(builder_.thread(), kWarpThreads));
      if (takes_many_tiles) builder_.barrier();
    });
  }

 private:
  [[nodiscard]] bool has_async_copies() const { return std::ranges::any_of(copies_, &TileCopy::is_async); }

  void clear_totals() {
    const ScalarType type = launch_.total.type();
    const Expr identity = constant(type, identity_of(launch_.product->reduction->kind, type));
    builder_.unrolled("number", element_count(totals_.registers),
                      [&](const Expr& number) { builder_.store(element(totals_.registers, number), identity); });
  }

  void issue(const DepthTurn& turn, const Expr& part = index_constant(0), int64_t parts = 1) {
    for (TileCopy& copy : copies_) copy.issue(turn, part, parts);
  }

  void fetch(const DepthTurn& turn) {
    for (TileCopy& copy : copies_) copy.fetch(turn);
  }

  /// A group is committed even past the last turn, so that the number to wait for is a constant.
  void commit(const DepthTurn& turn) {
    for (TileCopy& copy : copies_) copy.deposit(turn);
    if (has_async_copies()) ptx::commit_copies(builder_);
  }

  void copy_whole(const DepthTurn& turn) {
    issue(turn);
    fetch(turn);
    commit(turn);
  }

  /// A thread can wait only for its own copies, so a barrier follows.
  void await_next_stage() {
    if (has_async_copies()) ptx::await_copies(builder_, std::max<int64_t>(stages_ - 2, 0));
    builder_.barrier();
  }

  void multiply_stage(const Expr& turn, const Expr& stage) {
    builder_.unrolled("step", steps_, [&](const Expr& step) {
      multiplier_->load(stage, step, index_constant(0));
      multiplier_->multiply(turn, step, index_constant(0));
    });
  }

  void for_each_turn(const std::function<void(const Expr&)>& body) {
    builder_.repeat(launch_.depth->name, launch_.depth->end, body, Unrolling::Never);
  }

  void emit_plain_loop() {
    for_each_turn([&](const Expr& turn) {
      copy_whole({.number = turn, .stage = index_constant(0)});
      await_next_stage();
      multiply_stage(turn, index_constant(0));
      builder_.barrier();
    });
  }

  void emit_pipelined_loop() {
    const auto fill = [&](const Expr& turn) { copy_whole({.number = turn, .stage = turn}); };
    const bool is_all_async = std::ranges::all_of(copies_, &TileCopy::is_async);
    builder_.repeat("stage", index_constant(stages_ - 1), fill, is_all_async ? Unrolling::Always : Unrolling::Never);
    await_next_stage();

    const Interval any_stage{.lowest = 0, .highest = stages_ - 1};
    const Var reading = builder_.make_register(index_constant(0), "reading", any_stage);
    const Var writing = builder_.make_register(index_constant(stages_ - 1), "writing", any_stage);
    const auto advance = [&](const DepthTurn& ahead) {
      commit(ahead);
      await_next_stage();
      builder_.assign(writing, reading);
      builder_.assign(reading, select(less(reading, index_constant(stages_ - 1)), reading + 1, index_constant(0)));
    };
    // The two sets of fragments alternate, so a stage must end on the second. That puts the barrier under a
    // condition until the steps are unrolled, which OpenCL C does not promise.
    const bool loads_ahead = steps_ % 2 == 0 && builder_.context().gpu.has_warps();
    if (loads_ahead) multiplier_->load(reading, index_constant(0), index_constant(0));
    for_each_turn([&](const Expr& turn) {
      const DepthTurn ahead{.number = simplify(turn + (stages_ - 1)), .stage = writing};
      fetch(ahead);
      if (!loads_ahead) {
        issue(ahead);
        multiply_stage(turn, reading);
        advance(ahead);
        return;
      }
      builder_.unrolled("step", steps_, [&](const Expr& step) {
        // By the last step the whole stage is in registers, so the barrier hides behind that step's arithmetic.
        builder_.branch(equal(step, index_constant(steps_ - 1)), [&] { advance(ahead); });
        multiplier_->load(reading, simplify(floor_mod(step + 1, steps_)), simplify(floor_mod(step + 1, 2)));
        issue(ahead, step, steps_ - 1);
        multiplier_->multiply(turn, step, simplify(floor_mod(step, 2)));
      });
    });
  }

  KernelBuilder& builder_;
  const MatrixLaunch& launch_;
  int64_t stages_;
  int64_t steps_;
  Accumulators totals_;
  Epilogue epilogue_;
  std::unique_ptr<Multiplier> multiplier_;
  std::vector<TileCopy> copies_;
};

}  // namespace

void emit_lockstep_pipeline(KernelBuilder& builder, const MatrixLaunch& launch) {
  LockstepPipeline(builder, launch).emit();
}

}  // namespace tw
