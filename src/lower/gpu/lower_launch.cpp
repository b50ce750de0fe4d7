#include "lower/gpu/lower_launch.h"

#include <algorithm>
#include <unordered_set>

#include "expr/buffer_bytes.h"
#include "expr/simplify.h"
#include "lower/gpu/block_plan.h"
#include "lower/gpu/lower_block_op.h"
#include "lower/gpu/uniform_barriers.h"
#include "support/overloaded.h"
#include "target/occupancy.h"

namespace tw {
namespace {

/// A thread whose arrays take no more than this gets by with so many registers.
constexpr int64_t kLeanArrayBytes = 192;
constexpr int kLeanRegisters = 64;

/// The expressions of the statement itself, and not of those inside it.
std::vector<Expr> roots_of(const TileStatement& statement) {
  return std::visit(Overloaded{[](const TileOp& op) { return expressions_of(op); },
                               [](const TileLoop& loop) { return std::vector{loop.begin, loop.end}; },
                               [](const TileBranch& branch) { return std::vector{branch.condition}; }},
                    statement.node);
}

bool reads_computed_data(const Expr& expr) {
  return std::ranges::any_of(collect(expr, Op::Load),
                             [](const Expr& access) { return access->buffer->role != BufferRole::Input; });
}

bool has_computed_bounds(const Expr& expr) {
  return std::ranges::any_of(collect(expr, Op::Reduce), [](const Expr& reduction) {
    return reads_computed_data(reduction[1]) || reads_computed_data(reduction[2]);
  });
}

/// What the threads of a block do to memory that they share.
struct Traffic {
  std::unordered_set<Buffer> read;
  std::unordered_set<Buffer> written;

  void add(const Traffic& other) {
    read.insert(other.read.begin(), other.read.end());
    written.insert(other.written.begin(), other.written.end());
  }
};

class LaunchLowering {
 public:
  LaunchLowering(const ThreadLaunch& launch, KernelBuilder& builder)
      : launch_(launch), builder_(builder), plan_(*launch.body, launch.nest.empty(), builder) {}

  void emit() {
    // Points past the end of an axis read slots that nothing may have set.
    for (const Buffer& array : plan_.register_arrays()) {
      builder_.unrolled("slot", element_count(array), [&](const Expr& slot) {
        builder_.store(element(array, slot), integer_constant(array->type, 0));
      });
    }
    emit_premises(0);
  }

  [[nodiscard]] const BlockPlan& plan() const { return plan_; }
  /// The most that one operation holds in the register arrays of a thread.
  [[nodiscard]] int64_t array_bytes() const { return array_bytes_; }

 private:
  Expr evaluate(const Expr& expr) { return builder_.evaluate(plan_.locate(expr)); }

  /// A thread that fails leaves its results unset, and the others must not take those for bounds.
  void stop_after_failure(bool is_needed) {
    if (launch_.can_fail && is_needed) builder_.add({LaneFail{.site = kEarlierFailure, .value = index_constant(0)}});
  }

  void emit_premises(size_t position) {
    if (position == launch_.premises.size()) {
      emit_turns();
      return;
    }
    const auto& [var, value] = launch_.premises[position];
    stop_after_failure(reads_computed_data(value));
    if (var) builder_.add({LaneLet{.var = var, .value = value}});
    builder_.branch(var ? bool_constant(true) : evaluate(value), [&] { emit_premises(position + 1); });
  }

  void emit_turns() {
    const auto emit_body = [&] { emit(*launch_.body); };
    if (builder_.kernel().blocks == most_turns(launch_.nest)) {
      builder_.enter_turn(launch_.nest, builder_.block());
      if_within(launch_.nest, emit_body);
      return;
    }
    for (const TileStatement& statement : launch_.body->statements) pending_.add(traffic_of(statement));
    builder_.for_each_round(launch_.nest, [&](const Expr& /*number*/) { if_within(launch_.nest, emit_body); });
  }

  /// Runs `body` for the turn of a nest of loops that has been entered, unless they end before it.
  void if_within(const std::vector<const TileLoop*>& nest, const LaneBuilder::Body& body) {
    Expr is_a_turn = bool_constant(true);
    for (const TileLoop* loop : nest) is_a_turn = both(is_a_turn, less(loop->index, loop->end));
    builder_.branch(simplify(is_a_turn), body);
  }

  void note_reads(const Expr& root, Traffic& traffic) const {
    for (const Expr& access : collect(root, Op::Load)) {
      if (!plan_.is_private(access->buffer)) traffic.read.insert(access->buffer);
    }
  }

  [[nodiscard]] Traffic traffic_of(const TileStatement& root) const {
    Traffic traffic;
    for_each_statement(root, [&](const TileStatement& statement) {
      for (const Expr& expr : roots_of(statement)) note_reads(expr, traffic);
      const auto* op = std::get_if<TileOp>(&statement.node);
      if (op == nullptr) return;
      if (!plan_.is_private(op->target->buffer)) traffic.written.insert(op->target->buffer);
      if (const Buffer& partials = plan_.of(*op).partials) traffic.written.insert(partials);
    });
    return traffic;
  }

  /// Emits a barrier if another thread may still be busy with what `next` touches.
  void await(const Traffic& next) {
    if (!is_together()) return;
    const auto is_written = [&](const Buffer& buffer) { return pending_.written.contains(buffer); };
    const auto is_touched = [&](const Buffer& buffer) { return is_written(buffer) || pending_.read.contains(buffer); };
    const auto is_in_use = [&](const Buffer& buffer) {
      return is_touched(buffer) || std::ranges::any_of(plan_.aliases_of(buffer), is_touched);
    };
    if (std::ranges::any_of(next.read, is_written) || std::ranges::any_of(next.written, is_in_use)) {
      builder_.barrier();
      pending_ = {};
    }
    pending_.add(next);
  }

