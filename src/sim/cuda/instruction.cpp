#include "sim/cuda/instruction.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "sim/source_tokens.h"

namespace tw::sim {
namespace {

constexpr std::string_view kAllTypes =
    "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64 pred";

bool has_word(std::string_view words, std::string_view word) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char c : name) {
    if (c == '.') {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  return words;
}

PtxType parse_type(const std::string& name) {
  using enum PtxType::Kind;
  if (name == "pred") return {Predicate, 1};
  const int count = name.ends_with("x2") ? 2 : 1;
  if (name.starts_with("bf")) return {Brain, 16, count};
  const PtxType::Kind kind = name[0] == 'b' ? Bits : name[0] == 'u' ? Unsigned : name[0] == 's' ? Signed : Float;
  return {kind, std::atoi(name.c_str() + 1), count};
}

}  // namespace

Instruction::Instruction(std::string name, std::vector<PtxOperand> operands, int line, const GpuDescription& gpu)
    : name_(std::move(name)), modifiers_(words_of(name_)), operands_(std::move(operands)), line_(line), gpu_(gpu) {}

void Instruction::refuse(std::string_view why) const { refuse_source(line_, fmt::format("'{}' {}", name_, why)); }

bool Instruction::take_prefix(std::string_view prefix) {
  if (!(name_ + ".").starts_with(fmt::format("{}.", prefix))) return false;
  modifiers_.erase(modifiers_.begin(), modifiers_.begin() + std::ssize(words_of(prefix)));
  return true;
}

bool Instruction::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

void Instruction::require(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) require_any({modifier});
}

std::optional<int> Instruction::take_any(std::initializer_list<std::string_view> choices) {
  const auto found = std::ranges::find_first_of(modifiers_, choices);
  if (found == modifiers_.end()) return std::nullopt;
  const auto position = static_cast<int>(std::ranges::find(choices, *found) - choices.begin());
  modifiers_.erase(found);
  return position;
}

int Instruction::require_any(std::initializer_list<std::string_view> choices) {
  if (const std::optional<int> position = take_any(choices)) return *position;
  std::string list;
  for (const std::string_view choice : choices) list.append(list.empty() ? "." : " or .").append(choice);
  refuse(fmt::format("needs {}", list));
}

std::string Instruction::require_starting(std::string_view start) {
  const auto found = std::ranges::find_if(modifiers_, [&](const std::string& word) { return word.starts_with(start); });
  if (found == modifiers_.end()) refuse(fmt::format("needs .{}", start));
  std::string rest = found->substr(start.size());
  modifiers_.erase(found);
  return rest;
}

PtxType Instruction::take_type(std::string_view allowed) {
  const auto found =
      std::ranges::find_if(modifiers_, [](const std::string& word) { return has_word(kAllTypes, word); });
  if (found == modifiers_.end() || !has_word(allowed, *found)) refuse(fmt::format("needs a type among: {}", allowed));
  const PtxType type = parse_type(*found);
  modifiers_.erase(found);
  return type;
}

Space Instruction::take_space() {
  const std::optional<int> space = take_any({"global", "shared", "shared::cta", "shared::cluster"});
  if (space == 3) needs(90);
  return !space ? Space::Generic : space == 0 ? Space::Global : space == 3 ? Space::SharedCluster : Space::Shared;
}

void Instruction::needs(int capability) const {
  if (gpu_.capability < capability)
    refuse(fmt::format("needs sm_{}, and the chip is sm_{}", capability, gpu_.capability));
}

void Instruction::needs_warpgroups() const {
  if (!gpu_.has_warpgroups()) refuse(fmt::format("needs sm_90a, and the chip is sm_{}", gpu_.capability));
}

int Instruction::vector_size() const {
  const bool is_vector = has_operand() && operands_[next_].kind == PtxOperand::Kind::Vector;
  return is_vector ? static_cast<int>(operands_[next_].terms.size()) : 0;
}

