#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "call.h"
#include "expr/traverse.h"

namespace tw {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string kernel_of(const std::string& body) {
  return "kernel f(X: f32[N], I: i64[N], U: u8[N], T: f32[256]) -> Y { " + body + " }";
}

/// "proven", "checked", or the error, for N = 10.
std::string outcome(const std::string& body) {
  bool is_checked = false;
  std::string error = error_of([&] { is_checked = !specialized(kernel_of(body), {{"N", 10}}).checks.empty(); });
  if (error != "no error") return error;
  return is_checked ? "checked" : "proven";
}

TEST(Bounds, ProvesAffineSubscriptsUnderTheirGuards) {
  for (const std::string body : {
           "Y[i < N] = X[N - 1 - i] + T[U[i]] + X[I[i] % N] + X[clamp(I[i], 0, 9)]",
           "Y[i < N] = X[i - 1] if i > 0 else 0",
           "Y[i < N] = 0 if not i + 1 < N else X[i + 1]",
           "Y[i < N] = i == 0 or X[i - 1] > 0",
           "Y[i < N] = X[i] > 0 and i != 9 and X[i + 1] > 0",
           "Y[i < N] = X[i + 1] if (i < 9) & (X[i] > 0) else 0",
           "Y[i < N] = sum[k <= i](X[i - k])",
           "Y[i < N] = X[i + 1 - i % 2] + X[i // 2 * 2 - i + 1] + X[abs(i - 9)] + X[-(i // -2)]",
           "Y[i < N] = X[i + 1 if i < 9 else 0] + X[i - (i > 0)] + X[(i >> 1) << 1] + X[i - (i & 3)]",
           "Y[i < 20] = X[i32(i) - 10] if i >= 10 else 0",
           "Y = sum[k < I[0]](X[k] if k < N else 0)",
           "Y[i] = X[i]; for i < N { if i == 9 { Y[0] = 0 } else { Y[i + 1] = 1 } }",
           "Y[i < 0] = X[99] + X[I[77]]",
           "Y[i < N] = sum[i < k <= i](X[k + 50])",
       }) {
    EXPECT_EQ(outcome(body), "proven") << body;
  }
}

TEST(Bounds, RefusesWithTheFirstFailingIndex) {
  const std::string prefix = "bounds: 'X' is accessed out of range";
  const std::string suffix = ", but dimension 0 has extent 10";
  EXPECT_EQ(outcome("Y = X[-1]"), prefix + ": the subscript is -1" + suffix);
  EXPECT_EQ(outcome("Y[i < N] = X[i + 3] if i != 7 else 0"), prefix + " at i = 8: the subscript is 11" + suffix);
  EXPECT_EQ(outcome("Y[i < N] = sum[j <= i](X[i + j])"), prefix + " at i = 5, j = 5: the subscript is 10" + suffix);
  for (const std::string body : {
           "Y[i < N] = X[i + 1] if X[i] < 3 else 0",
           "Y[i < N] = X[i + 1] if i < 9 or X[i] < 3 else 0",
           "Y[i < N] = X[i + 1] if i > 5 or i * i == 4 else 0",
           "Y[i < N] = sum[k < I[i]](X[i + 1])",
           "Y[i] = X[i]; for i < N { if i < 9 { Y[0] = 0 } else { Y[i + 1] = 1 } }",
           "Y[i < N] = X[I[i + 1]]",
       }) {
    EXPECT_THAT(outcome(body), StartsWith("bounds")) << body;
  }
}

TEST(Bounds, PointsAtTheAccessThatFails) {
  const std::string source = kernel_of("Y[i < N] = ((X[i + 1] if i < 9 else 0) +\n  X[i + 1])");
  const Diagnostic failure = failure_of([&] { specialized(source, {{"N", 10}}); }).value();
  EXPECT_EQ(failure.loc.line, 2);
  EXPECT_THAT(failure.hint, HasSubstr("0 <= i + 1 < 10"));
}

TEST(Bounds, LeavesTheUndecidableToRunTime) {
  for (const std::string body : {
           "Y[i] = X[I[i]]",
           "Y[i] = X[U[i]]",
           "Y = sum[k < I[0]](X[k])",
           "Y = sum[k < U[0], j < k](X[j])",
           "Y[i < N] = X[i * i]",
           "Y[i < N] = X[i + 1] if i * i < 81 else 0",
           "Y[i < N] = sum[k < i * i % 7](X[k + i])",
           "Y[i < N] = X[i * 0x4000000000000000 * 4]",
           "Y[i < N] = X[i + 1] if i * 0x4000000000000000 <= 0 else 0",
           "Y[i < 300] = T[i8(i)]",
           "Y = X[argmax[k](T[k])]",
       }) {
    EXPECT_EQ(outcome(body), "checked") << body;
  }
}

TEST(Bounds, KeepsAnUpdateEqualToTheLoadOfItsTarget) {
  for (const std::string update : {"Y[I[u]] += 1", "Y[I[u]] = Y[I[u]] + 1", "Y[argmax[k](T[k])] += 1"}) {
    const Program program = specialized(kernel_of("Y[i] = X[i]; for u < N { " + update + " }"), {{"N", 10}});
    const auto& write = std::get<Update>(std::get<ForStatement>(program.body.at(1).node).body.at(0).node);
    EXPECT_EQ(program.checks.size(), 1);
    EXPECT_EQ(write.target[0].op(), Op::Checked);
    EXPECT_TRUE(write.target == write.value[0]) << update;
  }
}

/// `depth` levels, each of which uses the one below under two guards.
Program shared_under_guards(int depth, int64_t guarded_below) {
  const Buffer input = make_buffer({.name = "X", .role = BufferRole::Input, .shape = {index_constant(10)}});
  const Buffer result = make_buffer({.name = "Y", .role = BufferRole::Result, .shape = {index_constant(10)}});
  const Var i = make_var("i");
  Expr value = load(input, {i + 1});
  for (int level = 0; level < depth; ++level) {
    value = select(less(i, index_constant(level % 8)), value + value, call(Op::Max, {value, value + 1}));
  }
  value = select(less(i, index_constant(guarded_below)), value, real_constant(ScalarType::F32, 0));
  const Program program{.parameters = {input}, .results = {result}, .body = {{Definition{result, {i}, value}}}};
  return specialize(program, {std::nullopt}, {});
}

TEST(Bounds, HandlesGraphsWhoseTreesAreExponential) {
  EXPECT_THAT(error_of([] { shared_under_guards(60, 10); }), HasSubstr("at i = 9"));
  const Program program = shared_under_guards(60, 9);
  EXPECT_TRUE(program.checks.empty());
  Call call(program);
  call.run();
  EXPECT_EQ(call.get("Y", 8), 60);
  EXPECT_EQ(call.verdict(), "no error");
}

class RandomAffine {
 public:
  explicit RandomAffine(unsigned seed) : random_(seed) {}

