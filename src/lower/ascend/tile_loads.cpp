#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/ascend/tile_copies.h"
#include "support/integer.h"

namespace tw::ascend {
namespace {

constexpr int64_t kSide = 16;
constexpr int64_t kFractal = kSide * kSide;
constexpr int64_t kFewestBlocksInALine = 3;

class TileLoad {
 public:
  TileLoad(TileValues& values, const Expr& access, const Expr& guard)
      : values_(values),
        builder_(values.builder()),
        shape_(values.shape()),
        tensor_(access->buffer),
        block_(block_of(tensor_->type)),
        guard_(guard),
        bounds_(bounds_of(guard, shape_.columns.index)),
        offset_(values.offset_of(access, guard)),
        is_plain_(!contains(offset_, Op::Load) && !contains(offset_, Op::Checked)),
        row_stride_(stride_in(offset_, shape_.rows.index)),
        stride_(shape_.columns.most() == 1 ? 1 : stride_in(offset_, shape_.columns.index)) {}

  Buffer run() {
    const bool is_direct = stride_ == 1 && bounds_.is_exact && !bounds_.begin;
    // The rest of a last block may be what another core is writing.
    const bool is_one_line = shape_.rows.is_whole && shape_.rows.most() == 1 && free_vars(offset_).size() <= 1;
    const bool may_spill = (is_one_line ? shape_.columns.step : shape_.columns.divisor) % block_ != 0;
    if (builder_.writes(tensor_) && (!is_direct || may_spill)) builder_.serialize();
    if (is_direct) return load_rows();
    if (!stride_ || !bounds_.is_exact) return load_elements();
    if (std::abs(*stride_) < block_ && (row_stride_ != 1 || shape_.rows.most() < kSide || std::abs(*stride_) <= 1))
      return load_spans();
    const bool is_box = is_integer_constant(bounds_.row_condition, 1) && !bounds_.begin &&
                        (!bounds_.end || !uses(bounds_.end, shape_.rows.index));
    return is_plain_ && is_box && row_stride_ == 1 && shape_.rows.most() > 1 ? load_transposed() : load_elements();
  }

 private:
  Buffer allocate(const char* suffix, int64_t elements) {
    return builder_.allocate(tensor_->name + suffix, tensor_->type, elements);
  }

  void copy(const Buffer& buffer, const Expr& position, const Expr& offset, const Expr& elements) {
    builder_.issue("copy_gm_to_ubuf", Pipe::Mte2,
                   {to(buffer, position), from(tensor_, offset), 0, 1, blocks_for(elements, tensor_->type), 0, 0});
  }

  /// Calls `body` with each row that has columns to load, and with their bounds.
  void each_row(const std::function<void(const Expr&, const Expr&, const Expr&)>& body) {
    builder_.each(shape_.rows.index->name, shape_.rows.count, [&](const Expr& row) {
      const std::pair<Expr, Expr> columns = columns_within(bounds_, shape_, row);
      const Expr begin = builder_.let("begin", columns.first);
      const Expr end = builder_.let("end", columns.second);
      builder_.when(both(shape_.at(bounds_.row_condition, row, zero_), less(begin, end)),
                    [&] { body(row, begin, end); });
    });
  }

  Buffer load_rows() {
    Buffer tile = allocate("_tile", shape_.elements());
    const int64_t stride = row_stride_.value_or(0);
    if (is_plain_ && is_integer_constant(guard_, 1) && stride % block_ == 0 && stride >= shape_.columns.most() &&
        stride / block_ <= kMostBurstBlocks) {
      const Expr length = blocks_for(shape_.columns.count, tensor_->type);
      builder_.issue("copy_gm_to_ubuf", Pipe::Mte2,
                     {to(tile), from(tensor_, shape_.at(offset_, zero_, zero_)), 0, shape_.rows.count, length,
                      index_constant(stride / block_) - length, index_constant(shape_.pitch / block_) - length});
      return tile;
    }
    each_row([&](const Expr& row, const Expr& /*begin*/, const Expr& end) {
      copy(tile, row * shape_.pitch, values_.scalar_at(offset_, row, zero_), end);
    });
    return tile;
  }

  /// The scalar unit picks each row's elements from the stretch that holds them.
  Buffer load_spans() {
    const int64_t stride = stride_.value_or(0);
    const int64_t pitch = round_up(std::abs(stride) * (shape_.columns.most() - 1) + 1, block_);
    const Buffer spans = allocate("_span", shape_.rows.most() * pitch);
    const auto lowest = [&](const Expr& begin, const Expr& end) { return stride < 0 ? end - 1 : begin; };
    each_row([&](const Expr& row, const Expr& begin, const Expr& end) {
      copy(spans, row * pitch, values_.scalar_at(offset_, row, lowest(begin, end)),
           (end - begin - 1) * std::abs(stride) + 1);
    });
    Buffer tile = allocate("_tile", shape_.elements());
    each_row([&](const Expr& row, const Expr& begin, const Expr& end) {
      builder_.each(shape_.columns.index->name, end - begin, [&](const Expr& step) {
        builder_.set_element(tile, row * shape_.pitch + begin + step,
                             builder_.element(spans, row * pitch + (begin + step - lowest(begin, end)) * stride));
      });
    });
    return tile;
  }

