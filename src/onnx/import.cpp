#include "onnx/import.h"

#include <fmt/format.h>

#include <algorithm>

#include "builder/internals.h"
#include "onnx/check.h"
#include "onnx/operators.h"
#include "support/phrases.h"

namespace tw::onnx {
namespace {

using tilewright::BuilderInternals;

/// Of a tensor that gives a shape, axes or a condition.
constexpr int64_t kMostNeededElements = 1 << 16;

struct Scope {
  const Scope* outer = nullptr;
  const Attributes& callers;
  int64_t opset = 0;
  std::unordered_map<std::string_view, std::optional<Tensor>> values;

  [[nodiscard]] std::optional<Tensor> find(std::string_view name) const {
    const auto found = values.find(name);
    return found != values.end() ? found->second : outer != nullptr ? outer->find(name) : std::nullopt;
  }
};

Diagnostic diagnostic_of(const tilewright::Error& error) {
  Diagnostic diagnostic{.message = error.message(), .hint = error.hint()};
  for (uint8_t code = 0; Code{code} != Code::Internal; ++code) {
    if (name_of(Code{code}) == error.code()) diagnostic.code = Code{code};
  }
  return diagnostic;
}

class Importer final : public Context {
 public:
  Importer(const File& file, std::span<const model::HostTensor> inputs, model::Folder folder)
      : file_(file), inputs_(inputs), result_{{.folder = std::move(folder)}, std::vector<bool>(inputs.size())} {}

  Imported import(std::span<const std::string> names) {
    const Attributes none;
    Scope scope{.callers = none, .opset = file_.opset};
    for (size_t at = 0; at < names.size(); ++at)
      scope.values.emplace(names[at],
                           BuilderInternals::wrap(network().inputs.emplace_back(model::placeholder_of(inputs_[at]))));
    const Tensors outputs = run(file_.graph, scope);
    for (size_t at = 0; at < outputs.size(); ++at) {
      const Port& port = file_.graph.outputs[at];
      if (port.type && port.type != scalar_type(outputs[at])) {
        fail(Code::Type, printable(fmt::format("the output '{}' is declared as {}, but its nodes give {}", port.name,
                                               name_of(*port.type), name_of(scalar_type(outputs[at])))));
      }
      network().outputs.push_back(BuilderInternals::of(outputs[at]));
    }
    return std::move(result_);
  }

  Tensor constant(const model::ConstantRef& data) override {
    const model::TensorType& type = data->type();
    // Exporters repeat their small constants, which would hide what nodes have in common.
    std::string key = type.count() > kHighestRank ? std::to_string(data->serial()) : to_string(type);
    if (type.count() <= kHighestRank)
      key.append(reinterpret_cast<const char*>(data->data()->data()), static_cast<size_t>(type.bytes()));
    if (const auto found = constants_.find(key); found != constants_.end()) return found->second;
    const Tensor tensor =
        type.count() == 1
            ? filled(ops::to_exprs(type.shape), literal(type.type, data->elements().front()), public_type(type.type))
            : BuilderInternals::wrap(model::placeholder_of(type));
    network().folder.give(BuilderInternals::of(tensor), data);
    return constants_.emplace(std::move(key), tensor).first->second;
  }

  std::vector<Scalar> elements(const Tensor& tensor) override { return elements(tensor, {}); }

  std::vector<Scalar> elements(const Tensor& tensor, std::span<const Tensor> carried) override {
    const model::TensorRef root = BuilderInternals::of(tensor);
    if (const model::TensorType type = model::type_of(*root); type.count() > kMostNeededElements)
      fail(Code::Limit, fmt::format("an input that gives a shape or a setting cannot be {}", to_string(type)));
    model::Folder& folder = network().folder;
    for (const model::TensorRef& each :
         model::ancestors_of({root}, [&](const model::BuiltTensor& one) { return folder.knows(one); })) {
      if (std::ranges::any_of(carried, [&](const Tensor& one) { return BuilderInternals::of(one) == each; }) &&
          each->value)
        folder.fold(each);
      if (each->value || folder.knows(*each)) continue;
      const auto input = static_cast<size_t>(std::ranges::find(network().inputs, each) - network().inputs.begin());
      const model::HostTensor& given = inputs_[input];
      if (given.data == nullptr && given.bytes() > 0)
        fail(Code::Shape, "it depends on the values of a large input", {}, "give that input with --input");
      result_.is_pinned[input] = true;
      folder.give(each, make_constant(given, std::string(reinterpret_cast<const char*>(given.data),
                                                         static_cast<size_t>(given.bytes()))));
    }
    return folder.fold(root)->elements();
  }

