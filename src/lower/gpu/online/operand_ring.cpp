#include "lower/gpu/online/operand_ring.h"

#include <algorithm>

#include "expr/simplify.h"

namespace tw {

OperandRing::OperandRing(KernelBuilder& builder, const std::deque<StagedOperand>& operands, const TileLoop* loop,
                         int64_t stages, int64_t barrier_offset)
    : builder_(builder), loop_(loop), stages_(stages), barriers_(barrier_offset) {
  for (const StagedOperand& operand : operands) {
    if (const std::optional<MappedOperand> mapped = map_operand(builder, operand, false)) {
      mapped_.push_back(*mapped);
    } else {
      copies_.emplace_back(builder, loop, operand, floor_mod(builder.thread(), kWarpgroupThreads), kWarpgroupThreads);
    }
  }
}

Expr OperandRing::stage_of(const Expr& count) const { return simplify(floor_mod(count, stages_)); }

void OperandRing::set_up(int64_t reading_warps) {
  if (is_unused()) return;
  builder_.unrolled("stage", stages_, [&](const Expr& stage) {
    ptx::init_barrier(builder_, full(stage), (mapped_.empty() ? 0 : 1) + (copies_.empty() ? 0 : kWarpgroupThreads));
    ptx::init_barrier(builder_, empty(stage), reading_warps);
  });
}

void OperandRing::fill(const Expr& count, const Expr& turn) {
  if (is_unused()) return;
  const Expr is_first = equal(builder_.thread(), index_constant(0));
  const DepthTurn next{.number = turn, .stage = builder_.let(stage_of(count), "stage")};
  // A barrier knows only the parity of its phase, so a thread that nobody waits for could miss one.
  builder_.branch(threads_copy() ? bool_constant(true) : is_first, [&] {
    for (TileCopy& copy : copies_) copy.fetch(next);
    ptx::await_barrier(builder_, empty(next.stage), floor_mod(floor_div(count, stages_) + 1, 2));
    if (mapped_.empty()) return;
    builder_.branch(threads_copy() ? is_first : bool_constant(true), [&] {
      const ExprMap<Expr> bindings = loop_ != nullptr ? ExprMap<Expr>{{loop_->index, turn}} : ExprMap<Expr>{};
      load_boxes(builder_, mapped_, next.stage, bindings, full(next.stage));
    });
  });
  if (!threads_copy()) return;
  for (TileCopy& copy : copies_) copy.issue(next, index_constant(0), 1);
  for (TileCopy& copy : copies_) copy.deposit(next);
  if (std::ranges::any_of(copies_, &TileCopy::is_async)) {
    ptx::commit_copies(builder_);
    ptx::await_copies(builder_, 0);
  }
  ptx::fence_async_proxy(builder_);
  ptx::arrive(builder_, full(next.stage));
}

void OperandRing::await(const Expr& count) {
  if (!is_unused()) ptx::await_barrier(builder_, full(stage_of(count)), floor_mod(floor_div(count, stages_), 2));
}

void OperandRing::release(const Expr& count) {
  if (is_unused()) return;
  builder_.branch(equal(floor_mod(builder_.thread(), kWarpThreads), index_constant(0)),
                  [&] { ptx::arrive(builder_, empty(stage_of(count))); });
}

}  // namespace tw
