#pragma once

#include <cstdint>
#include <vector>

namespace tw::polyhedral {

/// In isl's operations, for each outermost nest that results. The dearest nests that are known to gain from the step
/// need half of this.
constexpr int64_t kUsualBudget = 2'000'000;

/// The numbers of a `polyhedral` step, which are all that it knows of the device.
struct Options {
  int64_t cache_bytes = int64_t{1} << 18;  // that the data of a tile should fit in
  int64_t threads = 1;                     // that independent tiles should keep busy
  int64_t blocks = 0;                      // if not 0, it is a GPU that this many blocks fill
  /// Sizes in place of those that follow from the cache: a list for each level of tiles, with a size for each loop of
  /// a band. The last serves the loops that remain.
  std::vector<std::vector<int64_t>> tiles;
  int64_t budget = kUsualBudget;
};

}  // namespace tw::polyhedral
