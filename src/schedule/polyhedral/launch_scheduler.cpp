#include "schedule/polyhedral/launch_scheduler.h"

#include <isl/aff.h>
#include <isl/set.h>

#include <algorithm>

#include "schedule/polyhedral/bands.h"
#include "schedule/polyhedral/blocks.h"
#include "schedule/polyhedral/boxes.h"
#include "schedule/polyhedral/fronts.h"
#include "schedule/polyhedral/groups.h"
#include "schedule/polyhedral/pivots.h"
#include "schedule/polyhedral/turns.h"
#include "support/integer.h"

namespace tw::polyhedral {
namespace {

using isl::make;

/// A dimension with no more turns than a warp has threads is not worth sharing out.
constexpr int64_t kShortSpan = 32;
/// The diagonals of such a tile have work for two warps, and its rows stay in the first cache.
constexpr int64_t kTileSide = 64;

/// Who runs the code that is being made.
enum class Runner : uint8_t { Grid, Block, Thread };

/// A loop over the values of a row, `size` at a time.
struct Level {
  Row row;
  int64_t size = 1;
  Var number = make_var("turn");
};

int64_t count_turns(const std::vector<BandRow>& rows) {
  int64_t turns = 1;
  for (const BandRow& row : rows) turns = saturating_mul(turns, row.span);
  return turns;
}

int64_t count_long(const std::vector<int64_t>& spans) {
  return std::ranges::count_if(spans, [](int64_t span) { return span > kShortSpan; });
}

/// The loops as written that carry nothing, with those that run along memory last.
std::vector<BandRow> find_parallel_rows(const Nest& nest) {
  std::vector<BandRow> rows = describe_band(nest, common_rows(nest)).rows;
  std::erase_if(rows, [](const BandRow& row) { return !row.is_parallel(); });
  std::ranges::stable_sort(rows, {}, &BandRow::is_contiguous);
  return rows;
}

/// Whether a thread for each turn of the rows leaves nothing to share out: all that remains is short, or a recurrence.
bool suits_threads(const Nest& nest, const std::vector<BandRow>& rows) {
  if (count_turns(rows) < kShortSpan) return false;
  for (const std::vector<size_t>& members : find_components(nest.parts.size(), nest.dependences)) {
    const int64_t recurrences = is_free(subnest(nest, members)) ? 0 : 1;
    for (const size_t member : members) {
      const Part& part = nest.parts[member];
      std::vector<int64_t> spans = spans_of(part);
      for (size_t dimension = 0; dimension < spans.size(); ++dimension) {
        const auto takes_it = [&](const BandRow& row) {
          return row.row.at(part.statement).coefficients[dimension] != 0;
        };
        if (std::ranges::any_of(rows, takes_it)) spans[dimension] = 1;
      }
      if (count_long(spans) > recurrences) return false;
    }
  }
  return true;
}

bool share_a_local(const Nest& nest, const std::vector<size_t>& some, const std::vector<size_t>& others) {
  return std::ranges::any_of(nest.locals, [&](const Buffer& local) {
    const auto touches_it = [&](size_t member) { return touches(*nest.parts[member].statement, local); };
    return std::ranges::any_of(some, touches_it) && std::ranges::any_of(others, touches_it);
  });
}

/// The components, with those joined that can pass a local on within one thread, and so in a register.
std::vector<Group> fuse_at_locals(const Nest& nest) {
  const std::vector<std::vector<size_t>> components = find_components(nest.parts.size(), nest.dependences);
  std::vector<Group> groups;
  for (size_t first = 0; first < components.size();) {
    std::vector<size_t>& members = groups.emplace_back(Group{.members = components[first++]}).members;
    std::vector<size_t> run = members;
    for (size_t last = first; last < components.size(); ++last) {
      run.insert(run.end(), components[last].begin(), components[last].end());
      if (!share_a_local(nest, members, components[last])) continue;
      const Nest joined = subnest(nest, run);
      if (!suits_threads(joined, find_parallel_rows(joined))) break;
      members = run;
      first = last + 1;
    }
  }
  return groups;
}

class LaunchScheduler {
 public:
  LaunchScheduler(const std::map<Buffer, size_t>& local_depths, const Options& options,
                  const AffineTranslator& translator, Generator& generator)
      : local_depths_(local_depths),
        blocks_(options.blocks),
        side_(options.tiles.empty() ? kTileSide : options.tiles[0][0]),
        translator_(translator),
        generator_(generator) {}

