#include "schedule/recipes/common_axes.h"

#include <algorithm>

#include "schedule/recipes/analysis.h"
#include "schedule/transforms.h"

namespace tw {
namespace {

/// Whether the last operation reads, along its axis, what an earlier one touches along its own.
bool is_linked(const std::vector<const TileOp*>& ops, const std::vector<Var>& indices) {
  return std::ranges::any_of(loads_of(*ops.back()), [&](const Expr& access) {
    const auto touches = [&](const TileOp* op) {
      return std::ranges::any_of(touched_by(*op), [&](const Expr& other) { return other->buffer == access->buffer; });
    };
    return std::any_of(ops.begin(), ops.end() - 1, touches) && shared_dimension(ops, indices, access->buffer);
  });
}

}  // namespace

Chain start_chain(const TileOp& op) {
  Chain chain{.ops = {op}};
  for (const std::string& name : by_stride(op, long_axes(op, AxisKind::Parallel), op.target))
    chain.axes.push_back({axis_named(op, name)});
  return chain;
}

Chain extend(const Chain& chain, const TileOp& op) {
  Chain longer{.ops = chain.ops};
  longer.ops.push_back(op);
  std::vector<const TileOp*> ops;
  ops.reserve(longer.ops.size());
  for (const TileOp& member : longer.ops) ops.push_back(&member);
  Names free = long_axes(op, AxisKind::Parallel);
  for (const CommonAxis& common : chain.axes) {
    const auto continues = [&](const std::string& name) {
      std::vector<Var> indices;
      for (const Axis& axis : common) indices.push_back(axis.index);
      indices.push_back(axis_named(op, name).index);
      return axis_named(op, name).extent == common.front().extent && !find_conflict(ops, indices) &&
             is_linked(ops, indices);
    };
    const auto match = std::ranges::find_if(free, continues);
    if (match == free.end()) continue;
    longer.axes.push_back(common);
    longer.axes.back().push_back(axis_named(op, *match));
    free.erase(match);
  }
  return longer;
}

}  // namespace tw
