#include <numeric>
#include <optional>

#include "expr/simplify.h"
#include "lower/gpu/matrix/multiplier.h"
#include "lower/gpu/matrix/ptx.h"

namespace tw {
namespace {

// Whatever the type, one register of a fragment holds a block of 8 rows (or columns) by 16 bytes of depth: thread t has
// bytes 4 * (t % 4) onward of row t / 4.
constexpr int64_t kBlockRows = 8;
constexpr int64_t kBlockBytes = 16;
constexpr int64_t kRegisterBytes = 4;
constexpr int64_t kMostLoadedBlocks = 4;

/// A warp's fragments of one operand, for one step. Each instruction's blocks are neighbours, in the order it takes
/// them.
class Fragments {
 public:
  Fragments(KernelBuilder& builder, const GpuTile& tile, const StagedOperand& operand, MatrixAxis axis,
            const Accumulators& totals)
      : builder_(builder),
        operand_(operand),
        corner_(unit_corner(tile, totals).at(static_cast<size_t>(axis))),
        lane_(floor_mod(totals.thread, kWarpThreads)),
        step_depth_(tile.instruction.k),
        block_depth_(kBlockBytes / bytes_of(operand_.type())),
        blocks_across_(extent_along(tile.instruction, axis) / kBlockRows),
        blocks_deep_(step_depth_ / block_depth_),
        count_(extent_along(tile.warp, axis) / kBlockRows * blocks_deep_),
        registers_(builder.registers(operand_.copy.op->name + "_fragment", ScalarType::U32, 2 * count_)) {}

  [[nodiscard]] ScalarType type() const { return operand_.type(); }

  [[nodiscard]] std::vector<Expr> of_instruction(const Expr& set, const Expr& number) const {
    const int64_t size = blocks_across_ * blocks_deep_;
    return places(registers_, set * count_ + number * size, size);
  }

  void load(const Expr& stage, const Expr& step, const Expr& set) {
    if (operand_.layout.panel_bytes != 0) {
      load_by_blocks(stage, step, set);
    } else {
      load_by_elements(stage, step, set);
    }
    if (type() != ScalarType::F32) return;
    builder_.unrolled("block", count_, [&](const Expr& block) {
      ptx::round_to_tf32(builder_, element(registers_, set * count_ + block));
    });
  }

 private:
  /// The offset of an element of a block.
  [[nodiscard]] Expr offset(const Expr& stage, const Expr& step, const Expr& block, const Expr& row,
                            const Expr& depth) const {
    const Expr across =
        floor_mod(block, blocks_across_) + floor_div(block, blocks_across_ * blocks_deep_) * blocks_across_;
    const Expr deep = floor_mod(floor_div(block, blocks_across_), blocks_deep_);
    return operand_.offset(stage, operand_.point(simplify(corner_ + across * kBlockRows + row),
                                                 simplify(step * step_depth_ + deep * block_depth_ + depth)));
  }

  void load_by_blocks(const Expr& stage, const Expr& step, const Expr& set) {
    const int64_t together = std::gcd(count_, kMostLoadedBlocks);
    const bool transposes = operand_.along[1] != MatrixAxis::Depth;
    const Expr line = floor_mod(lane_, kBlockRows);
    const Expr zero = index_constant(0);
    builder_.unrolled("blocks", count_ / together, [&](const Expr& number) {
      const Expr block = number * together + floor_mod(floor_div(lane_, kBlockRows), together);
      const Expr first = offset(stage, step, block, transposes ? zero : line, transposes ? line : zero);
      ptx::load_matrices(builder_, places(registers_, set * count_ + number * together, together),
                         first * bytes_of(type()) + operand_.byte_offset, transposes);
    });
  }

