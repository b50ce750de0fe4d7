#include "lower/ascend/contraction.h"

#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw::ascend {
namespace {

using enum ScalarType;

/// The `f16` or the byte that a factor is widened from, or nothing.
Expr narrowed(const Expr& factor, std::optional<ScalarType> allowed) {
  const ScalarType source = factor.op() == Op::Cast ? factor[0].type() : factor.type();
  if (factor.type() == F32 ? source == F16 : source == I8 || source == U8) return factor[0];
  for (size_t side = 1; side <= 2 && factor.op() == Op::Select; ++side) {
    const Expr& other = factor[3 - side];
    const Expr chosen = other.op() == Op::Const ? narrowed(factor[side], allowed) : Expr();
    const Expr fixed = chosen ? simplify(cast(chosen.type(), other)) : Expr();
    if (fixed && simplify(cast(factor.type(), fixed)) == other)
      return select(factor[0], side == 1 ? chosen : fixed, side == 1 ? fixed : chosen);
  }
  return allowed == F16 && factor.type() == F32 ? cast(F16, factor) : Expr();
}

bool is_plain_load(const Expr& factor) {
  return factor.op() == Op::Load && collect(factor, Op::Load).size() == 1 && !contains(factor, Op::Checked);
}

/// A dimension of a packed factor.
struct Dimension {
  Expr subscript;  // from 0
  Var solved;      // one of its axes, with coefficient 1
};

/// The dimensions of the one tensor that a factor reads through windows, so that packing need not repeat an element for
/// each. Nothing unless the windows cover their box.
std::vector<Dimension> window_dimensions(const Expr& factor, const std::vector<Axis>& axes, const Axis& depth) {
  const std::vector<Expr> loads = collect(factor, Op::Load);
  std::vector<Dimension> dimensions;
  if (loads.size() != 1) return {};
  for (const Expr& subscript : loads.front()->operands) {
    std::vector<LinearForm::Term> terms = linear_form(subscript).terms;
    const auto is_axis = [&](const LinearForm::Term& term) {
      return std::ranges::count(axes, term.atom, &Axis::index) > 0;
    };
    if (terms.empty()) continue;
    std::ranges::sort(terms, {}, &LinearForm::Term::coefficient);
    const bool has_gaps = terms.size() == 2 && terms[1].coefficient > terms[0].atom->range.highest + 1;
    if (terms.size() > 2 || !std::ranges::all_of(terms, is_axis) || terms[0].coefficient != 1 || has_gaps ||
        (terms.size() == 2 && uses(subscript, depth.index))) {
      return {};
    }
    for (const LinearForm::Term& term : terms) {
      if (std::ranges::any_of(dimensions, [&](const Dimension& other) { return uses(other.subscript, term.atom); }))
        return {};
    }
    dimensions.push_back({simplify(subscript - subscript->range.lowest), terms[0].atom});
  }
  return std::ranges::count(dimensions, depth.index, &Dimension::solved) == 1 ? dimensions : std::vector<Dimension>();
}

/// Nothing if the dimensions do not decide the factor's value.
std::optional<TileOp> tabulate(const Expr& factor, const std::vector<Dimension>& dimensions,
                               const std::vector<Axis>& axes, const Axis& depth, const std::string& name) {
  TileOp op{.name = name};
  BufferNode packed{.name = name, .type = factor.type()};
  ExprMap<Expr> solutions;
  std::vector<Expr> subscripts;
  Expr is_inside;
  for (const auto& [subscript, solved] : dimensions) {
    const int64_t extent = subscript->range.highest + 1;
    const bool is_depth = solved == depth.index;
    packed.shape.push_back(index_constant(is_depth ? round_up(extent, block_of(factor.type())) : extent));
    const Var index = op.axes.emplace_back(make_axis(solved->name, packed.shape.back(), AxisKind::Parallel)).index;
    subscripts.push_back(index);
    solutions[solved] = index - (subscript - solved);
    if (is_depth) is_inside = less(index, index_constant(extent));
  }
  op.value = simplify(select(is_inside, substitute(factor, solutions), integer_constant(factor.type(), 0)));
  if (std::ranges::any_of(axes, [&](const Axis& axis) { return uses(op.value, axis.index); })) return std::nullopt;
  op.target = load(make_buffer(std::move(packed)), std::move(subscripts));
  return op;
}

class Finder {
 public:
  Finder(TileOp op, NameSupply& names) : found_{.op = std::move(op)}, names_(names) {}

