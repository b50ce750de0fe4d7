#include <algorithm>

#include "expr/simplify.h"
#include "lower/gpu/matrix/epilogue.h"
#include "lower/gpu/matrix/pipelines.h"
#include "lower/gpu/matrix/tile_copy.h"
#include "lower/gpu/matrix/warpgroup_product.h"
#include "support/integer.h"
#include "target/occupancy.h"
#include "tile/tile_demand.h"

namespace tw {
namespace {

constexpr int64_t kProducerWarps = kWarpgroupThreads / kWarpThreads;

/// The turns of all of a block's tiles go round one ring of stages. A stage's `full` barrier ends a phase when its
/// operands have landed, and its `empty` one when every warp that reads them has done so.
///
/// Every tile takes as many turns as the deepest, the rest on zeros, so that a team can count the other's.
class RolePipeline {
 public:
  RolePipeline(KernelBuilder& builder, const MatrixLaunch& launch, int64_t stages_end)
      : builder_(builder),
        launch_(launch),
        stages_(launch.tile.stages),
        turns_(most_turns(*launch.depth)),
        teams_(std::max(launch.teams(), 1)),
        team_warps_(computing_threads(launch.tile) / kWarpThreads),
        barriers_(stages_end + teams_ * team_warps_ * kWarpgroupExchanges * kExchangeBytes),
        epilogue_(builder, launch.store(), teams_ * team_warps_, stages_end, kWarpgroupExchanges) {
    builder.shared("barriers", ScalarType::U64, 2 * stages_ + teams_, barriers_);
    for (const StagedOperand& operand : launch.operands) {
      const bool allows_windows = operand.along[1] == MatrixAxis::Depth && as_integer(launch.depth->end);
      if (const std::optional<MappedOperand> mapped = map_operand(builder, operand, allows_windows)) {
        mapped_.push_back(*mapped);
      } else {
        copies_.emplace_back(builder, launch.depth, operand, floor_mod(builder.thread(), kWarpgroupThreads),
                             kWarpgroupThreads);
      }
    }
  }

  void emit() {
    builder_.branch(is_first_thread(), [&] { set_up(); });
    builder_.barrier();
    const Expr warp = ptx::uniform_warp(builder_);
    const std::optional<RoleRegisters> registers =
        share_registers(launch_.tile, teams_, !copies_.empty(), builder_.context().gpu);
    if (registers)
      builder_.kernel().least_registers = register_budget(builder_.context().gpu, builder_.kernel().threads);
    builder_.branch(
        less(warp, index_constant(kProducerWarps)),
        [&] {
          if (registers) ptx::set_registers(builder_, registers->producer, false);
          builder_.branch(copies_.empty() ? is_first_thread() : bool_constant(true), [&] { produce(); });
        },
        [&] {
          if (registers) ptx::set_registers(builder_, registers->consumer, true);
          const Var own = make_var("consumer", ScalarType::I64, {.lowest = 0, .highest = teams_ * team_warps_ - 1});
          builder_.add({LaneLet{.var = own, .value = warp - kProducerWarps}});
          consume(own);
        });
  }

 private:
  [[nodiscard]] Expr is_first_thread() const { return equal(builder_.thread(), index_constant(0)); }
  [[nodiscard]] Expr stage_of(const Expr& count) const { return simplify(floor_mod(count, stages_)); }
  [[nodiscard]] Expr round_of(const Expr& count) const { return floor_div(count, stages_); }
  [[nodiscard]] Expr full(const Expr& stage) const { return stage * kBarrierBytes + barriers_; }
  [[nodiscard]] Expr empty(const Expr& stage) const { return full(stage + stages_); }
  /// Ends a phase when the other team has begun its last turn of a tile.
  [[nodiscard]] Expr cue(const Expr& team) const { return full(team + 2 * stages_); }

  void set_up() {
    for (const KernelTensorMap& map : builder_.kernel().tensor_maps) ptx::prefetch_map(builder_, map.address);
    builder_.unrolled("stage", stages_, [&](const Expr& stage) {
      ptx::init_barrier(builder_, full(stage), (mapped_.empty() ? 0 : 1) + (copies_.empty() ? 0 : kWarpgroupThreads));
      ptx::init_barrier(builder_, empty(stage), team_warps_);
    });
    if (teams_ > 1)
      builder_.unrolled("team", teams_, [&](const Expr& team) { ptx::init_barrier(builder_, cue(team), team_warps_); });
    ptx::fence_barrier_inits(builder_);
  }

  /// `count` is the number of turns before this one, in all of the block's tiles.
  void for_each_turn(const Expr& tile, const std::function<void(const Expr& turn, const Expr& count)>& body) {
    builder_.repeat(
        launch_.depth->name, index_constant(turns_),
        [&](const Expr& turn) { body(turn, builder_.let(simplify(tile * turns_ + turn), "count")); }, Unrolling::Never);
  }

