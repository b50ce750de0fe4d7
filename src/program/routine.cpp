#include "program/routine.h"

#include <algorithm>
#include <iterator>

#include "expr/traverse.h"

namespace tw {
namespace {

class RoutineBuilder {
 public:
  Routine build(const Statement& statement) {
    add_step({}, {});
    routine_.action = add_action(statement);
    return std::move(routine_);
  }

 private:
  Action add_action(const Statement& statement) {
    // Statements share no steps but the loops' indices, because memory changes between them.
    steps_ = ExprMap<StepId>();
    return std::visit([&](const auto& node) { return Action{add(node)}; }, statement.node);
  }

  Actions add_block(const Statements& block) {
    Actions actions;
    for (const Statement& statement : block) actions.push_back(add_action(statement));
    return actions;
  }

  DefineAction add(const Definition& definition) {
    DefineAction action{.tensor = tensor_entry(definition.tensor)};
    for (const Var& index : definition.indices) action.indices.push_back(add_inner_index(index));
    action.value = add_expr(definition.value, action.indices.empty() ? 0 : action.indices.back());
    return action;
  }

  UpdateAction add(const Update& update) {
    const StepId value = add_expr(update.value, 0);
    const auto same_load = steps_.find(update.target);
    return {.target = same_load != steps_.end() ? same_load->second : add_expr(update.target, 0), .value = value};
  }

  LoopAction add(const ForStatement& loop) {
    const StepId index = loop_indices_[loop.index] = add_step({.op = Op::Var}, {});
    return {
        .index = index, .begin = add_expr(loop.begin, 0), .end = add_expr(loop.end, 0), .body = add_block(loop.body)};
  }

  BranchAction add(const IfStatement& branch) {
    return {.condition = add_expr(branch.condition, 0),
            .then_body = add_block(branch.then_body),
            .else_body = add_block(branch.else_body)};
  }

  size_t tensor_entry(const Buffer& tensor) {
    const auto [entry, is_new] = tensor_entries_.try_emplace(tensor, routine_.tensors.size());
    if (is_new) routine_.tensors.push_back(tensor);
    return entry->second;
  }

  StepId add_step(RoutineStep step, std::vector<StepId> indices) {
    routine_.steps.push_back(std::move(step));
    indices_.push_back(std::move(indices));
    return static_cast<StepId>(routine_.steps.size() - 1);
  }

  StepId add_inner_index(const Var& index) {
    return steps_[index] = add_step({.op = Op::Var}, {static_cast<StepId>(routine_.steps.size())});
  }

  /// An index is added before those inside it, so the innermost has the highest id.
  [[nodiscard]] StepId innermost_index(StepId id) const { return indices_[id].empty() ? 0 : indices_[id].back(); }

  void keep_value(StepId id) { routine_.steps[id].clock = innermost_index(id); }

  /// Adds an expression that is wanted anew each time that the index `pace` changes.
  StepId add_expr(const Expr& expr, StepId pace) {
    const StepId id = find_or_add(expr);
    if (innermost_index(id) != pace) keep_value(id);
    return id;
  }

  StepId find_or_add(const Expr& expr) {
    if (const auto found = steps_.find(expr); found != steps_.end()) {
      keep_value(found->second);
      return found->second;
    }
    if (expr.op() == Op::Var) {
      ensure(loop_indices_.contains(expr), "the program is not specialised");
      return loop_indices_[expr];
    }
    const StepId id = add_operation(expr);
    return steps_[expr] = id;
  }

  StepId add_operation(const Expr& expr) {
    ensure(expr.op() <= Op::DotPairs, "a program holds no vector operations");
    const bool is_reduction = expr.op() == Op::Reduce;
    RoutineStep step{.op = expr.op(),
                     .type = expr.type(),
                     .reduction = expr->reduction,
                     .factor_type = expr->factor_type,
                     .value = expr->value};
    step.table_entry = expr.op() == Op::Load ? tensor_entry(expr->buffer) : static_cast<size_t>(expr->site);
    if (is_reduction) add_inner_index(expr[0]);
    std::vector<StepId> indices;
    for (const Expr& operand : expr->operands) {
      const StepId id = step.operands.emplace_back(find_or_add(operand));
      step.operand_type = operand.type();
      std::vector<StepId> merged;
      std::ranges::set_union(indices, indices_[id], std::back_inserter(merged));
      indices = std::move(merged);
    }
    if (is_reduction) std::erase(indices, step.operands[0]);
    const StepId own_pace = indices.empty() ? 0 : indices.back();
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const StepId pace = is_reduction && i == 3 ? step.operands[0] : own_pace;
      if (innermost_index(step.operands[i]) != pace) keep_value(step.operands[i]);
    }
    return add_step(std::move(step), std::move(indices));
  }

  Routine routine_;
  std::vector<std::vector<StepId>> indices_;  // for each step, the statement's own indices that it uses, sorted
  ExprMap<StepId> steps_;
  ExprMap<StepId> loop_indices_;
  std::unordered_map<Buffer, size_t> tensor_entries_;
};

}  // namespace

Routine make_routine(const Statement& statement) { return RoutineBuilder().build(statement); }

}  // namespace tw
