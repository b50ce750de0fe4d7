#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "expr/scalar.h"
#include "sim/ascend/core.h"

namespace tw::sim::ascend {
namespace {

using enum ScalarType;

constexpr size_t kRepeatBytes = 256;
constexpr size_t kMostLanes = 128;
/// `vrec` and `vrsqrt` keep this many bits, and give 0.998 for 1 as the documentation shows.
constexpr int kEstimateBits = 9;

/// An operand's strides are in blocks.
struct Stream {
  Address base;
  ScalarType type = F32;
  int64_t block_stride = 1;
  int64_t repeat_stride = 8;

  [[nodiscard]] size_t bytes() const { return static_cast<size_t>(bytes_of(type)); }
  [[nodiscard]] Address block(int64_t repeat, size_t lane) const {
    return base +
           (repeat * repeat_stride + static_cast<int64_t>(lane * bytes() / kBlock) * block_stride) * kAscendBlockBytes;
  }
};

struct Lanes {
  std::array<Scalar, kMostLanes> values{};
  std::array<bool, kMostLanes> is_junk{};
};

/// Overflow gives the largest finite value, and a NaN becomes 0.
Scalar saturated(ScalarType type, double value) {
  const double most = type == F16 ? 65504 : FLT_MAX;
  return round_real(type, std::isnan(value) ? 0 : std::clamp(value, -most, most));
}

double coarse(double value) {
  int exponent = 0;
  const double fraction = std::frexp(std::abs(value), &exponent);
  const double below = std::ceil(std::ldexp(fraction, kEstimateBits + 1)) - (fraction == 0.5 ? 1 : 0.5);
  return value == 0 ? 0 : std::copysign(std::ldexp(below, exponent - kEstimateBits - 1), value);
}

/// The lanes of one instruction, and their blocks.
class Repeats {
 public:
  Repeats(Core& core, size_t widest_bytes) : core_(core), count_(kRepeatBytes / widest_bytes) {
    if (!core.vector_mask) core.fault("runs before any set_vector_mask");
    for (size_t lane = 0; lane < count_; ++lane)
      is_on_.at(lane) = ((core.vector_mask->at(lane / 64) >> (lane % 64)) & 1U) != 0;
    if (std::ranges::count(is_on_, true) == 0) core.fault("has an empty mask");
  }

  [[nodiscard]] size_t count() const { return count_; }
  [[nodiscard]] bool is_on(size_t lane) const { return is_on_.at(lane); }

  /// A block that the same repeat writes is remembered as written.
  void load(const Stream& from, int64_t repeat, Lanes& lanes, const Stream* written = nullptr) const {
    for_each_block(from, repeat, [&](Address block, size_t first, size_t end) {
      core_.require_inside(block, kBlock, AccessKind::Read);
      if (written == nullptr || written->bytes() != from.bytes() || written->block(repeat, first) != block)
        core_.touch(block, kBlock, AccessKind::Read);
      for (size_t lane = first; lane < end; ++lane, block.offset += from.bytes()) {
        lanes.values.at(lane) = load_scalar(from.type, block.data());
        lanes.is_junk.at(lane) = (block.junk()[0] | block.junk()[from.bytes() - 1]) != 0;
      }
    });
  }

  void store(const Stream& to, int64_t repeat, const Lanes& lanes) const {
    for_each_block(to, repeat, [&](Address block, size_t first, size_t end) {
      if (repeat == 0 || to.repeat_stride != 0) core_.touch(block, kBlock, AccessKind::Write);
      for (size_t lane = first; lane < end; ++lane, block.offset += to.bytes()) {
        if (!is_on(lane)) continue;
        store_scalar(to.type, block.data(), lanes.values.at(lane));
        std::fill_n(block.junk(), to.bytes(), lanes.is_junk.at(lane) ? 1 : 0);
      }
    });
  }

