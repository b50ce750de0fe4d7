#include "program/update_analysis.h"

#include <algorithm>

#include "support/overloaded.h"

namespace tw {
namespace {

// How far down a sum the old value is looked for.
constexpr int kDeepestTarget = 6;

/// Whether `id` is the target's old value, widened at most.
bool is_old_value(const Routine& routine, StepId id, StepId target) {
  const RoutineStep& step = routine.steps[id];
  return id == target || (step.op == Op::Cast && step.operands[0] == target && is_float(step.type) &&
                          bytes_of(step.type) > bytes_of(step.operand_type));
}

bool find_addends(const Routine& routine, StepId id, StepId target, int depth, std::vector<Addend>& addends) {
  if (is_old_value(routine, id, target)) return true;
  const RoutineStep& step = routine.steps[id];
  if (depth == kDeepestTarget || (step.op != Op::Add && step.op != Op::Sub)) return false;
  if (find_addends(routine, step.operands[0], target, depth + 1, addends)) {
    addends.push_back({.value = step.operands[1], .is_negated = step.op == Op::Sub});
    return true;
  }
  if (step.op == Op::Sub || !find_addends(routine, step.operands[1], target, depth + 1, addends)) return false;
  addends.push_back({.value = step.operands[0]});
  return true;
}

/// The value of an update before it is cast to the target's type.
StepId computed_value(const Routine& routine, const UpdateAction& update) {
  const RoutineStep& step = routine.steps[update.value];
  return step.op == Op::Cast && is_float(step.operand_type) ? step.operands[0] : update.value;
}

class SliceFinder {
 public:
  explicit SliceFinder(const Routine& routine)
      : routine_(routine),
        slicing_{.is_written = std::vector<bool>(routine.tensors.size()),
                 .is_private = std::vector<bool>(routine.tensors.size()),
                 .dimension_of = std::vector<std::optional<size_t>>(routine.steps.size())},
        defined_at_depth_(routine.tensors.size()),
        carries_a_var_(routine.steps.size()),
        outer_loops_(routine.steps.size()) {}

  Slicing find() {
    scan(routine_.action);
    std::vector<size_t> outputs;
    for (size_t tensor = 0; tensor < routine_.tensors.size(); ++tensor) {
      if (slicing_.is_written[tensor] && !slicing_.is_private[tensor]) outputs.push_back(tensor);
    }
    if (outputs.size() != 1) return slicing_;
    for (size_t dimension = 0; dimension < routine_.tensors[outputs[0]]->shape.size(); ++dimension) {
      for (const StepId index : loops_across(outputs[0], dimension)) slicing_.dimension_of[index] = dimension;
    }
    return slicing_;
  }

 private:
  void scan(const Actions& actions) {
    for (const Action& action : actions) scan(action);
  }

  void scan(const Action& action) {
    std::visit(Overloaded{[&](const DefineAction& definition) {
                            slicing_.is_written[definition.tensor] = true;
                            slicing_.is_private[definition.tensor] = true;
                            defined_at_depth_[definition.tensor] = loops_.size();
                          },
                          [&](const UpdateAction& update) { scan_write(routine_.steps[update.target].table_entry); },
                          [&](const LoopAction& loop) {
                            outer_loops_[loop.index] = loops_;
                            loops_.push_back(loop.index);
                            scan(loop.body);
                            loops_.pop_back();
                          },
                          [&](const BranchAction& branch) {
                            scan(branch.then_body);
                            scan(branch.else_body);
                          }},
               action.node);
  }

  void scan_write(size_t tensor) {
    slicing_.is_written[tensor] = true;
    if (!slicing_.is_private[tensor]) return;
    for (size_t depth = defined_at_depth_[tensor]; depth < loops_.size(); ++depth) carries_a_var_[loops_[depth]] = true;
  }

  /// The loops whose indices are this dimension's subscripts, provided that no iteration of them affects another.
  [[nodiscard]] std::vector<StepId> loops_across(size_t tensor, size_t dimension) const {
    std::vector<StepId> indices;
    for (const RoutineStep& step : routine_.steps) {
      if (step.op != Op::Load || step.table_entry != tensor) continue;
      const StepId index = step.operands[dimension];
      if (!outer_loops_[index] || carries_a_var_[index] || slicing_.dimension_of[index]) return {};
      if (std::ranges::count(indices, index) == 0) indices.push_back(index);
    }
    for (const StepId index : indices) {
      if (std::ranges::find_first_of(*outer_loops_[index], indices) != outer_loops_[index]->end()) return {};
    }
    return indices;
  }

  const Routine& routine_;
  Slicing slicing_;
  std::vector<StepId> loops_;             // around the action being scanned
  std::vector<size_t> defined_at_depth_;  // for each `var`
  std::vector<bool> carries_a_var_;       // for each loop's index: it updates a `var` that is defined outside
  std::vector<std::optional<std::vector<StepId>>> outer_loops_;  // for each loop's index
};

}  // namespace

std::vector<Addend> addends_of(const Routine& routine, const UpdateAction& update) {
  std::vector<Addend> addends;
  if (is_float(routine.steps[update.target].type)) {
    find_addends(routine, computed_value(routine, update), update.target, 0, addends);
  }
  return addends;
}

bool is_scaling(const Routine& routine, const UpdateAction& update) {
  const RoutineStep& step = routine.steps[computed_value(routine, update)];
  if (!is_float(routine.steps[update.target].type) || (step.op != Op::Mul && step.op != Op::Div)) return false;
  return is_old_value(routine, step.operands[0], update.target) ||
         (step.op == Op::Mul && is_old_value(routine, step.operands[1], update.target));
}

Slicing find_slicing(const Routine& routine) { return SliceFinder(routine).find(); }

}  // namespace tw