  Tensors run(const Graph& graph, const Operands& inputs) override {
    Scope scope{scope_, scope_->callers, scope_->opset};
    require(inputs.size() == graph.inputs.size(),
            fmt::format("its graph takes {} inputs, and is given {}", graph.inputs.size(), inputs.size()));
    bind(graph, inputs, scope);
    return run(graph, scope);
  }

 private:
  model::Network& network() { return result_.network; }

  static void bind(const Graph& graph, const Operands& inputs, Scope& scope) {
    for (size_t at = 0; at < graph.inputs.size(); ++at)
      scope.values.emplace(graph.inputs[at].name, at < inputs.size() ? inputs[at] : std::nullopt);
  }

  Tensors run(const Graph& graph, Scope& scope) {
    count_node();
    for (const auto& [name, data] : graph.initializers) {
      if (!scope.values.contains(name)) scope.values.emplace(name, constant(data));
    }
    const Scope* outer = std::exchange(scope_, &scope);
    for (const Node& node : graph.nodes) import(node, scope);
    scope_ = outer;
    Tensors outputs;
    for (const Port& port : graph.outputs) {
      const std::optional<Tensor> value = scope.find(port.name);
      if (!value) fail(Code::Name, printable(fmt::format("the output '{}' is an input that was left out", port.name)));
      outputs.push_back(*value);
    }
    return outputs;
  }

  void count_node() {
    if (++imported_ > kMostNodes)
      fail(Code::Limit, fmt::format("the model has more than {} nodes, with its loops unrolled", kMostNodes));
  }

  void import(const Node& node, Scope& scope) {
    count_node();
    Diagnostic failure;
    try {
      Operands inputs;
      for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? std::nullopt : scope.find(name));
      const Tensors results = compute(node, inputs, scope);
      for (size_t at = 0; at < node.outputs.size(); ++at) {
        if (node.outputs[at].empty()) continue;
        require(at < results.size(), fmt::format("it has no output {}", at));
        ops::require_rank("a model", results[at], 0, kHighestRank);
        scope.values.emplace(node.outputs[at], results[at]);
        const uint64_t serial = BuilderInternals::of(results[at])->serial;
        if (network().nodes.empty() || serial > network().nodes.rbegin()->first)
          network().nodes.emplace(serial, describe(node));
      }
      return;
    } catch (const tilewright::Error& error) {
      failure = diagnostic_of(error);
    } catch (const Error& error) {
      failure = error.diagnostic();
    }
    failure.message = fmt::format("in {}: {}", describe(node), failure.message);
    throw Error(std::move(failure));
  }

  Tensors compute(const Node& node, const Operands& inputs, const Scope& scope) {
    const Callee callee = resolve_call(file_, node, scope.callers);
    const Attributes& attributes = callee.attributes;
    if (callee.function != nullptr) {
      Scope own{.callers = attributes, .opset = callee.function->opset};
      bind(callee.function->body, inputs, own);
      return run(callee.function->body, own);
    }
    const auto apply = [&] {
      return find_operator(node)->import({*this, scope.opset, attributes, inputs, node.outputs}).tensors;
    };
    // A graph also reads the names around it.
    if (inputs.empty() ||
        std::ranges::any_of(attributes, [](const auto& entry) { return entry.second.graph != nullptr; }))
      return apply();
    std::string key = fmt::format("{} {}", node.type, scope.opset);
    for (const std::optional<Tensor>& input : inputs)
      key += input ? fmt::format(" {}", BuilderInternals::of(*input)->serial) : " -";
    for (const std::string& output : node.outputs) key += output.empty() ? '-' : '+';
    for (const auto& [name, attribute] : attributes)
      key +=
          fmt::format(" {} {} {} {}:{} {}", name, fmt::join(attribute.integers, ","), fmt::join(attribute.reals, ","),
                      attribute.text.size(), attribute.text, fmt::ptr(attribute.tensor.get()));
    if (const auto found = computed_.find(key); found != computed_.end()) return found->second;
    return computed_.emplace(std::move(key), apply()).first->second;
  }

  const File& file_;
  std::span<const model::HostTensor> inputs_;
  Imported result_;
  const Scope* scope_ = nullptr;
  int64_t imported_ = 0;
  std::unordered_map<std::string, Tensor> constants_;
  std::unordered_map<std::string, Tensors> computed_;
};

}  // namespace

Imported import_model(const File& file, std::span<const std::string> names, std::span<const model::HostTensor> inputs,
                      model::Folder folder) {
  return Importer(file, inputs, std::move(folder)).import(names);
}

}  // namespace tw::onnx
