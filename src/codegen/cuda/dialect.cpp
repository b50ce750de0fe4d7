#include "codegen/cuda/dialect.h"

#include <fmt/core.h>

#include "codegen/c_like/identifiers.h"
#include "codegen/c_like/library.h"
#include "codegen/cuda/library.h"

namespace tw::cuda {
namespace {

using c_like::Code;
using c_like::invoke;
using enum ScalarType;

/// CUDA's variables, and those of its functions that kernels call by a name that a variable could hide.
constexpr std::string_view kBuiltIns =
    " blockDim blockIdx gridDim threadIdx warpSize atomicAdd atomicMax atomicMin atan2 atan2f ceil ceilf cos cosf erf "
    "erff exp expf expm1 expm1f fabs fabsf floor floorf fma fmaf log log1p log1pf logf pow powf rint rintf rsqrt "
    "rsqrtf "
    "sin sinf sqrt sqrtf tan tanh tanhf ";

/// CUDA documents these as within 3 ulp of the rounded result, but for `tanf` and `powf`, which may be 4 from it.
std::string real_function(Op op, ScalarType type) {
  const std::string suffix = type == F32 ? "f" : "";
  switch (op) {
    case Op::IsNan: return "is_nan";
    case Op::IsInf: return "is_inf";
    case Op::Min:
    case Op::Max:
    case Op::Sigmoid: return fmt::format("{}_{}", name_of(op), name_of(type));
    case Op::FloorDiv: return "floor_quotient";
    case Op::Mod: return "floor_remainder";
    case Op::Tan: return type == F32 ? "precise_tan" : "tan";
    case Op::Pow: return type == F32 ? "precise_pow" : "pow";
    case Op::Abs: return "fabs" + suffix;
    case Op::Round: return "rint" + suffix;
    case Op::MulAdd: return "fma" + suffix;
    default: return std::string(name_of(op)) + suffix;
  }
}

}  // namespace

Code CudaDialect::convert(ScalarType type, const Code& value) const {
  return value.type == type ? value : invoke(name_of(type), {value}, type);
}

Code CudaDialect::cast(ScalarType type, const Code& value) const {
  if (is_half(value.type)) return cast(type, invoke(fmt::format("from_{}", name_of(value.type)), {value}, F32));
  if (is_half(type)) return cast_to_half(type, value);
  return is_integer(type) ? invoke(fmt::format("saturate_to<{}>", name_of(type)), {value}, type) : convert(type, value);
}

Code CudaDialect::cast_to_half(ScalarType type, const Code& value) const {
  // An integer that `f32` has to round overflows `f16` either way.
  if (type == BF16 && is_integer(value.type) && bytes_of(value.type) >= 4) {
    return cast_to_half(type, bytes_of(value.type) == 4 ? convert(F64, value) : invoke("odd_f64", {value}, F64));
  }
  const Code single = value.type == F64 ? invoke("odd_f32", {value}, F32) : convert(F32, value);
  return invoke(fmt::format("to_{}", name_of(type)), {single}, type);
}

Code CudaDialect::bitcast(ScalarType type, const Code& value) const {
  if (type == F32) return invoke("__uint_as_float", {convert(U32, value)}, F32);
  if (type == F64) return invoke("__longlong_as_double", {convert(I64, value)}, F64);
  if (value.type == F32) return convert(type, invoke("__float_as_uint", {value}, U32));
  return convert(type, value.type == F64 ? invoke("__double_as_longlong", {value}, I64) : value);
}

Code CudaDialect::infinity(ScalarType type) const { return convert(type, invoke("infinity", {}, F32)); }

std::string CudaDialect::function(Op op, ScalarType type) const {
  return is_float(type) ? real_function(op, type) : c_like::integer_function(op);
}

bool CudaDialect::reserves(std::string_view name) const {
  // The simulator's macros expand to names that start with "tw_".
  return name.starts_with("cuda") || name.starts_with("tw_") || name.starts_with(kWrapperPrefix) ||
         c_like::is_listed(name, kBuiltIns) || is_in_library(name);
}

}  // namespace tw::cuda
