#include "codegen/cuda/library.h"

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "codegen/c_like/library.h"

namespace tw::cuda {
namespace {

struct Entry {
  std::string_view name;
  std::string_view text;
  int first_capability = 0;
  int end_capability = INT32_MAX;
};

constexpr auto kTypes = std::to_array<Entry>({
    {"i8", "using i8 = signed char;"},
    {"i16", "using i16 = short;"},
    {"i32", "using i32 = int;"},
    {"i64", "using i64 = long long;"},
    {"u8", "using u8 = unsigned char;"},
    {"u16", "using u16 = unsigned short;"},
    {"u32", "using u32 = unsigned;"},
    {"u64", "using u64 = unsigned long long;"},
    {"f16", "using f16 = unsigned short;  // its bits"},
    {"bf16", "using bf16 = unsigned short;  // its bits"},
    {"f32", "using f32 = float;"},
    {"f64", "using f64 = double;"},
    {"TensorMap", "struct alignas(128) TensorMap { u64 opaque[16]; };"},
    {"shared_memory", "extern __shared__ __align__(1024) u8 shared_memory[];"},
    {"DEVICE", "\n#define DEVICE __device__ __forceinline__"},
});

// `min` and `max` of PTX put -0 below +0, and return the other operand of a NaN unless they are told `.NaN`.
constexpr auto kReals = std::to_array<Entry>({
    {"is_nan", "template <class T> DEVICE bool is_nan(T x) { return x != x; }"},
    {"infinity", "DEVICE f32 infinity() { return __uint_as_float(0x7f800000); }"},
    {"is_inf", "template <class T> DEVICE bool is_inf(T x) { return fabs(x) == infinity(); }"},
    {"min_f32", R"(DEVICE f32 min_f32(f32 a, f32 b) {
  f32 least;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(a), "f"(b));
  return least;
})",
     80},
    {"max_f32", R"(DEVICE f32 max_f32(f32 a, f32 b) {
  f32 most;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(most) : "f"(a), "f"(b));
  return most;
})",
     80},
    {"min_f32", R"(DEVICE f32 min_f32(f32 a, f32 b) {
  f32 least;
  asm("min.f32 %0, %1, %2;" : "=f"(least) : "f"(a), "f"(b));
  return a != a || b != b ? a + b : least;
})",
     0, 80},
    {"max_f32", R"(DEVICE f32 max_f32(f32 a, f32 b) {
  f32 most;
  asm("max.f32 %0, %1, %2;" : "=f"(most) : "f"(a), "f"(b));
  return a != a || b != b ? a + b : most;
})",
     0, 80},
    {"min_f64",
     "DEVICE f64 min_f64(f64 a, f64 b) { return a != a || a < b || (a == b && __double_as_longlong(a) < 0) ? a : b; }"},
    {"max_f64",
     "DEVICE f64 max_f64(f64 a, f64 b) { return a != a || a > b || (a == b && __double_as_longlong(b) < 0) ? a : b; }"},
    {"precise_tan", "DEVICE f32 precise_tan(f32 x) { return f32(tan(f64(x))); }"},
    {"precise_pow", "DEVICE f32 precise_pow(f32 x, f32 y) { return f32(pow(f64(x), f64(y))); }"},
    {"sigmoid_f32",
     R"(// exp(r) / (exp(r) + 2^n) for x = r - n log(2), with both terms scaled by 2^-24 so that 2^n stays finite.
DEVICE f32 sigmoid_f32(f32 x) {
  x = min_f32(max_f32(x, -104.5f), 40.0f);
  const f32 shifted = fmaf(x, -1.442695f, 12583015.0f), n = shifted - 12583015.0f;
  const f32 r = fmaf(n, 1.4286068e-06f, fmaf(n, 0.69314575f, x));
  f32 above = fmaf(fmaf(fmaf(4.941068e-10f, r, 2.497308e-09f), r, 9.934692e-09f), r, 2.9801816e-08f);
  above = fmaf(fmaf(above, r, 5.9604627e-08f), r, 5.9604645e-08f);
  const f32 below = above + __uint_as_float(__float_as_uint(shifted) << 23);
  f32 inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(below));
  const f32 quotient = above * inverse;
  return fmaf(fmaf(-quotient, below, above), inverse, quotient);
})"},
    {"sigmoid_f64", R"(DEVICE f64 sigmoid_f64(f64 x) {
  const f64 small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
})"},
    {"truncated_remainder", "DEVICE f32 truncated_remainder(f32 a, f32 b) { return fmodf(a, b); }"},
    {"truncated_remainder", "DEVICE f64 truncated_remainder(f64 a, f64 b) { return fmod(a, b); }"},
    {"floor_remainder", R"(template <class T> DEVICE T floor_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest == 0 ? T(copysign(0.0, f64(b))) : (rest < 0) != (b < 0) ? rest + b : rest;
})"},
    {"floor_quotient", R"(template <class T> DEVICE T floor_quotient(T a, T b) {
  if (b == 0) return a / b;
  const T rest = truncated_remainder(a, b);
  const T quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  if (quotient == 0) return T(copysign(0.0, f64(a / b)));
  const T whole = T(floor(f64(quotient)));
  return quotient - whole > T(0.5) ? whole + 1 : whole;
})"},
});