 private:
  template <typename Visit>
  void for_each_block(const Stream& stream, int64_t repeat, const Visit& visit) const {
    const size_t width = kBlock / stream.bytes();
    for (size_t first = 0; first < count_; first += width) {
      const std::span<const bool> own = std::span(is_on_).subspan(first, width);
      if (std::ranges::find(own, true) != own.end()) visit(stream.block(repeat, first), first, first + width);
    }
  }

  Core& core_;
  size_t count_;
  std::array<bool, kMostLanes> is_on_{};
};

/// Gives a lane's result from those of the operands, which have the type.
using Function = Scalar (*)(ScalarType, Scalar, Scalar);

struct Lanewise {
  Stream to;
  std::vector<Stream> from;
  Scalar scalar;  // in place of the operands that it lacks
  int64_t repeats = 1;
  bool clears_junk = false;  // where the other operand is 0
  bool accumulates = false;  // its last operand may be what an earlier repeat wrote
};

void run_lanewise(Core& core, const Lanewise& work, Function function) {
  const Stream& typed = work.from.empty() ? work.to : work.from.front();
  const Repeats lanes(core, std::max(work.to.bytes(), typed.bytes()));
  if (work.to.bytes() != typed.bytes() && (work.to.bytes() < typed.bytes() ? work.to : typed).block_stride != 1)
    core.fault("has a block stride other than 1 on its narrow side, whose effect is not published");
  std::array<Lanes, 2> in;
  for (Lanes& operand : in) operand.values.fill(work.scalar);
  Lanes out;
  for (int64_t repeat = 0; repeat < work.repeats; ++repeat) {
    for (size_t operand = 0; operand < work.from.size(); ++operand) {
      const bool may_coincide = repeat == 0 || work.to.repeat_stride != 0 || (work.accumulates && operand == 1);
      lanes.load(work.from[operand], repeat, in.at(operand), may_coincide ? &work.to : nullptr);
    }
    for (size_t lane = 0; lane < lanes.count(); ++lane) {
      const auto is_zero = [&](const Lanes& side) {
        return !side.is_junk.at(lane) && side.values.at(lane).integer == 0;
      };
      const bool is_cleared = work.clears_junk && (is_zero(in[0]) || is_zero(in[1]));
      out.is_junk.at(lane) = (in[0].is_junk.at(lane) || in[1].is_junk.at(lane)) && !is_cleared;
      out.values.at(lane) = function(typed.type, in[0].values.at(lane), in[1].values.at(lane));
    }
    lanes.store(work.to, repeat, out);
  }
}

/// These are the 910B's figures, as no others are published.
Cost cost_of(int64_t repeats, int cycles_a_repeat) { return {static_cast<double>(repeats * cycles_a_repeat), 24}; }

Stream stream_of(const Command& command, size_t pointer, size_t block_stride, size_t repeat_stride) {
  return {command.addresses.at(pointer), command.types.at(pointer), command.numbers.at(block_stride),
          command.numbers.at(repeat_stride)};
}

template <Function Compute, int Cycles>
Cost binary(Core& core, const Command& command) {
  const std::string_view name = command.instruction->name;
  run_lanewise(core,
               {.to = stream_of(command, 0, 4, 7),
                .from = {stream_of(command, 1, 5, 8), stream_of(command, 2, 6, 9)},
                .repeats = command.numbers[3],
                .clears_junk = name == "vand",
                .accumulates = name != "vand" && name != "vor" && name != "vdiv"},
               Compute);
  return cost_of(command.numbers[3], Cycles);
}

template <Function Compute, int Cycles = 1>
Cost unary(Core& core, const Command& command) {
  run_lanewise(
      core, {.to = stream_of(command, 0, 3, 5), .from = {stream_of(command, 1, 4, 6)}, .repeats = command.numbers[2]},
      Compute);
  return cost_of(command.numbers[2], Cycles);
}

Scalar scalar_of(const Command& command, size_t position) {
  return load_scalar(command.types[0], reinterpret_cast<const std::byte*>(&command.numbers.at(position)));
}

template <Function Compute>
Cost with_scalar(Core& core, const Command& command) {
  run_lanewise(core,
               {stream_of(command, 0, 4, 6), {stream_of(command, 1, 5, 7)}, scalar_of(command, 2), command.numbers[3]},
               Compute);
  return cost_of(command.numbers[3], 1);
}

Cost duplicate(Core& core, const Command& command) {
  run_lanewise(core, {stream_of(command, 0, 3, 5), {}, scalar_of(command, 1), command.numbers[2]},
               [](ScalarType, Scalar value, Scalar) { return value; });
  return cost_of(command.numbers[2], 1);
}

template <Op Operation>
Scalar arithmetic(ScalarType type, Scalar a, Scalar b) {
  if (!is_float(type)) return apply(Operation, type, a, b);
  const double exact = apply(Operation, F32, a, b).real();
  // Choosing an infinity is no overflow.
  const bool chooses = Operation == Op::Min || Operation == Op::Max || Operation == Op::Abs;
  return chooses && std::isinf(exact) ? Scalar::of_real(exact) : saturated(type, exact);
}

Scalar reciprocal(ScalarType type, Scalar a, Scalar /*b*/) { return saturated(type, coarse(1 / a.real())); }
Scalar reciprocal_root(ScalarType type, Scalar a, Scalar /*b*/) {
  return saturated(type, coarse(1 / std::sqrt(a.real())));
}

template <ScalarType To, bool IsNearest = false>
Scalar convert(ScalarType from, Scalar a, Scalar /*b*/) {
  if (is_float(from) && is_float(To)) return To == F32 && std::isinf(a.real()) ? a : saturated(To, a.real());
  return cast_scalar(To, from, IsNearest ? Scalar::of_real(std::nearbyint(a.real())) : a);
}

Cost add_lanes(Core& core, const Command& command) {
  const Stream from = stream_of(command, 1, 4, 5);
  const Repeats lanes(core, from.bytes());
  if (command.addresses[0].offset % from.bytes() != 0) core.fault("is misaligned: its 'dst' is inside an element");
  for (int64_t repeat = 0; repeat < command.numbers[2]; ++repeat) {
    Lanes terms;
    lanes.load(from, repeat, terms);
    bool is_junk = false;
    for (size_t lane = 0; lane < lanes.count(); ++lane) {
      if (!lanes.is_on(lane)) terms.values.at(lane) = {};
      is_junk = is_junk || (lanes.is_on(lane) && terms.is_junk.at(lane));
    }
    for (size_t count = lanes.count() / 2; count > 0; count /= 2) {
      for (size_t lane = 0; lane < count; ++lane)
        terms.values.at(lane) =
            arithmetic<Op::Add>(from.type, terms.values.at(2 * lane), terms.values.at(2 * lane + 1));
    }
    const Address to = command.addresses[0] + repeat * command.numbers[3] * bytes_of(from.type);
    core.touch(to, from.bytes(), AccessKind::Write);
    store_scalar(from.type, to.data(), terms.values[0]);
    std::fill_n(to.junk(), from.bytes(), is_junk ? 1 : 0);
  }
  return cost_of(command.numbers[2], 7);
}

Cost set_mask(Core& core, const Command& command) {
  core.vector_mask = {static_cast<uint64_t>(command.numbers[1]), static_cast<uint64_t>(command.numbers[0])};
  return {1};
}

}  // namespace

void add_vector_instructions(std::vector<Instruction>& list) {
  const Parameter dst = pointer("dst", Space::Ub);
  const Parameter src = pointer("src", Space::Ub);
  const Parameter repeat{"repeat", 1, 255};
  const std::vector<Parameter> two = {dst,
                                      pointer("a", Space::Ub),
                                      pointer("b", Space::Ub),
                                      repeat,
                                      {"dBlk", 1, 255},
                                      {"aBlk", 0, 255},
                                      {"bBlk", 0, 255},
                                      {"dRep", 0, 255},
                                      {"aRep", 0, 255},
                                      {"bRep", 0, 255}};
  const auto after = [&](std::vector<Parameter> first) {
    first.insert(first.end(), {repeat, {"dBlk", 1, 65535}, {"sBlk", 0, 65535}, {"dRep", 0, 255}, {"sRep", 0, 255}});
    return first;
  };
  const std::vector<Parameter> one = after({dst, src});
  const std::vector<Parameter> scaled = after({dst, src, {"scalar"}});
  const std::vector<Parameter> summed = {
      pointer("dst", Space::Ub, 2), src, repeat, {"dRep", 1, 65535}, {"sBlk", 0, 65535}, {"sRep", 0, 65535}};
  constexpr std::string_view kNumbers = " f16 f32 i32 ";
  constexpr std::string_view kFloats = " f16 f32 ";
  constexpr std::string_view kBits = " i16 u16 ";
  constexpr Pipe kV = Pipe::V;
  list.insert(list.end(), {{"set_vector_mask", kV, {{"high"}, {"low"}}, set_mask},
                           {"vadd", kV, two, binary<arithmetic<Op::Add>, 2>, kNumbers},
                           {"vsub", kV, two, binary<arithmetic<Op::Sub>, 2>, kNumbers},
                           {"vmul", kV, two, binary<arithmetic<Op::Mul>, 2>, kNumbers},
                           {"vmax", kV, two, binary<arithmetic<Op::Max>, 2>, kNumbers},
                           {"vmin", kV, two, binary<arithmetic<Op::Min>, 2>, kNumbers},
                           {"vdiv", kV, two, binary<arithmetic<Op::Div>, 4>, "", kFloats},
                           {"vand", kV, two, binary<arithmetic<Op::And>, 2>, kBits},
                           {"vor", kV, two, binary<arithmetic<Op::Or>, 2>, kBits},
                           {"vnot", kV, one, unary<arithmetic<Op::Not>>, kBits},
                           {"vabs", kV, one, unary<arithmetic<Op::Abs>>, kFloats},
                           {"vexp", kV, one, unary<arithmetic<Op::Exp>, 2>, " f16 ", " f32 "},
                           {"vln", kV, one, unary<arithmetic<Op::Log>, 2>, " f16 ", " f32 "},
                           {"vsqrt", kV, one, unary<arithmetic<Op::Sqrt>, 2>, "", kFloats},
                           {"vrec", kV, one, unary<reciprocal, 2>, kFloats},
                           {"vrsqrt", kV, one, unary<reciprocal_root, 2>, kFloats},
                           {"vadds", kV, scaled, with_scalar<arithmetic<Op::Add>>, kFloats},
                           {"vmuls", kV, scaled, with_scalar<arithmetic<Op::Mul>>, kFloats},
                           {"vector_dup", kV, after({dst, {"scalar"}}), duplicate, " f16 f32 i16 u16 i32 u32 "},
                           {"vcadd", kV, summed, add_lanes, kFloats},
                           {"vconv_f322f16", kV, one, unary<convert<F16>>, " f16,f32 "},
                           {"vconv_f162f32", kV, one, unary<convert<F32>>, " f32,f16 "},
                           {"vconv_s82f16", kV, one, unary<convert<F16>>, " f16,i8 "},
                           {"vconv_u82f16", kV, one, unary<convert<F16>>, " f16,u8 "},
                           {"vconv_f162s32r", kV, one, unary<convert<I32, true>>, " i32,f16 "},
                           {"vconv_s322f32", kV, one, unary<convert<F32>>, "", " f32,i32 "},
                           {"vconv_f322s32z", kV, one, unary<convert<I32>>, "", " i32,f32 "}});
}

}  // namespace tw::sim::ascend
