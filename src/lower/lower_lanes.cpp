#include "lower/lower_lanes.h"

#include <algorithm>
#include <numeric>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/prepare.h"
#include "lower/vectorizer.h"
#include "schedule/analysis/touches.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw {
namespace {

/// Unrolling a short loop makes its subscripts constants, and lets its gathers move out of the loops around it.
constexpr int64_t kMostUnrolledTurns = 16;
constexpr int64_t kLargestUnrolledWork = 128;
/// Less work than this is done under its mask sooner than the mask is tested.
constexpr int64_t kLeastSkippedWork = 16;
constexpr int64_t kWidestMargin = 16;
constexpr int64_t kFewestLanes = 4;

int64_t work_in(const Expr& expr) { return saturating_add(arithmetic_cost(expr), std::ssize(collect(expr, Op::Load))); }

int64_t most_turns(const Expr& begin, const Expr& end) { return std::max<int64_t>((end - begin)->range.highest, 0); }

int64_t work_in(const TileBlock& block) {
  int64_t total = 0;
  for (const TileStatement& statement : block.statements) {
    const auto* op = std::get_if<TileOp>(&statement.node);
    int64_t work = op != nullptr ? work_in(op->value) : 1;
    for (const TileBlock* inner : blocks_of(statement)) work = saturating_add(work, work_in(*inner));
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    total = saturating_add(total, saturating_mul(work, loop != nullptr ? most_turns(loop->begin, loop->end) : 1));
  }
  return total;
}

bool is_short(const Expr& begin, const Expr& end, int64_t work) {
  return as_integer(begin) && as_integer(end) && most_turns(begin, end) <= kMostUnrolledTurns &&
         saturating_mul(most_turns(begin, end), work) <= kLargestUnrolledWork;
}

Expr unroll_reduction(const Expr& expr) {
  if (expr.op() != Op::Reduce || is_arg_reduction(expr->reduction) || contains(expr[3], Op::Reduce) ||
      !is_short(expr[1], expr[2], work_in(expr[3]))) {
    return expr;
  }
  Expr total = constant(expr.type(), identity_of(expr->reduction, expr.type()));
  for (int64_t turn = *as_integer(expr[1]); turn < *as_integer(expr[2]); ++turn) {
    const Expr term = substitute_and_simplify(expr[3], {{expr[0], index_constant(turn)}});
    total = call(combiner_of(expr->reduction), {total, term});
  }
  return total;
}

Expr slice(const Expr& vector, int first, int count) {
  if (vector.lanes() == count || vector.lanes() == 1) return broadcast(vector, count);
  std::vector<int> picks(static_cast<size_t>(count));
  std::iota(picks.begin(), picks.end(), first);
  return shuffle({vector}, picks);
}

/// The turns at each end that keep guards, clamps and remainders in the body from folding away.
int64_t find_margin(const TileLoop& loop) {
  const std::optional<int64_t> begin = as_integer(loop.begin);
  const std::optional<int64_t> end = as_integer(loop.end);
  if (!begin || !end) return 0;
  const auto size_within = [&](int64_t margin) {
    const Var inner = make_var("inner", ScalarType::I64, {.lowest = *begin + margin, .highest = *end - 1 - margin});
    int64_t size = 0;
    const auto add = [&](const Expr& expr) {
      size = saturating_add(size, substitute_and_simplify(expr, {{loop.index, inner}})->tree_size);
    };
    for (const TileStatement& root : loop.body.statements) {
      for_each_statement(root, [&](const TileStatement& statement) {
        if (const auto* op = std::get_if<TileOp>(&statement.node)) std::ranges::for_each(expressions_of(*op), add);
        if (const auto* branch = std::get_if<TileBranch>(&statement.node)) add(branch->condition);
      });
    }
    return size;
  };
  const int64_t widest = std::min(kWidestMargin, most_turns(loop.begin, loop.end) / (4 * kFewestLanes));
  if (widest == 0) return 0;
  const int64_t smallest = size_within(widest);
  int64_t margin = 0;
  while (margin < widest && size_within(margin) > smallest) ++margin;
  return margin;
}

/// The body of a loop, for the turns of one vector.
class VectorBody {
 public:
  VectorBody(const TileLoop& loop, const LanePlan& plan, int lanes, const CpuDescription& cpu, LaneBuilder& builder)
      : loop_(loop),
        plan_(plan),
        lanes_{.index = make_var("lane", ScalarType::I64, {.lowest = 0, .highest = lanes - 1}),
               .count = lanes,
               .active = lanes},
        cpu_(cpu),
        builder_(builder) {}

