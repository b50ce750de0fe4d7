#include "schedule/polyhedral/model.h"

#include <isl/aff.h>
#include <isl/id.h>
#include <isl/map.h>
#include <isl/set.h>
#include <isl/space.h>

#include <algorithm>
#include <unordered_map>

namespace tw::polyhedral {
namespace {

using isl::make;

isl::Handle<isl_multi_id> tuple_of(const AffineTranslator& translator, const std::vector<Var>& indices) {
  isl_id_list* names = isl_id_list_alloc(translator.context(), 0);
  for (const Var& index : indices) names = isl_id_list_add(names, translator.name_of(index).copy());
  return make(isl_multi_id_from_id_list, make(isl_space_set_alloc, translator.context(), 0, indices.size()), names);
}

std::vector<Var> indices_of(const std::vector<Dimension>& dimensions) {
  std::vector<Var> indices(dimensions.size());
  std::ranges::transform(dimensions, indices.begin(), &Dimension::index);
  return indices;
}

/// What holds at a place in the region.
struct Surroundings {
  std::vector<const TileLoop*> loops;
  isl::Set points;
  bool is_exact = true;
  std::vector<Expr> controls;  // bounds and conditions
};

class StatementFinder {
 public:
  StatementFinder(AffineTranslator& translator, std::vector<Statement>& found)
      : translator_(translator), found_(found) {}

  void add(std::span<const TileStatement> statements, const Surroundings& outer) {
    for (const TileStatement& statement : statements) {
      std::visit([&](const auto& node) { this->add(node, outer); }, statement.node);
    }
  }

 private:
  void add(const TileBlock& block, const Surroundings& outer) {
    for (const Buffer& local : block.locals) depths_[local] = outer.loops.size();
    add(block.statements, outer);
  }

  void enter(Surroundings& place, const Var& index, const Expr& begin, const Expr& end) {
    place.points = place.points & translator_.points(index, begin, end);
    place.is_exact = place.is_exact && translator_.affine(begin) && translator_.affine(end);
    place.controls.insert(place.controls.end(), {begin, end});
  }

  void add(const TileLoop& loop, Surroundings place) {
    enter(place, loop.index, loop.begin, loop.end);
    place.loops.push_back(&loop);
    add(loop.body, place);
  }

  void add(const TileBranch& branch, Surroundings place) {
    const AffineTranslator::Outcomes sides = translator_.outcomes(branch.condition);
    const isl::Set points = place.points;
    place.is_exact = place.is_exact && sides.is_exact;
    place.controls.push_back(branch.condition);
    place.points = points & sides.when_true;
    add(branch.then_body, place);
    place.points = points & sides.when_false;
    add(branch.else_body, place);
  }

  void add(const TileOp& op, Surroundings place) {
    Statement statement{.op = &op, .loops = place.loops, .accumulation = plain_accumulation_of(op)};
    for (const TileLoop* loop : place.loops) statement.dimensions.push_back({.name = loop->name, .index = loop->index});
    std::vector<Axis> axes = op.axes;
    std::ranges::stable_partition(axes, [](const Axis& axis) { return axis.kind != AxisKind::Reduce; });
    inner_ranges_.clear();
    for (const Axis& axis : axes) {
      if (axis.kind == AxisKind::Reduce && !statement.accumulation) {
        add_inner_range(axis.index, index_constant(0), axis.extent);
        place.controls.push_back(axis.extent);
        continue;
      }
      enter(place, axis.index, index_constant(0), axis.extent);
      statement.dimensions.push_back({.name = axis.name, .index = axis.index});
    }
    statement.is_exact = place.is_exact;
    statement.instances = make(isl_set_unbind_params, make(isl_set_coalesce, place.points),
                               tuple_of(translator_, indices_of(statement.dimensions)));
    add_accesses(statement, std::move(place.controls));
    found_.push_back(std::move(statement));
  }

  void add_accesses(Statement& statement, std::vector<Expr> roots) {
    const TileOp& op = *statement.op;
    roots.push_back(statement.accumulation ? statement.accumulation->term : op.value);
    roots.insert(roots.end(), op.target->operands.begin(), op.target->operands.end());
    if (op.reduction && !statement.accumulation) {
      roots.push_back(op.reduction->finish);
      if (!is_integer_constant(op.reduction->first, 1)) roots.push_back(op.target);
    }
    for (const Expr& root : roots) {
      for (const Expr& reduction : collect(root, Op::Reduce)) add_inner_range(reduction[0], reduction[1], reduction[2]);
    }
    statement.accesses.push_back(access_to(op.target, statement));
    statement.accesses.back().writes = true;
    ExprSet seen;
    for (const Expr& root : roots) {
      for (const Expr& element : collect(root, Op::Load)) {
        if (seen.insert(element).second) statement.accesses.push_back(access_to(element, statement));
      }
    }
  }

  /// Copies of one reduction may bind its index with different bounds.
  void add_inner_range(const Var& index, const Expr& begin, const Expr& end) {
    const isl::Set points = translator_.points(index, begin, end);
    const auto known = std::ranges::find(inner_ranges_, index, &std::pair<Var, isl::Set>::first);
    if (known == inner_ranges_.end()) {
      inner_ranges_.emplace_back(index, points);
    } else {
      known->second = known->second | points;
    }
  }

