#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "support/diagnostic.h"
#include "tilewright/ops.h"

// What the operators share.
namespace tilewright::ops {

/// Throws a tilewright::Error.
[[noreturn]] void refuse(tw::Code code, std::string message, std::string hint = "");

inline int64_t rank_of(const Tensor& x) { return std::ssize(x.shape()); }
/// "[2, N]".
std::string describe(const Exprs& shape);
bool is_float(Type type);
/// As the language's real functions take integers.
Tensor as_floats(const Tensor& x);
/// Whether two extents are the same polynomial in the sizes. False says nothing.
bool is_same(const Expr& a, const Expr& b);

/// These fail with `shape`, naming the operator.
size_t axis_in(std::string_view name, int64_t axis, int64_t rank);
std::vector<bool> axes_in(std::string_view name, const Axes& axes, int64_t rank);
void require_rank(std::string_view name, const Tensor& x, int64_t least, int64_t most = INT64_MAX);
void require_shape(std::string_view name, std::string_view role, const Tensor& x, const Exprs& shape);
void require_at_least(std::string_view name, std::string_view role, int64_t value, int64_t least);
Exprs broadcast(std::string_view name, const Exprs& a, const Exprs& b);

/// The subscripts, in a tensor of `shape`, of what broadcasts to these indices.
Exprs broadcast_subscripts(const Exprs& shape, const Exprs& indices);
Expr element_at(const Tensor& x, const Exprs& indices);

Exprs with(Exprs items, size_t position, const Expr& item);
Exprs part(const Exprs& items, size_t begin, size_t end = SIZE_MAX);
Exprs joined(std::initializer_list<Exprs> parts);
Expr product_of(const Exprs& extents);
Exprs to_exprs(const Integers& numbers);

/// These leave out a term of 0 and a factor of 1, so that a plain subscript stays plain.
Expr plus(const Expr& a, const Expr& b);
Expr times(const Expr& a, const Expr& b);

/// A term of a contraction. Integers of 8 and 16 bits are multiplied in `i32`, in which they are summed.
Expr wide_product(const Expr& a, const Expr& b);

/// `compute`, for a function of all the indices.
Tensor define(const std::string& name, const Exprs& shape, const std::function<Expr(const Exprs&)>& element);

/// What no value of the type is below.
Expr lowest_of(Type type);

}  // namespace tilewright::ops
