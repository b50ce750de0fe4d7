#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/cuda/state.h"
#include "target/target.h"

namespace tw::sim {

struct PtxType {
  enum class Kind : uint8_t { Bits, Unsigned, Signed, Float, Brain, Predicate };
  Kind kind = Kind::Bits;
  int bits = 32;  // of one element
  int count = 1;  // 2 in `f16x2` and `bf16x2`

  [[nodiscard]] int register_bits() const { return bits * count; }
  [[nodiscard]] bool is_float() const { return kind == Kind::Float || kind == Kind::Brain; }
  bool operator==(const PtxType&) const = default;
};

/// A register or a number, as the host's C++.
struct PtxTerm {
  std::string text;  // of type `tw_bits`; empty for the sink `_`
  int bits = 0;      // of a register: 1 for a predicate, and 0 for a constant
  bool writable = false;
  std::string variable;  // the C++ variable behind an output of the `asm` statement
};

struct PtxOperand {
  enum class Kind : uint8_t { Scalar, Vector, Address };
  Kind kind = Kind::Scalar;
  std::vector<PtxTerm> terms;  // `d|p` is a scalar of two; an address has its base, then any coordinates
};

/// One PTX instruction, while it is decoded. Its decoder takes the modifiers that it knows and the operands in their
/// order, and whatever is left over, missing or of the wrong width refuses the source.
class Instruction {
 public:
  Instruction(std::string name, std::vector<PtxOperand> operands, int line, const GpuDescription& gpu);

  /// With all its modifiers.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string_view opcode() const { return std::string_view(name_).substr(0, name_.find('.')); }
  /// Takes the leading words, if they are `prefix`.
  bool take_prefix(std::string_view prefix);

  bool take(std::string_view modifier);
  void require(std::initializer_list<std::string_view> modifiers);
  /// The position of the one that is present.
  std::optional<int> take_any(std::initializer_list<std::string_view> choices);
  int require_any(std::initializer_list<std::string_view> choices);
  /// Takes the first modifier that starts with `start`, and returns its rest.
  std::string require_starting(std::string_view start);
  /// Takes the first type that is left, which must be among the words of `allowed`.
  PtxType take_type(std::string_view allowed);
  Space take_space();

  void needs(int capability) const;
  void needs_warpgroups() const;
  [[noreturn]] void refuse(std::string_view why) const;

  // Operands. Each value becomes the next of the thread's `in`, and each result the next of its `out`.
  [[nodiscard]] bool has_operand() const { return next_ < operands_.size(); }
  /// The number of registers in the next operand, or 0 if it has no braces.
  [[nodiscard]] int vector_size() const;
  [[nodiscard]] bool next_is_predicate() const { return has_operand() && operands_[next_].terms[0].bits == 1; }
  void input(int bits, bool or_wider = false);
  void inputs(int count, int bits, bool or_wider = false);
  void constant();
  void address(Space space, int coordinates = 0);
  /// Passes the addresses of registers, which are then written by the simulator.
  void accumulators(int count);
  void output(int bits, bool or_wider = false);
  void outputs(int count, int bits, bool or_wider = false);
  /// `d|p`, where the predicate may be left out unless `needs_predicate`.
  void output_with_predicate(int bits, bool needs_predicate);

  /// Refuses what was not taken.
  void finish() const;

  std::vector<std::string> input_texts;
  std::vector<std::string> output_texts;
  std::vector<std::string> accumulator_texts;

 private:
  const PtxOperand& next(PtxOperand::Kind kind, size_t terms);
  void check_width(const PtxTerm& term, int bits, bool or_wider) const;
  void add_input(const PtxTerm& term, int bits, bool or_wider);
  void add_output(const PtxTerm& term, int bits, bool or_wider);

  std::string name_;
  std::vector<std::string> modifiers_;
  std::vector<PtxOperand> operands_;
  size_t next_ = 0;
  int line_;
  const GpuDescription& gpu_;
};

}  // namespace tw::sim