  std::optional<Contraction> run() {
    TileOp& op = found_.op;
    if (!op.reduction || op.reduction->kind != ReduceKind::Sum || op.value.op() != Op::Mul) return std::nullopt;
    join_dense_axes(op);
    auto& [left, right] = found_.factors;
    left.access = narrowed(op.value[0], op.reduction->factor_type);
    right.access = narrowed(op.value[1], op.reduction->factor_type);
    if (!left.access || !right.access || !sort_axes()) return std::nullopt;
    const auto is_dense = [&](const Axis& axis) { return access_stride(op.target, axis.index) == 1; };
    if (std::ranges::any_of(left.own, is_dense)) std::swap(left, right);
    const std::pair types(left.access.type(), right.access.type());
    if (types != std::pair(F16, F16) && types.second != I8) return std::nullopt;
    for (Contraction::Factor& factor : found_.factors) {
      if (!is_usable(factor)) pack(factor);
    }
    const Axis padded =
        make_axis(found_.depth.name, index_constant(round_up(found_.depth.largest_extent(), block_of(types.first))),
                  AxisKind::Reduce);
    for (Contraction::Factor& factor : found_.factors)
      factor.access = substitute(factor.access, {{found_.depth.index, padded.index}});
    found_.depth = padded;
    return std::move(found_);
  }

 private:
  bool sort_axes() {
    auto& [left, right] = found_.factors;
    for (const Axis& axis : found_.op.axes) {
      const bool is_left = uses(left.access, axis.index);
      const bool is_right = uses(right.access, axis.index);
      if (axis.kind == AxisKind::Ordered) return false;
      (axis.kind == AxisKind::Reduce ? found_.taps
       : is_left == is_right         ? found_.batch
       : is_left                     ? left.own
                                     : right.own)
          .push_back(axis);
    }
    // One along which a factor is dense, and else the longest.
    const auto merit = [&](const Axis& axis) {
      const bool is_shared = uses(left.access, axis.index) && uses(right.access, axis.index);
      const auto is_dense = [&](const Expr& access) { return access_stride(access, axis.index) == 1; };
      return std::tuple(is_shared, std::ranges::count_if(loads_of(found_.op), is_dense), axis.largest_extent());
    };
    const auto depth = std::ranges::max_element(found_.taps, {}, merit);
    if (left.own.empty() || right.own.empty() || !std::get<0>(merit(*depth))) return false;
    found_.depth = *depth;
    found_.taps.erase(depth);
    return true;
  }

  static bool is_dense_across(const Contraction::Factor& factor, const Expr& access) {
    return factor.access.type() == F16 && factor.own.size() == 1 &&
           access_stride(access, factor.own.front().index) == 1;
  }

  bool is_usable(Contraction::Factor& factor) const {
    const Expr& access = factor.access;
    if (!is_plain_load(access) || access->buffer == found_.op.target->buffer ||
        found_.depth.largest_extent() % block_of(access.type()) != 0) {
      return false;
    }
    const std::optional<int64_t> stride = access_stride(access, found_.depth.index);
    factor.is_dense_in_depth = stride == 1;
    return stride == 1 ? access_stride(access, factor.own.back().index).has_value()
                       : stride && is_dense_across(factor, access);
  }

  void pack(Contraction::Factor& factor) {
    const std::vector<Axis>& axes = found_.op.axes;
    const std::vector<Expr> loads = collect(factor.access, Op::Load);
    factor.is_dense_in_depth = loads.empty() || !is_dense_across(factor, loads.front());
    const Var& last = factor.is_dense_in_depth ? found_.depth.index : factor.own.front().index;
    const std::string name = names_.claim((loads.empty() ? found_.op.name : loads.front()->buffer->name) + "_packed");
    std::vector<Dimension> plain;
    for (const Axis& axis : axes) {
      if (uses(factor.access, axis.index)) plain.push_back({axis.index, axis.index});
    }
    for (std::vector<Dimension> dimensions : {window_dimensions(factor.access, axes, found_.depth), plain}) {
      std::ranges::stable_partition(dimensions,
                                    [&](const Dimension& dimension) { return dimension.subscript != last; });
      std::optional<TileOp> op = dimensions.empty() || dimensions.back().subscript != last
                                     ? std::nullopt
                                     : tabulate(factor.access, dimensions, axes, found_.depth, name);
      if (!op) continue;
      std::vector<Expr> subscripts(dimensions.size());
      std::ranges::transform(dimensions, subscripts.begin(), &Dimension::subscript);
      factor.access = load(op->target->buffer, std::move(subscripts));
      found_.packing.push_back(std::move(*op));
      return;
    }
    fail_internal("a factor cannot be packed along its own axes");
  }

  Contraction found_;
  NameSupply& names_;
};

}  // namespace

std::optional<Contraction> as_contraction(TileOp op, NameSupply& names) { return Finder(std::move(op), names).run(); }

}  // namespace tw::ascend
