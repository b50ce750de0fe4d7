#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/lookup.h"
#include "schedule/placement.h"
#include "tile/access.h"
#include "tile/dataflow.h"

namespace tw {
namespace {

constexpr int64_t kMostKeptElements = int64_t{1} << 56;

/// Whether a copy made before the operation has what the operation would read through `access`.
bool may_read_a_copy(const TileOp& op, const Expr& access) {
  if (!reads(access, op.target->buffer)) return true;
  // A choice may be all that keeps the points of an elected store apart.
  return !op.reduction && op.value.op() != Op::Select && point_count(op, AxisKind::Ordered) == 1;
}

/// The indices of the axes of `user` at which `original`, an access along `axes`, names the element that `access` does.
std::optional<std::vector<Expr>> match_access(const Expr& original, const std::vector<Axis>& axes, const TileOp& user,
                                              const Expr& access) {
  ExprMap<Expr> renamed;
  std::vector<Expr> indices;
  for (const Axis& axis : axes) {
    const auto stands_for_it = [&](const Axis& other) {
      const auto agrees = [&](const Expr& own, const Expr& theirs) {
        return uses(own, axis.index) == uses(theirs, other.index);
      };
      return other.extent == axis.extent && std::ranges::equal(original->operands, access->operands, agrees);
    };
    const auto twin = std::ranges::find_if(user.axes, stands_for_it);
    if (twin == user.axes.end()) return std::nullopt;
    indices.push_back(renamed[axis.index] = twin->index);
  }
  if (substitute_and_simplify(original, renamed) != access) return std::nullopt;
  return indices;
}

void redirect_reads(TileOp& user, const Expr& original, const std::vector<Axis>& axes, const Buffer& copy) {
  ExprMap<Expr> redirected;
  for (const Expr& access : loads_of(user, original->buffer)) {
    if (const auto indices = match_access(original, axes, user, access)) redirected[access] = load(copy, *indices);
  }
  user.value = substitute(user.value, redirected);
  if (user.reduction) user.reduction->finish = substitute(user.reduction->finish, redirected);
}

/// Whether each point sets an element of its own for good, whatever that held.
bool only_writes_target(const TileOp& op) {
  const bool is_whole =
      !op.reduction || (is_integer_constant(op.reduction->first, 1) && is_integer_constant(op.reduction->last, 1));
  return is_whole && point_count(op, AxisKind::Ordered) == 1 && loads_of(op, op.target->buffer).empty() &&
         !contains(element_offset(op.target), Op::Load) && !contains(op.target, Op::Checked);
}

}  // namespace

Expr find_keepable(const TileOp& op, const std::string& tensor) {
  const auto may_be_empty = [](const Axis& axis) { return axis.extents.empty() || axis.extents.back() == 0; };
  if (std::ranges::any_of(op.axes, may_be_empty) || point_count(op) > kMostKeptElements) return {};
  for (const Expr& access : collect(op.value, Op::Load)) {
    if (access->buffer->name == tensor && always_evaluates(op.value, access) && may_read_a_copy(op, access))
      return access;
  }
  return op.target->buffer->name == tensor && only_writes_target(op) ? op.target : Expr();
}

void keep(TileProgram& program, const std::string& op_name, const std::string& tensor, const std::string& name) {
  const Place place = find_op(program, op_name);
  const Expr original = find_keepable(place.op(), tensor);
  if (!original) {
    refuse(fmt::format("'{}' has no read of '{}' that can be made ahead", op_name, tensor),
           "choose a tensor that it reads with no guard, or one that it only writes, over extents that depend on sizes "
           "alone");
  }
  std::vector<Axis> axes = place.op().axes;
  std::erase_if(axes, [&](const Axis& axis) { return !uses(original, axis.index); });
  BufferNode node{.name = name, .type = original.type()};
  TileOp copier{.name = name};
  ExprMap<Expr> renewed;
  std::vector<Expr> indices;
  for (const Axis& axis : axes) {
    Axis& twin = copier.axes.emplace_back(make_axis(axis.name, axis.extent, AxisKind::Parallel, axis.extents));
    twin.origin = axis.origin;
    twin.whole = axis.whole;
    indices.push_back(renewed[axis.index] = twin.index);
    node.shape.push_back(index_constant(axis.largest_extent()));
  }
  const Buffer copy = place.block->locals.emplace_back(make_buffer(std::move(node)));
  copier.target = load(copy, indices);
  copier.value = substitute_and_simplify(original, renewed);

  const bool is_output = loads_of(place.op(), original->buffer).empty();
  std::vector<TileStatement>& statements = place.block->statements;
  for (size_t position = place.position + (is_output ? 1 : 0); position < statements.size(); ++position) {
    auto* user = std::get_if<TileOp>(&statements[position].node);
    if (user == nullptr) break;
    if (may_read_a_copy(*user, original)) redirect_reads(*user, original, axes, copy);
    if (reads(original, user->target->buffer)) break;
  }
  if (is_output) {
    std::ranges::transform(axes, indices.begin(), &Axis::index);
    place.op().target = load(copy, indices);
    std::swap(copier.target, copier.value);
  }
  place.insert(is_output ? 1 : 0, std::move(copier));
}

}  // namespace tw
