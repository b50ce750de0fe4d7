#include "lower/gpu/online/online_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "expr/simplify.h"
#include "schedule/recipes/analysis.h"
#include "support/integer.h"
#include "tile/dataflow.h"
#include "tile/operand_forms.h"
#include "tile/row_axes.h"

namespace tw {
namespace {

constexpr const char* kFormHint =
    "split the other axes by 1 and the rows once, make those loops `parallel`, and then write `online`";

Expr uncast(const Expr& expr) { return expr.op() == Op::Cast ? expr[0] : expr; }

int64_t padded(const Axis& axis) { return round_up(axis.largest_extent(), kFragmentColumns); }

void substitute_everywhere(TileStatement& statement, const ExprMap<Expr>& replacements) {
  const auto replace = [&](Expr& expr) { expr = substitute_and_simplify(expr, replacements); };
  if (auto* op = std::get_if<TileOp>(&statement.node)) {
    substitute_in(*op, replacements);
    for (Axis& axis : op->axes) {
      replace(axis.extent);
      replace(axis.origin);
    }
  } else if (auto* loop = std::get_if<TileLoop>(&statement.node)) {
    replace(loop->begin);
    replace(loop->end);
  }
  for (TileBlock* block : blocks_of(statement)) {
    for (TileStatement& inner : block->statements) substitute_everywhere(inner, replacements);
  }
}

class OnlineRecogniser {
 public:
  OnlineRecogniser(const TileStatement& statement, const GpuDescription& gpu) : gpu_(gpu) {
    launch_.statement = std::make_unique<TileStatement>(statement);
    launch_.lone_row = std::make_unique<Axis>(make_axis("row", index_constant(1), AxisKind::Parallel));
    for_each_op(*launch_.statement, [&](const TileOp& op) {
      ops_.push_back(&op);
      if (op.instruction && first_ == nullptr) first_ = &op;
    });
    launch_.name = first_->name;
  }

  OnlineLaunch run() {
    const TileBlock& body = find_loops();
    name_loaded_bounds();
    axes_ = find_row_axes(ops_, locals_);
    for (const TileOp* op : ops_) check_plain(*op);
    check_accesses();
    find_rows();
    std::vector<FragmentStep>* steps = &launch_.before;
    for (const TileStatement& statement : body.statements) {
      if (const auto* op = std::get_if<TileOp>(&statement.node)) {
        add_op(*op, *steps);
        continue;
      }
      for (const TileStatement& inner : launch_.loop->body.statements)
        add_op(std::get<TileOp>(inner.node), launch_.steps);
      steps = &launch_.after;
    }
    require(!launch_.early.empty(), "no product of its loop has two staged factors",
            "give an instruction to the scores' product too");
    add_up_demand();
    return std::move(launch_);
  }

 private:
  void require(bool holds, std::string_view fault, std::string hint) const {
    require_of_product(*first_, holds, fault, std::move(hint));
  }

  [[nodiscard]] bool is_local(const Buffer& buffer) const { return std::ranges::count(locals_, buffer) > 0; }
  [[nodiscard]] bool is_in_loop(const TileOp& op) const {
    const auto is_it = [&](const TileStatement& statement) { return std::get_if<TileOp>(&statement.node) == &op; };
    return std::ranges::any_of(launch_.loop->body.statements, is_it);
  }
  [[nodiscard]] const Axis* row_of(const TileOp& op) const {
    return axes_.at(&op).row != nullptr ? axes_.at(&op).row : launch_.lone_row.get();
  }

  const TileBlock& find_loops() {
    launch_.grid = find_grid(*launch_.statement, *first_);
    require(launch_.grid.front()->teams <= 1, "the warpgroups of an online loop work on one tile",
            "write `persist` with no number");
    const TileBlock& body = launch_.grid.back()->body;
    const auto is_op = [](const TileStatement& statement) { return std::holds_alternative<TileOp>(statement.node); };
    const auto other = std::ranges::find_if_not(body.statements, is_op);
    launch_.loop = other == body.statements.end() ? nullptr : std::get_if<TileLoop>(&other->node);
    require(launch_.loop != nullptr && !launch_.loop->independent &&
                std::all_of(other + 1, body.statements.end(), is_op) &&
                std::ranges::all_of(launch_.loop->body.statements, is_op),
            "its block has several reductions, and is not operations around one loop of operations", kFormHint);
    locals_ = body.locals;
    locals_.insert(locals_.end(), launch_.loop->body.locals.begin(), launch_.loop->body.locals.end());
    return body;
  }

