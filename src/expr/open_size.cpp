#include "expr/open_size.h"

#include <algorithm>

#include "expr/traverse.h"

namespace tw {

Var make_open_size(std::string name, Interval range, int64_t usual) {
  return make_expr({.op = Op::Var, .value = {usual}, .name = std::move(name), .site = 1, .range = range});
}

bool has_open_size(const Expr& expr) {
  return contains(expr, Op::Var) && std::ranges::any_of(collect(expr, Op::Var), is_open_size);
}

bool has_open_shape(const Buffer& buffer) { return std::ranges::any_of(buffer->shape, has_open_size); }

bool is_fixed_in_call(const Expr& expr) {
  if (contains(expr, Op::Load) || contains(expr, Op::Read) || contains(expr, Op::Reduce)) return false;
  return !contains(expr, Op::Var) || std::ranges::all_of(collect(expr, Op::Var), is_open_size);
}

Expr at_usual_sizes(const Expr& expr) {
  if (!has_open_size(expr)) return expr;
  return rewrite(expr,
                 [](const Expr& part) { return is_open_size(part) ? index_constant(part->value.integer) : part; });
}

int64_t usual_count(const Expr& count) {
  return std::max(at_usual_sizes(count)->range.highest, std::min<int64_t>(count->range.highest, 2));
}

}  // namespace tw
