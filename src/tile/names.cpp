#include "tile/names.h"

#include "tile/tile_ir.h"

namespace tw {
namespace {

void reserve_names(const TileBlock& block, NameSupply& names) {
  for (const Buffer& local : block.locals) names.reserve(local->name);
  for (const TileStatement& statement : block.statements) {
    if (const auto* loop = std::get_if<TileLoop>(&statement.node)) names.reserve(loop->name);
    if (const auto* op = std::get_if<TileOp>(&statement.node)) {
      names.reserve(op->name);
      for (const Axis& axis : op->axes) names.reserve(axis.name);
    }
    for (const TileBlock* inner : blocks_of(statement)) reserve_names(*inner, names);
  }
}

}  // namespace

NameSupply names_in(const TileProgram& program) {
  NameSupply names;
  for (const Buffer& argument : program.arguments) names.reserve(argument->name);
  reserve_names(program.body, names);
  return names;
}

}  // namespace tw