  void emit(const TileBlock& block) {
    for (const TileStatement& statement : block.statements) emit(statement);
  }

  void emit(const TileStatement& statement) {
    const std::vector<Expr> roots = roots_of(statement);
    if (const auto* op = std::get_if<TileOp>(&statement.node)) {
      await(traffic_of(statement));
      stop_after_failure(std::ranges::any_of(roots, has_computed_bounds));
      emit(*op);
      return;
    }
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    if (loop != nullptr && loop->binding != Binding::None) {
      await(traffic_of(statement));
      emit_bound(*loop);
      return;
    }
    Traffic head;
    for (const Expr& root : roots) note_reads(root, head);
    await(head);
    // Threads that disagree about a condition would not meet at the barriers under it.
    const bool must_agree = loop != nullptr || is_together();
    stop_after_failure(std::ranges::any_of(roots, must_agree ? reads_computed_data : has_computed_bounds));
    if (loop != nullptr) {
      emit_loop(statement);
    } else {
      emit_branch(std::get<TileBranch>(statement.node));
    }
  }

  void emit(const TileOp& op) {
    const std::vector<Buffer>& arrays = builder_.kernel().registers;
    const size_t earlier = arrays.size();
    lower_block_op(op, plan_, builder_);
    int64_t bytes = 0;
    for (size_t i = earlier; i < arrays.size(); ++i) bytes += bytes_of(arrays[i]);
    for (const Expr& access : loads_of(op)) {
      if (plan_.is_in_registers(access->buffer)) bytes += plan_.bytes_in_registers(access->buffer);
    }
    array_bytes_ = std::max(array_bytes_, bytes);
  }

  [[nodiscard]] bool has_warps() const { return builder_.context().gpu.has_warps(); }
  [[nodiscard]] bool is_together() const { return !is_alone_ && builder_.kernel().threads > 1; }

  void emit_bound(const TileLoop& loop) {
    const std::vector<const TileLoop*> nest = bound_nest(loop);
    is_alone_ = true;
    builder_.branch(simplify(less(builder_.thread(), index_constant(most_turns(nest)))), [&] {
      builder_.enter_turn(nest, builder_.thread());
      if_within(nest, [&] { emit(nest.back()->body); });
    });
    is_alone_ = false;
  }

  void emit_loop(const TileStatement& statement) {
    const auto& loop = std::get<TileLoop>(statement.node);
    const Expr begin = builder_.let(evaluate(loop.begin));
    const Expr end = builder_.let(evaluate(loop.end));
    // A turn may follow anything that the loop does.
    if (is_together()) pending_.add(traffic_of(statement));
    const Traffic before = pending_;
    builder_.loop(loop.index, begin, end, [&] {
      // A failure may be all that ends a loop with a wild bound, and only some of the threads meet it.
      const bool may_run_wild = is_together() && contains(loop.end - loop.begin, Op::Load) && can_fail(statement);
      stop_after_failure(may_run_wild && has_warps());
      emit(loop.body);
      if (may_run_wild && !has_warps()) builder_.barrier();
    });
    pending_ = before;
  }

  void emit_branch(const TileBranch& branch) {
    const Traffic before = pending_;
    Traffic after;
    const auto emit_side = [&](const TileBlock& block) {
      pending_ = before;
      emit(block);
      after.add(pending_);
    };
    builder_.branch(
        evaluate(branch.condition), [&] { emit_side(branch.then_body); }, [&] { emit_side(branch.else_body); });
    pending_ = std::move(after);
  }

  const ThreadLaunch& launch_;
  KernelBuilder& builder_;
  BlockPlan plan_;
  Traffic pending_;        // since the last barrier
  bool is_alone_ = false;  // in a turn of a loop that is bound to threads
  int64_t array_bytes_ = 0;
};

}  // namespace

bool can_fail(const TileStatement& statement) {
  bool found = false;
  for_each_statement(statement, [&](const TileStatement& inner) {
    for (const Expr& root : roots_of(inner)) found = found || contains(root, Op::Checked);
  });
  return found;
}

LoweredLaunch lower_thread_launch(const ThreadLaunch& launch, const GpuContext& context) {
  const int threads = count_block_threads(*launch.body, context.gpu);
  const int resident = std::max(resident_blocks(context.gpu, {.threads = threads}), 1);
  KernelBuilder builder(context, "checks", count_blocks(launch.nest, resident, context.gpu), threads);
  GpuKernel& kernel = builder.kernel();
  for (const TileStatement& statement : launch.body->statements) {
    for_each_op(statement, [&](const TileOp& op) {
      kernel.name = op.name;
      const std::string& tensor = op.target->buffer->name;
      if (std::ranges::count(kernel.tensors, tensor) == 0) kernel.tensors.push_back(tensor);
    });
  }
  LaunchLowering lowering(launch, builder);
  lowering.emit();
  // Left to itself, the assembler spends registers on overlapping arithmetic, where more warps would hide memory too.
  if (lowering.array_bytes() <= kLeanArrayBytes && kernel.blocks > 2 * int64_t{context.gpu.multiprocessors}) {
    const BlockNeeds lean{.threads = threads, .registers = kLeanRegisters, .shared_bytes = kernel.shared_bytes};
    kernel.least_resident_blocks = std::max(resident_blocks(context.gpu, lean), 1);
  }
  LoweredLaunch lowered{.kernel = builder.finish_kernel(), .scratch = lowering.plan().locals_in_global_memory()};
  if (!context.gpu.has_warps()) make_barriers_uniform(lowered.kernel);
  return lowered;
}

}  // namespace tw