  /// `ldmatrix` transposes only 16-bit elements.
  void load_by_elements(const Expr& stage, const Expr& step, const Expr& set) {
    const int64_t packed = kRegisterBytes / bytes_of(type());
    builder_.unrolled("block", count_, [&](const Expr& block) {
      Expr word;
      for (int64_t i = 0; i < packed; ++i) {
        const Expr value =
            element(operand_.stages, offset(stage, step, block, floor_div(lane_, 4), floor_mod(lane_, 4) * packed + i));
        const Expr bits =
            packed == 1 ? bitcast(ScalarType::U32, value) : cast(ScalarType::U32, cast(ScalarType::U8, value));
        word = i == 0 ? bits : call(Op::Or, {word, call(Op::Shl, {bits, integer_constant(ScalarType::U32, 8 * i)})});
      }
      builder_.store(element(registers_, set * count_ + block), builder_.evaluate(word));
    });
  }

  KernelBuilder& builder_;
  const StagedOperand& operand_;
  Expr corner_;
  Expr lane_;
  int64_t step_depth_;
  int64_t block_depth_;
  int64_t blocks_across_;  // in one instruction, as is the next
  int64_t blocks_deep_;
  int64_t count_;
  Buffer registers_;
};

/// `left` gives the registers of each instruction down the warp's share.
void multiply_step(KernelBuilder& builder, const GpuTile& tile, const Buffer& totals, ScalarType left_type,
                   const std::function<std::vector<Expr>(const Expr& row)>& left, const Fragments& right,
                   const Expr& set) {
  const MatrixShape& shape = tile.instruction;
  const int64_t size = shape.m * shape.n / kWarpThreads;
  const int64_t across = tile.warp.n / shape.n;
  builder.unrolled("row", tile.warp.m / shape.m, [&](const Expr& row) {
    builder.unrolled("column", across, [&](const Expr& column) {
      ptx::mma(builder, shape, {.a = left_type, .b = right.type()},
               places(totals, (row * across + column) * size, size), left(row), right.of_instruction(set, column));
    });
  });
}

class WarpMultiplier final : public Multiplier {
 public:
  WarpMultiplier(KernelBuilder& builder, const MatrixLaunch& launch, const Accumulators& totals)
      : builder_(builder),
        tile_(launch.tile),
        totals_(totals.registers),
        rows_(builder, launch.tile, launch.factor(MatrixAxis::Rows), MatrixAxis::Rows, totals),
        columns_(builder, launch.tile, launch.factor(MatrixAxis::Columns), MatrixAxis::Columns, totals) {}

  void load(const Expr& stage, const Expr& step, const Expr& set) override {
    rows_.load(stage, step, set);
    columns_.load(stage, step, set);
  }

  void multiply(const Expr& /*turn*/, const Expr& /*step*/, const Expr& set) override {
    multiply_step(
        builder_, tile_, totals_, rows_.type(), [&](const Expr& row) { return rows_.of_instruction(set, row); },
        columns_, set);
  }

 private:
  KernelBuilder& builder_;
  GpuTile tile_;
  Buffer totals_;
  Fragments rows_;
  Fragments columns_;
};

}  // namespace

std::unique_ptr<Multiplier> make_warp_multiplier(KernelBuilder& builder, const MatrixLaunch& launch,
                                                 const Accumulators& totals) {
  return std::make_unique<WarpMultiplier>(builder, launch, totals);
}

void add_warp_product(KernelBuilder& builder, const GpuTile& tile, const Accumulators& totals, const Factor& left,
                      const Factor& right) {
  std::optional<Fragments> rows;
  if (left.staged != nullptr) rows.emplace(builder, tile, *left.staged, MatrixAxis::Rows, totals);
  Fragments columns(builder, tile, *right.staged, MatrixAxis::Columns, totals);
  const Expr set = index_constant(0);
  builder.unrolled("step", tile.warp.k / tile.instruction.k, [&](const Expr& step) {
    if (rows) rows->load(left.stage, step, set);
    columns.load(right.stage, step, set);
    const auto of_row = [&](const Expr& row) {
      return rows ? rows->of_instruction(set, row) : left.registers(tile, row, step);
    };
    multiply_step(builder, tile, totals.registers, columns.type(), of_row, columns, set);
  });
}

}  // namespace tw
