#include "schedule/polyhedral/plain_form.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "schedule/levels.h"
#include "schedule/polyhedral/model.h"
#include "tile/access.h"
#include "tile/loop_analysis.h"

namespace tw::polyhedral {
namespace {

/// A reduction this short is a part of its expression, like the window of a stencil.
constexpr int64_t kLongestWindow = 16;
/// The terms of an accumulation that is part of a recurrence may be added one by one, which a longer sum must not be.
constexpr int64_t kLongestRecurrentSum = int64_t{1} << 16;

/// Whether the operations in a branch can run whichever way it goes, storing what is there already.
bool can_predicate(const TileStatement& branch) {
  bool can = true;
  for_each_statement(branch, [&](const TileStatement& inner) {
    const auto* op = std::get_if<TileOp>(&inner.node);
    can = can && !std::holds_alternative<TileLoop>(inner.node) &&
          (op == nullptr || (op->axes.empty() && !op->reduction && !contains(op->target, Op::Checked) &&
                             is_always_in_range(op->target)));
  });
  return can;
}

std::optional<TileOp> as_one_choice(const TileBranch& branch);

std::optional<TileOp> as_one_store(const TileBlock& block) {
  if (block.statements.size() != 1 || !block.locals.empty()) return std::nullopt;
  if (const auto* branch = std::get_if<TileBranch>(&block.statements[0].node)) return as_one_choice(*branch);
  const auto* op = std::get_if<TileOp>(&block.statements[0].node);
  const bool is_plain = op != nullptr && op->axes.empty() && !op->reduction && !contains(op->value, Op::Reduce);
  return is_plain ? std::optional(*op) : std::nullopt;
}

/// A branch whose sides store to one element, as one store of a choice, which needs no array of conditions.
std::optional<TileOp> as_one_choice(const TileBranch& branch) {
  std::optional<TileOp> taken = as_one_store(branch.then_body);
  const std::optional<TileOp> other = taken ? as_one_store(branch.else_body) : std::nullopt;
  if (!taken || !other || taken->target != other->target) return std::nullopt;
  taken->value = select(branch.condition, taken->value, other->value);
  return taken;
}

std::string find_obstacle(const TileOp& op, AffineTranslator& translator) {
  const auto is_shaped = [](const Axis& axis) { return axis.lanes > 1 || axis.threads > 1 || axis.unroll > 1; };
  const bool is_split = op.reduction && !plain_accumulation_of(op) &&
                        !(is_integer_constant(op.reduction->first, 1) && is_integer_constant(op.reduction->last, 1));
  if (std::ranges::any_of(op.axes, is_shaped) || is_split || op.atomic || op.keeps_order || op.streams ||
      op.instruction || !op.prefetches.empty()) {
    return fmt::format("an earlier step has shaped '{}'", op.name);
  }
  for (const Axis& axis : op.axes) {
    if (!translator.affine(axis.extent)) return fmt::format("the extent of {}.{} is not affine", op.name, axis.name);
  }
  return {};
}

/// An axis counts from 0, so `for i < k < N` has `i + k + 1` in its subscripts. This is what all of them add to the
/// first of `axes`, but for constants. Counting from there instead makes the tiles of a loop boxes in memory.
Expr find_origin(const TileOp& op, std::span<const Axis> axes) {
  Expr origin;
  std::vector<Expr> accesses = loads_of(op);
  accesses.insert(accesses.begin(), op.target);
  for (const Expr& access : accesses) {
    for (const Expr& subscript : access->operands) {
      if (!uses(subscript, axes.front().index)) continue;
      const Expr rest = simplify(subscript - axes.front().index);
      const auto moves_it = [&](const Axis& axis) { return uses(rest, axis.index); };
      if (std::ranges::any_of(axes, moves_it) || std::ranges::any_of(op.axes, moves_it) || uses_inner_value(op, rest) ||
          (origin && !as_integer(simplify(rest - origin)))) {
        return index_constant(0);
      }
      if (!origin) origin = rest;
    }
  }
  // A window of constant width is rectangular as it is.
  return origin && (as_integer(origin) || !axes.front().is_constant()) ? origin : index_constant(0);
}

class Flattener {
 public:
  Flattener(std::span<const TileStatement> region, AffineTranslator& translator, NameSupply& names)
      : translator_(translator), names_(names) {
    for (const TileStatement& statement : region) written_.merge(buffers_written_by(statement));
  }

  /// `guard`, if there is one, depends on data.
  void append(TileBlock& out, std::span<const TileStatement> statements, const Expr& guard) {
    for (const TileStatement& statement : statements) {
      std::visit([&](const auto& node) { this->append(out, node, guard); }, statement.node);
    }
  }

 private:
  using Body = std::function<void(TileBlock&)>;

