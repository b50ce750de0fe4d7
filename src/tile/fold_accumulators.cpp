#include "tile/fold_accumulators.h"

#include <algorithm>
#include <span>

#include "expr/simplify.h"

namespace tw {
namespace {

/// A chain of `var`s that each use the last one twice doubles the tree at every step.
constexpr int64_t kLargestFoldedTree = 2000;

/// What a loop, or one turn of it, combines a `var` with.
struct Contribution {
  Expr accumulator;  // its Load
  ReduceKind kind = ReduceKind::Sum;
  Expr term;
};

std::optional<Contribution> contribution_of(const Expr& accumulator, const Expr& value) {
  if (value.op() == Op::Sub && value[0] == accumulator)
    return Contribution{.accumulator = accumulator, .term = call(Op::Neg, {value[1]})};
  for (const ReduceKind kind : {ReduceKind::Sum, ReduceKind::Prod, ReduceKind::Min, ReduceKind::Max}) {
    if (value.op() != combiner_of(kind) || (value[0] != accumulator && value[1] != accumulator)) continue;
    return Contribution{.accumulator = accumulator, .kind = kind, .term = value[value[0] == accumulator ? 1 : 0]};
  }
  return std::nullopt;
}

/// Whether a reduction stands in the term of another that does not move it, and would be computed again for each term.
/// It gets an operation of its own only if both have constant bounds, and it is free to run before the update.
bool repeats_a_reduction(const Update& update) {
  const std::vector<Expr> reductions = collect(update.value, Op::Reduce);
  const auto moves = [](const Expr& reduction) { return !as_integer(reduction[1]) || !as_integer(reduction[2]); };
  return std::ranges::any_of(reductions, [&](const Expr& outer) {
    return std::ranges::any_of(collect(outer[3], Op::Reduce), [&](const Expr& inner) {
      return !uses(inner, outer[0]) && (moves(inner) || moves(outer) || reads(inner, update.target->buffer));
    });
  });
}

/// Runs statements that write only their own `var`s, on expressions in place of values.
class Folder {
 public:
  std::optional<Statement> fold(const Statements& body) {
    if (body.size() < 2 || !run(std::span(body).first(body.size() - 1))) return std::nullopt;
    const auto* branch = std::get_if<IfStatement>(&body.back().node);
    if (branch == nullptr) return fold_into(body.back());
    if (has_looped_ || !checked_.empty() || branch->then_body.size() != 1 || !branch->else_body.empty())
      return std::nullopt;
    const std::optional<Statement> update = fold_into(branch->then_body.front());
    const Expr condition = known(branch->condition);
    // The condition and the update must see the same bits, which two evaluations of a sum need not give.
    if (!update || contains(condition, Op::Reduce) || condition->tree_size > kLargestFoldedTree) return std::nullopt;
    return Statement{IfStatement{.condition = condition, .then_body = {*update}}};
  }

 private:
  [[nodiscard]] std::optional<Statement> fold_into(const Statement& statement) const {
    const auto* last = std::get_if<Update>(&statement.node);
    if (last == nullptr || values_.contains(last->target)) return std::nullopt;
    const Update update{.target = known(last->target), .value = known(last->value)};
    const auto is_kept = [&](const Expr& value) { return always_evaluates(update.value, value); };
    // In a loop of its own, such a reduction can be shared among lanes and threads.
    const auto is_recurrence = [&](const Expr& reduction) {
      return reads(reduction, update.target->buffer) && !as_integer(simplify(reduction[2] - reduction[1]));
    };
    if (update.target != last->target || update.value->tree_size > kLargestFoldedTree ||
        !std::ranges::all_of(checked_, is_kept) || repeats_a_reduction(update) ||
        std::ranges::any_of(collect(update.value, Op::Reduce), is_recurrence)) {
      return std::nullopt;
    }
    return Statement{update};
  }
  [[nodiscard]] Expr known(const Expr& expr) const { return substitute(expr, values_); }

  bool run(std::span<const Statement> statements) {
    return std::ranges::all_of(statements, [&](const Statement& statement) {
      if (const auto* definition = std::get_if<Definition>(&statement.node))
        return assign(load(definition->tensor, {}), known(definition->value));
      if (const auto* update = std::get_if<Update>(&statement.node))
        return values_.contains(update->target) && assign(update->target, known(update->value));
      const auto* loop = std::get_if<ForStatement>(&statement.node);
      return loop != nullptr && accumulate(*loop);
    });
  }

  bool assign(const Expr& variable, const Expr& value) {
    if (contains(value, Op::Checked)) checked_.push_back(value);
    values_[variable] = value;
    return value->tree_size <= kLargestFoldedTree;
  }

  bool accumulate(const ForStatement& loop) {
    has_looped_ = true;
    std::vector<Contribution> contributions;
    if (!gather(loop, {}, contributions)) return false;
    const auto is_independent = [&](const Contribution& own) {
      return std::ranges::all_of(contributions, [&](const Contribution& other) {
        return !reads(own.term, other.accumulator->buffer) && (&own == &other || own.accumulator != other.accumulator);
      });
    };
    return std::ranges::all_of(contributions, is_independent) &&
           std::ranges::all_of(contributions, [&](const Contribution& whole) { return combine(whole); });
  }

  bool combine(const Contribution& whole) {
    const Expr start = simplify(values_.at(whole.accumulator));
    const Expr total = known(whole.term);
    if (start == constant(start.type(), identity_of(whole.kind, start.type()))) return assign(whole.accumulator, total);
    // A sum starts from +0, and so would lose the sign of a start and terms that are all -0.
    const bool may_be_zero = start.op() != Op::Const || start == real_constant(start.type(), -0.0);
    if (whole.kind == ReduceKind::Sum && is_float(start.type()) && may_be_zero) return false;
    return assign(whole.accumulator, call(combiner_of(whole.kind), {start, total}));
  }

  /// Appends the contributions of a whole loop. `temporaries` are the `var`s defined since the outermost loop began.
  bool gather(const ForStatement& loop, ExprMap<Expr> temporaries, std::vector<Contribution>& contributions) const {
    const size_t first = contributions.size();
    const Expr begin = substitute(loop.begin, temporaries);
    const Expr end = substitute(loop.end, temporaries);
    for (const Statement& statement : loop.body) {
      if (const auto* definition = std::get_if<Definition>(&statement.node)) {
        const Expr value = substitute(definition->value, temporaries);
        if (contains(value, Op::Checked) || value->tree_size > kLargestFoldedTree) return false;
        temporaries[load(definition->tensor, {})] = value;
      } else if (const auto* update = std::get_if<Update>(&statement.node)) {
        if (!values_.contains(update->target)) return false;
        std::optional<Contribution> one = contribution_of(update->target, update->value);
        if (!one) return false;
        one->term = substitute(one->term, temporaries);
        contributions.push_back(std::move(*one));
      } else {
        const auto* inner = std::get_if<ForStatement>(&statement.node);
        if (inner == nullptr || !gather(*inner, temporaries, contributions)) return false;
      }
    }
    for (Contribution& part : std::span(contributions).subspan(first)) {
      // Each reduction binds an index of its own.
      const Var index = make_var(loop.index->name, ScalarType::I64, loop.index->range);
      part.term = reduce(part.kind, index, begin, end, substitute(part.term, {{loop.index, index}}));
    }
    return contributions.size() > first;
  }

  ExprMap<Expr> values_;
  std::vector<Expr> checked_;  // values whose subscripts must still be checked
  bool has_looped_ = false;
};

}  // namespace

std::optional<Statement> fold_accumulators(const Statements& body) { return Folder().fold(body); }

}  // namespace tw
