#include "schedule/gpu/online_form.h"

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/lookup.h"
#include "schedule/recipes/analysis.h"
#include "tile/mentions.h"
#include "tile/operand_forms.h"
#include "tile/row_axes.h"

namespace tw {
namespace {

/// The form does not depend on the tile, so it is read off one of this size.
constexpr int64_t kPreviewSide = 64;
constexpr int64_t kFewestTileRows = 16;
/// One `wgmma`, and one box of TMA, span no more.
constexpr int64_t kWidestFragment = 256;

/// How many neighbouring points of an axis read the same elements of what the scores' terms read along `keys`.
int64_t count_sharers(const TileOp& score, const Axis& axis, const Var& keys) {
  int64_t sharers = axis.largest_extent();
  for (const Expr& access : collect(score.value, Op::Load)) {
    if (!uses(access, keys) || !uses(access, axis.index)) continue;
    const int64_t divisor = divisor_of(access, axis).value_or(1);
    const Var set = make_var("set", ScalarType::I64, {.lowest = 0, .highest = axis.largest_extent() / divisor - 1});
    const Var member = make_var("member", ScalarType::I64, {.lowest = 0, .highest = divisor - 1});
    if (sharers % divisor != 0 || uses(substitute_and_simplify(access, {{axis.index, set * divisor + member}}), member))
      return 1;
    sharers = divisor;
  }
  return sharers;
}

/// The rows run along the axis with the most points that share their keys.
void choose_rows(OnlineForm& form, size_t score, const Var& keys) {
  std::vector<CommonAxis>& axes = form.chain.axes;
  const auto sharers = [&](const CommonAxis& axis) { return count_sharers(form.chain.ops[score], axis[score], keys); };
  const auto best = std::ranges::max_element(axes, {}, sharers);
  form.rows = sharers(*best);
  form.has_parts = form.rows < best->front().largest_extent();
  // Every tile then has a whole set of rows, or one row.
  const int64_t sharing = form.rows;
  while (form.has_parts && (form.rows > kFewestTileRows || sharing % form.rows != 0)) --form.rows;
  form.batches = form.chain.points() / form.rows;
  if (form.rows > 1) std::rotate(best, best + 1, axes.end());
}

/// Reads the products off the loops that a preview has made.
class LoopReader {
 public:
  LoopReader(const TileLoop& tile, const TileLoop& loop, const GpuDescription& gpu, const Alignments& alignments)
      : ops_(ops_in(tile)), turn_(ops_in(loop)), locals_(tile.body.locals), gpu_(gpu), alignments_(alignments) {
    locals_.insert(locals_.end(), loop.body.locals.begin(), loop.body.locals.end());
    axes_ = find_row_axes(ops_, locals_);
    const auto is_given = [&](const Expr& bound) {
      return std::ranges::all_of(collect(bound, Op::Load), is_always_in_range);
    };
    suits_fragments_ = is_given(loop.begin) && is_given(loop.end) && !find_stray_access(ops_, axes_);
  }

  void read(OnlineForm& form) {
    std::vector<ScalarType> types = {ScalarType::F16, ScalarType::BF16};
    for (const TileOp* op : ops_) {
      const bool is_in_turn = std::ranges::count(turn_, op) > 0;
      std::optional<OnlineContraction> product = is_in_turn ? as_product(*op) : std::nullopt;
      suits_fragments_ = suits_fragments_ && suits_fragments(*op, product.has_value());
      if (is_in_turn && op->reduction && is_integer_constant(op->reduction->first, 0)) {
        const Axis* row = axes_.at(op).row;
        form.carried_points += point_count(*op, AxisKind::Parallel) / (row != nullptr ? row->largest_extent() : 1);
      }
      if (is_in_turn) count_fetched(*op, product.has_value(), form);
      if (!product) continue;
      std::erase_if(types, [&](ScalarType type) {
        return !narrowed_operand(*op, op->value[0], type) || !narrowed_operand(*op, op->value[1], type);
      });
      form.products.push_back(std::move(*product));
    }
    if (!suits_fragments_ || form.products.empty() || !form.products.front().left) return;
    if (!types.empty()) form.factor_type = types.front();
    const auto loads_halves = [](const OnlineContraction& product) {
      const auto is_narrow = [](const OnlineFactor& factor) {
        return factor.value.op() == Op::Cast && is_half(factor.value[0].type());
      };
      return is_narrow(product.right) &&
             (!product.left ||
              (is_narrow(*product.left) && product.left->value[0].type() == product.right.value[0].type()));
    };
    form.has_wide_weights = types.empty() && std::ranges::all_of(form.products, loads_halves);
  }

