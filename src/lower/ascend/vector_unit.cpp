#include "lower/ascend/vector_unit.h"

#include <algorithm>

#include "expr/simplify.h"
#include "support/integer.h"

namespace tw::ascend {

const char* vector_instruction(Op op) {
  switch (op) {
    case Op::Add: return "vadd";
    case Op::Sub: return "vsub";
    case Op::Mul: return "vmul";
    case Op::Div: return "vdiv";
    case Op::Min: return "vmin";
    case Op::Max: return "vmax";
    case Op::Abs: return "vabs";
    case Op::Sqrt: return "vsqrt";
    case Op::Exp: return "vexp";
    case Op::Log: return "vln";
    case Op::And: return "vand";
    case Op::Or: return "vor";
    case Op::Not: return "vnot";
    default: return nullptr;
  }
}

void lanewise(CoreBuilder& builder, std::string name, std::vector<Operand> operands, int64_t elements) {
  std::vector<int64_t> widths;
  for (const Operand& operand : operands) {
    if (operand.kind != LaneOperand::Kind::In) widths.push_back(bytes_of(operand.value.type()));
  }
  // `vector_dup` takes strides for a source that it lacks.
  if (widths.size() == 1) widths.push_back(widths.front());
  const int64_t widest = std::ranges::max(widths);
  operands.emplace_back(ceil_div(elements * widest, 4 * kWordLanes));
  operands.insert(operands.end(), widths.size(), Operand(1));
  for (const int64_t width : widths) operands.emplace_back(8 * width / widest);
  builder.issue(std::move(name), Pipe::V, std::move(operands));
}

void duplicate(CoreBuilder& builder, const Buffer& buffer, const Expr& constant, int64_t elements) {
  const ScalarType type = constant.type();
  if (bytes_of(type) == 4) {
    lanewise(builder, "vector_dup", {to(buffer), constant}, elements);
    return;
  }
  const int64_t bits = bitcast_scalar(integer_type(bytes_of(type), false), type, constant->value).integer;
  lanewise(builder, "vector_dup",
           {to(builder.view(buffer, ScalarType::U16)),
            integer_constant(ScalarType::U16, bytes_of(type) == 1 ? 0x101 * bits : bits)},
           ceil_div(elements * bytes_of(type), 2));
}

void fill(CoreBuilder& builder, const Buffer& buffer, const Expr& row_offset, const Expr& begin, const Expr& end,
          const Expr& value) {
  if (bytes_of(buffer->type) == 2 || bytes_of(buffer->type) == 4) {
    builder.issue("fill", Pipe::V, {to(buffer, row_offset), begin, end, value});
    return;
  }
  builder.each("lane", end - begin,
               [&](const Expr& lane) { builder.set_element(buffer, row_offset + begin + lane, value); });
}

void with_lanes(CoreBuilder& builder, const Expr& count, const CoreBuilder::Body& body) {
  builder.piece([&] {
    builder.issue("set_lanes", Pipe::V, {0, count});
    body();
    builder.issue("set_vector_mask", Pipe::V, {-1, -1});
  });
}

}  // namespace tw::ascend
