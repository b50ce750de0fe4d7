// Runs the cases in the text files of this folder.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "expr/print.h"
#include "lang/module.h"

namespace tw {
namespace {

using testing::HasSubstr;

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

std::string read_cases(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(TILEWRIGHT_TESTS_DIR "/unit/lang/" + name).rdbuf();
  EXPECT_FALSE(text.str().empty()) << name;
  return text.str();
}

std::string marked_text(const Diagnostic& diagnostic) {
  std::string text;
  int column = 0;
  for (const char byte : diagnostic.quoted_line) {
    if ((static_cast<unsigned char>(byte) & 0xC0U) != 0x80U) ++column;
    if (column >= diagnostic.loc.column && column < diagnostic.loc.column + diagnostic.loc.length) text += byte;
  }
  return text;
}

/// Under the bad line stands "# code `marked text`: part of the error | another part". A case that is indented is the
/// body of a kernel with the parameters below.
void run_error_case(std::string source) {
  if (source.starts_with(' ')) {
    source = "kernel f(X: f32[N], A: f32[N, N], I: i32[N], F: bool[N], s: f32) -> Y {\n" + source + "\n}";
  }
  SCOPED_TRACE(source);
  const std::vector<std::string> halves = split(source, "\n# ");
  ASSERT_EQ(halves.size(), 2);
  const std::string expected = split(halves[1], "\n")[0];
  const size_t end_of_place = expected.find("`: ");
  try {
    const Module module = parse_module({"case.tw", source});
    check_kernel(module, module.find_kernel());
    ADD_FAILURE() << "no error";
  } catch (const Error& error) {
    const Diagnostic& found = error.diagnostic();
    EXPECT_EQ(std::string(name_of(found.code)) + " `" + marked_text(found), expected.substr(0, end_of_place))
        << error.what();
    EXPECT_EQ(found.loc.line, split(halves[0], "\n").size());
    for (const std::string& part : split(expected.substr(end_of_place + 3), " | ")) {
      EXPECT_THAT(error.what(), HasSubstr(part));
    }
  }
}

TEST(Text, Errors) {
  for (const std::string code : {"syntax", "name", "type", "shape"}) {
    for (const std::string& source : split(read_cases("errors/" + code + ".txt"), "\n\n")) run_error_case(source);
  }
}

std::string elaborated(const std::string& expression) {
  const std::string source = R"(
    fn twice(x) = 2 * x
    fn same(x) = x
    fn dot(P, Q) = sum[k](P[k] * Q[k])
    kernel f(X: f32[N], A: f32[M, N], B: bool, I8: i8, I32: i32, I64: i64, U8: u8, U32: u32, U64: u64,
             F16: f16, BF16: bf16, F32: f32, F64: f64) -> Y {
      Y[i < N] = )" + expression +
                             "\n}";
  try {
    const Module module = parse_module({"case.tw", source});
    const Expr value = std::get<Definition>(elaborate(module, module.find_kernel(), {}).body[0].node).value;
    return std::string(name_of(value.type())) + ": " + to_string(value);
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Text, Expressions) {
  for (const std::string& line : split(read_cases("expressions.txt"), "\n")) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::vector<std::string> sides = split(line, " => ");
    EXPECT_EQ(elaborated(sides[0]), sides.at(1)) << sides[0];
  }
}

}  // namespace
}  // namespace tw
