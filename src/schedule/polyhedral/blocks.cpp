#include "schedule/polyhedral/blocks.h"

#include <isl/ilp.h>
#include <isl/map.h>
#include <isl/set.h>

#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"

namespace tw::polyhedral {
namespace {

using isl::make;

constexpr int64_t kMostRowsWithoutTerms = 2;

size_t count_long(const std::vector<int64_t>& spans) {
  return static_cast<size_t>(std::ranges::count_if(spans, [](int64_t span) { return span > 1; }));
}

/// All the points of the tile, for any term, but those past the ends of the statement's results.
isl::Set whole_tile(const Part& part) {
  const Statement& statement = *part.statement;
  const std::vector<bool> coupled = find_coupled({.statement = &statement, .instances = statement.instances});
  isl::Set results = part.tile;
  for (size_t dimension = 0; dimension < statement.dimensions.size(); ++dimension) {
    if (reduces(statement, dimension)) continue;
    // The first rows of a triangle may have no terms. A block without them would be one term deep, and a case apart.
    const isl::Number first = make(isl_set_dim_min_val, statement.instances, dimension);
    if (!coupled[dimension] || isl::integer(first) > kMostRowsWithoutTerms)
      results = make(isl_set_lower_bound_val, results, isl_dim_set, dimension, first);
    results = make(isl_set_upper_bound_val, results, isl_dim_set, dimension,
                   make(isl_set_dim_max_val, statement.instances, dimension));
  }
  return results;
}

/// The instances in `ready` whose terms are ready at all the points of `wanted`.
isl::Set ready_throughout(const Statement& statement, const isl::Set& ready, const isl::Set& wanted) {
  isl::Set unready = wanted - ready;
  for (size_t dimension = 0; dimension < statement.dimensions.size(); ++dimension) {
    if (!reduces(statement, dimension)) unready = make(isl_set_eliminate, unready, isl_dim_set, dimension, 1);
  }
  return ready - make(isl_set_coalesce, unready);
}

/// Whether no smaller blocks will be cut from it.
bool is_smallest(const Part& part) {
  const std::vector<int64_t> spans = spans_of(part);
  for (size_t dimension = 0; dimension < spans.size(); ++dimension) {
    if (!reduces(*part.statement, dimension) && spans[dimension] > kBlockGranule) return false;
  }
  return true;
}

/// The instances of a part that can run before all else in the tile, or after it.
isl::Set find_ready(const Nest& tile, size_t position, bool runs_first) {
  isl::Set ready = tile.parts[position].instances;
  for (const Dependence& dependence : tile.dependences) {
    if (!dependence.commutes && (runs_first ? dependence.to : dependence.from) == position)
      ready = ready - make(runs_first ? isl_map_range : isl_map_domain, dependence.pairs);
  }
  return ready;
}

std::optional<isl::Set> find_block(const Nest& tile, size_t position, size_t depth) {
  const Part& part = tile.parts[position];
  for (const bool runs_first : {true, false}) {
    Part block = part;
    block.instances = ready_throughout(*part.statement, find_ready(tile, position, runs_first), whole_tile(part));
    if (!isl::is_empty(block.instances) && count_long(spans_of(block)) == depth) return block.instances;
  }
  return std::nullopt;
}

/// The smallest tiles on a diagonal are triangles, and so hold no box. Most of their terms can still run first, with
/// the totals of each row in registers.
std::optional<isl::Set> find_triangular_block(const Nest& tile, size_t position, const isl::Set& rest) {
  Part part = tile.parts[position];
  part.instances = rest;
  if (isl::is_empty(rest) || !is_smallest(part) || std::ranges::max(spans_of(part)) <= 4 * kBlockGranule)
    return std::nullopt;
  part.instances =
      ready_throughout(*part.statement, find_ready(tile, position, true), tile.parts[position].instances) & rest;
  if (isl::is_empty(part.instances) || std::ranges::max(spans_of(part)) <= 2 * kBlockGranule) return std::nullopt;
  return part.instances;
}

/// One loop over the terms on both sides of a block would run idle across it.
std::vector<isl::Set> split_around(const Part& part, const isl::Set& block) {
  const isl::Set rest = part.instances - block;
  for (size_t dimension = part.statement->dimensions.size(); dimension-- > 0;) {
    if (!reduces(*part.statement, dimension)) continue;
    const isl::Map later = make(isl_map_order_lt, make(isl_map_from_domain_and_range, block, rest), isl_dim_in,
                                dimension, isl_dim_out, dimension);
    const isl::Set above = make(isl_set_coalesce, make(isl_map_range, later));
    const isl::Set below = rest - above;
    if (!isl::is_empty(make(isl_set_params, above) & make(isl_set_params, below))) return {below, above};
    break;
  }
  return {rest};
}

}  // namespace

bool is_blocked(const Nest& nest, const Band& band) {
  const Statement& main = *nest.parts[band.main].statement;
  size_t results = 0;
  for (size_t dimension = 0; dimension < band.spans.size(); ++dimension)
    results += band.spans[dimension] > 1 && !reduces(main, dimension) ? 1 : 0;
  const auto tiles_results = [](const BandRow& row) { return !row.sums; };
  return results > 0 && results < count_long(band.spans) &&
         static_cast<size_t>(std::ranges::count_if(band.rows, tiles_results)) >= results &&
         !is_rectangular(nest.parts[band.main]);
}

int64_t block_origin(const Statement& statement, const Form& form) {
  LinearForm turn{.constant = form.constant};
  for (size_t i = 0; i < form.coefficients.size(); ++i) turn.add(statement.dimensions[i].index, form.coefficients[i]);
  for (const Expr& subscript : statement.op->target->operands) {
    if (const auto lead = as_integer(simplify(to_expr(turn) - subscript))) return *lead;
    if (const auto sum = as_integer(simplify(to_expr(turn) + subscript))) return *sum + 1;
  }
  return 0;
}

Nest split_off_blocks(const Nest& tile) {
  std::vector<size_t> depths(tile.parts.size());
  std::ranges::transform(tile.parts, depths.begin(), [](const Part& part) { return count_long(spans_of(part)); });
  const size_t depth = std::ranges::max(depths);
  const bool recurs = count_cyclic(tile.parts.size(), tile.dependences) > 0;
  std::vector<Selection> selections;
  for (size_t position = 0; position < tile.parts.size(); ++position) {
    const Part& part = tile.parts[position];
    const auto add = [&](const isl::Set& instances, const std::string& suffix) {
      selections.push_back({position, {part.statement, instances, part.tile, suffix}});
    };
    const std::optional<isl::Set> block =
        part.statement->accumulation && depths[position] == depth ? find_block(tile, position, depth) : std::nullopt;
    if (block) add(*block, "_block");
    for (const isl::Set& rest : block ? split_around(part, *block) : std::vector{part.instances}) {
      const std::optional<isl::Set> triangle =
          block && recurs ? find_triangular_block(tile, position, rest) : std::nullopt;
      if (triangle) add(*triangle, "_triangle");
      add(triangle ? make(isl_set_coalesce, rest - *triangle) : rest, part.suffix);
    }
  }
  return reselect(tile, selections);
}

}  // namespace tw::polyhedral
