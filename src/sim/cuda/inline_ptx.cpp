#include "sim/cuda/inline_ptx.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "sim/cuda/instruction.h"
#include "sim/cuda/instructions.h"

namespace tw::sim {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

/// Removes the first word from `text` and returns it.
std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \t\r\n{[%"));
  text = trim(text.substr(word.size()));
  return word;
}

std::vector<std::string_view> split_outside_brackets(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += text[at] == '{' || text[at] == '[' ? 1 : text[at] == '}' || text[at] == ']' ? -1 : 0;
    if (depth != 0 || text[at] != separator) continue;
    parts.push_back(trim(text.substr(start, at - start)));
    start = at + 1;
  }
  parts.push_back(trim(text.substr(start)));
  return parts;
}

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

std::optional<std::string> special_register(std::string_view name) {
  const auto get = [](Special which) { return fmt::format("tw_special({})", static_cast<int>(which)); };
  if (name == "%tid.x") return get(Special::ThreadIndex);
  if (name == "%ntid.x") return get(Special::BlockThreads);
  if (name == "%ctaid.x") return get(Special::BlockIndex);
  if (name == "%nctaid.x") return get(Special::GridBlocks);
  if (name == "%laneid") return fmt::format("({} % {})", get(Special::ThreadIndex), kLanes);
  if (name == "%cluster_ctarank" || name == "%cluster_ctaid.x") return get(Special::Rank);
  if (name == "%cluster_nctarank" || name == "%cluster_nctaid.x") return get(Special::ClusterBlocks);
  if (name == "%clusterid.x") return fmt::format("({} / {})", get(Special::BlockIndex), get(Special::ClusterBlocks));
  if (name == "%nclusterid.x") return fmt::format("({} / {})", get(Special::GridBlocks), get(Special::ClusterBlocks));
  return std::nullopt;
}

/// `"+r"(x)`
struct AsmOperand {
  char letter = 'r';
  bool is_read = true;
  bool is_written = false;
  std::string expression;

  [[nodiscard]] int bits() const {
    return letter == 'n' ? 0 : letter == 'h' ? 16 : letter == 'r' || letter == 'f' ? 32 : 64;
  }
  [[nodiscard]] std::string_view integer() const {
    return bits() == 16 ? "unsigned short" : bits() == 32 ? "unsigned" : "tw_bits";
  }
  [[nodiscard]] std::string_view real() const { return letter == 'f' ? "float" : letter == 'd' ? "double" : ""; }
};

/// Each register becomes a variable that holds its bits, and each instruction a call of the simulator.
class StatementTranslator {
 public:
  StatementTranslator(int line, const GpuDescription& gpu, Translation& translation)
      : line_(line), gpu_(gpu), translation_(translation), scopes_(1), id_(translation.operations.size()) {}

  std::string run(SourceTokens tokens) {
    const std::vector<SourceTokens> sections = split_at(tokens, ":");
    if (sections.empty()) refuse("an asm statement has no text");
    for (size_t section = 1; section < std::min<size_t>(sections.size(), 3); ++section) {
      for (const SourceTokens operand : split_at(sections[section], ",")) add_operand(operand, section == 1);
    }
    translate_text(string_value(sections[0]));
    std::string loads;
    std::string stores;
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (!used_.contains(operand_name(i))) continue;
      loads += load(operands_[i], operand_name(i));
      if (operands_[i].is_written) stores += store(operands_[i], operand_name(i));
    }
    return fmt::format("do {{ {}{}{}{}}} while (0)", loads, declarations_, body_, stores);
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const { refuse_source(line_, why); }

  static std::string operand_name(size_t position) { return fmt::format("tw_{}", position); }

  void add_operand(SourceTokens tokens, bool is_output) {
    const auto open = static_cast<size_t>(std::find(tokens.begin(), tokens.end(), "(") - tokens.begin());
    const std::string constraint = string_value(tokens.first(open));
    const std::string_view prefixes = is_output ? "=+" : "";
    const std::string_view letters = is_output ? "hrlfd" : "hrlfdn";
    if (open + 2 >= tokens.size() || constraint.size() != (is_output ? 2U : 1U) ||
        letters.find(constraint.back()) == std::string_view::npos ||
        (is_output && prefixes.find(constraint[0]) == std::string_view::npos)) {
      refuse(fmt::format("'{}' is no {} of an asm statement", spell(tokens), is_output ? "output" : "input"));
    }
    const std::string expression = spell(tokens.subspan(open));
    if (constraint[0] == '+' &&
        (expression.find("++") != std::string::npos || expression.find("--") != std::string::npos)) {
      refuse("an operand that is both read and written is simulated only without side effects");
    }
    operands_.push_back({constraint.back(), constraint[0] != '=', is_output, expression});
  }

