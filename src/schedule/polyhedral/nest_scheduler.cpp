#include "schedule/polyhedral/nest_scheduler.h"

#include <isl/aff.h>
#include <isl/ctx.h>
#include <isl/ilp.h>
#include <isl/map.h>
#include <isl/set.h>

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/polyhedral/blocks.h"
#include "schedule/polyhedral/groups.h"
#include "schedule/polyhedral/layouts.h"
#include "schedule/polyhedral/pivots.h"
#include "schedule/polyhedral/plain_form.h"
#include "schedule/polyhedral/turns.h"
#include "support/integer.h"

namespace tw::polyhedral {
namespace {

using isl::make;

/// Of a thread's share, for each element of its copies.
constexpr int64_t kFewestPointsPerCopy = 4;

/// What the loops around a nest have done already.
struct Progress {
  bool is_outermost = false;
  size_t tile_levels = 0;
  int64_t idle_threads = 1;
  std::vector<Row> band;  // that was tiled last, if no other loop has come since
};

/// A row that is cut into tiles, whose number is a parameter.
struct Tiling {
  const BandRow* row = nullptr;
  int64_t size = 1;
  int64_t origin = 0;
  Var number;
};

/// The tensors to which several turns of a row add.
std::vector<std::pair<Buffer, ReduceKind>> find_sums(const Nest& nest, const Row& row) {
  std::vector<std::pair<Buffer, ReduceKind>> sums;
  for (const Dependence& dependence : nest.dependences) {
    if (!dependence.commutes || !direction_of(nest, dependence, row).is_carried()) continue;
    const std::pair sum(dependence.buffer, nest.parts[dependence.from].statement->accumulation->kind);
    if (std::ranges::count(sums, sum) == 0) sums.push_back(sum);
  }
  return sums;
}

/// Each thread's copy of a tensor is emptied and added up whole, however little of it the nest adds to.
bool shares_pay(const Nest& nest, const Row& row, int64_t threads) {
  int64_t points = 0;
  for (const Part& part : nest.parts) points = saturating_add(points, point_count(as_operation(part, spans_of(part))));
  int64_t copied = 0;
  for (const auto& [tensor, kind] : find_sums(nest, row)) copied = saturating_add(copied, element_count(tensor));
  return points / threads / kFewestPointsPerCopy >= copied;
}

class NestScheduler {
 public:
  NestScheduler(const std::map<Buffer, size_t>& local_depths, const Options& options,
                const AffineTranslator& translator, Generator& generator)
      : local_depths_(local_depths), options_(options), translator_(translator), generator_(generator) {}

  void add_groups(TileBlock& out, const Nest& nest, const Progress& progress) {
    const bool is_tiled = progress.tile_levels > 0;
    std::vector<Buffer> shared = nest.locals;
    TileBlock block;
    for (const Group& group : is_tiled ? fuse_recurrences(nest) : fuse_passes(nest, options_for(progress))) {
      if (progress.is_outermost) renew_budget();
      const Nest own = subnest(nest, group.members);
      for (const Buffer& local : own.locals) std::erase(shared, local);
      if (!group.row) {
        add_component(block, own, progress);
      } else if (is_tiled) {
        add_loop(block, own, *group.row, progress);
      } else {
        add_strips(block, own, *group.row, progress);
      }
    }
    close(out, std::move(block), nest, shared);
  }

 private:
  [[nodiscard]] Options options_for(const Progress& progress) const {
    Options options = options_;
    options.threads = progress.idle_threads;
    return options;
  }

  /// Nests that merely follow each other should not fail for being scheduled in one step.
  void renew_budget() const {
    if (translator_.is_exhausted()) isl::fail_budget();
    isl_ctx_reset_operations(translator_.context());
  }

  void close(TileBlock& out, TileBlock block, const Nest& nest, const std::vector<Buffer>& locals) {
    for (const Buffer& local : locals) generator_.allocate(block, nest, local);
    add_guarded(out, bool_constant(true), std::move(block));
  }

