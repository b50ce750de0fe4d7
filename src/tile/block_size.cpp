#include "tile/block_size.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr size_t kMostTileAxes = 3;

int64_t product_of(const std::vector<int64_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), int64_t{1}, saturating_mul);
}

}  // namespace

std::string fitting_threads(std::vector<int64_t> counts, int64_t limit) {
  counts.resize(std::min(counts.size(), kMostTileAxes));
  while (product_of(counts) > limit) {
    // Of equal sides the outer one gives way, since the inner one keeps the accesses together.
    int64_t& largest = *std::max_element(counts.rbegin(), counts.rend());
    largest = ceil_div(largest, 2);
  }
  return fmt::format("threads={}", fmt::join(counts, "x"));
}

int checked_block_size(std::string_view what, const std::vector<int64_t>& counts, const GpuDescription& gpu) {
  const int64_t threads = product_of(counts);
  if (threads <= gpu.max_threads) return static_cast<int>(threads);
  const std::string shape = counts.size() > 1 ? fmt::format(" ({})", fmt::join(counts, "x")) : "";
  const std::string tile = fitting_threads(counts, gpu.max_threads);
  throw Error({.code = Code::Resources,
               .message = fmt::format("{} needs {} threads{} in a block; the limit on {} is {}", what, threads, shape,
                                      gpu.architecture(), gpu.max_threads),
               .hint = fmt::format("use fewer threads, as `--tile {}` does", tile),
               .tile = tile});
}

}  // namespace tw
