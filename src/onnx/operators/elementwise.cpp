#include <cfloat>
#include <numbers>

#include "onnx/operators.h"

namespace tw::onnx {
namespace {

using Value = const Expr&;
using Unary = Expr (*)(Value);
using Binary = Expr (*)(Value, Value);

/// The formula has the precision of `f32` or more, and its result is rounded once.
Operator with_settings(std::string_view name, std::string_view attributes, Expr (*function)(const Call&, Value)) {
  return {name, std::string(attributes), [function](const Call& call) {
            const Tensor x = call[0];
            return mapped(x, [&](Value value) { return cast(function(call, cast(value, wide_type(x))), x.type()); });
          }};
}

Operator unary(std::string_view name, Unary function) {
  return {name, "", [function](const Call& call) {
            const Tensor x = call[0];
            return mapped(x, [&](Value value) { return cast(function(cast(value, wide_type(x))), x.type()); });
          }};
}

Tensor combined(const Tensor& a, const Tensor& b, Binary function) {
  return ops::elementwise({a, b}, [&](const Exprs& x) { return cast(function(x[0], x[1]), a.type()); });
}

void require_pair(const Call& call, bool may_differ) {
  if (call.inputs.size() > 2) fail(Code::Syntax, "it takes two inputs");
  if (!may_differ && call[0].type() != call[1].type())
    fail(Code::Type,
         fmt::format("its inputs are {} and {}", name_of(scalar_type(call[0])), name_of(scalar_type(call[1]))));
}

Operator binary(std::string_view name, Binary function, bool may_differ = false) {
  return {name, "", [=](const Call& call) {
            require_pair(call, may_differ);
            return combined(call[0], call[1], function);
          }};
}

Operator comparison(std::string_view name, Binary function) {
  return {name, "", [function](const Call& call) {
            require_pair(call, false);
            return ops::elementwise({call[0], call[1]}, [&](const Exprs& x) { return function(x[0], x[1]); });
          }};
}

Tensor folded(const Call& call, Binary function) {
  Tensor result = ops::cast(call[0], wide_type(call[0]));
  for (const Tensor& next : call.all(1)) result = combined(result, next, function);
  return result;
}

Operator variadic(std::string_view name, Binary function) {
  return {name, "", [function](const Call& call) { return ops::cast(folded(call, function), call[0].type()); }};
}

/// Integers round towards zero.
Expr quotient(Value a, Value b) {
  return ops::is_float(a.type()) ? a / b : floor_div(a, b) + cast(a % b != 0 && (a < 0) != (b < 0), a.type());
}

/// It has the sign of the dividend.
Expr remainder(Value a, Value b) {
  if (!ops::is_float(a.type())) return where(a % b != 0 && (a < 0) != (b < 0), a % b - b, a % b);
  return where(a < 0, -(abs(a) % abs(b)), abs(a) % abs(b));
}

Expr raised(Value base, Value exponent) {
  if (ops::is_float(base.type())) return pow(base, exponent);
  return ops::is_float(exponent.type()) ? pow(cast(base, Type::F64), exponent)
                                        : power(base, cast(exponent, base.type()));
}

Expr with_sign_of(Value x, Value size) { return where(x < 0, -size, size); }
Expr softplus(Value x) { return maximum(x, 0) + log1p(exp(-abs(x))); }
Expr hard_sigmoid(Value x, double alpha, double beta) { return clamp(alpha * x + beta, 0, 1); }

// Beyond it, the smaller term of each hyperbolic function is lost even in `f64`.
constexpr double kFar = 20;
constexpr double kHuge = 1e9;

/// In two factors, so that it overflows only if the result does.
Expr half_of_exp(Value x) { return 0.5 * exp(0.5 * x) * exp(0.5 * x); }

Expr hyperbolic_sine(Value x) {
  const Expr grown = expm1(abs(x));
  return with_sign_of(x, where(abs(x) > kFar, half_of_exp(abs(x)), 0.5 * (grown + grown / (grown + 1))));
}

Expr inverse_hyperbolic_sine(Value x) {
  return with_sign_of(
      x, where(abs(x) > kHuge, log(abs(x)) + std::numbers::ln2, log1p(abs(x) + x * x / (1 + sqrt(1 + x * x)))));
}

Expr inverse_hyperbolic_cosine(Value x) {
  return where(x > kHuge, log(x) + std::numbers::ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

Expr gelu(const Call& call, Value x) {
  if (call.text("approximate") != "tanh") return 0.5 * x * (1 + erf(x * (std::numbers::sqrt2 / 2)));
  return 0.5 * x * (1 + tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

Results clip(const Call& call) {
  return mapped(call[0], [&](Expr x) {
    if (call.opset < 11)
      return cast(clamp(cast(x, wide_type(call[0])), call.real("min", -FLT_MAX), call.real("max", FLT_MAX)), x.type());
    if (call.has(1)) x = maximum(x, call.scalar(1));
    return call.has(2) ? minimum(x, call.scalar(2)) : x;
  });
}

Results dropout(const Call& call) {
  if (call.has(2) && call.integer_in(2) != 0 && (!call.has(1) || call.reals_in(1) != std::vector{0.0}))
    fail(Code::Unsupported, "dropping elements at random, as in training, is not supported", {},
         "export the model for inference");
  return Tensors{call[0], filled(call[0].shape(), 1, call.opset < 10 ? call[0].type() : Type::Bool)};
}

Results is_infinite(const Call& call) {
  return mapped(call[0], [&](Value x) {
    return isinf(x) && where(x < 0, call.flag("detect_negative", true), call.flag("detect_positive", true));
  });
}

Tensor zero_point_of(const Call& call, Type usual) { return call.given(2).value_or(filled(call[1].shape(), 0, usual)); }

/// A single scale may come with a zero point of another rank.
Results quantize(const Call& call) {
  const Tensor scale = ops::cast(call[1], call.type("precision", call[1].type()));
  return ops::quantize(call[0], scale, zero_point_of(call, call.type("output_dtype", Type::U8)),
                       call.integer("axis", 1), call.integer("block_size", 0));
}

Results dequantize(const Call& call) {
  const Tensor scale = ops::cast(call[1], wide_type(call[1]));
  return ops::cast(ops::dequantize(call[0], scale, zero_point_of(call, call[0].type()), call.integer("axis", 1),
                                   call.integer("block_size", 0)),
                   call.type("output_dtype", call[1].type()));
}

Results quantize_dynamically(const Call& call) {
  const Tensor lowest = ops::min(call[0]);
  const Tensor highest = ops::max(call[0]);
  const Expr range = maximum(highest, 0) - minimum(lowest, 0);
  const Tensor scale = filled({}, where(range == 0, 1, range) / 255, Type::F32);
  const Tensor zero_point = filled({}, round(-minimum(lowest, 0) / scale), Type::U8);
  return Tensors{ops::quantize(call[0], scale, zero_point), scale, zero_point};
}

Operators functions() {
  return {unary("Abs", tilewright::abs),
          unary("Floor", tilewright::floor),
          unary("Ceil", tilewright::ceil),
          unary("Round", tilewright::round),
          unary("Sqrt", tilewright::sqrt),
          unary("Exp", tilewright::exp),
          unary("Log", tilewright::log),
          unary("Sin", tilewright::sin),
          unary("Cos", tilewright::cos),
          unary("Tan", tilewright::tan),
          unary("Tanh", tilewright::tanh),
          unary("Erf", tilewright::erf),
          unary("Sigmoid", tilewright::sigmoid),
          unary("Neg", [](Value x) { return -x; }),
          unary("Not", [](Value x) { return !x; }),
          unary("BitwiseNot", [](Value x) { return ~x; }),
          unary("Reciprocal", [](Value x) { return 1 / x; }),
          unary("Sign", [](Value x) { return where(x > 0, 1, where(x < 0, cast(-1, x.type()), x)); }),
          unary("Asin", [](Value x) { return atan2(x, sqrt((1 - x) * (1 + x))); }),
          unary("Acos", [](Value x) { return atan2(sqrt((1 - x) * (1 + x)), x); }),
          unary("Atan", [](Value x) { return atan2(x, 1); }),
          unary("Sinh", hyperbolic_sine),
          unary("Cosh", [](Value x) { return half_of_exp(abs(x)) + 0.5 * exp(-abs(x)); }),
          unary("Asinh", inverse_hyperbolic_sine),
          unary("Acosh", inverse_hyperbolic_cosine),
          unary("Atanh", [](Value x) { return 0.5 * (log1p(x) - log1p(-x)); }),
          {"IsNaN", "", [](const Call& call) { return mapped(call[0], tilewright::isnan); }},
          {"IsInf", "detect_negative detect_positive", is_infinite}};
}

Operators activations() {
  return {
      unary("Relu", [](Value x) { return maximum(x, 0); }),
      unary("Softplus", softplus),
      unary("Softsign", [](Value x) { return x / (1 + abs(x)); }),
      unary("Mish", [](Value x) { return x * tanh(softplus(x)); }),
      unary("HardSwish", [](Value x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }),
      with_settings(
          "HardSigmoid", "alpha beta",
          [](const Call& call, Value x) { return hard_sigmoid(x, call.real("alpha", 0.2), call.real("beta", 0.5)); }),
      with_settings("Elu", "alpha",
                    [](const Call& call, Value x) { return where(x < 0, call.real("alpha", 1) * expm1(x), x); }),
      with_settings("Celu", "alpha",
                    [](const Call& call, Value x) {
                      return maximum(x, 0) + minimum(0, call.real("alpha", 1) * expm1(x / call.real("alpha", 1)));
                    }),
      with_settings("Selu", "alpha gamma",
                    [](const Call& call, Value x) {
                      return call.real("gamma", 1.0507009873554805) *
                             where(x > 0, x, call.real("alpha", 1.6732632423543772) * expm1(x));
                    }),
      with_settings("LeakyRelu", "alpha",
                    [](const Call& call, Value x) { return where(x < 0, call.real("alpha", 0.01) * x, x); }),
      with_settings("ThresholdedRelu", "alpha",
                    [](const Call& call, Value x) { return where(x > call.real("alpha", 1), x, 0); }),
      with_settings("Swish", "alpha", [](const Call& call, Value x) { return x * sigmoid(call.real("alpha", 1) * x); }),
      with_settings("Shrink", "bias lambd",
                    [](const Call& call, Value x) {
                      const double edge = call.real("lambd", 0.5);
                      return where(x < -edge, x + call.real("bias", 0), where(x > edge, x - call.real("bias", 0), 0));
                    }),
      with_settings("Gelu", "approximate=none|tanh", gelu),
      binary("PRelu", [](Value x, Value slope) { return where(x < 0, slope * x, x); }),
      {"Clip", "min max", clip},
      {"Dropout", "ratio seed", dropout, 2}};
}

Operators arithmetic() {
  const Binary add = [](Value a, Value b) { return a + b; };
  const auto mean = [add](const Call& call) {
    return mapped(folded(call, add), [&](Value total) { return cast(total / call.inputs.size(), call[0].type()); });
  };
  const auto modulo = [](const Call& call) {
    return combined(call[0], call[1], call.flag("fmod") ? remainder : static_cast<Binary>(tilewright::operator%));
  };
  const auto shift = [](const Call& call) {
    return combined(
        call[0], call[1],
        call.text("direction") == "LEFT" ? static_cast<Binary>(tilewright::operator<<) : tilewright::operator>>);
  };
  return {binary("Add", add),
          binary("Sub", [](Value a, Value b) { return a - b; }),
          binary("Mul", tilewright::operator*),
          binary("Div", quotient),
          binary("Pow", raised, true),
          binary("And", tilewright::operator&&),
          binary("Or", tilewright::operator||),
          binary("Xor", tilewright::operator!=),
          binary("BitwiseAnd", tilewright::operator&),
          binary("BitwiseOr", tilewright::operator|),
          binary("BitwiseXor", tilewright::operator^),
          comparison("Equal", tilewright::operator==),
          comparison("Less", tilewright::operator<),
          comparison("LessOrEqual", tilewright::operator<=),
          comparison("Greater", tilewright::operator>),
          comparison("GreaterOrEqual", tilewright::operator>=),
          variadic("Sum", add),
          variadic("Max", tilewright::maximum),
          variadic("Min", tilewright::minimum),
          {"Mean", "", mean},
          {"Mod", "fmod", modulo},
          {"BitShift", "direction=LEFT|RIGHT", shift},
          {"Where", "", [](const Call& call) { return ops::where(call[0], call[1], call[2]); }}};
}

}  // namespace

Operators elementwise_operators() {
  // `saturate` and `round_mode` concern only the floats of 8 bits.
  Operators all = {
      {"Cast", "to:type saturate round_mode", [](const Call& call) { return ops::cast(call[0], call.type("to")); }},
      {"CastLike", "saturate round_mode", [](const Call& call) { return ops::cast(call[0], call[1].type()); }},
      {"QuantizeLinear", "axis block_size output_dtype:type precision:type saturate", quantize},
      {"DequantizeLinear", "axis block_size output_dtype:type", dequantize},
      {"DynamicQuantizeLinear", "", quantize_dynamically, 3}};
  for (const Operators& more : {functions(), activations(), arithmetic()})
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

}  // namespace tw::onnx
