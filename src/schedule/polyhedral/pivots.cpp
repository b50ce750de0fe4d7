#include "schedule/polyhedral/pivots.h"

#include <isl/aff.h>
#include <isl/constraint.h>
#include <isl/map.h>
#include <isl/set.h>

#include <algorithm>

namespace tw::polyhedral {
namespace {

using isl::make;

/// Each triples the code.
constexpr size_t kMostPivots = 2;

struct Pivot {
  size_t dimension = 0;
  isl::Function excess;  // of the dimension over the pivot, or a multiple of that
};

std::optional<Pivot> find_pivot(const isl::Handle<isl_basic_set>& ends, const std::vector<int64_t>& spans) {
  for (size_t dimension = 0; dimension < spans.size(); ++dimension) {
    if (spans[dimension] == 1) continue;
    isl::Set values = make(isl_set_from_basic_set, ends);
    values = make(isl_set_eliminate, values, isl_dim_set, dimension + 1, spans.size() - dimension - 1);
    values = make(isl_set_remove_divs, make(isl_set_eliminate, values, isl_dim_set, 0, dimension));
    for (const auto& constraint : constraints_of(make(isl_basic_set_remove_divs, make(isl_set_affine_hull, values)))) {
      if (isl::truth(isl_constraint_involves_dims(constraint.get(), isl_dim_set, dimension, 1)))
        return Pivot{dimension, make(isl_pw_aff_from_aff, make(isl_constraint_get_aff, constraint.get()))};
    }
  }
  return std::nullopt;
}

std::vector<Pivot> find_pivots(const Nest& nest) {
  const std::vector<int64_t> spans = spans_of(nest.parts.front());
  std::vector<Pivot> pivots;
  for (const Dependence& dependence : nest.dependences) {
    if (dependence.commutes) continue;
    for (const auto& piece : pieces_of(make(isl_map_wrap, dependence.pairs))) {
      const auto pairs = make(isl_basic_set_unwrap, piece);
      std::optional<Pivot> pivot = find_pivot(make(isl_basic_map_domain, pairs), spans);
      if (!pivot) pivot = find_pivot(make(isl_basic_map_range, pairs), spans);
      if (!pivot) return {};
      if (std::ranges::count(pivots, pivot->dimension, &Pivot::dimension) == 0) pivots.push_back(std::move(*pivot));
    }
  }
  std::ranges::sort(pivots, {}, &Pivot::dimension);
  return pivots;
}

}  // namespace

std::optional<Nest> split_at_pivots(const Nest& nest) {
  if (nest.parts.size() != 1) return std::nullopt;
  const std::vector<Pivot> pivots = find_pivots(nest);
  if (pivots.empty() || pivots.size() > kMostPivots) return std::nullopt;
  std::vector<Selection> selections = {{.part = nest.parts.front()}};
  for (const Pivot& pivot : pivots) {
    for (const Selection& whole : std::exchange(selections, {})) {
      const isl::Function negated = make(isl_pw_aff_neg, pivot.excess);
      for (const isl::Set& side : {make(isl_pw_aff_pos_set, negated), make(isl_pw_aff_zero_set, negated),
                                   make(isl_pw_aff_pos_set, pivot.excess)}) {
        selections.push_back(whole);
        selections.back().part.instances = whole.part.instances & side;
      }
    }
  }
  Nest split = reselect(nest, selections);
  if (count_cyclic(split.parts.size(), split.dependences) > 0) return std::nullopt;
  return split;
}

}  // namespace tw::polyhedral
