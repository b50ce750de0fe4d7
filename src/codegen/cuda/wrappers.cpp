#include "codegen/cuda/wrappers.h"

#include <fmt/core.h>

#include "codegen/c_like/identifiers.h"
#include "codegen/cuda/dialect.h"
#include "expr/linear.h"

namespace tw::cuda {
namespace {

using Kind = LaneOperand::Kind;

constexpr size_t kLiteralColumns = 96;

bool continues(const WrapperParameter& run, const LaneOperand& next) {
  const auto& [kind, first] = *run.first;
  const bool are_places = first.op() == Op::Read && next.value.op() == Op::Read && first->buffer == next.value->buffer;
  if (!are_places || kind != next.kind || kind == Kind::Address || first.type() != run.type) return false;
  const LinearForm distance = linear_form(next.value[0] - first[0]);
  return distance.terms.empty() && distance.constant == static_cast<int64_t>(run.count);
}

std::string declaration(const WrapperParameter& parameter, const std::string& name) {
  const Kind kind = parameter.first->kind;
  if (kind == Kind::Address) return "const void* " + name;
  const std::string_view type = name_of(parameter.type);
  if (parameter.count > 1) return fmt::format("{}{}* {}", kind == Kind::In ? "const " : "", type, name);
  return fmt::format("{}{} {}", type, kind == Kind::In ? "" : "&", name);
}

std::string constraint(const WrapperParameter& parameter) {
  const Kind kind = parameter.first->kind;
  const std::string access = kind == Kind::Out ? "=" : kind == Kind::InOut ? "+" : "";
  if (parameter.type == ScalarType::F32) return access + "f";
  if (parameter.type == ScalarType::F64) return access + "d";
  const int bytes = bytes_of(parameter.type);
  return access + (bytes == 2 ? "h" : bytes == 4 ? "r" : "l");
}

/// String literals, broken after a space where one would be too long.
std::string quoted(std::string_view text) {
  std::string literals = "\"";
  size_t columns = 0;
  for (const char& next : text) {
    if (next == '"' || next == '\\') literals += '\\';
    literals += next == '\n' ? std::string("\\n") : std::string(1, next);
    if (++columns < kLiteralColumns || (next != ' ' && next != ',') || &next == &text.back()) continue;
    literals += "\"\n               \"";
    columns = 0;
  }
  return literals + "\"";
}

/// All of the function after its name.
std::string definition(const std::string& text, const std::vector<WrapperParameter>& parameters) {
  std::vector<std::string> declarations;
  std::vector<std::string> outputs;
  std::vector<std::string> inputs;
  for (const WrapperParameter& parameter : parameters) {
    const size_t number = declarations.size();
    const std::string name = number < 26 ? std::string(1, static_cast<char>('a' + number)) : fmt::format("x{}", number);
    const bool is_written = parameter.first->kind == Kind::Out || parameter.first->kind == Kind::InOut;
    ensure(!is_written || inputs.empty(), "an instruction's results do not come first");
    declarations.push_back(declaration(parameter, name));
    for (size_t i = 0; i < parameter.count; ++i) {
      const std::string place = parameter.count > 1 ? fmt::format("{}[{}]", name, i) : name;
      (is_written ? outputs : inputs).push_back(fmt::format("\"{}\"({})", constraint(parameter), place));
    }
  }
  const std::string colon = text.size() + 10 * (outputs.size() + inputs.size()) > 80 ? "\n               : " : " : ";
  std::string function = c_like::wrapped("(", declarations, ") {\n  asm volatile(" + quoted(text) + colon, 4);
  function = c_like::wrapped(function, outputs, outputs.empty() ? ": " : colon, 17);
  return c_like::wrapped(function, inputs, inputs.empty() ? ": \"memory\");\n}\n" : " : \"memory\");\n}\n", 17);
}

}  // namespace

std::vector<WrapperParameter> parameters_of(const LaneInstruction& instruction) {
  std::vector<WrapperParameter> parameters;
  for (const LaneOperand& operand : instruction.operands) {
    if (!parameters.empty() && continues(parameters.back(), operand)) {
      ++parameters.back().count;
      continue;
    }
    ScalarType type = operand.kind == Kind::Address ? ScalarType::U64 : operand.value.type();
    if (bytes_of(type) == 1) {
      ensure(operand.kind == Kind::In, "an instruction's result is narrower than a register");
      type = integer_type(4, is_signed(type));
    }
    parameters.push_back({.first = &operand, .type = type});
  }
  return parameters;
}

std::string Wrappers::name_for(const LaneInstruction& instruction, const std::vector<WrapperParameter>& parameters) {
  const std::string stem = std::string(kWrapperPrefix) + c_like::plain_name(instruction.name);
  const std::string rest = definition(instruction.text, parameters);
  std::string& name = names_[stem + rest];
  if (!name.empty()) return name;
  for (name = stem; claims_.contains(name);) name = fmt::format("{}_{}", stem, ++claims_[stem]);
  claims_[name] = 1;
  text_ += "\nDEVICE void " + name + rest;
  return name;
}

}  // namespace tw::cuda
