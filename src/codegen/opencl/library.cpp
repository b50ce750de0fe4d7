#include "codegen/opencl/library.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "codegen/c_like/identifiers.h"
#include "codegen/c_like/library.h"
#include "codegen/opencl/dialect.h"
#include "codegen/opencl/formulas.h"
#include "support/diagnostic.h"

namespace tw::opencl {
namespace {

using enum ScalarType;

/// OpenCL C has no templates, so an entry stands for a function of each of its types. In it `$T` is the type, `$U` and
/// `$S` are OpenCL's unsigned and signed integers of that width, `$B` is the width, and `$L` and `$H` are the lowest
/// and the highest value of an integer.
struct Entry {
  std::string_view name;
  std::string_view types;
  std::string_view text;
};

constexpr std::string_view kAll = " i8 i16 i32 i64 u8 u16 u32 u64 ";
constexpr std::string_view kWords = " i32 i64 u32 u64 ";
constexpr std::string_view kSignedWords = " i32 i64 ";
constexpr std::string_view kUnsignedWords = " u32 u64 ";
constexpr std::string_view kOnce = " bool ";

constexpr auto kIntegers = std::to_array<Entry>({
    {"wrapping_neg_$T", kWords, "static $T wrapping_neg_$T($T a) { return ($T)(0 - ($U)a); }"},
    {"wrapping_abs_$T", kWords, "static $T wrapping_abs_$T($T a) { return ($T)abs(a); }"},
    {"wrapping_add_$T", kWords, "static $T wrapping_add_$T($T a, $T b) { return ($T)(($U)a + ($U)b); }"},
    {"wrapping_sub_$T", kWords, "static $T wrapping_sub_$T($T a, $T b) { return ($T)(($U)a - ($U)b); }"},
    {"wrapping_mul_$T", kWords, "static $T wrapping_mul_$T($T a, $T b) { return ($T)(($U)a * ($U)b); }"},
    {"unsigned_pow_$T", kWords, R"(static $T unsigned_pow_$T($U base, $U exponent) {
  $U power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) power *= base;
  }
  return ($T)power;
})"},
    {"wrapping_pow_$T", kUnsignedWords,
     "static $T wrapping_pow_$T($T base, $T exponent) { return unsigned_pow_$T(base, exponent); }"},
    {"wrapping_pow_$T", kSignedWords, R"(static $T wrapping_pow_$T($T base, $T exponent) {
  if (exponent >= 0) return unsigned_pow_$T(base, exponent);
  return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
})"},
    {"floor_div_$T", kUnsignedWords, "static $T floor_div_$T($T a, $T b) { return b == 0 ? 0 : a / b; }"},
    {"floor_mod_$T", kUnsignedWords, "static $T floor_mod_$T($T a, $T b) { return b == 0 ? 0 : a % b; }"},
    {"floor_div_$T", kSignedWords, R"(static $T floor_div_$T($T a, $T b) {
  if (b == 0) return 0;
  if (b == -1) return wrapping_neg_$T(a);
  const $T quotient = a / b;
  return quotient - (quotient * b != a && (a ^ b) < 0);
})"},
    {"floor_mod_$T", kSignedWords, R"(static $T floor_mod_$T($T a, $T b) {
  if (b == 0 || b == -1) return 0;
  const $T rest = a % b;
  return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
})"},
    {"shift_left_$T", kAll, "static $T shift_left_$T($T a, $T n) { return ($U)n < $B ? ($T)(($U)a << n) : 0; }"},
    {"shift_right_$T", " u8 u16 u32 u64 ", "static $T shift_right_$T($T a, $T n) { return n < $B ? a >> n : 0; }"},
    {"shift_right_$T", " i8 i16 i32 i64 ",
     "static $T shift_right_$T($T a, $T n) { return a >> (($U)n < $B ? n : $B - 1); }"},
    {"dot_pairs", kOnce,
     "static i32 dot_pairs(i32 a, i32 b) { return wrapping_add_i32((i16)a * (i16)b, (a >> 16) * (b >> 16)); }"},
});

