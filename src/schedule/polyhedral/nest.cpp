#include "schedule/polyhedral/nest.h"

#include <isl/aff.h>
#include <isl/constraint.h>
#include <isl/ilp.h>
#include <isl/local_space.h>
#include <isl/map.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

#include <algorithm>

namespace tw::polyhedral {
namespace {

using isl::make;

/// Which parts must wait for which, directly or not.
std::vector<std::vector<bool>> find_paths(size_t count, const std::vector<Dependence>& dependences) {
  std::vector<std::vector<bool>> reaches(count, std::vector<bool>(count));
  for (const Dependence& dependence : dependences) {
    if (!dependence.commutes) reaches[dependence.from][dependence.to] = true;
  }
  for (size_t via = 0; via < count; ++via) {
    for (std::vector<bool>& from : reaches) {
      for (size_t to = 0; from[via] && to < count; ++to) from[to] = from[to] || reaches[via][to];
    }
  }
  return reaches;
}

/// One operation can combine the terms of an element only along axes that do not move its target.
void order_scattered_terms(const Statement& statement, Conflicts& conflicts) {
  isl::Map combined = conflicts.commuting;
  for (size_t dimension = 0; dimension < statement.dimensions.size(); ++dimension) {
    if (!reduces(statement, dimension)) combined = agreeing(combined, dimension);
  }
  conflicts.ordered = conflicts.ordered | make(isl_map_subtract, conflicts.commuting, combined);
  conflicts.commuting = combined;
}

/// Intersecting unions multiplies their pieces, most of them empty, and isl keeps those until it is told otherwise.
isl::Map between(const isl::Map& pairs, const isl::Set& from, const isl::Set& to) {
  const auto pruned = [](const isl::Map& map) {
    return isl_map_n_basic_map(map.get()) > 1 ? make(isl_map_coalesce, map) : map;
  };
  return pruned(make(isl_map_intersect_range, pruned(make(isl_map_intersect_domain, pairs, from)), to));
}

isl::Map compared(isl_map* (*relation)(isl_pw_aff*, isl_pw_aff*), const Nest& nest, const Dependence& dependence,
                  const Row& row) {
  const Part& from = nest.parts[dependence.from];
  const Part& to = nest.parts[dependence.to];
  return dependence.pairs &
         make(relation, function_of(row.at(from.statement), from), function_of(row.at(to.statement), to));
}

isl::Space space_of(const Part& part) {
  return make(isl_space_drop_all_params, make(isl_set_get_space, part.instances.get()));
}

}  // namespace

Nest whole_nest(const Model& model, std::vector<Buffer> locals) {
  Nest nest{.locals = std::move(locals), .context = model.context()};
  for (const Statement& statement : model.statements()) {
    if (!isl::is_empty(statement.instances))
      nest.parts.push_back({.statement = &statement,
                            .instances = statement.instances,
                            .tile = make(isl_set_universe, make(isl_set_get_space, statement.instances.get()))});
  }
  for (size_t from = 0; from < nest.parts.size(); ++from) {
    for (size_t to = 0; to < nest.parts.size(); ++to) {
      const Statement& a = *nest.parts[from].statement;
      const Statement& b = *nest.parts[to].statement;
      if (to < from && common_depth(a, b) == 0) continue;
      std::vector<Buffer> written = {a.op->target->buffer};
      if (b.op->target->buffer != written[0]) written.push_back(b.op->target->buffer);
      for (const Buffer& buffer : written) {
        if (!touches(a, buffer) || !touches(b, buffer)) continue;
        Conflicts conflicts = Model::conflicts(a, b, buffer);
        if (from == to) order_scattered_terms(a, conflicts);
        if (!isl::is_empty(conflicts.ordered)) nest.dependences.push_back({from, to, buffer, false, conflicts.ordered});
        if (!isl::is_empty(conflicts.commuting))
          nest.dependences.push_back({from, to, buffer, true, conflicts.commuting});
      }
    }
  }
  return nest;
}

Nest reselect(const Nest& nest, const std::vector<Selection>& selections) {
  Nest result{.locals = nest.locals, .context = nest.context};
  std::vector<std::vector<size_t>> heirs(nest.parts.size());
  std::vector<isl::Set> filters;
  for (const Selection& selection : selections) {
    if (isl::is_empty(selection.part.instances)) continue;
    heirs[selection.source].push_back(result.parts.size());
    result.parts.push_back(selection.part);
    const isl::Set& before = nest.parts[selection.source].instances;
    const isl::Set& after = selection.part.instances;
    if (selection.filter) {
      filters.push_back(*selection.filter);
    } else {
      filters.push_back(before.get() == after.get() ? make(isl_set_universe, space_of(selection.part)) : after);
    }
  }
  for (const Dependence& dependence : nest.dependences) {
    for (const size_t from : heirs[dependence.from]) {
      for (const size_t to : heirs[dependence.to]) {
        const isl::Map pairs = between(dependence.pairs, filters[from], filters[to]);
        if (!isl::is_empty(pairs))
          result.dependences.push_back({from, to, dependence.buffer, dependence.commutes, pairs});
      }
    }
  }
  return result;
}

Nest subnest(const Nest& nest, const std::vector<size_t>& members) {
  Nest result{.locals = nest.locals, .context = nest.context};
  std::vector<std::optional<size_t>> places(nest.parts.size());
  for (size_t source = 0; source < nest.parts.size(); ++source) {
    const Part& part = nest.parts[source];
    if (std::ranges::count(members, source) > 0) {
      places[source] = result.parts.size();
      result.parts.push_back(part);
    } else {
      std::erase_if(result.locals, [&](const Buffer& local) { return touches(*part.statement, local); });
    }
  }
  for (Dependence dependence : nest.dependences) {
    if (!places[dependence.from] || !places[dependence.to]) continue;
    dependence.from = *places[dependence.from];
    dependence.to = *places[dependence.to];
    result.dependences.push_back(std::move(dependence));
  }
  return result;
}

std::vector<std::vector<size_t>> find_components(size_t part_count, const std::vector<Dependence>& dependences) {
  const std::vector<std::vector<bool>> reaches = find_paths(part_count, dependences);
  std::vector<size_t> waiting(part_count);
  for (size_t part = 0; part < part_count; ++part) waiting[part] = part;
  std::vector<std::vector<size_t>> components;
  while (!waiting.empty()) {
    const size_t first = *std::ranges::find_if(waiting, [&](size_t part) {
      return std::ranges::none_of(waiting, [&](size_t other) { return reaches[other][part] && !reaches[part][other]; });
    });
    const auto is_member = [&](size_t part) { return part == first || (reaches[first][part] && reaches[part][first]); };
    std::ranges::copy_if(waiting, std::back_inserter(components.emplace_back()), is_member);
    std::erase_if(waiting, is_member);
  }
  return components;
}

size_t count_cyclic(size_t part_count, const std::vector<Dependence>& dependences) {
  const std::vector<std::vector<bool>> reaches = find_paths(part_count, dependences);
  size_t count = 0;
  for (size_t part = 0; part < part_count; ++part) count += reaches[part][part] ? 1 : 0;
  return count;
}

bool is_free(const Nest& nest) {
  return nest.parts.size() == 1 && std::ranges::all_of(nest.dependences, &Dependence::commutes);
}

Form unit_form(const Statement& statement, size_t dimension) {
  Form form{.coefficients = std::vector<int64_t>(statement.dimensions.size())};
  form.coefficients[dimension] = 1;
  return form;
}

isl::Function function_of(const Form& form, const Part& part) {
  const isl::Space space = space_of(part);
  if (space.get() == nullptr) isl::fail_budget();
  const auto number = [&](int64_t value) { return isl_val_int_from_si(isl_space_get_ctx(space.get()), value); };
  auto sum = make(isl_aff_val_on_domain, isl_local_space_from_space(space.copy()), number(form.constant));
  for (size_t dimension = 0; dimension < form.coefficients.size(); ++dimension) {
    if (form.coefficients[dimension] != 0)
      sum = make(isl_aff_set_coefficient_val, sum, isl_dim_in, dimension, number(form.coefficients[dimension]));
  }
  return make(isl_pw_aff_from_aff, sum);
}

isl::Function on_instances(const isl::Function& value, const Part& part) {
  return make(isl_pw_aff_insert_domain, value, space_of(part));
}

isl::Function coordinate(const Part& part, size_t dimension) {
  return function_of(unit_form(*part.statement, dimension), part);
}

Direction direction_of(const Nest& nest, const Dependence& dependence, const Row& row) {
  return {.forward = !isl::is_empty(compared(isl_pw_aff_lt_map, nest, dependence, row)),
          .backward = !isl::is_empty(compared(isl_pw_aff_gt_map, nest, dependence, row))};
}

std::vector<Dependence> within_turns(const Nest& nest, const Row& row) {
  std::vector<Dependence> left;
  for (Dependence dependence : nest.dependences) {
    dependence.pairs = compared(isl_pw_aff_eq_map, nest, dependence, row);
    if (!isl::is_empty(dependence.pairs)) left.push_back(std::move(dependence));
  }
  return left;
}

int64_t span_of(const Part& part, const Form& form) {
  const isl::Set values = make(isl_set_remove_divs,
                               make(isl_set_apply, part.instances, make(isl_map_from_pw_aff, function_of(form, part))));
  const isl::Set distances = make(isl_map_deltas, make(isl_map_from_domain_and_range, values, values));
  return isl::integer(make(isl_set_dim_max_val, distances, 0)) + 1;
}

std::vector<int64_t> spans_of(const Part& part) {
  std::vector<int64_t> spans(part.statement->dimensions.size());
  for (size_t dimension = 0; dimension < spans.size(); ++dimension)
    spans[dimension] = span_of(part, unit_form(*part.statement, dimension));
  return spans;
}

Interval range_of(const isl::Set& set, size_t dimension) {
  return {.lowest = isl::integer(make(isl_set_dim_min_val, set, dimension)),
          .highest = isl::integer(make(isl_set_dim_max_val, set, dimension))};
}

std::vector<bool> find_coupled(const Part& part) {
  std::vector<bool> coupled(part.statement->dimensions.size());
  const isl::Set shape =
      make(isl_set_remove_redundancies, make(isl_set_detect_equalities, make(isl_set_remove_divs, part.instances)));
  for (const auto& piece : pieces_of(shape)) {
    for (const auto& constraint : constraints_of(piece)) {
      std::vector<size_t> involved;
      for (unsigned dimension = 0; dimension < coupled.size(); ++dimension) {
        if (isl::truth(isl_constraint_involves_dims(constraint.get(), isl_dim_set, dimension, 1)))
          involved.push_back(dimension);
      }
      if (involved.size() < 2 || isl::truth(isl_constraint_is_equality(constraint.get()))) continue;
      for (const size_t dimension : involved) coupled[dimension] = true;
    }
  }
  return coupled;
}

bool is_rectangular(const Part& part) { return std::ranges::count(find_coupled(part), true) == 0; }

TileOp as_operation(const Part& part, const std::vector<int64_t>& spans) {
  const Statement& statement = *part.statement;
  TileOp op = *statement.op;
  for (size_t dimension = 0; dimension < spans.size(); ++dimension) {
    if (spans[dimension] == 1) continue;
    op.axes.push_back(make_axis("", index_constant(spans[dimension]),
                                reduces(statement, dimension) ? AxisKind::Reduce : AxisKind::Parallel));
    op.axes.back().index = statement.dimensions[dimension].index;
  }
  if (statement.accumulation) {
    op.value = statement.accumulation->term;
    op.reduction = plain_reduction(statement.accumulation->kind, op.value.type());
  }
  return op;
}

bool reduces(const Statement& statement, size_t dimension) {
  return statement.accumulation && !uses(statement.op->target, statement.dimensions[dimension].index);
}

bool touches(const Statement& statement, const Buffer& buffer) {
  return std::ranges::any_of(statement.accesses,
                             [&](const Access& access) { return access.element->buffer == buffer; });
}

std::vector<isl::Handle<isl_basic_set>> pieces_of(const isl::Set& set) {
  const std::unique_ptr<isl_basic_set_list, decltype(&isl_basic_set_list_free)> list(
      isl_set_get_basic_set_list(set.get()), isl_basic_set_list_free);
  std::vector<isl::Handle<isl_basic_set>> pieces(isl::count(isl_basic_set_list_size(list.get())));
  for (size_t i = 0; i < pieces.size(); ++i) pieces[i] = make(isl_basic_set_list_get_at, list.get(), i);
  return pieces;
}

std::vector<isl::Handle<isl_constraint>> constraints_of(const isl::Handle<isl_basic_set>& piece) {
  const std::unique_ptr<isl_constraint_list, decltype(&isl_constraint_list_free)> list(
      isl_basic_set_get_constraint_list(piece.get()), isl_constraint_list_free);
  std::vector<isl::Handle<isl_constraint>> constraints(isl::count(isl_constraint_list_size(list.get())));
  for (size_t i = 0; i < constraints.size(); ++i) constraints[i] = make(isl_constraint_list_get_at, list.get(), i);
  return constraints;
}

}  // namespace tw::polyhedral
