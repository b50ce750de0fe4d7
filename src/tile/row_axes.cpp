#include "tile/row_axes.h"

#include <algorithm>

namespace tw {
namespace {

using RowDimensions = std::unordered_map<Buffer, size_t>;

const Axis* row_by_locals(const TileOp& op, const OpAxes& axes, const RowDimensions& known) {
  for (const Expr& access : touched_by(op)) {
    const auto found = known.find(access->buffer);
    if (found == known.end()) continue;
    const auto axis = std::ranges::find(axes.others, access[found->second], &Axis::index);
    if (axis != axes.others.end()) return *axis;
  }
  return nullptr;
}

void note_rows(const TileOp& op, const Axis& row, const std::vector<Buffer>& locals, RowDimensions& known) {
  for (const Expr& access : touched_by(op)) {
    const auto subscript = std::ranges::find(access->operands, row.index);
    if (subscript != access->operands.end() && std::ranges::count(locals, access->buffer) > 0)
      known.try_emplace(access->buffer, subscript - access->operands.begin());
  }
}

}  // namespace

std::unordered_map<const TileOp*, OpAxes> find_row_axes(const std::vector<const TileOp*>& ops,
                                                        const std::vector<Buffer>& locals) {
  std::unordered_map<const TileOp*, OpAxes> found;
  const TileOp* top = nullptr;
  for (const TileOp* op : ops) {
    const bool continues =
        op->reduction && op->reduction->kind == ReduceKind::Max && contains(op->reduction->finish, Op::Max);
    if (continues) top = op;
    OpAxes& axes = found[op];
    for (const Axis& axis : op->axes) {
      if (axis.largest_extent() > 1) (axis.kind == AxisKind::Reduce ? axes.reduced : axes.others).push_back(&axis);
    }
  }
  RowDimensions known;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const TileOp* op : ops) {
      OpAxes& axes = found[op];
      if (axes.row != nullptr) continue;
      axes.row = op == top && axes.others.size() == 1 ? axes.others.front() : row_by_locals(*op, axes, known);
      if (axes.row == nullptr) continue;
      std::erase(axes.others, axes.row);
      note_rows(*op, *axes.row, locals, known);
      has_grown = true;
    }
  }
  return found;
}

Buffer find_stray_access(const std::vector<const TileOp*>& ops, const std::unordered_map<const TileOp*, OpAxes>& axes) {
  const Var row = make_var("row");
  const Var column = make_var("column");
  const auto pattern_of = [&](const TileOp& op, const Expr& access) {
    ExprMap<Expr> parts;
    std::vector<int64_t> widths;
    for (const Axis& axis : op.axes) {
      if (!uses(access, axis.index)) continue;
      const bool is_row = &axis == axes.at(&op).row;
      parts[axis.index] = is_row ? row : column;
      if (!is_row) widths.push_back(axis.largest_extent());
    }
    return std::pair(substitute(access, parts), widths);
  };
  std::unordered_map<Buffer, std::pair<Expr, std::vector<int64_t>>> written;
  for (const TileOp* op : ops) written.try_emplace(op->target->buffer, pattern_of(*op, op->target));
  for (const TileOp* op : ops) {
    for (const Expr& access : touched_by(*op)) {
      const auto found = written.find(access->buffer);
      if (found != written.end() && found->second != pattern_of(*op, access)) return access->buffer;
    }
  }
  return nullptr;
}

}  // namespace tw