  void name_loaded_bounds() {
    ExprMap<Expr> names;
    for (const Expr& bound : {launch_.loop->begin, launch_.loop->end}) {
      for (const Expr& access : collect(bound, Op::Load)) {
        require(!is_local(access->buffer) && is_always_in_range(access), "the bounds of its loop are computed in it",
                "leave the instructions out");
        const Var var = make_var(access->buffer->name, access.type(), access->range);
        if (names.try_emplace(access, var).second) launch_.loaded.emplace_back(var, access);
      }
    }
    if (!names.empty()) substitute_everywhere(*launch_.statement, names);
  }

  void check_plain(const TileOp& op) const {
    const auto is_shaped = [&](const Axis& axis) {
      return axis.lanes > 1 || axis.threads > 1 || (axis.unroll > 1 && (&op != first_ || &axis != row_of(op)));
    };
    require(std::ranges::none_of(op.axes, is_shaped), fmt::format("'{}' is vectorized, spread or unrolled", op.name),
            "leave those steps out: the instruction decides which thread does what");
    const auto is_checked = [](const Expr& expr) { return contains(expr, Op::Checked); };
    require(std::ranges::none_of(expressions_of(op), is_checked), fmt::format("'{}' checks a subscript", op.name),
            "take that part out of the launch first, by `cache_read`");
    const auto is_ordered = [](const Axis& axis) { return axis.kind == AxisKind::Ordered; };
    require(!op.atomic && std::ranges::none_of(op.axes, is_ordered), fmt::format("'{}' is an update", op.name),
            "leave the instructions out");
  }

  /// Each thread has only its own elements of what the launch computes.
  void check_accesses() const {
    std::vector<const TileOp*> computing = ops_;
    std::erase_if(computing, [&](const TileOp* op) { return is_staging(*op); });
    const Buffer stray = find_stray_access(computing, axes_);
    require(!stray, fmt::format("'{}' is not always read at the point that computed it", stray ? stray->name : ""),
            "leave the instructions out, and share the operations by `spread`");
  }

  /// Unrolling the first product's rows gives each warp that many instructions' worth of them.
  void find_rows() {
    const Axis& row = *row_of(*first_);
    GpuTile& tile = launch_.demand.tile;
    tile.instruction = *first_->instruction;
    require(unit_of(tile.instruction) != MatrixUnit::Thread, "threads on their own cannot run an online loop by one",
            "leave the instructions out, and share the operations by `spread`");
    tile.warp.m = tile.instruction.m * row.unroll;
    tile.block.m = block_rows(row.largest_extent(), tile.warp.m, unit_of(tile.instruction));
    tile.stages = launch_.loop->stages;
  }

  /// Whether an operation copies a factor of a product from global memory.
  [[nodiscard]] bool is_staging(const TileOp& op) const {
    const auto reads_local = [&](const Expr& access) { return is_local(access->buffer); };
    const auto multiplies_it = [&](const TileOp* reader) {
      const auto is_it = [&](const Expr& factor) {
        return uncast(factor).op() == Op::Load && uncast(factor)->buffer == op.target->buffer;
      };
      return reader->instruction && std::ranges::any_of(reader->value->operands, is_it);
    };
    return !op.reduction && is_local(op.target->buffer) && std::ranges::none_of(loads_of(op), reads_local) &&
           std::ranges::any_of(ops_, multiplies_it);
  }

