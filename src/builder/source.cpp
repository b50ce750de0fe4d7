#include "builder/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "builder/printer.h"
#include "builder/tensors.h"
#include "lang/source_limits.h"
#include "support/diagnostic.h"
#include "support/large_stack.h"

namespace tw::builder {
namespace {

/// A longer signature has a line for each parameter.
constexpr size_t kLineBytes = 120;

/// The sizes and tensors that a text names, in the order that they were added.
class Mentions {
 public:
  bool add(const BuiltTensor& tensor) {
    if (!seen_.insert(&tensor).second) return false;
    tensors_.push_back(&tensor);
    return true;
  }

  void add_those_in(const Formulas& roots) {
    std::vector<const Formula*> unvisited;
    for (size_t position = roots.size(); position-- > 0;) unvisited.push_back(roots[position].get());
    while (!unvisited.empty()) {
      const Formula& node = *unvisited.back();
      unvisited.pop_back();
      if (!seen_.insert(&node).second) continue;
      if (node.kind == FormulaKind::Size) sizes_.push_back(&node);
      if (node.tensor) add(*node.tensor);
      for (size_t position = node.operands.size(); position-- > 0;) unvisited.push_back(node.operands[position].get());
    }
  }

  /// Adds what the tensors read, however indirectly, oldest first.
  void complete() {
    const std::ptrdiff_t given = std::ssize(tensors_);
    size_t next = 0;
    while (next < tensors_.size()) add_those_in(formulas_of(*tensors_[next++]));
    std::ranges::sort(tensors_.begin() + given, tensors_.end(), {}, &BuiltTensor::serial);
  }

  [[nodiscard]] const std::vector<const Formula*>& sizes() const { return sizes_; }
  [[nodiscard]] const std::vector<const BuiltTensor*>& tensors() const { return tensors_; }
  [[nodiscard]] NameTable names() const { return {sizes_, tensors_}; }

