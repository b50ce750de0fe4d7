#include "lower/ascend/cube_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/ascend/tile_copies.h"
#include "lower/ascend/vector_launch.h"
#include "lower/ascend/vector_unit.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw::ascend {
namespace {

constexpr int64_t kSide = 16;
constexpr int64_t kTotalBytes = 4;
constexpr int64_t kLongestSide = 512;
constexpr int64_t kLongestDepth = 256;
constexpr int64_t kLargestStrip = 8192;
constexpr size_t kMostCandidates = 8;
/// The rough cycles that each part of the depth costs beside its work.
constexpr double kTurnCycles = 150;
/// The share of the copies that two buffers fail to hide.
constexpr double kExposedLoading = 0.2;

struct Factor {
  Buffer tensor;
  Expr offset;
  Index own;
  bool is_dense_in_depth = true;
  int64_t stride = 0;  // along the other of the two
  int64_t run = 0;     // of its own index, over which that stride holds
};

class CubeLaunch final : public TiledLaunch {
 public:
  CubeLaunch(const Contraction& contraction, const AscendDescription& chip)
      : op_(contraction.op),
        chip_(chip),
        batch_(flat_index(contraction.batch, "batch")),
        taps_(flat_index(contraction.taps, "tap")),
        depth_(flat_index({contraction.depth}, "")) {
    ExprMap<Expr> values;
    bind_axes(contraction.batch, batch_, values);
    bind_axes(contraction.taps, taps_, values);
    bind_axes({contraction.depth}, depth_, values);
    for (size_t side = 0; side < 2; ++side) {
      const auto& [access, own, is_dense_in_depth] = contraction.factors.at(side);
      Factor& factor = factors_.at(side) = {access->buffer, {}, flat_index(own, ""), is_dense_in_depth};
      bind_axes(own, factor.own, values);
      factor.offset = element_offset(substitute(access, values));
      factor.stride = access_stride(access, is_dense_in_depth ? own.back().index : contraction.depth.index).value_or(0);
      factor.run = stride_in(factor.offset, factor.own.var) ? factor.own.extent : own.back().largest_extent();
    }
    substitute_in(op_, values);
    block_ = block_of(factors_[0].tensor->type);
    granule_ = granule_of({op_.target, reduction().finish});
  }

  [[nodiscard]] std::vector<Tiling> candidates() const override {
    std::vector<std::pair<double, Tiling>> ranked;
    for (int64_t rows = kSide; rows <= kLongestSide; rows += kSide) {
      for (int64_t columns = granule_; columns <= kLongestSide; columns += granule_) {
        if (rows != even_size(extents().rows, rows, kSide) ||
            columns != even_size(extents().columns, columns, granule_))
          continue;
        if (const std::optional<Tiling> tiling = complete(rows, columns))
          ranked.emplace_back(cycles_of(*tiling), *tiling);
      }
    }
    std::ranges::stable_sort(ranked, {}, &std::pair<double, Tiling>::first);
    std::vector<Tiling> tilings;
    for (size_t rank = 0; rank < std::min(ranked.size(), kMostCandidates); ++rank)
      tilings.push_back(ranked[rank].second);
    tilings.push_back({kSide, granule_, block_, 1});
    return tilings;
  }

  [[nodiscard]] Tiling granules() const override { return {kSide, granule_, block_}; }
  [[nodiscard]] Tiling extents() const override {
    return {factors_[0].own.extent, factors_[1].own.extent, depth_.extent};
  }

  [[nodiscard]] CoreLaunch lower(const Tiling& tiling) const override {
    const Splits splits = split(tiling);
    if (std::max({splits.height, splits.width, splits.depth.most()}) > kMostRepeats * kSide)
      fail(Code::Resources, fmt::format("an instruction takes sides of up to {}", kMostRepeats * kSide));
    int64_t strip = even_size(splits.height, kLargestStrip / splits.width, kSide);
    for (;; strip = even_size(splits.height, strip / 2, kSide)) {
      try {
        return lower(splits, strip, tiling.buffers == 2);
      } catch (const Error& error) {
        if (error.code() != Code::Resources || strip == kSide) throw;
      }
    }
  }

 private:
  struct Splits {
    Split rows;
    Split columns;
    Split depth;
    int64_t height = 0;  // these two are of the largest tile, in whole fractals
    int64_t width = 0;
  };

  [[nodiscard]] const Reduction& reduction() const {
    ensure(op_.reduction.has_value(), "a contraction has no reduction");
    return *op_.reduction;
  }

  [[nodiscard]] Splits split(const Tiling& tiling) const {
    const Split rows(factors_[0].own, tiling.rows);
    const Split columns(factors_[1].own, tiling.columns, block_of(op_.target.type()));
    return {rows, columns, Split(depth_, tiling.depth), round_up(rows.most(), kSide), round_up(columns.most(), kSide)};
  }

