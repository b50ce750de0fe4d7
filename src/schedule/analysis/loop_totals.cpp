#include "schedule/analysis/loop_totals.h"

#include <algorithm>

#include "schedule/analysis/touches.h"
#include "schedule/transforms.h"
#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/loop_analysis.h"

namespace tw {
namespace {

std::optional<LoopTotal> as_total(const TileStatement& statement, const Buffer& buffer) {
  std::optional<LoopTotal> total;
  for (const Touch& touch : touches_of({&statement, 1}, {buffer})) {
    if (!touch.writes) return std::nullopt;
    const std::optional<Accumulation> accumulation = accumulation_of(*touch.op);
    if (!accumulation || (touch.op->reduction && !only_adds_terms(*touch.op)) || reads(accumulation->term, buffer))
      return std::nullopt;
    if (!total) total = {.buffer = buffer, .kind = accumulation->kind, .element = touch.access};
    if (total->kind != accumulation->kind) return std::nullopt;
    const auto moves_it = [&](const IndexRange& range) { return uses(touch.access, range.index); };
    const auto is_loaded = [](const Expr& subscript) { return contains(subscript, Op::Load); };
    if (total->element != touch.access || std::ranges::any_of(touch.ranges, moves_it) ||
        std::ranges::any_of(touch.access->operands, is_loaded) || contains(touch.access, Op::Checked) ||
        !is_always_in_range(touch.access)) {
      total->element = {};
    }
  }
  return total;
}

bool is_independent_without(TileStatement statement, const std::vector<LoopTotal>& totals) {
  for (const LoopTotal& total : totals) std::get<TileLoop>(statement.node).body.locals.push_back(total.buffer);
  return has_independent_turns(statement);
}

}  // namespace

Expr LoopTotal::identity() const {
  // Only -0 leaves every float as it is.
  return kind == ReduceKind::Sum ? real_constant(buffer->type, -0.0)
                                 : constant(buffer->type, identity_of(kind, buffer->type));
}

std::optional<std::vector<LoopTotal>> find_totals(const TileStatement& statement) {
  std::vector<LoopTotal> totals;
  if (has_independent_turns(statement)) return totals;
  std::unordered_set<Buffer> seen;
  for_each_op(statement, [&](const TileOp& op) {
    if (!seen.insert(op.target->buffer).second) return;
    if (const std::optional<LoopTotal> total = as_total(statement, op.target->buffer)) totals.push_back(*total);
  });
  if (!is_independent_without(statement, totals)) return std::nullopt;
  // Of some, each turn has a part to itself.
  for (size_t position = totals.size(); position-- > 0;) {
    std::vector<LoopTotal> others = totals;
    others.erase(others.begin() + static_cast<ptrdiff_t>(position));
    if (is_independent_without(statement, others)) totals = std::move(others);
  }
  return totals;
}

}  // namespace tw
