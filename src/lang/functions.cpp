#include "lang/functions.h"

#include <fmt/core.h>

#include "lang/expression_elaborator.h"

namespace tw::lang {
namespace {

struct CallGraphNode {
  std::vector<Span> calls;
  size_t calls_followed = 0;
  bool is_on_path = false;
};

using CallGraph = std::unordered_map<std::string_view, CallGraphNode>;

/// A depth-first search with its own stack, because a chain of calls may be as long as the file.
void refuse_recursion(CallGraph& graph, std::string_view root) {
  std::vector<std::string_view> path = {root};
  while (!path.empty()) {
    CallGraphNode& caller = graph.at(path.back());
    caller.is_on_path = caller.calls_followed < caller.calls.size();
    if (!caller.is_on_path) {
      path.pop_back();
      continue;
    }
    const Span& call = caller.calls[caller.calls_followed++];
    if (graph.at(call.text).is_on_path) {
      const std::string route = call.text == path.back() ? "" : fmt::format(" through '{}'", path.back());
      fail(Code::Name, fmt::format("'{}' calls itself{}", call.text, route), call.loc,
           "a `fn` is inlined, so it cannot be recursive: use a reduction or a `for` loop");
    }
    path.push_back(call.text);
  }
}

}  // namespace

FunctionTable declare_functions(const std::vector<FunctionSyntax>& functions) {
  FunctionTable table;
  for (const FunctionSyntax& function : functions) {
    const Span& name = function.name;
    if (find_builtin_function(name.text) != nullptr) {
      fail(Code::Name, fmt::format("'{}' is already a built-in function", name.text), name.loc,
           "use the built-in one, or choose another name");
    }
    const auto [entry, is_new] = table.emplace(name.text, &function);
    if (!is_new) fail_duplicate(name, "a `fn`", entry->second->name.loc);
  }
  CallGraph graph;
  for (const FunctionSyntax& function : functions) {
    Scope scope(table);
    for (const Span& name : function.parameters) {
      scope.declare({.kind = Symbol::Kind::Argument, .name = name, .value = unknown_value()});
    }
    graph[function.name.text].calls = ExpressionElaborator(table, scope).check_function(function);
  }
  for (const FunctionSyntax& function : functions) refuse_recursion(graph, function.name.text);
  return table;
}

}  // namespace tw::lang