  /// `count` vectors from the turn `start`, all of whose turns lie within `turns`.
  void emit_vectors(const Expr& start, const Expr& count, Interval turns) {
    for (const LoopTotal& total : plan_.totals) {
      if (!total.element) continue;
      declare(total.element, total.identity(), lanes_.count);
    }
    builder_.repeat(loop_.name, count, [&](const Expr& vector) {
      const Var first =
          make_var("first", ScalarType::I64, {.lowest = turns.lowest, .highest = turns.highest - (lanes_.count - 1)});
      builder_.add({LaneLet{.var = first, .value = start + vector * lanes_.count}});
      indices_[loop_.index] = first + lanes_.index;
      emit(loop_.body, {});
    });
    for (const LoopTotal& total : plan_.totals) {
      if (total.element) emit_total(total);
    }
  }

 private:
  struct Register {
    Var var;
    Expr mask;  // under which it was declared: the other lanes never read it
  };

  void declare(const Expr& element, const Expr& value, int lanes, const Expr& mask = {}) {
    registers_[element] = {.var = builder_.make_register(broadcast(value, lanes), element->buffer->name), .mask = mask};
  }

  void emit_total(const LoopTotal& total) {
    const Op combiner = combiner_of(total.kind);
    Expr value = builder_.let(registers_.at(total.element).var);
    for (int half = lanes_.count / 2; half > 0; half /= 2)
      value = builder_.let(call(combiner, {slice(value, 0, half), slice(value, half, half)}));
    const Expr element = prepare(total.element, cpu_);
    builder_.add({LaneWrite{.buffer = total.buffer, .offset = element[0], .value = call(combiner, {element, value})}});
  }

  /// Prepares an expression, and tells the vectorizer what the registers in it hold now.
  Expr resolve(const Expr& expr, Vectorizer& vectorizer) {
    ExprMap<Expr> replacements = indices_;
    for (const Expr& access : collect(expr, Op::Load)) {
      const auto found = registers_.find(access);
      if (found == registers_.end()) continue;
      const Var stand_in = replacements[access] = make_var(access->buffer->name, access.type());
      vectorizer.assume(stand_in, builder_.let(found->second.var));
    }
    return prepare(rewrite(substitute_and_simplify(expr, replacements), unroll_reduction), cpu_);
  }

  Expr value_of(const Expr& expr, const Expr& mask) {
    Vectorizer vectorizer(builder_, mask);
    return builder_.let(vectorizer.emit(resolve(expr, vectorizer), lanes_));
  }

  void emit(const TileBlock& block, const Expr& mask) {
    for (const Buffer& local : block.locals)
      declare(load(local, {}), integer_constant(local->type, 0), plan_.varying.contains(local) ? lanes_.count : 1,
              mask);
    for (const TileStatement& statement : block.statements)
      std::visit([&](const auto& node) { this->emit(node, mask); }, statement.node);
  }

  void emit(const TileLoop& loop, const Expr& mask) {
    const Expr begin = value_of(loop.begin, mask);
    const Expr end = value_of(loop.end, mask);
    if (!is_short(begin, end, work_in(loop.body))) {
      builder_.loop(loop.index, begin, end, [&] { emit(loop.body, mask); });
      return;
    }
    for (int64_t turn = *as_integer(begin); turn < *as_integer(end); ++turn) {
      indices_[loop.index] = index_constant(turn);
      emit(loop.body, mask);
    }
    indices_.erase(loop.index);
  }

  void emit(const TileBranch& branch, const Expr& mask) {
    const Expr condition = value_of(branch.condition, mask);
    if (condition.lanes() == 1) {
      builder_.branch(condition, [&] { emit(branch.then_body, mask); }, [&] { emit(branch.else_body, mask); });
      return;
    }
    // A loop ends early at a flag that no lane has left, if it is tested.
    emit_where(condition, branch.then_body, mask, branch.condition.op() == Op::Load);
    emit_where(negation(condition), branch.else_body, mask, false);
  }

  void emit_where(const Expr& condition, const TileBlock& block, const Expr& outer, bool always_tests) {
    if (block.statements.empty()) return;
    const Expr mask = builder_.let(outer ? both(outer, condition) : condition);
    const bool tests = always_tests || work_in(block) >= kLeastSkippedWork;
    builder_.branch(tests ? any_lane(mask) : bool_constant(true), [&] { emit(block, mask); });
  }

