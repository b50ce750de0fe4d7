#include "schedule/polyhedral/layouts.h"

#include <isl/set.h>

#include <algorithm>
#include <cstdlib>

#include "expr/linear.h"
#include "schedule/polyhedral/plain_form.h"
#include "support/integer.h"
#include "target/target.h"
#include "tile/access.h"
#include "tile/loop_analysis.h"

namespace tw::polyhedral {
namespace {

constexpr int64_t kShortestColumn = 32;
constexpr int64_t kFewestUses = 32;

/// The dimension of a tensor that every access of a statement steps along with `index`, if that is not along memory.
std::optional<size_t> find_column(const Statement& statement, const Buffer& tensor, const Var& index) {
  std::optional<size_t> column;
  for (const Access& access : statement.accesses) {
    if (access.element->buffer != tensor || !uses(access.element, index)) continue;
    const std::vector<Expr>& subscripts = access.element->operands;
    const auto moves = [&](const Expr& subscript) { return uses(subscript, index); };
    const auto position = static_cast<size_t>(std::ranges::find_if(subscripts, moves) - subscripts.begin());
    if (std::ranges::count_if(subscripts, moves) > 1 || stride_in(subscripts[position], index) != 1 ||
        access_stride(access.element, index) == 1 || column.value_or(position) != position) {
      return std::nullopt;
    }
    column = position;
  }
  return column;
}

template <typename Item>
std::vector<Item> with_last(std::vector<Item> items, size_t position) {
  const auto moved = items.begin() + static_cast<ptrdiff_t>(position);
  std::rotate(moved, moved + 1, items.end());
  return items;
}

Buffer make_copy(const Transposition& transposition, Generator& generator) {
  const Buffer& tensor = transposition.tensor;
  BufferNode node{.name = generator.new_name(tensor->name + "_columns"),
                  .type = tensor->type,
                  .shape = with_last(tensor->shape, transposition.dimension)};
  // An odd number of whole lines keeps the columns aligned, and out of each other's sets in the cache.
  const int64_t line = kCacheLineBytes / bytes_of(node.type);
  const auto lines = static_cast<uint64_t>(ceil_div(*as_integer(node.shape.back()), line));
  node.shape.back() = index_constant(static_cast<int64_t>(lines | 1U) * line);
  return make_buffer(std::move(node));
}

}  // namespace

std::vector<Transposition> find_transpositions(const Nest& nest, const Band& band) {
  // Inside a loop, other turns may be at work on the rest of a tensor.
  const bool is_enclosed = isl::count(isl_set_dim(nest.context.get(), isl_dim_param)) > 0;
  const auto gives_vectors = [](const BandRow& row) { return row.is_parallel() && row.is_contiguous(); };
  if (is_enclosed || std::ranges::count_if(band.rows, &BandRow::orders) < 2 ||
      std::ranges::any_of(band.rows, gives_vectors))
    return {};
  int64_t points = 1;
  std::optional<size_t> whole;
  for (size_t dimension = 0; dimension < band.spans.size(); ++dimension) {
    points = saturating_mul(points, band.spans[dimension]);
    if (band.is_in_band[dimension] || band.spans[dimension] < kShortestColumn) continue;
    if (whole) return {};
    whole = dimension;
  }
  const Statement& main = *nest.parts[band.main].statement;
  std::vector<Transposition> found;
  for (const Access& access : main.accesses) {
    const Buffer& tensor = access.element->buffer;
    if (!whole || points / kFewestUses < element_count(tensor) || std::ranges::count(nest.locals, tensor) > 0 ||
        std::ranges::count(found, tensor, &Transposition::tensor) > 0) {
      continue;
    }
    if (const std::optional<size_t> column = find_column(main, tensor, main.dimensions[*whole].index))
      found.push_back({.tensor = tensor, .dimension = *column});
  }
  return found;
}

void work_on_copy(TileBlock& block, const Transposition& transposition, Generator& generator) {
  const Buffer& tensor = transposition.tensor;
  const bool is_written = std::ranges::any_of(
      block.statements, [&](const TileStatement& statement) { return buffers_written_by(statement).contains(tensor); });
  const Buffer copy = block.locals.emplace_back(make_copy(transposition, generator));
  const auto in_copy = [&](const Expr& access) {
    return load(copy, with_last(access->operands, transposition.dimension), access->loc);
  };
  redirect(block, tensor, in_copy);

  TileOp fill{.name = copy->name};
  std::vector<Expr> subscripts;
  for (const Expr& extent : tensor->shape) {
    fill.axes.push_back(make_axis(std::to_string(fill.axes.size()).insert(0, 1, 'e'), extent, AxisKind::Parallel));
    subscripts.push_back(fill.axes.back().index);
  }
  fill.value = load(tensor, std::move(subscripts));
  fill.target = in_copy(fill.value);
  if (is_written) {
    TileOp back{.name = generator.new_name(copy->name + "_back"),
                .axes = fill.axes,
                .target = fill.value,
                .value = fill.target};
    renew_axes(back);
    block.statements.push_back({std::move(back)});
  }
  block.statements.insert(block.statements.begin(), {std::move(fill)});
}

}  // namespace tw::polyhedral
