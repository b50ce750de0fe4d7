#include "schedule/analysis/index_solver.h"

#include <isl/aff.h>
#include <isl/ctx.h>
#include <isl/id.h>
#include <isl/ilp.h>
#include <isl/set.h>

#include <algorithm>

#include "program/affine_translator.h"

namespace tw {
namespace {

/// In isl's operations, for one question.
constexpr uint64_t kQuestionBudget = 2'000'000;
/// An index with a loaded bound has no lowest value worth showing.
constexpr int64_t kLowestShownValue = -(int64_t{1} << 30);

/// Where the conditions may hold, and the variables of `others` are in range too.
isl::Set points_of(AffineTranslator& translator, const Conditions& conditions, std::vector<Expr> others) {
  others.insert(others.end(), conditions.begin(), conditions.end());
  isl::Set points = translator.everywhere();
  ExprSet seen;
  for (const Expr& root : others) {
    for (const Var& var : collect(root, Op::Var)) {
      if (!seen.insert(var).second) continue;
      const isl::Function value = translator.variable(var);
      points = points & at_most(translator.fixed(var->range.lowest), value) &
               at_most(value, translator.fixed(var->range.highest));
    }
  }
  for (const Expr& condition : conditions) points = points & translator.outcomes(condition).when_true;
  return points;
}

/// `points` is not empty.
int64_t lowest_on(const AffineTranslator& translator, const isl::Set& points, const isl::Function& function) {
  const Var result = make_var("lowest");
  const isl::Set graph = points & same(translator.variable(result), function);
  const int position = isl_set_find_dim_by_id(graph.get(), isl_dim_param, translator.name_of(result).get());
  const unsigned count = isl::count(isl_set_dim(graph.get(), isl_dim_param));
  isl_set* lifted = isl_set_move_dims(isl_set_from_params(graph.copy()), isl_dim_set, 0, isl_dim_param, 0, count);
  return isl::integer(isl::Number(isl_set_dim_min_val(lifted, position)));
}

std::optional<ExprMap<Expr>> first_point_on(AffineTranslator& translator, isl::Set points,
                                            const std::vector<Var>& indices) {
  if (is_empty(points)) return std::nullopt;
  ExprMap<Expr> point;
  for (const Var& index : indices) {
    const isl::Function value = translator.variable(index);
    if (index->range.lowest < kLowestShownValue) {
      const isl::Set natural = points & at_most(translator.fixed(0), value);
      if (!is_empty(natural)) points = natural;
    }
    const int64_t lowest = lowest_on(translator, points, value);
    points = points & same(value, translator.fixed(lowest));
    point[index] = index_constant(lowest);
  }
  return point;
}

}  // namespace

IndexSolver::IndexSolver() = default;
IndexSolver::~IndexSolver() = default;

template <typename Question>
auto IndexSolver::ask(const Question& question) {
  if (!translator_) translator_ = std::make_unique<AffineTranslator>(kQuestionBudget);
  isl_ctx_reset_operations(translator_->context());
  try {
    return question(*translator_);
  } catch (const Error& error) {
    if (error.diagnostic().code != Code::Limit) throw;
    refuse_past_budget();
  }
}

std::optional<ExprMap<Expr>> IndexSolver::first_point(const Conditions& conditions, const std::vector<Var>& indices) {
  return ask([&](AffineTranslator& translator) {
    return first_point_on(translator, points_of(translator, conditions, indices), indices);
  });
}

int64_t IndexSolver::highest_value(const Conditions& conditions, const Expr& expr) {
  if (as_integer(expr)) return expr->range.highest;
  return ask([&](AffineTranslator& translator) {
    const auto affine = translator.affine(expr);
    const isl::Set points = points_of(translator, conditions, {expr});
    if (!affine || is_empty(points)) return expr->range.highest;
    return -lowest_on(translator, points, translator.fixed(0) - affine->function);
  });
}

std::vector<int64_t> IndexSolver::values_of(const Conditions& conditions, const Expr& expr, size_t most) {
  if (const std::optional<int64_t> value = as_integer(expr)) return {*value};
  return ask([&](AffineTranslator& translator) -> std::vector<int64_t> {
    const auto affine = translator.affine(expr);
    if (!affine) return {};
    std::vector<int64_t> values;
    for (isl::Set rest = points_of(translator, conditions, {expr}); !is_empty(rest);) {
      if (values.size() == most) return {};
      values.push_back(lowest_on(translator, rest, affine->function));
      rest = rest & below(translator.fixed(values.back()), affine->function);
    }
    return values;
  });
}

void refuse_past_budget() {
  fail(Code::Schedule, "the loops are too intricate for this step to be checked", {},
       "move it before the steps that split, fuse or skew them, or leave it out");
}

}  // namespace tw
