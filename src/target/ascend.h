#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/scalar_type.h"
#include "target/target.h"

namespace tw {

/// Copies move whole blocks, and buffers on a core start on one.
constexpr int64_t kAscendBlockBytes = 32;
constexpr int kMostAscendCores = 256;

/// The units of a core, which run at once.
enum class Pipe : uint8_t { S, V, M, Mte1, Mte2, Mte3 };
constexpr size_t kPipes = 6;
/// As after `PIPE_` in source.
std::string_view name_of(Pipe pipe);

/// A core's own memories.
enum class CoreMemory : uint8_t { Ub, L1, L0A, L0B, L0C };
constexpr size_t kCoreMemories = 5;
std::string_view name_of(CoreMemory memory);

/// All that the compiler knows of an Ascend.
struct AscendDescription {
  int chip = 910;  // or 310, which decides its instructions
  int cores = 1;
  std::array<int64_t, kCoreMemories> memory_bytes{};

  // For estimates alone. Rates are in bytes a cycle, for each core.
  int megahertz = 1000;
  int64_t l2_bytes = 0;
  int read_rate = 1;
  int write_rate = 1;
  int l2_read_rate = 1;

  [[nodiscard]] int64_t bytes_of(CoreMemory memory) const { return memory_bytes.at(static_cast<size_t>(memory)); }
  /// What the vendor's compiler defines for it.
  [[nodiscard]] std::string_view macro() const { return chip == 910 ? "__DAV_C100__" : "__DAV_M100__"; }
  /// Whether the vector unit has an instruction for a type, which for a conversion is that of its source.
  [[nodiscard]] bool has(std::string_view instruction, ScalarType type) const;
  [[nodiscard]] bool has_scalar_floats() const { return chip == 910; }
};

AscendDescription describe_ascend(int chip);

/// Reads `ascend:910` or `ascend:310`.
Target find_ascend(std::string_view spelling);

}  // namespace tw