  /// How many turns the threads' copies are left in flight. A consumer frees a stage only once it has the next one, so
  /// that one must be announced before the producer waits for room.
  [[nodiscard]] int64_t lag() const {
    if (std::ranges::none_of(copies_, &TileCopy::is_async)) return 0;
    return std::max(stages_ - 3, std::clamp<int64_t>(stages_ - 2, 0, 1));
  }

  void announce(const Expr& count) {
    builder_.branch(simplify(less_equal(index_constant(0), count)), [&] {
      ptx::fence_async_proxy(builder_);
      ptx::arrive(builder_, full(stage_of(count)));
    });
  }

  void produce() {
    const bool has_async = std::ranges::any_of(copies_, &TileCopy::is_async);
    builder_.for_each_round(launch_.grid, [&](const Expr& tile) {
      for_each_turn(tile, [&](const Expr& number, const Expr& count) {
        const DepthTurn turn{.number = number, .stage = builder_.let(stage_of(count), "stage")};
        for (TileCopy& copy : copies_) copy.fetch(turn);
        ptx::await_barrier(builder_, empty(turn.stage), floor_mod(round_of(count) + 1, 2));
        if (!mapped_.empty())
          builder_.branch(copies_.empty() ? bool_constant(true) : is_first_thread(), [&] {
            load_boxes(builder_, mapped_, turn.stage, {{launch_.depth->index, number}}, full(turn.stage));
          });
        if (copies_.empty()) return;
        for (TileCopy& copy : copies_) copy.issue(turn, index_constant(0), 1);
        for (TileCopy& copy : copies_) copy.deposit(turn);
        if (has_async) {
          ptx::commit_copies(builder_);
          ptx::await_copies(builder_, lag());
        }
        announce(count - lag());
      });
    });
    if (lag() == 0) return;
    ptx::await_copies(builder_, 0);
    builder_.unrolled("late", lag(),
                      [&](const Expr& late) { announce(builder_.count_rounds(launch_.grid) * turns_ - lag() + late); });
  }

  void consume(const Expr& warp) {
    const Expr lane = floor_mod(builder_.thread(), kWarpThreads);
    const Expr team = simplify(floor_div(warp, team_warps_));
    Accumulators totals{.layout = accumulator_layout(launch_.tile, bytes_of(launch_.total.type())),
                        .thread = simplify(floor_mod(warp, team_warps_) * kWarpThreads + lane)};
    totals.registers =
        builder_.registers("totals", launch_.total.type(), span_along(totals.layout, HardwareAxis::Register));
    const auto signal = [&](const Expr& barrier, const Expr& condition = bool_constant(true)) {
      builder_.branch(simplify(both(condition, equal(lane, index_constant(0)))),
                      [&] { ptx::arrive(builder_, barrier); });
    };
    const std::vector<Expr> all = places(totals.registers, index_constant(0), element_count(totals.registers));
    // With two stages or more, one turn's products are left running while the next turn's start.
    const bool overlaps = stages_ > 1;

    const auto multiply_tile = [&](const Expr& tile) {
      // A barrier knows only the parity of its phase, so a team must not wait for a stage that is rounds ahead.
      if (teams_ > 1) ptx::await_barrier(builder_, cue(team), floor_mod(floor_div(tile, teams_) + team + 1, 2));
      for_each_turn(tile, [&](const Expr& turn, const Expr& count) {
        const Expr stage = builder_.let(stage_of(count), "stage");
        ptx::await_barrier(builder_, full(stage), floor_mod(round_of(count), 2));
        ptx::fence_products(builder_);
        start_warpgroup_products(
            builder_, launch_.tile, totals, {.staged = &launch_.factor(MatrixAxis::Rows), .stage = stage},
            {.staged = &launch_.factor(MatrixAxis::Columns), .stage = stage}, less(index_constant(0), turn));
        ptx::commit_products(builder_);
        ptx::await_products(builder_, overlaps ? 1 : 0);
        signal(empty(overlaps ? stage_of(count + (stages_ - 1)) : stage),
               overlaps ? less(index_constant(0), turn) : bool_constant(true));
      });
      if (teams_ > 1) signal(cue(floor_mod(team + 1, teams_)));
      ptx::await_products(builder_, 0, all);
      if (overlaps) signal(empty(stage_of(tile * turns_ + (turns_ - 1))));
      epilogue_.emit(totals, warp);
    };
    builder_.for_each_round(launch_.grid, multiply_tile, team, teams_);
    epilogue_.drain(lane);
  }

  KernelBuilder& builder_;
  const MatrixLaunch& launch_;
  int64_t stages_;
  int64_t turns_;
  int teams_;
  int64_t team_warps_;
  int64_t barriers_;  // where they start
  Epilogue epilogue_;
  std::vector<MappedOperand> mapped_;
  std::vector<TileCopy> copies_;
};

}  // namespace

void emit_role_pipeline(KernelBuilder& builder, const MatrixLaunch& launch, int64_t stages_end) {
  RolePipeline(builder, launch, stages_end).emit();
}

}  // namespace tw
