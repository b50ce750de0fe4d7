#include "expr/traverse.h"

#include <algorithm>

#include "expr/open_size.h"

namespace tw {
namespace {

/// Walking a tree of this size twice where it shares a part costs less than remembering where the walk has been.
constexpr int64_t kLargestPlainTree = 100;

template <typename Enter, typename Leave>
void walk_tree(const Expr& expr, const Enter& enter, const Leave& leave) {
  if (!enter(expr)) return;
  for (const Expr& operand : expr->operands) walk_tree(operand, enter, leave);
  leave(expr);
}

/// Walks the distinct subexpressions that `enter` accepts, operands first.
template <typename Enter, typename Leave>
void walk(const Expr& expr, ExprSet& seen, const Enter& enter, const Leave& leave) {
  if (!enter(expr) || !seen.insert(expr).second) return;
  for (const Expr& operand : expr->operands) walk(operand, seen, enter, leave);
  leave(expr);
}

/// The same, but it may come to a subexpression more than once.
template <typename Enter>
void search(const Expr& root, const Enter& enter) {
  const auto leave = [](const Expr&) {};
  if (root->tree_size <= kLargestPlainTree) {
    walk_tree(root, enter, leave);
  } else {
    ExprSet seen;
    walk(root, seen, enter, leave);
  }
}

/// Remembers nodes by address, so that equal loads keep their own places in the source.
template <typename Before, typename After>
Expr rebuild(const Expr& expr, std::unordered_map<const ExprNode*, Expr>& done, const Before& before,
             const After& after) {
  if (Expr replacement = before(expr)) return replacement;
  if (const auto found = done.find(expr.node()); found != done.end()) return found->second;
  std::vector<Expr> operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) operands.push_back(rebuild(operand, done, before, after));
  return done[expr.node()] = after(with_operands(expr, std::move(operands)));
}

bool always_evaluates(const Expr& expr, const Expr& part, ExprMap<bool>& known) {
  if (expr->depth <= part->depth || expr.op() == Op::Reduce) return expr == part;
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  const auto evaluates = [&](const Expr& operand) { return always_evaluates(operand, part, known); };
  const bool result = expr.op() == Op::Select ? evaluates(expr[0]) || (evaluates(expr[1]) && evaluates(expr[2]))
                                              : std::ranges::any_of(expr->operands, evaluates);
  return known[expr] = result;
}

}  // namespace

void visit(const Expr& root, const std::function<void(const Expr&)>& action) {
  ExprSet seen;
  walk(root, seen, [](const Expr&) { return true; }, action);
}

Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<const ExprNode*, Expr> done;
  return rebuild(root, done, [](const Expr&) { return Expr(); }, rule);
}

Expr substitute(const Expr& root, const ExprMap<Expr>& replacements) {
  std::unordered_map<const ExprNode*, Expr> done;
  const auto replace = [&](const Expr& expr) {
    if (const auto found = replacements.find(expr); found != replacements.end()) return found->second;
    return expr->operands.empty() ? expr : Expr();
  };
  return rebuild(root, done, replace, [](const Expr& expr) { return expr; });
}

std::vector<Expr> collect(const Expr& root, Op op) {
  std::vector<Expr> found;
  const auto enter = [&](const Expr& expr) { return contains(expr, op); };
  if (root->tree_size <= kLargestPlainTree) {
    walk_tree(root, enter, [&](const Expr& expr) {
      if (expr.op() == op && std::ranges::find(found, expr) == found.end()) found.push_back(expr);
    });
    return found;
  }
  ExprSet seen;
  walk(root, seen, enter, [&](const Expr& expr) {
    if (expr.op() == op) found.push_back(expr);
  });
  return found;
}

std::vector<Var> free_vars(const Expr& root) {
  std::vector<Var> vars = collect(root, Op::Var);
  std::erase_if(vars, is_open_size);
  for (const Expr& reduction : collect(root, Op::Reduce)) std::erase(vars, reduction[0]);
  std::ranges::sort(vars, {}, [](const Var& var) { return var->newest_var; });
  return vars;
}

bool uses(const Expr& root, const Var& var) {
  bool found = false;
  search(root, [&](const Expr& expr) {
    found = found || expr->newest_var == var->newest_var;
    return !found && expr->newest_var > var->newest_var;
  });
  return found;
}

bool reads(const Expr& root, const Buffer& buffer) {
  bool found = false;
  search(root, [&](const Expr& expr) {
    if (found || !contains(expr, Op::Load)) return false;
    found = expr.op() == Op::Load && expr->buffer == buffer;
    return true;
  });
  return found;
}

bool always_evaluates(const Expr& root, const Expr& part) {
  ExprMap<bool> known;
  return always_evaluates(root, part, known);
}

}  // namespace tw