 private:
  [[nodiscard]] bool is_local(const Expr& access) const { return std::ranges::count(locals_, access->buffer) > 0; }

  [[nodiscard]] bool suits_fragments(const TileOp& op, bool is_product) const {
    const OpAxes& axes = axes_.at(&op);
    const auto is_checked = [](const Expr& expr) { return contains(expr, Op::Checked); };
    const auto is_wide = [](const Axis* axis) { return axis->largest_extent() > kWidestFragment; };
    const bool is_over_rows = op.reduction ? axes.others.empty() && axes.reduced.size() == 1 : axes.others.size() <= 1;
    return (is_product ? op.value.type() == ScalarType::F32 : is_over_rows) &&
           std::ranges::none_of(axes.others, is_wide) && std::ranges::none_of(axes.reduced, is_wide) &&
           std::ranges::none_of(expressions_of(op), is_checked);
  }

  void count_fetched(const TileOp& op, bool is_product, OnlineForm& form) const {
    const OpAxes& axes = axes_.at(&op);
    if (axes.others.empty() || (op.reduction && !is_product)) return;
    for (const Expr& access : collect(is_product ? op.reduction->finish : op.value, Op::Load)) {
      if (is_local(access) || !uses(access, axes.others.front()->index)) continue;
      const OperandRoute route = route_of(access, axes.others.front(), nullptr, false, alignments_, gpu_);
      const int64_t bytes = bytes_of(access.type());
      form.fetched_bytes += bytes > 1 && route.run_bytes >= 2 * bytes ? bytes : std::max<int64_t>(bytes, 4);
    }
  }

  /// `side` is the rows or the columns, and `across` that axis, unless there is one row.
  [[nodiscard]] std::optional<OnlineFactor> as_factor(const TileOp& op, const Expr& value, MatrixAxis side,
                                                      const Axis* across) const {
    const Axis* depth = axes_.at(&op).reduced.front();
    const std::vector<Operand> operands = operands_of(op);
    const auto operand = std::ranges::find(operands, value, &Operand::value);
    const auto is_used_rightly = [&](const Axis& axis) {
      return uses(value, axis.index) == (&axis == across || &axis == depth);
    };
    if (operand == operands.end() || !std::ranges::all_of(op.axes, is_used_rightly) || contains(value, Op::Reduce) ||
        std::ranges::any_of(collect(value, Op::Load), [&](const Expr& access) { return is_local(access); })) {
      return std::nullopt;
    }
    const bool ends_in_depth = across == nullptr || contiguous_axis(op, value, {across, depth}) == 1;
    OnlineFactor factor{.operand = operand->name, .value = value, .axes = {depth->name}};
    if (across != nullptr) factor.axes.insert(ends_in_depth ? factor.axes.begin() : factor.axes.end(), across->name);
    const Expr stored = value.op() == Op::Cast && is_half(value[0].type()) ? value[0] : cast(ScalarType::F16, value);
    factor.demand = {.outer = ends_in_depth ? side : MatrixAxis::Depth,
                     .inner = ends_in_depth ? MatrixAxis::Depth : side,
                     .element_bytes = bytes_of(ScalarType::F16),
                     .route = route_of(stored, ends_in_depth ? depth : across, ends_in_depth ? across : depth, false,
                                       alignments_, gpu_)};
    return factor;
  }

  [[nodiscard]] std::optional<OnlineContraction> as_product(const TileOp& op) const {
    const OpAxes& axes = axes_.at(&op);
    if (!op.reduction || op.reduction->kind != ReduceKind::Sum || op.value.op() != Op::Mul ||
        !is_float(op.value.type()) || axes.others.size() != 1 || axes.reduced.size() != 1) {
      return std::nullopt;
    }
    const Axis& column = *axes.others.front();
    const Axis& depth = *axes.reduced.front();
    const size_t side = uses(op.value[0], column.index) ? 0 : 1;
    const bool is_early = is_integer_constant(op.reduction->first, 1);
    const std::optional<OnlineFactor> right = as_factor(op, op.value[side], MatrixAxis::Columns, &column);
    const std::optional<OnlineFactor> left =
        is_early ? as_factor(op, op.value[1 - side], MatrixAxis::Rows, axes.row) : std::nullopt;
    if (!right || left.has_value() != is_early || uses(op.value[1 - side], column.index)) return std::nullopt;
    return OnlineContraction{.op = op.name,
                             .row_axis = axes.row != nullptr ? axes.row->name : "",
                             .column_axis = column.name,
                             .depth_axis = depth.name,
                             .width = (is_early ? depth : column).largest_extent(),
                             .left = left,
                             .right = *right};
  }

