#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "expr/traverse.h"

namespace tw {

class AffineTranslator;

/// All of them hold. Each variable is also within its own range.
using Conditions = std::vector<Expr>;

/// Answers questions about indices with isl. A condition that is not affine is taken to hold, so an answer may include
/// points that never occur but leaves none out. Past its budget, a question refuses the step that asks it.
class IndexSolver {
 public:
  IndexSolver();
  ~IndexSolver();
  IndexSolver(const IndexSolver&) = delete;
  IndexSolver& operator=(const IndexSolver&) = delete;

  /// The first values of `indices`, in their order, at which the conditions may hold.
  std::optional<ExprMap<Expr>> first_point(const Conditions& conditions, const std::vector<Var>& indices);
  /// No value of `expr` is higher.
  int64_t highest_value(const Conditions& conditions, const Expr& expr);
  /// Every value that `expr` may take, lowest first; none if there are over `most`.
  std::vector<int64_t> values_of(const Conditions& conditions, const Expr& expr, size_t most);

 private:
  /// Calls `question` with a translator that has its whole budget.
  template <typename Question>
  auto ask(const Question& question);

  std::unique_ptr<AffineTranslator> translator_;  // made at the first question, which most steps never ask
};

[[noreturn]] void refuse_past_budget();

}  // namespace tw
