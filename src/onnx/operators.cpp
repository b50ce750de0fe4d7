#include "onnx/operators.h"

#include <unordered_map>

namespace tw::onnx {

const Operator* find_operator(const Node& node) {
  static const std::unordered_map<std::string_view, Operator> all = [] {
    std::unordered_map<std::string_view, Operator> by_name;
    for (const auto family :
         {elementwise_operators, shape_operators, indexing_operators, reduction_operators, product_operators,
          window_operators, norm_operators, attention_operators, control_operators}) {
      for (const Operator& each : family()) by_name.emplace(each.name, each);
    }
    return by_name;
  }();
  const auto found = all.find(node.type);
  return found == all.end() || !node.domain.empty() ? nullptr : &found->second;
}

Callee resolve_call(const File& file, const Node& node, const Attributes& callers) {
  Attributes resolved;
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.reference.empty()) {
      resolved.emplace(name, attribute);
    } else if (const auto found = callers.find(attribute.reference); found != callers.end()) {
      resolved.emplace(name, found->second);
    }
  }
  const auto found = file.functions.find(function_key(node));
  if (found == file.functions.end()) return {std::move(resolved)};
  resolved.insert(found->second.defaults.begin(), found->second.defaults.end());
  return {std::move(resolved), &found->second};
}

}  // namespace tw::onnx
