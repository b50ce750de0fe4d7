#include <isl/aff.h>
#include <isl/ast.h>
#include <isl/ast_build.h>
#include <isl/id.h>
#include <isl/ilp.h>
#include <isl/map.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/union_map.h>
#include <isl/val.h>

#include <algorithm>
#include <numeric>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "schedule/polyhedral/generator.h"
#include "tile/access.h"

namespace tw::polyhedral {
namespace {

using isl::make;
using Node = isl::Handle<isl_ast_node>;

/// Each known extent of a parallel axis may have a tail of its own, which is code. Those of a reduced axis share few.
constexpr size_t kMostParallelExtents = 3;
constexpr size_t kMostReducedExtents = 128;
constexpr int64_t kLongestProgression = 4096;

/// One dimension of a part, running from `begin` in `turns` steps.
struct Level {
  size_t dimension = 0;
  Expr begin;
  Expr turns;
  int64_t step = 1;
  std::vector<int64_t> extents;
  Var index;  // stands for the dimension in the levels inside
};

/// Adds evenly spaced numbers that hold all of `rest`, whose largest is found already, if it has gaps. The depths of a
/// triangle's blocks are many, and asking for each would take long.
bool extend_by_progression(std::vector<int64_t>& found, const isl::Set& rest) {
  const isl::Set values = make(isl_set_project_out_all_params, rest);
  const int64_t least = isl::integer(make(isl_set_dim_min_val, values, 0));
  const int64_t step = isl::integer(make(isl_set_get_stride, values.get(), 0));
  if (step <= 1 || (found.back() - least) / step > kLongestProgression) return false;
  while (found.back() > least) found.push_back(found.back() - step);
  return true;
}

/// All the values in a set of one dimension, largest first; just the largest if there are many.
std::pair<std::vector<int64_t>, bool> list_values(isl::Set values, size_t most) {
  std::vector<int64_t> found;
  while (!isl::is_empty(values)) {
    const isl::Number largest = make(isl_set_dim_max_val, values, 0);
    found.push_back(isl::integer(largest));
    const bool is_dense =
        found.size() > kMostParallelExtents && found.back() + kMostParallelExtents == found.front() + 0UL;
    if (found.size() > most || is_dense) return {{found.front()}, false};
    if (found.size() == kMostParallelExtents + 1 && extend_by_progression(found, values)) return {found, true};
    values = make(isl_set_upper_bound_val, values, isl_dim_set, 0, make(isl_val_sub_ui, largest, 1));
  }
  return {found, true};
}

int count_long_strides(const Statement& statement, size_t dimension) {
  return static_cast<int>(std::ranges::count_if(statement.accesses, [&](const Access& access) {
    const int64_t stride = access_stride(access.element, statement.dimensions[dimension].index).value_or(2);
    return stride < -1 || stride > 1;
  }));
}

}  // namespace

class OperationWriter {
 public:
  OperationWriter(Generator& generator, const Part& part, const isl::Set& context)
      : generator_(generator), part_(part), statement_(*part.statement), context_(context) {}

  void write(TileBlock& out) {
    const isl::Set instances = make(isl_set_coalesce, make(isl_set_intersect_params, part_.instances, context_));
    if (isl::is_empty(instances)) return;
    if (!is_rectangular(part_) || !write_box(out, instances)) write_any_shape(out, instances);
  }

 private:
  /// One operation, even where isl's loops would tell cases of the parameters apart.
  bool write_box(TileBlock& out, const isl::Set& instances) {
    const isl::Set occupied = make(isl_set_coalesce, make(isl_set_params, instances));
    isl::Set box =
        make(isl_set_intersect_params, make(isl_set_universe, make(isl_set_get_space, instances.get())), occupied);
    std::vector<std::pair<isl::Function, isl::Function>> bounds;
    for (size_t dimension = 0; dimension < statement_.dimensions.size(); ++dimension) {
      const auto& [first, last] =
          bounds.emplace_back(make(isl_pw_aff_coalesce, make(isl_set_dim_min, instances, dimension)),
                              make(isl_pw_aff_coalesce, make(isl_set_dim_max, instances, dimension)));
      const isl::Function at = coordinate(part_, dimension);
      box = make(isl_set_coalesce,
                 box & at_most(on_instances(first, part_), at) & at_most(at, on_instances(last, part_)));
    }
    if (!isl::is_subset(box, instances)) return false;
    const auto build = make(isl_ast_build_from_context, context_ & occupied);
    const auto expression = [&](const isl::Function& function) {
      return simplify(generator_.expression_of(make(isl_ast_build_expr_from_pw_aff, build.get(), function)));
    };
    std::vector<Level> levels;
    std::vector<Expr> point;
    for (const auto& [first, last] : bounds) {
      const size_t dimension = point.size();
      const isl::Function extent = make(isl_pw_aff_coalesce, last - first + generator_.translator_.fixed(1));
      const auto [extents, is_complete] =
          list_values(make(isl_set_from_pw_aff, extent),
                      reduces(statement_, dimension) ? kMostReducedExtents : kMostParallelExtents);
      const Expr begin = as_extreme(first, Op::Max);
      const Expr end = as_extreme(last, Op::Min);
      point.push_back(begin ? simplify(begin) : expression(first));
      if (extents.front() == 1) continue;
      const Expr turns =
          maximum(minimum(begin && end ? end - begin + 1 : expression(extent), index_constant(extents.front())),
                  index_constant(1));
      levels.push_back({.dimension = dimension,
                        .begin = point.back(),
                        .turns = turns,
                        .extents = is_complete ? extents : std::vector<int64_t>(),
                        .index = make_var("point")});
      point.back() = levels.back().index;
    }
    const auto outside = make(isl_ast_build_from_context, context_);
    add_guarded(out, generator_.condition_of(make(isl_ast_build_expr_from_set, outside.get(), occupied)),
                {.statements = {{operation(levels, point)}}});
    return true;
  }

