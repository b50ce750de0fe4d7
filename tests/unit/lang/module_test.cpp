#include "lang/module.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "expr/print.h"
#include "lang/source_limits.h"

namespace tw {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

Program program_of(const std::string& source, const TypeArguments& types = {}) {
  const Module module = parse_module({"k.tw", source});
  check_kernel(module, module.find_kernel());
  return elaborate(module, module.find_kernel(), types);
}

template <typename Action>
std::string error_from(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string error_of(const std::string& source, const TypeArguments& types = {}) {
  return error_from([&] { program_of(source, types); });
}

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  for (size_t done = 0; done < count; ++done) result += text;
  return result;
}

std::string in_kernel(const std::string& body) { return "kernel f(x: f32, b: bool) -> Y { Y = x; " + body + " }"; }

TEST(Module, DescribesItsKernels) {
  const Module module = parse_module({"k.tw", R"(
    kernel first<T>(inout A: T[M, N], R: size = 2, alpha: f64, S: size) -> (Y, Z) { Y = 1; Z = 2 }
    kernel second() -> Y { Y = 1 })"});
  EXPECT_THAT(module.kernel_names(), ElementsAre("first", "second"));
  const KernelSignature& kernel = module.find_kernel("first");
  EXPECT_THAT(kernel.type_parameters, ElementsAre("T"));
  EXPECT_THAT(kernel.results, ElementsAre("Y", "Z"));
  using testing::_;
  using testing::FieldsAre;
  EXPECT_THAT(kernel.parameters, ElementsAre(FieldsAre("A", 2, true, std::nullopt, "T", FieldsAre(2, 27, 1)),
                                             FieldsAre("alpha", 0, false, ScalarType::F64, "", _)));
  EXPECT_THAT(kernel.sizes, ElementsAre(FieldsAre("R", 2, _), FieldsAre("S", std::nullopt, _)));
  EXPECT_THAT(error_from([&] { return module.find_kernel(); }), HasSubstr("2 kernels: 'first' and 'second'"));
  EXPECT_THAT(error_from([&] { return module.find_kernel("frist"); }), HasSubstr("did you mean 'first'?"));
  EXPECT_THAT(error_of("# empty"), HasSubstr("error[name]: the source holds no kernel"));
}

TEST(Module, ChecksTypesOnceTheyAreKnown) {
  const std::string source = "kernel f<T, I>(A: T[N], J: I[N]) -> Y { Y[i] = T(A[J[i]] & 1) }";
  const Program program = program_of(source, {{"T", ScalarType::U16}, {"I", ScalarType::I8}});
  EXPECT_EQ(program.results[0]->type, ScalarType::U16);
  EXPECT_THAT(error_of(source, {{"T", ScalarType::F32}, {"I", ScalarType::I8}}), HasSubstr("'&' needs integers"));
  EXPECT_THAT(error_of(source, {{"T", ScalarType::I8}}), HasSubstr("nothing gives the type parameter 'I'"));
  EXPECT_THAT(error_of(source, {{"U", ScalarType::I8}}), HasSubstr("no type parameter 'U'"));
}

TEST(Module, RendersAnErrorWithItsLine) {
  EXPECT_EQ(error_of("kernel f(größe: f32[N]) -> Y {\r\n  Y[i] = größe[i] + Größe[i]\r\n}"),
            "k.tw:2:21: error[name]: unknown name 'Größe'\n"
            "  2 |   Y[i] = größe[i] + Größe[i]\n"
            "    |                     ^~~~~\n"
            "  hint: did you mean 'größe'?");
}

TEST(Elaborate, StoresOnlyResultsAndInoutsAsHalves) {
  const Program program = program_of(R"(kernel f(inout A: f16[N]) -> Y {
    H[i] = A[i] * 2
    var s = H[0]
    Y = s
    A[0] += s
  })");
  EXPECT_EQ(std::get<Definition>(program.body[0].node).tensor->type, ScalarType::F32);
  EXPECT_EQ(std::get<Definition>(program.body[1].node).tensor->type, ScalarType::F32);
  EXPECT_EQ(std::get<Definition>(program.body[1].node).tensor->role, BufferRole::Local);
  EXPECT_EQ(program.results[0]->type, ScalarType::F16);
  const auto& update = std::get<Update>(program.body[3].node);
  EXPECT_EQ(to_string(update.value), "f16(f32(A[0]) + s)");
  EXPECT_EQ(update.value[0][0][0].node(), update.target.node());
  EXPECT_THAT(update.target->loc, testing::FieldsAre(5, 5, 4));
}

TEST(Elaborate, NestsLoopsAndBranches) {
  const Program program = program_of(R"(kernel f(inout A: f64[N])
  {
    for i < N, i < j <= N {
      if j == 0 { A[i] = 0.1 } else if j == 1 { }
      else { A[i] = j }
    }
  })");
  const auto& outer = std::get<ForStatement>(program.body.at(0).node);
  const auto& inner = std::get<ForStatement>(outer.body.at(0).node);
  EXPECT_EQ(inner.begin, outer.index + 1);
  EXPECT_EQ(inner.end, program.sizes.at(0).var + 1);
  const auto& first = std::get<IfStatement>(inner.body.at(0).node);
  EXPECT_EQ(std::get<Update>(first.then_body.at(0).node).value, real_constant(ScalarType::F64, 0.1));
  const auto& second = std::get<IfStatement>(first.else_body.at(0).node);
  EXPECT_EQ(to_string(std::get<Update>(second.else_body.at(0).node).value), "f64(j)");
}

TEST(Elaborate, AsksOnlyDifferentExtentsToAgree) {
  const Program program = program_of("kernel f(A: f32[M, N], B: f32[M]) -> Y { Y[i] = B[i] + A[i, i] * A[0, i] }");
  EXPECT_EQ(to_string(program.results[0]->shape[0]), "M");
  ASSERT_EQ(program.agreements.size(), 1);
  const ExtentAgreement& agreement = program.agreements[0];
  EXPECT_EQ(agreement.index_name, "i");
  EXPECT_EQ(agreement.first.tensor->name, "B");
  EXPECT_EQ(agreement.second.tensor->name, "A");
  EXPECT_EQ(agreement.second.position, 1);
}

TEST(Elaborate, GivesEachInlinedReductionItsOwnIndex) {
  const Program program = program_of("fn g(x) = sum[k < 2](x)\nkernel f() -> Y { Y = g(g(1)) }");
  const Expr& value = std::get<Definition>(program.body[0].node).value;
  EXPECT_NE(value[0], value[3][0]);
}

TEST(Files, OrdinaryOnesWork) {
  for (const std::string newline : {"\n", "\r\n", "\r"}) {
    const std::string head = fmt::format("\uFEFF# é{0}kernel f() -> Y {{{0}\tY\u00A0= ", newline);
    EXPECT_EQ(program_of(fmt::format("{}1{}}} # no final newline", head, newline)).body.size(), 1);
    EXPECT_THAT(error_of(head + "z }"), StartsWith("k.tw:3:6: error[name]"));
  }
  const Program program =
      program_of("kernel f(e\u0301: f32, योग: f32, exp: f32, float: f32) -> 结果 { 结果 = exp(exp) }");
  EXPECT_EQ(program.parameters[1]->name, "योग");
}

TEST(Files, OtherEncodingsAreNamed) {
  EXPECT_THAT(error_of("\n# caf\xE9 x"), StartsWith("k.tw:2:6: error[syntax]: the byte 0xE9 is not valid UTF-8\n"
                                                    "  2 | # caf\uFFFD\n"));
  for (const std::string bad : {"\x80", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x88"}) {
    EXPECT_THAT(error_of("x" + bad), HasSubstr("not valid UTF-8"));
  }
  EXPECT_THAT(error_of("\xFF\xFEk\0e\0"s), HasSubstr("UTF-16"));
  EXPECT_THAT(error_of("k\0e\0r\0"s), HasSubstr("UTF-16"));
  EXPECT_THAT(error_of("kernel\0"s), HasSubstr("NUL"));
}

TEST(Files, EveryPrefixOfAKernelIsRefusedCleanly) {
  const std::string source =
      "fn g(x) = -x ** 2.5e-1\nkernel f<T>(inout A: T[N + 1], N: size = 0x1) -> (Y) {\n"
      "Y[i] = sum[0 <= k < i](g(A[i])) if not i > 0 else 1; for é < N { if true { var s = 1 } else { } } }";
  EXPECT_EQ(error_of(source, {{"T", ScalarType::F32}}), "no error");
  for (size_t length = 0; length < source.size(); ++length) {
    EXPECT_THAT(error_of(source.substr(0, length)), testing::ContainsRegex("error.(syntax|name)")) << length;
  }
}

/// `count` functions, each of which is `body` with `@` standing for the one before.
std::string function_chain(size_t count, std::string_view body) {
  std::string source = "fn g0(x) = x + 1\n";
  for (size_t number = 1; number <= count; ++number) {
    source += "fn g" + std::to_string(number) + "(x) = ";
    for (const char letter : body) source += letter == '@' ? "g" + std::to_string(number - 1) : std::string(1, letter);
    source += '\n';
  }
  return source + in_kernel("Y = g" + std::to_string(count) + "(x)");
}

std::string with_parameters(size_t count) {
  std::string source = "kernel f(";
  for (size_t number = 0; number < count; ++number) source += "A" + std::to_string(number) + ": f32[N], ";
  return source + ") -> Y { Y = 1 }";
}

TEST(Limits, AdmitWhatTheyState) {
  const size_t brackets = lang::kMaxBracketDepth - 1;
  const size_t blocks = lang::kMaxStatementDepth;
  for (const std::string& source : {
           in_kernel("Y = x" + repeated(" + x", lang::kMaxExpressionDepth - 1)),
           in_kernel("Y = " + repeated("x if b else ", 2000) + "x"),
           in_kernel("Y = " + repeated("x + x * exp(", brackets) + "x" + repeated(")", brackets)),
           in_kernel(repeated("if b { ", blocks) + "Y = " + repeated("-", lang::kMaxOperandNesting - 1) + "x" +
                     repeated("}", blocks)),
           in_kernel(repeated("Y += x\n", lang::kMaxStatements - 1)),
           function_chain(lang::kMaxOperandNesting - 3, "@(x)"),
           with_parameters(lang::kMaxParameters),
       }) {
    EXPECT_EQ(error_of(source), "no error");
  }
}

TEST(Limits, RefuseWhatIsPastThem) {
  constexpr size_t kMany = 50'000;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {repeated(" ", lang::kMaxSourceBytes + 1), "the source has 1048577 bytes"},
      {in_kernel(repeated("a", lang::kMaxNameBytes + 1) + " = 1"), "this name has 1025 bytes"},
      {in_kernel("Y = " + repeated("(", kMany)), "brackets nest"},
      {in_kernel("Y = " + repeated("-", kMany) + "x"), "operands and calls nest"},
      {in_kernel("Y = " + repeated("not ", kMany) + "b"), "operands and calls nest"},
      {in_kernel("Y = x" + repeated(" ** x", kMany)), "operands and calls nest"},
      {in_kernel("Y = x" + repeated(" + x", kMany)), "operations deep"},
      {in_kernel("Y = x" + repeated(" < x", kMany)), "operations deep"},
      {in_kernel("Y = max(" + repeated("x, ", kMany) + ")"), "operations deep"},
      {in_kernel("Y = " + repeated("x if b else ", kMany) + "x"), "operations deep"},
      {in_kernel(repeated("if b { } else ", kMany) + "{ }"), "`else if`s nest"},
      {in_kernel("for " + repeated("i < 2, ", kMany) + "i < 2 { }"), "`else if`s nest"},
      {in_kernel(repeated("Y += x\n", lang::kMaxStatements)), "statements"},
      {in_kernel("H[" + repeated("i, ", lang::kMaxRank + 1) + "] = 0"), "33 dimensions"},
      {in_kernel("Y = sum[" + repeated("i, ", lang::kMaxRank + 1) + "](1)"), "33 indices"},
      {with_parameters(lang::kMaxParameters + 1), "parameters"},
      {function_chain(20'000, "@(x)"), "operands and calls nest"},
      {function_chain(60, "@(@(x))"), "operations deep"},
      {function_chain(60, "@(x * x)"), "more than 1000000 operations"},
      {function_chain(60, "@(1) + @(2)"), "more than 1000000 operations"},
  };
  for (const auto& [source, message] : cases) {
    EXPECT_THAT(error_of(source), testing::AllOf(HasSubstr("error[limit]"), HasSubstr(message)));
  }
}

}  // namespace
}  // namespace tw
