#include <algorithm>
#include <cmath>

#include "sim/cuda/instructions.h"
#include "sim/cuda/machine.h"
#include "sim/cuda/numbers.h"

namespace tw::sim {
namespace {

constexpr std::string_view kConvertible = "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 f16x2 bf16x2";
constexpr PtxType kF32{PtxType::Kind::Float, 32};

uint64_t highest_of(PtxType type) {
  return low_bits(~uint64_t{0}, type.bits - (type.kind == PtxType::Kind::Signed ? 1 : 0));
}
uint64_t lowest_of(PtxType type) { return type.kind == PtxType::Kind::Signed ? ~highest_of(type) : 0; }

double round_to_whole(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::TowardZero: return std::trunc(value);
    case Rounding::Down: return std::floor(value);
    case Rounding::Up: return std::ceil(value);
    case Rounding::Nearest: break;
  }
  return std::nearbyint(value);
}

struct Conversion {
  PtxType to;
  PtxType from;
  std::optional<Rounding> rounding;
  std::optional<Rounding> whole_rounding;
  bool flushes = false;
  bool saturates = false;

  [[nodiscard]] uint64_t operator()(uint64_t bits) const {
    if (!from.is_float()) return to.is_float() ? integer_to_real(extended(bits, from)) : resize(extended(bits, from));
    double value = real_of(flushes && from == kF32 ? flushed(bits, from) : bits, from);
    if (whole_rounding) value = round_to_whole(value, *whole_rounding);
    return to.is_float() ? encode(value) : real_to_integer(value);
  }

  [[nodiscard]] bool is_negative(uint64_t value) const {
    return from.kind == PtxType::Kind::Signed && static_cast<int64_t>(value) < 0;
  }

  [[nodiscard]] uint64_t resize(uint64_t value) const {
    if (!saturates) return extended(value, to);
    if (!is_negative(value)) return std::min(value, highest_of(to));
    return to.kind == PtxType::Kind::Signed ? std::max(value, lowest_of(to)) : 0;
  }

  [[nodiscard]] uint64_t integer_to_real(uint64_t value) const {
    const uint64_t magnitude = is_negative(value) ? 0 - value : value;
    const auto high = static_cast<double>(magnitude >> 32U << 32U);
    const auto low = static_cast<double>(low_bits(magnitude, 32));
    const double sum = high + low;
    const double real = to.bits == 64 ? sum : to_odd(sum, low - (sum - high));
    return encode(is_negative(value) ? -real : real);
  }

  [[nodiscard]] uint64_t encode(double value) const {
    if (saturates) value = value > 0 ? std::min(value, 1.0) : 0;
    const uint64_t bits = bits_of_real(value, to, rounding.value_or(Rounding::Nearest));
    return flushes && to == kF32 ? flushed(bits, to) : bits;
  }

  /// A NaN gives zero only where neither type has 64 bits.
  [[nodiscard]] uint64_t real_to_integer(double value) const {
    if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? extended(uint64_t{1} << (to.bits - 1), to) : 0;
    if (value >= static_cast<double>(highest_of(to))) return highest_of(to);
    if (value <= static_cast<double>(static_cast<int64_t>(lowest_of(to)))) return lowest_of(to);
    return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value);
  }
};

Operation decode_to_tf32(Instruction& instruction) {
  const int rounding = instruction.require_any({"rna", "rn", "rz"});
  instruction.needs(rounding == 0 ? 80 : 90);
  instruction.take_type("f32");
  instruction.output(32);
  instruction.input(32);
  return {.compute = [=](const Inputs& in) -> uint64_t {
    constexpr uint64_t kDropped = 0x1FFF;
    const uint64_t bits = low_bits(in[0], 32);
    if (std::isnan(real_of(bits, kF32))) return 0x7FFFFFFF & ~kDropped;
    const uint64_t half = rounding == 0 ? 0x1000 : rounding == 1 ? 0xFFF + (bits >> 13U & 1U) : 0;
    return (bits + half) & ~kDropped;
  }};
}

void check_conversion(const Instruction& instruction, const Conversion& conversion) {
  const auto [to, from] = std::pair(conversion.to, conversion.from);
  const bool can_lose = to.is_float() && (!from.is_float() || to.bits < from.bits);
  if (can_lose && !conversion.rounding) instruction.refuse("needs .rn, .rz, .rm or .rp");
  if (from.is_float() && !to.is_float() && !conversion.whole_rounding)
    instruction.refuse("needs .rni, .rzi, .rmi or .rpi");
  const bool between_halves = to.is_float() && to.bits == from.bits && to.kind != from.kind;
  if (conversion.rounding && !can_lose && !between_halves) instruction.refuse("is exact, and takes no rounding");
  if (conversion.whole_rounding && (!from.is_float() || (to.is_float() && to != from))) {
    instruction.refuse("cannot round to a whole number");
  }
  if (from.count == 2 || (to.count == 2 && from != kF32)) instruction.refuse("packs only two f32 values");
  if (to.bits == 64 && conversion.rounding.value_or(Rounding::Nearest) != Rounding::Nearest) {
    instruction.refuse("is simulated only with .rn");
  }
  if (to.count == 2) instruction.needs(80);
  if (to.kind == PtxType::Kind::Brain) instruction.needs(from == kF32 ? 80 : 90);
  if (from.kind == PtxType::Kind::Brain) instruction.needs(to == kF32 ? 80 : 90);
}

