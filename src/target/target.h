#pragma once

#include <cstdint>
#include <memory>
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

constexpr int kWarpThreads = 32;

/// All that the compiler knows of a GPU.
struct GpuDescription {
  int capability = 80;  // 86 for compute capability 8.6, and 0 for any device that is reached through OpenCL
  int multiprocessors = 1;
  int max_threads = 1024;    // of one block
  int64_t shared_bytes = 0;  // that one block may ask for
  int64_t l2_bytes = 0;

  // What the blocks on one multiprocessor share.
  int multiprocessor_threads = 2048;
  int multiprocessor_blocks = 32;
  int multiprocessor_registers = 65536;
  int64_t multiprocessor_shared_bytes = 0;

  /// As NVRTC spells it: "sm_80", "sm_90a".
  [[nodiscard]] std::string architecture() const;
  /// Without them the threads of a block meet only in shared memory and at barriers, and there is no PTX.
  [[nodiscard]] bool has_warps() const { return capability > 0; }
  [[nodiscard]] bool has_async_copies() const { return capability >= 80; }
  /// TMA with `wgmma`, which later chips lack again.
  [[nodiscard]] bool has_warpgroups() const { return capability == 90; }
};

struct OpenClDescription;
struct AscendDescription;

enum class TargetKind : uint8_t { Interpreter, Cpu, Cuda, OpenCl, Ascend };

struct Target {
  TargetKind kind = TargetKind::Cpu;
  std::string spelling;  // as `--target` takes it
  std::string name;      // of the device, for people
  CpuDescription cpu;
  GpuDescription gpu;
  int ordinal = -1;        // of a device that is present, among those of its kind
  bool simulated = false;  // `+sim`
  std::shared_ptr<const OpenClDescription> opencl;
  std::shared_ptr<const AscendDescription> ascend;
};

/// Reads `cpu`, `interp`, a described device such as `cpu:x86-64-v3`, or a path that ends in `.json`.
Target find_target(std::string_view spelling);

}  // namespace tw
