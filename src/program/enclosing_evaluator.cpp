#include "program/enclosing_evaluator.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/matrix_terms.h"
#include "program/real_enclosure.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Rounding the factors of a term takes about as long as this many steps.
constexpr int64_t kMatrixTermEffort = 6;

bool is_float_sum(const RoutineStep& step) {
  return step.op == Op::Reduce && step.reduction == ReduceKind::Sum && is_float(step.type);
}

int64_t distance(int64_t from, int64_t to) { return to <= from ? 0 : checked_sub(to, from).value_or(INT64_MAX); }

}  // namespace

bool Box::advance(std::vector<int64_t>& at) const {
  for (size_t dimension = at.size(); dimension-- > 0;) {
    if (++at[dimension] <= last[dimension]) return true;
    at[dimension] = first[dimension];
  }
  return false;
}

int64_t Box::size() const {
  int64_t count = 1;
  for (size_t i = 0; i < first.size(); ++i) count = saturating_mul(count, distance(first[i], last[i] + 1));
  return count;
}

bool Iterations::is_too_uncertain() const {
  return distance(begin, end) - distance(sure_begin, sure_end) > kMostAlternatives;
}

EnclosingEvaluator::EnclosingEvaluator(const Routine& routine, std::vector<TensorState*> tensors,
                                       EvaluationContext& context)
    : routine_(routine),
      tensors_(std::move(tensors)),
      boxes_(routine.steps.size()),
      context_(context),
      registers_(routine, exactly) {
  for (const Buffer& tensor : routine.tensors) extents_.push_back(extents_of(tensor));
  for (size_t id = 0; id < boxes_.size(); ++id) {
    if (routine.steps[id].op != Op::Load) continue;
    boxes_[id].first.resize(routine.steps[id].operands.size());
    boxes_[id].last = boxes_[id].first;
  }
}

[[gnu::always_inline]] inline Enclosure EnclosingEvaluator::get(StepId id) {
  return registers_.get(id,
                        [this](const RoutineStep& step) { return step.op == Op::Load ? load(step) : compute(step); });
}

Enclosure EnclosingEvaluator::value(StepId id) { return get(id); }

Enclosure EnclosingEvaluator::stored_value(StepId id, size_t tensor) {
  const BufferNode& buffer = *routine_.tensors[tensor];
  const bool is_argument = buffer.role == BufferRole::Result || buffer.role == BufferRole::InOut;
  return is_half(buffer.type) && !is_argument ? rounded_or_not(id) : get(id);
}

Enclosure EnclosingEvaluator::rounded_or_not(StepId id) {
  const RoutineStep& step = routine_.steps[id];
  if (step.op == Op::Select) return choose(step, &EnclosingEvaluator::rounded_or_not);
  if (step.op != Op::Cast) return get(id);
  const Enclosure unrounded = enclose_cast(ScalarType::F32, step.operand_type, get(step.operands[0]));
  Enclosure rounded = enclose_cast(step.type, step.operand_type, get(step.operands[0]));
  // In another form it is rounded at another scale.
  if (rounded.is_reduced) rounded = widen(step.type, rounded, 1);
  return hull(step.type, unrounded, rounded);
}

Enclosure EnclosingEvaluator::compute(const RoutineStep& step) {
  ++context_.effort;
  switch (step.op) {
    case Op::Reduce: return reduce(step);
    case Op::Checked: return check(step);
    case Op::Select: return choose(step, &EnclosingEvaluator::value);
    case Op::Cast: return enclose_cast(step.type, step.operand_type, get(step.operands[0]));
    default: break;
  }
  ensure(step.op >= Op::Neg && step.op <= Op::Ne, "not an operation of the language");
  const Enclosure first = get(step.operands[0]);
  return enclose(step.op, step.operand_type, first, step.op < Op::Add ? Enclosure{} : get(step.operands[1]));
}