  Access access_to(const Expr& element, const Statement& statement) {
    Access access{.element = element};
    std::vector<Expr> subscripts = indices_of(statement.dimensions);
    const auto depth = depths_.find(element->buffer);
    subscripts.resize(depth == depths_.end() ? 0 : depth->second);
    subscripts.insert(subscripts.end(), element->operands.begin(), element->operands.end());
    std::vector<Var> coordinates;
    isl::Set graph = translator_.everywhere();
    for (const Expr& subscript : subscripts) {
      coordinates.push_back(make_var("subscript"));
      const auto value = translator_.affine(subscript.op() == Op::Checked ? subscript[0] : subscript);
      if (value) graph = graph & same(translator_.variable(coordinates.back()), value->function);
      access.is_exact = access.is_exact && value;
    }
    for (const auto& [index, points] : inner_ranges_) {
      if (uses(element, index)) graph = graph & points;
    }
    for (const auto& [index, points] : inner_ranges_) graph = without(graph, index);
    if (statement.op->reduction) graph = without(graph, statement.op->reduction->total);
    access.elements = make(isl_set_unbind_params_insert_domain,
                           make(isl_set_unbind_params, graph, tuple_of(translator_, coordinates)),
                           tuple_of(translator_, indices_of(statement.dimensions)));
    return access;
  }

  [[nodiscard]] isl::Set without(const isl::Set& set, const Var& index) const {
    return make(isl_set_project_out_param_id, set, translator_.name_of(index));
  }

  AffineTranslator& translator_;
  std::vector<Statement>& found_;
  std::unordered_map<Buffer, size_t> depths_;           // of the locals: the loops around their blocks
  std::vector<std::pair<Var, isl::Set>> inner_ranges_;  // of the reductions inside the current statement
};

isl::Map all_pairs(const Statement& a, const Statement& b) {
  return make(isl_map_universe, make(isl_space_map_from_domain_and_range,
                                     make(isl_space_drop_all_params, make(isl_set_get_space, a.instances.get())),
                                     make(isl_space_drop_all_params, make(isl_set_get_space, b.instances.get()))));
}

isl::Map no_pairs(const Statement& a, const Statement& b) {
  return make(isl_map_empty, make(isl_map_get_space, all_pairs(a, b).get()));
}

}  // namespace

std::optional<Accumulation> plain_accumulation_of(const TileOp& op) {
  const std::optional<Reduction>& reduction = op.reduction;
  if (reduction && (!is_integer_constant(reduction->first, 0) || reduction->finish != reduction->total))
    return std::nullopt;
  return accumulation_of(op);
}

Model::Model(std::span<const TileStatement> region, std::span<const TileLoop* const> around, uint64_t budget)
    : translator_(budget), context_(translator_.everywhere()) {
  for (const TileLoop* loop : around) context_ = context_ & translator_.points(loop->index, loop->begin, loop->end);
  StatementFinder(translator_, statements_).add(region, {.points = context_});
}

isl::Map Model::earlier(const Statement& a, const Statement& b) {
  isl::Map tied = all_pairs(a, b);
  isl::Map pairs = no_pairs(a, b);
  for (size_t dimension = 0; dimension < common_depth(a, b); ++dimension) {
    pairs = pairs | make(isl_map_order_lt, tied, isl_dim_in, dimension, isl_dim_out, dimension);
    tied = agreeing(tied, dimension);
  }
  if (&a < &b) pairs = pairs | tied;
  return make(isl_map_intersect_range, make(isl_map_intersect_domain, pairs, a.instances), b.instances);
}

Conflicts Model::conflicts(const Statement& a, const Statement& b, const Buffer& through) {
  Conflicts found{.ordered = no_pairs(a, b), .commuting = no_pairs(a, b)};
  const bool commute = a.accumulation && b.accumulation && a.accumulation->kind == b.accumulation->kind;
  bool has_any = false;
  for (const Access& first : a.accesses) {
    const Buffer& buffer = first.element->buffer;
    for (const Access& second : b.accesses) {
      if (second.element->buffer != buffer || (through && buffer != through) || (!first.writes && !second.writes))
        continue;
      isl::Map& pairs = commute && first.writes && second.writes ? found.commuting : found.ordered;
      pairs = pairs | make(isl_map_apply_range, first.elements, make(isl_map_reverse, second.elements));
      has_any = true;
    }
  }
  if (!has_any) return found;
  const isl::Map order = earlier(a, b);
  return {.ordered = make(isl_map_coalesce, found.ordered & order),
          .commuting = make(isl_map_coalesce, found.commuting & order)};
}

size_t common_depth(const Statement& a, const Statement& b) {
  if (&a == &b) return a.dimensions.size();
  return static_cast<size_t>(std::ranges::mismatch(a.loops, b.loops).in1 - a.loops.begin());
}

isl::Map agreeing(const isl::Map& pairs, size_t dimension) {
  return make(isl_map_equate, pairs, isl_dim_in, dimension, isl_dim_out, dimension);
}

}  // namespace tw::polyhedral
