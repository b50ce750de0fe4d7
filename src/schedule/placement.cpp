#include "schedule/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "schedule/nest_transforms.h"
#include "schedule/region.h"
#include "tile/dataflow.h"
#include "tile/loop_analysis.h"
#include "tile/mentions.h"
#include "tile/names.h"
#include "tile/open_extents.h"
#include "tile/rewrite_block.h"

namespace tw {
namespace {

/// Whether each point of the operation sets, for good, the element that its own indices name.
bool is_plain_definition(const TileOp& op) {
  const std::vector<Expr>& subscripts = op.target->operands;
  const auto is_a_subscript = [&](const Axis& axis) {
    if (axis.kind == AxisKind::Reduce || (axis.is_constant() && axis.largest_extent() == 1)) return true;
    const bool is_never_empty = axis.extents.empty() ? is_steady(axis) : axis.extents.back() > 0;
    return std::ranges::count(subscripts, axis.index) == 1 && is_never_empty;
  };
  const auto is_an_axis = [&](const Expr& subscript) {
    return is_integer_constant(subscript, 0) || std::ranges::count(op.axes, subscript, &Axis::index) == 1;
  };
  const bool is_whole =
      !op.reduction || (is_integer_constant(op.reduction->first, 1) && is_integer_constant(op.reduction->last, 1));
  return is_whole && std::ranges::all_of(op.axes, is_a_subscript) && std::ranges::all_of(subscripts, is_an_axis) &&
         loads_of(op, op.target->buffer).empty();
}

std::string reader_name(const Touch& read) {
  return read.op != nullptr ? fmt::format("'{}'", read.op->name) : "a bound or a condition";
}

/// The reads of what an operation defines, in the order of the text. Refuses with `what` one that cannot be moved.
std::vector<Touch> reads_of_movable(const TileProgram& program, const Place& place, const std::string& what) {
  const TileOp& op = place.op();
  const Buffer& buffer = op.target->buffer;
  const auto reject = [&](const std::string& reason, const std::string& hint) { refuse(what + ": " + reason, hint); };
  if (std::ranges::count(program.arguments, buffer) > 0) {
    reject(fmt::format("the caller needs all of '{}'", buffer->name),
           "choose an intermediate, or put it in one loop with its reader by `split A.i B.i`");
  }
  if (std::ranges::count(place.block->locals, buffer) == 0 || !is_plain_definition(op)) {
    reject(fmt::format("it does not define all of '{}', element by element", buffer->name),
           "choose a definition, and move this step before those that split it, fuse it or lay it out");
  }
  if (std::ranges::any_of(expressions_of(op), [](const Expr& root) { return contains(root, Op::Checked); }))
    reject("it has a subscript that is checked as it runs, and every check must be made", "leave it where it is");
  std::vector<Touch> touches = touches_of(place.block->statements, {buffer});
  std::erase_if(touches, [&](const Touch& touch) { return touch.op == &op; });
  for (const Touch& touch : touches) {
    if (touch.writes || touch.path.front() < place.position) {
      reject(fmt::format("{} {} '{}' too", reader_name(touch), touch.writes ? "writes" : "needs", buffer->name),
             "choose an intermediate that is not updated");
    }
  }
  if (touches.empty()) reject(fmt::format("nothing reads '{}'", buffer->name), "leave this step out");
  return touches;
}

/// Refuses to run an operation later if a statement up to position `last` changes what it reads.
void check_inputs_stay(const Place& place, size_t last, const std::string& what) {
  const TileOp& op = place.op();
  const std::vector<Expr> loads = loads_of(op);
  const auto writes_an_input = [&](const TileStatement& statement) {
    const std::unordered_set<Buffer> written = buffers_written_by(statement);
    return std::ranges::any_of(loads, [&](const Expr& access) { return written.contains(access->buffer); });
  };
  const size_t count = last - place.position + 1;
  if (std::ranges::none_of(std::span(&place.statement(), count), writes_an_input)) return;
  require_no_dependence(
      place, [&](const TouchPair& pair) { return bool_constant(pair.first().op == &op && !pair.first().writes); }, what,
      "leave it where it is, as it must read its inputs before they change", count);
}

TileOp take_out(const Place& place) {
  TileOp op = std::move(place.op());
  std::erase(place.block->locals, op.target->buffer);
  place.block->statements.erase(place.block->statements.begin() + static_cast<ptrdiff_t>(place.position));
  return op;
}

/// A product that fused with an add in one of its readers would give that one other bits than the rest.
Expr rounded_once(const Expr& value) {
  const bool may_fuse = value.op() == Op::Mul || value.op() == Op::Neg;
  if (!may_fuse || !is_float(value.type())) return value;
  return bitcast(value.type(), bitcast(integer_type(bytes_of(value.type()), false), value));
}

/// What a definition stores, as one expression.
Expr stored_value(const TileOp& op) {
  if (!op.reduction) return op.value;
  Expr total = op.value;
  for (const Axis& axis : std::views::reverse(op.axes)) {
    if (axis.kind == AxisKind::Reduce)
      total = reduce(op.reduction->kind, axis.index, index_constant(0), axis.extent, total);
  }
  return substitute(op.reduction->finish, {{op.reduction->total, total}});
}

/// One copy of a value may come to stand inside another, as in `A[A[i] % N]`, so no two can share an index.
Expr with_own_indices(const Expr& value) {
  ExprMap<Expr> renewed;
  for (const Expr& reduction : collect(value, Op::Reduce))
    renewed[reduction[0]] = make_var(reduction[0]->name, ScalarType::I64, reduction[0]->range);
  return substitute(value, renewed);
}

void check_lanes_agree(const TileOp& op) {
  for (const Axis& axis : op.axes) {
    if (axis.lanes == 1 || !find_ragged_reduction(op, axis)) continue;
    refuse(fmt::format("the bounds of a reduction would differ between the lanes of {}.{}", op.name, axis.name),
           "vectorize an axis that they do not use");
  }
}

Buffer find_read_tensor(const TileOp& op, const std::string& name) {
  std::vector<std::string> names;
  for (const Expr& access : loads_of(op)) {
    if (element_count(access->buffer) == 0) continue;
    if (access->buffer->name == name) return access->buffer;
    if (std::ranges::count(names, access->buffer->name) == 0) names.push_back(access->buffer->name);
  }
  refuse(fmt::format("'{}' does not read '{}'", op.name, name), list_choices(names));
}

/// A copy of all of a tensor. Each axis is named after the first one of the reader that moves along it.
TileOp copy_of(const Buffer& tensor, const TileOp& reader, const std::string& name) {
  TileOp copy{.name = name};
  NameSupply names;
  std::vector<Expr> indices;
  for (size_t dimension = 0; dimension < tensor->shape.size(); ++dimension) {
    const Expr subscript = loads_of(reader, tensor).front()[dimension];
    const auto mover = std::ranges::find_if(reader.axes, [&](const Axis& axis) { return uses(subscript, axis.index); });
    const std::string wanted = mover != reader.axes.end() ? mover->name : fmt::format("d{}", dimension);
    copy.axes.push_back(make_axis(names.claim(wanted), tensor->shape[dimension], AxisKind::Parallel));
    indices.push_back(simplify(copy.axes.back().index));
  }
  copy.target = load(make_buffer({.name = name, .type = tensor->type, .shape = tensor->shape}), indices);
  copy.value = load(tensor, indices);
  return copy;
}

/// Refuses a copy, made before a statement, of what an operation in that statement reads.
void check_copy_stays_fresh(const Place& holder, const TileOp& reader, const Buffer& tensor) {
  bool is_allocated_inside = false;
  for_each_statement(holder.statement(), [&](const TileStatement& statement) {
    for (const TileBlock* block : blocks_of(statement))
      is_allocated_inside = is_allocated_inside || std::ranges::count(block->locals, tensor) > 0;
  });
  if (is_allocated_inside) refuse(fmt::format("'{}' is computed further in", tensor->name), "choose a loop further in");
  const auto reads_a_store = [&](const TouchPair& pair) {
    const Touch& read = pair.second();
    const bool is_copied = read.op == &reader && read.access->buffer == tensor &&
                           (!read.writes || (!reader.reduction && accumulation_of(reader)));
    return both(bool_constant(pair.first().writes && is_copied), pair.is_in_order());
  };
  require_no_dependence(holder, reads_a_store, "a copy would be stale", "choose a loop further in");
}

/// A box may hold elements that no one asked for, and that other turns write.
void recheck_turns(TileProgram& program, const std::string& copy, const Buffer& tensor) {
  for (TileLoop* loop : find_op(program, copy).loops) {
    const Place place = find_loop(program, loop->name);
    if (!loop->independent || !buffers_written_by(place.statement()).contains(tensor)) continue;
    loop->independent = false;
    if (!loop->parallel && loop->binding == Binding::None) continue;
    require_independent_turns(place);
    loop->independent = true;
  }
}

}  // namespace

void compute_at(TileProgram& program, const std::string& op_name, const std::string& level) {
  find_op(program, op_name);
  const std::string what = fmt::format("'{}' cannot be computed in '{}'", op_name, level);
  if (find_level(program, level).op == op_name) refuse(what + ", its own axis", "choose a level of its reader");
  const std::string loop_name = require_loop(program, level);
  const Place place = find_op(program, op_name);
  const TileLoop* loop = &find_loop(program, loop_name).loop();
  if (std::ranges::count(place.loops, loop) > 0) {
    refuse(what + ": it is in that loop already",
           "a step only moves it further in; `cache_read ... at LOOP` makes a copy in an outer loop");
  }
  const std::vector<Touch> reads = reads_of_movable(program, place, what);
  for (const Touch& read : reads) {
    if (std::ranges::count(read.loops, loop) > 0) continue;
    refuse(fmt::format("{}: {} reads it outside that loop", what, reader_name(read)),
           "choose a loop around all its readers, and move those into it first");
  }
  check_inputs_stay(place, reads.back().path.front(), what);
  TileOp definition = take_out(place);
  place_in_loop(std::move(definition), find_loop(program, loop_name));
}

void cache_read_at(TileProgram& program, const std::string& op_name, const std::string& tensor_name,
                   const std::string& name, const std::string& level) {
  const Buffer tensor = find_read_tensor(find_op(program, op_name).op(), tensor_name);
  TileOp copy = copy_of(tensor, find_op(program, op_name).op(), name);
  const Place loop = find_loop(program, require_loop(program, level));
  TileOp& reader = find_op(program, op_name).op();
  const std::vector<Touch> touches = touches_of(loop.loop().body.statements, {tensor});
  const auto read = std::ranges::find(touches, &reader, &Touch::op);
  if (read == touches.end())
    refuse(fmt::format("'{}' is not around '{}'", level, op_name), "choose a loop that holds the operation");
  check_copy_stays_fresh(loop.inside(read->path.front()), reader, tensor);

  const Expr target = reader.target;
  const auto redirect = [&](const Expr& expr) {
    const bool is_read = expr.op() == Op::Load && expr->buffer == tensor;
    return is_read ? load(copy.target->buffer, expr->operands, expr->loc) : expr;
  };
  transform_expressions(reader, [&](const Expr& root) { return rewrite(root, redirect); });
  reader.target = load(target->buffer, reader.target->operands, target->loc);
  place_in_loop(std::move(copy), loop);
  recheck_turns(program, name, tensor);
}

void inline_definition(TileProgram& program, const std::string& op_name) {
  const Place place = find_op(program, op_name);
  const std::string what = fmt::format("'{}' cannot be computed where it is read", op_name);
  const std::vector<Touch> reads = reads_of_movable(program, place, what);
  for (const Touch& read : reads) {
    if (read.op == nullptr || contains(read.access, Op::Checked)) {
      refuse(fmt::format("{}: {} needs it stored{}", what, reader_name(read),
                         read.op != nullptr ? ", to check a subscript" : ""),
             "leave this step out");
    }
  }
  const Expr value = rounded_once(stored_value(place.op()));
  if (stored_value(place.op())->depth > kDeepestInlinedValue)
    refuse(fmt::format("{}: its value is over {} operations deep", what, kDeepestInlinedValue), "leave this step out");
  const size_t last = reads.back().path.front();
  check_inputs_stay(place, last, what);
  const TileOp producer = take_out(place);
  for (TileStatement& statement : std::span(place.block->statements).subspan(place.position)) {
    // A prefetch is no touch, but may name the tensor.
    bool prefetches = false;
    for_each_op(statement, [&](const TileOp& op) { prefetches = prefetches || !op.prefetches.empty(); });
    if (!prefetches && !touches(statement, producer.target->buffer)) continue;
    ExprMap<Expr> copies;
    redirect_accesses(statement, producer.target->buffer, [&](const Expr& access) {
      Expr& copy = copies[access];
      if (!copy) copy = at_element(producer, with_own_indices(value), access);
      return copy;
    });
    if (contains(value, Op::Reduce)) for_each_op(statement, check_lanes_agree);
  }
}

}  // namespace tw
