#include "lower/lower.h"

#include "expr/interval.h"
#include "expr/simplify.h"
#include "lower/launch_work.h"
#include "lower/lower_lanes.h"
#include "lower/lower_op.h"
#include "lower/memory_plan.h"
#include "lower/prepare.h"
#include "lower/vectorizer.h"

namespace tw {
namespace {

class Lowering {
 public:
  explicit Lowering(const CpuDescription& cpu) : cpu_(cpu) {}

  LaneBlock run(const TileBlock& block) {
    emit(block);
    return builder_.finish();
  }

 private:
  Expr emit_scalar(const Expr& expr) { return builder_.let(Vectorizer(builder_).emit(prepare(expr, cpu_))); }

  void emit(const TileBlock& block) {
    for (const TileStatement& statement : block.statements) {
      const auto* loop = std::get_if<TileLoop>(&statement.node);
      // A later step may have put something in the loop that lanes cannot run.
      if (const auto plan = loop != nullptr && loop->lanes > 1 ? plan_lanes(statement) : std::nullopt) {
        const Expr begin = emit_scalar(loop->begin);
        lower_lanes(*loop, *plan, begin, emit_scalar(loop->end), cpu_, builder_, [&] { emit(loop->body); });
      } else {
        std::visit([this](const auto& node) { this->emit(node); }, statement.node);
      }
    }
  }

  void emit(const TileOp& op) { lower_op(op, cpu_, builder_); }

  void emit(const TileBranch& branch) {
    builder_.branch(emit_scalar(branch.condition), [&] { emit(branch.then_body); }, [&] { emit(branch.else_body); });
  }

  void emit(const TileLoop& loop) {
    if (loop.parallel) {
      emit_parallel(loop);
      return;
    }
    const Expr begin = emit_scalar(loop.begin);
    const Expr end = emit_scalar(loop.end);
    builder_.loop(loop.index, begin, end, [&] { emit(loop.body); });
  }

  /// A nest of parallel loops is one loop over all their turns.
  void emit_parallel(const TileLoop& outermost) {
    const std::vector<const TileLoop*> nest = parallel_nest(outermost);
    Expr turns = index_constant(1);
    for (const TileLoop* loop : nest) turns = turns * loop->end;
    turns = simplify(turns);
    const Expr zero = index_constant(0);
    const Var turn = make_var("turn", ScalarType::I64, index_range(zero, turns));
    const auto body = [&] {
      Expr rest = turn;
      for (size_t i = nest.size() - 1; i > 0; --i) {
        const Expr count = simplify(maximum(nest[i]->end, index_constant(1)));
        builder_.add({LaneLet{.var = nest[i]->index, .value = call(Op::Mod, {rest, count})}});
        rest = call(Op::FloorDiv, {rest, count});
      }
      builder_.add({LaneLet{.var = outermost.index, .value = rest}});
      emit(nest.back()->body);
    };
    const Expr pays = pays_for_launch({outermost});
    if (is_integer_constant(pays, 1)) {
      builder_.loop(turn, zero, turns, body, true);
      return;
    }
    // The pool runs a lone task where it is called, so small work becomes one task of all the turns.
    const Expr tasks = select(pays, turns, minimum(turns, index_constant(1)));
    const Var task = make_var("task", ScalarType::I64, turn->range);
    const auto run_task = [&] { builder_.loop(turn, task, emit_scalar(select(pays, task + 1, turns)), body); };
    builder_.loop(task, zero, emit_scalar(tasks), run_task, true);
  }

  const CpuDescription& cpu_;
  LaneBuilder builder_;
};

}  // namespace

LaneProgram lower(const TileProgram& program, const CpuDescription& cpu) {
  return {.memory = plan_memory(program), .body = Lowering(cpu).run(program.body)};
}

}  // namespace tw