  static std::string load(const AsmOperand& operand, const std::string& name) {
    if (operand.letter == 'n') return fmt::format("constexpr tw_bits {} = {}; ", name, operand.expression);
    std::string value = fmt::format("({}){}", operand.integer(), operand.expression);
    if (!operand.real().empty()) {
      value = fmt::format("__builtin_bit_cast({}, ({}){})", operand.integer(), operand.real(), operand.expression);
    }
    return fmt::format("static_assert(sizeof{} == {}, \"the constraint '{}' has another size\"); tw_bits {} = {}; ",
                       operand.expression, operand.bits() / 8, operand.letter, name, operand.is_read ? value : "~0ull");
  }

  static std::string store(const AsmOperand& operand, const std::string& name) {
    if (operand.real().empty()) return fmt::format("{0} = (__typeof__{0}){1}; ", operand.expression, name);
    return fmt::format("{} = __builtin_bit_cast({}, ({}){}); ", operand.expression, operand.real(), operand.integer(),
                       name);
  }

  void translate_text(std::string_view text) {
    for (text = trim(text); !text.empty(); text = trim(text)) {
      size_t length = 1;
      const size_t colon = text.find_first_of(":;.{ ");
      if (text.starts_with("//")) {
        length = std::min(text.find('\n'), text.size());
      } else if (text[0] == '{') {
        scopes_.emplace_back();
      } else if (text[0] == '}') {
        if (scopes_.size() == 1) refuse("the PTX has a '}' too many");
        scopes_.pop_back();
      } else if (colon != std::string_view::npos && text[colon] == ':') {
        body_ += fmt::format("{}:; ", label(text.substr(0, colon)));
        length = colon + 1;
      } else {
        length = text.find(';') + 1;
        if (length == 0) refuse(fmt::format("'{}' lacks its semicolon", text));
        translate_statement(trim(text.substr(0, length - 1)));
      }
      text.remove_prefix(length);
    }
    if (scopes_.size() != 1) refuse("the PTX lacks a '}'");
  }

  [[nodiscard]] std::string label(std::string_view name) const {
    std::string text = fmt::format("tw_label_{}_{}", id_, name);
    std::ranges::replace_if(text, [](char c) { return c == '%' || c == '='; }, '_');
    return text;
  }

  void translate_statement(std::string_view text) {
    if (text.empty()) return;
    if (text.starts_with(".reg")) {
      declare(trim(text.substr(4)));
      return;
    }
    if (text[0] == '@') {
      const size_t end = std::min(text.find_first_of(kSpaces), text.size());
      const PtxTerm guard = parse_term(text.substr(1, end - 1));
      if (guard.bits != 1) refuse(fmt::format("'{}' is no predicate", text.substr(1, end - 1)));
      body_ += fmt::format("if ({}) ", guard.text);
      text = trim(text.substr(end));
    }
    const std::string_view name = take_word(text);
    if (name == "bra" || name == "bra.uni") {
      body_ += fmt::format("goto {}; ", label(text));
      return;
    }
    std::vector<PtxOperand> operands;
    if (!text.empty()) {
      for (const std::string_view operand : split_outside_brackets(text, ',')) {
        operands.emplace_back(parse_operand(operand));
      }
    }
    Instruction instruction(std::string(name), std::move(operands), line_, gpu_);
    emit(instruction, decode(instruction));
  }

  /// `.pred p, q` or `.b32 t<4>`
  void declare(std::string_view text) {
    const std::string_view type = take_word(text);
    Instruction declaration(fmt::format("reg{}", type), {}, line_, gpu_);
    const int bits =
        declaration.take_type("pred b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 f32 f64").register_bits();
    const auto add = [&](const std::string& name) {
      const std::string variable = fmt::format("tw_r{}", registers_++);
      scopes_.back()[name] = {.text = variable, .bits = bits, .writable = true};
      declarations_ += fmt::format("tw_bits {} = {}; ", variable, bits == 1 ? "1" : "~0ull");
    };
    for (const std::string_view item : split_outside_brackets(text, ',')) {
      const std::string name(item.substr(item.starts_with("%%") ? 1 : 0));
      const size_t open = name.find('<');
      if (open == std::string::npos) add(name);
      for (int i = 0; open != std::string::npos && i < std::atoi(name.c_str() + open + 1); ++i) {
        add(name.substr(0, open) + std::to_string(i));
      }
    }
  }

