#include "schedule/analysis/dependence.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "expr/print.h"
#include "expr/simplify.h"
#include "tile/loop_analysis.h"

namespace tw {
namespace {

/// Past this many pairs of touches, a step is refused rather than checked for minutes.
constexpr size_t kMostQuestions = 20000;

Expr without_checks(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) { return node.op() == Op::Checked ? node[0] : node; });
}

/// The buffers that the statements write and that outlive them.
std::unordered_set<Buffer> shared_targets(std::span<const TileStatement> statements) {
  std::unordered_set<Buffer> targets;
  for (const TileStatement& root : statements) targets.merge(buffers_written_by(root));
  for (const TileStatement& root : statements) {
    for_each_statement(root, [&](const TileStatement& statement) {
      for (const TileBlock* block : blocks_of(statement)) {
        for (const Buffer& local : block->locals) targets.erase(local);
      }
    });
  }
  return targets;
}

bool are_terms_of_one_op(const Touch& a, const Touch& b) {
  return a.writes && b.writes && a.op == b.op && accumulation_of(*a.op);
}

bool are_atomic(const Touch& a, const Touch& b) {
  return a.writes && b.writes && a.op->atomic && b.op->atomic && a.op->reduction->kind == b.op->reduction->kind;
}

Conditions conditions_of(const Touch& touch) {
  Conditions conditions = touch.guards;
  for (const IndexRange& range : touch.ranges) add_conditions(range, conditions);
  return conditions;
}

class DependenceSearch {
 public:
  DependenceSearch(const Place& place, const Hazard& hazard)
      : place_(place), hazard_(hazard), around_(conditions_at(place)) {}

