#include <algorithm>

#include "expr/simplify.h"
#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/fusion.h"
#include "tile/names.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// The reduction moves onto the axes of the map, so the map must not ask for an element twice, nor scramble them.
bool can_finish(const TileOp& reduction, const TileOp& map, const Expr& access) {
  if (contains(reduction.value, Op::Checked) && !reads_every_element(map, access)) return false;
  const auto is_plain = [](const Expr& subscript) {
    return !contains(subscript, Op::Load) && !contains(subscript, Op::Checked) && !contains(subscript, Op::FloorDiv) &&
           !contains(subscript, Op::Mod);
  };
  const auto spans = [&](const Axis& axis) {
    return axis.kind == AxisKind::Parallel && (axis.largest_extent() == 1 || uses(access, axis.index));
  };
  const auto is_an_axis = [&](const Var& var) {
    return std::ranges::find(map.axes, var, &Axis::index) != map.axes.end();
  };
  return !map.reduction && std::ranges::all_of(map.axes, spans) && std::ranges::all_of(access->operands, is_plain) &&
         std::ranges::all_of(free_vars(access), is_an_axis) && is_in_range_over(access, map.axes) &&
         !reads(map.target, access->buffer) && point_count(map) <= element_count(access->buffer);
}

void join(const TileOp& reduction, TileOp& map, const Expr& access) {
  map.reduction = plain_reduction(reduction.reduction->kind, reduction.value.type());
  map.reduction->factor_type = reduction.reduction->factor_type;
  const Expr finished = substitute(at_element(reduction, reduction.reduction->finish, access),
                                   {{reduction.reduction->total, map.reduction->total}});
  map.reduction->finish = substitute_and_simplify(map.value, {{access, finished}});
  map.value = simplify(at_element(reduction, reduction.value, access));
  NameSupply names;
  for (const Axis& axis : map.axes) names.claim(axis.name);
  for (const Axis& axis : reduction.axes) {
    if (axis.kind != AxisKind::Reduce) continue;
    map.axes.push_back(make_axis(names.claim(axis.name), axis.extent, axis.kind));
    const ExprMap<Expr> renewed = {{axis.index, map.axes.back().index}};
    map.value = substitute_and_simplify(map.value, renewed);
    for (const SourceIndex& index : reduction.indices) {
      if (uses(index.value, axis.index)) map.indices.push_back({index.name, substitute(index.value, renewed)});
    }
  }
}

void fuse_in(TileBlock& block, const OpNames& kept) {
  for (TileStatement& statement : block.statements) {
    for (TileBlock* inner : blocks_of(statement)) fuse_in(*inner, kept);
  }
  Dataflow flow(block);
  // A map takes one reduction, and the last one costs the least to delay.
  for (size_t position = block.statements.size(); position-- > 0;) {
    if (!flow.defines_intermediate(position) || !flow.op_at(position)->reduction) continue;
    const TileOp& reduction = *flow.op_at(position);
    if (kept.contains(reduction.name)) continue;
    const std::vector<size_t> readers = flow.readers_of(reduction.target->buffer);
    TileOp* map = readers.size() == 1 ? flow.op_at(readers[0]) : nullptr;
    if (map == nullptr || !flow.can_delay(position, readers[0])) continue;
    const std::vector<Expr> accesses = loads_of(*map, reduction.target->buffer);
    if (accesses.size() != 1 || !can_finish(reduction, *map, accesses[0])) continue;
    join(reduction, *map, accesses[0]);
    flow.note_reads(readers[0]);
    flow.drop(position);
    // The map is now a reduction, which its own reader may finish.
    position = readers[0] + 1;
  }
  flow.sweep();
}

}  // namespace

void fuse_epilogues(TileProgram& program, const OpNames& kept) { fuse_in(program.body, kept); }

}  // namespace tw
