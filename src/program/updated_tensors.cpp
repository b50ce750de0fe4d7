#include "program/updated_tensors.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "program/real_enclosure.h"
#include "program/update_analysis.h"
#include "program/zeroed_memory.h"
#include "support/integer.h"

namespace tw {
namespace {

// Slices that have run are kept until they hold this many elements in all.
constexpr int64_t kMostKeptElements = 1 << 20;
// Setting a slice up takes about as long as this many steps.
constexpr int64_t kSliceEffort = 32;
// Each of two orders may round a factor by half an ulp, of a product whose own ulp is up to twice as coarse.
constexpr double kUlpsPerFactor = 2;

struct Cell {
  enum class State : uint8_t { Unwritten, Assigned, Accumulating };
  Enclosure value;
  State state = State::Unwritten;
};

/// What one slice has written to one tensor.
struct Changes {
  ZeroedMemory cells;
  ZeroedMemory tallies;  // once an update accumulates
};

/// A tensor that is being updated: the current slice's changes, laid over its earlier state.
class Overlay final : public TensorState {
 public:
  Overlay(Buffer tensor, TensorState* earlier, const std::vector<bool>& is_sliced)
      : tensor_(std::move(tensor)), earlier_(earlier), strides_(tensor_->shape.size()) {
    for (size_t dimension = strides_.size(); dimension-- > 0;) {
      if (dimension < is_sliced.size() && is_sliced[dimension]) continue;
      strides_[dimension] = count_;
      count_ *= tensor_->shape[dimension]->value.integer;
    }
  }

  [[nodiscard]] int64_t elements_in_slice() const { return count_; }

  void show(Changes& changes) {
    if (!changes.cells) changes.cells = allocate_zeroed(count_, sizeof(Cell), tensor_);
    changes_ = &changes;
  }

  Enclosure element(Coordinates at) override {
    const Cell& cell = item<Cell>(changes_->cells, at);
    if (cell.state == Cell::State::Assigned) return cell.value;
    if (cell.state == Cell::State::Unwritten) return earlier_->element(at);
    const Tally& tally = item<Tally>(changes_->tallies, at);
    const Enclosure total = tally.total(tensor_->type, Tally::Order::Sequential);
    // A sum of halves may be kept in `f32` instead.
    return is_half(tensor_->type) ? hull_of_reals(total, tally.total(ScalarType::F32, Tally::Order::Sequential))
                                  : total;
  }

  void assign(Coordinates at, const Enclosure& value) {
    item<Cell>(changes_->cells, at) = {.value = value, .state = Cell::State::Assigned};
  }

  /// The element as a running sum, which starts from its present value.
  Tally& tally(Coordinates at) {
    if (!changes_->tallies) changes_->tallies = allocate_zeroed(count_, sizeof(Tally), tensor_);
    auto& cell = item<Cell>(changes_->cells, at);
    auto& tally = item<Tally>(changes_->tallies, at);
    if (cell.state != Cell::State::Accumulating) {
      tally = {};
      tally.add(element(at));
      cell.state = Cell::State::Accumulating;
    }
    return tally;
  }

 private:
  template <typename Item>
  Item& item(const ZeroedMemory& memory, Coordinates at) const {
    int64_t offset = 0;
    for (size_t i = 0; i < at.size(); ++i) offset += at[i] * strides_[i];
    return reinterpret_cast<Item*>(memory.get())[offset];
  }

  Buffer tensor_;
  TensorState* earlier_;
  std::vector<int64_t> strides_;
  int64_t count_ = 1;
  Changes* changes_ = nullptr;
};

/// Runs the slices of one statement.
class UpdateRunner {
 public:
  UpdateRunner(const Routine& routine, const std::vector<TensorState*>& before, EvaluationContext& context)
      : routine_(routine),
        context_(context),
        slicing_(find_slicing(routine)),
        is_sliced_(sliced_dimensions()),
        overlays_(make_overlays(before)),
        evaluator_(routine, visible_states(before), context) {}

  [[nodiscard]] bool is_output(size_t tensor) const { return overlays_[tensor] && !slicing_.is_private[tensor]; }

  Enclosure element(size_t tensor, Coordinates at) {
    const Slice& slice = show_slice(tensor, at);
    return slice.is_unknown ? anything(routine_.tensors[tensor]->type) : overlays_[tensor]->element(at);
  }

 private:
  struct Slice {
    std::vector<Changes> changes;  // for each tensor
    bool is_unknown = false;       // rounding may change too much of what runs
  };

  struct UpdateForm {
    std::vector<Addend> addends;
    bool is_scaling = false;
  };

  [[nodiscard]] std::vector<bool> sliced_dimensions() const {
    std::vector<bool> is_sliced;
    for (const std::optional<size_t>& dimension : slicing_.dimension_of) {
      if (!dimension) continue;
      is_sliced.resize(std::max(is_sliced.size(), *dimension + 1));
      is_sliced[*dimension] = true;
    }
    return is_sliced;
  }

  [[nodiscard]] std::vector<std::unique_ptr<Overlay>> make_overlays(const std::vector<TensorState*>& before) const {
    std::vector<std::unique_ptr<Overlay>> overlays(before.size());
    for (size_t i = 0; i < before.size(); ++i) {
      if (slicing_.is_written[i]) overlays[i] = std::make_unique<Overlay>(routine_.tensors[i], before[i], is_sliced_);
    }
    return overlays;
  }

  [[nodiscard]] std::vector<TensorState*> visible_states(std::vector<TensorState*> states) const {
    for (size_t i = 0; i < states.size(); ++i) {
      if (overlays_[i]) states[i] = overlays_[i].get();
    }
    return states;
  }

