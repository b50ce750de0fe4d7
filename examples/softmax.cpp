// Builds a softmax along rows from C++ expressions, prints its source, and calls it.

#include <tilewright/builder.h>

#include <iomanip>
#include <iostream>
#include <vector>

using namespace tilewright;

Tensor softmax(const Tensor& x) {
  const Exprs shape = x.shape();
  const Expr k = reduce_axis(shape[1]);
  const Tensor top = compute({shape[0]}, [&](auto i) { return max(x(i, k), k); }, "Top");
  const Tensor e = compute(shape, [&](auto i, auto j) { return exp(x(i, j) - top(i)); }, "E");
  const Tensor total = compute({shape[0]}, [&](auto i) { return sum(e(i, k), k); }, "Total");
  return compute(shape, [&](auto i, auto j) { return e(i, j) / total(i); }, "Y");
}

int main() try {
  const Tensor x = placeholder({"M", "N"}, Type::F32, "X");
  const Kernel kernel = build({x}, {softmax(x)}, {.kernel = "softmax"});
  std::cout << kernel.source() << std::fixed << std::setprecision(2);

  const std::vector<float> logits = {1, 2, 3, 5, 5, 5};
  const std::vector<Array> results = kernel({View(logits, {2, 3})});
  for (const float share : results[0].elements<float>()) std::cout << share << ' ';
  std::cout << '\n';
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
