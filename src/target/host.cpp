#include "target/host.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "support/read_file.h"
#include "target/features.h"
#include "target/process_limits.h"

namespace tw {
namespace {

#if defined(__x86_64__)

// The built-in reads cpuid, and xgetbv for whether the operating system saves the wide registers. It takes only a
// literal, and its spelling of these names is LLVM's.
#define TILEWRIGHT_PROBE(name) \
  if (__builtin_cpu_supports(name)) features.emplace_back(name)

CpuDescription describe_instructions() {
  std::vector<std::string> features;
  // NOLINTBEGIN(readability-implicit-bool-conversion): it returns int in GCC and bool in Clang
  TILEWRIGHT_PROBE("sse3");
  TILEWRIGHT_PROBE("ssse3");
  TILEWRIGHT_PROBE("sse4.1");
  TILEWRIGHT_PROBE("sse4.2");
  TILEWRIGHT_PROBE("popcnt");
  TILEWRIGHT_PROBE("bmi");
  TILEWRIGHT_PROBE("bmi2");
  TILEWRIGHT_PROBE("lzcnt");
  TILEWRIGHT_PROBE("movbe");
  TILEWRIGHT_PROBE("avx");
  TILEWRIGHT_PROBE("avx2");
  TILEWRIGHT_PROBE("fma");
  TILEWRIGHT_PROBE("f16c");
  TILEWRIGHT_PROBE("avxvnni");
  // Xeon Phi has the foundation alone, and is better served as an AVX2 machine.
  if (__builtin_cpu_supports("avx512vl")) {
    TILEWRIGHT_PROBE("avx512vl");
    TILEWRIGHT_PROBE("avx512cd");
    TILEWRIGHT_PROBE("avx512bw");
    TILEWRIGHT_PROBE("avx512dq");
    TILEWRIGHT_PROBE("avx512vnni");
    TILEWRIGHT_PROBE("avx512vbmi");
  }
  // NOLINTEND(readability-implicit-bool-conversion)
  return describe_cpu(Architecture::X86, std::move(features));
}

#undef TILEWRIGHT_PROBE

#elif defined(__aarch64__)

CpuDescription describe_instructions() {
  std::vector<std::string> features;
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) features.emplace_back("dotprod");
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0) features.emplace_back("fullfp16");
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) features.emplace_back("i8mm");
  return describe_cpu(Architecture::AArch64, std::move(features));
}

#else
#error "Tilewright runs on x86-64 and AArch64"
#endif

using CacheSizes = std::array<int64_t, 3>;

/// Linux goes first because glibc reports nothing on AArch64, and a whole socket's third level on AMD's chiplets.
CacheSizes cache_sizes() {
  CacheSizes sizes{};
  for (int index = 0;; ++index) {
    const auto field = [&](std::string_view name) {
      return try_read_file(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/{}", index, name), 64).value_or("");
    };
    const auto level = static_cast<size_t>(std::atoi(field("level").c_str()));
    if (level == 0) break;
    if (level > sizes.size() || field("type").starts_with("Instruction")) continue;
    sizes.at(level - 1) = std::atoll(field("size").c_str()) * 1024;
  }
  if (sizes[0] > 0) return sizes;
  return {sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), sysconf(_SC_LEVEL3_CACHE_SIZE)};
}

}  // namespace

CpuDescription host_cpu() {
  CpuDescription cpu = describe_instructions();
  if (const CacheSizes sizes = cache_sizes(); sizes[0] > 0 && sizes[1] > 0) {
    cpu.l1_bytes = sizes[0];
    cpu.l2_bytes = sizes[1];
    cpu.l3_bytes = sizes[2] > 0 ? sizes[2] : sizes[1];
  }
  cpu.cores = usable_cores();
  return cpu;
}

std::string host_cpu_name() {
  const std::string text = try_read_file("/proc/cpuinfo", 1024).value_or("");
  const size_t start = text.find(": ", text.find("model name"));
  if (start == std::string::npos) return fmt::format("{} processor", name_of(describe_instructions().architecture));
  std::string name = text.substr(start + 2, text.find('\n', start) - start - 2);
  name.erase(name.find_last_not_of(' ') + 1);
  return name;
}

}  // namespace tw
