#pragma once

// The features that a variant may need, in the order of their bits, with LLVM's names.

// clang-format off
#define TILEWRIGHT_X86_FEATURES(ENTRY) \
  ENTRY("sse2") ENTRY("sse3") ENTRY("ssse3") ENTRY("sse4.1") ENTRY("sse4.2") ENTRY("popcnt") ENTRY("bmi") \
  ENTRY("bmi2") ENTRY("lzcnt") ENTRY("movbe") ENTRY("avx") ENTRY("avx2") ENTRY("fma") ENTRY("f16c") ENTRY("avxvnni") \
  ENTRY("avx512f") ENTRY("avx512cd") ENTRY("avx512bw") ENTRY("avx512dq") ENTRY("avx512vl") ENTRY("avx512vnni") \
  ENTRY("avx512vbmi")

#define TILEWRIGHT_AARCH64_FEATURES(ENTRY) \
  ENTRY("neon", AT_HWCAP, HWCAP_ASIMD) ENTRY("dotprod", AT_HWCAP, HWCAP_ASIMDDP) \
  ENTRY("fullfp16", AT_HWCAP, HWCAP_ASIMDHP) ENTRY("i8mm", AT_HWCAP2, HWCAP2_I8MM)
// clang-format on