  const Slice& show_slice(size_t tensor, Coordinates at) {
    int64_t key = 0;
    for (size_t i = 0; i < is_sliced_.size(); ++i) {
      if (is_sliced_[i]) key = key * routine_.tensors[tensor]->shape[i]->value.integer + at[i];
    }
    const bool is_new = !slices_.contains(key);
    const int64_t kept_elements = saturating_mul(std::ssize(slices_), overlays_[tensor]->elements_in_slice());
    if (is_new && kept_elements > kMostKeptElements) slices_.clear();
    slice_ = &slices_[key];
    slice_->changes.resize(overlays_.size());
    for (size_t i = 0; i < overlays_.size(); ++i) {
      if (overlays_[i]) overlays_[i]->show(slice_->changes[i]);
    }
    if (is_new) {
      context_.effort += kSliceEffort;
      wanted_ = at;
      // The slice is kept, so it must not inherit the doubts of whoever asks first.
      const int doubts = std::exchange(context_.doubts, 0);
      run(routine_.action);
      context_.doubts = doubts;
    }
    return *slice_;
  }

  void run(const Action& action) {
    context_.count_step();
    evaluator_.start_statement();
    if (!slice_->is_unknown) std::visit([&](const auto& node) { execute(node); }, action.node);
  }

  void run(const Actions& actions, bool is_sure) {
    const DoubtScope doubt(context_, is_sure);
    for (const Action& action : actions) run(action);
  }

  void execute(const DefineAction& definition) {
    overlays_[definition.tensor]->assign({}, evaluator_.stored_value(definition.value, definition.tensor));
  }

  void execute(const UpdateAction& update) {
    const RoutineStep& target = routine_.steps[update.target];
    const Box& box = evaluator_.box_of(target);
    const int64_t alternatives = box.size();
    if (alternatives > kMostAlternatives) slice_->is_unknown = true;
    if (alternatives == 0 || alternatives > kMostAlternatives) return;
    const auto [entry, is_new] = forms_.try_emplace(&update);
    if (is_new) entry->second = {addends_of(routine_, update), is_scaling(routine_, update)};
    const UpdateForm& form = entry->second;
    // All values come first, because they may read the target.
    Enclosure value;
    if (form.addends.empty()) value = evaluator_.stored_value(update.value, target.table_entry);
    if (form.is_scaling) value = widen(target.type, value, kUlpsPerFactor);
    const bool is_sure = context_.doubts == 0 && alternatives == 1;
    Overlay& tensor = *overlays_[target.table_entry];
    written_ = box.first;
    do {
      if (form.addends.empty()) {
        tensor.assign(written_, is_sure ? value : hull(target.type, value, tensor.element(written_)));
      } else {
        Tally sum = tensor.tally(written_);
        for (const Addend& addend : form.addends) evaluator_.add_terms(addend.value, addend.is_negated, is_sure, sum);
        tensor.tally(written_) = sum;
      }
    } while (box.advance(written_));
  }

  void execute(const LoopAction& loop) {
    Iterations range = evaluator_.iterations(loop.begin, loop.end);
    if (range.is_too_uncertain()) {
      slice_->is_unknown = true;
      return;
    }
    if (const std::optional<size_t> dimension = slicing_.dimension_of[loop.index]) {
      range.begin = std::max(range.begin, wanted_[*dimension]);
      range.end = std::min(range.end, wanted_[*dimension] + 1);
    }
    for (int64_t i = range.begin; i < range.end; ++i) {
      evaluator_.set_index(loop.index, i);
      run(loop.body, range.is_sure(i));
    }
  }

  /// When in doubt both sides run, and what they write only joins what was there.
  void execute(const BranchAction& branch) {
    const Enclosure condition = evaluator_.value(branch.condition);
    if (condition.high.integer != 0) run(branch.then_body, condition.is_single());
    if (condition.low.integer == 0) run(branch.else_body, condition.is_single());
  }

  const Routine& routine_;
  EvaluationContext& context_;
  Slicing slicing_;
  std::vector<bool> is_sliced_;  // for the output's leading dimensions
  std::vector<std::unique_ptr<Overlay>> overlays_;
  EnclosingEvaluator evaluator_;
  std::unordered_map<const UpdateAction*, UpdateForm> forms_;
  std::unordered_map<int64_t, Slice> slices_;
  Slice* slice_ = nullptr;
  Coordinates wanted_;  // an element of the slice that is running
  std::vector<int64_t> written_;
};

class UpdatedTensor final : public TensorState {
 public:
  UpdatedTensor(std::shared_ptr<UpdateRunner> runner, size_t tensor) : runner_(std::move(runner)), tensor_(tensor) {}
  Enclosure element(Coordinates at) override { return runner_->element(tensor_, at); }

 private:
  std::shared_ptr<UpdateRunner> runner_;
  size_t tensor_;
};

}  // namespace

std::vector<std::unique_ptr<TensorState>> states_after_updates(const Routine& routine,
                                                               const std::vector<TensorState*>& before,
                                                               EvaluationContext& context) {
  const auto runner = std::make_shared<UpdateRunner>(routine, before, context);
  std::vector<std::unique_ptr<TensorState>> after(before.size());
  for (size_t tensor = 0; tensor < after.size(); ++tensor) {
    if (runner->is_output(tensor)) after[tensor] = std::make_unique<UpdatedTensor>(runner, tensor);
  }
  return after;
}

}  // namespace tw
