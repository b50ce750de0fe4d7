#pragma once

#include <cstdint>
#include <string_view>

namespace tw {

/// What an expression node computes. Unless a comment says otherwise, the operands and the result have one type, and
/// the meaning is the language's: integers wrap and nothing traps. `f16` and `bf16` values are only loaded, cast,
/// selected and stored; arithmetic on them is written in `f32`.
enum class Op : uint8_t {
  Const,
  Var,
  Load,     // one `i64` subscript for each dimension of the buffer
  Checked,  // (subscript, extent): the subscript, or an `index` failure when it is outside [0, extent)
  Reduce,   // (index, begin, end, body): `index` is a Var, bound in `body` alone, over [begin, end)
  Cast,     // as the language casts
  Bitcast,  // between types of one width
  Select,   // (condition, a, b): evaluates only the branch that it takes; `and` and `or` are written with it

  Neg,
  Not,  // logical on `bool`, bitwise on integers
  Abs,
  Floor,  // from here to Sigmoid: floats only
  Ceil,
  Round,
  Sqrt,
  Rsqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tan,
  Tanh,
  Erf,
  Sigmoid,
  IsNan,  // floats only, giving `bool`
  IsInf,

  Add,
  Sub,
  Mul,
  Div,  // floats only
  FloorDiv,
  Mod,
  Pow,    // an integer to a negative power is 0, but for the bases 1 and -1
  Atan2,  // floats only
  Min,    // NaN propagates, and -0 is below +0
  Max,
  Shl,
  Shr,
  And,  // these three evaluate both sides, on `bool`s or integers
  Or,
  Xor,
  Lt,  // comparisons give `bool`
  Le,
  Eq,
  Ne,

  MulAdd,    // a * b + c, rounded once or twice, whichever is faster
  Fma,       // a * b + c, rounded once
  DotPairs,  // each `i32` operand holds two `i16`s; the result is low * low + high * high

  // Lane IR only.
  Broadcast,  // a scalar in every lane
  Ramp,       // (base, stride): base + lane * stride
  Shuffle,    // picks lanes from one or two vectors laid end to end; one picked lane gives a scalar
  Read,       // (element offset[, mask]): consecutive elements from a scalar offset, a gather from a vector of them
  Any,        // whether any lane of a `bool` vector is true
};

/// `ArgMin` and `ArgMax` give an `i64`; the others give the type of their body.
enum class ReduceKind : uint8_t { Sum, Prod, Min, Max, ArgMin, ArgMax };

/// The operator's symbol or the function's name.
std::string_view name_of(Op op);
std::string_view name_of(ReduceKind kind);

constexpr bool is_comparison(Op op) { return op >= Op::Lt && op <= Op::Ne; }
constexpr bool is_arg_reduction(ReduceKind kind) { return kind >= ReduceKind::ArgMin; }

/// The operation that joins two partial results, or for an arg reduction the one that finds the extreme.
constexpr Op combiner_of(ReduceKind kind) {
  if (kind == ReduceKind::Sum) return Op::Add;
  if (kind == ReduceKind::Prod) return Op::Mul;
  return kind == ReduceKind::Min || kind == ReduceKind::ArgMin ? Op::Min : Op::Max;
}

}  // namespace tw
