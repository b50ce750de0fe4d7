#include "codegen/c_like/code.h"

#include <fmt/core.h>

namespace tw::c_like {
namespace {

constexpr size_t kLineColumns = 116;

std::string enclosed_if(bool needed, const Code& code) { return needed ? "(" + code.text + ")" : code.text; }

}  // namespace

Code prefix(std::string_view symbol, const Code& operand) {
  return {.text = std::string(symbol) + enclosed_if(operand.binding != Binding::Primary, operand),
          .type = operand.type,
          .binding = Binding::Prefix,
          .reads = operand.reads};
}

Code infix(const Code& left, std::string_view symbol, const Code& right, Binding binding, ScalarType type) {
  // Few people know the order of C's bitwise and logical operators, so their operands get parentheses regardless.
  const auto is_unclear = [&](const Code& operand) {
    if (binding == Binding::Bits || binding == Binding::Shift) return operand.binding < Binding::Prefix;
    if (binding == Binding::Comparison) return operand.binding <= Binding::Shift;
    return binding == Binding::Or && operand.binding == Binding::And;
  };
  const std::string before = enclosed_if(left.binding < binding || is_unclear(left), left);
  return {.text = fmt::format("{} {} {}", before, symbol,
                              enclosed_if(right.binding <= binding || is_unclear(right), right)),
          .type = type,
          .binding = binding,
          .reads = left.reads || right.reads,
          .left_length = before.size()};
}

Code conditional(const Code& condition, const Code& if_true, const Code& if_false) {
  const auto part = [](const Code& code) { return enclosed_if(code.binding == Binding::Choice, code); };
  return {.text = fmt::format("{} ? {} : {}", part(condition), part(if_true), part(if_false)),
          .type = if_true.type,
          .binding = Binding::Choice,
          .reads = condition.reads || if_true.reads || if_false.reads};
}

Code invoke(std::string_view function, const std::vector<Code>& arguments, ScalarType type) {
  Code result{.text = std::string(function) + "(", .type = type};
  for (const Code& argument : arguments) {
    if (&argument != arguments.data()) result.text += ", ";
    result.text += argument.text;
    result.reads = result.reads || argument.reads;
  }
  result.text += ")";
  return result;
}

std::string assignment(const Code& target, const Code& value) {
  const bool is_arithmetic = value.binding == Binding::Sum || value.binding == Binding::Product;
  const size_t length = target.text.size();
  if (!is_arithmetic || value.left_length != length || !value.text.starts_with(target.text)) {
    return fmt::format("{} = {};", target.text, value.text);
  }
  return fmt::format("{} {}={};", target.text, value.text[length + 1], value.text.substr(length + 2));
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string wrapped(std::string head, const std::vector<std::string>& items, std::string_view tail, size_t indent) {
  size_t line_start = head.rfind('\n') + 1;
  for (const std::string& item : items) {
    const bool is_first = &item == items.data();
    if (!is_first) head += ',';
    if (head.size() - line_start + item.size() > kLineColumns) {
      line_start = head.size() + 1;
      head += '\n' + std::string(indent, ' ');
    } else if (!is_first) {
      head += ' ';
    }
    head += item;
  }
  return head.append(tail);
}

}  // namespace tw::c_like
