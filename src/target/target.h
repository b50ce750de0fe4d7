#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

constexpr int64_t kCacheLineBytes = 64;

enum class Architecture : uint8_t { X86, AArch64 };

/// All that the compiler knows of a processor.
struct CpuDescription {
  Architecture architecture = Architecture::X86;
  std::vector<std::string> features;  // sorted, in LLVM's spelling: "avx2", "fma", "f16c", "avx512f", "neon"
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = 0;  // data cache of one core
  int64_t l2_bytes = 0;  // of one core
  int64_t l3_bytes = 0;  // shared; the last level's size where there is no third
  int cores = 1;         // that the process may use

  [[nodiscard]] bool has(std::string_view feature) const;
};

enum class TargetKind : uint8_t { Interpreter, Cpu };

struct Target {
  TargetKind kind = TargetKind::Cpu;
  std::string spelling;  // as `--target` takes it
  std::string name;      // of the device, for people
  CpuDescription cpu;
};

/// Reads `cpu`, `interp`, a described device such as `cpu:x86-64-v3`, or a path that ends in `.json`.
Target find_target(std::string_view spelling);

}  // namespace tw
