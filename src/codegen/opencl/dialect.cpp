#include "codegen/opencl/dialect.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "codegen/c_like/identifiers.h"
#include "codegen/c_like/library.h"
#include "codegen/opencl/formulas.h"
#include "codegen/opencl/library.h"

namespace tw::opencl {
namespace {

using c_like::Code;
using c_like::invoke;
using enum ScalarType;

constexpr std::string_view kKeywords =
    " complex constant generic global imaginary kernel local main pipe read_only read_write uniform vec_step "
    "write_only ";

/// These are types also with lanes after them, or rows and columns.
constexpr std::string_view kElementTypes =
    " bool char double float half int long quad short uchar uint ulong ulonglong ushort ";

/// A variable would hide a function, and some drivers define the functions as macros.
constexpr std::string_view kFunctions =
    " abs abs_diff acos acosh acospi add_sat all any asin asinh asinpi atan atan2 atan2pi atanh atanpi barrier "
    "bitselect cbrt ceil clamp clz copysign cos cosh cospi cross ctz degrees distance dot erf erfc exp exp10 exp2 "
    "expm1 fabs fast_distance fast_length fast_normalize fdim floor fma fmax fmin fmod fract frexp hadd hypot ilogb "
    "isequal isfinite isgreater isgreaterequal isinf isless islessequal islessgreater isnan isnormal isnotequal "
    "isordered isunordered kernel_exec ldexp length lgamma lgamma_r log log10 log1p log2 logb mad mad24 mad_hi mad_sat "
    "max maxmag mem_fence min minmag mix modf mul24 mul_hi nan nextafter normalize popcount pow pown powr prefetch "
    "printf radians read_mem_fence remainder remquo rhadd rint rootn rotate round rsqrt select shuffle shuffle2 sign "
    "signbit sin sincos sinh sinpi smoothstep sqrt step sub_sat tan tanh tanpi tgamma trunc upsample "
    "wait_group_events write_mem_fence ";

/// Whole families of functions and macros, the makers' extensions among them.
constexpr auto kPrefixes = std::to_array<std::string_view>(
    {"amd_",  "arm_",       "as_",        "async_", "atom_",  "atomic_",     "cl_",
     "cles_", "convert_",   "get_",       "half_",  "intel_", "memory_",     "native_",
     "pocl_", "read_image", "sub_group_", "vload",  "vstore", "work_group_", "write_image"});

/// As `size_t`, `event_t` and the images are spelled.
bool is_type_name(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_first_of("0123456789"));
  const bool has_only_lanes = name.find_first_not_of("0123456789x", stem.size()) == std::string_view::npos;
  return name.ends_with("_t") || (has_only_lanes && c_like::is_listed(stem, kElementTypes));
}

std::string typed(std::string_view stem, ScalarType type) { return fmt::format("{}_{}", stem, name_of(type)); }

std::string integer_function(Op op, ScalarType type) {
  if (op == Op::Min || op == Op::Max) return std::string(name_of(op));
  return op == Op::DotPairs ? "dot_pairs" : typed(c_like::integer_function(op), type);
}

}  // namespace

std::string_view native_name(ScalarType type) {
  constexpr auto kNames = std::to_array<std::string_view>({"uchar", "char", "short", "int", "long", "uchar", "ushort",
                                                           "uint", "ulong", "ushort", "ushort", "float", "double"});
  return kNames.at(static_cast<size_t>(type));
}

Code OpenClDialect::convert(ScalarType type, const Code& value) const {
  if (value.type == type) return value;
  Code converted = c_like::prefix(fmt::format("({})", name_of(type)), value);
  converted.type = type;
  return converted;
}

Code OpenClDialect::cast(ScalarType type, const Code& value) const {
  if (is_half(value.type)) return cast(type, invoke(typed("from", value.type), {value}, F32));
  if (is_integer(type)) return invoke(typed(fmt::format("saturate_{}_to", name_of(value.type)), type), {value}, type);
  if (!is_half(type)) return convert(type, value);
  // An integer that `f32` has to round overflows `f16` either way.
  const bool would_round_twice = value.type == F64 || (type == BF16 && value.type != F32 && bytes_of(value.type) >= 4);
  const Code single = would_round_twice ? invoke(typed("odd_f32_of", value.type), {value}, F32) : convert(F32, value);
  return invoke(typed("to", type), {single}, type);
}

Code OpenClDialect::bitcast(ScalarType type, const Code& value) const {
  if (bytes_of(type) < 4 || type == value.type) return convert(type, value);
  return invoke(fmt::format("as_{}", native_name(type)), {value}, type);
}

Code OpenClDialect::infinity(ScalarType type) const { return convert(type, {.text = "INFINITY", .type = F32}); }

std::string OpenClDialect::function(Op op, ScalarType type) const {
  if (!is_float(type)) return integer_function(op, type);
  if (has_formula(op)) return formula_name(op, type);
  switch (op) {
    case Op::Min:
    case Op::Max: return typed(name_of(op), type);
    case Op::Abs: return "fabs";
    case Op::Round: return "rint";
    case Op::Div: return "divide_f32";
    case Op::Sqrt: return has_exact_quotient(type) ? "sqrt" : "sqrt_f32";
    case Op::MulAdd: return type == F64 || device_.has_fma ? "fma" : "multiply_add_f32";
    case Op::Fma: return "fma";
    case Op::IsNan: return "isnan";
    case Op::IsInf: return "isinf";
    // OpenCL requires these to be within 4 ulp.
    default: return std::string(name_of(op));
  }
}

bool OpenClDialect::has_exact_quotient(ScalarType type) const { return type == F64 || device_.has_exact_division; }

bool OpenClDialect::reserves(std::string_view name) const {
  return c_like::is_listed(name, kKeywords) || c_like::is_listed(name, kFunctions) || is_type_name(name) ||
         std::ranges::any_of(kPrefixes, [&](std::string_view start) { return name.starts_with(start); }) ||
         is_in_library(name) || is_formula_name(name);
}

}  // namespace tw::opencl
