#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "schedule/nest_transforms.h"
#include "support/integer.h"
#include "tile/mentions.h"
#include "tile/names.h"
#include "tile/rewrite_block.h"

namespace tw {
namespace {

constexpr int64_t kMostExpandedElements = int64_t{1} << 56;

/// Gives a buffer of one turn a dimension for the turns, so that it can outlive them.
Buffer expand(TileLoop& loop, const Buffer& local, int64_t turns) {
  if (saturating_mul(turns, element_count(local)) > kMostExpandedElements) {
    refuse(fmt::format("'{}' would be too large to address, with a copy for each turn", local->name),
           fmt::format("first split '{}', and distribute the inner loop", loop.name));
  }
  BufferNode node{.name = local->name, .type = local->type, .shape = local->shape};
  node.shape.insert(node.shape.begin(), index_constant(turns));
  Buffer expanded = make_buffer(std::move(node));
  for (TileStatement& statement : loop.body.statements) {
    redirect_accesses(statement, local, [&](const Expr& access) {
      std::vector<Expr> subscripts = access->operands;
      subscripts.insert(subscripts.begin(), loop.index - loop.begin);
      return load(expanded, std::move(subscripts), access->loc);
    });
  }
  return expanded;
}

}  // namespace

void distribute(TileProgram& program, const std::string& level) {
  const Level found = find_level(program, level);
  if (!found.is_loop() || find_loop(program, found.name).loop().body.statements.size() < 2)
    refuse(fmt::format("'{}' does not hold several statements", level), "leave this step out");
  const Place place = find_loop(program, found.name);
  require_plain_loop(place.loop());
  const auto is_reversed = [&](const TouchPair& pair) {
    return both(bool_constant(pair.first().path[1] > pair.second().path[1]), pair.rises({place.loop().index}));
  };
  require_no_dependence(place, is_reversed, fmt::format("the statements in '{}' cannot have loops of their own", level),
                        "distribute a loop further in, or leave this step out");

  NameSupply names = names_in(program);
  const int64_t turns =
      IndexSolver().highest_value(conditions_at(place), simplify(place.loop().end - place.loop().begin));
  TileLoop whole = std::move(place.loop());
  for (const Buffer& local : whole.body.locals) {
    const auto uses_it = [&](const TileStatement& statement) { return touches(statement, local); };
    if (std::ranges::count_if(whole.body.statements, uses_it) > 1)
      place.block->locals.push_back(expand(whole, local, std::max<int64_t>(turns, 1)));
  }
  TileBlock parts;
  for (TileStatement& statement : whole.body.statements) {
    TileLoop part{.name = parts.statements.empty() ? whole.name : names.claim(whole.name),
                  .index = whole.index,
                  .begin = whole.begin,
                  .end = whole.end,
                  .independent = whole.independent};
    std::ranges::copy_if(whole.body.locals, std::back_inserter(part.body.locals),
                         [&](const Buffer& local) { return touches(statement, local); });
    part.body.statements.push_back(std::move(statement));
    parts.statements.push_back({std::move(part)});
  }
  parts = clone(std::move(parts));
  std::vector<TileStatement>& statements = place.block->statements;
  const auto position = statements.erase(statements.begin() + static_cast<ptrdiff_t>(place.position));
  statements.insert(position, parts.statements.begin(), parts.statements.end());
}

}  // namespace tw