constexpr auto kReals = std::to_array<Entry>({
    {"min_$T", " f32 f64 ",
     "static $T min_$T($T a, $T b) { return (a != a) | (a < b) | ((a == b) & (as_$S(a) < 0)) ? a : b; }"},
    {"max_$T", " f32 f64 ",
     "static $T max_$T($T a, $T b) { return (a != a) | (a > b) | ((a == b) & (as_$S(b) < 0)) ? a : b; }"},
    {"multiply_add_f32", kOnce, "static f32 multiply_add_f32(f32 a, f32 b, f32 c) { return a * b + c; }"},
    {"divide_f32", kOnce, R"(// The device's own quotient may be 2.5 ulp off, which its exact remainder shows.
static f32 divide_f32(f32 a, f32 b) {
  const f32 rough = a / b, mended = rough + fma(-rough, b, a) / b;
  return isnormal(rough) && isfinite(mended) ? mended : rough;
})"},
    {"sqrt_f32", kOnce, R"(// The device's own root may be 3 ulp off, which its exact remainder shows.
static f32 sqrt_f32(f32 x) {
  const f32 rough = sqrt(x);
  return isnormal(rough) ? rough + fma(-rough, rough, x) / (2 * rough) : rough;
})"},
});

constexpr auto kCasts = std::to_array<Entry>({
    {"saturate_f32_to_$T", kAll, R"(static $T saturate_f32_to_$T(f32 x) {
  return x != x ? 0 : x >= (f32)$H ? $H : x <= (f32)$L ? $L : ($T)x;
})"},
    {"saturate_f64_to_$T", kAll, R"(static $T saturate_f64_to_$T(f64 x) {
  return x != x ? 0 : x >= (f64)$H ? $H : x <= (f64)$L ? $L : ($T)x;
})"},
    {"from_f16", kOnce, "static f32 from_f16(f16 x) { return vload_half(0, (const half*)&x); }"},
    {"to_f16", kOnce, R"(static f16 to_f16(f32 x) {
  f16 narrow;
  vstore_half_rte(x, 0, (half*)&narrow);
  return narrow;
})"},
    {"from_bf16", kOnce, "static f32 from_bf16(bf16 x) { return as_float((u32)x << 16); }"},
    {"to_bf16", kOnce, R"(static bf16 to_bf16(f32 x) {
  const u32 bits = as_uint(x);
  return x != x ? 0x7fc0 : (bf16)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
})"},
    {"odd_f32_of_f64", kOnce, R"(// Rounds to odd, which never changes the outcome of a later rounding to fewer bits.
static f32 odd_f32_of_f64(f64 x) {
  const f32 nearest = (f32)x;
  return as_float((as_uint(nearest) - (fabs(x) < fabs(nearest))) | (x != nearest));
})"},
    {"odd_f32_of_$T", kUnsignedWords, R"(// Rounds to odd, so that a later rounding to fewer bits is the only one.
static f32 odd_f32_of_$T($T x) {
  const $T lost = (($T)1 << ($B - 24 - clz(x | 0xffffffu))) - 1;
  return (f32)((x | ((x & lost) + lost)) & ~lost);
})"},
    {"odd_f32_of_$T", kSignedWords,
     "static f32 odd_f32_of_$T($T x) { return copysign(odd_f32_of_u$B(abs(x)), (f32)x); }"},
});

