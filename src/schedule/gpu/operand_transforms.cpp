#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/gpu/thread_transforms.h"
#include "schedule/lookup.h"
#include "support/integer.h"
#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/loop_analysis.h"

namespace tw {
namespace {

constexpr int64_t kMostKeptElements = int64_t{1} << 56;
/// Inlining stops here, so that a row of such steps cannot grow one expression without end.
constexpr int kDeepestInlinedValue = 300;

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

bool defines_every_element(const TileOp& op) {
  const Buffer& buffer = op.target->buffer;
  const auto is_plain = [&](const Expr& subscript) {
    return is_integer_constant(subscript, 0) || std::ranges::count(op.axes, subscript, &Axis::index) == 1;
  };
  return !op.reduction && std::ranges::all_of(op.target->operands, is_plain) && !reads(op.value, buffer) &&
         std::ranges::all_of(op.axes, &Axis::is_constant) && point_count(op, AxisKind::Ordered) == 1 &&
         point_count(op) == element_count(buffer);
}

/// A product that fused with an add in one of its readers would give that one other bits than the rest.
Expr rounded_once(const Expr& value) {
  const bool may_fuse = value.op() == Op::Mul || value.op() == Op::Neg;
  if (!may_fuse || !is_float(value.type())) return value;
  return bitcast(value.type(), bitcast(integer_type(bytes_of(value.type()), false), value));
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

std::vector<const TileOp*> find_inlinable_readers(const TileProgram& program, size_t position) {
  const std::vector<TileStatement>& statements = program.body.statements;
  const auto* op = std::get_if<TileOp>(&statements[position].node);
  if (op == nullptr || std::ranges::count(program.body.locals, op->target->buffer) == 0 ||
      !defines_every_element(*op) || contains(op->value, Op::Checked) || contains(op->value, Op::Reduce) ||
      op->value->depth > kDeepestInlinedValue) {
    return {};
  }
  const Buffer& buffer = op->target->buffer;
  std::vector<const TileOp*> readers;
  bool is_stale = false;
  for (size_t later = position + 1; later < statements.size(); ++later) {
    const std::unordered_set<Buffer> written = buffers_written_by(statements[later]);
    is_stale = is_stale || std::ranges::any_of(written, [&](const Buffer& other) { return reads(op->value, other); });
    std::vector<Expr> accesses = accesses_of(statements[later]);
    std::erase_if(accesses, [&](const Expr& access) { return access->buffer != buffer; });
    if (accesses.empty()) continue;
    readers.push_back(std::get_if<TileOp>(&statements[later].node));
    if (readers.back() == nullptr || is_stale || written.contains(buffer) ||
        std::ranges::any_of(accesses, [](const Expr& access) { return contains(access, Op::Checked); })) {
      return {};
    }
  }
  const auto touches_it = [&](const TileStatement& earlier) { return buffers_written_by(earlier).contains(buffer); };
  if (std::any_of(statements.begin(), statements.begin() + static_cast<ptrdiff_t>(position), touches_it)) return {};
  return readers;
}

void inline_definition(TileProgram& program, const std::string& op_name) {
  const Place place = find_op(program, op_name);
  if (place.block != &program.body || find_inlinable_readers(program, place.position).empty()) {
    refuse(
        fmt::format("'{}' cannot be computed where it is read", op_name),
        "that takes the definition of an intermediate with no reduction and no checked subscript, whose inputs stay as "
        "they are; and no earlier `split` of it or of its readers");
  }
  const TileOp producer = std::move(place.op());
  std::vector<TileStatement>& statements = program.body.statements;
  statements.erase(statements.begin() + static_cast<ptrdiff_t>(place.position));
  std::erase(program.body.locals, producer.target->buffer);
  const Expr value = rounded_once(producer.value);
  const auto expand = [&](const Expr& expr) {
    const bool is_use = expr.op() == Op::Load && expr->buffer == producer.target->buffer;
    return is_use ? at_element(producer, value, expr) : expr;
  };
  for (TileStatement& statement : statements) {
    auto* reader = std::get_if<TileOp>(&statement.node);
    if (reader == nullptr || loads_of(*reader, producer.target->buffer).empty()) continue;
    transform_expressions(*reader, [&](const Expr& root) { return simplify(rewrite(root, expand)); });
  }
}

Expr find_interleavable(const TileOp& op, const std::string& index_name) {
  const auto is_shaped = [](const Axis& axis) { return axis.lanes > 1; };
  if (op.reduction || point_count(op, AxisKind::Ordered) > 1 || std::ranges::any_of(op.axes, is_shaped)) return {};
  for (const Expr& reduction : collect(op.value, Op::Reduce)) {
    if (reduction[0]->name == index_name && !is_arg_reduction(reduction->reduction) &&
        always_evaluates(op.value, reduction) && !reads(reduction, op.target->buffer) && op.value.op() != Op::Select) {
      return reduction;
    }
  }
  return {};
}

void interleave(TileOp& op, const std::string& index_name, int64_t count, const std::string& axis_name) {
  const Expr whole = find_interleavable(op, index_name);
  if (!whole) {
    refuse(fmt::format("'{}' has no reduction over '{}' whose terms can be dealt out", op.name, index_name),
           "that takes a `sum`, `prod`, `min` or `max` with no guard around it, inside an operation that `emit --stage "
           "loops` shows as `map`, with no ordered or vectorized axis");
  }
  if (std::ranges::count(op.axes, axis_name, &Axis::name) > 0) {
    refuse(fmt::format("'{}' already has an axis '{}'", op.name, axis_name), "choose another name");
  }
  const Axis hand = make_axis(axis_name, index_constant(count), AxisKind::Reduce);
  const Expr& begin = whole[1];
  const Expr& end = whole[2];
  // Loaded bounds may be further apart than an i64 holds.
  const Expr terms = cast(ScalarType::U64, select(less(begin, end), end - begin, index_constant(0)));
  const Expr rounds = minimum(floor_div(terms, count), integer_constant(ScalarType::U64, INT64_MAX - 1));
  const Expr takes_another = less(hand.index, cast(ScalarType::I64, floor_mod(terms, count)));
  const Expr own_terms = cast(ScalarType::I64, rounds) + cast(ScalarType::I64, takes_another);
  const Var round = make_var(index_name, ScalarType::I64,
                             {.lowest = 0, .highest = std::max<int64_t>((end - begin)->range.highest / count, 1)});
  const Expr term = substitute(whole[3], {{whole[0], begin + round * count + hand.index}});

  op.reduction = plain_reduction(whole->reduction, whole.type());
  op.reduction->finish = substitute(op.value, {{whole, op.reduction->total}});
  op.value = simplify(reduce(whole->reduction, round, index_constant(0), own_terms, term));
  for (Axis& axis : op.axes) axis.kind = AxisKind::Parallel;
  op.axes.push_back(hand);
}

}  // namespace tw
