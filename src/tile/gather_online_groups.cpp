#include <algorithm>
#include <span>

#include "tile/dataflow.h"
#include "tile/online_group.h"

namespace tw {
namespace {

constexpr int64_t kLargestTableTree = 200;

/// Whether `reader` takes from `table`, whose rows are many, the element of its row and of its point along `along`.
bool reads_as_table(const TileOp& reader, const Buffer& table, const Var& along, const ExprSet& rows) {
  return std::ranges::all_of(loads_of(reader, table), [&](const Expr& access) {
    const std::vector<Var> indices = free_vars(access);
    const auto is_row = [&](const Var& index) { return rows.contains(index); };
    return uses(access, along) && indices.size() > 1 && !contains(access, Op::Checked) &&
           std::ranges::count_if(indices, is_row) + 1 == std::ssize(indices);
  });
}

bool is_table_of(const TileBlock& block, const OnlineGroup& group, size_t position, const Buffer& table) {
  const auto& reader = std::get<TileOp>(block.statements[position].node);
  ExprSet rows;
  if (const auto sum = std::ranges::find(group.sums, position, &WeightedSum::position); sum != group.sums.end()) {
    for (const auto& [index, own] : sum->axes) rows.insert(own);
    rows.erase(scanned_axis(reader).index);
    return reads_as_table(reader, table, scanned_axis(reader).index, rows);
  }
  const auto dimension = group.score_dimensions.find(reader.target->buffer);
  if (position != group.top && dimension == group.score_dimensions.end()) return false;
  const Var along = position == group.top ? scanned_axis(reader).index : reader.target[dimension->second];
  for (const Axis& axis : reader.axes) {
    if (axis.kind == AxisKind::Parallel && axis.index != along) rows.insert(axis.index);
  }
  return reads_as_table(reader, table, along, rows);
}

void inline_tables(TileBlock& block, const std::vector<OnlineGroup>& groups) {
  Dataflow flow(block);
  for (size_t position = groups.back().last; position-- > 0;) {
    if (!flow.defines_intermediate(position)) continue;
    const TileOp& table = *flow.op_at(position);
    const std::vector<size_t> readers = flow.readers_of(table.target->buffer);
    const auto takes_it = [&](size_t reader) {
      return flow.op_at(reader) != nullptr && std::ranges::any_of(groups, [&](const OnlineGroup& group) {
               return !group.score_dimensions.contains(table.target->buffer) &&
                      std::ranges::count(group.weights, position) == 0 &&
                      is_table_of(block, group, reader, table.target->buffer);
             });
    };
    if (table.reduction || contains(table.value, Op::Reduce) || contains(table.value, Op::Checked) ||
        table.value->tree_size > kLargestTableTree || std::ranges::count(block.locals, table.target->buffer) == 0 ||
        readers.empty() || !flow.can_delay(position, readers.back()) || !std::ranges::all_of(readers, takes_it)) {
      continue;
    }
    for (const size_t reader : readers) {
      inline_into(*flow.op_at(reader), table);
      flow.note_reads(reader);
    }
    flow.drop(position);
  }
  flow.sweep();
}

/// `op` with a parallel axis that it divides, in a subscript of an intermediate, as two.
std::optional<TileOp> with_digits(TileOp op) {
  for (const Expr& access : collect(op.value, Op::Load)) {
    for (const Expr& subscript : access->operands) {
      if (access->buffer->role != BufferRole::Intermediate || subscript.op() != Op::FloorDiv) continue;
      const auto axis = std::ranges::find(op.axes, subscript[0], &Axis::index);
      const int64_t size = as_integer(subscript[1]).value_or(0);
      if (axis == op.axes.end() || axis->kind != AxisKind::Parallel || !axis->is_constant() || size < 2 ||
          axis->largest_extent() % size != 0) {
        continue;
      }
      const Axis outer = make_axis(axis->name + "_group", index_constant(axis->largest_extent() / size), axis->kind);
      const Axis inner = make_axis(axis->name, index_constant(size), axis->kind);
      substitute_in(op, {{axis->index, outer.index * size + inner.index}});
      *axis = inner;
      op.axes.insert(axis, outer);
      renew_axes(op);
      return op;
    }
  }
  return std::nullopt;
}

/// A sum may have rows of the scores and its own columns in one axis, as when it writes heads side by side.
void expose_rows(TileBlock& block) {
  bool follows_maximum = false;
  for (size_t position = 0; position < block.statements.size(); ++position) {
    auto* op = std::get_if<TileOp>(&block.statements[position].node);
    if (op == nullptr || !op->reduction) continue;
    std::optional<TileOp> other = follows_maximum ? with_digits(*op) : std::nullopt;
    follows_maximum = follows_maximum || op->reduction->kind == ReduceKind::Max;
    if (!other) continue;
    std::swap(*op, *other);
    // Only the neighbours can belong to its group, and a search of all for each would be quadratic.
    const std::span all = block.statements;
    const size_t first = position - std::min(position, 2 * kOnlineReach);
    const std::span near = all.first(std::min(position + kOnlineReach, all.size())).subspan(first);
    const auto has_it = [&](const OnlineGroup& group) {
      return std::ranges::count(group.sums, position - first, &WeightedSum::position) > 0;
    };
    if (std::ranges::none_of(find_online_groups({block.locals, {near.begin(), near.end()}}), has_it))
      std::swap(*op, *other);
  }
}

}  // namespace

void gather_online_groups(TileBlock& block) {
  expose_rows(block);
  const std::vector<OnlineGroup> groups = find_online_groups(block);
  if (groups.empty()) return;
  for (const OnlineGroup& group : groups) detach_menders(block, group);
  inline_tables(block, groups);
  const auto at = [&](size_t position) { return block.statements.begin() + static_cast<ptrdiff_t>(position); };
  for (const OnlineGroup& group : find_online_groups(block)) {
    size_t front = group.first;
    for (const size_t position : group.bystanders) std::rotate(at(front++), at(position), at(position + 1));
  }
}

}  // namespace tw
