#include <algorithm>
#include <cmath>

#include "schedule/polyhedral/blocks.h"
#include "support/integer.h"

namespace tw::polyhedral {
namespace {

constexpr int64_t kLargestBlock = 12 * kBlockGranule;
/// With fewer, most blocks would be on the diagonal, and a wavefront would have too few for the threads.
constexpr int64_t kFewestBlocksPerSide = 6;

}  // namespace

TileSizes choose_block_sizes(const Nest& nest, const Band& band, const Options& options) {
  const int64_t bytes = bytes_of(nest.parts[band.main].statement->op->target.type());
  int64_t longest = 1;
  for (const BandRow& row : band.rows) longest = std::max(longest, row.sums || !row.is_coupled ? 1 : row.span);
  const auto fitting =
      static_cast<int64_t>(std::sqrt(static_cast<double>(options.cache_bytes) / static_cast<double>(bytes)));
  int64_t side = std::min(round_up(std::max<int64_t>(fitting, 1), kBlockGranule), kLargestBlock);
  if (longest < kFewestBlocksPerSide * side) side = round_up(side / 2, kBlockGranule);
  // So there are never more than two levels, each of which is code.
  if (longest <= kLargestBlock) side = kBlockGranule;
  TileSizes sizes(band.rows.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const BandRow& row = band.rows[i];
    if (row.sums) continue;
    if (row.is_coupled || row.orders) {
      sizes[i] = side;
    } else if (options.threads > 1 || row.span > 4 * fitting) {
      sizes[i] = round_up(ceil_div(row.span, round_up(ceil_div(row.span, 2 * fitting), options.threads)),
                          row.span > fitting ? kBlockGranule : 1);
    }
  }
  return sizes;
}

}  // namespace tw::polyhedral
