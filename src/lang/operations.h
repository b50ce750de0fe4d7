#pragma once

#include <span>

#include "lang/value.h"
#include "lang/vocabulary.h"

// The typing of each operator and built-in function. Literals are folded, and every cast is made explicit.
namespace tw::lang {

Value apply_unary(const Span& symbol, const Value& operand);
/// Any operator that `find_binary_operator` knows.
Value apply_binary(const Span& symbol, const Value& left, const Value& right);
Value apply_conditional(const Value& if_true, const Value& condition, const Value& if_false);
/// The count of `arguments` is right already.
Value apply_function(const BuiltinFunction& function, const Span& name, std::span<const Value> arguments);

/// An index with its `i64` bounds, the end excluded.
struct IndexRange {
  Var index;
  Expr begin;
  Expr end;
};

/// The first range is the outermost.
Value apply_reduction(ReduceKind kind, std::span<const IndexRange> ranges, const Value& body);

}  // namespace tw::lang
