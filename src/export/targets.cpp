#include "export/targets.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "target/host.h"

namespace tw {
namespace {

/// Whether every processor that runs code for `one` runs that for `other`.
bool has_all_of(const Target& one, const Target& other) {
  return std::ranges::includes(one.cpu.features, other.cpu.features);
}

void require_exportable(const Target& target, const Target& first) {
  if ((target.kind != TargetKind::Cpu && target.kind != TargetKind::Cuda) || target.simulated) {
    fail(Code::Unsupported, fmt::format("a library cannot be built for '{}'", target.spelling), {},
         "choose a CPU or a CUDA GPU, such as cpu, cpu:aarch64 or cuda:sm_80; `tilewright emit` prints the source for "
         "others");
  }
  if (target.kind == first.kind && target.cpu.architecture == first.cpu.architecture) return;
  fail(Code::Unsupported, fmt::format("one library cannot serve both '{}' and '{}'", first.spelling, target.spelling),
       {}, "build one for each");
}

void add_levels(std::vector<Target>& targets) {
  const Target given = targets.front();
  if (given.kind != TargetKind::Cpu) return;
  using Spellings = std::vector<const char*>;
  for (const char* spelling : given.cpu.architecture == Architecture::X86
                                  ? Spellings{"cpu:x86-64-v4", "cpu:x86-64-v3", "cpu:x86-64-v2", "cpu:x86-64"}
                                  : Spellings{"cpu:aarch64"}) {
    Target level = find_target(spelling);
    level.cpu.cores = given.cpu.cores;
    if (given.spelling == "cpu" || has_all_of(given, level)) targets.push_back(std::move(level));
  }
}

auto strength_of(const Target& target) {
  return target.kind == TargetKind::Cuda ? std::pair<int, size_t>(target.gpu.capability, 0)
                                         : std::pair(target.cpu.vector_bytes, target.cpu.features.size());
}

}  // namespace

Architecture LibraryTargets::architecture() const {
  return first.kind == TargetKind::Cpu ? first.cpu.architecture : host_cpu().architecture;
}

LibraryTargets choose_library_targets(const std::string& spellings) {
  std::vector<Target> given;
  for (const auto spelling : spellings | std::views::split(','))
    given.push_back(find_target({spelling.begin(), spelling.end()}));
  if (given.empty()) given.push_back(find_target(spellings));
  for (const Target& target : given) require_exportable(target, given.front());
  LibraryTargets chosen{.first = given.front()};
  if (given.size() == 1) add_levels(given);
  std::ranges::stable_sort(given, std::greater(), strength_of);
  for (Target& target : given) {
    const auto is_taken_first = [&](const Target& earlier) {
      return target.kind == TargetKind::Cpu ? has_all_of(target, earlier) : strength_of(target) == strength_of(earlier);
    };
    if (std::ranges::none_of(chosen.all, is_taken_first)) chosen.all.push_back(std::move(target));
  }
  return chosen;
}

std::vector<std::string> target_names(const ExportedFunction& function) {
  std::vector<std::string> names;
  for (const ExportedFunction::Variant& variant : function.variants) {
    const Target& target = variant.target;
    std::string name = target.kind == TargetKind::Cuda ? "cuda:" + target.gpu.architecture() : target.spelling;
    if (target.kind == TargetKind::Cpu && !name.starts_with("cpu:")) name = target.name;
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace tw
