#include "lower/ascend/totals.h"

#include <fmt/core.h>

#include "lower/ascend/vector_unit.h"
#include "support/integer.h"

namespace tw::ascend {
namespace {

constexpr int64_t kTermsInABlock = 4096;
constexpr int64_t kBlockLanes = 8;

}  // namespace

Totals::Totals(CoreBuilder& builder, ReduceKind kind, ScalarType type, int64_t rows, int64_t pitch, int64_t turns,
               bool is_along_rows)
    : builder_(builder),
      identity_(constant(type, identity_of(kind, type))),
      instruction_(vector_instruction(combiner_of(kind))),
      is_along_rows_(is_along_rows),
      elements_(rows * (is_along_rows ? kWordLanes : pitch)),
      turns_in_a_block_(kTermsInABlock / (is_along_rows ? ceil_div(pitch, kWordLanes) : 1)),
      partial_(builder.allocate("", type, elements_)) {
  if (is_along_rows && rows > kMostRepeats)
    fail(Code::Resources, fmt::format("it has {} rows, and an instruction reduces {}", rows, kMostRepeats));
  duplicate(builder, partial_, identity_, elements_);
  if (kind != ReduceKind::Sum || !is_float(type) || turns <= turns_in_a_block_) return;
  blocks_ = builder.allocate("", type, elements_);
  duplicate(builder, blocks_, identity_, elements_);
}

void Totals::combine(const Buffer& into, const Buffer& terms, int64_t terms_offset, int64_t elements) {
  lanewise(builder_, instruction_, {to(into), from(into), from(terms, index_constant(terms_offset))}, elements);
}

void Totals::add(const Buffer& terms, const TileShape& shape, const Expr& turn) {
  if (is_along_rows_) {
    add_rows(terms, shape);
  } else {
    combine(partial_, terms, 0, elements_);
  }
  if (!blocks_) return;
  builder_.when(equal(floor_mod(turn + 1, turns_in_a_block_), index_constant(0)), [&] {
    combine(blocks_, partial_, 0, elements_);
    builder_.barrier(Pipe::V);
    duplicate(builder_, partial_, identity_, elements_);
  });
}

void Totals::add_rows(const Buffer& terms, const TileShape& shape) {
  const Expr zero = index_constant(0);
  const auto add_repeats = [&](const Expr& first, const Expr& repeats) {
    builder_.each(shape.rows.index->name, shape.rows.count, [&](const Expr& row) {
      builder_.issue(instruction_, Pipe::V,
                     {to(partial_, row * kWordLanes), from(terms, row * shape.pitch + first),
                      from(partial_, row * kWordLanes), repeats, 1, 1, 1, 0, 8, 0});
    });
  };
  const Expr whole = floor_div(shape.columns.count, kWordLanes);
  builder_.when(less(zero, whole), [&] { add_repeats(zero, whole); });
  if (shape.columns.divisor % kWordLanes == 0) return;
  const Expr rest = floor_mod(shape.columns.count, kWordLanes);
  builder_.when(less(zero, rest),
                [&] { with_lanes(builder_, rest, [&] { add_repeats(whole * kWordLanes, index_constant(1)); }); });
}

Buffer Totals::finish(const Span& rows) {
  if (blocks_) combine(partial_, blocks_, 0, elements_);
  if (!is_along_rows_) return partial_;
  if (std::string_view(instruction_) != "vadd" || !builder_.chip().has("vcadd", partial_->type))
    return fold_lanes(rows);
  Buffer line = builder_.allocate("", partial_->type, rows.most());
  builder_.issue("vcadd", Pipe::V, {to(line), from(partial_), rows.most(), 1, 1, 8});
  return line;
}

/// No instruction works across the lanes of a block, so the scalar unit turns the last block of each row on its side.
Buffer Totals::fold_lanes(const Span& rows) {
  for (int64_t lanes = kWordLanes / 2; lanes >= kBlockLanes; lanes /= 2)
    with_lanes(builder_, index_constant(lanes), [&] { combine(partial_, partial_, lanes, elements_); });
  const int64_t pitch = round_up(rows.most(), kWordLanes);
  Buffer turned = builder_.allocate("", partial_->type, kBlockLanes * pitch);
  builder_.each(rows.index->name, rows.count, [&](const Expr& row) {
    builder_.each("lane", index_constant(kBlockLanes), [&](const Expr& lane) {
      builder_.set_element(turned, lane * pitch + row, builder_.element(partial_, row * kWordLanes + lane));
    });
  });
  for (int64_t half = kBlockLanes / 2 * pitch; half >= pitch; half /= 2) combine(turned, turned, half, half);
  return turned;
}

}  // namespace tw::ascend
