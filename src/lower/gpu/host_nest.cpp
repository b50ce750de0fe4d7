#include "lower/gpu/host_nest.h"

#include "expr/interval.h"
#include "expr/simplify.h"

namespace tw {

void HostNest::follow(const TileStatement& statement, std::vector<GpuStep>& steps, const LowerBlock& lower) {
  const size_t outer_premises = premises_.size();
  if (const auto* branch = std::get_if<TileBranch>(&statement.node)) {
    premises_.push_back({.value = branch->condition});
    lower(branch->then_body, steps);
    premises_.back().value = simplify(negation(branch->condition));
    lower(branch->else_body, steps);
  } else {
    const auto& loop = std::get<TileLoop>(statement.node);
    GpuLoop host = enter(loop);
    lower(loop.body, host.body);
    loop_indices_.pop_back();
    steps.push_back({std::move(host)});
  }
  premises_.resize(outer_premises);
}

GpuLoop HostNest::enter(const TileLoop& loop) {
  if (as_integer(loop.begin) && as_integer(loop.end)) {
    loop_indices_.push_back(loop.index);
    return {.begin = loop.begin->range.lowest, .end = loop.end->range.highest};
  }
  const Expr turns = simplify(loop.end - loop.begin);
  const Var& turn =
      loop_indices_.emplace_back(make_var(loop.name + "_turn", ScalarType::I64, index_range(index_constant(0), turns)));
  premises_.push_back({.value = simplify(less(turn, turns))});
  premises_.push_back({.var = loop.index, .value = simplify(loop.begin + turn)});
  return {.end = turns->range.highest};
}

}  // namespace tw
