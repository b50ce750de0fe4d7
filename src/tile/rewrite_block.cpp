#include "tile/rewrite_block.h"

#include "expr/simplify.h"

namespace tw {
namespace {

void renew(TileBlock& block) {
  for (Buffer& local : block.locals) {
    const Buffer twin = make_buffer(*local);
    for (TileStatement& statement : block.statements) {
      redirect_accesses(statement, local,
                        [&](const Expr& access) { return load(twin, access->operands, access->loc); });
    }
    local = twin;
  }
  for (TileStatement& statement : block.statements) {
    if (auto* loop = std::get_if<TileLoop>(&statement.node)) {
      const Var twin = make_var(loop->index->name, ScalarType::I64, loop->index->range);
      substitute_in(loop->body, {{loop->index, twin}});
      loop->index = twin;
    }
    for (TileBlock* inner : blocks_of(statement)) renew(*inner);
  }
}

/// Replaces every expression in a statement: bounds, conditions and extents too.
void transform_statement(TileStatement& statement, const std::function<Expr(const Expr&)>& transform) {
  const auto update = [&](Expr& expr) { expr = transform(expr); };
  if (auto* op = std::get_if<TileOp>(&statement.node)) {
    transform_expressions(*op, transform);
    for (Axis& axis : op->axes) {
      update(axis.extent);
      update(axis.origin);
    }
    if (op->reduction) {
      update(op->reduction->first);
      update(op->reduction->last);
    }
  } else if (auto* loop = std::get_if<TileLoop>(&statement.node)) {
    update(loop->begin);
    update(loop->end);
  } else {
    update(std::get<TileBranch>(statement.node).condition);
  }
  for (TileBlock* block : blocks_of(statement)) {
    for (TileStatement& inner : block->statements) transform_statement(inner, transform);
  }
}

}  // namespace

void substitute_in(TileBlock& block, const ExprMap<Expr>& indices) {
  for (TileStatement& statement : block.statements) {
    transform_statement(statement, [&](const Expr& expr) { return substitute_and_simplify(expr, indices); });
  }
}

void redirect_accesses(TileStatement& statement, const Buffer& buffer,
                       const std::function<Expr(const Expr&)>& redirect) {
  const auto rule = [&](const Expr& expr) {
    return expr.op() == Op::Load && expr->buffer == buffer ? redirect(expr) : expr;
  };
  transform_statement(statement,
                      [&](const Expr& root) { return reads(root, buffer) ? simplify(rewrite(root, rule)) : root; });
}

TileBlock clone(TileBlock block) {
  renew(block);
  return block;
}

}  // namespace tw