constexpr auto kCasts = std::to_array<Entry>({
    {"truncate_i32", R"(// The instruction saturates, and gives 0 for a NaN. CUDA's functions for it promise neither.
DEVICE i32 truncate_i32(f32 x) {
  i32 whole;
  asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(whole) : "f"(x));
  return whole;
})"},
    {"truncate_u32", R"(DEVICE u32 truncate_u32(f32 x) {
  u32 whole;
  asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(whole) : "f"(x));
  return whole;
})"},
    {"saturate_to", R"(template <class T, class Real> DEVICE T saturate_to(Real x) {
  constexpr T highest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
  constexpr T lowest = T(~highest);
  if constexpr (sizeof(Real) == 4 && sizeof(T) == 4) {
    return is_signed<T> ? T(truncate_i32(x)) : T(truncate_u32(x));
  } else if constexpr (sizeof(Real) == 4 && sizeof(T) < 4) {
    const i32 whole = truncate_i32(x);
    return whole < lowest ? lowest : whole > highest ? highest : T(whole);
  } else {
    return x != x ? 0 : x >= Real(highest) ? highest : x <= Real(lowest) ? lowest : T(x);
  }
})"},
    {"from_f16", R"(DEVICE f32 from_f16(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
})"},
    {"to_f16", R"(DEVICE f16 to_f16(f32 x) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
})"},
    {"from_bf16", "DEVICE f32 from_bf16(bf16 x) { return __uint_as_float(u32(x) << 16); }"},
    {"to_bf16", R"(DEVICE bf16 to_bf16(f32 x) {
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
})",
     80},
    {"to_bf16", R"(DEVICE bf16 to_bf16(f32 x) {
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7fff : bf16((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
})",
     0, 80},
    {"odd_f32", R"(// Rounds to odd, which never changes the outcome of a later rounding to fewer bits.
DEVICE f32 odd_f32(f64 x) {
  const f32 nearest = f32(x);
  return __uint_as_float((__float_as_uint(nearest) - (fabs(x) < fabsf(nearest))) | (x != nearest));
})"},
    {"odd_f64", R"(template <class T> DEVICE f64 odd_f64(T x) {
  return fabs(f64(x)) < 9007199254740992.0 ? f64(x) : f64((x | ((x & 2047) + 2047)) & ~T(2047));
})"},
});

