#include "model/roles.h"

#include <algorithm>

namespace tw::model {
namespace {

using builder::FormulaKind;

bool is_call_of(const Formula& formula, FormulaKind kind, std::string_view symbol) {
  return formula.kind == kind && formula.symbol == symbol;
}

bool any_part(const Formula& formula, const std::function<bool(const Formula&)>& matches) {
  if (formula.is_index() || formula.uses_sizes_alone) return false;
  return matches(formula) ||
         std::ranges::any_of(formula.operands, [&](const FormulaRef& part) { return any_part(*part, matches); });
}

bool reads_data(const Formula& formula) {
  return any_part(formula, [](const Formula& part) { return part.tensor != nullptr; });
}

}  // namespace

std::optional<Product> as_product(const BuiltTensor& tensor) {
  if (!tensor.value || !is_call_of(*tensor.value, FormulaKind::Reduction, "sum")) return std::nullopt;
  const Formula& term = *tensor.value->operands.front();
  if (!is_call_of(term, FormulaKind::Binary, "*")) return std::nullopt;
  const auto factor = [&](size_t side) {
    const Formula& operand = *term.operands[side];
    return is_call_of(operand, FormulaKind::Call, "i32") ? operand.operands.front().get() : &operand;
  };
  const Product product{tensor.value.get(), {factor(0), factor(1)}};
  const auto [left, right] = product.factors;
  return left->tensor && right->tensor && left->free != right->free ? std::optional(product) : std::nullopt;
}

const Formula* moved_element(const BuiltTensor& tensor) {
  const Formula* value = tensor.updates ? nullptr : tensor.value.get();
  if (value != nullptr && value->kind == FormulaKind::Conditional && !reads_data(*value->operands[0]) &&
      !reads_data(*value->operands[2]))
    value = value->operands[1].get();
  const auto is_plain = [](const FormulaRef& subscript) { return !reads_data(*subscript); };
  return value != nullptr && value->tensor && std::ranges::all_of(value->operands, is_plain) ? value : nullptr;
}

bool divides(const Formula& element) {
  return any_part(element, [](const Formula& part) {
    return is_call_of(part, FormulaKind::Binary, "//") || is_call_of(part, FormulaKind::Binary, "%");
  });
}

bool has_maximum(const BuiltTensor& tensor) {
  return tensor.value && is_call_of(*tensor.value, FormulaKind::Reduction, "max");
}

std::optional<size_t> dimension_of(const BuiltTensor& tensor, const Formula& subscript) {
  const auto found = std::ranges::find(tensor.indices, &subscript, &FormulaRef::get);
  return found == tensor.indices.end() ? std::nullopt
                                       : std::optional(static_cast<size_t>(found - tensor.indices.begin()));
}

std::optional<size_t> across_in(const BuiltTensor& tensor, const Product& product) {
  const builder::Formulas& subscripts = product.factors[1]->operands;
  std::optional<size_t> across;
  for (size_t at = 0; at < subscripts.size(); ++at) {
    if (!dimension_of(tensor, *subscripts[at]) || subscripts[at]->upper()->integer() == 1) continue;
    if (!across || !holds(product.factors[0]->free, *subscripts[at])) across = at;
  }
  return across;
}

}  // namespace tw::model
