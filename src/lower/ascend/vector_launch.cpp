#include "lower/ascend/vector_launch.h"

#include <algorithm>
#include <cmath>

#include "expr/simplify.h"
#include "lower/ascend/tile_copies.h"
#include "lower/ascend/totals.h"
#include "lower/ascend/vector_unit.h"
#include "support/integer.h"

namespace tw::ascend {
namespace {

using Role = VectorGroup::Role;
using Member = VectorGroup::Member;

constexpr int64_t kLargestTile = 8192;
/// A smaller one would spend more on starting its instructions than another core saves.
constexpr int64_t kSmallestSharedTile = 2048;
/// Two let a core's copies overlap its arithmetic.
constexpr int64_t kTasksForACore = 2;

bool has_columns(const Member& member) { return member.role == Role::Map || member.role == Role::ColumnReduction; }

class VectorLaunch final : public TiledLaunch {
 public:
  VectorLaunch(VectorGroup group, const AscendDescription& chip) : group_(std::move(group)), chip_(chip) {
    std::vector<Expr> expressions;
    int64_t row_block = 1;
    for (const Member& member : group_.members) {
      std::ranges::copy(expressions_of(member.op), std::back_inserter(expressions));
      reduces_rows_ = reduces_rows_ || member.role == Role::RowReduction;
      needs_whole_rows_ = needs_whole_rows_ || (group_.members.size() > 1 && !has_columns(member));
      if (!member.is_stored) continue;
      const int64_t block = block_of(member.op.target.type());
      if (has_columns(member)) least_columns_ = std::max(least_columns_, block);
      if (!has_columns(member)) row_block = std::max(row_block, block);
      least_rows_ = std::max(least_rows_, ceil_div(block, has_columns(member) ? group_.columns.extent : 1));
    }
    least_rows_ = round_up(least_rows_, row_block);
    granule_ = granule_of(expressions);
  }

  [[nodiscard]] std::vector<Tiling> candidates() const override {
    const int64_t width = round_up(group_.columns.extent, granule_);
    const int64_t share = group_.outer.extent * group_.rows.extent * width / (kTasksForACore * chip_.cores);
    // The columns of a reduction are no work for other cores.
    const int64_t sparing = reduces_rows_ ? std::max(share, std::min(width * least_rows_, kLargestTile)) : share;
    std::vector<Tiling> tilings;
    for (int64_t elements = std::clamp(sparing, kSmallestSharedTile, kLargestTile); elements >= granule_;
         elements = elements * 2 / 3)
      tilings.push_back(tiling_for(elements));
    tilings.push_back({.rows = least_rows_, .columns = needs_whole_rows_ ? width : granule_, .buffers = 1});
    return tilings;
  }

  [[nodiscard]] Tiling granules() const override { return {.columns = granule_}; }
  [[nodiscard]] Tiling extents() const override { return {group_.rows.extent, group_.columns.extent}; }

  [[nodiscard]] CoreLaunch lower(const Tiling& tiling) const override {
    const Split rows(group_.rows, tiling.rows, least_rows_);
    const Split columns(group_.columns, tiling.columns, least_columns_);
    if (needs_whole_rows_ && columns.tiles() > 1) fail(Code::Resources, "its operations need whole rows");
    std::unordered_set<Buffer> written;
    for (const Member& member : group_.members) written.insert(member.op.target->buffer);
    CoreBuilder builder(chip_, std::move(written));
    if (group_.is_ordered || std::ranges::any_of(group_.members, reads_other_elements, &Member::op))
      builder.serialize();
    const bool loops_over_columns = reduces_rows_ && columns.tiles() * group_.terms.extent > 1;
    const int64_t across = loops_over_columns ? 1 : columns.tiles();
    builder.tasks(group_.outer.extent * rows.tiles() * across, [&](const Expr& task) {
      builder.bind(group_.outer.var, floor_div(task, rows.tiles() * across));
      const Span own_rows = rows.at(builder, floor_mod(floor_div(task, across), rows.tiles()));
      if (loops_over_columns) {
        reduce_long_rows(builder, own_rows, columns);
        return;
      }
      TileValues values(builder, own_rows, columns.at(builder, floor_mod(task, across)), granule_);
      compute_members(values);
    });
    CoreLaunch launch = builder.finish(tiling.buffers == 2);
    launch.unit = "vector";
    launch.name = group_.members.back().op.name;
    for (const Member& member : group_.members) launch.tensors.push_back(member.op.target->buffer->name);
    return launch;
  }

