#include "schedule/polyhedral/boxes.h"

#include <isl/constraint.h>
#include <isl/ilp.h>
#include <isl/map.h>
#include <isl/set.h>

#include <algorithm>
#include <numeric>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "tile/access.h"
#include "tile/neutral_element.h"

namespace tw::polyhedral {
namespace {

using isl::make;

/// A copy costs as much as a few terms for each element.
constexpr int64_t kFewestTermsPerElement = 16;

bool is_long_contraction(const Part& part, const std::vector<int64_t>& spans) {
  if (!part.statement->accumulation) return false;
  const TileOp op = as_operation(part, spans);
  return is_contraction(op) && point_count(op, AxisKind::Reduce) >= kFewestTermsPerElement;
}

bool precedes_all_writes(const Model& model, const Statement& reader, const Access& read) {
  return std::ranges::all_of(model.statements(), [&](const Statement& writer) {
    const Access& write = writer.accesses.front();
    if (write.element->buffer != read.element->buffer) return true;
    const isl::Map meeting = make(isl_map_apply_range, write.elements, make(isl_map_reverse, read.elements));
    return isl::is_empty(meeting & Model::earlier(writer, reader));
  });
}

void for_each_mutable_op(TileBlock& block, const std::function<void(TileOp&)>& action) {
  for (TileStatement& statement : block.statements) {
    if (auto* op = std::get_if<TileOp>(&statement.node)) action(*op);
    for (TileBlock* inner : blocks_of(statement)) for_each_mutable_op(*inner, action);
  }
}

TileStatement copy_in_loops(const Buffer& tensor, const Buffer& copy) {
  const Expr zero = index_constant(0);
  std::vector<Expr> element(tensor->shape.size());
  for (size_t i = 0; i < element.size(); ++i)
    element[i] = make_var("e" + std::to_string(i), ScalarType::I64, index_range(zero, tensor->shape[i]));
  TileStatement nest{TileOp{.name = copy->name, .target = load(copy, element), .value = load(tensor, element)}};
  for (size_t i = element.size(); i-- > 0;) {
    nest = {TileLoop{.name = element[i]->name,
                     .index = element[i],
                     .begin = zero,
                     .end = tensor->shape[i],
                     .body = {.statements = {nest}}}};
  }
  return nest;
}

/// The most instances on one line along a dimension.
int64_t longest_chord(const Part& part, size_t along) {
  isl::Map pairs = make(isl_map_from_domain_and_range, part.instances, part.instances);
  for (size_t dimension = 0; dimension < part.statement->dimensions.size(); ++dimension) {
    if (dimension != along) pairs = agreeing(pairs, dimension);
  }
  return isl::integer(make(isl_set_dim_max_val, make(isl_map_deltas, pairs), along)) + 1;
}

/// The conditions that cut a part out of its box.
struct Slopes {
  std::vector<Expr> of_results;
  std::vector<Expr> of_terms;
};

/// Nothing unless the long dimensions are bound by inequalities among themselves alone.
std::optional<Slopes> find_slopes(const Part& part, const std::vector<int64_t>& spans) {
  const auto pieces = pieces_of(make(isl_set_remove_redundancies, make(isl_set_coalesce, part.instances)));
  if (pieces.size() != 1 || isl::count(isl_basic_set_dim(pieces[0].get(), isl_dim_div)) != 0) return std::nullopt;
  const unsigned parameters = isl::count(isl_basic_set_dim(pieces[0].get(), isl_dim_param));
  Slopes slopes;
  for (const auto& constraint : constraints_of(pieces[0])) {
    Expr slack = index_constant(isl::integer(make(isl_constraint_get_constant_val, constraint.get())));
    std::vector<size_t> involved;
    for (size_t dimension = 0; dimension < spans.size(); ++dimension) {
      const int64_t factor =
          isl::integer(make(isl_constraint_get_coefficient_val, constraint.get(), isl_dim_set, dimension));
      if (factor != 0) involved.push_back(dimension);
      slack = slack + part.statement->dimensions[dimension].index * factor;
    }
    const auto is_long = [&](size_t dimension) { return spans[dimension] > 1; };
    if (std::ranges::none_of(involved, is_long)) continue;
    if (!std::ranges::all_of(involved, is_long) || isl::truth(isl_constraint_is_equality(constraint.get())) ||
        isl::truth(isl_constraint_involves_dims(constraint.get(), isl_dim_param, 0, parameters))) {
      return std::nullopt;
    }
    if (involved.size() == 1) continue;
    const auto is_reduced = [&](size_t dimension) { return reduces(*part.statement, dimension); };
    (std::ranges::any_of(involved, is_reduced) ? slopes.of_terms : slopes.of_results)
        .push_back(simplify(less_equal(index_constant(0), slack)));
  }
  return slopes;
}

isl::Set box_around(const Part& part, const std::vector<bool>& coupled) {
  isl::Set box = part.instances;
  for (size_t dimension = 0; dimension < coupled.size(); ++dimension) {
    if (coupled[dimension]) box = make(isl_set_eliminate, box, isl_dim_set, dimension, 1);
  }
  for (size_t dimension = 0; dimension < coupled.size(); ++dimension) {
    if (!coupled[dimension]) continue;
    box = make(isl_set_lower_bound_val, box, isl_dim_set, dimension,
               make(isl_set_dim_min_val, part.instances, dimension));
    box = make(isl_set_upper_bound_val, box, isl_dim_set, dimension,
               make(isl_set_dim_max_val, part.instances, dimension));
  }
  return box;
}

/// One instance for each result.
isl::Set results_in(isl::Set instances, const Statement& statement, const std::vector<int64_t>& spans) {
  for (size_t dimension = 0; dimension < spans.size(); ++dimension) {
    if (!reduces(statement, dimension) || spans[dimension] == 1) continue;
    instances = make(isl_set_eliminate, instances, isl_dim_set, dimension, 1);
    instances = make(isl_set_fix_si, instances, isl_dim_set, dimension, 0);
  }
  return instances;
}

/// The element for each result in a new buffer that spans the box, in the order of the target's memory.
Expr make_totals(const Part& part, const std::vector<int64_t>& spans, const std::string& name) {
  const Statement& statement = *part.statement;
  std::vector<size_t> results;
  for (size_t dimension = 0; dimension < spans.size(); ++dimension) {
    if (spans[dimension] > 1 && !reduces(statement, dimension)) results.push_back(dimension);
  }
  std::ranges::stable_sort(results, std::greater<>(), [&](size_t dimension) {
    return std::abs(access_stride(statement.op->target, statement.dimensions[dimension].index).value_or(0));
  });
  BufferNode node{.name = name, .type = statement.op->target.type()};
  std::vector<Expr> subscripts;
  subscripts.reserve(results.size());
  for (const size_t dimension : results) {
    const Interval range = range_of(part.instances, dimension);
    node.shape.push_back(index_constant(range.highest - range.lowest + 1));
    subscripts.push_back(statement.dimensions[dimension].index - range.lowest);
  }
  return load(make_buffer(std::move(node)), std::move(subscripts));
}

/// The indices' own ranges may be wider than the box.
bool is_safe_in_box(const Part& part, const Expr& term) {
  ExprMap<Expr> narrowed;
  for (size_t dimension = 0; dimension < part.statement->dimensions.size(); ++dimension) {
    const Var& index = part.statement->dimensions[dimension].index;
    narrowed[index] = make_var(index->name, ScalarType::I64, range_of(part.instances, dimension));
  }
  return is_safe_without_guards(substitute(term, narrowed));
}

/// `a * b if c else 0` as `(a if c else 0) * b`, where `a` has all the indices of `c`: that is a product of two
/// operands again. Nothing unless each condition has such a factor.
Expr with_zero_factors(const Expr& term, const std::vector<Expr>& conditions) {
  const bool is_negated = term.op() == Op::Neg;
  const Expr& product = is_negated ? term[0] : term;
  if (product.op() != Op::Mul || conditions.empty()) return {};
  std::vector<Expr> factors = {is_negated ? call(Op::Neg, {product[0]}) : product[0], product[1]};
  for (const Expr& condition : conditions) {
    const auto factor = std::ranges::find_if(factors, [&](const Expr& candidate) {
      return std::ranges::all_of(free_vars(condition), [&](const Var& index) { return uses(candidate, index); });
    });
    if (factor == factors.end()) return {};
    *factor = select(condition, *factor, integer_constant(term.type(), 0));
  }
  return factors[0] * factors[1];
}

/// The sum of `term` over all values that the reduced dimensions of a part take.
Expr sum_over_terms(const Part& part, Expr term) {
  for (size_t dimension = part.statement->dimensions.size(); dimension-- > 0;) {
    if (!reduces(*part.statement, dimension) || span_of(part, unit_form(*part.statement, dimension)) == 1) continue;
    const Var& index = part.statement->dimensions[dimension].index;
    const Interval range = range_of(part.instances, dimension);
    const Var own = make_var(index->name, ScalarType::I64, range);
    term = reduce(ReduceKind::Sum, own, index_constant(range.lowest), index_constant(range.highest + 1),
                  substitute(term, {{index, own}}));
  }
  return term;
}

}  // namespace

void copy_overwritten_operands(TileBlock& plain, std::span<const TileLoop* const> around, uint64_t budget,
                               NameSupply& names) {
  std::map<const TileOp*, ExprMap<Expr>> redirected;
  std::vector<std::pair<Buffer, Buffer>> copies;
  std::unordered_set<Buffer> locals(plain.locals.begin(), plain.locals.end());
  for (const TileStatement& root : plain.statements) {
    for_each_statement(root, [&](const TileStatement& statement) {
      for (const TileBlock* block : blocks_of(statement)) locals.insert(block->locals.begin(), block->locals.end());
    });
  }
  const Model model(plain.statements, around, budget);
  for (const Statement& statement : model.statements()) {
    const Buffer& tensor = statement.op->target->buffer;
    if (!statement.accumulation || !reads(statement.accumulation->term, tensor) || locals.contains(tensor) ||
        isl::is_empty(statement.instances)) {
      continue;
    }
    const Part part{.statement = &statement, .instances = statement.instances};
    const std::vector<int64_t> spans = spans_of(part);
    if (!is_long_contraction(part, spans) ||
        point_count(as_operation(part, spans)) / kFewestTermsPerElement < element_count(tensor)) {
      continue;
    }
    for (const Access& read : statement.accesses) {
      if (read.writes || read.element->buffer != tensor || !precedes_all_writes(model, statement, read)) continue;
      auto copy = std::ranges::find(copies, tensor, &std::pair<Buffer, Buffer>::first);
      if (copy == copies.end()) {
        const BufferNode node{
            .name = names.claim(tensor->name + "_before"), .type = tensor->type, .shape = tensor->shape};
        copy = copies.emplace(copy, tensor, make_buffer(node));
      }
      redirected[statement.op][read.element] = load(copy->second, read.element->operands, read.element->loc);
    }
  }
  for_each_mutable_op(plain, [&](TileOp& op) { op.value = substitute(op.value, redirected[&op]); });
  for (const auto& [tensor, copy] : copies) {
    plain.locals.push_back(copy);
    plain.statements.insert(plain.statements.begin(), copy_in_loops(tensor, copy));
  }
}

bool add_boxed_contraction(TileBlock& out, const Part& part, const isl::Set& context, Generator& generator) {
  const Statement& statement = *part.statement;
  const std::vector<int64_t> spans = spans_of(part);
  std::vector<bool> coupled = find_coupled(part);
  for (size_t dimension = 0; dimension < spans.size(); ++dimension)
    coupled[dimension] = coupled[dimension] && spans[dimension] > 1;
  if (std::ranges::count(coupled, true) == 0 || !is_long_contraction(part, spans)) return false;
  for (size_t dimension = 0; dimension < spans.size(); ++dimension) {
    if (coupled[dimension] && 2 * longest_chord(part, dimension) < spans[dimension]) return false;
  }
  const std::optional<Slopes> slopes = find_slopes(part, spans);
  if (!slopes) return false;

  const auto& [kind, term] = *statement.accumulation;
  const bool is_safe = is_safe_in_box(part, term);
  Expr guard = std::accumulate(slopes->of_terms.begin(), slopes->of_terms.end(), bool_constant(true), both);
  if (!is_safe) guard = std::accumulate(slopes->of_results.begin(), slopes->of_results.end(), guard, both);
  TileOp op = *statement.op;
  Statement boxed = statement;
  boxed.op = &op;
  const Expr guarded = simplify(select(guard, term, neutral_element(kind, term.type())));
  const Expr padded = kind == ReduceKind::Sum && is_safe ? with_zero_factors(term, slopes->of_terms) : Expr();
  // A zero factor differs from a dropped term only where the other is not finite, and then the sum is NaN.
  const bool needs_mending = padded && is_float(term.type());
  boxed.accumulation->term = padded ? padded : guarded;
  const Part box{.statement = &boxed, .instances = box_around(part, coupled), .tile = part.tile, .suffix = "_box"};
  const isl::Set results = results_in(part.instances, statement, spans);
  if (!needs_mending && !reads(term, op.target->buffer) &&
      isl::is_subset(results_in(box.instances, statement, spans), results)) {
    generator.add_operation(out, box, context);
    return true;
  }

  const Expr total = make_totals(part, spans, generator.new_name(op.target->buffer->name + "_terms"));
  TileBlock block{.locals = {total->buffer}};
  op.target = total;
  generator.add_operation(block, box, context);
  for_each_mutable_op(block, [](TileOp& written) { written.reduction->first = bool_constant(true); });
  op.target = statement.op->target;
  const Expr sum = needs_mending ? select(call(Op::IsNan, {total}), sum_over_terms(part, guarded), total) : total;
  op.value = call(combiner_of(kind), {op.target, sum});
  generator.add_operation(block, {.statement = &boxed, .instances = results, .tile = part.tile}, context);
  add_guarded(out, bool_constant(true), std::move(block));
  return true;
}

}  // namespace tw::polyhedral
