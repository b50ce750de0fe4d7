#include "codegen/opencl/vector_arithmetic.h"

#include <fmt/core.h>

#include <bit>

namespace tw::opencl {
namespace {

using c_like::Binding;
using c_like::Code;
using c_like::infix;
using c_like::invoke;
using enum ScalarType;

Code with_lanes(int lanes, Code code) {
  code.lanes = lanes;
  return code;
}

/// A vector of these scalars and shorter vectors, or of one scalar in every lane.
Code vector_literal(VectorType type, const std::vector<Code>& pieces) {
  Code literal = invoke(fmt::format("({})", type.name()), pieces, type.element);
  literal.binding = Binding::Prefix;
  return with_lanes(type.lanes, std::move(literal));
}

}  // namespace

Code VectorDialect::convert(ScalarType type, const Code& value) const {
  if (value.lanes == 1) return OpenClDialect::convert(type, value);
  if (value.type == type) return value;
  return with_lanes(value.lanes, invoke("convert_" + type_name(type, value.lanes), {value}, type));
}

std::string VectorDialect::function(Op op, ScalarType type) const {
  if (is_float(type) && (op == Op::Tan || op == Op::Mod)) return op == Op::Tan ? "tan" : "fmod";
  return OpenClDialect::function(op, type);
}

bool VectorDialect::reserves(std::string_view name) const {
  return OpenClDialect::reserves(name) || ends_in_vector_type(name) || name.starts_with(kBodyPrefix);
}

std::string VectorDialect::type_name(ScalarType type, int lanes) const {
  return lanes == 1 ? std::string(name_of(type)) : VectorType{type, lanes}.name();
}

Code VectorArithmetic::apply(const Expr& node, const std::vector<Code>& operands) {
  const Code& first = operands[0];
  switch (node.op()) {
    case Op::Broadcast: return vector_literal({scalars_.held_type(node), node.lanes()}, {element(node, first)});
    case Op::Ramp: return ramp(node, first);
    case Op::Shuffle: return shuffle(node, operands);
    case Op::Any: return invoke(library_.operation(Op::Any, {first.type, first.lanes}), operands, Bool);
    case Op::Select: return with_lanes(node.lanes(), choice(node, operands));
    default: return with_lanes(node.lanes(), elementwise(node, operands));
  }
}

Code VectorArithmetic::mask_for(ScalarType type, const Code& mask) const {
  return scalars_.as(integer_type(bytes_of(type), true), mask);
}

/// A scalar as a lane of the node.
Code VectorArithmetic::element(const Expr& node, const Code& scalar) const {
  if (node.type() != Bool) return scalars_.as(node.type(), scalar);
  if (scalar.integer) return scalars_.literal(I32, {-*scalar.integer});
  return c_like::conditional(scalar, scalars_.literal(I32, {-1}), scalars_.literal(I32, {0}));
}

Code VectorArithmetic::ramp(const Expr& node, const Code& base) const {
  const VectorType type{node.type(), node.lanes()};
  std::vector<Code> steps;
  steps.reserve(static_cast<size_t>(type.lanes));
  for (int lane = 0; lane < type.lanes; ++lane)
    steps.push_back(scalars_.literal(type.element, {lane * node[1]->value.integer}));
  if (base.integer == 0) return vector_literal(type, steps);
  return with_lanes(type.lanes, infix(vector_literal(type, {element(node, base)}), "+", vector_literal(type, steps),
                                      Binding::Sum, type.element));
}

Code VectorArithmetic::shuffle(const Expr& node, const std::vector<Code>& sources) const {
  const std::vector<int>& picks = node->picks;
  const int width = sources[0].lanes;
  const ScalarType type = width == 1 ? scalars_.held_type(node) : sources[0].type;
  std::vector<Code> pieces;
  for (size_t first = 0; first < picks.size();) {
    const Code& source = sources[static_cast<size_t>(picks[first] / width)];
    if (width == 1) {
      pieces.push_back(element(node, source));
      ++first;
      continue;
    }
    size_t count = 1;
    while (first + count < picks.size() && picks[first + count] / width == picks[first] / width) ++count;
    Code piece{.text = source.text + ".s", .type = source.type, .binding = source.binding, .reads = source.reads};
    piece.lanes = static_cast<int>(std::bit_floor(count));
    for (int lane = 0; lane < piece.lanes; ++lane) piece.text += fmt::format("{:x}", picks[first++] % width);
    pieces.push_back(scalars_.as(type, piece));
  }
  if (node.lanes() == 1) return scalars_.as(node.type(), pieces[0]);
  return pieces.size() == 1 ? pieces[0] : vector_literal({type, node.lanes()}, pieces);
}

Code VectorArithmetic::choice(const Expr& node, const std::vector<Code>& operands) const {
  const ScalarType type = operands[1].type;
  return c_like::conditional(node[0].lanes() == 1 ? operands[0] : mask_for(type, operands[0]), operands[1],
                             scalars_.as(type, operands[2]));
}

Code VectorArithmetic::elementwise(const Expr& node, const std::vector<Code>& operands) {
  const Op op = node.op();
  const Code& first = operands[0];
  const VectorType type{first.type, first.lanes};
  if (op == Op::Cast) {
    if (!is_half(node.type()) && !is_half(first.type)) return dialect_.convert(node.type(), first);
    return invoke(library_.half_cast(type.lanes, is_half(first.type)), operands, node.type());
  }
  if (op == Op::Bitcast) return invoke("as_" + dialect_.type_name(node.type(), type.lanes), operands, node.type());
  if (op == Op::Neg || op == Op::Not) return c_like::prefix(op == Op::Neg ? "-" : "~", first);
  if (op == Op::MulAdd && !has_fma_) {
    const Code product = infix(first, "*", operands[1], Binding::Product, first.type);
    return infix(product, "+", operands[2], Binding::Sum, first.type);
  }
  if (const std::string name = function(op, type); !name.empty()) return invoke(name, operands, first.type);
  return infix(first, op == Op::FloorDiv ? "/" : name_of(op), scalars_.as(first.type, operands[1]),
               c_like::binding_of(op), is_comparison(op) ? type.mask().element : first.type);
}

/// Empty for an operator.
std::string VectorArithmetic::function(Op op, VectorType type) {
  switch (op) {
    case Op::Abs: return "fabs";
    case Op::MulAdd:
    case Op::Fma: return "fma";
    case Op::Div:
    case Op::Sqrt:
      if (dialect_.has_exact_quotient(type.element)) return op == Op::Sqrt ? "sqrt" : "";
      return library_.by_lanes(dialect_.function(op, type.element), type, op == Op::Div);
    case Op::Min:
    case Op::Max: return is_float(type.element) ? library_.operation(op, type) : std::string(name_of(op));
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::DotPairs: return library_.operation(op, type);
    default: return "";
  }
}

}  // namespace tw::opencl
