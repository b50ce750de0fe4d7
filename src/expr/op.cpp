#include "expr/op.h"

#include <array>

namespace tw {

std::string_view name_of(Op op) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"const", "var",  "load",  "checked", "reduce", "cast",      "bitcast",   "select", "-",       "~",    "abs",
       "floor", "ceil", "round", "sqrt",    "rsqrt",  "exp",       "expm1",     "log",    "log1p",   "sin",  "cos",
       "tan",   "tanh", "erf",   "sigmoid", "isnan",  "isinf",     "+",         "-",      "*",       "/",    "//",
       "%",     "**",   "atan2", "min",     "max",    "<<",        ">>",        "&",      "|",       "^",    "<",
       "<=",    "==",   "!=",    "muladd",  "fma",    "dot_pairs", "broadcast", "ramp",   "shuffle", "read", "any"});
  static_assert(kNames.size() == static_cast<size_t>(Op::Any) + 1);
  return kNames.at(static_cast<size_t>(op));
}

std::string_view name_of(ReduceKind kind) {
  static constexpr std::array<std::string_view, 6> kNames = {"sum", "prod", "min", "max", "argmin", "argmax"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace tw
