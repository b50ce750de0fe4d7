#include <fmt/core.h>

#include <algorithm>

#include "schedule/lookup.h"
#include "schedule/transforms.h"
#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/mentions.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

bool defines_every_element(const TileOp& op) {
  const Buffer& target = op.target->buffer;
  if (!std::ranges::all_of(op.axes, is_steady) || point_count(op, AxisKind::Parallel) != element_count(target))
    return false;
  // Counts at the usual sizes prove nothing of the others.
  const auto spans = [&](const Expr& subscript, const Expr& extent) {
    const auto axis = std::ranges::find(op.axes, subscript, &Axis::index);
    return is_integer_constant(extent, 1) || (axis != op.axes.end() && axis->extent == extent);
  };
  const bool is_constant = !has_open_shape(target) && std::ranges::all_of(op.axes, &Axis::is_constant);
  return is_constant || std::ranges::equal(op.target->operands, target->shape, spans);
}

}  // namespace

bool can_overlay(const TileBlock& block, size_t position, const Buffer& intermediate) {
  const auto& op = std::get<TileOp>(block.statements[position].node);
  const Buffer& target = op.target->buffer;
  const auto is_elsewhere = [&](const Expr& access) { return access->operands != op.target->operands; };
  if (op.reduction || target->role < BufferRole::Result || target == intermediate ||
      target->type != intermediate->type || target->shape != intermediate->shape ||
      std::ranges::count(block.locals, intermediate) == 0 || !defines_every_element(op) || reads(op.value, target) ||
      std::ranges::any_of(loads_of(op, intermediate), is_elsewhere)) {
    return false;
  }
  const auto is_in_the_way = [&](const TileStatement& earlier) {
    return touches(earlier, target) ||
           (!std::holds_alternative<TileOp>(earlier.node) && touches(earlier, intermediate));
  };
  const auto needs_it = [&](const TileStatement& later) { return touches(later, intermediate); };
  const std::span statements = block.statements;
  return std::ranges::none_of(statements.subspan(position + 1), needs_it) &&
         std::ranges::none_of(statements.first(position), is_in_the_way);
}

void overlay(TileProgram& program, const std::string& op_name, const std::string& tensor) {
  const Place place = find_op(program, op_name);
  const std::vector<Expr> loads = loads_of(place.op());
  const auto found = std::ranges::find(loads, tensor, [](const Expr& access) { return access->buffer->name; });
  if (found == loads.end() || place.block != &program.body ||
      !can_overlay(*place.block, place.position, (*found)->buffer)) {
    refuse(fmt::format("'{}' cannot live in the target of '{}'", tensor, op_name),
           "that takes an intermediate of the same type and shape, last read by this operation, at the element that it "
           "defines; and no earlier `split`");
  }
  const Buffer intermediate = (*found)->buffer;
  const Buffer target = place.op().target->buffer;
  const auto redirect = [&](const Expr& expr) {
    return expr.op() == Op::Load && expr->buffer == intermediate ? load(target, expr->operands, expr->loc) : expr;
  };
  for (TileStatement& statement : place.block->statements) {
    auto* op = std::get_if<TileOp>(&statement.node);
    if (op == nullptr) continue;
    transform_expressions(*op,
                          [&](const Expr& root) { return reads(root, intermediate) ? rewrite(root, redirect) : root; });
  }
  std::erase(place.block->locals, intermediate);
}

}  // namespace tw
