#include <algorithm>
#include <cstring>

#include "sim/cuda/instructions.h"
#include "sim/cuda/machine.h"
#include "sim/cuda/tensor_core.h"

// The fragments are those of the PTX manual's "Warp Level Matrix Multiply-Accumulate Instructions". Lane `4g + t` holds
// words `t` and `t + 4` along k, of rows `g` and `g + 8` of A and of column `g` of B.
namespace tw::sim {
namespace {

constexpr size_t kRowBytes = 16;

/// The registers of each operand.
struct Fragments {
  int a = 0;
  int b = 0;
  int c = 0;
};

Fragments take_fragments(Instruction& instruction, int rows, int depth_bits) {
  const int b = depth_bits / 128;
  const Fragments fragments{.a = b * rows / 8, .b = b, .c = rows / 4};
  instruction.outputs(fragments.c, 32);
  for (const int count : {fragments.a, fragments.b, fragments.c}) instruction.inputs(count, 32);
  return fragments;
}

void multiply_reals(Warp& warp, const Fragments& fragments, FactorType type, int depth) {
  LeftFactors a;
  RightFactors b;
  Sums sums;
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint64_t* in = warp.threads[lane].in;
    set_left_fragment(a, lane, in, fragments.a, type);
    for (int i = 0; i < fragments.b; ++i) {
      const int word = lane % 4 + 4 * i;
      const auto bits = static_cast<uint32_t>(in[fragments.a + i]);
      if (type == FactorType::TF32) {
        b.set(word, lane / 4, bits, type);
      } else {
        b.set(2 * word, lane / 4, bits & 0xFFFFU, type);
        b.set(2 * word + 1, lane / 4, bits >> 16U, type);
      }
    }
    for (int i = 0; i < 4; ++i) {
      accumulator(sums, lane, i) = std::bit_cast<float>(static_cast<uint32_t>(in[fragments.a + fragments.b + i]));
    }
  }
  multiply_add(a, b, depth, sums);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) warp.threads[lane].out[i] = std::bit_cast<uint32_t>(accumulator(sums, lane, i));
  }
}

Operation decode_real_mma(Instruction& instruction) {
  const int depth = 4 << instruction.require_any({"m16n8k4", "m16n8k8", "m16n8k16"});
  const auto type = static_cast<FactorType>(instruction.require_any({"f16", "bf16", "tf32"}));
  instruction.require({type == FactorType::F16 ? "f16" : type == FactorType::BF16 ? "bf16" : "tf32", "f32", "f32"});
  const int depth_bits = depth * (type == FactorType::TF32 ? 32 : 16);
  if (depth_bits != 128 && depth_bits != 256) instruction.refuse("has no such shape for its type");
  instruction.needs(type == FactorType::F16 && depth == 8 ? 75 : 80);
  const Fragments fragments = take_fragments(instruction, 16, depth_bits);
  return {.collective = [=](Machine& machine, Warp& warp, uint32_t lanes) {
    machine.require_whole_warp(warp, lanes);
    multiply_reals(warp, fragments, type, depth);
    machine.resume(warp, lanes);
  }};
}

struct IntegerForm {
  Fragments fragments;
  bool a_is_signed = false;
  bool b_is_signed = false;
  bool saturates = false;
};

void multiply_integers(Warp& warp, const IntegerForm& form) {
  const Fragments& fragments = form.fragments;
  const int row_blocks = fragments.c / 2;
  const int depth = 16 * fragments.b;
  const auto byte_of = [](uint64_t word, int position, bool is_signed) {
    const auto byte = static_cast<int>(word >> (8 * position) & 0xFFU);
    return is_signed && byte >= 128 ? byte - 256 : byte;
  };
  std::array<std::array<int, 32>, 16> a{};
  std::array<std::array<int, 32>, 8> b{};
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint64_t* in = warp.threads[lane].in;
    for (int byte = 0; byte < 4; ++byte) {
      const int k = 4 * (lane % 4) + byte;
      for (int i = 0; i < fragments.a; ++i) {
        a[lane / 4 + 8 * (i % row_blocks)][k + 16 * (i / row_blocks)] = byte_of(in[i], byte, form.a_is_signed);
      }
      for (int i = 0; i < fragments.b; ++i)
        b[lane / 4][k + 16 * i] = byte_of(in[fragments.a + i], byte, form.b_is_signed);
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    Thread& thread = warp.threads[lane];
    for (int i = 0; i < fragments.c; ++i) {
      int64_t sum = static_cast<int32_t>(thread.in[fragments.a + fragments.b + i]);
      for (int k = 0; k < depth; ++k) sum += a[lane / 4 + 8 * (i / 2)][k] * b[2 * (lane % 4) + i % 2][k];
      thread.out[i] = form.saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
    }
  }
}

