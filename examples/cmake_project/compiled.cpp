// Compiles the kernel of the file that it is given, and calls it as exported.c does.

#include <tilewright/kernel.h>

#include <iostream>
#include <vector>

int main(int count, char** arguments) try {
  const tilewright::Kernel dense = tilewright::load(count > 1 ? arguments[1] : "layers.tw");
  const std::vector<float> x = {1, 2, 3, 4, 5, 6};
  const std::vector<float> w = {1, -1, 0, -1, 1, 1};
  std::vector<float> y(4);
  dense.run({tilewright::View(x, {2, 3}), tilewright::View(w, {3, 2}), 0.5}, {tilewright::View(y, {2, 2})});
  std::cout << y[0] << ' ' << y[1] << ' ' << y[2] << ' ' << y[3] << '\n';
} catch (const tilewright::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
