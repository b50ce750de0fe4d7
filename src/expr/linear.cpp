#include "expr/linear.h"

#include <algorithm>
#include <tuple>

#include "expr/traverse.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A larger sum is one atom, which bounds the walk over shared subexpressions.
constexpr int64_t kLargestExpandedTree = 2000;

auto order_of(const Expr& atom) { return std::tuple(atom->newest_var, atom.op(), atom->tree_size, atom->fingerprint); }

void add_atom(LinearForm& form, const Expr& atom, int64_t coefficient) {
  const auto place = std::ranges::lower_bound(form.terms, order_of(atom), {},
                                              [](const LinearForm::Term& term) { return order_of(term.atom); });
  if (place == form.terms.end() || place->atom != atom) {
    if (coefficient != 0) form.terms.insert(place, {.atom = atom, .coefficient = coefficient});
    return;
  }
  place->coefficient = wrapping_add(place->coefficient, coefficient);
  if (place->coefficient == 0) form.terms.erase(place);
}

}  // namespace

void LinearForm::add(const Expr& expr, int64_t factor) {
  const Op op = expr->tree_size <= kLargestExpandedTree ? expr.op() : Op::Var;
  if (op == Op::Const) {
    constant = wrapping_add(constant, wrapping_mul(expr->value.integer, factor));
  } else if (op == Op::Add || op == Op::Sub) {
    add(expr[0], factor);
    add(expr[1], op == Op::Add ? factor : wrapping_mul(factor, -1));
  } else if (op == Op::Neg) {
    add(expr[0], wrapping_mul(factor, -1));
  } else if (op == Op::Mul && expr[1].op() == Op::Const) {
    add(expr[0], wrapping_mul(factor, expr[1]->value.integer));
  } else if (op == Op::Mul && expr[0].op() == Op::Const) {
    add(expr[1], wrapping_mul(factor, expr[0]->value.integer));
  } else {
    add_atom(*this, expr, factor);
  }
}

void LinearForm::add(const LinearForm& other, int64_t factor) {
  for (const Term& term : other.terms) add_atom(*this, term.atom, wrapping_mul(term.coefficient, factor));
  constant = wrapping_add(constant, wrapping_mul(other.constant, factor));
}

int64_t LinearForm::coefficient_of(const Expr& atom) const {
  const auto found = std::ranges::find(terms, atom, &Term::atom);
  return found == terms.end() ? 0 : found->coefficient;
}

LinearForm linear_form(const Expr& expr) {
  LinearForm form;
  form.add(expr);
  return form;
}

Expr to_expr(const LinearForm& form) {
  const auto is_negative = [](int64_t value) { return value < 0 && value != INT64_MIN; };
  const auto scaled = [](const Expr& atom, int64_t factor) { return factor == 1 ? atom : atom * factor; };
  Expr sum;
  for (const auto& [atom, coefficient] : form.terms) {
    if (!sum) {
      sum = coefficient == -1 ? call(Op::Neg, {atom}) : scaled(atom, coefficient);
    } else {
      sum = is_negative(coefficient) ? sum - scaled(atom, -coefficient) : sum + scaled(atom, coefficient);
    }
  }
  if (!sum) return index_constant(form.constant);
  if (form.constant == 0) return sum;
  return is_negative(form.constant) ? sum - -form.constant : sum + form.constant;
}

std::optional<int64_t> stride_in(const Expr& expr, const Var& var) {
  int64_t stride = 0;
  for (const auto& [atom, coefficient] : linear_form(expr).terms) {
    if (atom == var) {
      stride = coefficient;
    } else if (uses(atom, var)) {
      return std::nullopt;
    }
  }
  return stride;
}

}  // namespace tw