  Buffer load_elements() {
    const Buffer blocks = allocate("_blocks", shape_.rows.most() * shape_.columns.most() * block_);
    const auto position = [&](const Expr& row, const Expr& column) {
      return (row * shape_.columns.most() + column) * block_;
    };
    values_.each_element(guard_, [&](const Expr& row, const Expr& column) {
      copy(blocks, position(row, column), values_.scalar_at(offset_, row, column), index_constant(1));
    });
    return pick(blocks, position);
  }

  Buffer pick(const Buffer& source, const std::function<Expr(const Expr&, const Expr&)>& position) {
    Buffer tile = allocate("_tile", shape_.elements());
    values_.each_element(guard_, [&](const Expr& row, const Expr& column) {
      builder_.set_element(tile, row * shape_.pitch + column, builder_.element(source, position(row, column)));
    });
    return tile;
  }

  Buffer load_transposed() {
    const int64_t pitch = shape_.pitch;
    const int64_t height = round_up(shape_.rows.most(), block_);
    const Buffer panels = allocate("_panels", height * pitch);
    const Expr columns = columns_within(bounds_, shape_, zero_).second;
    builder_.when(less(zero_, columns), [&] {
      copy_panels(builder_,
                  {tensor_, shape_.at(offset_, zero_, zero_), stride_.value_or(0), columns, shape_.rows.count}, panels,
                  CoreMemory::Ub, pitch);
    });
    if (block_ != kSide) {
      return pick(panels, [&](const Expr& row, const Expr& column) {
        return (floor_div(row, block_) * pitch + column) * block_ + floor_mod(row, block_);
      });
    }
    const Buffer turned = allocate("_turned", height * pitch);
    builder_.each("fractal", index_constant(height * pitch / kFractal), [&](const Expr& fractal) {
      builder_.issue("vtranspose", Pipe::V,
                     {to(builder_.view(turned, ScalarType::U16), fractal * kFractal),
                      from(builder_.view(panels, ScalarType::U16), fractal * kFractal)});
    });
    Buffer tile = allocate("_tile", shape_.elements());
    builder_.each(shape_.rows.index->name, shape_.rows.count, [&](const Expr& row) {
      builder_.issue(
          "copy_ubuf_to_ubuf", Pipe::V,
          {to(tile, row * pitch), from(turned, (floor_div(row, kSide) * pitch + floor_mod(row, kSide)) * kSide), 0,
           pitch / kSide, 1, kSide - 1, 0});
    });
    return tile;
  }

  TileValues& values_;
  CoreBuilder& builder_;
  const TileShape& shape_;
  Buffer tensor_;
  int64_t block_;
  Expr guard_;
  ColumnBounds bounds_;
  Expr offset_;
  bool is_plain_;
  std::optional<int64_t> row_stride_;
  std::optional<int64_t> stride_;
  Expr zero_ = index_constant(0);
};

}  // namespace

Expr blocks_for(const Expr& elements, ScalarType type) {
  return simplify(floor_div(elements + (block_of(type) - 1), block_of(type)));
}

Buffer load_tile(TileValues& values, const Expr& access, const Expr& guard) {
  return TileLoad(values, access, guard).run();
}

void copy_panels(CoreBuilder& builder, const Lines& lines, const Buffer& panels, CoreMemory memory, int64_t pitch,
                 const Expr& first_line) {
  const int64_t block = block_of(panels->type);
  const Expr count = blocks_for(lines.length, panels->type);
  const auto copy = [&](const Expr& panel, const Expr& line, const Expr& bursts, int64_t source_gap, int64_t gap) {
    builder.issue(
        memory == CoreMemory::Ub ? "copy_gm_to_ubuf" : "copy_gm_to_cbuf", Pipe::Mte2,
        {to(panels, (panel * pitch + first_line + line) * block),
         from(lines.tensor, lines.offset + line * lines.stride + panel * block), 0, bursts, 1, source_gap, gap},
        memory == CoreMemory::Ub ? "" : "PAD_NONE");
  };
  const Expr zero = index_constant(0);
  // A copy for each panel takes fewer instructions, but reads global memory a block here and a block there.
  if (count->range.highest < kFewestBlocksInALine && lines.stride > 0 && lines.stride % block == 0 &&
      lines.stride / block <= kMostBurstBlocks) {
    builder.each("panel", count,
                 [&](const Expr& panel) { copy(panel, zero, lines.count, lines.stride / block - 1, 0); });
  } else {
    builder.each("line", lines.count, [&](const Expr& line) { copy(zero, line, count, 0, pitch - 1); });
  }
}

}  // namespace tw::ascend