  void emit(const TileOp& op, const Expr& mask) {
    if (const auto found = registers_.find(op.target); found != registers_.end()) {
      const Register& target = found->second;
      const Expr value = broadcast(value_of(op.value, mask), target.var.lanes());
      builder_.assign(target.var, mask == target.mask ? value : select(mask, value, target.var));
      return;
    }
    const Buffer& buffer = op.target->buffer;
    const auto total = std::ranges::find(plan_.totals, buffer, &LoopTotal::buffer);
    const bool collides = total != plan_.totals.end();
    const Expr value = value_of(collides ? accumulation_of(op)->term : op.value, mask);
    Vectorizer vectorizer(builder_, mask);
    const Expr offset = resolve(op.target, vectorizer)[0];
    const int64_t stride = stride_in(offset, lanes_.index).value_or(0);
    Expr offsets = vectorizer.emit(stride == 0 ? offset : at_first_lane(offset, lanes_), lanes_);
    const bool is_strided = stride != 0 && offsets.lanes() == 1;
    if (is_strided && stride == 1 && !collides) {
      emit_run(buffer, offsets, broadcast(value, lanes_.count), mask);
      return;
    }
    if (!is_strided) offsets = vectorizer.emit(offset, lanes_);
    builder_.branch(mask ? any_lane(mask) : bool_constant(true), [&] {
      for (int lane = 0; lane < lanes_.count; ++lane) {
        const Expr place = is_strided ? offsets + stride * lane : slice(offsets, lane, 1);
        const Expr own = slice(value, lane, 1);
        const Expr stored = collides ? call(combiner_of(total->kind), {read(buffer, place, 1), own}) : own;
        builder_.branch(mask ? slice(mask, lane, 1) : bool_constant(true),
                        [&] { builder_.add({LaneWrite{.buffer = buffer, .offset = place, .value = stored}}); });
      }
    });
  }

  /// A masked store is slow on some processors, so it is skipped where it would store nothing.
  void emit_run(const Buffer& buffer, const Expr& offset, const Expr& value, const Expr& mask) {
    const int count = mask ? std::min(lanes_.count, cpu_.vector_bytes / bytes_of(buffer->type)) : lanes_.count;
    builder_.branch(mask ? any_lane(mask) : bool_constant(true), [&] {
      for (int first = 0; first < lanes_.count; first += count) {
        builder_.add({LaneWrite{.buffer = buffer,
                                .offset = offset + first,
                                .value = slice(value, first, count),
                                .lanes = count,
                                .mask = mask ? slice(mask, first, count) : Expr()}});
      }
    });
  }

  const TileLoop& loop_;
  const LanePlan& plan_;
  Lanes lanes_;
  const CpuDescription& cpu_;
  LaneBuilder& builder_;
  ExprMap<Expr> indices_;        // of the loop, and of those that are being unrolled
  ExprMap<Register> registers_;  // by the Load that each stands for
};

}  // namespace

void lower_lanes(const TileLoop& loop, const LanePlan& plan, const Expr& begin, const Expr& end,
                 const CpuDescription& cpu, LaneBuilder& builder, const LaneBuilder::Body& emit_turn) {
  const int64_t margin = find_margin(loop);
  const Interval inner{.lowest = loop.index->range.lowest + margin, .highest = loop.index->range.highest - margin};
  const Expr zero = index_constant(0);
  const Expr stop = simplify(end - margin);
  Expr next = simplify(begin + margin);
  const auto emit_vectors = [&](int lanes) {
    const Expr count =
        builder.let(simplify(select(less(next, stop), floor_div(maximum(stop - next, zero), lanes), zero)));
    if (count->range.highest <= 0 || checked_sub(inner.highest, inner.lowest).value_or(lanes) < lanes - 1) return;
    VectorBody(loop, plan, lanes, cpu, builder).emit_vectors(next, count, inner);
    next = builder.let(simplify(next + count * lanes));
  };
  emit_vectors(loop.lanes);
  if (as_integer(next) && loop.lanes > kFewestLanes)
    emit_vectors(std::max(loop.lanes / 4, static_cast<int>(kFewestLanes)));
  if (margin == 0) {
    if (next != end) builder.loop(loop.index, next, end, emit_turn);
    return;
  }
  // One copy of the body serves both ends.
  builder.repeat(loop.name, simplify(end - next + margin), [&](const Expr& turn) {
    const Expr index = select(less(turn, index_constant(margin)), begin + turn, next + turn - margin);
    builder.add({LaneLet{.var = loop.index, .value = index}});
    emit_turn();
  });
}

}  // namespace tw