constexpr auto kMemory = std::to_array<Entry>({
    {"copy_together", kOnce, R"(static void copy_together(__global u8* to, __global const u8* from, u64 bytes) {
  const u64 share = bytes / get_num_groups(0) + 1, start = share * get_group_id(0);
  for (u64 at = start + get_local_id(0); at < min(start + share, bytes); at += get_local_size(0)) to[at] = from[at];
})"},
    // The words are those of a GpuFailure.
    {"report_index", kOnce, R"(static void report_index(volatile __global u32* failure, u32 site, i64 subscript) {
  if (atomic_cmpxchg(failure, 0u, site + 1) != 0) return;
  failure[2] = (u32)subscript;
  failure[3] = (u32)(subscript >> 32);
})"},
    {"has_failed", kOnce,
     "static bool has_failed(volatile __global u32* failure) { return atomic_add(failure, 0u) != 0; }"},
});

std::string instance_of(std::string_view text, ScalarType type) {
  const int bytes = bytes_of(type);
  std::string limits(native_name(type));
  std::ranges::transform(limits, limits.begin(), [](char letter) { return static_cast<char>(letter - 'a' + 'A'); });
  if (bytes == 2) limits = is_signed(type) ? "SHRT" : "USHRT";
  const std::map<char, std::string> meanings = {{'T', std::string(name_of(type))},
                                                {'U', std::string(native_name(integer_type(bytes, false)))},
                                                {'S', std::string(native_name(integer_type(bytes, true)))},
                                                {'B', std::to_string(bits_of(type))},
                                                {'L', is_signed(type) ? limits + "_MIN" : "0"},
                                                {'H', limits + "_MAX"}};
  std::string instance;
  for (size_t at = 0; at < text.size(); ++at)
    instance += text[at] == '$' ? meanings.at(text[++at]) : std::string(1, text[at]);
  return instance;
}

using Library = std::vector<std::pair<std::string, std::string>>;

Library make_library() {
  constexpr std::array kTypes = {Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64};
  Library library;
  for (const ScalarType type : std::span(kTypes).subspan(1)) {
    library.emplace_back(name_of(type), fmt::format("typedef {} {};{}", native_name(type), name_of(type),
                                                    is_half(type) ? "  // its bits" : ""));
  }
  for (const auto shelf : std::array<std::span<const Entry>, 4>{kIntegers, kReals, kCasts, kMemory}) {
    for (const Entry& entry : shelf) {
      for (const ScalarType type : kTypes) {
        if (c_like::is_listed(name_of(type), entry.types))
          library.emplace_back(instance_of(entry.name, type), "\n" + instance_of(entry.text, type));
      }
    }
  }
  return library;
}

const Library& library() {
  static const Library made = make_library();
  return made;
}

std::string enable(std::string_view extension, std::string_view purpose, const OpenClDescription& device) {
  if (!device.has(extension)) {
    fail(Code::Unsupported, fmt::format("{} needs the extension {}, which this device lacks", purpose, extension), {},
         "use a type of 32 bits, or another device; `tilewright devices` lists the extensions of each");
  }
  return fmt::format("#pragma OPENCL EXTENSION {} : enable\n", extension);
}

}  // namespace

std::string complete_source(std::string_view code, const OpenClDescription& device) {
  std::vector<c_like::Definition> definitions;
  definitions.reserve(library().size());
  for (const auto& [name, text] : library()) definitions.push_back({.name = name, .text = text});
  std::string body = formulas_for(code, device).append(code);
  body.insert(0, c_like::definitions_for(body, definitions));

  const std::unordered_set<std::string_view> words = c_like::words_in(body);
  std::string head = "// OpenCL C 1.2.\n#pragma OPENCL FP_CONTRACT OFF\n";
  const auto is_wide = [](std::string_view word) {
    return c_like::is_listed(word, " f64 double2 double4 double8 double16 ");
  };
  if (std::ranges::any_of(words, is_wide)) head += enable("cl_khr_fp64", "f64", device);
  if (words.contains("atom_add") || words.contains("atom_cmpxchg"))
    head += enable(kWideAtomics, "an atomic update of 64 bits", device);
  return head + '\n' + body;
}

bool is_in_library(std::string_view name) {
  return std::ranges::any_of(library(), [&](const auto& definition) { return definition.first == name; });
}

}  // namespace tw::opencl