  void add_component(TileBlock& out, const Nest& nest, const Progress& progress) {
    if (is_free(nest) && is_rectangular(nest.parts.front())) {
      add_operation(out, nest);
      return;
    }
    if (const std::optional<Nest> split =
            progress.tile_levels == 0 && !is_free(nest) ? split_at_pivots(nest) : std::nullopt) {
      add_groups(out, *split, progress);
      return;
    }
    Band band = progress.band.empty() || is_free(nest) ? find_band(nest) : describe_band(nest, progress.band);
    if (!is_free(nest) && std::ranges::none_of(band.rows, &BandRow::orders)) band = find_band(nest);
    const std::vector<Transposition> transpositions =
        progress.tile_levels == 0 ? find_transpositions(nest, band) : std::vector<Transposition>();
    // No row of the band runs along the memory of the copies.
    for (BandRow& row : band.rows) row.unit_strides = transpositions.empty() ? row.unit_strides : 0;
    TileBlock block;
    add_band(block, nest, band, progress);
    for (const Transposition& transposition : transpositions) work_on_copy(block, transposition, generator_);
    add_guarded(out, bool_constant(true), std::move(block));
  }

  void add_band(TileBlock& out, const Nest& nest, const Band& band, const Progress& progress) {
    const bool blocked = is_blocked(nest, band);
    const std::vector<Tiling> tilings = plan_tiles(nest, band, sizes_for(nest, band, blocked, progress), blocked);
    if (!tilings.empty()) {
      add_tiles(out, nest, band, tilings, blocked, progress);
    } else if (is_free(nest)) {
      add_operation(out, nest);
    } else {
      ensure(std::ranges::any_of(band.rows, &BandRow::orders), "no loop carries a cycle of dependences");
      add_loop(out, nest, choose_row(nest, band, blocked), progress);
    }
  }

  void add_operation(TileBlock& out, const Nest& nest) {
    TileBlock block;
    generator_.add_operation(block, nest.parts.front(), nest.context);
    close(out, std::move(block), nest, nest.locals);
  }

  [[nodiscard]] TileSizes sizes_for(const Nest& nest, const Band& band, bool blocked, const Progress& progress) const {
    TileSizes sizes(band.rows.size());
    if (options_.tiles.empty()) {
      if (blocked) return choose_block_sizes(nest, band, options_for(progress));
      return progress.tile_levels == 0 ? choose_tile_sizes(nest, band, options_for(progress)) : sizes;
    }
    // Tiles of a lone sequential loop would change nothing.
    if (progress.tile_levels >= options_.tiles.size() || (sizes.size() == 1 && band.rows[0].orders)) return sizes;
    const std::vector<int64_t>& given = options_.tiles[progress.tile_levels];
    size_t next = 0;
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (!blocked || !band.rows[i].sums) sizes[i] = given[std::min(next++, given.size() - 1)];
    }
    return sizes;
  }

  /// The parallel rows come first. Their tiles start at the first turn, unless they must line up with others.
  static std::vector<Tiling> plan_tiles(const Nest& nest, const Band& band, const TileSizes& sizes, bool blocked) {
    const Part& main = nest.parts[band.main];
    std::vector<Tiling> tilings;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const BandRow& row = band.rows[i];
      if (sizes[i] == 0 || sizes[i] >= row.span) continue;
      Tiling tiling{.row = &row, .size = sizes[i], .number = make_var("tile")};
      if (blocked) {
        tiling.origin = block_origin(*main.statement, row.row.at(main.statement));
      } else if (row.is_parallel()) {
        const isl::Map turns = make(isl_map_from_pw_aff, function_of(row.row.at(main.statement), main));
        tiling.origin = range_of(make(isl_set_apply, main.instances, turns), 0).lowest;
      }
      tilings.push_back(std::move(tiling));
    }
    std::ranges::stable_partition(tilings, [](const Tiling& tiling) { return tiling.row->is_parallel(); });
    return tilings;
  }