  void add_op(const TileOp& op, std::vector<FragmentStep>& steps) {
    if (is_staging(op)) {
      copies_[op.target->buffer] = &op;
      return;
    }
    const OpAxes& axes = axes_.at(&op);
    const size_t columns = axes.others.size() + (op.instruction ? 0 : axes.reduced.size());
    require(op.instruction ? columns == 1 && axes.reduced.size() == 1
                           : columns <= 1 && (!op.reduction || axes.reduced.size() == 1),
            fmt::format("'{}' is neither a product with an instruction, nor over rows and one more axis", op.name),
            kFormHint);
    FragmentStep step{.row = row_of(op), .target = op.target->buffer, .value = op.value};
    if (columns == 1) step.column = axes.others.empty() ? axes.reduced.front() : axes.others.front();
    if (op.instruction) {
      add_product(op, std::move(step));
      return;
    }
    step.reduction = op.reduction;
    require(!op.reduction || (op.reduction->first.op() == Op::Const && is_integer_constant(op.reduction->last, 1)),
            fmt::format("the reduced axis of '{}' is split", op.name), kFormHint);
    if (is_local(step.target)) {
      launch_.fragments[step.target] = {.columns = op.reduction ? 0 : step.columns()};
      add_step(std::move(step), steps);
      return;
    }
    require(&steps == &launch_.after, fmt::format("'{}' writes to global memory before the loop ends", op.name),
            kFormHint);
    add_store(op, std::move(step));
  }

  /// A new fragment, as a step with these axes reads it.
  Expr make_fragment(const std::string& name, ScalarType type, const Axis* column) {
    BufferNode node{.name = name, .type = type};
    std::vector<Expr> subscripts;
    if (column != nullptr) {
      node.shape = {index_constant(column->largest_extent())};
      subscripts = {column->index};
    }
    const Buffer buffer = make_buffer(std::move(node));
    launch_.fragments[buffer] = {.columns = column != nullptr ? padded(*column) : 0};
    return load(buffer, std::move(subscripts));
  }

  /// A step reads the source of what is staged, and what the launch stores from the registers that hold it.
  [[nodiscard]] Expr located(const Expr& expr, const FragmentStep& step) const {
    return rewrite(expr, [&](const Expr& part) {
      if (part.op() != Op::Load) return part;
      if (const auto copy = copies_.find(part->buffer); copy != copies_.end())
        return at_element(*copy->second, copy->second->value, part);
      const auto stored = stored_.find(part->buffer);
      if (stored == stored_.end()) return part;
      const MatrixOp& store = stored->second;
      return store.axes[1] == nullptr ? store.op->value
                                      : substitute(store.op->value, {{store.axes[1]->index, step.column->index}});
    });
  }

  /// A value that is computed again where it is NaN becomes a step of its own.
  void add_step(FragmentStep step, std::vector<FragmentStep>& steps) {
    step.value = located(step.value, step);
    if (step.reduction) step.reduction->finish = located(step.reduction->finish, step);
    const auto is_repair = [&](const Expr& choice) {
      return choice[0].op() == Op::IsNan && choice[0][0] == choice[2] && contains(choice[1], Op::Reduce) &&
             always_evaluates(step.value, choice);
    };
    const std::vector<Expr> choices = collect(step.value, Op::Select);
    if (const auto choice = std::ranges::find_if(choices, is_repair);
        choice != choices.end() && step.column != nullptr) {
      const Expr mended = make_fragment(step.target->name + "_mended", choice->type(), step.column);
      steps.push_back({.row = step.row,
                       .column = step.column,
                       .target = mended->buffer,
                       .value = (*choice)[2],
                       .repair = (*choice)[1]});
      step.value = substitute(step.value, {{*choice, mended}});
    }
    const auto is_late_total = [&](const OnlineProduct& product) {
      return step.target == product.totals || reads(step.value, product.totals);
    };
    require(&steps != &launch_.steps || std::ranges::none_of(launch_.late, is_late_total),
            "a turn touches the totals of a product after adding to them", kFormHint);
    steps.push_back(std::move(step));
  }