Operation decode_convert(Instruction& instruction) {
  if (instruction.take("tf32")) return decode_to_tf32(instruction);
  const auto take_rounding = [&](std::initializer_list<std::string_view> names) -> std::optional<Rounding> {
    const std::optional<int> position = instruction.take_any(names);
    return position ? std::optional(static_cast<Rounding>(*position)) : std::nullopt;
  };
  const Conversion conversion{.to = instruction.take_type(kConvertible),
                              .from = instruction.take_type(kConvertible),
                              .rounding = take_rounding({"rn", "rz", "rm", "rp"}),
                              .whole_rounding = take_rounding({"rni", "rzi", "rmi", "rpi"}),
                              .flushes = instruction.take("ftz"),
                              .saturates = instruction.take("sat")};
  check_conversion(instruction, conversion);
  instruction.output(conversion.to.register_bits(), !conversion.to.is_float());
  instruction.input(conversion.from.bits, !conversion.from.is_float());
  // The commonest conversions skip the general one's choices.
  const bool is_plain = conversion.from.is_float() && conversion.to.is_float() && conversion.to.count == 1 &&
                        !conversion.whole_rounding && !conversion.flushes && !conversion.saturates;
  if (is_plain) {
    return {.compute = [to = conversion.to, from = conversion.from,
                        rounding = conversion.rounding.value_or(Rounding::Nearest)](const Inputs& in) {
      return bits_of_real(real_of(in[0], from), to, rounding);
    }};
  }
  if (conversion.to.count == 1) return {.compute = [=](const Inputs& in) { return conversion(in[0]); }};
  instruction.input(32);
  return {.compute = [=](const Inputs& in) { return conversion(in[0]) << 16U | conversion(in[1]); }};
}

/// Also packs and unpacks, the first part being the lowest.
Operation decode_move(Instruction& instruction) {
  const int bits = instruction.take_type("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64").bits;
  const auto count_parts = [&] {
    const int parts = instruction.vector_size();
    if (parts != 0 && parts != 2 && parts != 4) instruction.refuse("packs and unpacks 2 or 4 parts");
    return parts;
  };
  if (const int parts = count_parts(); parts > 0) {
    instruction.outputs(parts, bits / parts);
    instruction.input(bits);
    return {.execute = [=](Machine&, Thread& thread) {
      for (int i = 0; i < parts; ++i) thread.out[i] = thread.in[0] >> (i * bits / parts);
    }};
  }
  instruction.output(bits);
  const int parts = std::max(count_parts(), 1);
  parts == 1 ? instruction.input(bits) : instruction.inputs(parts, bits / parts);
  return {.compute = [=](const Inputs& in) {
    uint64_t packed = 0;
    for (int i = 0; i < parts; ++i) packed |= low_bits(in[i], bits / parts) << (i * bits / parts);
    return packed;
  }};
}

Operation decode_convert_address(Instruction& instruction) {
  const bool from_generic = instruction.take("to");
  const bool is_global = instruction.require_any({"global", "shared", "shared::cta"}) == 0;
  instruction.take_type("u64");
  instruction.output(64);
  instruction.input(64);
  return {.execute = [=](Machine&, Thread& thread) {
    const uint64_t shared_start = static_cast<uint64_t>(thread.block->rank) << kRankShift | kSharedBase;
    const uint64_t offset = is_global ? 0 : reinterpret_cast<uintptr_t>(thread.block->shared.begin) - shared_start;
    thread.out[0] = from_generic ? thread.in[0] - offset : thread.in[0] + offset;
  }};
}

Operation decode_map_address(Instruction& instruction) {
  instruction.needs(90);
  instruction.require({"shared::cluster"});
  const int bits = instruction.take_type("u32 u64").bits;
  instruction.output(bits);
  instruction.input(bits);
  instruction.input(32);
  return {.compute = [](const Inputs& in) { return low_bits(in[1], 32) << kRankShift | low_bits(in[0], kRankShift); }};
}

}  // namespace

std::vector<Decoder> conversion_decoders() {
  return {
      {"cvt", decode_convert}, {"mov", decode_move}, {"cvta", decode_convert_address}, {"mapa", decode_map_address}};
}

}  // namespace tw::sim
