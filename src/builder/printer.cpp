#include "builder/printer.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "expr/print.h"
#include "lang/vocabulary.h"

namespace tw::builder {
namespace {

using lang::Precedence;

constexpr int64_t kAbridgedNodes = 500;
constexpr int64_t kAbridgedLevels = 30;

// How tightly a form binds: the language's precedences, with one more at each end.
constexpr int strength_of(Precedence precedence) { return static_cast<int>(precedence) + 1; }
constexpr int kLoosest = 0;
constexpr int kAtom = strength_of(Precedence::Power) + 1;
constexpr int kInRange = strength_of(Precedence::Comparison) + 1;

std::string literal_text(const Formula& literal) { return to_string(constant(literal.type, *literal.value)); }

int strength_of(const Formula& formula) {
  switch (formula.kind) {
    case FormulaKind::Literal: return literal_text(formula).starts_with('-') ? strength_of(Precedence::Sign) : kAtom;
    case FormulaKind::Unary: return strength_of(formula.symbol == "not" ? Precedence::Not : Precedence::Sign);
    case FormulaKind::Binary: return strength_of(lang::find_binary_operator(formula.symbol)->precedence);
    case FormulaKind::Conditional: return kLoosest;
    default: return kAtom;
  }
}

}  // namespace

std::string SourcePrinter::expression(const Formula& formula) {
  if (!formula.is_printable()) {
    nodes_left_ = kAbridgedNodes;
    levels_left_ = kAbridgedLevels;
  }
  for (const Formula* index : formula.free) {
    const std::string name = names_.take_for(*index);
    scope_.push_back({.index = index, .name = name, .use = name});
  }
  return text_of(formula, kLoosest);
}

std::string SourcePrinter::parameter(const BuiltTensor& tensor) {
  std::string text = fmt::format("{}: {}", names_.of(tensor), name_of(tensor.type));
  if (tensor.shape.empty()) return text;
  text += '[';
  write_list(text, tensor.shape);
  return text + ']';
}

std::string SourcePrinter::statements(const BuiltTensor& tensor, std::string_view indent) {
  const size_t rank = tensor.shape.size();
  for (size_t dimension = 0; dimension < rank; ++dimension) {
    bind(*tensor.indices[dimension], tensor.shape[dimension].get());
  }
  const std::string value = text_of(*tensor.value, kLoosest);
  const std::string ranges = rank == 0 ? "" : "[" + unbind(rank, true) + "]";
  std::string text = fmt::format("{}{}{} = {}\n", indent, names_.of(tensor), ranges, value);
  if (tensor.updates) text += fmt::format("{}{}\n", indent, updates(tensor));
  return text;
}

std::string SourcePrinter::updates(const BuiltTensor& tensor) {
  const auto& [indices, subscripts, value, combine] = *tensor.updates;
  for (const FormulaRef& index : indices) bind(*index);
  std::string target;
  write_element(target, tensor, subscripts);
  const std::string given = text_of(*value, kLoosest);
  const std::string update =
      combine == Combine::Min || combine == Combine::Max
          ? fmt::format("{0} = {1}({0}, {2})", target, combine == Combine::Min ? "min" : "max", given)
          : fmt::format("{} {}= {}", target,
                        combine == Combine::Set   ? ""
                        : combine == Combine::Add ? "+"
                                                  : "*",
                        given);
  return indices.empty() ? update : fmt::format("for {} {{ {} }}", unbind(indices.size(), false), update);
}

std::string SourcePrinter::text_of(const Formula& formula, int strength) {
  std::string text;
  write(text, formula, strength);
  return text;
}

void SourcePrinter::write(std::string& out, const Formula& formula, int strength) {
  if (--nodes_left_ < 0 || levels_left_ == 0) {
    out += "...";
    return;
  }
  const bool is_enclosed = strength > kLoosest && strength_of(formula) < strength;
  if (is_enclosed) out += '(';
  --levels_left_;
  write_bare(out, formula);
  ++levels_left_;
  if (is_enclosed) out += ')';
}

void SourcePrinter::write_bare(std::string& out, const Formula& formula) {
  const Formulas& operands = formula.operands;
  switch (formula.kind) {
    case FormulaKind::Literal: out += literal_text(formula); break;
    case FormulaKind::Size: out += names_.of(formula); break;
    case FormulaKind::Index:
    case FormulaKind::Axis: out += find(formula).use; break;
    case FormulaKind::Element: write_element(out, *formula.tensor, operands); break;
    case FormulaKind::Call:
      out.append(formula.symbol) += '(';
      write_list(out, operands);
      out += ')';
      break;
    case FormulaKind::Unary:
      out += formula.symbol == "not" ? "not " : formula.symbol;
      write(out, *operands[0], strength_of(formula));
      break;
    case FormulaKind::Binary: write_binary(out, formula); break;
    case FormulaKind::Conditional:
      write(out, *operands[1], kLoosest + 1);
      out += " if ";
      write(out, *operands[0], kLoosest + 1);
      out += " else ";
      write(out, *operands[2], kLoosest);
      break;
    case FormulaKind::Reduction: write_reduction(out, formula); break;
  }
}

void SourcePrinter::write_list(std::string& out, const Formulas& items) {
  for (const FormulaRef& item : items) {
    if (&item != items.data()) out += ", ";
    write(out, *item, kLoosest);
  }
}

void SourcePrinter::write_element(std::string& out, const BuiltTensor& tensor, const Formulas& subscripts) {
  out += names_.of(tensor);
  if (subscripts.empty()) return;
  out += '[';
  write_list(out, subscripts);
  out += ']';
  for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
    if (!subscripts[dimension]->is_index()) continue;
    BoundIndex& bound = find(*subscripts[dimension]);
    bound.is_whole_subscript = true;
    if (bound.extent != nullptr && !is_same_extent(*bound.extent, *tensor.shape[dimension])) bound.extent = nullptr;
  }
}

