#include "export/runtime/call.h"

#include <alloca.h>

#include <algorithm>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "runtime/float_mode.h"
#include "support/integer.h"
#include "support/scalar_type.h"

namespace tw::exported {
namespace {

template <typename Value>
Value read(const std::byte* place) {
  Value value;
  std::memcpy(static_cast<void*>(&value), place,
              sizeof(Value));  // NOLINT(bugprone-sizeof-expression): it may be a pointer
  return value;
}

/// The address of the argument's first element. A value is used where it lies in the frame, which is the callee's.
std::byte* unpack(const Argument& argument, std::byte* frame) {
  std::byte* place = frame + argument.frame_offset;
  if (argument.passing == Passing::Address) return read<std::byte*>(place);
  if (argument.passing != Passing::Value) {
    const DefaultFloatMode float_mode;
    const uint16_t bits =
        round_to_half(argument.passing == Passing::F16 ? ScalarType::F16 : ScalarType::BF16, read<float>(place));
    std::memcpy(place, &bits, sizeof bits);
  }
  return place;
}

}  // namespace

int64_t Call::open_size(int64_t position) const { return read<int64_t>(arguments[position]); }

int64_t Call::evaluate(const Formula& formula) const {
  if (formula.operation == Operation::Constant) return formula.value;
  if (formula.operation == Operation::Size) return open_size(formula.value);
  const int64_t a = evaluate(formula.operands[0]);
  const int64_t b = evaluate(formula.operands[1]);
  switch (formula.operation) {
    case Operation::Add: return wrapping_add(a, b);
    case Operation::Subtract: return wrapping_add(a, wrapping_mul(b, -1));
    case Operation::Multiply: return wrapping_mul(a, b);
    case Operation::Divide: return b == 0 || b == -1 ? wrapping_mul(a, b) : floor_div(a, b);
    case Operation::Remainder: return b == 0 || b == -1 ? 0 : floor_mod(a, b);
    case Operation::Min: return std::min(a, b);
    default: return std::max(a, b);
  }
}

int Call::check_tensors() const {
  const List<Argument>& declared = function.arguments;
  auto* bytes = static_cast<uintptr_t*>(alloca(sizeof(uintptr_t) * static_cast<size_t>(declared.count)));
  for (int64_t one = 0; one < declared.count; ++one) {
    bytes[one] = static_cast<uintptr_t>(declared[one].passing == Passing::Address ? evaluate(declared[one].bytes) : 0);
    if (arguments[one] == nullptr && bytes[one] > 0)
      return fail(Code::Type, "'%s' is a null pointer", declared[one].name.begin());
  }
  const auto starts_in = [&](int64_t one, int64_t other) {
    return reinterpret_cast<uintptr_t>(arguments[one]) - reinterpret_cast<uintptr_t>(arguments[other]) < bytes[other];
  };
  for (int64_t one = 0; one < declared.count; ++one) {
    if (declared[one].is_written == 0 || bytes[one] == 0) continue;
    for (int64_t other = 0; other < declared.count; ++other) {
      if (other == one || bytes[other] == 0 || !(starts_in(one, other) || starts_in(other, one))) continue;
      return fail(Code::Shape, "'%s' is written, and overlaps '%s'", declared[one].name.begin(),
                  declared[other].name.begin());
    }
  }
  return 0;
}

int Call::fail(Code code, const char* format, ...) const {
  if (context.error == nullptr || context.error_bytes <= 0) return status_of(code);
  const auto room = static_cast<size_t>(context.error_bytes);
  const auto used = static_cast<size_t>(std::snprintf(context.error, room, "%s: ", function.name.begin()));
  va_list values;
  va_start(values, format);
  if (used < room) std::vsnprintf(context.error + used, room - used, format, values);
  va_end(values);
  return status_of(code);
}

int Call::fail_index(const Step& step, const Kernel& kernel, IndexFailure failure) const {
  const Check& check = kernel.checks[failure.site];
  std::array<char, 64> extent{};
  if (check.extent >= 0) std::snprintf(extent.data(), extent.size(), ", which has extent %" PRId64, check.extent);
  return fail(Code::Index, "'%s' is accessed out of range: the subscript is %" PRId64 " in dimension %" PRId64 "%s%s",
              check.tensor.begin(), failure.value, check.dimension, extent.data(), step.origin.begin());
}

size_t Call::widest_step() const {
  int64_t most = 0;
  for (const Step& step : function.steps) most = std::max(most, step.places.count);
  return static_cast<size_t>(most);
}

void Call::locate(const Step& step, std::byte* arena, const std::byte* constants, std::byte** data) const {
  for (const Place& place : step.places) {
    // No kernel writes a constant.
    *data++ = place.region == Region::Argument ? arguments[place.position]
              : place.region == Region::Arena  ? arena + place.position
                                               : const_cast<std::byte*>(constants) + place.position;
  }
}

/// `offset` is that of a Function.
extern "C" [[gnu::used]] int tilewright_call(uint32_t offset, std::byte* frame) {
  const Function& function = List<Function>{.offset = offset}[0];
  const auto* given = read<const Context*>(frame + kFrameIntegers);
  // Of an unknown version nothing can be read, not even where the text should go.
  if (given != nullptr && given->version > kContextVersion) return status_of(Code::Unsupported);
  const Context defaults;
  auto** arguments =
      static_cast<std::byte**>(alloca(sizeof(std::byte*) * static_cast<size_t>(function.arguments.count)));
  for (int64_t at = 0; at < function.arguments.count; ++at) arguments[at] = unpack(function.arguments[at], frame);
  return run({function, given != nullptr ? *given : defaults, arguments});
}

}  // namespace tw::exported

// Every exported function jumps here with its Function's offset in a spare register, so that one routine serves any
// signature and `build` needs no compiler. It lays out the frame that tables.h describes.
#if defined(__x86_64__)
#define TILEWRIGHT_ENTER                                                                                       \
  "push %rbp; mov %rsp, %rbp;"                                                                                 \
  "sub $128, %rsp; mov %rdi, (%rsp); mov %rsi, 8(%rsp); mov %rdx, 16(%rsp); mov %rcx, 24(%rsp);"               \
  "mov %r8, 32(%rsp); mov %r9, 40(%rsp); movsd %xmm0, 64(%rsp); movsd %xmm1, 72(%rsp); movsd %xmm2, 80(%rsp);" \
  "movsd %xmm3, 88(%rsp); movsd %xmm4, 96(%rsp); movsd %xmm5, 104(%rsp); movsd %xmm6, 112(%rsp);"              \
  "movsd %xmm7, 120(%rsp); mov %r11d, %edi; mov %rsp, %rsi; call tilewright_call; leave; ret;"
#else
#define TILEWRIGHT_ENTER                                                                     \
  "stp x29, x30, [sp, -16]!; mov x29, sp; sub sp, sp, 128;"                                  \
  "stp x0, x1, [sp]; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48];"      \
  "stp d0, d1, [sp, 64]; stp d2, d3, [sp, 80]; stp d4, d5, [sp, 96]; stp d6, d7, [sp, 112];" \
  "mov w0, w9; mov x1, sp; bl tilewright_call; mov sp, x29; ldp x29, x30, [sp], 16; ret;"
#endif
asm(".pushsection .text; .balign 16; .globl tilewright_enter; .type tilewright_enter, %function;"
    "tilewright_enter:" TILEWRIGHT_ENTER ".size tilewright_enter, . - tilewright_enter; .popsection");
