#include <algorithm>
#include <cmath>

#include "sim/cuda/instructions.h"
#include "sim/cuda/numbers.h"

namespace tw::sim {
namespace {

constexpr std::string_view kNumbers = "u16 u32 u64 s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64";
constexpr std::string_view kReals = "f16 f16x2 bf16 bf16x2 f32 f64";

using Reals = std::array<double, 3>;
using RealFunction = double (*)(const Reals&);

void take_operands(Instruction& instruction, PtxType type, int inputs) {
  instruction.output(type.register_bits());
  for (int i = 0; i < inputs; ++i) instruction.input(type.register_bits());
}

/// A double has more than twice the digits of the narrower types, so one operation in it rounds as theirs does.
Operation real_operation(Instruction& instruction, PtxType type, int inputs, RealFunction function) {
  if (type.kind == PtxType::Kind::Brain) instruction.needs(80);
  const bool flushes = instruction.take("ftz");
  take_operands(instruction, type, inputs);
  if (type.bits == 32 && !flushes) {
    return {.compute = [=](const Inputs& in) {
      const auto value = [&](int i) -> double { return std::bit_cast<float>(static_cast<uint32_t>(in[i])); };
      return bits_of_real(function({value(0), value(1), value(2)}), type);
    }};
  }
  return {.compute = [=](const Inputs& in) {
    uint64_t result = 0;
    for (int shift = 0; shift < type.register_bits(); shift += type.bits) {
      Reals values{};
      for (int i = 0; i < inputs; ++i)
        values[i] = real_of(flushes ? flushed(in[i] >> shift, type) : in[i] >> shift, type);
      const uint64_t bits = bits_of_real(function(values), type);
      result |= (flushes ? flushed(bits, type) : bits) << shift;
    }
    return result;
  }};
}

Operation decode_sum(Instruction& instruction) {
  const PtxType type = instruction.take_type(kNumbers);
  const bool adds = instruction.opcode() == "add";
  if (type.kind == PtxType::Kind::Brain) instruction.needs(90);
  if (type.is_float()) {
    instruction.take("rn");
    return real_operation(
        instruction, type, 2,
        adds ? +[](const Reals& x) { return x[0] + x[1]; } : +[](const Reals& x) { return x[0] - x[1]; });
  }
  take_operands(instruction, type, 2);
  return {.compute = [=](const Inputs& in) { return adds ? in[0] + in[1] : in[0] - in[1]; }};
}

/// `mul` and, for integers, `mad`.
Operation decode_product(Instruction& instruction) {
  const bool adds = instruction.opcode() == "mad";
  const PtxType type = instruction.take_type(adds ? "u16 u32 u64 s16 s32 s64" : kNumbers);
  if (type.kind == PtxType::Kind::Brain) instruction.needs(90);
  if (type.is_float()) {
    instruction.take("rn");
    return real_operation(instruction, type, 2, [](const Reals& x) { return x[0] * x[1]; });
  }
  const int part = type.bits == 64 ? instruction.require_any({"lo"}) : instruction.require_any({"lo", "hi", "wide"});
  const int result_bits = part == 2 ? 2 * type.bits : type.bits;
  instruction.output(result_bits);
  instruction.input(type.bits);
  instruction.input(type.bits);
  if (adds) instruction.input(result_bits);
  return {.compute = [=](const Inputs& in) {
    return (extended(in[0], type) * extended(in[1], type) >> (part == 1 ? type.bits : 0)) + in[2];
  }};
}

Operation decode_fused(Instruction& instruction) {
  instruction.require({"rn"});
  const PtxType type = instruction.take_type(kReals);
  if (type.bits == 64)
    return real_operation(instruction, type, 3, [](const Reals& x) { return std::fma(x[0], x[1], x[2]); });
  return real_operation(instruction, type, 3, [](const Reals& x) {
    const double product = x[0] * x[1];
    const double sum = product + x[2];
    const double addend = sum - product;
    return to_odd(sum, (product - (sum - addend)) + (x[2] - addend));
  });
}

/// Minus zero is the lesser zero.
template <bool Greatest, bool KeepsNan>
double extreme(const Reals& x) {
  if (std::isnan(x[0]) || std::isnan(x[1])) return std::isnan(x[0]) == KeepsNan ? x[0] : x[1];
  const bool first_is_less = x[0] < x[1] || (x[0] == x[1] && std::signbit(x[0]));
  return first_is_less == Greatest ? x[1] : x[0];
}

template <bool Greatest>
Operation decode_extreme(Instruction& instruction) {
  const PtxType type = instruction.take_type(kNumbers);
  if (!type.is_float()) {
    take_operands(instruction, type, 2);
    return {.compute = [=](const Inputs& in) { return is_less(in[0], in[1], type) == Greatest ? in[1] : in[0]; }};
  }
  const bool keeps_nan = type.bits < 64 && instruction.take("NaN");
  if (keeps_nan || type.bits == 16) instruction.needs(80);
  return real_operation(instruction, type, 2, keeps_nan ? extreme<Greatest, true> : extreme<Greatest, false>);
}

Operation decode_sign(Instruction& instruction) {
  const PtxType type = instruction.take_type("s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64");
  const bool negates = instruction.opcode() == "neg";
  if (type.is_float()) {
    return real_operation(
        instruction, type, 1,
        negates ? +[](const Reals& x) { return -x[0]; } : +[](const Reals& x) { return std::fabs(x[0]); });
  }
  take_operands(instruction, type, 1);
  return {.compute = [=](const Inputs& in) { return negates || is_less(in[0], 0, type) ? 0 - in[0] : in[0]; }};
}

Operation decode_divide(Instruction& instruction) {
  const PtxType type = instruction.take_type("f32 f64");
  if (instruction.require_any({"rn", "full", "approx"}) != 2) {
    return real_operation(instruction, type, 2, [](const Reals& x) { return x[0] / x[1]; });
  }
  // It multiplies by a reciprocal, which is flushed to zero.
  return real_operation(instruction, type, 2,
                        [](const Reals& x) { return std::fabs(x[1]) > 0x1p126 ? x[0] * (0 / x[1]) : x[0] / x[1]; });
}

/// The approximate ones are as exact as the host's library.
Operation decode_function(Instruction& instruction) {
  const std::string_view name = instruction.opcode();
  if (name == "rcp" || name == "sqrt") {
    instruction.require_any({"rn", "approx"});
  } else {
    instruction.require({"approx"});
  }
  const PtxType type = instruction.take_type(name == "rcp" || name.ends_with("sqrt") ? "f32 f64" : "f32");
  const std::array<std::pair<std::string_view, RealFunction>, 8> functions = {{
      {"rcp", [](const Reals& x) { return 1 / x[0]; }},
      {"sqrt", [](const Reals& x) { return std::sqrt(x[0]); }},
      {"rsqrt", [](const Reals& x) { return 1 / std::sqrt(x[0]); }},
      {"ex2", [](const Reals& x) { return std::exp2(x[0]); }},
      {"lg2", [](const Reals& x) { return std::log2(x[0]); }},
      {"sin", [](const Reals& x) { return std::sin(x[0]); }},
      {"cos", [](const Reals& x) { return std::cos(x[0]); }},
      {"tanh", [](const Reals& x) { return std::tanh(x[0]); }},
  }};
  const auto* function = std::ranges::find_if(functions, [&](const auto& entry) { return entry.first == name; });
  return real_operation(instruction, type, 1, function->second);
}

Operation decode_logic(Instruction& instruction) {
  const PtxType type = instruction.take_type("pred b16 b32 b64");
  const std::string_view name = instruction.opcode();
  take_operands(instruction, type, name == "not" ? 1 : 2);
  if (name == "not") return {.compute = [=](const Inputs& in) { return low_bits(~in[0], type.bits); }};
  if (name == "and") return {.compute = [](const Inputs& in) { return in[0] & in[1]; }};
  if (name == "or") return {.compute = [](const Inputs& in) { return in[0] | in[1]; }};
  return {.compute = [](const Inputs& in) { return in[0] ^ in[1]; }};
}

Operation decode_shift(Instruction& instruction) {
  const bool left = instruction.opcode() == "shl";
  const PtxType type = instruction.take_type(left ? "b16 b32 b64" : "b16 b32 b64 u16 u32 u64 s16 s32 s64");
  take_operands(instruction, type, 1);
  instruction.input(32);
  return {.compute = [=](const Inputs& in) -> uint64_t {
    const uint64_t value = extended(in[0], type);
    const uint64_t count = low_bits(in[1], 32);
    if (type.kind == PtxType::Kind::Signed) return static_cast<int64_t>(value) >> std::min<uint64_t>(count, 63);
    return count >= 64 ? 0 : left ? value << count : value >> count;
  }};
}

Operation decode_permute(Instruction& instruction) {
  take_operands(instruction, instruction.take_type("b32"), 3);
  return {.compute = [](const Inputs& in) {
    const uint64_t bytes = in[1] << 32U | low_bits(in[0], 32);
    uint64_t result = 0;
    for (unsigned i = 0; i < 4; ++i) {
      const uint64_t selector = in[2] >> (4 * i);
      const uint64_t byte = low_bits(bytes >> (8 * (selector & 7U)), 8);
      result |= ((selector & 8U) == 0 ? byte : (byte >> 7U) * 0xFF) << (8 * i);
    }
    return result;
  }};
}

Operation decode_compare(Instruction& instruction) {
  // Each comparison is a set of the outcomes less (1), equal (2), greater (4) and unordered (8).
  const PtxType type = instruction.take_type("b16 b32 b64 u16 u32 u64 s16 s32 s64 f16 f32 f64");
  const int outcomes = 1 + instruction.require_any({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                                    "leu", "gtu", "neu", "geu"});
  const bool is_equality = outcomes == 2 || outcomes == 5;
  if ((!type.is_float() && outcomes > 6) || (type.kind == PtxType::Kind::Bits && !is_equality)) {
    instruction.refuse("is no comparison of this type");
  }
  instruction.output(1);
  instruction.input(type.bits);
  instruction.input(type.bits);
  return {.compute = [=](const Inputs& in) -> uint64_t {
    int outcome = is_less(in[0], in[1], type) ? 1 : is_less(in[1], in[0], type) ? 4 : 2;
    if (type.is_float()) {
      const double a = real_of(in[0], type);
      const double b = real_of(in[1], type);
      outcome = a < b ? 1 : a == b ? 2 : a > b ? 4 : 8;
    }
    return (outcomes & outcome) != 0 ? 1 : 0;
  }};
}

Operation decode_select(Instruction& instruction) {
  take_operands(instruction, instruction.take_type("b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64"), 2);
  instruction.input(1);
  return {.compute = [](const Inputs& in) { return in[2] != 0 ? in[0] : in[1]; }};
}

}  // namespace

std::vector<Decoder> arithmetic_decoders() {
  return {{"add", decode_sum},      {"sub", decode_sum},      {"mul", decode_product},
          {"mad", decode_product},  {"fma", decode_fused},    {"min", decode_extreme<false>},
          {"neg", decode_sign},     {"abs", decode_sign},     {"max", decode_extreme<true>},
          {"div", decode_divide},   {"rcp", decode_function}, {"sqrt", decode_function},
          {"ex2", decode_function}, {"lg2", decode_function}, {"rsqrt", decode_function},
          {"sin", decode_function}, {"cos", decode_function}, {"tanh", decode_function},
          {"and", decode_logic},    {"or", decode_logic},     {"xor", decode_logic},
          {"not", decode_logic},    {"shl", decode_shift},    {"shr", decode_shift},
          {"prmt", decode_permute}, {"setp", decode_compare}, {"selp", decode_select}};
}

}  // namespace tw::sim
