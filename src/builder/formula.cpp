#include "builder/formula.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "lang/vocabulary.h"
#include "support/integer.h"

namespace tw::builder {
namespace {

/// Larger extents are equal only to themselves.
constexpr int64_t kMostComparedSize = 64;

uint64_t next_serial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

bool is_older(const Formula* a, const Formula* b) { return a->serial < b->serial; }

/// Drops a reference. What that frees in turn is dropped by a loop in the outermost call, and not by recursion.
void release(std::shared_ptr<const void> reference) {
  thread_local std::vector<std::shared_ptr<const void>>* pending = nullptr;
  if (!reference) return;
  if (pending != nullptr) {
    pending->push_back(std::move(reference));
    return;
  }
  std::vector<std::shared_ptr<const void>> queue;
  pending = &queue;
  reference.reset();
  while (!queue.empty()) {
    reference = std::move(queue.back());
    queue.pop_back();
    reference.reset();
  }
  pending = nullptr;
}

bool continues_chain(const Formula& formula, size_t position) {
  const Formula& operand = *formula.operands[position];
  if (operand.kind != formula.kind) return false;
  if (formula.kind == FormulaKind::Conditional) return position == 2;
  if (formula.kind != FormulaKind::Binary || position != 0) return false;
  const lang::Precedence precedence = lang::find_binary_operator(formula.symbol)->precedence;
  return precedence == lang::find_binary_operator(operand.symbol)->precedence &&
         precedence != lang::Precedence::Power && precedence != lang::Precedence::Comparison;
}

bool is_plainly_within(const Formula& subscript, const Formula& extent) {
  if (subscript.is_index()) return subscript.lower()->is_zero() && is_same_extent(*subscript.upper(), extent);
  return subscript.value && extent.value && subscript.value->integer >= 0 &&
         subscript.value->integer < extent.value->integer;
}

void count_printed(Formula& formula, const Formula& part, int depth) {
  formula.size = saturating_add(formula.size, part.size);
  formula.depth = std::max(formula.depth, part.depth + depth);
  formula.is_total = formula.is_total && part.is_total;
}

void derive(Formula& formula) {
  formula.size = 1;
  formula.depth = 0;
  formula.is_total = true;
  formula.uses_sizes_alone = !formula.is_index() && !formula.tensor;
  formula.free.clear();
  for (size_t position = 0; position < formula.operands.size(); ++position) {
    const Formula& operand = *formula.operands[position];
    if (!operand.free.empty()) formula.free = united(formula.free, operand.free);
    if (formula.is_index()) continue;
    formula.uses_sizes_alone = formula.uses_sizes_alone && operand.uses_sizes_alone;
    count_printed(formula, operand, continues_chain(formula, position) ? 1 : kBracketDepth);
    if (formula.tensor && !is_plainly_within(operand, *formula.tensor->shape[position])) formula.is_total = false;
  }
  if (formula.is_index()) formula.free.push_back(&formula);
  for (size_t position = 1; formula.kind == FormulaKind::Reduction && position < formula.operands.size(); ++position) {
    const Formula& axis = *formula.operands[position];
    for (const FormulaRef& bound : axis.operands) count_printed(formula, *bound, 2 * kBracketDepth);
    std::erase(formula.free, &axis);
  }
}

}  // namespace

Formula::~Formula() {
  for (FormulaRef& operand : operands) release(std::move(operand));
  release(std::move(tensor));
}

FormulaRef make_formula(Formula formula) {
  auto made = std::make_shared<Formula>(std::move(formula));
  made->serial = next_serial();
  derive(*made);
  return made;
}

TensorRef make_tensor(BuiltTensor tensor) {
  tensor.serial = next_serial();
  return std::make_shared<const BuiltTensor>(std::move(tensor));
}

IndexSet united(const IndexSet& a, const IndexSet& b) {
  IndexSet both;
  both.reserve(a.size() + b.size());
  std::ranges::set_union(a, b, std::back_inserter(both), is_older);
  return both;
}

bool holds(const IndexSet& set, const Formula& index) { return std::ranges::binary_search(set, &index, is_older); }

bool is_same_extent(const Formula& a, const Formula& b) {
  if (&a == &b) return true;
  if (!a.uses_sizes_alone || a.type != b.type) return false;
  if (a.value && b.value) return a.value->integer == b.value->integer;
  if (a.kind != b.kind || a.symbol != b.symbol || a.size > kMostComparedSize) return false;
  if (a.kind == FormulaKind::Size) return !a.name.empty() && a.name == b.name;
  return std::ranges::equal(a.operands, b.operands,
                            [](const FormulaRef& x, const FormulaRef& y) { return is_same_extent(*x, *y); });
}

Formulas formulas_of(const BuiltTensor& tensor) {
  Formulas formulas = tensor.shape;
  const auto add = [&](const Formulas& more) { formulas.insert(formulas.end(), more.begin(), more.end()); };
  add(tensor.indices);
  if (tensor.value) formulas.push_back(tensor.value);
  if (tensor.updates) {
    add(tensor.updates->indices);
    add(tensor.updates->subscripts);
    formulas.push_back(tensor.updates->value);
  }
  return formulas;
}

}  // namespace tw::builder
