#include "lower/launch_work.h"

#include <gtest/gtest.h>

#include "expr/simplify.h"

namespace tw {
namespace {

/// A parallel loop over `rows` rows, each of which clears `columns` elements.
TileStatement clearing(const Expr& rows, const Expr& columns) {
  const Buffer matrix = make_buffer({.name = "A", .shape = {index_constant(4000), index_constant(4000)}});
  const Var row = make_var("row", ScalarType::I64, {.lowest = 0, .highest = 3999});
  const Axis column = make_axis("column", columns, AxisKind::Parallel);
  const TileOp op{
      .axes = {column}, .target = load(matrix, {row, column.index}), .value = real_constant(ScalarType::F32, 0)};
  return {TileLoop{.index = row,
                   .begin = index_constant(0),
                   .end = rows,
                   .independent = true,
                   .parallel = true,
                   .body = {.statements = {{op}}}}};
}

TEST(LaunchWork, ATriangleIsLaunchedOnlyInItsLargeTurns) {
  const Var turn = make_var("turn", ScalarType::I64, {.lowest = 0, .highest = 4000});
  const Expr pays = pays_for_launch(clearing(turn, index_constant(4000) - turn));
  const auto pays_at = [&](int64_t value) {
    return as_integer(substitute_and_simplify(pays, {{turn, index_constant(value)}}));
  };
  EXPECT_EQ(pays_at(2), 0);
  EXPECT_EQ(pays_at(2000), 1);
  EXPECT_EQ(pays_at(3999), 0);
}

TEST(LaunchWork, ALoopOfConstantWorkIsLaunchedAsItsScheduleSays) {
  EXPECT_EQ(as_integer(pays_for_launch(clearing(index_constant(2), index_constant(2)))), 1);
}

}  // namespace
}  // namespace tw