  void add_store(const TileOp& op, FragmentStep step) {
    // Totals are rounded as they leave, in pairs.
    const bool rounds = !op.reduction && op.value.op() == Op::Cast && is_half(op.value.type());
    if (rounds) step.value = op.value[0];
    const Axis* column = op.reduction ? nullptr : step.column;
    const Expr result = make_fragment(op.name + "_result", rounds ? step.value.type() : op.target.type(), column);
    require(!op.reduction || is_integer_constant(op.reduction->first, 1), fmt::format("'{}' is an update", op.name),
            "leave the instructions out");
    step.target = result->buffer;
    TileOp& storing = launch_.storing_ops.emplace_back(op);
    storing.value = cast(op.target.type(), result);
    launch_.stores.push_back({.op = {.op = &storing, .axes = {step.row, column}}, .fragment = result});
    add_step(std::move(step), launch_.after);
    stored_[op.target->buffer] = launch_.stores.back().op;
  }

  void add_product(const TileOp& op, FragmentStep step) {
    const Reduction& reduction = *op.reduction;
    const Axis& depth = *axes_.at(&op).reduced.front();
    const Expr& term = op.value;
    const bool is_product = reduction.kind == ReduceKind::Sum && term.op() == Op::Mul && term.type() == ScalarType::F32;
    const size_t side = is_product && uses(term[0], step.column->index) ? 0 : 1;
    require(is_product && is_in_loop(op) && is_local(step.target) && !uses(term[1 - side], step.column->index) &&
                reduction.first.op() == Op::Const && is_integer_constant(reduction.last, 1),
            fmt::format("'{}' is not a sum of products in the loop", op.name), "leave its instruction out");
    const bool is_late = is_integer_constant(reduction.first, 0);
    OnlineProduct product{.tile = launch_.demand.tile};
    product.tile.instruction = *op.instruction;
    product.tile.warp = {product.tile.warp.m, padded(*step.column), padded(depth)};
    product.tile.block = {product.tile.block.m, padded(*step.column), padded(depth)};
    const Expr right = uncast(term[side]);
    check_instruction(op, product.tile, right.type());
    const std::array<const Axis*, 3> axes = {step.row, step.column, &depth};
    product.right = add_operand(right, product.tile, axes, MatrixAxis::Columns, is_late);
    launch_.fragments[step.target] = {.columns = step.columns()};
    if (is_late) {
      const Expr weight = narrowed_operand(op, term[1 - side], right.type());
      require(weight && reduction.finish == reduction.total,
              fmt::format("it would round a factor of '{}' to {}", op.name, name_of(right.type())),
              "leave the instructions out");
      product.totals = step.target;
      product.weights = make_fragment(op.name + "_weights", right.type(), &depth)->buffer;
      add_step({.row = step.row, .column = &depth, .target = product.weights, .value = term[1 - side], .packs = true},
               launch_.steps);
      launch_.late.push_back(std::move(product));
      return;
    }
    product.left = add_operand(uncast(term[1 - side]), product.tile, axes, MatrixAxis::Rows, false);
    require(product.left->type() == right.type(), fmt::format("the factors of '{}' differ in type", op.name),
            "give both the same `type` in `cache_read`");
    const Expr totals = make_fragment(op.name + "_totals", ScalarType::F32, step.column);
    product.totals = totals->buffer;
    step.value = substitute(reduction.finish, {{reduction.total, totals}});
    add_step(std::move(step), launch_.steps);
    launch_.early.push_back(std::move(product));
  }

  void check_instruction(const TileOp& op, const GpuTile& tile, ScalarType type) const {
    require(is_half(type), fmt::format("the factors of '{}' are not staged as f16 or bf16", op.name),
            "`cache_read` them with that `type`, or leave the instructions out");
    const FactorKind kind = type == ScalarType::F16 ? FactorKind::F16 : FactorKind::BF16;
    if (std::optional<Diagnostic> lack = find_lack(tile.instruction, kind, gpu_)) throw Error(*lack);
    require(tile.instruction.m == first_->instruction->m, fmt::format("that of '{}' has other rows", op.name),
            "give all products instructions for warps, or all for warpgroups");
    require(tile.warp.n % tile.instruction.n == 0,
            fmt::format("the {} columns of '{}' are not whole instructions", tile.warp.n, op.name),
            fmt::format("use {}", to_string(warpgroup_instruction(tile.warp.n))));
  }

