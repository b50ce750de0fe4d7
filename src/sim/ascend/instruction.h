#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sim/ascend/memory.h"

namespace tw::sim::ascend {

class Core;
struct Command;

/// The first are those of CoreMemory.
enum class Space : uint8_t { Ub, L1, L0A, L0B, L0C, Global, Number };

struct Parameter {
  std::string_view name;
  int64_t lowest = INT64_MIN;
  int64_t highest = INT64_MAX;
  Space space = Space::Number;
  size_t alignment = kBlock;
};

inline Parameter pointer(std::string_view name, Space space, size_t alignment = kBlock) {
  return {.name = name, .space = space, .alignment = space == Space::Global ? 1 : alignment};
}

/// The pipe is busy for `cycles`, and the results are there `latency` later.
struct Cost {
  double cycles = 0;
  double latency = 0;
  int64_t bytes_read = 0;  // from global memory, whose time is known only once the launch has ended
};

struct Instruction {
  std::string_view name;
  Pipe pipe = Pipe::V;
  std::vector<Parameter> parameters;
  Cost (*execute)(Core&, const Command&) = nullptr;  // null for flags and barriers
  /// The types of its pointers that both chips take, and those that only the 910 does. Both empty means any.
  std::string_view types;
  std::string_view types_on_910;
};

constexpr size_t kMostArguments = 10;
constexpr size_t kMostPointers = 3;

/// An instruction that has been issued. Pointers come first.
struct Command {
  const Instruction* instruction = nullptr;
  std::array<int64_t, kMostArguments> numbers{};
  std::array<Address, kMostPointers> addresses{};
  std::array<ScalarType, kMostPointers> types{};
  uint32_t place = 0;
};

/// These are written from the chips' documentation, and share no table with the compiler.
std::span<const Instruction> instructions();
void add_copy_instructions(std::vector<Instruction>& list);
void add_vector_instructions(std::vector<Instruction>& list);
void add_cube_instructions(std::vector<Instruction>& list);

}  // namespace tw::sim::ascend
