#pragma once

#include <array>
#include <optional>

#include "expr/traverse.h"
#include "program/isl_handle.h"

namespace tw {

/// Turns expressions into isl's functions and sets. Every index is a parameter to isl, which then lines up the spaces
/// of operands by itself.
class AffineTranslator {
 public:
  /// An integer expression that is piecewise affine in the indices and never wraps.
  struct Affine {
    isl::Function function;
    double magnitude = 0;  // no value is larger, of either sign
  };

  /// Where a condition is true and where it is false. The two overlap where it depends on data.
  struct Outcomes {
    isl::Set when_true;
    isl::Set when_false;
    bool is_exact = true;
  };

  /// What to assume of a condition that depends on no data but is not affine. A proof must hold whichever way it turns
  /// out, and a counterexample must not count on either.
  enum class Goal : uint8_t { Proof, Counterexample };

  explicit AffineTranslator(uint64_t budget) : context_(isl::make_context(budget)) {}

  [[nodiscard]] isl_ctx* context() const { return context_.get(); }
  [[nodiscard]] bool is_exhausted() const { return isl::Number(number(0)).get() == nullptr; }
  [[nodiscard]] isl_val* number(int64_t value) const;
  [[nodiscard]] isl::Set everywhere() const;
  [[nodiscard]] isl::Set nowhere() const;
  [[nodiscard]] isl::Function fixed(int64_t value) const;
  /// The parameter that stands for an index.
  [[nodiscard]] isl::Name name_of(const Var& index) const;
  [[nodiscard]] isl::Function variable(const Var& index) const;

  std::optional<Affine> affine(const Expr& expr);
  Outcomes outcomes(const Expr& condition, Goal goal = Goal::Proof);
  /// Where `index` is in [begin, end).
  isl::Set points(const Var& index, const Expr& begin, const Expr& end, Goal goal = Goal::Proof);
  /// Whether `expr` has a load, or an index whose bounds, as `points` saw them, depend on data.
  [[nodiscard]] bool depends_on_data(const Expr& expr) const;

 private:
  [[nodiscard]] isl::Set unknown(const Expr& expr, Goal goal) const;
  std::optional<Affine> choice(const Expr& condition, const std::optional<Affine>& a, const std::optional<Affine>& b);
  std::optional<Affine> arithmetic(const Expr& expr);
  [[nodiscard]] std::optional<Affine> with_constant(Op op, const Affine& a, int64_t b) const;
  [[nodiscard]] Affine scaled(const Affine& a, int64_t factor) const;
  [[nodiscard]] Affine quotient(const Affine& a, int64_t divisor) const;
  [[nodiscard]] Affine remainder(const Affine& a, int64_t divisor) const;
  std::optional<Outcomes> logic(const Expr& condition, Goal goal);
  std::optional<Outcomes> comparison(const Expr& condition);

  isl::Context context_;  // first, so that it outlives its objects
  ExprMap<std::optional<Affine>> functions_;
  std::array<ExprMap<Outcomes>, 2> conditions_;  // for each Goal
  ExprSet loaded_indices_;
};

}  // namespace tw
