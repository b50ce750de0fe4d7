#include "lower/lane_ir.h"

namespace tw {

Expr broadcast(const Expr& value, int lanes) {
  if (value.lanes() == lanes) return value;
  ensure(value.lanes() == 1, "only a scalar is broadcast");
  return make_expr({.op = Op::Broadcast, .type = value.type(), .lanes = lanes, .operands = {value}});
}

Expr ramp(const Expr& base, int64_t stride, int lanes) {
  return make_expr(
      {.op = Op::Ramp, .type = base.type(), .lanes = lanes, .operands = {base, integer_constant(base.type(), stride)}});
}

Expr shuffle(std::vector<Expr> vectors, std::vector<int> picks) {
  const ScalarType type = vectors.front().type();
  const auto lanes = static_cast<int>(picks.size());
  return make_expr(
      {.op = Op::Shuffle, .type = type, .lanes = lanes, .operands = std::move(vectors), .picks = std::move(picks)});
}

Expr read(const Buffer& buffer, const Expr& offset, int lanes, const Expr& mask) {
  ExprNode node{.op = Op::Read, .type = buffer->type, .lanes = lanes, .operands = {offset}, .buffer = buffer};
  if (mask) node.operands.push_back(mask);
  return make_expr(std::move(node));
}

Expr any_lane(const Expr& mask) {
  return mask.lanes() == 1 ? mask : make_expr({.op = Op::Any, .type = ScalarType::Bool, .operands = {mask}});
}

Expr prefix_mask(int active, int lanes) {
  return less(ramp(index_constant(0), 1, lanes), broadcast(index_constant(active), lanes));
}

}  // namespace tw
