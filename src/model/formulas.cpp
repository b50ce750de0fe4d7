#include "model/formulas.h"

#include <algorithm>
#include <unordered_set>

#include "builder/expressions.h"
#include "builder/tensors.h"
#include "support/diagnostic.h"

namespace tw::model {
namespace {

class Replacer {
 public:
  explicit Replacer(const TensorMap<TensorRef>& replacements) : replacements_(replacements) {}

  void replace_in(FormulaRef& formula) {
    if (formula->uses_sizes_alone) return;
    FormulaRef& known = done_[formula.get()];
    if (!known) {
      Formula copy = *formula;
      replace_in(copy.operands);
      if (copy.tensor) copy.tensor = replacements_.at(copy.tensor.get());
      known = copy.operands == formula->operands && copy.tensor == formula->tensor ? formula
                                                                                   : make_formula(std::move(copy));
    }
    formula = known;
  }

  void replace_in(builder::Formulas& formulas) {
    for (FormulaRef& formula : formulas) replace_in(formula);
  }

 private:
  const TensorMap<TensorRef>& replacements_;
  std::unordered_map<const Formula*, FormulaRef> done_;
};

/// Visits each node of a tensor's formulas once.
void for_each_formula(const BuiltTensor& tensor, const std::function<void(const Formula&)>& visit) {
  std::vector<const Formula*> waiting;
  for (const FormulaRef& root : formulas_of(tensor)) waiting.push_back(root.get());
  std::unordered_set<const Formula*> seen;
  while (!waiting.empty()) {
    const Formula& formula = *waiting.back();
    waiting.pop_back();
    if (formula.uses_sizes_alone || !seen.insert(&formula).second) continue;
    visit(formula);
    for (size_t at = formula.operands.size(); at-- > 0;) waiting.push_back(formula.operands[at].get());
  }
}

}  // namespace

TensorType type_of(const BuiltTensor& tensor) {
  TensorType type{tensor.type};
  for (const FormulaRef& extent : tensor.shape) {
    ensure(extent->integer().has_value(), "an extent in a model is not a number");
    type.shape.push_back(extent->integer().value_or(0));
  }
  return type;
}

TensorRef placeholder_of(const TensorType& type) {
  builder::Formulas shape(type.shape.size());
  std::ranges::transform(type.shape, shape.begin(), builder::integer_literal);
  return builder::placeholder("", type.type, shape);
}

std::vector<const Formula*> reads_of(const BuiltTensor& tensor) {
  std::vector<const Formula*> reads;
  for_each_formula(tensor, [&](const Formula& formula) {
    if (formula.tensor) reads.push_back(&formula);
  });
  return reads;
}

std::vector<TensorRef> ancestors_of(const std::vector<TensorRef>& roots,
                                    const std::function<bool(const BuiltTensor&)>& is_given) {
  std::vector<TensorRef> found;
  std::unordered_set<const BuiltTensor*> seen;
  const auto add = [&](const TensorRef& tensor) {
    if (seen.insert(tensor.get()).second) found.push_back(tensor);
  };
  std::ranges::for_each(roots, add);
  for (size_t next = 0; next < found.size();) {
    const BuiltTensor& tensor = *found[next++];
    if (is_given(tensor)) continue;
    for (const Formula* read : reads_of(tensor)) add(read->tensor);
  }
  std::ranges::sort(found, {}, &BuiltTensor::serial);
  return found;
}

TensorRef with_replacements(const BuiltTensor& tensor, const TensorMap<TensorRef>& replacements) {
  BuiltTensor copy = tensor;
  copy.parts.clear();
  Replacer replacer(replacements);
  replacer.replace_in(copy.value);
  if (copy.updates) {
    replacer.replace_in(copy.updates->subscripts);
    replacer.replace_in(copy.updates->value);
  }
  return make_tensor(std::move(copy));
}

TensorRef permuted(const TensorRef& tensor, const std::vector<size_t>& order) {
  if (std::ranges::is_sorted(order)) return tensor;
  builder::Formulas shape;
  for (const size_t dimension : order) shape.push_back(tensor->shape[dimension]);
  const builder::Formulas indices = builder::indices_over(shape, {});
  builder::Formulas subscripts = indices;
  for (size_t at = 0; at < order.size(); ++at) subscripts[order[at]] = indices[at];
  return builder::define("moved", indices, builder::element(tensor, subscripts));
}

}  // namespace tw::model
