#include "lang/vocabulary.h"

#include <algorithm>
#include <array>

#include "support/scalar_type.h"

namespace tw::lang {
namespace {

using Kind = BuiltinFunction::Kind;

constexpr auto kOperators = std::to_array<BinaryOperator>({
    {"+", Precedence::Sum, Op::Add},
    {"-", Precedence::Sum, Op::Sub},
    {"*", Precedence::Product, Op::Mul},
    {"/", Precedence::Product, Op::Div},
    {"//", Precedence::Product, Op::FloorDiv},
    {"%", Precedence::Product, Op::Mod},
    {"**", Precedence::Power, Op::Pow},
    {"<<", Precedence::Shift, Op::Shl},
    {">>", Precedence::Shift, Op::Shr},
    {"&", Precedence::BitAnd, Op::And},
    {"^", Precedence::BitXor, Op::Xor},
    {"|", Precedence::BitOr, Op::Or},
    {"<", Precedence::Comparison, Op::Lt},
    {"<=", Precedence::Comparison, Op::Le},
    {">", Precedence::Comparison, Op::Lt, true},
    {">=", Precedence::Comparison, Op::Le, true},
    {"==", Precedence::Comparison, Op::Eq},
    {"!=", Precedence::Comparison, Op::Ne},
    {"and", Precedence::And, Op::Select},
    {"or", Precedence::Or, Op::Select},
});

constexpr auto kFunctions = std::to_array<BuiltinFunction>({
    {"abs", Kind::Abs, Op::Abs, 1},          {"min", Kind::Extreme, Op::Min, 2},
    {"max", Kind::Extreme, Op::Max, 2},      {"clamp", Kind::Clamp, Op::Min, 3},
    {"floor", Kind::Rounding, Op::Floor, 1}, {"ceil", Kind::Rounding, Op::Ceil, 1},
    {"round", Kind::Rounding, Op::Round, 1}, {"sqrt", Kind::Real, Op::Sqrt, 1},
    {"rsqrt", Kind::Real, Op::Rsqrt, 1},     {"exp", Kind::Real, Op::Exp, 1},
    {"expm1", Kind::Real, Op::Expm1, 1},     {"log", Kind::Real, Op::Log, 1},
    {"log1p", Kind::Real, Op::Log1p, 1},     {"pow", Kind::Real, Op::Pow, 2},
    {"sin", Kind::Real, Op::Sin, 1},         {"cos", Kind::Real, Op::Cos, 1},
    {"tan", Kind::Real, Op::Tan, 1},         {"atan2", Kind::Real, Op::Atan2, 2},
    {"tanh", Kind::Real, Op::Tanh, 1},       {"erf", Kind::Real, Op::Erf, 1},
    {"sigmoid", Kind::Real, Op::Sigmoid, 1}, {"isnan", Kind::Test, Op::IsNan, 1},
    {"isinf", Kind::Test, Op::IsInf, 1},
});

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"fn", "kernel", "inout", "size", "var", "for", "if", "else", "and", "or", "not", "true", "false", "inf", "nan"});

}  // namespace

const BinaryOperator* find_binary_operator(std::string_view symbol) {
  const auto* found = std::ranges::find(kOperators, symbol, &BinaryOperator::symbol);
  return found == kOperators.end() ? nullptr : found;
}

std::span<const BuiltinFunction> builtin_functions() { return kFunctions; }

const BuiltinFunction* find_builtin_function(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &BuiltinFunction::name);
  return found == kFunctions.end() ? nullptr : found;
}

std::optional<ReduceKind> find_reduction(std::string_view name) {
  using enum ReduceKind;
  for (const ReduceKind kind : {Sum, Prod, Min, Max, ArgMin, ArgMax}) {
    if (name_of(kind) == name) return kind;
  }
  return std::nullopt;
}

bool is_keyword(std::string_view word) { return std::ranges::find(kKeywords, word) != kKeywords.end(); }

bool is_reserved(std::string_view word) { return is_keyword(word) || parse_scalar_type(word) || find_reduction(word); }

}  // namespace tw::lang
