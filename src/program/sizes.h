#pragma once

#include <optional>
#include <string>
#include <vector>

#include "expr/traverse.h"
#include "program/specialize.h"

namespace tw {

/// Leaves the back end room to pad a tensor and add offsets without overflow.
constexpr int kTensorBytesLog2 = 60;

/// Fails with `name`.
const Size& find_size(const Program& program, const std::string& name);

/// A constant for each of the program's size variables: the given value, else the first dimension where the size stands
/// alone, else its default. Every argument's rank and extents are then known to agree with its declaration.
/// A size that has the name of one of `open` gets that one's variable instead.
ExprMap<Expr> bind_sizes(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                         const SizeValues& given, const std::vector<Size>& open = {});

/// The same where some of the sizes are open.
std::vector<Expr> evaluate_open_shape(const Buffer& tensor, const ExprMap<Expr>& sizes);
/// An expression of open sizes, with the range of an extent. It is the same wherever the sizes' rules hold.
Expr as_extent(const Expr& count);

/// Fails with `limit` if arithmetic on the sizes alone overflows in the bound of an index.
void check_range_bound(const Var& index, const Expr& bound, const ExprMap<Expr>& sizes);

/// `expr` as a constant if all of its operands are, or the branch that a Select takes if its condition is.
Expr fold_node(const Expr& expr);

}  // namespace tw
