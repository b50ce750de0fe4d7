#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <tilewright/graph.h>

#include <array>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "failure.h"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using tilewright::Graph;
using tilewright::Transfers;
using tilewright::View;

template <typename Container>
constexpr bool kCanBind = requires(Graph graph) { graph.bind("x", std::declval<Container>()); };
static_assert(kCanBind<std::vector<float>&> && kCanBind<std::span<float>> && kCanBind<tilewright::Array>);
static_assert(!kCanBind<std::vector<float>> && !kCanBind<const std::vector<float>>);

tilewright::Kernel shift() {
  return tilewright::compile("kernel shift(U: f32[N], by: f32) -> V { V[i < N] = U[N - 1 - i] + by }");
}

std::vector<float> floats_in(const tilewright::Array& array) {
  return {array.elements<float>().begin(), array.elements<float>().end()};
}

TEST(Graph, RunsTheManualsExample) {
  const tilewright::Kernel step = shift();
  const tilewright::Kernel total = tilewright::compile("kernel total(U: f32[N]) -> S { S = sum[i](U[i]) }");
  std::vector<float> u = {1, 2, 3};

  tilewright::Graph graph("opencl");
  graph.bind("u", u);
  graph.bind("rate", 0.25);
  graph.repeat(1000, {{"u", "v"}}, [&] { graph.task(step, {"u", "rate"}, {"v"}); });
  graph.task(total, {"u"}, {"heat"}, {.target = "cpu"});
  graph.run();
  const tilewright::Array heat = graph.read("heat");

  EXPECT_THAT(floats_in(heat), ElementsAre(756));
}

TEST(Graph, UploadsOnlyWhatChanged) {
  const tilewright::Kernel step = shift();
  std::vector<float> u = {1, 2, 3};

  Graph graph("opencl");
  graph.bind("u", u);
  graph.bind("by", 0.5);
  graph.repeat(1001, {{"u", "v"}}, [&] { graph.task(step, {"u", "by"}, {"v"}); });
  graph.run();

  EXPECT_THAT(u, ElementsAre(503.5, 502.5, 501.5));
  EXPECT_EQ(graph.transfers(), (Transfers{1, 1, 12, 12}));
  graph.bind("by", 0);
  graph.run();
  EXPECT_EQ(graph.transfers().uploads, 1);
  u[0] = 0;
  graph.run();
  EXPECT_THAT(u, ElementsAre(503.5, 502.5, 0));
  EXPECT_EQ(graph.transfers().uploads, 2);
}

TEST(Graph, KeepsStateAndReadsResults) {
  const tilewright::Kernel split = tilewright::compile(
      "kernel split(X: f32[N], W: f32[N], R: size) -> (Y, Z) { Y[i] = X[i] * W[i]; Z[i < R] = X[i] }");
  const std::array<float, 4> weights = {2, 0, 3, 0};
  Graph graph;
  graph.keep("x", std::vector<float>{1, 2});
  graph.constant("w", View(weights.data(), {2}, {2}));
  graph.bind("turns", 2);
  graph.repeat("turns", [&] {
    graph.task(split, {"x", "w"}, {"x", "head"}, {.target = {"interp", "cpu"}, .name = "both", .sizes = {{"R", 1}}});
  });
  graph.task(shift(), {"head", 0}, {"last"}, {.target = "interp"});
  graph.keep("head");
  graph.warm_up();
  EXPECT_THAT(floats_in(graph.read("x")), ElementsAre(1, 2));

  const tilewright::Profile profile = graph.profile();
  EXPECT_THAT(floats_in(graph.read("x")), ElementsAre(4, 18));
  EXPECT_THAT(floats_in(graph.read("head")), ElementsAre(2));
  EXPECT_THAT(floats_in(graph.read("last")), ElementsAre(2));
  EXPECT_EQ(profile.rows.at(1).name, "both");
  EXPECT_EQ(profile.rows.at(1).count, 2);
  EXPECT_THAT(profile.table, HasSubstr("0 uploads and 0 downloads"));
  EXPECT_THAT(profile.trace, HasSubstr(R"("name":"both")"));
  EXPECT_THAT(graph.plan(), HasSubstr("tried interp"));
  EXPECT_THAT(graph.dot(), HasSubstr("shift on interp"));
}

TEST(Graph, HoldsTheResultsOfCallsThatAreBoundToIt) {
  const tilewright::Kernel step = shift();
  const std::vector<float> x = {1, 2, 3};
  Graph graph;
  graph.bind("a", step({x, 10})[0]);
  graph.constant("b", step({x, 20})[0]);
  graph.task(step, {"a", 0}, {"c"});
  graph.task(step, {"b", 0}, {"d"});
  const std::vector<tilewright::Array> would_reuse_them = {step({x, 0})[0], step({x, 0})[0]};
  graph.run();
  EXPECT_THAT(floats_in(graph.read("c")), ElementsAre(11, 12, 13));
  EXPECT_THAT(floats_in(graph.read("d")), ElementsAre(21, 22, 23));
}

TEST(Graph, TellsMistakesAndStaysUsable) {
  const tilewright::Kernel step = shift();
  const std::vector<float> fixed = {1, 2};
  std::vector<float> out(2);
  Graph graph;
  graph.bind("a", fixed);
  graph.bind("b", fixed);

  EXPECT_THAT([] { Graph missing("opencl:99"); }, fails_with("device", "opencl:99"));
  EXPECT_THAT([&] { graph.task(step, {"c", 1}, {"b"}); }, fails_with("name", "task 'shift' reads 'c'"));
  EXPECT_THAT([&] { graph.repeat(1.5, [] {}); }, fails_with("type", "must be an integer"));
  EXPECT_THAT([&] { graph.repeat(2, {{"a", "c"}}, [] {}); }, fails_with("name", "swaps 'c'"));
  const auto throws_half_way = [&] {
    graph.task(step, {"a", 1}, {"c"});
    throw std::logic_error("the caller's own");
  };
  EXPECT_THROW(graph.repeat(2, throws_half_way), std::logic_error);
  EXPECT_THAT([&] { static_cast<void>(graph.read("c")); }, fails_with("name", "not bound"));

  graph.task(step, {"a", 1}, {"b"});
  EXPECT_THAT([&] { graph.run(); }, fails_with("type", "task 'shift': 'b' is written, but its array is read-only"));
  graph.bind("b", out);
  graph.run();
  EXPECT_THAT(out, ElementsAre(3, 2));
}

}  // namespace
