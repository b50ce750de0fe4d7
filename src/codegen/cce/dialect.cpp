#include "codegen/cce/dialect.h"

#include <fmt/core.h>

#include "codegen/c_like/identifiers.h"
#include "codegen/c_like/library.h"
#include "codegen/cce/library.h"

namespace tw::cce {
namespace {

using c_like::Code;
using c_like::invoke;
using enum ScalarType;

/// What the compiler declares, and kernels use by a name that a variable could hide.
constexpr std::string_view kBuiltIns =
    " block_idx half mad pipe_barrier set_flag wait_flag set_vector_mask vector_dup vabs vadd vadds vand vcadd vdiv "
    "vexp vln vmax vmin vmul vmuls vnot vor vrec vrsqrt vsqrt vsub vtranspose ";

}  // namespace

Code CceDialect::convert(ScalarType type, const Code& value) const {
  return value.type == type ? value : invoke(name_of(type), {value}, type);
}

Code CceDialect::cast(ScalarType type, const Code& value) const {
  const Code single = convert(F32, value);
  return is_integer(type) ? invoke(fmt::format("saturate_to<{}>", name_of(type)), {single}, type)
                          : convert(type, single);
}

Code CceDialect::bitcast(ScalarType type, const Code& value) const {
  // A literal's bits are written without their type, and may be those of a narrower one.
  const Code bits = value.text.starts_with("0x") ? invoke(name_of(value.type), {value}, value.type) : value;
  return invoke(fmt::format("bit_cast<{}>", name_of(type)), {bits}, type);
}

Code CceDialect::infinity(ScalarType type) const { return invoke("__builtin_inff", {}, type); }

std::string CceDialect::function(Op op, ScalarType type) const {
  if (!is_float(type)) return c_like::integer_function(op);
  if (op == Op::Min || op == Op::Max) return fmt::format("{}_f32", name_of(op));
  return op == Op::Abs ? "__builtin_fabsf" : fmt::format("__builtin_{}f", name_of(op));
}

bool CceDialect::reserves(std::string_view name) const {
  for (const std::string_view start : {"tw_", "copy_", "load_cbuf", "vconv_"}) {
    if (name.starts_with(start)) return true;
  }
  return name.ends_with("_t") || c_like::is_listed(name, kBuiltIns) || is_in_library(name);
}

}  // namespace tw::cce
