#include "schedule/analysis/touches.h"

#include <algorithm>

#include "expr/linear.h"
#include "tile/mentions.h"

namespace tw {
namespace {

/// A larger expression is not followed down each of its paths: its loads then count whatever their guards say.
constexpr int64_t kLargestFollowedTree = 5000;

class TouchCollector {
 public:
  explicit TouchCollector(const std::unordered_set<Buffer>& buffers)
      : buffers_(buffers), listed_(buffers.begin(), buffers.end()) {}

  void scan(std::span<const TileStatement> statements, const Touch& around, size_t position = 0) {
    for (const TileStatement& statement : statements) {
      ++position;
      if (around.path.empty() && !touches_any(statement, listed_)) continue;
      Touch here = around;
      here.path.push_back(position - 1);
      std::visit([&](const auto& node) { this->scan_node(node, here); }, statement.node);
    }
  }

  std::vector<Touch> take_touches() { return std::move(touches_); }

 private:
  void scan_node(const TileLoop& loop, Touch here) {
    scan_root(loop.begin, here);
    scan_root(loop.end, here);
    here.loops.push_back(&loop);
    here.ranges.push_back({.index = loop.index, .begin = loop.begin, .end = loop.end});
    scan(loop.body.statements, here);
  }

  void scan_node(const TileBranch& branch, const Touch& here) {
    scan_root(branch.condition, here);
    scan(branch.then_body.statements, under(branch.condition, here));
    scan(branch.else_body.statements, under(negation(branch.condition), here), branch.then_body.statements.size());
  }

  void scan_node(const TileOp& op, Touch here) {
    here.op = &op;
    Touch at_target = here;
    Touch at_finish = here;
    for (const Axis& axis : op.axes) {
      const IndexRange whole{.index = axis.index, .begin = index_constant(0), .end = axis.extent};
      here.ranges.push_back(whole);
      at_target.ranges.push_back(whole);
      at_finish.ranges.push_back(whole);
      if (axis.kind != AxisKind::Reduce) continue;
      // A reduction touches its target even when it is empty.
      at_finish.ranges.back().end = at_target.ranges.back().end = maximum(axis.extent, index_constant(1));
      at_finish.ranges.back().begin = at_finish.ranges.back().end - 1;
    }
    add(op.target, true, at_target);
    for (const Expr& subscript : op.target->operands) scan_root(subscript, at_target);
    const std::optional<Accumulation> accumulation = accumulation_of(op);
    scan_root(accumulation ? accumulation->term : op.value, here);
    if (op.reduction) scan_root(op.reduction->finish, under(op.reduction->last, at_finish));
  }

  static Touch under(const Expr& guard, Touch here) {
    here.guards.push_back(guard);
    return here;
  }

  void scan_root(const Expr& root, const Touch& here) {
    if (root->tree_size <= kLargestFollowedTree) {
      follow(root, here);
      return;
    }
    Touch anywhere = here;
    for (const Expr& reduction : collect(root, Op::Reduce)) {
      const Interval range = reduction[0]->range;
      anywhere.ranges.push_back(
          {.index = reduction[0], .begin = index_constant(range.lowest), .end = index_constant(range.highest) + 1});
    }
    for (const Expr& access : collect(root, Op::Load)) add(access, false, anywhere);
  }

  void follow(const Expr& expr, const Touch& here) {
    if (!contains(expr, Op::Load)) return;
    if (expr.op() == Op::Load) add(expr, false, here);
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      if (expr.op() == Op::Select && i > 0) {
        follow(expr[i], under(i == 1 ? expr[0] : negation(expr[0]), here));
      } else if (expr.op() == Op::Reduce && i == 3) {
        Touch inside = here;
        inside.ranges.push_back({.index = expr[0], .begin = expr[1], .end = expr[2]});
        follow(expr[i], inside);
      } else {
        follow(expr[i], here);
      }
    }
  }

