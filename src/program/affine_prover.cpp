#include "program/affine_prover.h"

#include <isl/aff.h>
#include <isl/ast_build.h>
#include <isl/ctx.h>
#include <isl/id.h>
#include <isl/ilp.h>
#include <isl/set.h>
#include <isl/val.h>

#include <algorithm>
#include <map>
#include <optional>

#include "program/affine_translator.h"
#include "program/isl_expression.h"

namespace tw {
namespace {

using isl::Function;
using isl::Name;
using isl::Number;
using isl::Set;

// In isl's operations, for one subscript: a hundred times what a padded convolution needs.
constexpr unsigned long kBudget = 100'000;
// After this many subscripts have run out of budget, the rest are left to checks at run time.
constexpr int kMostExhaustedBudgets = 4;

}  // namespace

class AffineProver::Session : AffineTranslator {
 public:
  Session() : AffineTranslator(kBudget) {}

  Verdict decide(const Domain& domain, const Expr& access, size_t dimension, std::span<const Var> open_sizes) {
    isl_ctx_reset_operations(context());
    const std::optional<Affine> subscript = affine(access[dimension]);
    const std::optional<Affine> extent = affine(access->buffer->shape[dimension]);
    if (!subscript || !extent) return {};
    const Set outside = below(subscript->function, fixed(0)) | at_most(extent->function, subscript->function);
    if (isl_set_is_empty((points(domain, Goal::Proof) & outside).get()) == isl_bool_true) {
      return {.kind = Verdict::Kind::InRange};
    }
    if (depends_on_data(access[dimension])) return {};
    const Set failing = points(domain, Goal::Counterexample) & outside;
    if (isl_set_is_empty(failing.get()) != isl_bool_false) return {};
    if (open_sizes.empty()) return counterexample(failing, access, subscript->function);
    return refuse_sizes(sizes_in(failing, open_sizes), points(domain, Goal::Proof), outside, open_sizes);
  }

  [[nodiscard]] bool has_failed() const { return isl_ctx_last_error(context()) != isl_error_none; }

 private:
  Set points(const Domain& domain, Goal goal) {
    if (const auto found = domains_.find({&domain, goal}); found != domains_.end()) return found->second;
    Set result = domain.parents.empty() ? everywhere() : points(*domain.parents[0], goal);
    for (size_t i = 1; i < domain.parents.size(); ++i) result = result | points(*domain.parents[i], goal);
    if (const auto* range = std::get_if<Domain::Range>(&domain.limit))
      result = result & AffineTranslator::points(range->index, range->begin, range->end, goal);
    if (const auto* guard = std::get_if<Domain::Guard>(&domain.limit)) {
      const Outcomes sides = outcomes(guard->condition, goal);
      result = result & (guard->holds ? sides.when_true : sides.when_false);
    }
    return domains_[{&domain, goal}] = result;
  }

  /// The values of the open sizes for which `set` has a point.
  [[nodiscard]] Set sizes_in(Set set, std::span<const Var> sizes) const {
    for (int position = isl_set_dim(set.get(), isl_dim_param); position-- > 0;) {
      const Name name(isl_set_get_dim_id(set.get(), isl_dim_param, static_cast<unsigned>(position)));
      if (!size_named(name, sizes)) set = isl::make(isl_set_project_out, set, isl_dim_param, position, 1);
    }
    return isl::make(isl_set_coalesce, isl::make(isl_set_compute_divs, set));
  }

  [[nodiscard]] Var size_named(const Name& name, std::span<const Var> sizes) const {
    const auto size = std::ranges::find_if(sizes, [&](const Var& var) { return name_of(var).get() == name.get(); });
    return size == sizes.end() ? Var() : *size;
  }

  Verdict refuse_sizes(const Set& refused, const Set& reached, const Set& outside, std::span<const Var> sizes) {
    Set possible = everywhere();
    for (const Var& size : sizes)
      possible = possible & AffineTranslator::points(size, index_constant(0), index_constant(size->range.highest + 1));
    const auto test =
        isl::make(isl_ast_build_expr_from_set, isl::make(isl_ast_build_from_context, possible).get(), refused);
    if (test.get() == nullptr) return {};
    Expr condition;
    try {
      condition = isl::condition_of(test, [&](const Name& name) { return size_named(name, sizes); });
    } catch (const Error&) {
      return {};  // its numbers are too large, or the budget is spent
    }
    // A condition whose arithmetic might wrap is of no use.
    if (!outcomes(condition).is_exact) return {};
    const bool is_rest_in_range = isl_set_is_empty(((reached & outside) - refused).get()) == isl_bool_true;
    return {.kind = is_rest_in_range ? Verdict::Kind::InRange : Verdict::Kind::Undecided,
            .failing_sizes = condition,
            .always_fails = isl_set_is_empty((reached - refused).get()) == isl_bool_true};
  }

  /// Narrows `failing` to the lowest value that `function` takes on it, and returns that value.
  int64_t fix_lowest(Set& failing, const Function& function) const {
    const Name name(isl_id_alloc(context(), "lowest", nullptr));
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
    isl_ctx_reset_operations(context());
    Verdict verdict{.kind = Verdict::Kind::OutOfRange};
    for (const Var& index : free_vars(access)) {
      if (!depends_on_data(index)) verdict.indices.emplace_back(index, fix_lowest(failing, variable(index)));
    }
    verdict.value = fix_lowest(failing, subscript);
    return verdict;
  }

  std::map<std::pair<const Domain*, Goal>, Set> domains_;
};

AffineProver::AffineProver() = default;
AffineProver::~AffineProver() = default;

Verdict AffineProver::decide(const Domain& domain, const Expr& access, size_t dimension,
                             std::span<const Var> open_sizes) {
  if (exhausted_budgets_ >= kMostExhaustedBudgets || contains(access[dimension], Op::Load)) return {};
  if (!session_) session_ = std::make_unique<Session>();
  Verdict verdict = session_->decide(domain, access, dimension, open_sizes);
  if (!session_->has_failed()) return verdict;
  // What the session remembers is incomplete now.
  session_.reset();
  ++exhausted_budgets_;
  return {};
}

}  // namespace tw
