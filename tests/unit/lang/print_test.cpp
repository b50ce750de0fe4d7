// What no source text reaches; expressions.txt covers the rest.

#include "expr/print.h"

#include <gtest/gtest.h>

namespace tw {
namespace {

TEST(Print, WritesLaneOperationsAsCalls) {
  const Var i = make_var("i");
  const Var mask = make_var("mask", ScalarType::Bool, {}, 8);
  const Buffer tensor = make_buffer({.name = "A", .shape = {index_constant(64)}});
  const Expr vector =
      make_expr({.op = Op::Read, .type = ScalarType::F32, .lanes = 8, .operands = {i * 8, mask}, .buffer = tensor});
  EXPECT_EQ(to_string(bitcast(ScalarType::I32, vector)), "bitcast(i32, read(A, i * 8, mask))");
  EXPECT_EQ(to_string(make_expr({.op = Op::Ramp, .lanes = 4, .operands = {i, index_constant(2)}})), "ramp(i, 2, 4)");
  EXPECT_EQ(to_string(load(tensor, {checked(i, index_constant(64), 0)})), "A[checked(i, 64)]");
}

TEST(Print, BracketsANegativeBase) {
  EXPECT_EQ(to_string(call(Op::Pow, {index_constant(-2), index_constant(-1)})), "(-2) ** -1");
}

TEST(Print, StaysShortOnASharedGraph) {
  Expr expr = make_var("x");
  for (int level = 0; level < 1000; ++level) expr = expr * expr;
  const std::string text = to_string(expr);
  EXPECT_LT(text.size(), 20'000);
  EXPECT_NE(text.find("..."), std::string::npos);
}

}  // namespace
}  // namespace tw
