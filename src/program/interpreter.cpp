#include "program/interpreter.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "program/routine.h"
#include "program/zeroed_memory.h"
#include "support/integer.h"
#include "support/interruption.h"

namespace tw {
namespace {

struct TensorView {
  std::byte* data = nullptr;
  std::vector<int64_t> byte_strides;
};

/// Neumaier's summation, whose error does not grow with the number of terms.
class CompensatedSum {
 public:
  void add(double term) {
    const double next = total_ + term;
    lost_ += std::fabs(total_) >= std::fabs(term) ? (total_ - next) + term : (term - next) + total_;
    total_ = next;
  }
  [[nodiscard]] double total() const { return std::isfinite(total_) ? total_ + lost_ : total_; }

 private:
  double total_ = 0;
  double lost_ = 0;
};

/// `apply`, with the commonest operations inline.
Scalar apply_binary(Op op, ScalarType type, Scalar a, Scalar b) {
  if (type == ScalarType::F32) {
    if (op == Op::Mul) return Scalar::of_real(static_cast<float>(a.real() * b.real()));
    if (op == Op::Add) return Scalar::of_real(static_cast<float>(a.real() + b.real()));
    if (op == Op::Sub) return Scalar::of_real(static_cast<float>(a.real() - b.real()));
  } else if (type == ScalarType::I64) {
    if (op == Op::Add) return {wrapping_add(a.integer, b.integer)};
    if (op == Op::Mul) return {wrapping_mul(a.integer, b.integer)};
    if (op == Op::Lt) return {a.integer < b.integer ? 1 : 0};
    if (op == Op::Le) return {a.integer <= b.integer ? 1 : 0};
  }
  return apply(op, type, a, b);
}

bool is_nan(ScalarType type, Scalar value) { return is_float(type) && std::isnan(value.real()); }

/// Runs one top-level statement.
class Machine {
 public:
  Machine(const Routine& routine, std::vector<TensorView> tensors, const std::vector<IndexCheck>& checks)
      : routine_(routine),
        tensors_(std::move(tensors)),
        checks_(checks),
        registers_(routine, [](ScalarType, Scalar value) { return value; }) {}

  void run(const Action& action) {
    registers_.start_statement();
    std::visit([&](const auto& node) { execute(node); }, action.node);
  }

 private:
  void set_index(StepId index, Scalar value) {
    constexpr uint32_t kTurnsBetweenLooks = 4096;
    if (++turns_ % kTurnsBetweenLooks == 0) stop_if_abandoned();
    registers_.set_index(index, value);
  }

  void execute(const DefineAction& definition) {
    const Buffer& tensor = routine_.tensors[definition.tensor];
    if (definition.indices.empty() || element_count(tensor) > 0) fill(definition, 0, tensors_[definition.tensor].data);
  }

  void fill(const DefineAction& definition, size_t dimension, std::byte* address) {
    const Buffer& tensor = routine_.tensors[definition.tensor];
    if (dimension == definition.indices.size()) {
      store_scalar(tensor->type, address, get(definition.value));
      return;
    }
    const int64_t stride = tensors_[definition.tensor].byte_strides[dimension];
    for (int64_t i = 0; i < tensor->shape[dimension]->value.integer; ++i) {
      set_index(definition.indices[dimension], {i});
      fill(definition, dimension + 1, address + i * stride);
    }
  }

  void execute(const UpdateAction& update) {
    const RoutineStep& target = routine_.steps[update.target];
    std::byte* address = address_of(target);
    store_scalar(target.type, address, get(update.value));
  }

  void execute(const LoopAction& loop) {
    const int64_t begin = get(loop.begin).integer;
    const int64_t end = get(loop.end).integer;
    for (int64_t i = begin; i < end; ++i) {
      set_index(loop.index, {i});
      for (const Action& action : loop.body) run(action);
    }
  }

  void execute(const BranchAction& branch) {
    for (const Action& action : get(branch.condition).integer != 0 ? branch.then_body : branch.else_body) run(action);
  }

  [[gnu::always_inline]] Scalar get(StepId id) {
    return registers_.get(id, [this](const RoutineStep& step) { return compute(step); });
  }

  [[gnu::always_inline]] std::byte* address_of(const RoutineStep& access) {
    const TensorView& tensor = tensors_[access.table_entry];
    int64_t offset = 0;
    const int64_t* stride = tensor.byte_strides.data();
    for (const StepId subscript : access.operands) offset += get(subscript).integer * *stride++;
    return tensor.data + offset;
  }

