#include "schedule/recipes/common_axes.h"

#include <fmt/format.h>

#include <algorithm>

#include "schedule/recipes/analysis.h"
#include "schedule/transforms.h"
#include "tile/mentions.h"

namespace tw {
namespace {

/// Whether the last operation reads, along its axis, what an earlier one touches along its own.
bool is_linked(const std::vector<const TileOp*>& ops, const std::vector<Var>& indices) {
  return std::ranges::any_of(loads_of(*ops.back()), [&](const Expr& access) {
    const auto touches_it = [&](const TileOp* op) { return touches(*op, access->buffer); };
    return std::any_of(ops.begin(), ops.end() - 1, touches_it) && shared_dimension(ops, indices, access->buffer);
  });
}

/// The axis of `op` that is the same subscript, of some tensor that either writes, as `known` is in `other`.
const Axis* twin_axis(const TileOp& op, const TileOp& other, const Axis& known) {
  for (const Expr& access : touched_by(op)) {
    if (access->buffer != op.target->buffer && access->buffer != other.target->buffer) continue;
    for (const Expr& twin : touched_by(other)) {
      for (size_t dimension = 0; twin->buffer == access->buffer && dimension < twin->operands.size(); ++dimension) {
        const auto axis = std::ranges::find(op.axes, access[dimension], &Axis::index);
        if (twin[dimension] == known.index && axis != op.axes.end() && axis->kind == AxisKind::Parallel &&
            axis->extent == known.extent) {
          return &*axis;
        }
      }
    }
  }
  return nullptr;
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

Chain start_chain(const TileOp& op) {
  Chain chain{.ops = {op}};
  for (const std::string& name : by_stride(op, long_axes(op, AxisKind::Parallel), op.target))
    chain.axes.push_back({axis_named(op, name)});
  return chain;
}

}  // namespace

std::vector<Chain> find_chains(const TileBlock& block, const std::function<bool(const TileOp&)>& can_join,
                               const std::function<bool(const Chain& chain, const Chain& longer)>& accepts) {
  std::vector<Chain> chains;
  bool is_open = false;
  for (const TileStatement& statement : block.statements) {
    const auto* op = std::get_if<TileOp>(&statement.node);
    if (op == nullptr || !can_join(*op)) {
      is_open = false;
      continue;
    }
    if (is_open && chains.back().ops.size() < kLongestChain) {
      if (Chain longer = extend(chains.back(), *op); accepts(chains.back(), longer)) {
        chains.back() = std::move(longer);
        continue;
      }
    }
    chains.push_back(start_chain(*op));
    is_open = true;
  }
  std::erase_if(chains, [](const Chain& chain) { return chain.ops.size() == 1; });
  return chains;
}

CommonAxis follow_axis(const std::vector<const TileOp*>& ops, size_t start, const Axis& axis) {
  std::vector<const Axis*> found(ops.size());
  found[start] = &axis;
  for (std::vector<size_t> open = {start}; !open.empty();) {
    const size_t known = open.back();
    open.pop_back();
    for (size_t i = 0; i < ops.size(); ++i) {
      if (found[i] != nullptr) continue;
      found[i] = twin_axis(*ops[i], *ops[known], *found[known]);
      if (found[i] != nullptr) open.push_back(i);
    }
  }
  CommonAxis common;
  std::vector<Var> indices;
  for (const Axis* own : found) {
    if (own == nullptr) return {};
    common.push_back(*own);
    indices.push_back(own->index);
  }
  return find_conflict(ops, indices) ? CommonAxis{} : common;
}

Chain chain_of(const TileBlock& block, const OnlineGroup& group) {
  Chain chain;
  std::vector<const TileOp*> ops;
  for (size_t position = group.first; position <= group.last; ++position) {
    ops.push_back(&std::get<TileOp>(block.statements[position].node));
    chain.ops.push_back(*ops.back());
  }
  const size_t top = group.top - group.first;
  for (const std::string& name : long_axes(*ops[top], AxisKind::Parallel)) {
    CommonAxis common = follow_axis(ops, top, axis_named(*ops[top], name));
    if (!common.empty()) chain.axes.push_back(std::move(common));
  }
  return chain;
}

std::string split_common(Scheduler& scheduler, const Chain& chain, size_t position, int64_t size) {
  Names axes;
  for (size_t i = 0; i < chain.ops.size(); ++i) axes.push_back(chain.ops[i].name + "." + chain.axes[position][i].name);
  std::string loop = scheduler.new_name(chain.ops.back().name + "_" + chain.axes[position].back().name);
  scheduler.step("split {} by {} as {}", fmt::join(axes, " "), size, loop);
  return loop;
}

}  // namespace tw
