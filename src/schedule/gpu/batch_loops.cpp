#include <fmt/core.h>

#include <algorithm>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "schedule/gpu/thread_transforms.h"
#include "schedule/lookup.h"
#include "schedule/nest_transforms.h"
#include "support/integer.h"
#include "tile/loop_analysis.h"
#include "tile/rewrite_block.h"

namespace tw {
namespace {

constexpr int64_t kMostTurns = int64_t{1} << 60;

void check_free(const Place& place) {
  const TileStatement& statement = place.statement();
  const auto& loop = std::get<TileLoop>(statement.node);
  if (has_parallel_loop(statement) || loop.binding != Binding::None || loop.stages > 1) {
    refuse(fmt::format("'{}' is already shared out, or has a parallel loop inside", loop.name),
           "move this step before that one");
  }
  if (!has_static_bounds(loop) || buffers_written_by(statement).empty()) {
    refuse(fmt::format("the bounds of '{}' depend on data, or it does nothing", loop.name),
           "choose a loop whose bounds use sizes and outer indices alone");
  }
  require_independent_turns(place);
}

}  // namespace

const TileStatement* find_mergeable_loop(const TileLoop& loop) {
  if (loop.body.statements.size() != 1 || !loop.body.locals.empty()) return nullptr;
  const TileStatement& only = loop.body.statements.front();
  const auto* inner = std::get_if<TileLoop>(&only.node);
  return inner != nullptr && as_integer(inner->begin) && as_integer(inner->end) ? &only : nullptr;
}

void batch(TileProgram& program, const std::vector<std::string>& loop_names, int64_t size, const std::string& name) {
  std::vector<TileLoop*> nest;
  int64_t most_turns = 1;
  for (const std::string& loop_name : loop_names) {
    const Place place = find_loop(program, loop_name);
    if (!nest.empty() && find_mergeable_loop(*nest.back()) != &place.statement()) {
      refuse(fmt::format("'{}' is not the whole body of '{}', with constant bounds", loop_name, nest.back()->name),
             "name the loops outermost first, or leave the inner one out");
    }
    check_free(place);
    nest.push_back(&place.loop());
    most_turns =
        saturating_mul(most_turns, std::max<int64_t>((nest.back()->end - nest.back()->begin)->range.highest, 1));
  }
  if (most_turns > kMostTurns) refuse("the loops have over 2^60 turns", "name fewer of them");

  const Expr zero = index_constant(0);
  Expr turns = index_constant(1);
  for (const TileLoop* loop : nest) turns = simplify(turns * (loop->end - loop->begin));
  size = std::min(size, most_turns);
  TileLoop outer{
      .name = name, .begin = zero, .end = simplify(floor_div(turns + (size - 1), size)), .independent = true};
  outer.index = make_var(name, ScalarType::I64, index_range(zero, outer.end));
  TileLoop inner{.name = loop_names.front(),
                 .begin = zero,
                 .end = simplify(minimum(turns - outer.index * size, index_constant(size))),
                 .independent = true,
                 .body = std::move(nest.back()->body)};
  inner.index = make_var(inner.name, ScalarType::I64, index_range(zero, inner.end));

  ExprMap<Expr> indices;
  Expr rest = outer.index * size + inner.index;
  for (size_t depth = nest.size() - 1; depth > 0; --depth) {
    const int64_t count = std::max<int64_t>(*as_integer(simplify(nest[depth]->end - nest[depth]->begin)), 1);
    indices[nest[depth]->index] = floor_mod(rest, count) + nest[depth]->begin;
    rest = floor_div(rest, count);
  }
  indices[nest.front()->index] = rest + nest.front()->begin;
  substitute_in(inner.body, indices);
  if (size == 1) {
    outer.body = std::move(inner.body);
  } else {
    outer.body.statements.push_back({std::move(inner)});
  }
  *nest.front() = std::move(outer);
}

}  // namespace tw