const Box& EnclosingEvaluator::box_of(const RoutineStep& access) {
  Box& box = boxes_[static_cast<size_t>(&access - routine_.steps.data())];
  const std::vector<int64_t>& extents = extents_[access.table_entry];
  for (size_t dimension = 0; dimension < extents.size(); ++dimension) {
    const Enclosure subscript = get(access.operands[dimension]);
    // Under a doubtful guard, or when uncertain itself, a subscript may stray outside.
    box.first[dimension] = std::max<int64_t>(subscript.low.integer, 0);
    box.last[dimension] = std::min(subscript.high.integer, extents[dimension] - 1);
  }
  return box;
}

Enclosure EnclosingEvaluator::load(const RoutineStep& step) {
  context_.count_step();
  const Box& box = box_of(step);
  TensorState& tensor = *tensors_[step.table_entry];
  bool is_one_element = true;
  for (size_t i = 0; i < box.first.size(); ++i) is_one_element = is_one_element && box.first[i] == box.last[i];
  if (is_one_element) return tensor.element(box.first);
  if (box.size() == 0 || box.size() > kMostAlternatives) return anything(step.type);
  context_.effort += box.size();
  std::vector<int64_t> at = box.first;
  Enclosure result = tensor.element(at);
  while (box.advance(at)) result = hull(step.type, result, tensor.element(at));
  return result;
}

Enclosure EnclosingEvaluator::check(const RoutineStep& step) {
  const Enclosure subscript = get(step.operands[0]);
  const IndexCheck& site = context_.checks->at(step.table_entry);
  if (context_.doubts == 0 && (subscript.high.integer < 0 || subscript.low.integer >= site.extent)) {
    fail(Code::Mismatch,
         fmt::format("the call should have failed with `index`: a subscript of '{}' is {}, but dimension {} has "
                     "extent {}",
                     site.tensor_name, subscript.low.integer, site.dimension, site.extent),
         site.loc, "mend the data that the subscript comes from");
  }
  return subscript;
}

Enclosure EnclosingEvaluator::choose(const RoutineStep& step, Enclosure (EnclosingEvaluator::*evaluate)(StepId)) {
  const Enclosure condition = get(step.operands[0]);
  if (condition.is_single()) return (this->*evaluate)(step.operands[condition.low.integer != 0 ? 1 : 2]);
  const DoubtScope doubt(context_, false);
  return hull(step.type, (this->*evaluate)(step.operands[1]), (this->*evaluate)(step.operands[2]));
}

Iterations EnclosingEvaluator::iterations(StepId begin, StepId end) {
  const Enclosure first = get(begin);
  const Enclosure past = get(end);
  return {.begin = first.low.integer,
          .end = past.high.integer,
          .sure_begin = first.high.integer,
          .sure_end = past.low.integer};
}

EnclosingEvaluator::Term EnclosingEvaluator::term_of_sum(StepId id, std::optional<ScalarType> factor_type) {
  const RoutineStep& step = routine_.steps[id];
  if (step.type != ScalarType::F32 || (!context_.has_matrix_instructions && !context_.allows_tf32)) return {get(id)};
  const MatrixFreedoms freedoms{.takes_halves = context_.has_matrix_instructions,
                                .factor_type = factor_type,
                                .allows_tf32 = context_.allows_tf32};
  if (step.op != Op::Mul) {
    const Enclosure plain = get(id);
    const std::optional<Enclosure> loose = freedoms.product(plain);
    return {loose.value_or(plain), loose.has_value()};
  }
  const Enclosure a = get(step.operands[0]);
  const Enclosure b = get(step.operands[1]);
  const std::optional<Enclosure> loose = freedoms.product(a, b);
  context_.effort += loose ? kMatrixTermEffort : 1;
  return {loose ? *loose : enclose(Op::Mul, step.type, a, b), loose.has_value()};
}