 private:
  [[nodiscard]] Tiling tiling_for(int64_t elements) const {
    const bool is_square = group_.transposes && !needs_whole_rows_;
    const auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(elements)));
    const int64_t height = std::min(is_square ? std::max(side, least_rows_) : least_rows_, group_.rows.extent);
    const int64_t columns =
        even_size(group_.columns.extent, needs_whole_rows_ ? INT32_MAX : elements / height, granule_);
    // Each row of a reduction takes a repeat of totals.
    const int64_t most_rows = elements / (reduces_rows_ ? std::max(columns, kWordLanes) : columns);
    const int64_t rows =
        even_size(group_.rows.extent, std::max(most_rows, least_rows_), is_square ? granule_ : least_rows_);
    return {std::min(rows, group_.rows.extent), std::min(columns, group_.columns.extent)};
  }

  void compute_members(TileValues& values) const {
    ExprMap<Expr> computed;
    for (Member member : group_.members) {
      TileOp& op = member.op;
      op.value = substitute(op.value, computed);
      TileValues& own = has_columns(member) ? values : values.row_line();
      Expr value = op.value;
      if (op.reduction) {
        const Buffer totals = member.role == Role::RowReduction ? reduce_rows(values, op) : reduce_terms(values, op);
        computed[op.reduction->total] = own.hold(totals);
        value = substitute(op.reduction->finish, computed);
      }
      const Buffer tile = own.evaluate(value);
      // Its subscripts may read members that are never stored.
      if (member.is_stored) store_tile(own, tile, substitute(op.target, computed));
      computed[op.target] = own.hold(tile);
    }
  }

  static Buffer reduce_rows(TileValues& values, const TileOp& op) {
    const TileShape& shape = values.shape();
    const Buffer terms = values.evaluate(op.value);
    Totals totals(values.builder(), op.reduction->kind, op.value.type(), shape.rows.most(), shape.pitch, 1, true);
    totals.add(terms, shape, index_constant(0));
    return totals.finish(shape.rows);
  }

  [[nodiscard]] Buffer reduce_terms(TileValues& values, const TileOp& op) const {
    CoreBuilder& builder = values.builder();
    const TileShape& shape = values.shape();
    Totals totals(builder, op.reduction->kind, op.value.type(), shape.rows.most(), shape.pitch, group_.terms.extent,
                  false);
    builder.turns(group_.terms.var->name, index_constant(group_.terms.extent), [&](const Expr& term) {
      TileValues terms(builder, shape.rows, shape.columns, granule_);
      totals.add(terms.evaluate(substitute(op.value, {{group_.terms.var, term}})), shape, term);
    });
    return totals.finish(shape.rows);
  }

  void reduce_long_rows(CoreBuilder& builder, const Span& rows, const Split& columns) const {
    const TileOp& op = group_.members.front().op;
    const int64_t parts = group_.terms.extent * columns.tiles();
    Totals totals(builder, op.reduction->kind, op.value.type(), rows.most(), columns.most(), parts, true);
    builder.turns("part", index_constant(parts), [&](const Expr& part) {
      builder.bind(group_.terms.var, floor_div(part, columns.tiles()));
      TileValues terms(builder, rows, columns.at(builder, floor_mod(part, columns.tiles())), granule_);
      totals.add(terms.evaluate(op.value), terms.shape(), part);
    });
    TileValues values(builder, rows, whole_span(make_index("column", 1)), granule_);
    TileValues& line = values.row_line();
    const Expr finish = substitute(op.reduction->finish, {{op.reduction->total, line.hold(totals.finish(rows))}});
    store_tile(line, line.evaluate(finish), op.target);
  }

  VectorGroup group_;
  const AscendDescription& chip_;
  int64_t granule_ = 1;
  int64_t least_rows_ = 1;  // these two give each store a block or more
  int64_t least_columns_ = 1;
  bool reduces_rows_ = false;
  bool needs_whole_rows_ = false;
};

}  // namespace

std::unique_ptr<TiledLaunch> make_vector_launch(VectorGroup group, const AscendDescription& chip) {
  return std::make_unique<VectorLaunch>(std::move(group), chip);
}

bool reads_other_elements(const TileOp& op) {
  return std::ranges::any_of(
      loads_of(op), [&](const Expr& access) { return access->buffer == op.target->buffer && access != op.target; });
}

}  // namespace tw::ascend