const PtxOperand& Instruction::next(PtxOperand::Kind kind, size_t terms) {
  if (!has_operand()) refuse(fmt::format("lacks operand {}", next_ + 1));
  const PtxOperand& operand = operands_[next_++];
  if (operand.kind == kind && operand.terms.size() == terms) return operand;
  if (kind == PtxOperand::Kind::Vector) refuse(fmt::format("needs {} registers in braces as operand {}", terms, next_));
  if (kind == PtxOperand::Kind::Scalar) refuse(fmt::format("needs one register or number as operand {}", next_));
  refuse(fmt::format("needs an address{} as operand {}",
                     terms > 1 ? fmt::format(" with {} coordinates", terms - 1) : "", next_));
}

void Instruction::check_width(const PtxTerm& term, int bits, bool or_wider) const {
  if (term.bits == 0 || term.bits == bits || (or_wider && term.bits > bits)) return;
  refuse(fmt::format("needs {} bits in operand {}, and the register has {}", bits, next_, term.bits));
}

void Instruction::add_input(const PtxTerm& term, int bits, bool or_wider) {
  if (term.text.empty()) refuse("cannot read '_'");
  check_width(term, bits, or_wider);
  input_texts.push_back(term.text);
}

void Instruction::add_output(const PtxTerm& term, int bits, bool or_wider) {
  if (!term.text.empty() && !term.writable) refuse(fmt::format("writes operand {}, which is not an output", next_));
  check_width(term, bits, or_wider);
  output_texts.push_back(term.text);
}

void Instruction::input(int bits, bool or_wider) {
  add_input(next(PtxOperand::Kind::Scalar, 1).terms[0], bits, or_wider);
}

void Instruction::inputs(int count, int bits, bool or_wider) {
  for (const PtxTerm& term : next(PtxOperand::Kind::Vector, count).terms) add_input(term, bits, or_wider);
}

void Instruction::constant() {
  const PtxTerm& term = next(PtxOperand::Kind::Scalar, 1).terms[0];
  if (term.bits != 0) refuse(fmt::format("needs a constant as operand {}", next_));
  add_input(term, 0, false);
}

void Instruction::address(Space space, int coordinates) {
  const std::vector<PtxTerm>& terms = next(PtxOperand::Kind::Address, 1 + coordinates).terms;
  add_input(terms[0], space == Space::Generic || space == Space::Global ? 64 : 32, true);
  for (size_t i = 1; i < terms.size(); ++i) add_input(terms[i], 32, false);
}

void Instruction::accumulators(int count) {
  for (const PtxTerm& term : next(PtxOperand::Kind::Vector, count).terms) {
    if (term.variable.empty()) refuse("is simulated only with accumulators that are outputs of the asm statement");
    check_width(term, 32, false);
    input_texts.push_back(fmt::format("&({})", term.variable));
    accumulator_texts.push_back(term.text);
  }
}

void Instruction::output(int bits, bool or_wider) {
  add_output(next(PtxOperand::Kind::Scalar, 1).terms[0], bits, or_wider);
}

void Instruction::outputs(int count, int bits, bool or_wider) {
  for (const PtxTerm& term : next(PtxOperand::Kind::Vector, count).terms) add_output(term, bits, or_wider);
}

void Instruction::output_with_predicate(int bits, bool needs_predicate) {
  const bool has_both = needs_predicate || (has_operand() && operands_[next_].terms.size() == 2);
  const std::vector<PtxTerm>& terms = next(PtxOperand::Kind::Scalar, has_both ? 2 : 1).terms;
  add_output(terms[0], bits, false);
  if (has_both) add_output(terms[1], 1, false);
}

void Instruction::finish() const {
  if (!modifiers_.empty()) refuse(fmt::format("has .{}, which is wrong or not simulated", modifiers_[0]));
  if (has_operand()) refuse(fmt::format("takes {} operands, not {}", next_, operands_.size()));
}

}  // namespace tw::sim
