#include "schedule/polyhedral/row_search.h"

#include <fmt/format.h>
#include <isl/aff.h>
#include <isl/constraint.h>
#include <isl/ctx.h>
#include <isl/map.h>
#include <isl/schedule.h>
#include <isl/schedule_node.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/union_map.h>
#include <isl/union_set.h>

#include <algorithm>
#include <cstdlib>
#include <set>

namespace tw::polyhedral {
namespace {

using isl::make;

/// A budget does not bound the time of an integer program, whose numbers may grow at each step, so only small problems
/// are tried, and briefly. Stencils and factorisations need half of each limit.
constexpr uint64_t kSearchBudget = 12'000;
constexpr size_t kMostConstraints = 220;
constexpr size_t kMostSizes = 8;
constexpr uint64_t kReadingBudget = 1'000'000;
constexpr int kSteepestSkew = 8;
/// A larger constant is taken for a size, or a small multiple of one, give or take this much.
constexpr int64_t kLargestOffset = 12;
/// Where no constant is larger than that, the sizes are among the small ones.
constexpr int64_t kLargestOffsetOfTinyNest = 4;
constexpr int64_t kLargestMultiple = 3;

/// A nest in isl's notation, with symbols for its sizes. With numbers in their place, isl's integer programs grow huge
/// coefficients and take seconds, and it finds rows such as `1000 * i + j`. The nest's own parameters are left out,
/// which only adds dependences, so that no row depends on them.
class Problem {
 public:
  explicit Problem(const Nest& nest) : nest_(nest) {
    add_all(nest);
    if (!sizes_.empty()) return;
    largest_offset_ = kLargestOffsetOfTinyNest;
    instances_.clear();
    dependences_.clear();
    add_all(nest);
  }

  [[nodiscard]] bool is_small() const {
    return sizes_.size() <= kMostSizes &&
           static_cast<size_t>(std::ranges::count(dependences(), '=')) <= kMostConstraints;
  }
  [[nodiscard]] std::string instances() const { return joined(instances_); }
  [[nodiscard]] std::string dependences() const { return joined(dependences_); }
  [[nodiscard]] int64_t size(std::string_view symbol) const {
    return sizes_.at(std::stoul(std::string(symbol.substr(1))));
  }

  [[nodiscard]] std::string name_of(const Part& part) const {
    return fmt::format("S{}", std::ranges::find(nest_.parts, part.statement, &Part::statement) - nest_.parts.begin());
  }

 private:
  void add_all(const Nest& nest) {
    for (const Part& part : nest.parts) add(instances_, tuple(part, 0), part.instances);
    for (const Dependence& dependence : nest.dependences) {
      if (dependence.commutes) continue;
      const Part& from = nest.parts[dependence.from];
      add(dependences_, tuple(from, 0) + " -> " + tuple(nest.parts[dependence.to], from.statement->dimensions.size()),
          make(isl_set_flatten, make(isl_map_wrap, dependence.pairs)));
    }
  }

  static std::string symbols(char letter, size_t first, size_t count) {
    std::vector<std::string> names(count);
    for (size_t i = 0; i < count; ++i) names[i] = fmt::format("{}{}", letter, first + i);
    return fmt::format("[{}]", fmt::join(names, ", "));
  }

  [[nodiscard]] std::string tuple(const Part& part, size_t first) const {
    return name_of(part) + symbols('x', first, part.statement->dimensions.size());
  }

  [[nodiscard]] std::string joined(const std::set<std::string>& pieces) const {
    return fmt::format("{} -> {{ {} }}", symbols('n', 0, sizes_.size()), fmt::join(pieces, "; "));
  }

  void add(std::set<std::string>& pieces, const std::string& head, const isl::Set& set) {
    const isl::Set shadow =
        make(isl_set_coalesce, make(isl_set_remove_divs, make(isl_set_project_out_all_params, set)));
    for (const auto& piece : pieces_of(shadow)) {
      std::string text = head + " : 0 = 0";
      for (const auto& constraint : constraints_of(piece)) {
        text += " and " + constant(isl::integer(make(isl_constraint_get_constant_val, constraint.get())));
        for (unsigned i = 0; i < isl::count(isl_constraint_dim(constraint.get(), isl_dim_set)); ++i) {
          const int64_t factor =
              isl::integer(make(isl_constraint_get_coefficient_val, constraint.get(), isl_dim_set, i));
          if (factor != 0) text += fmt::format(" {:+}x{}", factor, i);
        }
        text += isl::truth(isl_constraint_is_equality(constraint.get())) ? " = 0" : " >= 0";
      }
      pieces.insert(text);
    }
  }