  /// A function that is the least or the greatest of its pieces, as that; nothing for another.
  [[nodiscard]] Expr as_extreme(const isl::Function& function, Op op) const {
    std::vector<isl::Handle<isl_aff>> pieces;
    const auto collect_piece = [](isl_set* where, isl_aff* sum, void* found) {
      isl_set_free(where);
      static_cast<decltype(pieces)*>(found)->emplace_back(sum);
      return isl_stat_ok;
    };
    if (isl_pw_aff_foreach_piece(function.get(), collect_piece, &pieces) != isl_stat_ok) isl::fail_budget();
    Expr extreme;
    for (const auto& sum : pieces) {
      const isl::Function piece = make(isl_pw_aff_from_aff, sum);
      if (isl_aff_dim(sum.get(), isl_dim_div) != 0 || isl::integer(make(isl_aff_get_denominator_val, sum.get())) != 1 ||
          !isl::is_empty(op == Op::Min ? below(piece, function) : below(function, piece))) {
        return {};
      }
      extreme = extreme ? call(op, {extreme, generator_.expression_of(sum)}) : generator_.expression_of(sum);
    }
    return extreme;
  }

  /// Dimensions whose bounds depend on each other come first, as all but the last of them must be loops.
  void write_any_shape(TileBlock& out, const isl::Set& instances) {
    const std::vector<bool> coupled = find_coupled(part_);
    order_.resize(coupled.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater<>(), [&](size_t dimension) {
      if (coupled[dimension]) return 2 + count_long_strides(statement_, dimension);
      return reduces(statement_, dimension) ? 0 : 1;
    });
    isl::Map schedule = make(isl_map_from_domain, instances);
    isl_ctx* context = generator_.translator_.context();
    isl_id_list* iterators = isl_id_list_alloc(context, 0);
    for (size_t depth = 0; depth < order_.size(); ++depth) {
      schedule = make(isl_map_equate, make(isl_map_add_dims, schedule, isl_dim_out, 1), isl_dim_in, order_[depth],
                      isl_dim_out, depth);
      iterators = isl_id_list_add(iterators, isl_id_alloc(context, ("c" + std::to_string(depth)).c_str(), nullptr));
    }
    const auto build = make(isl_ast_build_set_iterators, make(isl_ast_build_from_context, context_), iterators);
    schedule = make(isl_map_set_tuple_name, schedule, isl_dim_in, "S");
    write_node(out, make(isl_ast_build_node_from_schedule_map, build.get(), make(isl_union_map_from_map, schedule)));
  }

  void write_node(TileBlock& out, const Node& node) {
    switch (isl_ast_node_get_type(node.get())) {
      case isl_ast_node_block: {
        const std::unique_ptr<isl_ast_node_list, decltype(&isl_ast_node_list_free)> children(
            isl_ast_node_block_get_children(node.get()), isl_ast_node_list_free);
        for (unsigned i = 0; i < isl::count(isl_ast_node_list_size(children.get())); ++i)
          write_node(out, make(isl_ast_node_list_get_at, children.get(), i));
        return;
      }
      case isl_ast_node_if: {
        TileBranch branch{.condition = simplify(generator_.condition_of(make(isl_ast_node_if_get_cond, node.get())))};
        write_node(branch.then_body, make(isl_ast_node_if_get_then_node, node.get()));
        if (isl::truth(isl_ast_node_if_has_else_node(node.get())))
          write_node(branch.else_body, make(isl_ast_node_if_get_else_node, node.get()));
        out.statements.push_back({std::move(branch)});
        return;
      }
      case isl_ast_node_for:
      case isl_ast_node_user:
        if (!write_as_axes(out, node)) write_loop(out, node);
        return;
      default: isl::fail_budget();
    }
  }