  /// With the longest depth that fits twice.
  [[nodiscard]] std::optional<Tiling> complete(int64_t rows, int64_t columns) const {
    const Splits splits = split({rows, columns, block_});
    const int64_t bytes =
        std::min({chip_.bytes_of(CoreMemory::L0A) / splits.height, chip_.bytes_of(CoreMemory::L0B) / splits.width,
                  chip_.bytes_of(CoreMemory::L1) / (splits.height + splits.width)}) /
        2;
    if (bytes < kAscendBlockBytes || splits.height * splits.width * kTotalBytes > chip_.bytes_of(CoreMemory::L0C))
      return std::nullopt;
    return Tiling{rows, columns,
                  even_size(depth_.extent, std::min(bytes * block_ / kAscendBlockBytes, kLongestDepth), block_)};
  }

  [[nodiscard]] double cycles_of(const Tiling& tiling) const {
    const Splits splits = split(tiling);
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const double steps = real(taps_.extent) * real(depth_.extent) / real(block_);
    const double area = real(splits.height * splits.width);
    const double loading = steps * real((splits.height + splits.width) * kAscendBlockBytes) /
                           ((chip_.read_rate + chip_.l2_read_rate) / 2.0);
    const double turns = real(taps_.extent) * real(splits.depth.tiles());
    const double storing = area * bytes_of(op_.target.type()) / chip_.write_rate;
    const int64_t tasks = batch_.extent * splits.rows.tiles() * splits.columns.tiles();
    const double multiplying = steps * area / (kSide * kSide);
    const double overlapped = std::max({multiplying, loading, turns * kTurnCycles}) + kExposedLoading * loading;
    return real(ceil_div(tasks, chip_.cores)) * (overlapped + storing + kTurnCycles);
  }

  [[nodiscard]] CoreLaunch lower(const Splits& splits, int64_t strip, bool doubles_buffers) const {
    CoreBuilder builder(chip_, {op_.target->buffer});
    if (reads_other_elements(op_)) builder.serialize();
    const int64_t across = splits.columns.tiles();
    builder.tasks(batch_.extent * splits.rows.tiles() * across, [&](const Expr& task) {
      builder.bind(batch_.var, floor_div(task, splits.rows.tiles() * across));
      const Span rows = splits.rows.at(builder, floor_mod(floor_div(task, across), splits.rows.tiles()));
      const Span columns = splits.columns.at(builder, floor_mod(task, across));
      const int64_t area = splits.height * splits.width;
      const Buffer totals = builder.allocate(op_.target->buffer->name + "_l0c", op_.value.type(), area, CoreMemory::L0C,
                                             2 * area * kTotalBytes <= chip_.bytes_of(CoreMemory::L0C));
      builder.turns("part", index_constant(taps_.extent * splits.depth.tiles()), [&](const Expr& part) {
        builder.bind(taps_.var, floor_div(part, splits.depth.tiles()));
        const Span depth = splits.depth.at(builder, floor_mod(part, splits.depth.tiles()));
        const Buffer left = stage(builder, 0, rows, splits.height, depth);
        const Buffer right = stage(builder, 1, columns, splits.width, depth);
        builder.issue("mad", Pipe::M,
                      {to(totals), from(left), from(right), splits.height, depth.count, splits.width,
                       equal(part, index_constant(0))});
      });
      builder.turns("strip", floor_div(rows.count + (strip - 1), strip), [&](const Expr& number) {
        TileValues values(builder, strip_of(builder, rows, strip, number), columns, granule_);
        const Expr total = values.hold(unload(values, totals, splits, number * strip));
        store_tile(values, values.evaluate(substitute(reduction().finish, {{reduction().total, total}})), op_.target);
      });
    });
    CoreLaunch launch = builder.finish(doubles_buffers);
    launch.unit = "cube";
    launch.name = op_.name;
    launch.tensors = {op_.target->buffer->name};
    return launch;
  }

  static Span strip_of(CoreBuilder& builder, const Span& rows, int64_t size, const Expr& number) {
    if (rows.most() <= size) return rows;
    const auto last_of = [&](int64_t count) { return (count - 1) % size + 1; };
    const Interval range{std::min(last_of(rows.fewest()), last_of(rows.most())), size};
    return {rows.index, builder.let("strip_first", rows.origin + number * size),
            range.lowest == size
                ? index_constant(size)
                : builder.let("strip_count", minimum(rows.count - number * size, index_constant(size)), range),
            std::gcd(rows.divisor, size), false};
  }

