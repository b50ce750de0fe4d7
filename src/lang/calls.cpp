// The part of ExpressionElaborator that handles `name(...)`: casts, built-in functions and the inlining of `fn`s.

#include <fmt/core.h>

#include <utility>

#include "lang/expression_elaborator.h"
#include "lang/hints.h"
#include "lang/source_limits.h"
#include "support/phrases.h"

namespace tw::lang {
namespace {

[[noreturn]] void fail_arity(const Node& call, size_t arity, std::string hint) {
  fail(Code::Type,
       fmt::format("'{}' takes {}, but is given {}", call.head.text, counted(arity, "argument"), call.operands.size()),
       call.whole.loc, std::move(hint));
}

[[noreturn]] void fail_builtin_arity(const Node& call, const BuiltinFunction& function) {
  if (function.kind == BuiltinFunction::Kind::Extreme) {
    fail_arity(call, 2, fmt::format("to reduce over an index, write `{}[k](A[k])`", function.name));
  }
  const std::string_view parameters = function.arity == 1 ? "x" : function.arity == 2 ? "a, b" : "x, lowest, highest";
  fail_arity(call, function.arity, fmt::format("write `{}({})`", function.name, parameters));
}

[[noreturn]] void fail_function_arity(const Node& call, const FunctionSyntax& function) {
  fail_arity(call, function.parameters.size(), fmt::format("see its declaration on line {}", function.name.loc.line));
}

[[noreturn]] void rethrow_with_call(const Error& error, const Node& call) {
  Diagnostic diagnostic = error.diagnostic();
  const SourceLoc loc = call.whole.loc;
  if (diagnostic.code == Code::Limit) {
    diagnostic.loc = loc;
  } else if (diagnostic.loc.line != loc.line) {
    diagnostic.notes.push_back(fmt::format("in the call of '{}' at {}:{}", call.head.text, loc.line, loc.column));
  }
  throw Error(std::move(diagnostic));
}

}  // namespace

Value ExpressionElaborator::elaborate_call(const Node& node) {
  const std::string_view name = node.head.text;
  if (const std::optional<ScalarType> type = parse_scalar_type(name)) return elaborate_cast(node, type);
  const Symbol* symbol = scope_->find(name);
  if (symbol != nullptr && symbol->kind == Symbol::Kind::Type) return elaborate_cast(node, symbol->type);
  if (const BuiltinFunction* function = find_builtin_function(name)) return elaborate_builtin(node, *function);
  const auto found = functions_.find(name);
  if (found == functions_.end()) fail_unknown_function(node.head);
  return inline_function(node, *found->second);
}

Value ExpressionElaborator::elaborate_cast(const Node& node, std::optional<ScalarType> type) {
  if (node.operands.size() != 1) fail_arity(node, 1, "a cast looks like `f32(x)`");
  const Value operand = elaborate(*node.operands[0]);
  return type ? explicit_cast(operand, *type) : unknown_value();
}

Value ExpressionElaborator::elaborate_builtin(const Node& node, const BuiltinFunction& function) {
  const size_t count = node.operands.size();
  const bool takes_more = function.kind == BuiltinFunction::Kind::Extreme;
  if (takes_more ? count < function.arity : count != function.arity) fail_builtin_arity(node, function);
  if (count > static_cast<size_t>(kMaxExpressionDepth)) fail_too_deep(node.whole.loc);
  std::vector<Value> arguments;
  arguments.reserve(count);
  for (const Node* operand : node.operands) arguments.push_back(elaborate(*operand));
  return apply_function(function, node.head, arguments);
}

void ExpressionElaborator::bind_argument(Scope& callee, const Span& parameter, const Node& argument) {
  const Symbol* named = argument.kind == NodeKind::Name ? &resolve(argument.head) : nullptr;
  if (named == nullptr || named->kind != Symbol::Kind::Tensor || named->buffer->shape.empty()) {
    callee.declare({.kind = Symbol::Kind::Argument, .name = parameter, .value = elaborate(argument)});
    return;
  }
  ++operations_;
  Symbol tensor = *named;
  tensor.name = parameter;
  if (tensor.value.source.text.empty()) tensor.value.source = argument.whole;
  callee.declare(std::move(tensor));
}

Value ExpressionElaborator::inline_function(const Node& node, const FunctionSyntax& function) {
  if (node.operands.size() != function.parameters.size()) fail_function_arity(node, function);
  if (calls_) {
    calls_->push_back(node.head);
    for (const Node* operand : node.operands) elaborate(*operand);
    return unknown_value();
  }
  Scope callee(functions_);
  for (size_t position = 0; position < node.operands.size(); ++position) {
    bind_argument(callee, function.parameters[position], *node.operands[position]);
  }
  Scope* const caller = std::exchange(scope_, &callee);
  const bool is_outermost = caller_count_++ == 0;
  Value result = is_outermost ? elaborate_naming_call(*function.body, node) : elaborate(*function.body);
  --caller_count_;
  scope_ = caller;
  return result;
}

Value ExpressionElaborator::elaborate_naming_call(const Node& body, const Node& call) {
  try {
    return elaborate(body);
  } catch (const Error& error) {
    rethrow_with_call(error, call);
  }
}

std::vector<Span> ExpressionElaborator::check_function(const FunctionSyntax& function) {
  calls_.emplace();
  elaborate(*function.body);
  return *std::exchange(calls_, std::nullopt);
}

void ExpressionElaborator::fail_unknown_function(const Span& name) const {
  if (const Symbol* symbol = scope_->find(name.text)) {
    const bool is_tensor = symbol->buffer && !symbol->buffer->shape.empty();
    fail(Code::Name, fmt::format("'{}' is {}, not a function", name.text, describe(*symbol)), name.loc,
         is_tensor ? fmt::format("subscripts go in square brackets: `{}[...]`", name.text)
                   : fmt::format("a product needs its `*`: `{} * (...)`", name.text));
  }
  std::vector<std::string_view> known;
  for (const auto& [declared, function] : functions_) known.push_back(declared);
  for (const BuiltinFunction& function : builtin_functions()) known.push_back(function.name);
  std::string hint = function_hint(name.text);
  if (hint.empty()) hint = type_hint(name.text);
  if (hint.empty()) hint = spelling_hint(name.text, known);
  if (hint.empty()) hint = fmt::format("declare it at the top level, as `fn {}(x) = ...`", name.text);
  fail(Code::Name, fmt::format("unknown function '{}'", name.text), name.loc, hint);
}

}  // namespace tw::lang
