#include "program/affine_prover.h"

#include <isl/aff.h>
#include <isl/ctx.h>
#include <isl/id.h>
#include <isl/ilp.h>
#include <isl/options.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <optional>

#include "expr/interval.h"
#include "expr/traverse.h"

namespace tw {
namespace {

// In isl's operations, for one subscript: a hundred times what a padded convolution needs.
constexpr unsigned long kBudget = 100'000;
// After this many subscripts have run out of budget, the rest are left to checks at run time.
constexpr int kMostExhaustedBudgets = 4;
// Arithmetic whose values stay below this cannot wrap in `i64`.
constexpr double kSafeMagnitude = 0x1p62;

/// Owns an isl object. Null stands for an exhausted budget, and isl passes it on through every call.
template <typename Object, Object* (*Copy)(Object*), Object* (*Free)(Object*)>
class Handle {
 public:
  explicit Handle(Object* object = nullptr) : object_(object) {}
  Handle(const Handle& other) : object_(other.copy()) {}
  Handle& operator=(Handle other) {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Handle() { Free(object_); }

  [[nodiscard]] Object* get() const { return object_; }
  [[nodiscard]] Object* copy() const { return Copy(object_); }

 private:
  Object* object_;
};

// Every index is a parameter to isl, which then lines up the spaces of operands by itself.
using Set = Handle<isl_set, isl_set_copy, isl_set_free>;
using Function = Handle<isl_pw_aff, isl_pw_aff_copy, isl_pw_aff_free>;
using Number = Handle<isl_val, isl_val_copy, isl_val_free>;
using Name = Handle<isl_id, isl_id_copy, isl_id_free>;

Set operator&(const Set& a, const Set& b) { return Set(isl_set_intersect(a.copy(), b.copy())); }
Set operator|(const Set& a, const Set& b) { return Set(isl_set_coalesce(isl_set_union(a.copy(), b.copy()))); }
Set below(const Function& a, const Function& b) { return Set(isl_pw_aff_lt_set(a.copy(), b.copy())); }
Set at_most(const Function& a, const Function& b) { return Set(isl_pw_aff_le_set(a.copy(), b.copy())); }
Set same(const Function& a, const Function& b) { return Set(isl_pw_aff_eq_set(a.copy(), b.copy())); }

/// An integer expression that is piecewise affine in the indices and never wraps.
struct Affine {
  Function function;
  double magnitude = 0;  // no value is larger, of either sign
};

/// Where a condition is true and where it is false. The two overlap where it depends on data.
struct Outcomes {
  Set when_true;
  Set when_false;
  bool is_exact = true;
};

/// What to assume of a condition that depends on no data but is not affine. A proof must hold whichever way it turns
/// out, and a counterexample must not count on either.
enum class Goal : uint8_t { Proof, Counterexample };

std::optional<int64_t> only_value(const Expr& expr) {
  return expr->range.lowest == expr->range.highest ? std::optional(expr->range.lowest) : std::nullopt;
}

double magnitude_of(int64_t value) { return std::fabs(static_cast<double>(value)); }

bool may_wrap(const Expr& expr, double magnitude) {
  if (expr.type() == ScalarType::I64) return magnitude > kSafeMagnitude;
  const Interval whole = range_of(expr.type());
  return expr->range.lowest == whole.lowest && expr->range.highest == whole.highest;
}

}  // namespace

class AffineProver::Session {
 public:
  Session() : context_(isl_ctx_alloc(), isl_ctx_free) {
    isl_options_set_on_error(context_.get(), ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(context_.get(), kBudget);
  }

  Verdict decide(const Domain& domain, const Expr& access, size_t dimension) {
    isl_ctx_reset_operations(context_.get());
    const std::optional<Affine> subscript = affine(access[dimension]);
    if (!subscript) return {};
    const Function extent = fixed(access->buffer->shape[dimension]->value.integer);
    const Set outside = below(subscript->function, fixed(0)) | at_most(extent, subscript->function);
    if (isl_set_is_empty((points(domain, Goal::Proof) & outside).get()) == isl_bool_true) {
      return {.kind = Verdict::Kind::InRange};
    }
    if (depends_on_data(access[dimension])) return {};
    const Set failing = points(domain, Goal::Counterexample) & outside;
    if (isl_set_is_empty(failing.get()) != isl_bool_false) return {};
    return counterexample(failing, access, subscript->function);
  }

  [[nodiscard]] bool has_failed() const { return isl_ctx_last_error(context_.get()) != isl_error_none; }

 private:
  [[nodiscard]] isl_val* number(int64_t value) const { return isl_val_int_from_si(context_.get(), value); }
  [[nodiscard]] Set everywhere() const { return Set(isl_set_universe(isl_space_params_alloc(context_.get(), 0))); }
  [[nodiscard]] Set nowhere() const { return Set(isl_set_empty(isl_space_params_alloc(context_.get(), 0))); }

  [[nodiscard]] Function fixed(int64_t value) const {
    return Function(isl_pw_aff_val_on_domain(everywhere().copy(), number(value)));
  }

  [[nodiscard]] Name name_of(const Var& index) const {
    return Name(isl_id_alloc(context_.get(), std::to_string(index->newest_var).c_str(), nullptr));
  }

  [[nodiscard]] Function variable(const Var& index) const {
    return Function(isl_pw_aff_param_on_domain_id(everywhere().copy(), name_of(index).copy()));
  }

  [[nodiscard]] bool depends_on_data(const Expr& expr) const {
    return contains(expr, Op::Load) ||
           std::ranges::any_of(collect(expr, Op::Var), [&](const Var& var) { return loaded_indices_.contains(var); });
  }

  [[nodiscard]] Set unknown(const Expr& expr, Goal goal) const {
    return goal == Goal::Proof || depends_on_data(expr) ? everywhere() : nowhere();
  }

  std::optional<Affine> affine(const Expr& expr) {
    if (is_float(expr.type()) || expr.type() == ScalarType::U64) return std::nullopt;
    if (const auto value = only_value(expr)) return Affine{fixed(*value), magnitude_of(*value)};
    if (contains(expr, Op::Load) || contains(expr, Op::Reduce)) return std::nullopt;
    if (expr.op() == Op::Var) {
      return Affine{variable(expr), std::max(magnitude_of(expr->range.lowest), magnitude_of(expr->range.highest))};
    }
    if (const auto found = functions_.find(expr); found != functions_.end()) return found->second;
    std::optional<Affine> result;
    if (expr.type() == ScalarType::Bool) {
      result = choice(expr, Affine{fixed(1), 1}, Affine{fixed(0), 0});
    } else {
      result = expr.op() == Op::Select ? choice(expr[0], affine(expr[1]), affine(expr[2])) : arithmetic(expr);
      if (result && may_wrap(expr, result->magnitude)) result.reset();
    }
    return functions_[expr] = result;
  }

  std::optional<Affine> choice(const Expr& condition, const std::optional<Affine>& a, const std::optional<Affine>& b) {
    if (!a || !b) return std::nullopt;
    const Outcomes sides = outcomes(condition, Goal::Proof);
    if (!sides.is_exact) return std::nullopt;
    return Affine{
        Function(isl_pw_aff_union_add(isl_pw_aff_intersect_params(a->function.copy(), sides.when_true.copy()),
                                      isl_pw_aff_intersect_params(b->function.copy(), sides.when_false.copy()))),
        std::max(a->magnitude, b->magnitude)};
  }

  std::optional<Affine> arithmetic(const Expr& expr) {
    std::optional<Affine> a = affine(expr[0]);
    const std::optional<Affine> b = affine(expr->operands.back());
    if (!a || !b) return std::nullopt;
    const auto binary = [&](auto operation, double magnitude) {
      return Affine{Function(operation(a->function.copy(), b->function.copy())), magnitude};
    };
    switch (expr.op()) {
      case Op::Cast: return a;
      case Op::Neg: return scaled(*a, -1);
      case Op::Not: return Affine{Function(isl_pw_aff_sub(fixed(-1).copy(), a->function.copy())), a->magnitude + 1};
      case Op::Abs:
        return Affine{Function(isl_pw_aff_max(a->function.copy(), isl_pw_aff_neg(a->function.copy()))), a->magnitude};
      case Op::Add: return binary(isl_pw_aff_add, a->magnitude + b->magnitude);
      case Op::Sub: return binary(isl_pw_aff_sub, a->magnitude + b->magnitude);
      case Op::Min: return binary(isl_pw_aff_min, std::max(a->magnitude, b->magnitude));
      case Op::Max: return binary(isl_pw_aff_max, std::max(a->magnitude, b->magnitude));
      default: break;
    }
    if (const auto right = only_value(expr->operands.back())) return with_constant(expr.op(), *a, *right);
    const auto left = only_value(expr[0]);
    return left && (expr.op() == Op::Mul || expr.op() == Op::And) ? with_constant(expr.op(), *b, *left) : std::nullopt;
  }

  [[nodiscard]] std::optional<Affine> with_constant(Op op, const Affine& a, int64_t b) const {
    const bool is_shift = b >= 0 && b < 63;
    const bool is_mask = b >= 0 && b < INT64_MAX && std::has_single_bit(static_cast<uint64_t>(b + 1));
    if (op == Op::Mul) return scaled(a, b);
    if (op == Op::FloorDiv) return quotient(a, b);
    if (op == Op::Mod) return remainder(a, b);
    if (op == Op::Shl && is_shift) return scaled(a, int64_t{1} << b);
    if (op == Op::Shr && is_shift) return quotient(a, int64_t{1} << b);
    if (op == Op::And && is_mask) return remainder(a, b + 1);
    return std::nullopt;
  }

  [[nodiscard]] Affine scaled(const Affine& a, int64_t factor) const {
    return {Function(isl_pw_aff_scale_val(a.function.copy(), number(factor))), a.magnitude * magnitude_of(factor)};
  }

  [[nodiscard]] Affine quotient(const Affine& a, int64_t divisor) const {
    if (divisor == 0) return {fixed(0), 0};
    isl_pw_aff* exact = isl_pw_aff_scale_down_val(scaled(a, divisor < 0 ? -1 : 1).function.copy(),  //
                                                  isl_val_abs(number(divisor)));
    return {Function(isl_pw_aff_floor(exact)), a.magnitude / magnitude_of(divisor) + 1};
  }

  [[nodiscard]] Affine remainder(const Affine& a, int64_t divisor) const {
    if (divisor == 0) return {fixed(0), 0};
    const Affine multiple = scaled(quotient(a, divisor), divisor);
    return {Function(isl_pw_aff_sub(a.function.copy(), multiple.function.copy())), magnitude_of(divisor)};
  }

  Outcomes outcomes(const Expr& condition, Goal goal) {
    if (const auto value = only_value(condition)) {
      return *value != 0 ? Outcomes{everywhere(), nowhere()} : Outcomes{nowhere(), everywhere()};
    }
    ExprMap<Outcomes>& known = conditions_.at(static_cast<size_t>(goal));
    if (const auto found = known.find(condition); found != known.end()) return found->second;
    const bool is_logic = !condition->operands.empty() && condition[0].type() == ScalarType::Bool;
    std::optional<Outcomes> result = is_logic ? logic(condition, goal) : comparison(condition);
    if (!result) result = Outcomes{unknown(condition, goal), unknown(condition, goal), false};
    return known[condition] = *result;
  }

  std::optional<Outcomes> logic(const Expr& condition, Goal goal) {
    const auto operand = [&](size_t i) { return outcomes(condition[i], goal); };
    const auto opposite = [](const Outcomes& a) { return Outcomes{a.when_false, a.when_true, a.is_exact}; };
    const auto conjunction = [](const Outcomes& a, const Outcomes& b) {
      return Outcomes{a.when_true & b.when_true, a.when_false | b.when_false, a.is_exact && b.is_exact};
    };
    const auto choose = [](const Outcomes& test, const Outcomes& a, const Outcomes& b) {
      return Outcomes{(test.when_true & a.when_true) | (test.when_false & b.when_true),
                      (test.when_true & a.when_false) | (test.when_false & b.when_false),
                      test.is_exact && a.is_exact && b.is_exact};
    };
    switch (condition.op()) {
      case Op::Not: return opposite(operand(0));
      case Op::And: return conjunction(operand(0), operand(1));
      case Op::Or: return opposite(conjunction(opposite(operand(0)), opposite(operand(1))));
      case Op::Select: return choose(operand(0), operand(1), operand(2));
      case Op::Eq: return choose(operand(0), operand(1), opposite(operand(1)));
      case Op::Xor:
      case Op::Ne: return choose(operand(0), opposite(operand(1)), operand(1));
      default: return comparison(condition);
    }
  }

  std::optional<Outcomes> comparison(const Expr& condition) {
    // A cast to `bool` compares with 0.
    const bool is_cast = condition.op() == Op::Cast;
    if (!is_cast && !is_comparison(condition.op())) return std::nullopt;
    const std::optional<Affine> left = affine(condition[0]);
    const std::optional<Affine> right = affine(is_cast ? index_constant(0) : condition[1]);
    if (!left || !right) return std::nullopt;
    const Function& a = left->function;
    const Function& b = right->function;
    if (condition.op() == Op::Lt) return Outcomes{below(a, b), at_most(b, a)};
    if (condition.op() == Op::Le) return Outcomes{at_most(a, b), below(b, a)};
    const Set apart = below(a, b) | below(b, a);
    return condition.op() == Op::Eq ? Outcomes{same(a, b), apart} : Outcomes{apart, same(a, b)};
  }

  Set points(const Domain::Range& range, Goal goal) {
    if (depends_on_data(range.begin) || depends_on_data(range.end)) loaded_indices_.insert(range.index);
    const Function index = variable(range.index);
    const std::optional<Affine> begin = affine(range.begin);
    const std::optional<Affine> end = affine(range.end);
    return at_most(fixed(range.index->range.lowest), index) & at_most(index, fixed(range.index->range.highest)) &
           (begin ? at_most(begin->function, index) : unknown(range.begin, goal)) &
           (end ? below(index, end->function) : unknown(range.end, goal));
  }

  Set points(const Domain& domain, Goal goal) {
    if (const auto found = domains_.find({&domain, goal}); found != domains_.end()) return found->second;
    Set result = domain.parents.empty() ? everywhere() : points(*domain.parents[0], goal);
    for (size_t i = 1; i < domain.parents.size(); ++i) result = result | points(*domain.parents[i], goal);
    if (const auto* range = std::get_if<Domain::Range>(&domain.limit)) result = result & points(*range, goal);
    if (const auto* guard = std::get_if<Domain::Guard>(&domain.limit)) {
      const Outcomes sides = outcomes(guard->condition, goal);
      result = result & (guard->holds ? sides.when_true : sides.when_false);
    }
    return domains_[{&domain, goal}] = result;
  }

  /// Narrows `failing` to the lowest value that `function` takes on it, and returns that value.
  int64_t fix_lowest(Set& failing, const Function& function) const {
    const Name name(isl_id_alloc(context_.get(), "lowest", nullptr));
    const Function value(isl_pw_aff_param_on_domain_id(everywhere().copy(), name.copy()));
    const Set graph = failing & same(value, function);
    const int position = isl_set_find_dim_by_id(graph.get(), isl_dim_param, name.get());
    const auto count = static_cast<unsigned>(std::max(isl_set_dim(graph.get(), isl_dim_param), 0));
    isl_set* lifted = isl_set_move_dims(isl_set_from_params(graph.copy()), isl_dim_set, 0, isl_dim_param, 0, count);
    const Number lowest(isl_set_dim_min_val(lifted, position));
    const int64_t result = isl_val_get_num_si(lowest.get());
    failing = failing & same(function, fixed(result));
    return result;
  }

  [[nodiscard]] Verdict counterexample(Set failing, const Expr& access, const Function& subscript) const {
    // The failure is certain by now, so finding where it lies gets a budget of its own.
    isl_ctx_reset_operations(context_.get());
    Verdict verdict{.kind = Verdict::Kind::OutOfRange};
    for (const Var& index : free_vars(access)) {
      if (!loaded_indices_.contains(index)) verdict.indices.emplace_back(index, fix_lowest(failing, variable(index)));
    }
    verdict.value = fix_lowest(failing, subscript);
    return verdict;
  }

  std::unique_ptr<isl_ctx, void (*)(isl_ctx*)> context_;  // first, so that it outlives its objects
  ExprMap<std::optional<Affine>> functions_;
  std::array<ExprMap<Outcomes>, 2> conditions_;  // for each Goal
  std::map<std::pair<const Domain*, Goal>, Set> domains_;
  ExprSet loaded_indices_;  // those whose bounds depend on data
};

AffineProver::AffineProver() = default;
AffineProver::~AffineProver() = default;

Verdict AffineProver::decide(const Domain& domain, const Expr& access, size_t dimension) {
  if (exhausted_budgets_ >= kMostExhaustedBudgets || contains(access[dimension], Op::Load)) return {};
  if (!session_) session_ = std::make_unique<Session>();
  Verdict verdict = session_->decide(domain, access, dimension);
  if (!session_->has_failed()) return verdict;
  // What the session remembers is incomplete now.
  session_.reset();
  ++exhausted_budgets_;
  return {};
}

}  // namespace tw
