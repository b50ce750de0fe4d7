#include "program/reference.h"

#include <algorithm>
#include <cstring>

#include "expr/buffer_bytes.h"
#include "program/updated_tensors.h"
#include "program/zeroed_memory.h"

namespace tw {
namespace {

// The elements that all definitions together remember, and the fewest that one does.
constexpr int64_t kRememberedElements = 1 << 23;
constexpr int64_t kFewestRememberedElements = 1 << 14;
// Remembering an element takes about as long as this many steps.
constexpr int64_t kElementEffort = 3;

/// Computes a definition's elements as they are asked for, and remembers the latest.
class DefinedTensor final : public TensorState {
 public:
  DefinedTensor(const Routine& routine, std::vector<TensorState*> inputs, int64_t capacity, EvaluationContext& context)
      : definition_(std::get<DefineAction>(routine.action.node)),
        tensor_(routine.tensors[definition_.tensor]),
        extents_(extents_of(tensor_)),
        current_(extents_.size(), -1),
        // An odd capacity keeps a column of a tensor whose rows are a power of two long from sharing one entry.
        capacity_(std::min(element_count(tensor_), capacity) | 1),
        context_(context),
        evaluator_(routine, std::move(inputs), context) {}

  Enclosure element(Coordinates at) override {
    if (!entries_) entries_ = allocate_zeroed(capacity_, sizeof(Entry), tensor_);
    int64_t position = 0;
    for (size_t i = 0; i < at.size(); ++i) position = position * extents_[i] + at[i];
    Entry& entry = reinterpret_cast<Entry*>(entries_.get())[position < capacity_ ? position : position % capacity_];
    if (entry.ordinal != position + 1) entry = {.ordinal = position + 1, .value = compute(at)};
    return entry.value;
  }

 private:
  struct Entry {
    int64_t ordinal = 0;  // counted from 1, so that 0 is none
    Enclosure value;
  };

  Enclosure compute(Coordinates at) {
    context_.effort += kElementEffort;
    // Leaving the unchanged outer indices alone keeps what was computed from them, such as the sum of a row.
    bool has_changed = false;
    for (size_t i = 0; i < at.size(); ++i) {
      has_changed = has_changed || current_[i] != at[i];
      if (has_changed) evaluator_.set_index(definition_.indices[i], current_[i] = at[i]);
    }
    return evaluator_.stored_value(definition_.value, definition_.tensor);
  }

  const DefineAction& definition_;
  Buffer tensor_;
  std::vector<int64_t> extents_;
  std::vector<int64_t> current_;
  int64_t capacity_;
  ZeroedMemory entries_;
  EvaluationContext& context_;
  EnclosingEvaluator evaluator_;
};

}  // namespace

StoredTensor::StoredTensor(const Buffer& tensor, const std::byte* data)
    : type_(tensor->type), data_(data), byte_strides_(byte_strides_of(tensor)) {}

Enclosure StoredTensor::element(Coordinates at) {
  int64_t offset = 0;
  for (size_t i = 0; i < at.size(); ++i) offset += at[i] * byte_strides_[i];
  if (type_ != ScalarType::F32) return exactly(type_, load_scalar(type_, data_ + offset));
  float value = 0;
  std::memcpy(&value, data_ + offset, sizeof value);
  return exactly(ScalarType::F32, Scalar::of_real(value));
}

Reference::Reference(const Program& program, std::span<const std::byte* const> arguments, bool has_matrix_instructions)
    : context_{.checks = &program.checks,
               .has_matrix_instructions = has_matrix_instructions,
               .allows_tf32 = program.precision == Precision::Tf32} {
  ensure(arguments.size() >= program.parameters.size(), "each parameter has one address");
  for (size_t i = 0; i < program.parameters.size(); ++i) {
    add_state(program.parameters[i], std::make_unique<StoredTensor>(program.parameters[i], arguments[i]));
  }
  const int64_t capacity = std::max(kRememberedElements / (std::ssize(program.body) + 3), kFewestRememberedElements);
  for (const Statement& statement : program.body) {
    const Routine& routine = routines_.emplace_back(make_routine(statement));
    std::vector<TensorState*> inputs;
    inputs.reserve(routine.tensors.size());
    for (const Buffer& tensor : routine.tensors) inputs.push_back(latest_[tensor]);
    if (const auto* definition = std::get_if<Definition>(&statement.node)) {
      add_state(definition->tensor, std::make_unique<DefinedTensor>(routine, std::move(inputs), capacity, context_));
      continue;
    }
    std::vector<std::unique_ptr<TensorState>> outputs = states_after_updates(routine, inputs, context_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) add_state(routine.tensors[i], std::move(outputs[i]));
    }
  }
}

void Reference::add_state(const Buffer& tensor, std::unique_ptr<TensorState> state) {
  latest_[tensor] = state.get();
  states_.push_back(std::move(state));
}

}  // namespace tw