  static Nest narrowed(const Nest& nest, const std::function<isl::Set(const Part&)>& select) {
    std::vector<Selection> selections;
    for (const Part& part : nest.parts) {
      const isl::Set selected = select(part);
      selections.push_back(
          {selections.size(),
           {part.statement, make(isl_set_coalesce, part.instances & selected), part.tile & selected, part.suffix},
           selected});
    }
    return reselect(nest, selections);
  }

  [[nodiscard]] isl::Set in_tile(const Part& part, const std::vector<Tiling>& tilings) const {
    isl::Set selected = make(isl_set_universe, make(isl_set_get_space, part.instances.get()));
    for (const Tiling& tiling : tilings) {
      const isl::Function first =
          make(isl_pw_aff_scale_val, translator_.variable(tiling.number), translator_.number(tiling.size)) +
          translator_.fixed(tiling.origin);
      const isl::Function turn = function_of(tiling.row->row.at(part.statement), part);
      selected = selected & at_most(on_instances(first, part), turn) &
                 below(turn, on_instances(first + translator_.fixed(tiling.size), part));
    }
    return selected;
  }

  void add_nested(TileBlock& out, const Nest& nest, Nest inner, const std::vector<Row>& rows,
                  const std::vector<LoopRequest>& loops, const std::function<void(TileBlock&, const Nest&)>& body) {
    const std::vector<Buffer> carried = take_carried_locals(inner, nest, rows, local_depths_);
    TileBlock block;
    generator_.add_loops(block, inner, loops, [&](TileBlock& inside, const isl::Set& context) {
      inner.context = context;
      body(inside, inner);
    });
    close(out, std::move(block), nest, carried);
  }

  void add_tiles(TileBlock& out, const Nest& nest, const Band& band, const std::vector<Tiling>& tilings, bool blocked,
                 const Progress& progress) {
    std::vector<LoopRequest> loops;
    std::vector<Row> rows;
    for (const Tiling& tiling : tilings) {
      const bool is_parallel = tiling.row->is_parallel();
      loops.push_back({.name = name_after(tiling.row->row) + "_tile",
                       .parameter = tiling.number,
                       .independent = is_parallel,
                       .is_whole = is_parallel && !loops.empty() && progress.idle_threads > 1});
      rows.push_back(tiling.row->row);
    }
    isl::Set front = translator_.everywhere();
    if (progress.idle_threads > 1 && needs_wavefront(tilings)) front = make_wavefront(tilings, loops);
    const bool is_shared = std::ranges::any_of(loops, &LoopRequest::independent);
    const Progress next{.tile_levels = progress.tile_levels + 1,
                        .idle_threads = is_shared ? 1 : progress.idle_threads,
                        .band = rows_of(band)};
    Nest tile = narrowed(nest, [&](const Part& part) { return in_tile(part, tilings); });
    const Nest unsplit = tile;
    for (Part& part : tile.parts) part.instances = make(isl_set_intersect_params, part.instances, front);
    add_nested(out, nest, tile, rows, loops, [&](TileBlock& inside, const Nest& placed) {
      // The number of the front has served its purpose, and would only slow isl down.
      Nest inner = unsplit;
      inner.locals = placed.locals;
      inner.context = loops.size() > tilings.size()
                          ? make(isl_set_remove_divs, make(isl_set_project_out_param_id, placed.context & front,
                                                           translator_.name_of(loops.front().parameter)))
                          : placed.context;
      add_groups(inside, blocked ? split_off_blocks(inner) : inner, next);
    });
  }

  static bool needs_wavefront(const std::vector<Tiling>& tilings) {
    return tilings.size() > 1 && std::ranges::none_of(tilings, [](const Tiling& tiling) {
             return tiling.row->is_parallel() || tiling.row->sums_back;
           });
  }