  std::optional<std::string> run(const std::vector<Touch>& touches) {
    // A value that flows from a write to a read is the easiest conflict to understand.
    for (const auto& kinds : {std::pair(true, false), std::pair(true, true), std::pair(false, true)}) {
      for (const Touch& a : touches) {
        for (const Touch& b : touches) {
          if (std::pair(a.writes, b.writes) != kinds || a.access->buffer != b.access->buffer || are_atomic(a, b))
            continue;
          if (std::optional<std::string> words = examine(a, b)) return words;
        }
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<std::string> examine(const Touch& a, const Touch& b) {
    std::vector<Var> indices;
    indices.reserve(place_.loops.size() + a.ranges.size() + b.ranges.size());
    for (const TileLoop* loop : place_.loops) indices.push_back(loop->index);
    for (const IndexRange& range : a.ranges) indices.push_back(range.index);
    ExprMap<Expr> renamed;
    for (const IndexRange& range : b.ranges) indices.push_back(renamed[range.index] = twin_of(range.index));
    if (b.op != nullptr && b.op->reduction) renamed[b.op->reduction->total] = twin_of(b.op->reduction->total);
    const TouchPair pair(a, b, std::move(renamed));
    const Expr hazard = hazard_(pair);
    if (hazard->range.highest == 0) return std::nullopt;
    if (++questions_ > kMostQuestions) refuse_past_budget();

    Conditions conditions = around_;
    for (size_t dimension = 0; dimension < a.access->operands.size(); ++dimension) {
      conditions.push_back(without_checks(equal(a.access[dimension], pair.at_second(b.access[dimension]))));
    }
    std::ranges::copy(conditions_of(a), std::back_inserter(conditions));
    for (const Expr& condition : conditions_of(b)) conditions.push_back(pair.at_second(condition));
    conditions.push_back(hazard);
    const std::optional<ExprMap<Expr>> point = solver_.first_point(conditions, indices);
    return point ? std::optional(describe(pair, *point)) : std::nullopt;
  }

  /// One for each variable, so that the solver translates an expression once.
  Var twin_of(const Var& var) {
    Var& twin = twins_[var];
    if (!twin) twin = make_var(var->name, var.type(), var->range);
    return twin;
  }

  [[nodiscard]] std::string describe(const TouchPair& pair, const ExprMap<Expr>& point) const {
    std::array<std::string, 2> runs;
    std::array<std::string, 2> elements;
    std::array<std::string_view, 2> verbs;
    const bool are_terms = are_terms_of_one_op(pair.first(), pair.second());
    const bool adds = are_terms && accumulation_of(*pair.first().op)->kind == ReduceKind::Sum;
    for (size_t side = 0; side < 2; ++side) {
      const Touch& touch = side == 0 ? pair.first() : pair.second();
      const auto show = [&](const Expr& expr) {
        return to_string(substitute_and_simplify(without_checks(side == 0 ? expr : pair.at_second(expr)), point));
      };
      std::vector<const TileLoop*> loops(place_.loops.begin(), place_.loops.end());
      loops.insert(loops.end(), touch.loops.begin(), touch.loops.end());
      std::vector<std::string> values;
      for (const auto& [name, value] : source_indices(touch.op, loops)) values.push_back(name + "=" + show(value));
      const bool names_op = touch.op != nullptr && pair.first().op != pair.second().op;
      runs.at(side) = fmt::format("({}){}", fmt::join(values, ", "), names_op ? " of " + touch.op->name : "");
      elements.at(side) = show(touch.access);
      verbs.at(side) = touch.writes ? (adds ? "adds to" : "writes") : "reads";
    }
    if (elements[0] != elements[1]) {
      return fmt::format("iteration {} {} {}, which may be the {} that iteration {} {}", runs[0], verbs[0], elements[0],
                         elements[1], runs[1], verbs[1]);
    }
    if (verbs[0] == verbs[1]) {
      return fmt::format("iterations {} and {} both {} {}", runs[0], runs[1], adds ? "add to" : "write", elements[0]);
    }
    return fmt::format("iteration {} {} {}, which iteration {} {}", runs[0], verbs[0], elements[0], runs[1], verbs[1]);
  }

  const Place& place_;
  const Hazard& hazard_;
  Conditions around_;
  IndexSolver solver_;
  ExprMap<Var> twins_;
  size_t questions_ = 0;
};

/// Whether `low` comes before `high`, or `otherwise` where they are equal.
Expr precedes(const std::vector<Expr>& low, const std::vector<Expr>& high, Expr otherwise = bool_constant(false)) {
  for (size_t i = low.size(); i-- > 0;)
    otherwise = either(less(low[i], high[i]), both(equal(low[i], high[i]), otherwise));
  return otherwise;
}

std::vector<Expr> keys_at_second(const TouchPair& pair, std::vector<Expr> keys) {
  for (Expr& key : keys) key = pair.at_second(key);
  return keys;
}

}  // namespace

Expr TouchPair::rises(const std::vector<Expr>& keys) const { return precedes(keys, keys_at_second(*this, keys)); }

Expr TouchPair::falls(const std::vector<Expr>& keys) const { return precedes(keys_at_second(*this, keys), keys); }

Expr TouchPair::agrees(const std::vector<Expr>& keys) const {
  Expr condition = bool_constant(true);
  for (const Expr& key : keys) condition = both(condition, equal(key, at_second(key)));
  return condition;
}

Expr TouchPair::is_in_order() const {
  std::vector<Expr> keys;
  for (const TileLoop* loop : first_.loops) {
    if (std::ranges::count(second_.loops, loop) > 0) keys.push_back(loop->index);
  }
  if (first_.op != nullptr && first_.op == second_.op) {
    std::ranges::copy(ordered_indices(first_.op->axes), std::back_inserter(keys));
  }
  return precedes(keys, keys_at_second(*this, keys), bool_constant(first_.path < second_.path));
}

Expr TouchPair::needs_order() const {
  if (!are_terms_of_one_op(first_, second_)) return is_in_order();
  const std::optional<Reduction>& reduction = first_.op->reduction;
  if (!reduction) return bool_constant(false);
  const Expr finishes = reduction->finish == reduction->total ? bool_constant(false) : reduction->last;
  const Expr is_an_end =
      either(either(reduction->first, at_second(reduction->first)), either(finishes, at_second(finishes)));
  return both(is_in_order(), is_an_end);
}

std::optional<std::string> find_dependence(const Place& place, const Hazard& hazard, size_t count) {
  const std::span<const TileStatement> statements(&place.statement(), count);
  return DependenceSearch(place, hazard).run(touches_of(statements, shared_targets(statements)));
}

void require_no_dependence(const Place& place, const Hazard& hazard, const std::string& what, const std::string& hint,
                           size_t count) {
  if (const std::optional<std::string> words = find_dependence(place, hazard, count))
    refuse(what + ": " + *words, hint);
}

std::optional<std::string> find_carried_dependence(const Place& loop) {
  if (has_independent_turns(loop.statement())) return std::nullopt;
  return find_dependence(loop, [&](const TouchPair& pair) {
    // The loop's own bounds are read before its first turn.
    if (pair.first().loops.empty() || pair.second().loops.empty()) return bool_constant(false);
    return pair.rises({loop.loop().index});
  });
}

std::string independence_hint(const TileStatement& statement) {
  bool scatters = false;
  bool all_reduce = true;
  for_each_op(statement, [&](const TileOp& op) {
    scatters = scatters || contains(op.target, Op::Checked);
    all_reduce = all_reduce && op.reduction;
  });
  if (scatters) return "choose a level that is a plain subscript of the target, or on a GPU use `atomic` or `elect`";
  if (all_reduce) return "choose a level that is not reduced, or use `factor`, which reduces parts of one apart";
  return "choose a level along which these iterations do not differ, or `skew` and `reorder` until outer loops keep "
         "them apart";
}

Conditions conditions_at(const Place& place) {
  Conditions conditions = place.guards;
  for (const TileLoop* loop : place.loops) {
    add_conditions({.index = loop->index, .begin = loop->begin, .end = loop->end}, conditions);
  }
  return conditions;
}

std::vector<Expr> ordered_indices(const std::vector<Axis>& axes) {
  std::vector<Expr> indices;
  for (const Axis& axis : axes) {
    if (axis.kind == AxisKind::Ordered) indices.push_back(axis.index);
  }
  return indices;
}

}  // namespace tw