  void append(TileBlock& out, const TileBlock& block, const Expr& guard) {
    out.locals.insert(out.locals.end(), block.locals.begin(), block.locals.end());
    append(out, block.statements, guard);
  }

  void append(TileBlock& out, const TileLoop& loop, const Expr& guard) {
    const bool was_rectangular =
        std::exchange(is_rectangular_, is_rectangular_ && as_integer(loop.begin) && as_integer(loop.end));
    in_loop(out, loop.name, loop.index, loop.begin, loop.end, [&](TileBlock& body) { append(body, loop.body, guard); });
    is_rectangular_ = was_rectangular;
  }

  void append(TileBlock& out, const TileBranch& branch, const Expr& guard) {
    if (translator_.outcomes(branch.condition).is_exact) {
      TileBranch copy{.condition = branch.condition};
      const bool was_rectangular = std::exchange(is_rectangular_, false);
      append(copy.then_body, branch.then_body, guard);
      append(copy.else_body, branch.else_body, guard);
      is_rectangular_ = was_rectangular;
      out.statements.push_back({std::move(copy)});
      return;
    }
    if (std::optional<TileOp> choice = as_one_choice(branch)) {
      append(out, std::move(*choice), guard);
      return;
    }
    const auto guarded = [&](const Expr& test) { return guard ? select(guard, test, bool_constant(false)) : test; };
    Expr condition = branch.condition;
    const std::vector<TileStatement>& taken = branch.then_body.statements;
    if (taken.size() != 1 || !std::holds_alternative<TileOp>(taken[0].node) || !branch.else_body.statements.empty()) {
      // What the branch writes may change its condition.
      condition = new_local(out, "condition", ScalarType::Bool);
      assign(out, condition->buffer->name, condition, guarded(branch.condition));
    }
    append(out, branch.then_body, guarded(condition));
    append(out, branch.else_body, guarded(negation(condition)));
  }

  void append(TileBlock& out, TileOp op, const Expr& guard) {
    const bool accumulates = op.reduction && plain_accumulation_of(op);
    // Nothing is gained by taking such a reduction apart, and its epilogue would be lost.
    const bool stays_whole =
        op.reduction && !accumulates && is_rectangular_ && std::ranges::all_of(op.axes, &Axis::is_constant);
    std::vector<Axis> axes = std::exchange(op.axes, {});
    const auto reduced =
        std::ranges::stable_partition(axes, [](const Axis& axis) { return axis.kind != AxisKind::Reduce; });
    if (accumulates) {
      op.value = call(combiner_of(op.reduction->kind), {op.target, op.value});
    } else if (stays_whole) {
      op.axes.assign(reduced.begin(), reduced.end());
    } else if (op.reduction) {
      for (const Axis& axis : reduced)
        op.value = reduce(op.reduction->kind, axis.index, index_constant(0), axis.extent, op.value);
      op.value = substitute(op.reduction->finish, {{op.reduction->total, op.value}});
    }
    if (!accumulates) axes.erase(reduced.begin(), reduced.end());
    if (!stays_whole) op.reduction.reset();
    if (guard) op.value = select(guard, op.value, op.target);
    op.indices.clear();
    append_in_axes(out, std::move(op), axes);
  }

  void append_in_axes(TileBlock& out, TileOp op, std::span<const Axis> axes) {
    if (axes.empty()) {
      if (op.reduction) {
        out.statements.push_back({std::move(op)});
      } else {
        assign(out, op.name, op.target, op.value);
      }
      return;
    }
    const Axis& axis = axes.front();
    Expr begin = find_origin(op, axes);
    if (!translator_.affine(begin) || !translator_.affine(begin + axis.extent)) begin = index_constant(0);
    const Expr end = simplify(begin + axis.extent);
    const Var index = make_var(axis.name, ScalarType::I64, index_range(begin, end));
    substitute_in(op, {{axis.index, index - begin}});
    in_loop(out, axis.name, index, begin, end, [&](TileBlock& body) { append_in_axes(body, op, axes.subspan(1)); });
  }

  static void in_loop(TileBlock& out, const std::string& name, const Var& index, const Expr& begin, const Expr& end,
                      const Body& body) {
    TileLoop loop{.name = name, .index = index, .begin = begin, .end = end};
    body(loop.body);
    out.statements.push_back({std::move(loop)});
  }

  Expr new_local(TileBlock& out, const std::string& name, ScalarType type) {
    out.locals.push_back(make_buffer({.name = names_.claim(name), .type = type, .role = BufferRole::Local}));
    return load(out.locals.back(), {});
  }

  [[nodiscard]] bool is_affine_choice(const Expr& value) const {
    return value.op() == Op::Select && translator_.outcomes(value[0]).is_exact;
  }

