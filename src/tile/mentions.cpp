#include "tile/mentions.h"

#include <algorithm>

#include "support/overloaded.h"

namespace tw {
namespace {

/// A larger tree may share its parts so often that only a walk which remembers them ends.
constexpr int64_t kLargestPlainTree = 1000;

bool reads_any(const Expr& expr, std::span<const Buffer> buffers) {
  if (!contains(expr, Op::Load)) return false;
  const auto is_wanted = [&](const Expr& part) {
    return part.op() == Op::Load && std::ranges::find(buffers, part->buffer) != buffers.end();
  };
  if (expr->tree_size > kLargestPlainTree) return std::ranges::any_of(collect(expr, Op::Load), is_wanted);
  return is_wanted(expr) ||
         std::ranges::any_of(expr->operands, [&](const Expr& operand) { return reads_any(operand, buffers); });
}

bool touches_any(const TileOp& op, std::span<const Buffer> buffers) {
  return reads_any(op.target, buffers) || reads_any(op.value, buffers) ||
         (op.reduction && reads_any(op.reduction->finish, buffers));
}

}  // namespace

bool touches(const TileOp& op, const Buffer& buffer) { return touches_any(op, {&buffer, 1}); }
bool touches(const TileStatement& statement, const Buffer& buffer) { return touches_any(statement, {&buffer, 1}); }

bool touches_any(const TileStatement& statement, std::span<const Buffer> buffers) {
  const auto is_in = [&](const TileBlock& block) {
    return std::ranges::any_of(block.statements,
                               [&](const TileStatement& inner) { return touches_any(inner, buffers); });
  };
  return std::visit(
      Overloaded{[&](const TileOp& op) { return touches_any(op, buffers); },
                 [&](const TileLoop& loop) {
                   return reads_any(loop.begin, buffers) || reads_any(loop.end, buffers) || is_in(loop.body);
                 },
                 [&](const TileBranch& branch) {
                   return reads_any(branch.condition, buffers) || is_in(branch.then_body) || is_in(branch.else_body);
                 }},
      statement.node);
}

void for_each_name(const TileStatement& statement, const std::function<void(const std::string&)>& action) {
  std::visit(Overloaded{[&](const TileOp& op) {
                          action(op.name);
                          for (const Axis& axis : op.axes) action(axis.name);
                        },
                        [&](const TileLoop& loop) {
                          action(loop.name);
                          for_each_name(loop.body, action);
                        },
                        [&](const TileBranch& branch) {
                          for_each_name(branch.then_body, action);
                          for_each_name(branch.else_body, action);
                        }},
             statement.node);
}

void for_each_name(const TileBlock& block, const std::function<void(const std::string&)>& action) {
  for (const Buffer& local : block.locals) action(local->name);
  for (const TileStatement& statement : block.statements) for_each_name(statement, action);
}

}  // namespace tw
