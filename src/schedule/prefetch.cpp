#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/lookup.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "target/target.h"
#include "tile/access.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// More would not stay in any cache until they are used.
constexpr int64_t kMostPrefetchedLines = int64_t{1} << 20;

bool can_work_out(const Expr& subscript) {
  bool is_integral = !contains(subscript, Op::Reduce);
  visit(subscript, [&](const Expr& part) { is_integral = is_integral && !is_float(part.type()); });
  return is_integral && is_safe_without_guards(subscript);
}

/// The accesses of `op` to a tensor whose addresses can be worked out ahead without failing.
std::vector<Expr> foreseeable_accesses(const TileOp& op, const std::string& tensor) {
  std::vector<Expr> accesses = touched_by(op);
  for (Expr& access : accesses)
    access = rewrite(access, [](const Expr& expr) { return expr.op() == Op::Checked ? expr[0] : expr; });
  std::erase_if(accesses, [&](const Expr& access) {
    return access->buffer->name != tensor || !std::ranges::all_of(access->operands, can_work_out) ||
           uses_inner_value(op, access);
  });
  return accesses;
}

bool loads_its_address(const Expr& access) { return contains(element_offset(access), Op::Load); }

/// All the cache lines that `owner` touches by `access`, numbered in the order of memory.
std::optional<Prefetch> number_lines(const TileOp& owner, const Expr& access) {
  std::vector<Axis> axes = owner.axes;
  std::erase_if(axes, [&](const Axis& axis) { return !uses(access, axis.index); });
  const auto stride = [&](const Axis& axis) { return access_stride(access, axis.index).value_or(INT64_MAX); };
  std::ranges::stable_sort(axes, {}, stride);
  const int64_t line = kCacheLineBytes / bytes_of(access.type());
  const auto step = [&](const Axis& axis) { return &axis == axes.data() && stride(axis) == 1 ? line : 1; };
  // A run that starts inside a line ends in one more, unless the next run starts there.
  const bool has_gaps = axes.size() < 2 || stride(axes[1]) != usual_extent(axes[0]);
  const auto count = [&](const Axis& axis) {
    return ceil_div(usual_extent(axis), step(axis)) + (step(axis) > 1 && has_gaps ? 1 : 0);
  };
  int64_t lines = 1;
  for (const Axis& axis : axes) lines = saturating_mul(lines, is_sized(axis) ? count(axis) : INT64_MAX);
  if (lines > kMostPrefetchedLines) return std::nullopt;

  const Var number = make_var("line", ScalarType::I64, {.lowest = 0, .highest = kMostPrefetchedLines * 2});
  ExprMap<Expr> digits;
  Expr rest = number;
  for (const Axis& axis : axes) {
    digits[axis.index] = (&axis == &axes.back() ? rest : floor_mod(rest, count(axis))) * step(axis);
    rest = floor_div(rest, count(axis));
  }
  return Prefetch{.access = substitute_and_simplify(access, digits), .line = number, .lines = lines};
}

/// A factor is read again for each row, and is best asked for once, a little at a time. Says whether it is one.
bool prefetch_once(TileOp& op, const Expr& access, const Var& index, int64_t distance) {
  const auto repeats = [&](const Axis& axis) {
    return axis.kind == AxisKind::Parallel && axis.largest_extent() > 1 && !uses(access, axis.index);
  };
  if (!op.reduction || access->buffer->role != BufferRole::Input || !uses(access, index) || loads_its_address(access) ||
      std::ranges::none_of(op.axes, repeats))
    return false;
  const std::optional<Prefetch> spread = number_lines(op, substitute(access, {{index, index + distance}}));
  if (spread) op.prefetches.push_back(*spread);
  return spread.has_value();
}

void prefetch_own(TileOp& op, const std::vector<Expr>& accesses, const Var& index, const Expr& end, int64_t distance) {
  for (const Expr& access : accesses) {
    if (distance > 0 && !uses(access, index)) continue;
    if (!loads_its_address(access)) {
      op.prefetches.push_back({.access = substitute_and_simplify(access, {{index, index + distance}})});
    } else if (!contains(end, Op::Load) && !contains(end, Op::Reduce)) {
      // A prefetch may go past the end, but the loads that give its address may not.
      op.prefetches.push_back(
          {.access = substitute_and_simplify(access, {{index, minimum(index + distance, end - 1)}})});
    }
  }
}

std::optional<Prefetch> prefetch_of_neighbour(const std::vector<Buffer>& arguments, const TileLoop& loop,
                                              const Place& place, const std::string& tensor, int64_t distance) {
  // An operation in a loop of its own has an index that this one lacks.
  for (auto around = std::ranges::find(place.loops, &loop); around != place.loops.end(); ++around) {
    for (const TileStatement& statement : (*around)->body.statements) {
      const auto* neighbour = std::get_if<TileOp>(&statement.node);
      if (neighbour == nullptr) continue;
      for (const Expr& access : foreseeable_accesses(*neighbour, tensor)) {
        if (loads_its_address(access) || std::ranges::count(arguments, access->buffer) == 0) continue;
        return number_lines(*neighbour, substitute(access, {{loop.index, loop.index + distance}}));
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void prefetch(TileProgram& program, const std::string& op_name, const std::string& tensor, const std::string& along,
              int64_t distance) {
  const Place place = find_op(program, op_name);
  TileOp& op = place.op();
  const auto loop = std::ranges::find(place.loops, along, &TileLoop::name);
  const bool is_loop = loop != place.loops.end() && std::ranges::find(op.axes, along, &Axis::name) == op.axes.end();
  const Axis* axis = is_loop ? nullptr : &op.axes[find_axis(op, along)];
  const auto is_the_tensor = [&](const Expr& access) { return access->buffer->name == tensor; };
  if (std::ranges::any_of(touched_by(op), is_the_tensor)) {
    std::vector<Expr> accesses = foreseeable_accesses(op, tensor);
    if (is_loop)
      std::erase_if(accesses, [&](const Expr& access) { return prefetch_once(op, access, (*loop)->index, distance); });
    prefetch_own(op, accesses, is_loop ? (*loop)->index : axis->index, is_loop ? (*loop)->end : axis->extent, distance);
    return;
  }
  const auto is_an_argument = [&](const Buffer& argument) { return argument->name == tensor; };
  if (!is_loop || std::ranges::none_of(program.arguments, is_an_argument)) {
    refuse(fmt::format("'{}' does not touch '{}'", op_name, tensor),
           "to fetch for another operation, name an argument of the kernel and a loop around both");
  }
  if (std::optional<Prefetch> spread = prefetch_of_neighbour(program.arguments, **loop, place, tensor, distance))
    op.prefetches.push_back(std::move(*spread));
}

}  // namespace tw