  /// No dependence goes back along any row, so tiles whose numbers have one sum are independent. The number along the
  /// longest row follows from the others.
  [[nodiscard]] isl::Set make_wavefront(const std::vector<Tiling>& tilings, std::vector<LoopRequest>& loops) const {
    const auto longest =
        std::ranges::max_element(tilings, {}, [](const Tiling& tiling) { return tiling.row->span / tiling.size; }) -
        tilings.begin();
    std::rotate(loops.begin() + longest, loops.begin() + longest + 1, loops.end());
    for (size_t i = 0; i + 1 < loops.size(); ++i) {
      loops[i].independent = true;
      loops[i].is_whole = true;
    }
    loops.insert(loops.begin(), {.name = "front", .parameter = make_var("front")});
    isl::Function sum = translator_.fixed(0);
    for (const Tiling& tiling : tilings) sum = sum + translator_.variable(tiling.number);
    return same(translator_.variable(loops.front().parameter), sum);
  }

  void add_strips(TileBlock& out, const Nest& nest, const Row& row, const Progress& progress) {
    const Band band = describe_band(nest, {row});
    if (band.rows.empty() || band.rows[0].span == 1) {
      // The largest part stands still along the row, so there is little to gain.
      add_groups(out, nest, {.tile_levels = 1, .idle_threads = progress.idle_threads});
      return;
    }
    const int64_t size =
        options_.tiles.empty() ? choose_strip_size(nest, band, options_for(progress)) : options_.tiles[0][0];
    const std::vector<Tiling> tilings = plan_tiles(nest, band, {std::min(size, band.rows[0].span - 1)}, false);
    if (band.rows[0].sums && progress.idle_threads > 1 &&
        (!options_.tiles.empty() || shares_pay(nest, row, progress.idle_threads))) {
      add_shares(out, nest, tilings[0], progress);
      return;
    }
    add_tiles(out, nest, {}, tilings, false, progress);
  }

  /// Each thread takes a share of the strips, and accumulates in copies of its own of the tensors that all would add
  /// to.
  void add_shares(TileBlock& out, const Nest& nest, const Tiling& strips, const Progress& progress) {
    const Row& row = strips.row->row;
    const Tiling shares{.row = strips.row,
                        .size = round_up(ceil_div(strips.row->span, progress.idle_threads), strips.size),
                        .number = make_var("share")};
    const std::vector<std::pair<Buffer, ReduceKind>> sums = find_sums(nest, row);
    const Nest share = narrowed(nest, [&](const Part& part) { return in_tile(part, {shares}); });
    isl::Set occupied = translator_.nowhere();
    for (const Part& part : share.parts) occupied = occupied | make(isl_set_params, part.instances);
    const Interval numbers = range_of(
        make(isl_set_from_pw_aff, make(isl_pw_aff_intersect_params, translator_.variable(shares.number), occupied)), 0);
    TileBlock block;
    std::vector<TileStatement> totals;
    totals.reserve(sums.size());
    for (const auto& [tensor, kind] : sums)
      totals.push_back({start_copies(block, tensor, kind, numbers.highest - numbers.lowest + 1)});
    const std::vector<Buffer> copies = block.locals;
    add_nested(block, nest, share, {row},
               {{.name = name_after(row) + "_share", .parameter = shares.number, .independent = true}},
               [&](TileBlock& inside, const Nest& inner) {
                 add_tiles(inside, inner, {}, {strips}, false, {.tile_levels = progress.tile_levels});
                 for (size_t i = 0; i < sums.size(); ++i) {
                   redirect(inside, sums[i].first, [&](const Expr& access) {
                     std::vector<Expr> subscripts = access->operands;
                     subscripts.insert(subscripts.begin(),
                                       simplify(generator_.value_of(shares.number) - numbers.lowest));
                     return load(copies[i], std::move(subscripts), access->loc);
                   });
                 }
               });
    std::ranges::move(totals, std::back_inserter(block.statements));
    add_guarded(out, bool_constant(true), std::move(block));
  }