  std::string constant(int64_t value) {
    if (std::abs(value) <= largest_offset_) return std::to_string(value);
    for (int64_t count = 1; count <= kLargestMultiple; ++count) {
      const int64_t multiple = value < 0 ? -count : count;
      for (size_t i = 0; i < sizes_.size(); ++i) {
        const int64_t offset = value - multiple * sizes_[i];
        if (std::abs(offset) <= largest_offset_) return fmt::format("{} {:+}n{}", offset, multiple, i);
      }
    }
    sizes_.push_back(std::abs(value));
    return constant(value);
  }

  const Nest& nest_;
  int64_t largest_offset_ = kLargestOffset;
  std::vector<int64_t> sizes_;
  std::set<std::string> instances_;
  std::set<std::string> dependences_;
};

std::optional<Form> form_of(const isl::Function& function, const Problem& problem) {
  if (isl_pw_aff_isa_aff(function.get()) != isl_bool_true) return std::nullopt;
  const auto sum = make(isl_pw_aff_as_aff, function);
  if (isl_aff_dim(sum.get(), isl_dim_div) != 0) return std::nullopt;
  const auto factor = [&](isl_dim_type kind, size_t i) {
    return isl::integer(make(isl_aff_get_coefficient_val, sum.get(), kind, i));
  };
  Form form{.coefficients = std::vector<int64_t>(isl::count(isl_aff_dim(sum.get(), isl_dim_in))),
            .constant = isl::integer(make(isl_aff_get_constant_val, sum.get()))};
  for (size_t i = 0; i < form.coefficients.size(); ++i) form.coefficients[i] = factor(isl_dim_in, i);
  for (unsigned i = 0; i < isl::count(isl_aff_dim(sum.get(), isl_dim_param)); ++i)
    form.constant += factor(isl_dim_param, i) * problem.size(isl_aff_get_dim_name(sum.get(), isl_dim_param, i));
  return form;
}

isl::Handle<isl_schedule> solve(const Problem& problem, isl_ctx* context) {
  isl_options_set_schedule_max_coefficient(context, kSteepestSkew);
  isl_options_set_schedule_whole_component(context, 1);
  isl_options_set_schedule_treat_coalescing(context, 0);
  isl_schedule_constraints* constraints =
      isl_schedule_constraints_on_domain(isl_union_set_read_from_str(context, problem.instances().c_str()));
  constraints = isl_schedule_constraints_set_validity(
      constraints, isl_union_map_read_from_str(context, problem.dependences().c_str()));
  isl_ctx_reset_operations(context);
  isl_ctx_set_max_operations(context, kSearchBudget);
  auto schedule = make(isl_schedule_constraints_compute_schedule, constraints);
  isl_ctx_set_max_operations(context, kReadingBudget);
  return schedule;
}

}  // namespace

std::vector<Row> search_rows(const Nest& nest) {
  const Problem problem(nest);
  if (!problem.is_small()) return {};
  const isl::Context context = isl::make_context(kReadingBudget);
  const auto schedule = solve(problem, context.get());
  const auto node = make(isl_schedule_node_child, make(isl_schedule_get_root, schedule.get()), 0);
  if (isl_schedule_node_get_type(node.get()) != isl_schedule_node_band) return {};
  const std::unique_ptr<isl_multi_union_pw_aff, decltype(&isl_multi_union_pw_aff_free)> band(
      isl_schedule_node_band_get_partial_schedule(node.get()), isl_multi_union_pw_aff_free);
  std::vector<Row> rows(isl::count(isl_schedule_node_band_n_member(node.get())));
  for (const Part& part : nest.parts) {
    const isl::Space space =
        make(isl_space_set_tuple_name, make(isl_space_set_alloc, context.get(), 0, part.statement->dimensions.size()),
             isl_dim_set, problem.name_of(part).c_str());
    const std::unique_ptr<isl_multi_pw_aff, decltype(&isl_multi_pw_aff_free)> functions(
        isl_multi_union_pw_aff_extract_multi_pw_aff(band.get(), space.copy()), isl_multi_pw_aff_free);
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::optional<Form> form = form_of(make(isl_multi_pw_aff_get_at, functions.get(), i), problem);
      if (!form) return {};
      rows[i][part.statement] = *form;
    }
  }
  return rows;
}

}  // namespace tw::polyhedral
