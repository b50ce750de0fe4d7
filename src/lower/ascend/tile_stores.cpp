#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/ascend/tile_copies.h"

namespace tw::ascend {
namespace {

/// Rows in UB, each of a block or more.
struct Rows {
  Buffer buffer;
  int64_t pitch = 0;
  Expr count;
  Expr length;
  int64_t divisor = 1;  // of every length
};

class TileStore {
 public:
  TileStore(TileValues& values, const Expr& target)
      : values_(values),
        builder_(values.builder()),
        shape_(values.shape()),
        tensor_(target->buffer),
        block_(block_of(tensor_->type)),
        offset_(values.offset_of(target, bool_constant(true))),
        row_stride_(contains(offset_, Op::Load) || contains(offset_, Op::Checked)
                        ? 0
                        : stride_in(offset_, shape_.rows.index).value_or(0)) {}

  void run(const Buffer& tile) {
    const Span& rows = shape_.rows;
    const Span& columns = shape_.columns;
    const bool has_runs = columns.most() == 1 || stride_in(offset_, columns.index) == 1;
    if (has_runs && columns.fewest() >= block_) {
      store({tile, shape_.pitch, rows.count, columns.count, columns.divisor});
    } else if (has_runs && columns.is_whole && row_stride_ == columns.most() &&
               rows.fewest() * columns.most() >= block_) {
      store(as_one_row(tile));
    } else {
      merge(tile, has_runs && columns.most() < block_);
    }
  }

 private:
  Rows as_one_row(const Buffer& tile) {
    const int64_t width = shape_.columns.most();
    const Buffer line = builder_.allocate(tensor_->name + "_line", tensor_->type, shape_.rows.most() * width);
    values_.each_element(bool_constant(true), [&](const Expr& row, const Expr& column) {
      builder_.set_element(line, row * width + column, builder_.element(tile, row * shape_.pitch + column));
    });
    return {line, 0, index_constant(1), simplify(shape_.rows.count * width), shape_.rows.divisor * width};
  }

  /// The whole blocks of each row, and then one that ends where the row does.
  void store(const Rows& rows) {
    const Expr blocks = simplify(floor_div(rows.length, block_));
    if (rows.divisor % block_ == 0) {
      copy(rows.buffer, rows.pitch, rows.count, zero_, blocks);
      return;
    }
    const Expr is_ragged = call(Op::Ne, {floor_mod(rows.length, block_), zero_});
    const Expr start = rows.length - block_;
    const Buffer tails = builder_.allocate(tensor_->name + "_tail", tensor_->type, rows.count->range.highest * block_);
    builder_.when(is_ragged, [&] {
      builder_.each(shape_.rows.index->name, rows.count, [&](const Expr& row) {
        builder_.each("lane", index_constant(block_), [&](const Expr& lane) {
          builder_.set_element(tails, row * block_ + lane,
                               builder_.element(rows.buffer, row * rows.pitch + start + lane));
        });
      });
    });
    builder_.piece([&] {
      copy(rows.buffer, rows.pitch, rows.count, zero_, blocks);
      builder_.when(is_ragged, [&] {
        builder_.barrier(Pipe::Mte3);
        copy(tails, block_, rows.count, start, index_constant(1));
      });
    });
  }

  void copy(const Buffer& source, int64_t pitch, const Expr& count, const Expr& column, const Expr& blocks) {
    const auto target = [&](const Expr& row) { return to(tensor_, values_.scalar_at(offset_, row, zero_) + column); };
    if (count->range.highest > 1 && row_stride_ > 0 && row_stride_ % block_ == 0 &&
        row_stride_ / block_ <= kMostBurstBlocks) {
      builder_.issue("copy_ubuf_to_gm", Pipe::Mte3,
                     {target(zero_), from(source), 0, count, blocks, index_constant(pitch / block_) - blocks,
                      index_constant(row_stride_ / block_) - blocks});
      return;
    }
    builder_.each(shape_.rows.index->name, count, [&](const Expr& row) {
      builder_.issue("copy_ubuf_to_gm", Pipe::Mte3, {target(row), from(source, row * pitch), 0, 1, blocks, 0, 0});
    });
  }

  /// Reads a block that holds each row, or each element, and writes it back with the new values in it.
  void merge(const Buffer& tile, bool has_short_rows) {
    builder_.serialize();
    const Expr one = index_constant(1);
    const auto merge_run = [&](const Expr& row, const Expr& column) {
      Expr offset;
      builder_.piece([&] { offset = builder_.let("offset", values_.scalar_at(offset_, row, column)); });
      const Expr start =
          builder_.let("start", maximum(minimum(offset, index_constant(element_count(tensor_) - block_)), zero_));
      const Buffer block = builder_.allocate(tensor_->name + "_block", tensor_->type, block_, CoreMemory::Ub, false);
      builder_.issue("copy_gm_to_ubuf", Pipe::Mte2, {to(block), from(tensor_, start), 0, 1, 1, 0, 0});
      builder_.each("lane", has_short_rows ? shape_.columns.count : one, [&](const Expr& lane) {
        builder_.set_element(block, offset - start + lane, builder_.element(tile, row * shape_.pitch + column + lane));
      });
      builder_.issue("copy_ubuf_to_gm", Pipe::Mte3, {to(tensor_, start), from(block), 0, 1, 1, 0, 0});
    };
    builder_.turns(shape_.rows.index->name, shape_.rows.count, [&](const Expr& row) {
      builder_.turns(shape_.columns.index->name, has_short_rows ? one : shape_.columns.count,
                     [&](const Expr& column) { merge_run(row, column); });
    });
  }

  TileValues& values_;
  CoreBuilder& builder_;
  const TileShape& shape_;
  Buffer tensor_;
  int64_t block_;
  Expr offset_;
  int64_t row_stride_;  // 0 if it is not a constant
  Expr zero_ = index_constant(0);
};

}  // namespace

void store_tile(TileValues& values, const Buffer& tile, const Expr& target) { TileStore(values, target).run(tile); }

}  // namespace tw::ascend