  std::vector<const TileOp*> ops_;
  std::vector<const TileOp*> turn_;
  std::vector<Buffer> locals_;
  const GpuDescription& gpu_;
  const Alignments& alignments_;
  std::unordered_map<const TileOp*, OpAxes> axes_;
  bool suits_fragments_ = true;
};

/// The program with only the statements that matter to steps on the chain: those that share its targets, and those
/// that hold a name which the steps might derive from one of its own.
TileProgram excerpt_for(const TileProgram& program, const Chain& chain) {
  std::vector<Buffer> targets;
  Names stems;
  for (const TileOp& op : chain.ops) {
    targets.push_back(op.target->buffer);
    stems.push_back(op.name + "_");
  }
  TileProgram excerpt{
      .arguments = program.arguments, .body = {.locals = program.body.locals}, .allows_tf32 = program.allows_tf32};
  for (const TileStatement& statement : program.body.statements) {
    bool matters = touches_any(statement, targets);
    for_each_name(statement, [&](const std::string& name) {
      matters = matters || std::ranges::any_of(stems, [&](const std::string& stem) { return name.starts_with(stem); });
    });
    if (matters) excerpt.body.statements.push_back(statement);
  }
  return excerpt;
}

}  // namespace

std::vector<const TileOp*> ops_in(const TileLoop& loop) {
  std::vector<const TileOp*> ops;
  for (const TileStatement& statement : loop.body.statements)
    for_each_op(statement, [&](const TileOp& op) { ops.push_back(&op); });
  return ops;
}

Names write_online_grid(Scheduler& scheduler, const OnlineForm& form, int64_t rows) {
  Names loops;
  loops.reserve(form.chain.axes.size());
  for (size_t position = 0; position < form.chain.axes.size(); ++position) {
    const bool is_rows = position + 1 == form.chain.axes.size();
    loops.push_back(split_common(scheduler, form.chain, position, is_rows ? std::min(rows, form.rows) : 1));
  }
  scheduler.parallel(loops);
  return loops;
}

std::string write_online_loop(Scheduler& scheduler, const OnlineForm& form, int64_t keys) {
  std::string loop = scheduler.new_name(form.chain.ops.back().name + "_turns");
  scheduler.step("online {} by {} as {}", form.top, keys, loop);
  return loop;
}

std::optional<OnlineForm> describe_online(const TileProgram& program, const OnlineGroup& group,
                                          const GpuDescription& gpu, const Alignments& alignments) {
  OnlineForm form{.chain = chain_of(program.body, group)};
  const auto member = [&](size_t position) -> const TileOp& { return form.chain.ops[position - group.first]; };
  const TileOp& top = member(group.top);
  const auto score =
      std::ranges::find_if(group.scores, [&](size_t position) { return member(position).reduction.has_value(); });
  const auto is_empty = [](const TileOp& op) { return point_count(op) == 0; };
  if (score == group.scores.end() || form.chain.axes.empty() || std::ranges::any_of(form.chain.ops, is_empty) ||
      form.chain.points() != point_count(top, AxisKind::Parallel)) {
    return std::nullopt;
  }
  form.top = top.name + "." + scanned_axis(top).name;
  form.keys = scanned_axis(top).largest_extent();
  const Expr& target = member(*score).target;
  choose_rows(form, *score - group.first, target[group.score_dimensions.at(target->buffer)]);

  TileProgram preview = excerpt_for(program, form.chain);
  const Target chip{.kind = TargetKind::Cuda, .gpu = gpu};
  Scheduler scheduler(preview, chip, 1);
  try {
    const Names grid = write_online_grid(scheduler, form, kPreviewSide);
    const std::string loop = write_online_loop(scheduler, form, kPreviewSide);
    const TileLoop& tile = find_loop(preview, grid.back()).loop();
    LoopReader(tile, find_loop(preview, loop).loop(), gpu, alignments).read(form);
  } catch (const Error& error) {
    // Some intermediate does not shrink to a tile's part.
    if (error.diagnostic().code != Code::Schedule) throw;
    return std::nullopt;
  }
  return form;
}

}  // namespace tw