  Scalar compute(const RoutineStep& step) {
    const StepId* operands = step.operands.data();
    if (step.op == Op::Load) {
      const std::byte* address = address_of(step);
      if (step.type != ScalarType::F32) return load_scalar(step.type, address);
      float value = 0;
      std::memcpy(&value, address, sizeof value);
      return Scalar::of_real(value);
    }
    if (step.op == Op::Reduce) return reduce(step);
    const Scalar first = get(operands[0]);
    if (step.op >= Op::Add && step.op <= Op::Ne)
      return apply_binary(step.op, step.operand_type, first, get(operands[1]));
    switch (step.op) {
      case Op::Select: return get(operands[first.integer != 0 ? 1 : 2]);
      case Op::Cast: return cast_scalar(step.type, step.operand_type, first);
      case Op::Bitcast: return bitcast_scalar(step.type, step.operand_type, first);
      case Op::Checked:
        if (first.integer < 0 || first.integer >= get(operands[1]).integer) {
          fail_index(checks_.at(step.table_entry), first.integer);
        }
        return first;
      default: break;
    }
    if (step.op < Op::Add) return apply(step.op, step.operand_type, first);
    return apply(step.op, step.operand_type, first, get(operands[1]), get(step.operands.back()));
  }

  template <typename Consume>
  void for_each_term(const RoutineStep& reduction, const Consume& consume) {
    const int64_t begin = get(reduction.operands[1]).integer;
    const int64_t end = get(reduction.operands[2]).integer;
    for (int64_t i = begin; i < end; ++i) {
      set_index(reduction.operands[0], {i});
      consume(i, get(reduction.operands[3]));
    }
  }

  [[gnu::noinline]] Scalar reduce(const RoutineStep& step) {
    if (is_arg_reduction(step.reduction)) return find_extreme(step);
    if (step.reduction == ReduceKind::Sum && is_float(step.type)) {
      CompensatedSum sum;
      for_each_term(step, [&](int64_t, Scalar term) { sum.add(term.real()); });
      return round_real(step.type, sum.total());
    }
    const Op combiner = combiner_of(step.reduction);
    Scalar result = identity_of(step.reduction, step.type);
    for_each_term(step, [&](int64_t, Scalar term) { result = apply_binary(combiner, step.type, result, term); });
    return result;
  }

  Scalar find_extreme(const RoutineStep& step) {
    const ScalarType type = step.operand_type;
    const auto beats = [&](Scalar term, Scalar best) {
      if (is_nan(type, best) || is_nan(type, term)) return !is_nan(type, best);
      const bool lowest = step.reduction == ReduceKind::ArgMin;
      return apply(Op::Lt, type, lowest ? term : best, lowest ? best : term).integer != 0;
    };
    std::optional<Scalar> best;
    int64_t position = -1;
    for_each_term(step, [&](int64_t i, Scalar term) {
      if (best && !beats(term, *best)) return;
      best = term;
      position = i;
    });
    return {position};
  }

  const Routine& routine_;
  std::vector<TensorView> tensors_;
  const std::vector<IndexCheck>& checks_;
  Registers<Scalar> registers_;
  uint32_t turns_ = 0;
};

TensorView view_of(const Buffer& tensor, std::byte* data) {
  TensorView view{.data = data, .byte_strides = strides_of(tensor)};
  for (int64_t& stride : view.byte_strides) stride *= bytes_of(tensor->type);
  return view;
}

}  // namespace

void interpret(const Program& program, std::span<std::byte* const> data) {
  ensure(data.size() == program.parameters.size() + program.results.size(), "each tensor has one address");
  std::unordered_map<Buffer, std::byte*> arguments;
  const auto* address = data.data();
  for (const Buffer& tensor : program.parameters) arguments[tensor] = *address++;
  for (const Buffer& tensor : program.results) arguments[tensor] = *address++;

  std::vector<Routine> routines;
  std::unordered_map<Buffer, const Routine*> last_users;
  routines.reserve(program.body.size());
  for (const Statement& statement : program.body) {
    const Routine& routine = routines.emplace_back(make_routine(statement));
    for (const Buffer& tensor : routine.tensors) last_users[tensor] = &routine;
  }

  std::unordered_map<Buffer, ZeroedMemory> intermediates;
  const auto data_of = [&](const Buffer& tensor) {
    if (const auto found = arguments.find(tensor); found != arguments.end()) return found->second;
    ZeroedMemory& memory = intermediates[tensor];
    if (!memory) memory = allocate_zeroed(element_count(tensor), bytes_of(tensor->type), tensor);
    return memory.get();
  };
  for (const Routine& routine : routines) {
    std::vector<TensorView> views;
    views.reserve(routine.tensors.size());
    for (const Buffer& tensor : routine.tensors) views.push_back(view_of(tensor, data_of(tensor)));
    Machine(routine, std::move(views), program.checks).run(routine.action);
    for (const Buffer& tensor : routine.tensors) {
      if (last_users[tensor] == &routine) intermediates.erase(tensor);
    }
  }
}

void fail_index(const IndexCheck& check, int64_t value) {
  fail(Code::Index,
       fmt::format("'{}' is accessed out of range: the subscript is {}, but dimension {} has extent {}",
                   check.tensor_name, value, check.dimension, check.extent),
       check.loc,
       fmt::format("mend the data that the subscript comes from, or guard the access with `0 <= SUBSCRIPT < {}`; "
                   "negative subscripts do not wrap",
                   check.extent));
}

}  // namespace tw
