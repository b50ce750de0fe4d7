#include "target/features.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace tw {
namespace {

using enum Architecture;

constexpr std::array kFeatures = std::to_array<Feature>({
    {"sse2", X86, ""},
    {"sse3", X86, "sse2"},
    {"ssse3", X86, "sse3"},
    {"sse4.1", X86, "ssse3"},
    {"sse4.2", X86, "sse4.1"},
    {"popcnt", X86, ""},
    {"bmi", X86, ""},
    {"bmi2", X86, ""},
    {"lzcnt", X86, ""},
    {"movbe", X86, ""},
    {"avx", X86, "sse4.2"},
    {"avx2", X86, "avx"},
    {"fma", X86, "avx"},
    {"f16c", X86, "avx"},
    {"avxvnni", X86, "avx2"},
    {"avx512f", X86, "avx2 fma f16c"},
    {"avx512cd", X86, "avx512f"},
    {"avx512bw", X86, "avx512f"},
    {"avx512dq", X86, "avx512f"},
    {"avx512vl", X86, "avx512f"},
    {"avx512vnni", X86, "avx512f"},
    {"avx512vbmi", X86, "avx512bw"},
    {"neon", AArch64, ""},
    {"dotprod", AArch64, "neon"},
    {"fullfp16", AArch64, "neon"},
    {"i8mm", AArch64, "neon"},
});

void add_implied_features(CpuDescription& cpu) {
  cpu.features.emplace_back(cpu.architecture == X86 ? "sse2" : "neon");
  for (const Feature& feature : kFeatures | std::views::reverse) {
    if (!cpu.has(feature.name)) continue;
    for (const auto name : feature.implies | std::views::split(' '))
      cpu.features.emplace_back(name.begin(), name.end());
  }
  std::sort(cpu.features.begin(), cpu.features.end());
  cpu.features.erase(std::unique(cpu.features.begin(), cpu.features.end()), cpu.features.end());
}

}  // namespace

bool CpuDescription::has(std::string_view feature) const {
  return std::find(features.begin(), features.end(), feature) != features.end();
}

const Feature* find_feature(Architecture architecture, std::string_view name) {
  for (const Feature& feature : kFeatures) {
    if (feature.architecture == architecture && feature.name == name) return &feature;
  }
  return nullptr;
}

std::vector<std::string> feature_names(Architecture architecture) {
  std::vector<std::string> names;
  for (const Feature& feature : kFeatures) {
    if (feature.architecture == architecture) names.emplace_back(feature.name);
  }
  return names;
}

CpuDescription describe_cpu(Architecture architecture, std::vector<std::string> features) {
  CpuDescription cpu{.architecture = architecture, .features = std::move(features)};
  add_implied_features(cpu);
  const bool avx512 = cpu.has("avx512bw") && cpu.has("avx512dq") && cpu.has("avx512vl");
  cpu.vector_bytes = avx512 ? 64 : cpu.has("avx") ? 32 : 16;
  cpu.vector_registers = avx512 || architecture == AArch64 ? 32 : 16;
  cpu.l1_bytes = architecture == AArch64 ? 64 << 10 : 32 << 10;
  cpu.l2_bytes = avx512 || architecture == AArch64 ? 1 << 20 : 256 << 10;
  cpu.l3_bytes = 8 << 20;
  return cpu;
}

std::string_view name_of(Architecture architecture) { return architecture == X86 ? "x86-64" : "aarch64"; }

}  // namespace tw
