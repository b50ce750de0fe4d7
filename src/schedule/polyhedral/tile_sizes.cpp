#include "schedule/polyhedral/tile_sizes.h"

#include <algorithm>
#include <cmath>

#include "support/integer.h"
#include "tile/access.h"

namespace tw::polyhedral {
namespace {

/// Independent recurrences that are enough to hide the latency of each.
constexpr int64_t kChains = 8;
/// A run along memory that is long enough for the prefetchers, and to make little of its ends.
constexpr int64_t kRunBytes = 4096;
constexpr int64_t kShortestRunBytes = 256;
constexpr int64_t kTimeSteps = 32;
/// A tile of a volume that is narrower than this is mostly edges, and does better to spill into the last cache.
constexpr int64_t kNarrowestSection = 24;
constexpr int64_t kTriangleRows = 32;
constexpr int64_t kFewestStripRows = 4;
constexpr int64_t kContractedRows = 192;
constexpr int64_t kTasksPerThread = 4;

int64_t element_bytes(const Nest& nest, const Band& band) {
  return bytes_of(nest.parts[band.main].statement->op->target.type());
}

/// About `size`, in a multiple of `granule`, such that the tiles are even and each thread gets as many.
int64_t even_size(int64_t span, int64_t size, int64_t threads, int64_t granule) {
  return round_up(ceil_div(span, round_up(ceil_div(span, std::max<int64_t>(size, 1)), threads)), granule);
}

int64_t strip_of_recurrences(const BandRow& row, int64_t bytes, const Options& options) {
  if (!row.is_contiguous()) return kChains;
  return even_size(row.span, kRunBytes / bytes, options.threads, kShortestRunBytes / bytes);
}

/// Parallel rows give tasks, and the last of them independent work inside each.
TileSizes size_strips(const Nest& nest, const Band& band, const Options& options) {
  TileSizes sizes(band.rows.size());
  std::optional<size_t> inner;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const BandRow& row = band.rows[i];
    if (!row.is_parallel()) continue;
    if (is_free(nest)) {
      sizes[i] = row.long_strides > 0 ? kTriangleRows : 0;
      continue;
    }
    sizes[i] = 1;
    if (!inner || row.is_contiguous() || !band.rows[*inner].is_contiguous()) inner = i;
  }
  if (inner) sizes[*inner] = strip_of_recurrences(band.rows[*inner], element_bytes(nest, band), options);
  return sizes;
}

/// A front has a tile for each combination of all rows but the longest. Fewer steps in each tile make more of them.
void widen_fronts(const Band& band, int64_t threads, TileSizes& sizes) {
  const auto time = std::ranges::find_if(band.rows, &BandRow::is_time);
  if (threads == 1 || time == band.rows.end()) return;
  int64_t tiles = 1;
  int64_t longest = 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t count = &band.rows[i] == &*time ? 1 : std::max<int64_t>(band.rows[i].span / sizes[i], 1);
    tiles = saturating_mul(tiles, count);
    longest = std::max(longest, count);
  }
  int64_t& steps = sizes[static_cast<size_t>(time - band.rows.begin())];
  steps = std::min(steps, ceil_div(time->span, ceil_div(2 * threads, tiles / longest)));
}

/// One step of a tile fits in the cache, where the next step finds all of it but the edges.
TileSizes size_skewed_tiles(const Nest& nest, const Band& band, const Options& options) {
  TileSizes sizes(band.rows.size(), 1);
  const int64_t bytes = element_bytes(nest, band);
  int64_t room = std::max<int64_t>(options.cache_bytes / band.bytes_per_point, 1);
  const auto contiguous = std::ranges::find_if(band.rows, &BandRow::is_contiguous);
  std::vector<size_t> across;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const BandRow& row = band.rows[i];
    if (contiguous != band.rows.end() && &row == &*contiguous) {
      sizes[i] = std::clamp(room, kShortestRunBytes / bytes, kRunBytes / bytes);
      room = std::max<int64_t>(room / std::min(sizes[i], row.span), 1);
    } else if (row.is_time) {
      sizes[i] = kTimeSteps;
    } else if (!row.is_parallel()) {
      across.push_back(i);
    }
  }
  for (const size_t i : across) {
    const double side = std::pow(static_cast<double>(room), 1 / static_cast<double>(across.size()));
    sizes[i] = std::clamp<int64_t>(std::llround(side), across.size() == 2 ? kNarrowestSection : 8, 64);
  }
  widen_fronts(band, options.threads, sizes);
  return sizes;
}

}  // namespace

TileSizes choose_tile_sizes(const Nest& nest, const Band& band, const Options& options) {
  return std::ranges::count_if(band.rows, &BandRow::orders) > 1 ? size_skewed_tiles(nest, band, options)
                                                                : size_strips(nest, band, options);
}

int64_t choose_strip_size(const Nest& nest, const Band& band, const Options& options) {
  const BandRow& row = band.rows.front();
  const int64_t bytes = element_bytes(nest, band);
  if (count_cyclic(nest.parts.size(), nest.dependences) > 0) return strip_of_recurrences(row, bytes, options);
  const int64_t granule = row.is_contiguous() ? kShortestRunBytes / bytes : kFewestStripRows;
  int64_t size = std::min(options.cache_bytes / band.bytes_per_point, row.span / (kTasksPerThread * options.threads));
  for (const Part& part : nest.parts) {
    const TileOp op = as_operation(part, spans_of(part));
    const std::vector<int64_t>& steps = row.row.at(part.statement).coefficients;
    const Dimension& dimension =
        part.statement->dimensions[static_cast<size_t>(std::ranges::find(steps, 1) - steps.begin())];
    if (is_contraction(op) && point_count(op, AxisKind::Reduce) > 1)
      return even_size(row.span, std::max(size, fewest_contracted_turns(op, dimension.index)), options.threads, 1);
  }
  return std::max(size / granule, int64_t{1}) * granule;
}

int64_t fewest_contracted_turns(const TileOp& op, const Var& index) {
  const std::vector<Operand> operands = operands_of(op);
  int64_t rows = 1;
  for (const Axis& axis : op.axes) {
    const auto differs = [&](const Operand& operand) {
      return uses(operand.value, axis.index) != uses(operand.value, index);
    };
    if (axis.kind == AxisKind::Parallel && axis.index != index && std::ranges::none_of(operands, differs))
      rows = saturating_mul(rows, axis.largest_extent());
  }
  const auto moves = [&](const Operand& operand) { return uses(operand.value, index); };
  return std::ranges::all_of(operands, moves) ? 1 : ceil_div(kContractedRows, rows);
}

}  // namespace tw::polyhedral
