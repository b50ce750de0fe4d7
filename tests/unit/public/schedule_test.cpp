#include <gmock/gmock.h>
#include <tilewright/schedule.h>

#include <array>
#include <sstream>

#include "../helpers.h"
#include "compile/kernel.h"

namespace {

using testing::HasSubstr;
using tilewright::Schedule;

std::shared_ptr<const tw::Specialization> compile_matmul(const Schedule& schedule) {
  const tw::Kernel kernel(
      {"matmul.tw", "kernel matmul(A: f32[M, K], B: f32[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }"},
      {.schedule = tw::SourceFile{"<schedule>", schedule.text()}});
  return kernel.specialize({.sizes = {{"M", 3}, {"K", 2}, {"N", 3}}});
}

TEST(ChainedSchedule, WritesTheManualsExample) {
  const std::string text = tilewright::Schedule()
                               .tile({"C.i", "C.j"}, {32, 64}, {"y", "x"})
                               .parallel({"y", "x"})
                               .cache_read("C.B", "Packed", {.layout = {"j/16", "k", "j%16"}})
                               .vectorize("C.j", 8)
                               .text();
  EXPECT_EQ(text,
            "tile C.i C.j by 32 64 as y x\nparallel y x\ncache_read C.B as Packed layout j/16 k j%16\n"
            "vectorize C.j by 8\n");
  EXPECT_NO_THROW(compile_matmul(Schedule(text)));
}

// tests/python/test_chained_schedules.py checks that this file holds every step that the compiler knows.
TEST(ChainedSchedule, WritesEveryStep) {
  Schedule schedule;
  schedule.choose("lanes", {4, 8, 16})
      .choose("unit", {"threads", "warps"}, "warps")
      .choose_dividing("rows", "C.i", 32)
      .choose_dividing("part", "$rows")
      .split("C.i", "$rows", "io")
      .split({"A.i", "B.i"}, "$part", "both")
      .tile({"C.i", "C.j"}, {32, "$lanes"}, {"y", "x"})
      .reorder({"y", "C.k", "C.j"})
      .fuse(std::vector<std::string>{"C.i", "C.j"}, std::string("ij"))
      .unfuse(std::string_view("C.ij"), size_t{4}, "outer")
      .skew("i", "t", 2)
      .distribute("t")
      .parallel({"y", "x"})
      .vectorize("C.j", 8)
      .unroll("C.i", 6)
      .polyhedral("t")
      .polyhedral("i",
                  {.to = "Y", .cache = 4096, .threads = 2, .blocks = 4, .tiles = {{64, 32}, {8}}, .budget = 100000})
      .compute_at("Blur", "y")
      .compute_inline("Blur")
      .cache_read("C.A", "Plain")
      .cache_read("C.B", "Packed", {.type = "f16", .align = 16, .layout = {"j/16", "k", "j%16"}})
      .cache_read("Y.X", "Tile", {.at = "y"})
      .cache_write("C", "Store")
      .keep("Top.X", "Kept")
      .arrange("Score", {"j", "i"})
      .overlay("Y.E")
      .factor("C.k", 64, "Parts")
      .online("O.j", 64, "keys")
      .pair("C.k")
      .prefetch("C.B", "k", 0)
      .stream("C")
      .bind({"y", "x"}, "$unit")
      .spread("C.j", 128)
      .atomic("Y_update")
      .privatize("Y_update", "Merge")
      .elect("Y_update", "Last")
      .interleave("Y.k", 32, "lane")
      .batch({"i", "j"}, 256, "blocks")
      .instruction("C", "16x8x16")
      .pipeline("depth", 3)
      .group("y", 8)
      .persist("y")
      .persist("y", 2);
  std::ostringstream expected;
  expected << std::ifstream(TILEWRIGHT_TESTS_DIR "/unit/public/every_step.schedule").rdbuf();
  EXPECT_EQ(schedule.text(), expected.str());
}

TEST(ChainedSchedule, CompilesAndRuns) {
  const Schedule schedule = Schedule("choose lanes from 2 4  # no newline follows")
                                .split("C.i", 2, "rows")
                                .parallel("rows")
                                .cache_read("C.B", "Packed", {.layout = {"j/$lanes", "k", "j%$lanes"}})
                                .vectorize("C.j", "$lanes");
  std::array<float, 6> a = {1, 2, 3, 4, 5, 6};
  std::array<float, 6> b = {1, 0, 2, 0, 1, 10};
  std::array<float, 9> c{};
  compile_matmul(schedule)->run(
      std::array{reinterpret_cast<std::byte*>(&a), reinterpret_cast<std::byte*>(&b), reinterpret_cast<std::byte*>(&c)});
  EXPECT_EQ(c, (std::array<float, 9>{1, 2, 22, 3, 4, 46, 5, 6, 70}));
}

TEST(ChainedSchedule, AnErrorShowsItsStep) {
  const auto schedule = Schedule().unroll("C.i", 2).vectorize("C.j", 3).unroll("C.k", 2);
  EXPECT_THAT(render(tw::failure_of([&] { return compile_matmul(schedule); })), HasSubstr("2 | vectorize C.j by 3"));
}

TEST(ChainedSchedule, ANameCannotAddOrHideAnything) {
  using namespace std::string_view_literals;
  for (const std::string_view name : {"a\nstream C"sv, "a\rstream C"sv, "a#"sv, "a b"sv, "a\0"sv, ""sv, R"("a")"sv}) {
    const auto schedule = Schedule().split("C.i", 2, name);
    EXPECT_EQ(schedule.text().find_first_of("\r\n#"), schedule.text().size() - 1);
    const tw::Diagnostic refusal = tw::failure_of([&] { return compile_matmul(schedule); });
    EXPECT_THAT(render(refusal), HasSubstr("1:19: error[schedule]: this is not one plain word"));
  }
}

}  // namespace