  /// Also gives the node's iterator its value.
  Level level_of(const Node& node, Expr** value = nullptr) {
    const isl::Name name = make(isl_ast_expr_get_id, make(isl_ast_node_for_get_iterator, node.get()).get());
    const auto test = make(isl_ast_node_for_get_cond, node.get());
    const Expr begin = generator_.expression_of(make(isl_ast_node_for_get_init, node.get()));
    const Expr limit = generator_.expression_of(make(isl_ast_expr_op_get_arg, test.get(), 1));
    const int64_t step = *as_integer(generator_.expression_of(make(isl_ast_node_for_get_inc, node.get())));
    if (name.get() == nullptr) isl::fail_budget();
    const std::string iterator = isl_id_get_name(name.get());
    const Expr length = distance(begin, limit) + (isl_ast_expr_op_get_type(test.get()) == isl_ast_expr_op_le ? 1 : 0);
    const Level level{.dimension = order_.at(std::stoul(iterator.substr(1))),
                      .begin = simplify(begin),
                      .turns = simplify(maximum(floor_div(length + (step - 1), step), index_constant(0))),
                      .step = step,
                      .index = make_var("point", ScalarType::I64, index_range(begin, limit + 1))};
    Expr& slot = generator_.values_[iterator] = level.index;
    if (value != nullptr) *value = &slot;
    return level;
  }

  /// False unless the node is a perfect nest in which no bound depends on an index that it cannot as an axis.
  bool write_as_axes(TileBlock& out, Node node) {
    std::vector<Level> levels;
    for (; isl_ast_node_get_type(node.get()) == isl_ast_node_for; node = make(isl_ast_node_for_get_body, node.get())) {
      const Level level = level_of(node);
      const auto shapes_it = [&](const Level& outer) {
        return uses(level.turns, outer.index) ||
               (uses(level.begin, outer.index) && !reduces(statement_, level.dimension) &&
                reduces(statement_, outer.dimension));
      };
      if (std::ranges::any_of(levels, shapes_it)) return false;
      levels.push_back(level);
    }
    if (isl_ast_node_get_type(node.get()) == isl_ast_node_error) isl::fail_budget();
    if (isl_ast_node_get_type(node.get()) != isl_ast_node_user) return false;
    const auto call = make(isl_ast_node_user_get_expr, node.get());
    std::vector<Expr> point(statement_.dimensions.size());
    for (size_t i = 0; i < point.size(); ++i)
      point[i] = generator_.expression_of(make(isl_ast_expr_op_get_arg, call.get(), i + 1));
    Expr is_occupied = bool_constant(true);
    for (const Level& level : levels) {
      // A reduced dimension moves the target after all if another follows from it.
      for (size_t i = 0; i < point.size(); ++i) {
        if (!reduces(statement_, level.dimension) || reduces(statement_, i) || !uses(point[i], level.index)) continue;
        return false;
      }
      is_occupied = both(is_occupied, less(index_constant(0), level.turns));
    }
    add_guarded(out, is_occupied, {.statements = {{operation(levels, point)}}});
    return true;
  }

  void write_loop(TileBlock& out, const Node& node) {
    Expr* value = nullptr;
    const Level level = level_of(node, &value);
    TileLoop loop{.name = generator_.names_.claim(statement_.dimensions[level.dimension].name),
                  .begin = index_constant(0),
                  .end = level.turns,
                  .independent = !reduces(statement_, level.dimension)};
    loop.index = make_var(loop.name, ScalarType::I64, index_range(loop.begin, loop.end));
    *value = simplify(level.begin + loop.index * level.step);
    write_node(loop.body, make(isl_ast_node_for_get_body, node.get()));
    out.statements.push_back({std::move(loop)});
  }

  TileOp operation(const std::vector<Level>& levels, const std::vector<Expr>& point) {
    const TileOp& source = *statement_.op;
    TileOp op{.name = generator_.names_.claim(source.name + part_.suffix),
              .target = source.target,
              .value = source.value,
              .reduction = source.reduction};
    NameSupply axis_names;
    ExprMap<Expr> steps;
    for (const Level& level : levels) {
      const AxisKind kind = reduces(statement_, level.dimension) ? AxisKind::Reduce : AxisKind::Parallel;
      op.axes.push_back(make_axis(axis_names.claim(statement_.dimensions[level.dimension].index->name), level.turns,
                                  kind, level.extents));
      steps[level.index] = substitute(level.begin, steps) + op.axes.back().index * level.step;
    }
    if (std::ranges::count(op.axes, AxisKind::Reduce, &Axis::kind) > 0) {
      op.value = statement_.accumulation->term;
      op.reduction = plain_reduction(statement_.accumulation->kind, op.value.type());
      op.reduction->first = bool_constant(false);
    }
    ExprMap<Expr> indices;
    for (const Axis& axis : source.axes) {
      op.axes.push_back(make_axis(axis_names.claim(axis.name), axis.extent, axis.kind));
      indices[axis.index] = op.axes.back().index;
    }
    for (size_t i = 0; i < point.size(); ++i) {
      const Var& index = statement_.dimensions[i].index;
      indices[index] = substitute(point[i], steps);
      op.indices.push_back({.name = index->name, .value = index});
    }
    substitute_in(op, indices);
    return op;
  }

  Generator& generator_;
  const Part& part_;
  const Statement& statement_;
  const isl::Set& context_;
  std::vector<size_t> order_;  // the dimension at each depth of isl's loops
};

void Generator::add_operation(TileBlock& out, const Part& part, const isl::Set& context) {
  OperationWriter(*this, part, context).write(out);
}

}  // namespace tw::polyhedral
