#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "program/program.h"

namespace tw {

/// A place in `Routine::steps`.
using StepId = uint32_t;

/// One distinct node of a statement's expressions.
struct RoutineStep {
  static constexpr StepId kNoClock = UINT32_MAX;

  Op op = Op::Const;
  ScalarType type = ScalarType::I64;
  ScalarType operand_type = ScalarType::I64;  // of the last operand
  ReduceKind reduction = ReduceKind::Sum;
  std::optional<ScalarType> factor_type;
  /// A step that is shared, or that stands in a reduction whose index it ignores, keeps its value until this step is
  /// next set: the innermost index that it uses, or step 0, which stands for the start of a statement.
  StepId clock = kNoClock;
  std::vector<StepId> operands;
  size_t table_entry = 0;  // Load: its place in `Routine::tensors`; Checked: its site
  Scalar value;            // Const
};

struct Action;
using Actions = std::vector<Action>;

// These four mirror the statements of a Program.
struct DefineAction {
  size_t tensor = 0;
  std::vector<StepId> indices;
  StepId value = 0;
};

struct UpdateAction {
  StepId target = 0;
  StepId value = 0;
};

struct LoopAction {
  StepId index = 0;
  StepId begin = 0;
  StepId end = 0;
  Actions body;
};

struct BranchAction {
  StepId condition = 0;
  Actions then_body;
  Actions else_body;
};

struct Action {
  std::variant<DefineAction, UpdateAction, LoopAction, BranchAction> node;
};

/// A top-level statement in the compact form that the interpreter and the verifier run.
struct Routine {
  std::vector<RoutineStep> steps;
  std::vector<Buffer> tensors;  // all that it reads or writes
  Action action;
};

Routine make_routine(const Statement& statement);

/// The values of a routine's steps, each computed when it is first needed.
template <typename Value>
class Registers {
 public:
  /// `value_of` turns a type and a Scalar into a Value.
  template <typename Convert>
  Registers(const Routine& routine, const Convert& value_of)
      : steps_(routine.steps.data()), slots_(routine.steps.size()) {
    for (size_t id = 0; id < slots_.size(); ++id) {
      if (steps_[id].op == Op::Const) slots_[id].value = value_of(steps_[id].type, steps_[id].value);
    }
    start_statement();
  }

  /// Forgets what was kept, as memory may have changed.
  void start_statement() { slots_[0].time = ++now_; }

  /// Once an index is set, those inside it must be set too before anything reads them.
  void set_index(StepId index, const Value& value) { slots_[index] = {value, ++now_}; }

  template <typename Compute>
  [[gnu::always_inline]] Value get(StepId id, const Compute& compute) {
    const RoutineStep& step = steps_[id];
    Slot& slot = slots_[id];
    if (step.op <= Op::Var) return slot.value;
    if (step.clock == RoutineStep::kNoClock) return compute(step);
    if (slot.time < slots_[step.clock].time) slot = {compute(step), now_};
    return slot.value;
  }

 private:
  struct Slot {
    Value value;
    uint64_t time = 0;
  };

  const RoutineStep* steps_;
  std::vector<Slot> slots_;
  uint64_t now_ = 0;
};

}  // namespace tw
