#include "schedule/polyhedral/generator.h"

#include <isl/aff.h>
#include <isl/ast.h>
#include <isl/ast_build.h>
#include <isl/constraint.h>
#include <isl/fixed_box.h>
#include <isl/id.h>
#include <isl/map.h>
#include <isl/set.h>
#include <isl/val.h>

#include <algorithm>

#include "expr/interval.h"
#include "expr/linear.h"
#include "expr/simplify.h"
#include "program/isl_expression.h"
#include "schedule/polyhedral/plain_form.h"

namespace tw::polyhedral {
namespace {

using isl::make;

/// A longer loop is held to the turns that have work, where those do not form a convex set.
constexpr int64_t kMostIdleTurns = 256;

std::string text_of(const isl::Name& name) {
  if (name.get() == nullptr) isl::fail_budget();
  return isl_id_get_name(name.get());
}

std::vector<Expr> operands_of(const Expr& expr, Op op) {
  if (expr.op() != op) return {expr};
  std::vector<Expr> all = operands_of(expr[0], op);
  std::ranges::copy(operands_of(expr[1], op), std::back_inserter(all));
  return all;
}

Expr joined(Op op, const Expr& so_far, const Expr& next) { return so_far ? call(op, {so_far, next}) : next; }

isl::Set convex_hull(const isl::Set& set) {
  return make(isl_set_from_basic_set, make(isl_set_simple_hull, make(isl_set_remove_divs, set)));
}

/// Whether an operation runs over all of one dimension of a buffer. Those that add up the threads' shares or fill a
/// transposed copy do, however little of it the statements touch.
bool spans_dimension(const TileBlock& block, const Buffer& buffer, size_t dimension) {
  bool spans = false;
  for (const TileStatement& statement : block.statements) {
    for_each_op(statement, [&](const TileOp& op) {
      for (const Expr& access : touched_by(op)) {
        if (access->buffer != buffer) continue;
        const auto axis = std::ranges::find(op.axes, access[dimension], &Axis::index);
        spans = spans || (axis != op.axes.end() && axis->extent == buffer->shape[dimension]);
      }
    });
  }
  return spans;
}

}  // namespace

Generator::Generator(const Model& model, std::span<const TileLoop* const> around, NameSupply& names)
    : translator_(model.translator()), names_(names) {
  for (const TileLoop* loop : around) values_[text_of(translator_.name_of(loop->index))] = loop->index;
}

const Expr& Generator::value_of(const Var& parameter) const {
  return values_.at(text_of(translator_.name_of(parameter)));
}

void Generator::add_loops(TileBlock& out, const Nest& nest, std::span<const LoopRequest> loops, const Body& body) {
  isl::Set points = translator_.nowhere();
  for (const Part& part : nest.parts) points = points | make(isl_set_remove_divs, make(isl_set_params, part.instances));
  add_loop(out, points, nest.context, loops, body);
}

void Generator::add_loop(TileBlock& out, const isl::Set& points, const isl::Set& context,
                         std::span<const LoopRequest> loops, const Body& body) {
  if (loops.empty()) {
    body(out, context);
    return;
  }
  const LoopRequest& request = loops.front();
  const isl::Name name = translator_.name_of(request.parameter);
  const isl::Function index = translator_.variable(request.parameter);
  isl::Set shadow = points;
  for (const LoopRequest& inner : loops.subspan(1))
    shadow = make(isl_set_project_out_param_id, shadow, translator_.name_of(inner.parameter));
  const Interval range = range_of(make(isl_set_from_pw_aff, make(isl_pw_aff_intersect_params, index, points)), 0);
  isl::Set bounds = at_most(translator_.fixed(range.lowest), index) & at_most(index, translator_.fixed(range.highest));
  if (!request.is_whole) {
    bounds = convex_hull(shadow) & bounds;
    bounds = make(isl_set_gist, bounds, convex_hull(context));
  }
  const auto pieces = pieces_of(make(isl_set_remove_divs, bounds));
  ensure(pieces.size() == 1, "the bounds of a loop are not convex");

  Expr begin;
  Expr end;
  Expr guard = bool_constant(true);
  Expr& value = values_[text_of(name)] = request.parameter;
  for (const auto& constraint : constraints_of(pieces.front())) {
    const Expr sum = expression_of(make(isl_constraint_get_aff, constraint.get()));
    const bool is_equality = isl::truth(isl_constraint_is_equality(constraint.get()));
    for (const int64_t sign : {1, -1}) {
      if (sign < 0 && !is_equality) break;
      LinearForm slack = linear_form(sum * sign);
      const int64_t factor = slack.coefficient_of(request.parameter);
      slack.add(request.parameter, -factor);
      const Expr rest = to_expr(slack);
      if (factor == 0) guard = both(guard, less_equal(index_constant(0), rest));
      if (factor > 0) begin = joined(Op::Max, begin, floor_div(rest * -1 + (factor - 1), factor));
      if (factor < 0) end = joined(Op::Min, end, floor_div(rest, -factor) + 1);
    }
  }
  ensure(begin && end, "a loop has no bound");
  const Expr turns = distance(begin, end);
  if (!request.independent && loops.size() == 1 && turns->range.highest > kMostIdleTurns &&
      !isl::is_empty(shadow & context) && !isl::is_subset(bounds & context, shadow)) {
    const auto [first, last] = exact_bounds(shadow, request.parameter, context);
    begin = maximum(begin, first);
    end = minimum(end, last + 1);
  }
  TileLoop loop{.begin = request.independent ? index_constant(0) : simplify(begin),
                .end = request.independent ? simplify(maximum(turns, index_constant(0))) : simplify(end),
                .independent = request.independent};
  const bool is_single = is_integer_constant(turns, 1);
  if (is_single) {
    value = simplify(begin);
  } else {
    loop.name = names_.claim(request.name);
    loop.index = make_var(loop.name, ScalarType::I64, request.independent ? index_range(loop.begin, loop.end) : range);
    value = request.independent ? simplify(begin + loop.index) : loop.index;
  }
  add_loop(loop.body, points, context & make(isl_set_from_basic_set, pieces.front()), loops.subspan(1), body);
  add_guarded(out, guard, is_single ? std::move(loop.body) : TileBlock{.statements = {{std::move(loop)}}});
}

std::pair<Expr, Expr> Generator::exact_bounds(const isl::Set& points, const Var& parameter,
                                              const isl::Set& context) const {
  const isl::Set turns = make(
      isl_set_project_out_param_id,
      make(isl_set_from_pw_aff, make(isl_pw_aff_intersect_params, translator_.variable(parameter), points & context)),
      translator_.name_of(parameter));
  const auto build = make(isl_ast_build_from_context, make(isl_set_coalesce, make(isl_set_params, turns)));
  const auto expression = [&](const isl::Function& bound) {
    return expression_of(make(isl_ast_build_expr_from_pw_aff, build.get(), make(isl_pw_aff_coalesce, bound)));
  };
  return {expression(make(isl_set_dim_min, turns, 0)), expression(make(isl_set_dim_max, turns, 0))};
}

void Generator::allocate(TileBlock& block, const Nest& nest, const Buffer& local) {
  std::optional<isl::Set> touched;
  bool is_exact = true;
  for (const Part& part : nest.parts) {
    for (const Access& access : part.statement->accesses) {
      if (access.element->buffer != local) continue;
      const isl::Set elements = make(isl_set_apply, part.instances, access.elements);
      touched = touched ? *touched | elements : elements;
      is_exact = is_exact && access.is_exact;
    }
  }
  if (!touched) return;
  BufferNode node = *local;
  std::vector<Expr> origin(node.shape.size(), index_constant(0));
  const std::unique_ptr<isl_fixed_box, decltype(&isl_fixed_box_free)> box(
      isl_set_get_simple_fixed_box_hull(make(isl_set_remove_divs, *touched).get()), isl_fixed_box_free);
  if (is_exact && isl::truth(isl_fixed_box_is_valid(box.get()))) {
    const auto offsets = make(isl_fixed_box_get_offset, box.get());
    const auto sizes = make(isl_fixed_box_get_size, box.get());
    for (size_t dimension = 0; dimension < origin.size(); ++dimension) {
      const int64_t size = isl::integer(make(isl_multi_val_get_at, sizes.get(), dimension));
      const auto offset = make(isl_multi_aff_get_at, offsets.get(), dimension);
      const bool is_whole = isl::integer(make(isl_aff_get_denominator_val, offset.get())) == 1 &&
                            isl_aff_dim(offset.get(), isl_dim_div) == 0;
      if (!is_whole || size >= *as_integer(node.shape[dimension]) || spans_dimension(block, local, dimension)) continue;
      node.shape[dimension] = index_constant(size);
      origin[dimension] = expression_of(offset);
    }
  }
  const Buffer smaller = make_buffer(std::move(node));
  block.locals.push_back(smaller);
  redirect(block, local, [&](const Expr& access) {
    std::vector<Expr> subscripts = access->operands;
    for (size_t dimension = 0; dimension < origin.size(); ++dimension) {
      const bool is_only = is_exact && is_integer_constant(smaller->shape[dimension], 1) &&
                           !contains(subscripts[dimension], Op::Checked);
      subscripts[dimension] = is_only ? index_constant(0) : simplify(subscripts[dimension] - origin[dimension]);
    }
    return load(smaller, std::move(subscripts), access->loc);
  });
}

Expr Generator::expression_of(const isl::Handle<isl_aff>& sum) const {
  Expr result = index_constant(isl::integer(make(isl_aff_get_constant_val, sum.get())));
  for (unsigned i = 0; i < isl::count(isl_aff_dim(sum.get(), isl_dim_param)); ++i) {
    const int64_t factor = isl::integer(make(isl_aff_get_coefficient_val, sum.get(), isl_dim_param, i));
    if (factor != 0) result = result + values_.at(isl_aff_get_dim_name(sum.get(), isl_dim_param, i)) * factor;
  }
  return result;
}

Expr Generator::condition_of(const isl::Handle<isl_ast_expr>& expr) const {
  return isl::condition_of(expr, [&](const isl::Name& name) { return values_.at(text_of(name)); });
}

Expr Generator::expression_of(const isl::Handle<isl_ast_expr>& expr) const {
  return isl::expression_of(expr, [&](const isl::Name& name) { return values_.at(text_of(name)); });
}

Expr distance(const Expr& begin, const Expr& end) {
  Expr least = simplify(end - begin);
  for (const Expr& last : operands_of(end, Op::Min)) {
    for (const Expr& first : operands_of(begin, Op::Max)) {
      const int64_t most = simplify(last - first)->range.highest;
      if (most < least->range.highest) least = simplify(minimum(simplify(end - begin), index_constant(most)));
    }
  }
  return least;
}

void add_guarded(TileBlock& out, const Expr& condition, TileBlock body) {
  const Expr test = simplify(condition);
  if (is_integer_constant(test, 0) || body.statements.empty()) return;
  if (!is_integer_constant(test, 1)) {
    out.statements.push_back({TileBranch{.condition = test, .then_body = std::move(body)}});
    return;
  }
  std::ranges::move(body.locals, std::back_inserter(out.locals));
  std::ranges::move(body.statements, std::back_inserter(out.statements));
}

}  // namespace tw::polyhedral
