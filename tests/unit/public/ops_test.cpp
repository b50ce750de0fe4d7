#include <gmock/gmock.h>
#include <tilewright/ops.h>

#include <vector>

#include "failure.h"

namespace {

using namespace tilewright;
using testing::ElementsAre;

TEST(Operators, ComposeIntoOneKernel) {
  const Tensor x = placeholder({1, 1, "N"});
  const Tensor filter = placeholder({1, 1, 2});
  const Tensor y = ops::max_pool(ops::relu(ops::conv(x, filter, {.pads_before = {1}})), {2}, {.strides = {2}});
  const std::vector<float> signal = {1, 4, 2, 1, 5, 9};
  const std::vector<float> difference = {-1, 1};
  const Array result = build({x, filter}, {y})({View(signal, {1, 1, 6}), View(difference, {1, 1, 2})})[0];
  EXPECT_THAT(std::vector(result.elements<float>().begin(), result.elements<float>().end()), ElementsAre(3, 0, 4));
}

TEST(Operators, TakeOneAxisOrSeveralOrAll) {
  const Tensor x = placeholder({2, 3, 4});
  const auto extents = [](const Tensor& tensor) {
    std::vector<int64_t> numbers;
    for (const Expr& extent : tensor.shape()) numbers.push_back(extent.constant().value_or(-1));
    return numbers;
  };
  EXPECT_THAT(extents(ops::sum(x, 0)), ElementsAre(3, 4));
  EXPECT_THAT(extents(ops::max(x, {1})), ElementsAre(2, 4));
  EXPECT_THAT(extents(ops::mean(x, {0, -1})), ElementsAre(3));
  EXPECT_THAT(extents(ops::sum(x, {}, true)), ElementsAre(1, 1, 1));
  EXPECT_THAT(extents(ops::transpose(x, {0, 2, 1})), ElementsAre(2, 4, 3));
}

TEST(Operators, RefuseShapesThatDoNotFit) {
  const Tensor x = placeholder({2, 3});
  EXPECT_THAT([&] { return ops::argmax(x, 2); }, fails_with("shape", "argmax is given the axis 2"));
  EXPECT_THAT([&] { return ops::matmul(x, x); }, fails_with("shape", "[2, 3] and [2, 3]"));
}

}  // namespace
