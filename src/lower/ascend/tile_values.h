#pragma once

#include <memory>
#include <unordered_map>

#include "expr/traverse.h"
#include "lower/ascend/scalar_code.h"
#include "lower/ascend/tile_shape.h"

namespace tw::ascend {

/// Computes expressions of a row's and a column's index for a whole tile at once, each into a buffer in UB. A node goes
/// to the vector unit if that has it or can compose it, and else to the scalar unit. What is the same along a row or
/// a column is computed once, in a line.
///
/// A guard is a condition on indices, outside which a value is junk and must not be read by the scalar unit. The values
/// that it remembers belong to the block that it was made in.
class TileValues {
 public:
  TileValues(CoreBuilder& builder, const Span& rows, const Span& columns, int64_t granule);

  [[nodiscard]] CoreBuilder& builder() const { return builder_; }
  [[nodiscard]] const TileShape& shape() const { return shape_; }
  /// Has an element for each row.
  TileValues& row_line();

  Buffer allocate(std::string name, ScalarType type) {
    return builder_.allocate(std::move(name), type, shape_.elements());
  }
  Buffer evaluate(const Expr& expr, const Expr& guard = bool_constant(true));
  /// An expression for the elements of a buffer of this shape, which the lines and their tile all understand.
  Expr hold(const Buffer& tile, const Expr& guard = bool_constant(true), SourceLoc loc = {});

  /// The offset of a Load, with what it reads held in UB.
  Expr offset_of(const Expr& access, const Expr& guard);
  /// The value at one place of an expression that reads only what is held. It goes in an open piece.
  Expr scalar_at(const Expr& expr, const Expr& row, const Expr& column);
  /// One piece, with a loop over the places where the guard holds.
  void each_element(const Expr& guard, const std::function<void(const Expr& row, const Expr& column)>& body);

 private:
  struct Held {
    Buffer tile;
    TileShape shape;
  };
  using HeldTiles = std::unordered_map<Buffer, Held>;

  TileValues(TileValues& tile, const Span& along);

  TileValues& owner_of(const Expr& expr, const Expr& guard);
  Expr operand(const Expr& expr, const Expr& guard);
  Expr with_held_operands(const Expr& node, const Expr& guard);
  Expr for_scalar_unit(const Expr& expr, const Expr& guard);

  Buffer compute(const Expr& node, const Expr& guard);
  Buffer spread(TileValues& line, const Expr& expr, const Expr& guard);
  Buffer choose(const Expr& node, const Expr& guard);
  Buffer pad(const Buffer& tile, const ColumnBounds& bounds, const Expr& constant);
  Buffer by_instruction(const Expr& node, const Expr& guard);
  Buffer convert(const Expr& node, const Expr& guard);
  Buffer by_formula(const Expr& node, const Expr& guard);
  Buffer by_scalar_unit(const Expr& held, const Expr& guard);
  Buffer issue(const std::string& name, ScalarType type, ScalarType lane_type, const std::vector<Buffer>& sources,
               const Expr& scalar = {});
  [[nodiscard]] bool has_aligned_rows(ScalarType type) const { return shape_.pitch % block_of(type) == 0; }

  CoreBuilder& builder_;
  TileShape shape_;
  int64_t granule_;
  bool is_line_ = false;
  std::shared_ptr<HeldTiles> held_;
  std::unique_ptr<TileValues> row_line_;
  std::unique_ptr<TileValues> column_line_;
  ExprMap<Buffer> known_;
};

/// Whether TileValues can compute it: it has no reduction, and only conditions on indices keep it inside its tensors.
bool suits_tiles(const Expr& expr);

/// What the columns of a tile must be a multiple of for every type in these expressions to fill whole blocks.
int64_t granule_of(const std::vector<Expr>& expressions);

}  // namespace tw::ascend
