#pragma once

#include <string>

#include "expr/expr.h"

// An open size is a Var that no loop binds. It keeps one value through a call, so `free_vars` does not count it.

namespace tw {

/// Estimates take it to be `usual`. Whatever must be right goes by its range.
Var make_open_size(std::string name, Interval range, int64_t usual);
inline bool is_open_size(const Expr& expr) { return expr.op() == Op::Var && expr->site != 0; }
bool has_open_size(const Expr& expr);
bool has_open_shape(const Buffer& buffer);

/// Whether `expr` is made of constants and open sizes alone.
bool is_fixed_in_call(const Expr& expr);

/// With the usual value of each open size in its place. It is not simplified, but its range is the narrower one.
Expr at_usual_sizes(const Expr& expr);

/// The highest that a count usually is. One that can be more than 1 is at least 2, so that it never looks absent.
int64_t usual_count(const Expr& count);

}  // namespace tw
