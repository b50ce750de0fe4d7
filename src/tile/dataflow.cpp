#include "tile/dataflow.h"

#include <algorithm>
#include <unordered_set>

#include "expr/simplify.h"
#include "tile/open_extents.h"

namespace tw {

Dataflow::Dataflow(TileBlock& block)
    : block_(block), locals_(block.locals.begin(), block.locals.end()), dropped_(block.statements.size()) {
  for (size_t position = 0; position < block.statements.size(); ++position) {
    const TileStatement& statement = block.statements[position];
    for_each_op(statement, [&](const TileOp& op) { writers_[op.target->buffer].insert(position); });
    if (op_at(position) != nullptr) {
      note_reads(position);
    } else {
      for (const Expr& access : accesses_of(statement)) readers_[access->buffer].insert(position);
    }
  }
}

TileOp* Dataflow::op_at(size_t position) const {
  return dropped_[position] ? nullptr : std::get_if<TileOp>(&block_.statements[position].node);
}

bool Dataflow::defines_intermediate(size_t position) const {
  const TileOp* op = op_at(position);
  if (op == nullptr) return false;
  const Buffer& buffer = op->target->buffer;
  const bool is_private = locals_.contains(buffer);
  // An empty tensor has no definition, but may have an update that fails its check.
  return is_private && element_count(buffer) > 0 && writers_.at(buffer).size() == 1;
}

std::vector<size_t> Dataflow::readers_of(const Buffer& buffer) const {
  const auto found = readers_.find(buffer);
  if (found == readers_.end()) return {};
  std::vector<size_t> positions(found->second.begin(), found->second.end());
  std::erase_if(positions, [&](size_t position) { return dropped_[position]; });
  return positions;
}

bool Dataflow::can_delay(size_t from, size_t to) const {
  return std::ranges::all_of(loads_of(*op_at(from)), [&](const Expr& access) {
    const auto writers = writers_.find(access->buffer);
    if (writers == writers_.end()) return true;
    const auto next = writers->second.upper_bound(from);
    return next == writers->second.end() || *next > to;
  });
}

void Dataflow::note_reads(size_t position) {
  for (const Expr& access : loads_of(*op_at(position))) readers_[access->buffer].insert(position);
}

void Dataflow::drop(size_t position) { dropped_[position] = true; }

void Dataflow::define_before(size_t position, TileOp op) {
  block_.locals.push_back(op.target->buffer);
  added_.emplace(position, std::move(op));
}

void Dataflow::sweep() {
  std::unordered_set<Buffer> gone;
  std::vector<TileStatement> kept;
  for (size_t position = 0; position < dropped_.size(); ++position) {
    TileStatement& statement = block_.statements[position];
    if (const auto added = added_.find(position); added != added_.end()) kept.push_back({std::move(added->second)});
    if (dropped_[position]) {
      gone.insert(std::get<TileOp>(statement.node).target->buffer);
    } else {
      kept.push_back(std::move(statement));
    }
  }
  block_.statements = std::move(kept);
  std::erase_if(block_.locals, [&](const Buffer& local) { return gone.contains(local); });
}

std::vector<Expr> loads_of(const TileOp& op, const Buffer& buffer) {
  std::vector<Expr> loads = loads_of(op);
  std::erase_if(loads, [&](const Expr& access) { return access->buffer != buffer; });
  return loads;
}

bool reads_every_element(const TileOp& op, const Expr& access) {
  const std::vector<Expr>& shape = access->buffer->shape;
  const auto may_be_empty = [](const Axis& axis) { return has_open_size(axis.extent) && !is_steady(axis); };
  if (std::ranges::any_of(op.axes, may_be_empty)) return false;
  ExprSet indices;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    if (is_integer_constant(shape[dimension], 1)) continue;
    const auto axis = std::ranges::find(op.axes, access[dimension], &Axis::index);
    if (axis == op.axes.end() || axis->extent != shape[dimension]) return false;
    if (!indices.insert(axis->index).second) return false;
  }
  return always_evaluates(op.value, access);
}

Expr at_element(const TileOp& producer, const Expr& expr, const Expr& access) {
  ExprMap<Expr> point;
  for (size_t dimension = 0; dimension < access->operands.size(); ++dimension) {
    // The subscript of a dimension with one element has been folded to 0.
    if (producer.target[dimension].op() == Op::Var) point[producer.target[dimension]] = access[dimension];
  }
  return substitute(expr, point);
}

void inline_into(TileOp& consumer, const TileOp& producer) {
  // Equal loads share one copy of the value. Copies of their own would multiply along a chain such as `x * x`.
  ExprMap<Expr> values;
  transform_expressions(consumer, [&](const Expr& root) {
    return simplify(rewrite(root, [&](const Expr& expr) {
      if (expr.op() != Op::Load || expr->buffer != producer.target->buffer) return expr;
      Expr& value = values[expr];
      if (!value) value = at_element(producer, producer.value, expr);
      return value;
    }));
  });
}

}  // namespace tw
