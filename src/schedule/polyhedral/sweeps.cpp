#include <isl/aff.h>
#include <isl/ilp.h>
#include <isl/map.h>
#include <isl/set.h>

#include <algorithm>

#include "expr/linear.h"
#include "schedule/polyhedral/row_search.h"

namespace tw::polyhedral {
namespace {

using isl::make;

constexpr int64_t kSteepestSkew = 8;

/// A subscript of each target, counted from the last, plus a multiple of the time.
Row skewed_subscripts(const Row& time, size_t from_last, int64_t skew) {
  Row row = time;
  for (auto& [statement, form] : row) {
    const std::vector<Expr>& subscripts = statement->op->target->operands;
    const LinearForm subscript =
        from_last < subscripts.size() ? linear_form(subscripts[subscripts.size() - 1 - from_last]) : LinearForm{};
    form.constant = 0;
    for (size_t i = 0; i < form.coefficients.size(); ++i)
      form.coefficients[i] = form.coefficients[i] * skew + subscript.coefficient_of(statement->dimensions[i].index);
  }
  return row;
}

int64_t least_distance(const Nest& nest, const Dependence& dependence, const Row& row) {
  const auto turns = [&](size_t position) {
    const Part& part = nest.parts[position];
    return make(isl_map_from_pw_aff, function_of(row.at(part.statement), part));
  };
  const isl::Map pairs = make(isl_map_apply_range, make(isl_map_apply_domain, dependence.pairs, turns(dependence.from)),
                              turns(dependence.to));
  return isl::integer(make(isl_set_dim_min_val, make(isl_map_deltas, pairs), 0));
}

/// Delays each statement until no dependence runs backwards, by Bellman and Ford's method. Nothing if a cycle always
/// does.
std::optional<Row> shifted(const Nest& nest, Row row) {
  std::vector<std::pair<const Dependence*, int64_t>> distances;
  for (const Dependence& dependence : nest.dependences) {
    if (!dependence.commutes) distances.emplace_back(&dependence, least_distance(nest, dependence, row));
  }
  for (size_t round = 0; round <= row.size(); ++round) {
    bool is_settled = true;
    for (const auto& [dependence, distance] : distances) {
      const int64_t needed = row.at(nest.parts[dependence->from].statement).constant - distance;
      int64_t& delay = row.at(nest.parts[dependence->to].statement).constant;
      is_settled = is_settled && delay >= needed;
      delay = std::max(delay, needed);
    }
    if (is_settled) return row;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Row> skew_sweeps(const Nest& nest, const Row& time) {
  size_t rank = 0;
  for (const Part& part : nest.parts) {
    const Statement& statement = *part.statement;
    rank = std::max(rank, std::min(statement.op->target->operands.size(), statement.dimensions.size() - 1));
  }
  std::vector<Row> rows = {time};
  for (size_t from_last = rank; from_last-- > 0;) {
    std::optional<Row> row = shifted(nest, skewed_subscripts(time, from_last, kSteepestSkew));
    for (int64_t skew = 0; row && skew < kSteepestSkew; ++skew) {
      if (std::optional<Row> gentler = shifted(nest, skewed_subscripts(time, from_last, skew))) {
        row = std::move(gentler);
        break;
      }
    }
    if (row) rows.push_back(std::move(*row));
  }
  return rows;
}

}  // namespace tw::polyhedral
