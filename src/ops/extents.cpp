#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "builder/internals.h"
#include "ops/shapes.h"

namespace tilewright::ops {
namespace {

using tw::builder::Formula;
using tw::builder::FormulaKind;

/// Coefficients, which wrap as sizes do, by the sorted names of their factors.
using Polynomial = std::map<std::vector<std::string>, uint64_t>;

constexpr int64_t kLargestComparedFormula = 4096;
constexpr size_t kMostTerms = 256;

Polynomial polynomial_of(const Formula& formula);

Polynomial as_one_factor(const Formula& formula) {
  std::string name =
      formula.name.empty() && formula.operands.empty() ? fmt::format("#{}", formula.serial) : formula.name;
  for (const auto& operand : formula.operands) {
    name += fmt::format("{} {}(", static_cast<int>(formula.kind), formula.symbol);
    for (const auto& [factors, coefficient] : polynomial_of(*operand))
      name += fmt::format("{} {};", coefficient, fmt::join(factors, " "));
    name += ')';
  }
  return {{{name}, 1}};
}

Polynomial polynomial_of(const Formula& formula) {
  if (const std::optional<int64_t> number = formula.integer())
    return *number == 0 ? Polynomial() : Polynomial{{{}, static_cast<uint64_t>(*number)}};
  const bool is_ring = formula.symbol == "+" || formula.symbol == "-" || formula.symbol == "*";
  if (formula.kind != FormulaKind::Binary || !is_ring) return as_one_factor(formula);
  const Polynomial left = polynomial_of(*formula.operands[0]);
  Polynomial result = formula.symbol == "*" ? Polynomial() : left;
  for (const auto& [factors, coefficient] : polynomial_of(*formula.operands[1])) {
    if (formula.symbol != "*") {
      result[factors] += formula.symbol == "+" ? coefficient : -coefficient;
      continue;
    }
    for (const auto& [others, factor] : left) {
      std::vector<std::string> all;
      std::ranges::merge(factors, others, std::back_inserter(all));
      result[all] += coefficient * factor;
    }
  }
  std::erase_if(result, [](const auto& term) { return term.second == 0; });
  return result.size() <= kMostTerms ? result : Polynomial{{{fmt::format("#{}", formula.serial)}, 1}};
}

}  // namespace

bool is_same(const Expr& a, const Expr& b) {
  const Formula& left = *BuilderInternals::of(a);
  const Formula& right = *BuilderInternals::of(b);
  if (tw::builder::is_same_extent(left, right)) return true;
  const auto is_comparable = [](const Formula& side) {
    return side.uses_sizes_alone && side.size <= kLargestComparedFormula;
  };
  return (!left.value || !right.value) && is_comparable(left) && is_comparable(right) &&
         polynomial_of(left) == polynomial_of(right);
}

}  // namespace tilewright::ops
