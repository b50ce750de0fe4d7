#include <fmt/core.h>

#include <algorithm>

#include "expr/interval.h"
#include "expr/linear.h"
#include "expr/simplify.h"
#include "schedule/lookup.h"
#include "schedule/transforms.h"
#include "tile/dataflow.h"

namespace tw {
namespace {

std::vector<Expr> accesses_to(const TileOp& op, const Buffer& buffer) {
  std::vector<Expr> accesses = loads_of(op, buffer);
  if (op.target->buffer == buffer) accesses.push_back(op.target);
  return accesses;
}

void check_common_split(const std::vector<Place>& places, const std::vector<const TileOp*>& ops,
                        const std::vector<const Axis*>& axes) {
  std::vector<Var> indices;
  for (size_t i = 0; i < ops.size(); ++i) {
    if (places[i].block != places[0].block || places[i].position != places[0].position + i) {
      refuse(fmt::format("'{}' does not come right after '{}'", ops[i]->name, ops[i - 1]->name),
             "name neighbouring operations, in their order");
    }
    if (axes[i]->kind != AxisKind::Parallel) {
      refuse(fmt::format("{}.{} is not a parallel axis, so it cannot share a loop", ops[i]->name, axes[i]->name),
             "split this operation in a step of its own");
    }
    if (axes[i]->extent != axes[0]->extent) {
      refuse(fmt::format("{}.{} and {}.{} have different extents", ops[0]->name, axes[0]->name, ops[i]->name,
                         axes[i]->name),
             "choose axes of one extent, or split each operation in a step of its own");
    }
    indices.push_back(axes[i]->index);
  }
  if (const Buffer buffer = axes[0]->largest_extent() > 1 ? find_conflict(ops, indices) : nullptr) {
    refuse(fmt::format("one turn of the loop could need elements of '{}' that another turn writes", buffer->name),
           "choose axes that are the same subscript of every access to it");
  }
}

void check_lone_split(const TileOp& op, const Axis& axis) {
  if (axis.kind == AxisKind::Reduce && !can_carry_partials(op)) {
    refuse(fmt::format("'{}' cannot hold the partial results of {}.{}", op.target->buffer->name, op.name, axis.name),
           fmt::format("first write `cache_write {} as NAME`", op.name));
  }
  if (axis.kind == AxisKind::Reduce && axis.extents.empty()) {
    refuse(fmt::format("{}.{} may be empty, so it cannot be split", op.name, axis.name),
           "choose an axis whose extent depends on sizes alone");
  }
  const auto outermost = std::ranges::find_if(
      op.axes, [](const Axis& other) { return other.kind == AxisKind::Ordered && other.largest_extent() > 1; });
  if (axis.kind == AxisKind::Ordered && outermost != op.axes.end() && &*outermost < &axis) {
    refuse(fmt::format("{}.{} must run inside '{}'", op.name, axis.name, outermost->name),
           fmt::format("first split '{}' by 1", outermost->name));
  }
}

/// Leaves the operation one turn's points of an axis.
void narrow_axis(TileOp& op, Axis& axis, const TileLoop& loop, int64_t size) {
  std::vector<int64_t> extents;
  for (const int64_t extent : axis.extents) {
    if (extent >= size) extents.push_back(size);
    if (extent % size != 0) extents.push_back(extent % size);
  }
  Axis inner = make_axis(axis.name, minimum(axis.extent - loop.index * size, index_constant(size)), axis.kind, extents);
  inner.lanes = axis.lanes;
  inner.threads = axis.threads;
  inner.unroll = axis.unroll;
  inner.origin = simplify(axis.origin + loop.index * size);
  inner.whole = axis.whole;
  substitute_in(op, {{axis.index, loop.index * size + inner.index}});
  if (axis.kind == AxisKind::Reduce) {
    op.reduction->first = simplify(both(op.reduction->first, equal(loop.index, index_constant(0))));
    op.reduction->last = simplify(both(op.reduction->last, equal(loop.index, loop.end - 1)));
  }
  axis = inner;
}

/// The locals of `block` that the operations define and nothing else touches, each with its split dimension.
std::vector<std::pair<Buffer, size_t>> find_private_buffers(const Place& first, const std::vector<const TileOp*>& ops,
                                                            const std::vector<const Axis*>& axes) {
  if (axes[0]->kind != AxisKind::Parallel) return {};
  std::vector<Var> indices;
  indices.reserve(axes.size());
  for (const Axis* axis : axes) indices.push_back(axis->index);
  std::vector<std::pair<Buffer, size_t>> found;
  for (size_t i = 0; i + 1 < ops.size(); ++i) {
    const Buffer& buffer = ops[i]->target->buffer;
    const std::optional<size_t> dimension = shared_dimension(ops, indices, buffer);
    const bool is_new = std::ranges::find(found, buffer, &std::pair<Buffer, size_t>::first) == found.end();
    if (dimension && is_new && ops[i]->target[*dimension] == indices[i] &&
        std::ranges::count(first.block->locals, buffer) > 0)
      found.emplace_back(buffer, *dimension);
  }
  for (size_t position = 0; position < first.block->statements.size() && !found.empty(); ++position) {
    if (position >= first.position && position < first.position + ops.size()) continue;
    for (const Expr& access : accesses_of(first.block->statements[position])) {
      std::erase_if(found, [&](const auto& entry) { return entry.first == access->buffer; });
    }
  }
  return found;
}

void shrink_into(TileLoop& loop, const Buffer& buffer, size_t dimension, int64_t size) {
  BufferNode node = *buffer;
  node.shape[dimension] = index_constant(std::min(size, extents_of(buffer)[dimension]));
  const Buffer part = make_buffer(std::move(node));
  loop.body.locals.push_back(part);
  const auto redirect = [&](const Expr& expr) {
    if (expr.op() != Op::Load || expr->buffer != buffer) return expr;
    std::vector<Expr> subscripts = expr->operands;
    subscripts[dimension] = simplify(subscripts[dimension] - loop.index * size);
    return load(part, std::move(subscripts), expr->loc);
  };
  for (TileStatement& statement : loop.body.statements) {
    transform_expressions(std::get<TileOp>(statement.node), [&](const Expr& root) { return rewrite(root, redirect); });
  }
}

}  // namespace

std::optional<size_t> shared_dimension(const std::vector<const TileOp*>& ops, const std::vector<Var>& axes,
                                       const Buffer& buffer) {
  for (size_t dimension = 0; dimension < buffer->shape.size(); ++dimension) {
    ExprSet origins;
    bool moves_otherwise = false;
    for (size_t i = 0; i < ops.size(); ++i) {
      for (const Expr& access : accesses_to(*ops[i], buffer)) {
        const Expr origin = to_expr(linear_form(access[dimension] - axes[i]));
        const auto moves_it = [&](const Axis& axis) { return uses(origin, axis.index); };
        moves_otherwise = moves_otherwise || contains(origin, Op::Load) || uses_inner_value(*ops[i], origin) ||
                          std::ranges::any_of(ops[i]->axes, moves_it);
        origins.insert(origin);
      }
    }
    if (origins.size() == 1 && !moves_otherwise) return dimension;
  }
  return std::nullopt;
}

Buffer find_conflict(const std::vector<const TileOp*>& ops, const std::vector<Var>& axes) {
  for (const TileOp* writer : ops) {
    const Buffer& buffer = writer->target->buffer;
    const auto shares_it = [&](const TileOp* op) { return op != writer && !accesses_to(*op, buffer).empty(); };
    if (std::ranges::any_of(ops, shares_it) && !shared_dimension(ops, axes, buffer)) return buffer;
  }
  return nullptr;
}

void split(TileProgram& program, const std::vector<AxisName>& axis_names, int64_t size, const std::string& loop_name) {
  std::vector<Place> places;
  std::vector<const TileOp*> ops;
  std::vector<const Axis*> axes;
  for (const AxisName& name : axis_names) {
    places.push_back(find_op(program, name.op));
    ops.push_back(&places.back().op());
    axes.push_back(&ops.back()->axes[find_axis(*ops.back(), name.axis)]);
  }
  if (ops.size() > 1) {
    check_common_split(places, ops, axes);
  } else {
    check_lone_split(*ops[0], *axes[0]);
  }
  const std::vector<std::pair<Buffer, size_t>> privates = find_private_buffers(places[0], ops, axes);

  size = std::min(size, std::max<int64_t>(axes[0]->largest_extent(), 1));
  TileLoop loop{.name = loop_name,
                .begin = index_constant(0),
                .end = simplify(floor_div(axes[0]->extent + (size - 1), size)),
                .independent = axes[0]->kind == AxisKind::Parallel};
  loop.index = make_var(loop_name, ScalarType::I64, index_range(loop.begin, loop.end));
  for (size_t i = 0; i < places.size(); ++i) {
    TileOp& op = places[i].op();
    narrow_axis(op, op.axes[find_axis(op, axis_names[i].axis)], loop, size);
    loop.body.statements.push_back({std::move(op)});
  }
  TileBlock& block = *places[0].block;
  for (const auto& [buffer, dimension] : privates) {
    std::erase(block.locals, buffer);
    shrink_into(loop, buffer, dimension, size);
  }
  const auto first = block.statements.begin() + static_cast<ptrdiff_t>(places[0].position);
  first->node = std::move(loop);
  block.statements.erase(first + 1, first + static_cast<ptrdiff_t>(places.size()));
}

void parallelize(TileProgram& program, const std::vector<std::string>& loop_names) {
  const Place outermost = find_loop(program, loop_names.front());
  if (has_parallel_loop(outermost.statement()) || std::ranges::any_of(outermost.loops, &TileLoop::parallel)) {
    refuse(fmt::format("'{}' is in a nest that already has a parallel loop", loop_names.front()),
           "name all the loops of one nest in one `parallel` step");
  }
  std::vector<TileLoop*> nest;
  for (const std::string& name : loop_names) {
    const Place place = find_loop(program, name);
    TileLoop& loop = place.loop();
    if (!loop.independent) {
      refuse(fmt::format("the turns of '{}' may depend on each other", name),
             "choose a loop split from a parallel axis; `factor` makes one of a reduced axis");
    }
    const bool fills_parent =
        nest.empty() || (place.block == &nest.back()->body && place.block->statements.size() == 1 &&
                         place.block->locals.empty() && as_integer(loop.end));
    if (!fills_parent)
      refuse(fmt::format("'{}' is not the whole body of '{}', with a constant count", name, nest.back()->name),
             "name the loops outermost first, or leave the inner one out");
    nest.push_back(&loop);
  }
  for (TileLoop* loop : nest) loop->parallel = true;
}

}  // namespace tw
