#include "harness.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "expr/traverse.h"
#include "lower/math/expand.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int precision_of(ScalarType type) { return type == ScalarType::F32 ? 24 : 53; }
int least_exponent(ScalarType type) { return type == ScalarType::F32 ? -126 : -1022; }

bool is_library_call(Op op) {
  return (op >= Op::Rsqrt && op <= Op::Sigmoid) || (op >= Op::FloorDiv && op <= Op::Atan2);
}

}  // namespace

CpuDescription test_cpu(bool modern) {
  return modern ? CpuDescription{.features = {"avx2", "f16c", "fma"}} : CpuDescription{};
}

Expansion::Expansion(const Expr& expr, const std::vector<Var>& parameters, const CpuDescription& cpu) : steps_(3) {
  ExprMap<size_t> places;
  for (size_t place = 0; place < parameters.size(); ++place) places[parameters[place]] = place + 1;
  const Expr expanded = expand_math(expr, cpu);
  // The root is wrapped so that it is the last step even if it is a parameter.
  visit(select(bool_constant(true), expanded, expanded), [&](const Expr& node) {
    if (!places.emplace(node, steps_.size()).second) return;
    Step step{.op = node.op(), .type = node.type(), .value = node->value};
    for (size_t place = 0; place < node->operands.size(); ++place) {
      step.operands.at(place) = places.at(node[place]);
      step.operand_type = node[place].type();
    }
    steps_.push_back(step);
  });
}

Expansion Expansion::of_call(Op op, ScalarType type, const CpuDescription& cpu) {
  std::vector<Var> parameters = {make_var("a", type)};
  if (op >= Op::Add) parameters.push_back(make_var("b", type));
  return {call(op, parameters), parameters, cpu};
}

void Expansion::run(Step& step) const {
  const Step& a = steps_[step.operands[0]];
  const Step& b = steps_[step.operands[1]];
  const Step& c = steps_[step.operands[2]];
  step.called_library = is_library_call(step.op) || a.called_library || b.called_library || c.called_library;
  if (step.op == Op::Select) {
    const Step& taken = a.value.integer != 0 ? b : c;
    step.value = taken.value;
    step.called_library = a.called_library || taken.called_library;
  } else if (step.op == Op::Cast) {
    step.value = cast_scalar(step.type, step.operand_type, a.value);
  } else if (step.op == Op::Bitcast) {
    step.value = bitcast_scalar(step.type, step.operand_type, a.value);
  } else {
    step.value = apply(step.op, step.operand_type, a.value, b.value, c.value);
  }
}

Scalar Expansion::evaluate(Scalar a, Scalar b) {
  steps_[1].value = a;
  steps_[2].value = b;
  for (Step& step : steps_) {
    if (step.op != Op::Const) run(step);
  }
  return steps_.back().value;
}

bool Expansion::met_subnormal() const {
  return std::ranges::any_of(steps_, [](const Step& step) {
    return is_float(step.type) && step.value.real() != 0 && std::ilogb(step.value.real()) < least_exponent(step.type);
  });
}

double ulp_error(ScalarType type, double got, long double want) {
  if (std::isnan(got) || std::isnan(want)) return std::isnan(got) && std::isnan(want) ? 0 : kInfinity;
  if (std::signbit(got) != std::signbit(want)) return kInfinity;
  const double rounded = round_real(type, static_cast<double>(want)).real();
  if (want == 0 || std::isinf(rounded)) return got == rounded ? 0 : kInfinity;
  const int exponent = std::max(std::ilogb(want), least_exponent(type));
  return static_cast<double>(std::ldexp(std::fabs(got - want), precision_of(type) - 1 - exponent));
}

std::vector<double> special_values(ScalarType type) {
  const double epsilon = std::ldexp(1.0, 1 - precision_of(type));
  const double least = std::ldexp(1.0, least_exponent(type));
  const double greatest = 2 / least * (2 - epsilon);
  std::vector<double> values = {std::nan("")};
  for (const double size :
       {0.0, least * epsilon, least * (1 - epsilon), least, epsilon / 2, 0.5, 1 - epsilon / 2, 1.0, 1 + epsilon, 1.5,
        2.0, 3.0, 1 / epsilon - 0.5, 2 / epsilon - 1, 2 / epsilon, greatest, kInfinity}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

std::vector<double> neighbourhood(ScalarType type, long double centre, int count) {
  const ScalarType bits_type = integer_type(bytes_of(type), true);
  const int64_t bits = bitcast_scalar(bits_type, type, round_real(type, static_cast<double>(centre))).integer;
  std::vector<double> values;
  for (int step = -count; step <= count; ++step)
    values.push_back(bitcast_scalar(type, bits_type, {wrapping_add(bits, step)}).real());
  return values;
}

double Sampler::any() {
  return bitcast_scalar(type_, integer_type(bytes_of(type_), true), {static_cast<int64_t>(bits())}).real();
}

double Sampler::between(double low, double high) {
  const long double fraction = std::ldexp(static_cast<long double>(bits()), -64);
  return round_real(type_, static_cast<double>(low + (high - low) * fraction)).real();
}

}  // namespace tw
