#pragma once

#include <array>
#include <vector>

#include "lower/gpu/kernel_builder.h"
#include "tile/matrix_instruction.h"
#include "tile/tile_ir.h"

namespace tw {

/// An operation that a block computes a matrix at a time: a copy into shared memory, or the epilogue.
struct MatrixOp {
  const TileOp* op = nullptr;
  std::array<const Axis*, 2> axes{};  // null where the matrix is one element wide

  /// `expr`, which is in terms of the axes, at a point that may lie past their extents.
  [[nodiscard]] Expr at(const Expr& expr, const MatrixPoint& point) const;
  /// Whether a point lies within the extents. `lane` moves it through an aligned run, and drops out if no extent ends
  /// inside one.
  [[nodiscard]] Expr covers(const MatrixPoint& point, const Var& lane) const;
};

struct StagedOperand {
  MatrixOp copy;
  std::array<MatrixAxis, 2> along{MatrixAxis::None, MatrixAxis::None};  // the outer dimension, then the inner one
  Expr access;                                                          // by which the product reads it
  size_t contiguous = 1;                 // the dimension along which its source is nearer to contiguous
  std::array<int64_t, 2> extents{1, 1};  // padded to whole instructions
  OperandLayout layout;
  Buffer stages;  // in shared memory, once it is allocated
  int64_t byte_offset = 0;

  [[nodiscard]] ScalarType type() const { return access.type(); }
  [[nodiscard]] bool runs_along(MatrixAxis axis) const { return along[0] == axis || along[1] == axis; }
  /// Orders a position along the rows or the columns, and one along the depth, as the dimensions are.
  [[nodiscard]] MatrixPoint point(const Expr& across, const Expr& depth) const;
  /// In elements from the start of `stages`.
  [[nodiscard]] Expr offset(const Expr& stage, const MatrixPoint& point) const;

  /// Sets the extents and the layout, for a product with this tile.
  void lay_out(const GpuTile& tile);
  /// Places `count` stages at `first_byte` of shared memory, and gives their end.
  int64_t allocate(KernelBuilder& builder, int count, int64_t first_byte);
};

/// The operation that stores a block's results, and what it needs to know of the totals that it reads.
struct MatrixStore {
  MatrixOp op;
  Expr total;  // its load of them
  GpuTile tile;
  ReduceKind reduction = ReduceKind::Sum;

  [[nodiscard]] MatrixUnit unit() const { return unit_of(tile.instruction); }
};

/// An axis of the product, and the loop that shares it among the warps, if there is one.
struct ProductAxis {
  const Axis* axis = nullptr;
  const TileLoop* loop = nullptr;
  int64_t share = 1;  // of one warp

  /// The position in the block's tile.
  [[nodiscard]] Expr position() const;
};

/// The parts of a contraction's launch:
///
///     parallel grid { for depth { copies; bound loops { product } } epilogue }
struct MatrixLaunch {
  std::vector<const TileLoop*> grid;
  const TileLoop* depth = nullptr;
  const TileOp* product = nullptr;
  std::array<ProductAxis, 3> axes;  // in the order of MatrixAxis
  std::vector<StagedOperand> operands;
  MatrixOp epilogue;
  Expr total;  // the epilogue's load of the product's result

  GpuTile tile;  // with its extents padded to whole instructions
  FactorKind kind = FactorKind::Scalar;

  [[nodiscard]] MatrixUnit unit() const { return unit_of(tile.instruction); }
  [[nodiscard]] int teams() const { return grid.front()->teams; }
  [[nodiscard]] MatrixStore store() const { return {epilogue, total, tile, product->reduction->kind}; }
  /// The operand of a matrix instruction that runs along the rows, or the columns.
  [[nodiscard]] const StagedOperand& factor(MatrixAxis axis) const;
};

/// Fails unless the statement is a nest of parallel loops with constant counts, and gives them. `product` is inside.
std::vector<const TileLoop*> find_grid(const TileStatement& statement, const TileOp& product);
/// Unless `holds`, fails with `schedule`: the product has an instruction, but this fault.
void require_of_product(const TileOp& product, bool holds, std::string_view fault, std::string hint);

/// Fails with `schedule` if the statement has another form, and with `unsupported` if the chip lacks the instruction.
MatrixLaunch recognise_launch(const TileStatement& statement, const GpuDescription& gpu);

}  // namespace tw