  void copy_to_l1(CoreBuilder& builder, const Factor& factor, const Buffer& panels, const Span& own, int64_t side,
                  const Span& depth) const {
    const auto offset_at = [&](const Expr& first) {
      return substitute_and_simplify(factor.offset, {{factor.own.var, first}, {depth_.var, depth.origin}});
    };
    if (!factor.is_dense_in_depth) {
      copy_panels(builder, {factor.tensor, offset_at(own.origin), factor.stride, depth.count, own.count}, panels,
                  CoreMemory::L1, depth.most());
      return;
    }
    if (factor.run == factor.own.extent) {
      copy_panels(builder, {factor.tensor, offset_at(own.origin), factor.stride, own.count, depth.count}, panels,
                  CoreMemory::L1, side);
      return;
    }
    // As in a convolution, where each row of an image is a run.
    const Expr first_run = floor_div(own.origin, factor.run);
    builder.each("run", floor_div(own.origin + own.count - 1, factor.run) - first_run + 1, [&](const Expr& run) {
      const Expr begin =
          builder.let("begin", maximum((first_run + run) * factor.run, own.origin), factor.own.var->range);
      const Expr end = builder.let("end", minimum((first_run + run + 1) * factor.run, own.origin + own.count));
      copy_panels(builder,
                  {factor.tensor, builder.let("offset", offset_at(begin)), factor.stride, end - begin, depth.count},
                  panels, CoreMemory::L1, side, begin - own.origin);
    });
  }

  /// L0A has each 16 rows' fractals together, and L0B each step's.
  Buffer stage(CoreBuilder& builder, size_t which, const Span& own, int64_t side, const Span& depth) const {
    const Factor& factor = factors_.at(which);
    const auto allocate = [&](const char* suffix, CoreMemory memory) {
      return builder.allocate(factor.tensor->name + suffix, factor.tensor->type, side * depth.most(), memory);
    };
    const Buffer panels = allocate("_l1", CoreMemory::L1);
    copy_to_l1(builder, factor, panels, own, side, depth);
    Buffer fractals = which == 0 ? allocate("_l0a", CoreMemory::L0A) : allocate("_l0b", CoreMemory::L0B);
    std::array<Expr, 2> counts = {index_constant(side / kSide), floor_div(depth.count, block_)};
    std::array<int64_t, 2> strides = {factor.is_dense_in_depth ? 1 : depth.most() / kSide,
                                      factor.is_dense_in_depth ? side / kSide : 1};
    if (which == 1) {
      std::ranges::reverse(counts);
      std::ranges::reverse(strides);
    }
    builder.each("line", counts[0], [&](const Expr& line) {
      builder.issue(which == 0 ? "load_cbuf_to_ca" : "load_cbuf_to_cb", Pipe::Mte1,
                    {to(fractals, line * counts[1] * (kSide * block_)), from(panels), line * strides[0], counts[1],
                     strides[1], 0, bool_constant(!factor.is_dense_in_depth)});
    });
    return fractals;
  }

  /// Gives the strip in rows.
  static Buffer unload(TileValues& values, const Buffer& totals, const Splits& splits, const Expr& first_row) {
    CoreBuilder& builder = values.builder();
    const TileShape& shape = values.shape();
    const int64_t height = round_up(shape.rows.most(), kSide);
    const int64_t row_blocks = kSide / block_of(totals->type);
    const Buffer panels = builder.allocate("", totals->type, height * splits.width);
    const Expr length = floor_div(shape.rows.count + (kSide - 1), kSide);
    builder.issue("copy_matrix_cc_to_ubuf", Pipe::V,
                  {to(panels), from(totals, first_row * kSide), 0, splits.width / kSide, length,
                   index_constant(splits.height / kSide) - length,
                   (index_constant(height / kSide) - length) * (kSide * row_blocks)},
                  "CRMODE_NONE");
    Buffer tile = values.allocate("", totals->type);
    builder.each("panel", index_constant(splits.width / kSide), [&](const Expr& panel) {
      builder.issue("copy_ubuf_to_ubuf", Pipe::V,
                    {to(tile, panel * kSide), from(panels, panel * (height * kSide)), 0, shape.rows.count, row_blocks,
                     0, shape.pitch / block_of(totals->type) - row_blocks});
    });
    return tile;
  }

  TileOp op_;
  const AscendDescription& chip_;
  Index batch_;
  Index taps_;
  Index depth_;
  std::array<Factor, 2> factors_;
  int64_t block_ = 0;  // a fractal's depth
  int64_t granule_ = 0;
};

}  // namespace

std::unique_ptr<TiledLaunch> make_cube_launch(const Contraction& contraction, const AscendDescription& chip) {
  return std::make_unique<CubeLaunch>(contraction, chip);
}

}  // namespace tw::ascend