  void add_groups(TileBlock& out, const Nest& nest, Runner runner) {
    std::vector<Buffer> shared = nest.locals;
    TileBlock block;
    for (const Group& group : runner == Runner::Thread ? fuse_recurrences(nest) : fuse_at_locals(nest)) {
      const Nest own = subnest(nest, group.members);
      for (const Buffer& local : own.locals) std::erase(shared, local);
      if (group.row) {
        add_loop(block, own, *group.row, name_after(*group.row), runner);
      } else {
        add_group(block, own, runner);
      }
    }
    close(out, std::move(block), nest, shared);
  }

 private:
  using Body = std::function<void(TileBlock&, const Nest&)>;

  void add_group(TileBlock& out, const Nest& nest, Runner runner) {
    if (is_free(nest)) {
      TileBlock block;
      if (runner != Runner::Grid || !add_boxed_contraction(block, nest.parts.front(), nest.context, generator_))
        generator_.add_operation(block, nest.parts.front(), nest.context);
      close(out, std::move(block), nest, nest.locals);
      return;
    }
    if (runner != Runner::Thread && (add_independent(out, nest, runner) || add_fronts(out, nest, runner))) return;
    const std::optional<Row> row = find_written_row(nest);
    ensure(row.has_value(), "no loop carries a cycle of dependences");
    add_loop(out, nest, *row, name_after(*row), runner);
  }

  /// A turn goes to a thread if it has no more to share out. It goes to a block if that leaves the threads a line of
  /// memory, and there are turns enough.
  bool add_independent(TileBlock& out, const Nest& nest, Runner runner) {
    std::vector<BandRow> rows = find_parallel_rows(nest);
    const bool takes_threads = suits_threads(nest, rows);
    if (!takes_threads) {
      std::erase_if(rows, [](const BandRow& row) { return row.is_contiguous(); });
      if (runner != Runner::Grid || rows.empty() || 2 * count_turns(rows) < blocks_) return false;
    }
    std::vector<Level> levels;
    std::vector<LoopRequest> loops;
    for (const BandRow& row : rows) {
      levels.push_back({.row = row.row});
      loops.push_back({.name = name_after(row.row), .parameter = levels.back().number, .independent = true});
    }
    add_nested(out, nest, one_turn(nest, levels), levels, loops, [&](TileBlock& inside, const Nest& turn) {
      add_groups(inside, turn, takes_threads ? Runner::Thread : Runner::Block);
    });
    return true;
  }

  bool add_fronts(TileBlock& out, const Nest& nest, Runner runner) {
    if (const std::optional<Nest> split = split_at_pivots(nest)) {
      add_groups(out, *split, runner);
      return true;
    }
    if (const std::vector<Row> rows = find_straight_fronts(nest); !rows.empty()) {
      const auto solves = [&](const Row& row) { return add_blocked_solve(out, nest, row); };
      if (runner != Runner::Grid || std::ranges::none_of(rows, solves))
        add_loop(out, nest, rows.front(), name_after(rows.front()), runner);
      return true;
    }
    Band band = find_band(nest);
    std::erase_if(band.rows, [](const BandRow& row) { return !row.orders; });
    if (runner == Runner::Grid && add_wavefront(out, nest, band)) return true;
    const std::optional<Row> diagonal = find_diagonal_front(nest, rows_of(band));
    if (diagonal) add_loop(out, nest, *diagonal, "front", runner);
    return diagonal.has_value();
  }

  /// The fronts of a substitution are too narrow for a launch each. Most terms of a strip of its results need none of
  /// those results, and are one launch; a block does the triangle that is left.
  bool add_blocked_solve(TileBlock& out, const Nest& nest, const Row& row) {
    const Band band = describe_band(nest, {row});
    if (band.rows.empty() || count_long(band.spans) != 2 || band.rows[0].span <= 2 * side_ || !is_blocked(nest, band))
      return false;
    const std::vector<Level> strips = {{.row = row, .size = 2 * side_}};
    const Nest strip = split_off_blocks(one_turn(nest, strips));
    if (strip.parts.size() == nest.parts.size()) return false;
    add_nested(out, nest, strip, strips, {{.name = name_after(row) + "_strip", .parameter = strips[0].number}},
               [&](TileBlock& inside, const Nest& turn) { add_groups(inside, turn, Runner::Block); });
    return true;
  }