constexpr auto kMemory = std::to_array<Entry>({
    {"Bytes", R"(template <int N> struct __attribute__((may_alias, aligned(N))) Bytes { u32 words[N / 4]; };
template <> struct __attribute__((may_alias)) Bytes<2> { u16 half_word; };
template <> struct __attribute__((may_alias)) Bytes<1> { u8 byte; };)"},
    {"copy_bytes", R"(template <int N> DEVICE void copy_bytes(void* to, const void* from) {
  *static_cast<Bytes<N>*>(to) = *static_cast<const Bytes<N>*>(from);
})"},
    {"exchange",
     "template <class T> DEVICE T exchange(T x, i32 mask) { return T(__shfl_xor_sync(0xffffffffu, +x, mask)); }"},
    {"report_index", R"(DEVICE void report_index(u64* failure, u64 site, i64 subscript) {
  if (atomicCAS(failure, 0ull, site + 1) == 0) failure[1] = u64(subscript);
})"},
    {"atomic_load", R"(DEVICE u16 atomic_load(const u16* at) {
  u16 bits;
  asm volatile("ld.relaxed.gpu.b16 %0, [%1];" : "=h"(bits) : "l"(at) : "memory");
  return bits;
}
DEVICE u32 atomic_load(const u32* at) {
  u32 bits;
  asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(bits) : "l"(at) : "memory");
  return bits;
}
DEVICE u64 atomic_load(const u64* at) {
  u64 bits;
  asm volatile("ld.relaxed.gpu.b64 %0, [%1];" : "=l"(bits) : "l"(at) : "memory");
  return bits;
})"},
    {"atomic_update", R"(template <class Bits, class Change> DEVICE void atomic_update(void* at, Change change) {
  for (Bits seen = atomic_load(static_cast<Bits*>(at));;) {
    const Bits old = seen, wanted = change(old);
    if (wanted == old) return;
    seen = atomicCAS(static_cast<Bits*>(at), old, wanted);
    if (seen == old) return;
  }
})"},
    {"atomic_update_byte", R"(template <class Change> DEVICE void atomic_update_byte(void* at, Change change) {
  const u32 place = u32(u64(at) & 1), shift = 8 * place;
  atomic_update<u16>(static_cast<u8*>(at) - place,
                     [=](u16 pair) { return u16((pair & ~(0xffu << shift)) | u32(change(u8(pair >> shift))) << shift); });
})"},
    {"survives_flushing",
     R"(// The hardware's atomic sum flushes subnormals. A term of 2^-101 or more absorbs any, and can leave none.
DEVICE bool survives_flushing(f32 term) { return !(fabsf(term) < 3.9443045e-31f); })"},
    {"atomic_sum", R"(DEVICE void atomic_sum(f32* at, f32 term) {
  if (survives_flushing(term)) {
    atomicAdd(at, term);
  } else {
    atomic_update<u32>(at, [=](u32 old) { return __float_as_uint(__uint_as_float(old) + term); });
  }
})"},
    {"atomic_sum_2", R"(DEVICE void atomic_sum_2(f32* at, f32 a, f32 b) {
  if (survives_flushing(a) && survives_flushing(b)) {
    asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" :: "l"(at), "f"(a), "f"(b) : "memory");
  } else {
    atomic_sum(at, a), atomic_sum(at + 1, b);
  }
})"},
    {"atomic_sum_4", R"(DEVICE void atomic_sum_4(f32* at, f32 a, f32 b, f32 c, f32 d) {
  if (survives_flushing(a) && survives_flushing(b) && survives_flushing(c) && survives_flushing(d)) {
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" :: "l"(at), "f"(a), "f"(b), "f"(c), "f"(d) : "memory");
  } else {
    atomic_sum(at, a), atomic_sum(at + 1, b), atomic_sum(at + 2, c), atomic_sum(at + 3, d);
  }
})"},
    {"atomic_sum_f16x2", R"(// Does nothing, and says so, unless both terms are exactly halves.
DEVICE bool atomic_sum_f16x2(f16* at, f32 a, f32 b) {
  const f16 low = to_f16(a), high = to_f16(b);
  if (from_f16(low) != a || from_f16(high) != b) return false;
  asm volatile("red.global.add.noftz.f16x2 [%0], %1;" :: "l"(at), "r"(low | u32(high) << 16) : "memory");
  return true;
})"},
    {"atomic_sum_bf16x2", R"(// Does nothing, and says so, unless both terms are exactly halves.
DEVICE bool atomic_sum_bf16x2(bf16* at, f32 a, f32 b) {
  const bf16 low = to_bf16(a), high = to_bf16(b);
  if (from_bf16(low) != a || from_bf16(high) != b) return false;
  asm volatile("red.global.add.noftz.bf16x2 [%0], %1;" :: "l"(at), "r"(low | u32(high) << 16) : "memory");
  return true;
})"},
});

std::vector<c_like::Definition> library_of(const std::function<bool(const Entry&)>& is_wanted) {
  std::vector<c_like::Definition> library;
  const auto add = [&](std::span<const Entry> shelf) {
    for (const Entry& entry : shelf) {
      if (is_wanted(entry)) library.push_back({.name = entry.name, .text = entry.text});
    }
  };
  add(kTypes);
  std::ranges::copy(c_like::integer_templates(), std::back_inserter(library));
  add(kReals);
  add(kCasts);
  add(kMemory);
  return library;
}

}  // namespace

std::string library_for(std::string_view code, const GpuDescription& gpu) {
  const auto suits = [&](const Entry& entry) {
    return gpu.capability >= entry.first_capability && gpu.capability < entry.end_capability;
  };
  return c_like::definitions_for(code, library_of(suits));
}

bool is_in_library(std::string_view name) {
  static const std::vector<c_like::Definition> all = library_of([](const Entry&) { return true; });
  return std::ranges::count(all, name, &c_like::Definition::name) > 0;
}

}  // namespace tw::cuda
