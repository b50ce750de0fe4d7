#include "onnx/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "onnx/operators.h"
#include "support/phrases.h"

namespace tw::onnx {
namespace {

constexpr int kDeepestCall = 64;

struct Scope {
  const Scope* outer = nullptr;
  const Attributes& callers;
  int64_t opset = 0;
  int depth = 0;
  std::unordered_set<std::string_view> names;

  [[nodiscard]] bool sees(std::string_view name) const {
    return names.contains(name) || (outer != nullptr && outer->sees(name));
  }
};

class Checker {
 public:
  explicit Checker(const File& file) : file_(file), unsupported_(file.unsupported.begin(), file.unsupported.end()) {
    const Attributes none;
    check(file.graph, {.callers = none, .opset = file.opset});
    if (unsupported_.empty()) return;
    fail(Code::Unsupported,
         printable(fmt::format("the model uses what Tilewright lacks: {}", fmt::join(unsupported_, "; "))), {},
         "docs/models.md lists what is supported");
  }

 private:
  void check(const Graph& graph, Scope scope) {
    if (scope.depth > kDeepestCall)
      fail(Code::Limit,
           fmt::format("the model's functions call themselves, or are nested more than {} deep", kDeepestCall));
    for (const Port& input : graph.inputs) {
      if (!scope.names.insert(input.name).second)
        fail(Code::Name, printable(fmt::format("two inputs are named '{}'", input.name)));
    }
    for (const auto& [name, constant] : graph.initializers) scope.names.insert(name);
    for (const Node& node : graph.nodes) {
      if (++visited_ > kMostNodes)
        fail(Code::Limit, fmt::format("the model has more than {} nodes, with its functions expanded", kMostNodes));
      for (const std::string& name : node.inputs) {
        if (!name.empty() && !scope.sees(name)) refuse_name(graph, describe(node), name);
      }
      check(node, scope);
      for (const std::string& name : node.outputs) {
        if (!name.empty() && !scope.names.insert(name).second)
          fail(Code::Name, printable(fmt::format("{} makes '{}', which already exists", describe(node), name)));
      }
    }
    for (const Port& output : graph.outputs) {
      if (!scope.sees(output.name)) refuse_name(graph, "an output", output.name);
    }
  }

  void refuse_name(const Graph& graph, std::string_view user, const std::string& name) const {
    // It may be a sparse initializer.
    if (!file_.unsupported.empty()) return;
    const bool comes_later =
        std::ranges::any_of(graph.nodes, [&](const Node& node) { return std::ranges::count(node.outputs, name) > 0; });
    fail(Code::Name,
         printable(fmt::format(
             "{} uses '{}', which {}", user, name,
             comes_later ? "is made only later: the nodes form a cycle, or are out of order" : "nothing makes")));
  }

  void check(const Node& node, const Scope& scope) {
    const auto [attributes, function] = resolve_call(file_, node, scope.callers);
    if (function != nullptr) {
      check(function->body, {.callers = attributes, .opset = function->opset, .depth = scope.depth + 1});
      return;
    }
    for (const auto& [name, attribute] : attributes) {
      if (attribute.graph) check(*attribute.graph, {&scope, scope.callers, scope.opset, scope.depth + 1});
    }
    const Operator* known = find_operator(node);
    if (known == nullptr) {
      unsupported_.insert(fmt::format("the operator {}{}{}", node.domain, node.domain.empty() ? "" : ".", node.type));
      return;
    }
    // Before opset 7 broadcasting had other rules, which concern no node of one input.
    if (scope.opset > kNewestOpset || scope.opset < (node.inputs.size() > 1 ? kOldestOpset : 1))
      unsupported_.insert(fmt::format("opset {}, which is not from {} to {}", scope.opset, kOldestOpset, kNewestOpset));
    for (size_t output = known->most_outputs; output < node.outputs.size(); ++output) {
      if (!node.outputs[output].empty()) unsupported_.insert(fmt::format("output {} of {}", output, node.type));
    }
    for (const auto& [name, attribute] : attributes) check(*known, name, attribute);
  }

  void check(const Operator& known, const std::string& name, const Attribute& attribute) {
    const std::vector<std::string> words = split_words(known.attributes);
    const auto word = std::ranges::find(
        words, name, [](const std::string& each) { return each.substr(0, each.find_first_of("=:")); });
    if (word == words.end()) {
      unsupported_.insert(fmt::format("the attribute {} of {}", name, known.name));
      return;
    }
    const int64_t number = attribute.integers.empty() ? 0 : attribute.integers.front();
    const std::string value = attribute.integers.empty() ? attribute.text : std::to_string(number);
    if (word->ends_with(":type") && number != 0 && !element_type(number))
      unsupported_.insert("the type " + element_type_name(number));
    if ((*word)[name.size()] == '=' &&
        fmt::format("|{}|", word->substr(name.size() + 1)).find(fmt::format("|{}|", value)) == std::string::npos)
      unsupported_.insert(fmt::format("{}={} in {}", name, value, known.name));
  }

  const File& file_;
  std::set<std::string> unsupported_;
  int64_t visited_ = 0;
};

}  // namespace

void check_model(const File& file) { const Checker checker(file); }

std::string describe(const Node& node) {
  const bool is_named = !node.name.empty() || node.outputs.empty();
  return printable(
      fmt::format("{} {}'{}'", node.type, is_named ? "" : "of ", is_named ? node.name : node.outputs.front()));
}

}  // namespace tw::onnx