Operation decode_integer_mma(Instruction& instruction) {
  const int shape = instruction.require_any({"m8n8k16", "m16n8k16", "m16n8k32"});
  instruction.needs(shape == 0 ? 75 : 80);
  IntegerForm form{.saturates = instruction.take("satfinite")};
  instruction.take_type("s32");
  form.a_is_signed = instruction.take_type("s8 u8").kind == PtxType::Kind::Signed;
  form.b_is_signed = instruction.take_type("s8 u8").kind == PtxType::Kind::Signed;
  instruction.take_type("s32");
  form.fragments = take_fragments(instruction, shape == 0 ? 8 : 16, shape == 2 ? 256 : 128);
  return {.collective = [=](Machine& machine, Warp& warp, uint32_t lanes) {
    machine.require_whole_warp(warp, lanes);
    multiply_integers(warp, form);
    machine.resume(warp, lanes);
  }};
}

Operation decode_mma(Instruction& instruction) {
  if (instruction.name().find(".row.col.") == std::string::npos) instruction.refuse("needs .row.col");
  instruction.require({"row", "col"});
  return instruction.name().ends_with(".s32") ? decode_integer_mma(instruction) : decode_real_mma(instruction);
}

/// Lane `8i + r` addresses row `r` of matrix `i`. Of that matrix, or of its transpose, register `i` of lane `4g + t`
/// holds columns `2t` and `2t + 1` of row `g`.
void move_matrices(Machine& machine, Warp& warp, Space space, int count, bool transposed, AccessKind kind) {
  for (int matrix = 0; matrix < count; ++matrix) {
    std::array<std::byte*, 8> rows{};
    for (int row = 0; row < 8; ++row) {
      Thread& thread = warp.threads[8 * matrix + row];
      const Location location = machine.locate(thread, space, thread.in[0], kRowBytes, kRowBytes, kind);
      if (!location.memory->block) machine.fault(thread, "moves a matrix that is not in shared memory");
      machine.check(thread, location, kind);
      rows[row] = location.data();
    }
    for (size_t lane = 0; lane < kLanes; ++lane) {
      Thread& thread = warp.threads[lane];
      auto* halves =
          reinterpret_cast<std::byte*>(kind == AccessKind::Read ? &thread.out[matrix] : &thread.in[1 + matrix]);
      for (size_t half = 0; half < 2; ++half) {
        const size_t column = 2 * (lane % 4) + half;
        std::byte* element = transposed ? rows[column] + 2 * (lane / 4) : rows[lane / 4] + 2 * column;
        kind == AccessKind::Read ? std::memcpy(halves + 2 * half, element, 2)
                                 : std::memcpy(element, halves + 2 * half, 2);
      }
    }
  }
}

Operation decode_move_matrices(Instruction& instruction) {
  const AccessKind kind = instruction.opcode() == "ldmatrix" ? AccessKind::Read : AccessKind::Write;
  instruction.needs(kind == AccessKind::Read ? 75 : 90);
  instruction.require({"m8n8", "b16"});
  const int count = 1 << instruction.require_any({"x1", "x2", "x4"});
  const bool transposed = instruction.take("trans");
  const Space space = instruction.take_any({"shared", "shared::cta"}) ? Space::Shared : Space::Generic;
  if (kind == AccessKind::Read) instruction.outputs(count, 32);
  instruction.address(space);
  if (kind == AccessKind::Write) instruction.inputs(count, 32);
  return {.collective = [=](Machine& machine, Warp& warp, uint32_t lanes) {
    machine.require_whole_warp(warp, lanes);
    // On sm_75 the lanes whose rows are not used must hold valid addresses too.
    for (int lane = 8 * count; lane < kLanes && machine.kernel().gpu->capability < 80; ++lane) {
      machine.locate(warp.threads[lane], space, warp.threads[lane].in[0], kRowBytes, kRowBytes, kind);
    }
    move_matrices(machine, warp, space, count, transposed, kind);
    machine.resume(warp, lanes);
  }};
}

}  // namespace

std::vector<Decoder> matrix_decoders() {
  return {{"mma.sync.aligned", decode_mma},
          {"ldmatrix.sync.aligned", decode_move_matrices},
          {"stmatrix.sync.aligned", decode_move_matrices}};
}

}  // namespace tw::sim