void EnclosingEvaluator::add_terms(StepId id, bool negate, bool is_sure, Tally& tally,
                                   std::optional<ScalarType> factor_type) {
  const RoutineStep* step = &routine_.steps[id];
  while (step->op == Op::Select) {
    const Enclosure condition = get(step->operands[0]);
    if (!condition.is_single()) break;
    id = step->operands[condition.low.integer != 0 ? 1 : 2];
    step = &routine_.steps[id];
  }
  if (is_float_sum(*step)) {
    add_sum(*step, negate, is_sure, tally);
    return;
  }
  auto [addend, suits_matrix] = term_of_sum(id, factor_type);
  if (negate) addend = enclose(Op::Neg, step->type, addend, {});
  tally.add(is_sure ? addend : hull(step->type, addend, {}));
  if (suits_matrix) tally.allow_truncation();
}

void EnclosingEvaluator::add_sum(const RoutineStep& sum, bool negate, bool is_sure, Tally& tally) {
  const Iterations range = iterations(sum.operands[1], sum.operands[2]);
  if (range.is_too_uncertain()) {
    tally.add(anything(sum.type));
    return;
  }
  context_.effort += distance(range.begin, range.end);
  for (int64_t i = range.begin; i < range.end; ++i) {
    const DoubtScope doubt(context_, range.is_sure(i));
    set_index(sum.operands[0], i);
    add_terms(sum.operands[3], negate, is_sure && range.is_sure(i), tally, sum.factor_type);
  }
}

Enclosure EnclosingEvaluator::term(const RoutineStep& reduction, int64_t index, bool is_sure) {
  context_.count_step();
  const DoubtScope doubt(context_, is_sure);
  set_index(reduction.operands[0], index);
  const Enclosure result = get(reduction.operands[3]);
  if (is_sure) return result;
  return hull(reduction.type, result, exactly(reduction.type, identity_of(reduction.reduction, reduction.type)));
}

Enclosure EnclosingEvaluator::reduce(const RoutineStep& step) {
  if (is_float_sum(step)) {
    Tally tally;
    add_sum(step, false, true, tally);
    return tally.total(step.type, Tally::Order::Blocked);
  }
  const Iterations range = iterations(step.operands[1], step.operands[2]);
  if (range.is_too_uncertain()) return anything(step.type);
  if (is_arg_reduction(step.reduction)) return find_extreme(step, range);
  if (step.reduction == ReduceKind::Prod && is_float(step.type)) {
    ProductTally tally(step.type);
    for (int64_t i = range.begin; i < range.end; ++i) tally.multiply(term(step, i, range.is_sure(i)));
    return tally.total();
  }
  Enclosure result = exactly(step.type, identity_of(step.reduction, step.type));
  for (int64_t i = range.begin; i < range.end; ++i) {
    result = enclose(combiner_of(step.reduction), step.type, result, term(step, i, range.is_sure(i)));
  }
  result.is_reduced = is_float(step.type);
  return result;
}

Enclosure EnclosingEvaluator::find_extreme(const RoutineStep& step, const Iterations& range) {
  const auto index = [](int64_t value) { return exactly(ScalarType::I64, {value}); };
  if (range.begin >= range.end) return index(-1);
  if (range.begin != range.sure_begin || range.end != range.sure_end) {
    return hull(step.type, index(-1), hull(step.type, index(range.begin), index(range.end - 1)));
  }
  const ScalarType type = step.operand_type;
  Enclosure best = term(step, range.begin, true);
  Enclosure position = index(range.begin);
  for (int64_t i = range.begin + 1; i < range.end; ++i) {
    const Enclosure next = term(step, i, true);
    Enclosure beats = step.reduction == ReduceKind::ArgMin ? enclose(Op::Lt, type, next, best)  //
                                                           : enclose(Op::Lt, type, best, next);
    if (next.may_be_nan) {
      const bool is_first_nan = std::isnan(next.low.real()) && !best.may_be_nan;
      beats = possible_truths(!std::isnan(best.low.real()), !is_first_nan);
    }
    if (beats.high.integer == 0) continue;
    position = beats.is_single() ? index(i) : hull(step.type, position, index(i));
    best = enclose(combiner_of(step.reduction), type, best, next);
  }
  return position;
}

}  // namespace tw