void SourcePrinter::write_binary(std::string& out, const Formula& formula) {
  const int strength = strength_of(formula);
  const bool is_power = strength == strength_of(Precedence::Power);
  // Comparisons side by side would chain, and a power groups from the right and takes a sign.
  const bool groups_left = !is_power && strength != strength_of(Precedence::Comparison);
  write(out, *formula.operands[0], groups_left ? strength : strength + 1);
  out.append(" ").append(formula.symbol) += ' ';
  write(out, *formula.operands[1], is_power ? strength_of(Precedence::Sign) : strength + 1);
}

void SourcePrinter::write_reduction(std::string& out, const Formula& formula) {
  for (const FormulaRef& axis : std::span(formula.operands).subspan(1)) bind(*axis);
  const std::string body = text_of(*formula.operands[0], kLoosest);
  out += fmt::format("{}[{}]({})", formula.symbol, unbind(formula.operands.size() - 1, true), body);
}

void SourcePrinter::bind(const Formula& index, const Formula* extent) {
  const bool is_own_range = extent == nullptr;
  if (is_own_range) extent = index.upper().get();
  const std::string upper = text_of(*extent, kInRange);
  const std::string name = names_.take_for(index);
  BoundIndex bound{.index = &index, .name = name, .use = name, .range = fmt::format("{} < {}", name, upper)};
  if (index.lower()->is_zero()) {
    bound.extent = extent;
  } else if (is_own_range) {
    bound.range = fmt::format("{} <= {}", text_of(*index.lower(), kInRange), bound.range);
  } else {
    bound.use = fmt::format("({} + {})", name, text_of(*index.lower(), strength_of(Precedence::Product)));
  }
  scope_.push_back(std::move(bound));
}

std::string SourcePrinter::unbind(size_t count, bool may_infer) {
  std::string ranges;
  for (const BoundIndex& bound : std::span(scope_).last(count)) {
    if (!ranges.empty()) ranges += ", ";
    ranges += may_infer && bound.is_whole_subscript && bound.extent != nullptr ? bound.name : bound.range;
    names_.release(bound.name);
  }
  scope_.resize(scope_.size() - count);
  return ranges;
}

SourcePrinter::BoundIndex& SourcePrinter::find(const Formula& index) {
  // From the end, since a reduction may stand inside another over the same axis.
  const auto found =
      std::find_if(scope_.rbegin(), scope_.rend(), [&](const BoundIndex& bound) { return bound.index == &index; });
  ensure(found != scope_.rend(), "an index is out of scope");
  return *found;
}

}  // namespace tw::builder
