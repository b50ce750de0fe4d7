#pragma once

#include <span>
#include <vector>

#include "program/enclosure.h"
#include "program/routine.h"
#include "program/tally.h"

namespace tw {

using Coordinates = std::span<const int64_t>;

/// A tensor as it stands at one place in the program.
class TensorState {
 public:
  TensorState() = default;
  TensorState(const TensorState&) = delete;
  TensorState& operator=(const TensorState&) = delete;
  virtual ~TensorState() = default;
  virtual Enclosure element(Coordinates at) = 0;
};

/// What all evaluators of one program share.
struct EvaluationContext {
  const std::vector<IndexCheck>* checks = nullptr;
  int64_t effort = 0;               // roughly, the steps evaluated so far
  int64_t most_effort = INT64_MAX;  // past which evaluation fails with `limit`
  int doubts = 0;                   // how many of the enclosing conditions might be false
  bool has_matrix_instructions = false;
  bool allows_tf32 = false;

  /// For the steps that every long evaluation takes.
  void count_step() {
    if (++effort > most_effort) fail(Code::Limit, "verifying this would take too long");
  }
};

/// The elements that subscripts may pick: from `first` to `last` in each dimension.
struct Box {
  std::vector<int64_t> first;
  std::vector<int64_t> last;

  /// Moves `at` to the next element, or returns false after the last.
  bool advance(std::vector<int64_t>& at) const;
  [[nodiscard]] int64_t size() const;
};

/// The iterations that a loop may run, of which those in [sure_begin, sure_end) certainly do.
struct Iterations {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t sure_begin = 0;
  int64_t sure_end = 0;

  [[nodiscard]] bool is_sure(int64_t i) const { return i >= sure_begin && i < sure_end; }
  [[nodiscard]] bool is_too_uncertain() const;
};

/// Past this many possible elements or iterations, evaluation gives up and says that the value may be anything.
constexpr int64_t kMostAlternatives = 4096;

/// Evaluates a routine's expressions on enclosures.
class EnclosingEvaluator {
 public:
  /// `tensors` has one entry for each of the routine's.
  EnclosingEvaluator(const Routine& routine, std::vector<TensorState*> tensors, EvaluationContext& context);

  void start_statement() { registers_.start_statement(); }
  void set_index(StepId index, int64_t value) { registers_.set_index(index, {.low = {value}, .high = {value}}); }

  Enclosure value(StepId id);
  /// The value as later statements see it in one of the routine's tensors: an intermediate half may stay unrounded.
  Enclosure stored_value(StepId id, size_t tensor);
  /// Adds the value to `tally`; a sum adds each of its terms, since a compilation may join the two.
  void add_terms(StepId id, bool negate, bool is_sure, Tally& tally,
                 std::optional<ScalarType> factor_type = std::nullopt);

  /// Valid until the same Load is evaluated again.
  const Box& box_of(const RoutineStep& access);
  Iterations iterations(StepId begin, StepId end);

 private:
  struct Term {
    Enclosure value;
    bool suits_matrix = false;  // a matrix instruction may compute it
  };

  Enclosure get(StepId id);
  Enclosure rounded_or_not(StepId id);
  Enclosure compute(const RoutineStep& step);
  Enclosure load(const RoutineStep& step);
  Enclosure check(const RoutineStep& step);
  Enclosure choose(const RoutineStep& step, Enclosure (EnclosingEvaluator::*evaluate)(StepId));
  Enclosure reduce(const RoutineStep& step);
  Enclosure find_extreme(const RoutineStep& step, const Iterations& range);
  Enclosure term(const RoutineStep& reduction, int64_t index, bool is_sure);
  Term term_of_sum(StepId id, std::optional<ScalarType> factor_type);
  void add_sum(const RoutineStep& sum, bool negate, bool is_sure, Tally& tally);

  const Routine& routine_;
  std::vector<TensorState*> tensors_;
  std::vector<std::vector<int64_t>> extents_;  // of each tensor
  std::vector<Box> boxes_;                     // of each step
  EvaluationContext& context_;
  Registers<Enclosure> registers_;
};

/// Marks what is evaluated during its life as something that a correct compilation might not run.
class DoubtScope {
 public:
  DoubtScope(EvaluationContext& context, bool is_sure) : context_(context), before_(context.doubts) {
    if (!is_sure) ++context.doubts;
  }
  DoubtScope(const DoubtScope&) = delete;
  DoubtScope& operator=(const DoubtScope&) = delete;
  ~DoubtScope() { context_.doubts = before_; }

 private:
  EvaluationContext& context_;
  int before_;
};

}  // namespace tw