  /// `axes` are the product's, in the order of MatrixAxis.
  const StagedOperand* add_operand(const Expr& access, const GpuTile& tile, const std::array<const Axis*, 3>& axes,
                                   MatrixAxis across, bool is_late) {
    require(access.op() == Op::Load && copies_.contains(access->buffer) && multiplied_.insert(access->buffer).second,
            "a factor that is read from memory has no copy of its own", "`cache_read` each such factor once");
    const TileOp& copy = *copies_.at(access->buffer);
    StagedOperand operand{.copy = {.op = &copy}, .access = access};
    std::vector<std::pair<MatrixAxis, const Axis*>> dimensions;
    if (across == MatrixAxis::Rows && axes[0] == launch_.lone_row.get()) dimensions.emplace_back(across, axes[0]);
    const std::string fault = fmt::format("'{}' is not a plain matrix", access->buffer->name);
    const std::string hint = "give it no panels or windows, and leave the axes of its operation as they are";
    for (size_t dimension = 0; dimension < access->operands.size(); ++dimension) {
      if (is_integer_constant(access[dimension], 0)) continue;
      const auto own = std::ranges::find(copy.axes, copy.target[dimension], &Axis::index);
      const bool is_depth = access[dimension] == axes[2]->index;
      require(own != copy.axes.end() && (is_depth || access[dimension] == axes.at(static_cast<size_t>(across))->index),
              fault, hint);
      dimensions.emplace_back(is_depth ? MatrixAxis::Depth : across, &*own);
    }
    require(dimensions.size() == 2 && dimensions[0].first != dimensions[1].first, fault, hint);
    for (size_t i = 0; i < 2; ++i) std::tie(operand.along.at(i), operand.copy.axes.at(i)) = dimensions[i];
    const bool is_lone = operand.copy.axes[0] == launch_.lone_row.get();
    operand.contiguous = is_lone ? 1 : contiguous_axis(copy, copy.value, operand.copy.axes);
    operand.lay_out(tile);
    std::deque<StagedOperand>& turn = is_late ? launch_.late_operands : launch_.early_operands;
    require(is_in_loop(copy) || !is_late, fmt::format("'{}' is copied before the loop", copy.name), kFormHint);
    return &(is_in_loop(copy) ? turn : launch_.resident).emplace_back(std::move(operand));
  }

  void add_up_demand() {
    OnlineDemand& demand = launch_.demand;
    demand.tile = launch_.early.front().tile;
    for (const StagedOperand& operand : launch_.resident) demand.resident_bytes += operand.layout.stage_bytes;
    for (const auto* operands : {&launch_.early_operands, &launch_.late_operands}) {
      for (const StagedOperand& operand : *operands) demand.stage_bytes += operand.layout.stage_bytes;
    }
    for (const OnlineProduct& product : launch_.early) demand.score_columns += product.tile.warp.n;
    for (const OnlineProduct& product : launch_.late) {
      demand.weight_columns += product.tile.warp.k;
      demand.carried_columns += product.tile.warp.n;
    }
  }

  const GpuDescription& gpu_;
  OnlineLaunch launch_;
  std::vector<const TileOp*> ops_;
  const TileOp* first_ = nullptr;  // to have an instruction
  std::vector<Buffer> locals_;
  std::unordered_map<const TileOp*, OpAxes> axes_;
  std::unordered_map<Buffer, const TileOp*> copies_;
  std::unordered_set<Buffer> multiplied_;
  std::unordered_map<Buffer, MatrixOp> stored_;
};

}  // namespace

int64_t FragmentStep::columns() const { return column != nullptr ? padded(*column) : 0; }

bool OnlineLaunch::is_resident(const StagedOperand* operand) const {
  return std::ranges::any_of(resident, [&](const StagedOperand& other) { return &other == operand; });
}

OnlineLaunch recognise_online_launch(const TileStatement& statement, const GpuDescription& gpu) {
  return OnlineRecogniser(statement, gpu).run();
}

}  // namespace tw