  PtxOperand parse_operand(std::string_view text) {
    PtxOperand operand;
    if (text.starts_with('[') && text.ends_with(']')) {
      const std::vector<std::string_view> parts = split_outside_brackets(text.substr(1, text.size() - 2), ',');
      if (parts.size() > 1) operand = parse_operand(parts[1]);
      if (parts.size() > 1 && (parts.size() > 2 || operand.kind != PtxOperand::Kind::Vector)) {
        refuse(fmt::format("'{}' is no address", text));
      }
      const std::vector<std::string_view> summands = split_outside_brackets(parts[0], '+');
      PtxTerm base = parse_term(summands[0]);
      for (const std::string_view summand : std::span(summands).subspan(1)) {
        const PtxTerm offset = parse_term(summand);
        if (offset.bits != 0) refuse(fmt::format("the offset in '{}' is no constant", text));
        base.text = fmt::format("({} + {})", base.text, offset.text);
      }
      operand.terms.insert(operand.terms.begin(), base);
      operand.kind = PtxOperand::Kind::Address;
      return operand;
    }
    const bool is_vector = text.starts_with('{') && text.ends_with('}');
    if (is_vector) operand.kind = PtxOperand::Kind::Vector;
    for (const std::string_view term :
         is_vector ? split_outside_brackets(text.substr(1, text.size() - 2), ',') : split_outside_brackets(text, '|')) {
      operand.terms.emplace_back(parse_term(term));
    }
    return operand;
  }

  PtxTerm parse_term(std::string_view text) {
    if (text == "_") return {};
    if (text.starts_with('!')) {
      const PtxTerm term = parse_term(text.substr(1));
      if (term.bits == 1) return {.text = fmt::format("({} ^ 1)", term.text), .bits = 1};
    } else if (text.size() > 1 && text[0] == '%' && std::ranges::all_of(text.substr(1), is_digit)) {
      return asm_operand(text);
    } else if (!text.empty() && (is_digit(text[0]) || text[0] == '-')) {
      return {.text = fmt::format("{}ull", parse_number(text))};
    }
    const std::string name(text.substr(text.starts_with("%%") ? 1 : 0));
    for (size_t scope = scopes_.size(); scope-- > 0;) {
      if (const auto found = scopes_[scope].find(name); found != scopes_[scope].end()) return found->second;
    }
    if (const std::optional<std::string> special = special_register(name)) return {.text = *special, .bits = 32};
    refuse(fmt::format("'{}' is no register", text));
  }

  PtxTerm asm_operand(std::string_view text) {
    const auto position = static_cast<size_t>(std::atoll(std::string(text.substr(1)).c_str()));
    if (position >= operands_.size()) refuse(fmt::format("the asm statement has no operand {}", text));
    const AsmOperand& operand = operands_[position];
    used_.insert(operand_name(position));
    return {operand_name(position), operand.bits(), operand.is_written, operand.is_written ? operand.expression : ""};
  }

  [[nodiscard]] uint64_t parse_number(std::string_view text) const {
    if (text.ends_with('U')) text.remove_suffix(1);
    const bool is_float =
        text.size() > 2 && text[0] == '0' && std::string_view("fFdD").find(text[1]) != std::string::npos;
    const std::string digits(text.substr(is_float ? 2 : 0));
    char* end = nullptr;
    const uint64_t value = std::strtoull(digits.c_str(), &end, is_float ? 16 : 0);
    if (*end != '\0') refuse(fmt::format("'{}' is not simulated: write an integer, or a float's bits after 0f", text));
    return value;
  }

  void emit(const Instruction& instruction, Operation operation) {
    for (const std::string& accumulator : instruction.accumulator_texts) used_.erase(used_.find(accumulator));
    const bool has_few_inputs = instruction.input_texts.size() <= Inputs().size();
    std::string call = fmt::format("{}({}",
                                   operation.compute ? "tw_compute"
                                   : has_few_inputs  ? "tw_execute"
                                                     : "tw_execute_many",
                                   translation_.operations.size());
    for (const std::string& input : instruction.input_texts) call.append(", ").append(input);
    call += ")";
    body_ += "{ ";
    for (size_t i = 0; i < std::max<size_t>(instruction.output_texts.size(), 1); ++i) {
      const bool is_kept = i < instruction.output_texts.size() && !instruction.output_texts[i].empty();
      body_ += fmt::format("{}{}; ", is_kept ? instruction.output_texts[i] + " = " : "(void)",
                           i == 0 ? call : fmt::format("tw_result({})", i));
    }
    body_ += "} ";
    operation.name = instruction.name();
    operation.inputs = static_cast<int>(instruction.input_texts.size());
    translation_.most_inputs = std::max(translation_.most_inputs, instruction.input_texts.size());
    translation_.has_wgmma = translation_.has_wgmma || !instruction.accumulator_texts.empty();
    translation_.operations.push_back(std::move(operation));
  }

  int line_;
  const GpuDescription& gpu_;
  Translation& translation_;
  std::vector<AsmOperand> operands_;
  std::multiset<std::string> used_;  // operands, once for each use of their value
  std::vector<std::map<std::string, PtxTerm>> scopes_;
  size_t id_;
  int registers_ = 0;
  std::string declarations_;
  std::string body_;
};

}  // namespace

std::string translate_inline_ptx(SourceTokens tokens, int line, const GpuDescription& gpu, Translation& translation) {
  return StatementTranslator(line, gpu, translation).run(tokens);
}

}  // namespace tw::sim