  /// Tiles span the two longest rows of a band, and one turn of the others. No dependence goes back along any row, so
  /// those whose numbers have one sum are independent, and each block goes through the diagonals of one.
  bool add_wavefront(TileBlock& out, const Nest& nest, Band band) {
    std::ranges::stable_sort(band.rows, {}, &BandRow::span);
    const size_t count = band.rows.size();
    const Statement& main = *nest.parts[band.main].statement;
    for (size_t dimension = 0; dimension < band.spans.size(); ++dimension) {
      // The terms of a whole diagonal fill a launch as they are.
      if (reduces(main, dimension) && band.spans[dimension] > kShortSpan && !band.is_in_band[dimension]) return false;
    }
    if (count < 2 || band.rows[count - 2].span <= side_ || std::ranges::any_of(band.rows, &BandRow::sums_back))
      return false;

    std::vector<Level> levels;
    std::vector<LoopRequest> loops = {{.name = "front", .parameter = make_var("front")}};
    isl::Function sum = translator_.fixed(0);
    for (const BandRow& row : band.rows) {
      const bool is_last = levels.size() + 1 == count;
      levels.push_back({.row = row.row, .size = levels.size() + 2 < count ? 1 : side_});
      // The number of the last follows from the others.
      loops.push_back({.name = name_after(row.row) + "_tile",
                       .parameter = levels.back().number,
                       .independent = !is_last,
                       .is_whole = !is_last});
      sum = sum + translator_.variable(levels.back().number);
    }
    const isl::Set in_front = same(translator_.variable(loops.front().parameter), sum);
    const Nest tile = one_turn(nest, levels);
    Nest placed = tile;
    for (Part& part : placed.parts) part.instances = make(isl_set_intersect_params, part.instances, in_front);
    add_nested(out, nest, placed, levels, loops, [&](TileBlock& inside, const Nest& turn) {
      Nest own = tile;
      own.locals = turn.locals;
      own.context = make(isl_set_remove_divs, make(isl_set_project_out_param_id, turn.context & in_front,
                                                   translator_.name_of(loops.front().parameter)));
      add_loop(inside, own, sum_of(levels[count - 2].row, levels[count - 1].row), "diagonal", Runner::Block);
    });
    return true;
  }

  void add_loop(TileBlock& out, const Nest& nest, const Row& row, const std::string& name, Runner runner) {
    const std::vector<Level> levels = {{.row = row}};
    add_nested(out, nest, one_turn(nest, levels), levels, {{.name = name, .parameter = levels[0].number}},
               [&](TileBlock& inside, const Nest& turn) { add_groups(inside, turn, runner); });
  }

  [[nodiscard]] Nest one_turn(const Nest& nest, const std::vector<Level>& levels) const {
    std::vector<Selection> selections;
    for (Part part : nest.parts) {
      for (const Level& level : levels) {
        const isl::Function value = function_of(level.row.at(part.statement), part);
        const isl::Function first =
            make(isl_pw_aff_scale_val, translator_.variable(level.number), translator_.number(level.size));
        const isl::Set selected = at_most(on_instances(first, part), value) &
                                  below(value, on_instances(first + translator_.fixed(level.size), part));
        part.instances = part.instances & selected;
        part.tile = part.tile & selected;
      }
      selections.push_back({.source = selections.size(), .part = std::move(part)});
    }
    return reselect(nest, selections);
  }

  /// A local through which the loops carry a dependence lives outside them, and any other inside.
  void add_nested(TileBlock& out, const Nest& nest, Nest turn, const std::vector<Level>& levels,
                  const std::vector<LoopRequest>& loops, const Body& body) {
    std::vector<Row> rows;
    rows.reserve(levels.size());
    for (const Level& level : levels) rows.push_back(level.row);
    const std::vector<Buffer> outside = take_carried_locals(turn, nest, rows, local_depths_);
    TileBlock block;
    generator_.add_loops(block, turn, loops, [&](TileBlock& inside, const isl::Set& context) {
      turn.context = context;
      body(inside, turn);
    });
    close(out, std::move(block), nest, outside);
  }

  void close(TileBlock& out, TileBlock block, const Nest& nest, const std::vector<Buffer>& locals) {
    for (const Buffer& local : locals) generator_.allocate(block, nest, local);
    add_guarded(out, bool_constant(true), std::move(block));
  }

  const std::map<Buffer, size_t>& local_depths_;
  int64_t blocks_;
  int64_t side_;
  const AffineTranslator& translator_;
  Generator& generator_;
};

}  // namespace

TileBlock schedule_launches(const Nest& nest, const std::map<Buffer, size_t>& local_depths, const Options& options,
                            const AffineTranslator& translator, Generator& generator) {
  TileBlock block;
  LaunchScheduler(local_depths, options, translator, generator).add_groups(block, nest, Runner::Grid);
  return block;
}

}  // namespace tw::polyhedral