  void assign(TileBlock& out, const std::string& name, const Expr& target, Expr value) {
    if (contains(value, Op::Reduce) && is_affine_choice(value)) {
      TileBranch branch{.condition = value[0]};
      assign(branch.then_body, name, target, value[1]);
      assign(branch.else_body, name, target, value[2]);
      out.statements.push_back({std::move(branch)});
      return;
    }
    while (const Expr reduction = find_reduction_to_open(value)) {
      const Expr total =
          new_local(out, fmt::format("{}_{}", target->buffer->name, name_of(reduction->reduction)), reduction.type());
      const std::string& total_name = total->buffer->name;
      assign(out, total_name + "_start", total,
             constant(total.type(), identity_of(reduction->reduction, total.type())));
      accumulate(out, total, reduction->reduction, reduction);
      value = substitute(value, {{reduction, total}});
    }
    out.statements.push_back({TileOp{.name = name, .target = target, .value = value}});
  }

  void accumulate(TileBlock& out, const Expr& total, ReduceKind kind, const Expr& term) {
    if (term.op() == Op::Reduce && term->reduction == kind && has_affine_bounds(term)) {
      const Var index = make_var(term[0]->name, ScalarType::I64, term[0]->range);
      const Expr body = substitute(term[3], {{term[0], index}});
      in_loop(out, index->name, index, term[1], term[2],
              [&](TileBlock& inner) { accumulate(inner, total, kind, body); });
    } else if (is_affine_choice(term) && term[2] == constant(term.type(), identity_of(kind, term.type()))) {
      TileBranch branch{.condition = term[0]};
      accumulate(branch.then_body, total, kind, term[1]);
      out.statements.push_back({std::move(branch)});
    } else {
      assign(out, total->buffer->name, total, call(combiner_of(kind), {total, term}));
    }
  }

  [[nodiscard]] bool has_affine_bounds(const Expr& reduction) const {
    return translator_.affine(reduction[1]) && translator_.affine(reduction[2]);
  }

  /// An outermost one, so that it uses no index of another.
  [[nodiscard]] Expr find_reduction_to_open(const Expr& value) const {
    const std::vector<Expr> reductions = collect(value, Op::Reduce);
    for (const Expr& reduction : reductions) {
      const auto binds_in_it = [&](const Expr& other) {
        return std::ranges::count(free_vars(reduction), other[0]) > 0;
      };
      if (!is_arg_reduction(reduction->reduction) && has_affine_bounds(reduction) && is_worth_opening(reduction) &&
          always_evaluates(value, reduction) && std::ranges::none_of(reductions, binds_in_it)) {
        return reduction;
      }
    }
    return {};
  }

  [[nodiscard]] bool is_worth_opening(const Expr& reduction) const {
    const auto length = [](const Expr& of) { return static_cast<double>(simplify(of[2] - of[1])->range.highest); };
    double longest = 0;
    double terms = 1;
    for (Expr inner = reduction; inner.op() == Op::Reduce; inner = inner[3]) {
      longest = std::max(longest, length(inner));
      terms *= length(inner);
    }
    const bool is_recurrent =
        std::ranges::any_of(written_, [&](const Buffer& buffer) { return reads(reduction, buffer); });
    return longest > kLongestWindow && (!is_float(reduction.type()) || !is_recurrent || terms <= kLongestRecurrentSum);
  }

  AffineTranslator& translator_;
  NameSupply& names_;
  std::unordered_set<Buffer> written_;
  bool is_rectangular_ = true;  // the loops around the current place have constant bounds, and no branch is around it
};

}  // namespace

std::string find_obstacle(const TileStatement& statement, AffineTranslator& translator) {
  std::string obstacle;
  for_each_statement(statement, [&](const TileStatement& inner) {
    if (!obstacle.empty()) return;
    if (const auto* op = std::get_if<TileOp>(&inner.node)) {
      obstacle = find_obstacle(*op, translator);
    } else if (const auto* loop = std::get_if<TileLoop>(&inner.node)) {
      if (!is_plain_loop(*loop)) obstacle = fmt::format("an earlier step has shaped '{}'", loop->name);
      if (!translator.affine(loop->begin) || !translator.affine(loop->end))
        obstacle = fmt::format("the bounds of '{}' are not affine", loop->name);
    } else if (!translator.outcomes(std::get<TileBranch>(inner.node).condition).is_exact && !can_predicate(inner)) {
      obstacle = "a condition that is not affine guards a loop, or a subscript";
    }
  });
  return obstacle;
}

TileBlock to_plain_form(std::span<const TileStatement> region, AffineTranslator& translator, NameSupply& names) {
  TileBlock plain;
  Flattener(region, translator, names).append(plain, region, Expr());
  return plain;
}

}  // namespace tw::polyhedral