 private:
  std::unordered_set<const void*> seen_;
  std::vector<const Formula*> sizes_;
  std::vector<const BuiltTensor*> tensors_;
};

void add_inputs(Mentions& mentions, const std::vector<TensorRef>& inputs) {
  for (const TensorRef& input : inputs) {
    if (input->value) {
      fail(Code::Type, fmt::format("the input '{}' is computed, and not a placeholder", shown_name(*input)), {},
           "list placeholders as the inputs, and computed tensors as the outputs");
    }
    if (!mentions.add(*input)) {
      fail(Code::Name, fmt::format("the placeholder '{}' is among the inputs twice", shown_name(*input)), {},
           "list it once; for a second argument, make a second placeholder");
    }
  }
}

void add_outputs(Mentions& mentions, std::vector<TensorRef>& outputs) {
  if (outputs.empty()) {
    fail(Code::Type, "a kernel needs an output", {}, "give the inputs and the outputs as two lists: `build([a], [c])`");
  }
  for (TensorRef& output : outputs) {
    if (output->value && mentions.add(*output)) continue;
    // A result has memory of its own, which no parameter and no other result shares.
    output = copy_of(output);
    mentions.add(*output);
  }
}

/// The sizes that no input's shape gives, and those with a default.
std::vector<std::string> size_parameters(const Mentions& mentions, const NameTable& names,
                                         const std::vector<TensorRef>& inputs) {
  std::map<std::string_view, int64_t> defaults;
  for (const Formula* size : mentions.sizes()) {
    if (!size->default_value) continue;
    const int64_t first = defaults.emplace(names.of(*size), *size->default_value).first->second;
    if (first == *size->default_value) continue;
    fail(Code::Name,
         fmt::format("the size '{}' has two defaults, {} and {}", names.of(*size), first, *size->default_value), {},
         "sizes of one name are one size: rename one, or give the default once");
  }
  std::unordered_set<std::string_view> declared;
  for (const TensorRef& input : inputs) {
    for (const FormulaRef& extent : input->shape) {
      if (extent->kind == FormulaKind::Size && !defaults.contains(names.of(*extent)))
        declared.insert(names.of(*extent));
    }
  }
  std::vector<std::string> parameters;
  for (const Formula* size : mentions.sizes()) {
    const std::string& name = names.of(*size);
    if (!declared.insert(name).second) continue;
    const auto preset = defaults.find(name);
    parameters.push_back(name + (preset == defaults.end() ? ": size" : fmt::format(": size = {}", preset->second)));
  }
  return parameters;
}

std::string signature(std::string_view name, const std::vector<std::string>& parameters,
                      const std::vector<std::string_view>& results) {
  const std::string arrow =
      results.size() == 1 ? fmt::format("-> {}", results[0]) : fmt::format("-> ({})", fmt::join(results, ", "));
  std::string line = fmt::format("kernel {}({}) {} {{", name, fmt::join(parameters, ", "), arrow);
  if (line.size() <= kLineBytes || parameters.empty()) return line;
  return fmt::format("kernel {}(\n  {}\n) {} {{", name, fmt::join(parameters, ",\n  "), arrow);
}

std::vector<const BuiltTensor*> computed_in_order(const Mentions& mentions, const NameTable& names,
                                                  size_t input_count) {
  std::vector<const BuiltTensor*> computed(mentions.tensors().begin() + static_cast<std::ptrdiff_t>(input_count),
                                           mentions.tensors().end());
  for (const BuiltTensor* tensor : computed) {
    if (tensor->value) continue;
    fail(Code::Name, fmt::format("the placeholder '{}' is read, but is not among the inputs", shown_name(*tensor)), {},
         names.of(*tensor) == shown_name(*tensor) || tensor->name.empty()
             ? "add it to the inputs"
             : "add it to the inputs: placeholders of one name are still different tensors");
  }
  std::ranges::sort(computed, {}, &BuiltTensor::serial);
  return computed;
}

std::string print(const FormulaRef& formula) {
  Mentions mentions;
  mentions.add_those_in({formula});
  NameTable names = mentions.names();
  return SourcePrinter(names).expression(*formula);
}

std::string print(const TensorRef& tensor) {
  std::vector<TensorRef> shown = tensor->parts;
  shown.push_back(tensor);
  Mentions mentions;
  mentions.add(*tensor);
  for (const TensorRef& each : shown) {
    mentions.add(*each);
    mentions.add_those_in(formulas_of(*each));
  }
  NameTable names = mentions.names();
  SourcePrinter printer(names);
  if (!tensor->value) return printer.parameter(*tensor);
  std::string text;
  for (const TensorRef& each : shown) text += printer.statements(*each, "");
  text.pop_back();
  return text;
}

std::string print(std::string_view name, const std::vector<TensorRef>& inputs, std::vector<TensorRef> outputs) {
  Mentions mentions;
  add_inputs(mentions, inputs);
  add_outputs(mentions, outputs);
  mentions.complete();
  NameTable names = mentions.names();
  const std::vector<const BuiltTensor*> computed = computed_in_order(mentions, names, inputs.size());

  SourcePrinter printer(names);
  std::vector<std::string> parameters;
  parameters.reserve(inputs.size());
  for (const TensorRef& input : inputs) parameters.push_back(printer.parameter(*input));
  for (std::string& size : size_parameters(mentions, names, inputs)) parameters.push_back(std::move(size));
  std::vector<std::string_view> results;
  results.reserve(outputs.size());
  for (const TensorRef& output : outputs) results.emplace_back(names.of(*output));

  std::string text = signature(legal_name(name, results[0]), parameters, results) + '\n';
  for (const BuiltTensor* tensor : computed) {
    text += printer.statements(*tensor, "  ");
    if (text.size() <= lang::kMaxSourceBytes) continue;
    fail(Code::Limit,
         fmt::format("the source of these {} tensors is longer than the limit of {} bytes", computed.size(),
                     lang::kMaxSourceBytes),
         {}, "build several kernels, or use a reduction in place of many like terms");
  }
  return text + "}\n";
}

}  // namespace

// The printer recurses as deeply as the language lets an expression nest.

std::string to_text(const FormulaRef& formula) {
  return on_large_stack([&] { return print(formula); });
}

std::string to_text(const TensorRef& tensor) {
  return on_large_stack([&] { return print(tensor); });
}

std::string kernel_source(std::string_view name, const std::vector<TensorRef>& inputs, std::vector<TensorRef> outputs) {
  return on_large_stack([&] { return print(name, inputs, std::move(outputs)); });
}

}  // namespace tw::builder
