#include "compile/size_ladder.h"

#include <algorithm>
#include <bit>

#include "compile/common_passes.h"
#include "expr/simplify.h"
#include "program/work.h"
#include "tile/access.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

// Work is counted in operations and bytes together.
/// Less than this takes about as long as the call does, whatever its schedule.
constexpr double kSlightWork = 1 << 14;
/// With this much, every thread is busy and nothing fits a cache, so more would be scheduled alike.
constexpr double kAmpleWork = 1 << 27;

/// Products compare and convert their indices in 32 bits, where their ranges allow it.
constexpr int64_t kLargestProductSize = int64_t{1} << 30;
constexpr int64_t kLargestUsual = int64_t{1} << 24;
constexpr int64_t kLargestFirstRung = 64;
/// The rows of a product decide whether its other factor is packed, and in which blocks, until there are this many.
constexpr int64_t kManyRows = 256;
/// Up to here they decide the shape of its register tile too.
constexpr int64_t kFewRows = 12;
constexpr size_t kMostDividedSizes = 3;

SizeRange only(int64_t value) { return {.lowest = value, .highest = value, .usual = value}; }

class LadderPlanner {
 public:
  explicit LadderPlanner(const OpenProgram& open) : open_(open), sizes_(open.program.sizes) {
    const TileProgram tiles = fuse(open.program, std::nullopt, TargetKind::Cpu);
    for (const TileStatement& root : tiles.body.statements)
      for_each_statement(root, [&](const TileStatement& statement) { note(statement); });
  }

  SizeLadder run(bool is_whole) {
    const auto counted =
        static_cast<size_t>(std::ranges::count_if(sizes_, [&](const Size& size) { return counts(size.var); }));
    SizeLadder ladder{.rungs = {{}}};
    size_t divided = 0;
    for (size_t position = 0; position < sizes_.size(); ++position) {
      const Var& size = sizes_[position].var;
      std::vector<int64_t> ends;
      if (counts(size) && !is_whole && ++divided <= kMostDividedSizes)
        ends = counted == 1   ? ends_of_only_size(position)
               : counted == 2 ? std::vector<int64_t>{16, 256}
                              : std::vector<int64_t>{32};
      const std::vector<SizeRange> ranges = counts(size) ? divide(size, ends) : std::vector{SizeRange{.usual = 1}};
      ladder.has_gaps = ladder.has_gaps || ranges.front().lowest > 0 || ranges.back().highest < kLargestOpenSize;
      std::vector<SizeRanges> longer;
      for (const SizeRanges& rung : ladder.rungs) {
        for (const SizeRange& range : ranges) longer.emplace_back(rung).push_back(range);
      }
      ladder.rungs = std::move(longer);
    }
    std::erase_if(ladder.rungs, [&](const SizeRanges& rung) { return is_refused(rung); });
    for (SizeRanges& rung : ladder.rungs) raise_usual_values(rung);
    return ladder;
  }

 private:
  void note(const TileStatement& statement) {
    if (const auto* loop = std::get_if<TileLoop>(&statement.node)) counts_.push_back(loop->end - loop->begin);
    const auto* op = std::get_if<TileOp>(&statement.node);
    if (op == nullptr) return;
    products_ += is_contraction(*op) ? 1 : 0;
    for (const Axis& axis : op->axes) counts_.push_back(axis.extent);
    for (const Expr& root : expressions_of(*op)) {
      for (const Expr& reduction : collect(root, Op::Reduce)) counts_.push_back(reduction[2] - reduction[1]);
    }
  }

  /// Whether the amount of work depends on a size.
  [[nodiscard]] bool counts(const Var& size) const {
    return std::ranges::any_of(counts_, [&](const Expr& count) { return uses(count, size); });
  }

  /// The first value at which nothing is empty that this size alone measures.
  [[nodiscard]] int64_t first_full_value(const Var& size) const {
    for (int64_t value = 0; value <= kLargestFirstRung; ++value) {
      const auto is_empty = [&](const Expr& count) {
        return uses(count, size) && substitute_and_simplify(count, {{size, index_constant(value)}})->range.highest < 1;
      };
      if (std::ranges::none_of(counts_, is_empty)) return value;
    }
    return 1;
  }

  [[nodiscard]] double work_at(const SizeRanges& values) const {
    const Work work = count_work(narrow(open_.program, values));
    return work.operations + work.bytes;
  }

  /// A product's schedule follows its rows closely. Several would take too long to compile for as many rungs.
  [[nodiscard]] int64_t end_after(int64_t end) const {
    if (products_ == 0 || end >= 16 * kManyRows) return 4 * end;
    if (products_ > 1 || end >= kManyRows) return 2 * end;
    if (end < kFewRows) return end + 1;
    return end + static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(end))) / 2;
  }

  [[nodiscard]] std::vector<int64_t> ends_of_only_size(size_t position) const {
    SizeRanges values(sizes_.size(), only(1));
    const auto work = [&](int64_t value) {
      values[position] = only(value);
      return work_at(values);
    };
    std::vector<int64_t> ends;
    for (int64_t end = 1; end < kLargestUsual;) {
      const int64_t next = end_after(end);
      if (work(end) >= kAmpleWork && end > (products_ > 0 ? 4 * kManyRows : kManyRows / 4)) break;
      if (work(next) > kSlightWork) ends.push_back(end);
      end = next;
    }
    return ends;
  }

  [[nodiscard]] std::vector<SizeRange> divide(const Var& size, const std::vector<int64_t>& ends) const {
    std::vector<SizeRange> ranges;
    int64_t lowest = first_full_value(size);
    for (const int64_t end : ends) {
      if (end < lowest) continue;
      ranges.push_back({.lowest = lowest, .highest = end, .usual = end});
      lowest = end + 1;
    }
    ranges.push_back({.lowest = lowest,
                      .highest = products_ > 0 ? kLargestProductSize : kLargestOpenSize,
                      .usual = std::max(4 * (lowest - 1), kManyRows)});
    return ranges;
  }

  /// A rung without an upper end must be scheduled for enough work, or it would keep to one thread at any size.
  void raise_usual_values(SizeRanges& rung) const {
    for (bool is_raised = true; is_raised;) {
      SizeRanges values;
      for (const SizeRange& range : rung) values.push_back(only(range.usual));
      if (work_at(values) >= kAmpleWork / 4) return;
      is_raised = false;
      for (size_t i = 0; i < rung.size(); ++i) {
        if (!counts(sizes_[i].var) || rung[i].usual >= std::min(rung[i].highest, kLargestUsual)) continue;
        rung[i].usual *= 2;
        is_raised = true;
      }
    }
  }

  [[nodiscard]] bool is_refused(const SizeRanges& rung) const {
    ExprMap<Expr> narrowed;
    for (size_t i = 0; i < rung.size(); ++i)
      narrowed[sizes_[i].var] =
          make_var("size", ScalarType::I64, {.lowest = rung[i].lowest, .highest = rung[i].highest});
    return std::ranges::any_of(open_.rules, [&](const SizeRule& rule) {
      return is_integer_constant(substitute_and_simplify(rule.holds, narrowed), 0);
    });
  }

  const OpenProgram& open_;
  const std::vector<Size>& sizes_;
  std::vector<Expr> counts_;  // of the points of axes, and the turns of loops
  int products_ = 0;
};

}  // namespace

SizeLadder plan_ladder(const OpenProgram& open, bool is_whole) { return LadderPlanner(open).run(is_whole); }

}  // namespace tw
