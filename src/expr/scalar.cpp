#include "expr/scalar.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw {
namespace {

static_assert(std::endian::native == std::endian::little, "values are stored as the low bytes of their bits");

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Scalar truth(bool value) { return {value ? 1 : 0}; }

Scalar highest(ScalarType type) {
  if (is_float(type)) return Scalar::of_real(kInfinity);
  return is_signed(type) ? Scalar{INT64_MAX >> (64 - bits_of(type))} : wrap_integer(type, -1);
}

Scalar lowest(ScalarType type) {
  if (is_float(type)) return Scalar::of_real(-kInfinity);
  return {is_signed(type) ? ~highest(type).integer : 0};
}

uint64_t to_bits(ScalarType type, Scalar value) {
  if (is_half(type)) return round_to_half(type, value.real());
  if (type == ScalarType::F32) return std::bit_cast<uint32_t>(static_cast<float>(value.real()));
  return static_cast<uint64_t>(value.integer);
}

Scalar from_bits(ScalarType type, uint64_t bits) {
  if (is_half(type)) return Scalar::of_real(half_to_float(type, static_cast<uint16_t>(bits)));
  if (type == ScalarType::F32) return Scalar::of_real(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return type == ScalarType::F64 ? Scalar{static_cast<int64_t>(bits)} : wrap_integer(type, static_cast<int64_t>(bits));
}

template <typename Real>
Real real_mod(Real a, Real b) {
  const Real remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(Real{0}, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/// As NumPy: exact where `floor(a / b)` would round up to the next whole number.
template <typename Real>
Real real_floor_div(Real a, Real b) {
  if (b == 0) return a / b;
  const Real remainder = std::fmod(a, b);
  Real quotient = (a - remainder) / b;
  if (remainder != 0 && (remainder < 0) != (b < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(Real{0}, a / b);
  const Real whole = std::floor(quotient);
  return quotient - whole > Real{0.5} ? whole + 1 : whole;
}

double real_min(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

/// Computed in `double`, which rounds to the right `float` for every basic operation.
double apply_real(Op op, bool single, double a, double b, double c) {
  const auto narrow = [](double value) { return static_cast<float>(value); };
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Sigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::FloorDiv: return single ? real_floor_div(narrow(a), narrow(b)) : real_floor_div(a, b);
    case Op::Mod: return real_mod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Atan2: return std::atan2(a, b);
    case Op::Min: return real_min(a, b);
    case Op::Max: return -real_min(-a, -b);
    case Op::MulAdd:
    case Op::Fma: return single ? std::fma(narrow(a), narrow(b), narrow(c)) : std::fma(a, b, c);
    default: fail_internal("not an operation on floats");
  }
}

int64_t integer_power(bool has_sign, int64_t base, int64_t exponent) {
  if (has_sign && exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U) {
    if ((bits & 1U) != 0) result = wrapping_mul(result, base);
    base = wrapping_mul(base, base);
  }
  return result;
}

int64_t apply_integer(Op op, ScalarType type, int64_t a, int64_t b, int64_t c) {
  const bool has_sign = is_signed(type);
  const auto unsigned_a = static_cast<uint64_t>(a);
  const auto unsigned_b = static_cast<uint64_t>(b);
  const bool less = has_sign ? a < b : unsigned_a < unsigned_b;
  const bool shifts_out = unsigned_b >= static_cast<uint64_t>(bits_of(type));
  const auto half = [](int64_t pair, int shift) { return int64_t{static_cast<int16_t>(pair >> shift)}; };
  switch (op) {
    case Op::Neg: return wrapping_mul(a, -1);
    case Op::Not: return type == ScalarType::Bool ? a ^ 1 : ~a;
    case Op::Abs: return has_sign && a < 0 ? wrapping_mul(a, -1) : a;
    case Op::Add: return wrapping_add(a, b);
    case Op::Sub: return static_cast<int64_t>(unsigned_a - unsigned_b);
    case Op::Mul: return wrapping_mul(a, b);
    case Op::FloorDiv:
      if (b == 0) return 0;
      if (!has_sign) return static_cast<int64_t>(unsigned_a / unsigned_b);
      return b == -1 ? wrapping_mul(a, -1) : floor_div(a, b);
    case Op::Mod:
      if (b == 0 || (has_sign && b == -1)) return 0;
      return has_sign ? floor_mod(a, b) : static_cast<int64_t>(unsigned_a % unsigned_b);
    case Op::Pow: return integer_power(has_sign, a, b);
    case Op::Min: return less ? a : b;
    case Op::Max: return less ? b : a;
    case Op::Shl: return shifts_out ? 0 : static_cast<int64_t>(unsigned_a << unsigned_b);
    case Op::Shr:
      if (has_sign) return a >> (shifts_out ? 63 : b);
      return shifts_out ? 0 : static_cast<int64_t>(unsigned_a >> unsigned_b);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::MulAdd: return wrapping_add(wrapping_mul(a, b), c);
    case Op::DotPairs: return half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16);
    default: fail_internal("not an operation on integers");
  }
}

template <typename Value>
bool compare(Op op, Value a, Value b) {
  if (op == Op::Lt) return a < b;
  if (op == Op::Le) return a <= b;
  return op == Op::Eq ? a == b : a != b;
}

Scalar saturate(ScalarType to, double value) {
  if (std::isnan(value)) return {};
  if (value >= std::ldexp(1.0, bits_of(to) - (is_signed(to) ? 1 : 0))) return highest(to);
  if (value <= static_cast<double>(lowest(to).integer)) return lowest(to);
  return {is_signed(to) ? static_cast<int64_t>(value) : static_cast<int64_t>(static_cast<uint64_t>(value))};
}

}  // namespace

Scalar wrap_integer(ScalarType type, int64_t value) {
  if (type == ScalarType::Bool) return truth(value != 0);
  const int spare = 64 - bits_of(type);
  const uint64_t raised = static_cast<uint64_t>(value) << spare;
  return {is_signed(type) ? static_cast<int64_t>(raised) >> spare : static_cast<int64_t>(raised >> spare)};
}

Scalar round_real(ScalarType type, double value) {
  if (is_half(type)) return Scalar::of_real(half_to_float(type, round_to_half(type, value)));
  return Scalar::of_real(type == ScalarType::F32 ? static_cast<float>(value) : value);
}

Scalar cast_scalar(ScalarType to, ScalarType from, Scalar value) {
  if (is_float(from)) {
    if (is_float(to)) return round_real(to, value.real());
    return to == ScalarType::Bool ? truth(value.real() != 0) : saturate(to, value.real());
  }
  if (!is_float(to)) return wrap_integer(to, value.integer);
  const auto convert = [&](auto whole) {
    // Rounding to odd first keeps the detour through `double` from rounding a second time.
    if (is_half(to) && std::fabs(static_cast<double>(whole)) > 0x1p53)
      whole = (whole | ((whole & 2047) + 2047)) & ~2047;
    return to == ScalarType::F32 ? Scalar::of_real(static_cast<float>(whole))
                                 : round_real(to, static_cast<double>(whole));
  };
  return from == ScalarType::U64 ? convert(static_cast<uint64_t>(value.integer)) : convert(value.integer);
}

Scalar bitcast_scalar(ScalarType to, ScalarType from, Scalar value) { return from_bits(to, to_bits(from, value)); }

Scalar apply(Op op, ScalarType type, Scalar a, Scalar b, Scalar c) {
  if (is_float(type)) {
    if (is_comparison(op)) return truth(compare(op, a.real(), b.real()));
    if (op == Op::IsNan) return truth(std::isnan(a.real()));
    if (op == Op::IsInf) return truth(std::isinf(a.real()));
    return round_real(type, apply_real(op, type == ScalarType::F32, a.real(), b.real(), c.real()));
  }
  if (!is_comparison(op)) return wrap_integer(type, apply_integer(op, type, a.integer, b.integer, c.integer));
  if (is_signed(type)) return truth(compare(op, a.integer, b.integer));
  return truth(compare(op, static_cast<uint64_t>(a.integer), static_cast<uint64_t>(b.integer)));
}

Scalar identity_of(ReduceKind kind, ScalarType type) {
  const Op combiner = combiner_of(kind);
  if (combiner == Op::Min) return highest(type);
  if (combiner == Op::Max) return lowest(type);
  return cast_scalar(type, ScalarType::I64, {combiner == Op::Mul ? 1 : 0});
}

Scalar load_scalar(ScalarType type, const std::byte* address) {
  const auto read = [&](auto bits) {
    std::memcpy(&bits, address, sizeof bits);
    return from_bits(type, bits);
  };
  switch (bytes_of(type)) {
    case 1: return read(uint8_t{});
    case 2: return read(uint16_t{});
    case 4: return read(uint32_t{});
    default: return read(uint64_t{});
  }
}

void store_scalar(ScalarType type, std::byte* address, Scalar value) {
  const uint64_t bits = to_bits(type, value);
  std::memcpy(address, &bits, static_cast<size_t>(bytes_of(type)));
}

}  // namespace tw