  std::string value(int depth) {
    if (depth == 0) return pick({"i", "j", "i", "j", "1", "3", "(-2)"});
    const std::string a = value(depth - 1);
    switch (random_() % 5) {
      case 0: return fmt::format("({} {} {})", a, pick({"*", "//", "%"}), pick({"2", "3", "-2", "0"}));
      case 1: return fmt::format("{}({}, {})", pick({"min", "max"}), a, value(depth - 1));
      case 2: return fmt::format("({} if {} else abs({}))", a, condition(0), value(depth - 1));
      default: return fmt::format("({} {} {})", a, pick({"+", "-"}), value(depth - 1));
    }
  }

  std::string condition(int depth) {
    if (depth == 0) return fmt::format("{} {} {}", value(0), pick({"<", "<=", "==", "!=", ">"}), value(0));
    return fmt::format("{}({}) {} ({})", pick({"", "not "}), condition(depth - 1), pick({"and", "or", "^"}),
                       condition(depth - 1));
  }

 private:
  std::string pick(std::initializer_list<const char*> choices) { return choices.begin()[random_() % choices.size()]; }

  std::mt19937 random_;
};

TEST(Bounds, AgreesWithTryingEveryIndex) {
  int refusals = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    RandomAffine random(seed);
    const std::string subscript = random.value(2);
    const std::string guard = random.condition(1);
    const auto sum_of = [&](const std::string& term) {
      return fmt::format("Y = sum[i < 7, i - 3 <= j < 6]({} if {} else 0)", term, guard);
    };
    Call count(kernel_of(sum_of("i32(not 0 <= " + subscript + " < N)")), {{"N", 10}});
    count.run();
    const bool strays = count.get("Y", 0) > 0;
    refusals += strays ? 1 : 0;
    const std::string body = sum_of("X[" + subscript + "]");
    EXPECT_THAT(outcome(body), StartsWith(strays ? "bounds" : "proven")) << body;
  }
  EXPECT_GT(refusals, 40);
  EXPECT_LT(refusals, 160);
}

TEST(Bounds, ChecksAtRunTimeWhenTheProofIsTooHard) {
  std::string subscript = "i + j";
  for (int k = 0; k < 12; ++k) subscript = fmt::format("abs({} - (i * {} + j) % {})", subscript, 2 * k + 3, 7 * k + 11);
  EXPECT_EQ(outcome("Y[i < 1000, j < 1000] = X[" + subscript + "]"), "checked");
}

}  // namespace
}  // namespace tw