  void add(const Expr& access, bool writes, const Touch& here) {
    const auto is_same = [&](const Touch& other) {
      return other.access == access && other.writes == writes && other.guards == here.guards &&
             other.ranges.size() == here.ranges.size() &&
             std::ranges::equal(other.ranges, here.ranges, {}, &IndexRange::end, &IndexRange::end) &&
             std::ranges::equal(other.ranges, here.ranges, {}, &IndexRange::begin, &IndexRange::begin);
    };
    if (!buffers_.contains(access->buffer)) return;
    // Those of one statement are neighbours.
    for (auto other = touches_.rbegin(); other != touches_.rend() && other->path == here.path; ++other) {
      if (is_same(*other)) return;
    }
    touches_.push_back(here);
    touches_.back().access = access;
    touches_.back().writes = writes;
  }

  const std::unordered_set<Buffer>& buffers_;
  std::vector<Buffer> listed_;
  std::vector<Touch> touches_;
};

}  // namespace

std::vector<Touch> touches_of(std::span<const TileStatement> statements, const std::unordered_set<Buffer>& buffers) {
  TouchCollector collector(buffers);
  collector.scan(statements, {});
  return collector.take_touches();
}

std::optional<Accumulation> accumulation_of(const TileOp& op) {
  if (op.reduction) return Accumulation{.kind = op.reduction->kind, .term = op.value};
  const bool subtracts = op.value.op() == Op::Sub;
  for (const ReduceKind kind : {ReduceKind::Sum, ReduceKind::Prod, ReduceKind::Min, ReduceKind::Max}) {
    if (combiner_of(kind) != (subtracts ? Op::Add : op.value.op())) continue;
    const size_t side = op.value[0] == op.target || subtracts ? 0 : 1;
    if (op.value[side] != op.target) break;
    return Accumulation{.kind = kind, .term = subtracts ? call(Op::Neg, {op.value[1]}) : op.value[1 - side]};
  }
  // The simplifier may have put the target anywhere in a sum of indices.
  if (op.value.type() != ScalarType::I64 || (op.value.op() != Op::Add && !subtracts)) return std::nullopt;
  LinearForm form = linear_form(op.value);
  if (form.coefficient_of(op.target) != 1) return std::nullopt;
  form.add(op.target, -1);
  return Accumulation{.kind = ReduceKind::Sum, .term = to_expr(form)};
}

void add_conditions(const IndexRange& range, Conditions& conditions) {
  for (const Expr& slack : slacks_of(range)) conditions.push_back(less_equal(index_constant(0), slack));
}

std::vector<SourceIndex> source_indices(const TileOp* op, const std::vector<const TileLoop*>& loops) {
  const std::vector<Axis> axes = op != nullptr ? op->axes : std::vector<Axis>{};
  std::vector<SourceIndex> known = op != nullptr ? op->indices : std::vector<SourceIndex>{};
  std::erase_if(known, [&](const SourceIndex& index) {
    return std::ranges::any_of(free_vars(index.value), [&](const Var& var) {
      return std::ranges::count(loops, var, &TileLoop::index) + std::ranges::count(axes, var, &Axis::index) == 0;
    });
  });
  std::vector<SourceIndex> indices;
  const auto add_unless_known = [&](const Var& var) {
    const auto covers = [&](const SourceIndex& index) { return index.name == var->name || uses(index.value, var); };
    if (std::ranges::none_of(known, covers)) indices.push_back({.name = var->name, .value = var});
  };
  for (const TileLoop* loop : loops) {
    if (known.empty() || loop->index->range.lowest < loop->index->range.highest) add_unless_known(loop->index);
  }
  indices.insert(indices.end(), known.begin(), known.end());
  for (const Axis& axis : axes) {
    if (known.empty() || axis.largest_extent() > 1) add_unless_known(axis.index);
  }
  return indices;
}

}  // namespace tw