  /// Adds the copies to a block, with an operation that empties them. Gives the one that adds them to the tensor.
  TileOp start_copies(TileBlock& block, const Buffer& tensor, ReduceKind kind, int64_t count) {
    BufferNode node{
        .name = generator_.new_name(tensor->name + "_shares"), .type = tensor->type, .shape = tensor->shape};
    node.shape.insert(node.shape.begin(), index_constant(count));
    const Buffer& copies = block.locals.emplace_back(make_buffer(std::move(node)));
    TileOp start{.name = copies->name};
    std::vector<Expr> subscripts;
    for (const Expr& extent : copies->shape) {
      start.axes.push_back(make_axis(subscripts.empty() ? "share" : "e" + std::to_string(subscripts.size() - 1), extent,
                                     AxisKind::Parallel));
      subscripts.push_back(start.axes.back().index);
    }
    start.target = load(copies, subscripts);
    // Only -0 leaves every float as it is.
    start.value = kind == ReduceKind::Sum ? real_constant(tensor->type, -0.0)
                                          : constant(tensor->type, identity_of(kind, tensor->type));
    TileOp total{.name = generator_.new_name(copies->name + "_total"),
                 .axes = start.axes,
                 .target = load(tensor, {subscripts.begin() + 1, subscripts.end()}),
                 .value = start.target,
                 .reduction = plain_reduction(kind, tensor->type)};
    total.axes.front().kind = AxisKind::Reduce;
    total.reduction->first = bool_constant(false);
    renew_axes(total);
    block.statements.push_back({std::move(start)});
    return total;
  }

  /// The loop that leaves the fewest cycles inside it, and if possible the contiguous row for vectors. Where each of
  /// two rows leaves the other's recurrence, their diagonals have independent points.
  static Row choose_row(const Nest& nest, const Band& band, bool blocked) {
    std::vector<const BandRow*> rows;
    for (const BandRow& row : band.rows) {
      if (row.orders) rows.push_back(&row);
    }
    if (rows.size() == 1) return rows[0]->row;
    const auto cycles_in = [&](const Row& row) { return count_cyclic(nest.parts.size(), within_turns(nest, row)); };
    std::vector<std::tuple<size_t, bool, bool>> costs(rows.size());
    std::ranges::transform(rows, costs.begin(), [&](const BandRow* row) {
      return std::tuple(cycles_in(row->row), !row->is_time, row->is_contiguous());
    });
    const auto best = std::ranges::min_element(costs);
    // A recurrence of integers has too little latency to hide for scattered accesses to pay.
    const auto is_slow = [](const Part& part) { return is_float(part.statement->op->target.type()); };
    if (std::get<0>(*best) > 0 && rows.size() == 2 && !blocked && std::ranges::any_of(nest.parts, is_slow) &&
        std::ranges::none_of(band.rows, &BandRow::is_parallel)) {
      Row diagonal = rows[0]->row;
      for (auto& [statement, form] : diagonal) {
        const Form& other = rows[1]->row.at(statement);
        std::ranges::transform(form.coefficients, other.coefficients, form.coefficients.begin(), std::plus<>());
        form.constant += other.constant;
      }
      if (cycles_in(diagonal) == 0) return diagonal;
    }
    return rows[static_cast<size_t>(best - costs.begin())]->row;
  }

  void add_loop(TileBlock& out, const Nest& nest, const Row& row, const Progress& progress) {
    const LoopRequest loop{.name = name_after(row), .parameter = make_var("turn")};
    const Nest turn = narrowed(nest, [&](const Part& part) {
      return same(function_of(row.at(part.statement), part), on_instances(translator_.variable(loop.parameter), part));
    });
    add_nested(out, nest, turn, {row}, {loop}, [&](TileBlock& inside, const Nest& inner) {
      add_groups(inside, inner, {.tile_levels = progress.tile_levels, .idle_threads = progress.idle_threads});
    });
  }

  const std::map<Buffer, size_t>& local_depths_;
  const Options& options_;
  const AffineTranslator& translator_;
  Generator& generator_;
};

}  // namespace

TileBlock schedule_nest(const Nest& nest, const std::map<Buffer, size_t>& local_depths, const Options& options,
                        const AffineTranslator& translator, Generator& generator) {
  TileBlock block;
  NestScheduler(local_depths, options, translator, generator)
      .add_groups(block, nest, {.is_outermost = true, .idle_threads = options.threads});
  return block;
}

}  // namespace tw::polyhedral
