#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "program/program.h"
#include "runtime/code.h"
#include "schedule/recipes/leeway.h"
#include "target/target.h"

namespace tw {

struct CompileOptions {
  Target target;
  int threads = 1;
  std::optional<SourceFile> schedule;  // without one, the automatic recipes write it
  std::optional<std::string> tile;     // as `--tile` takes it
  Precision precision = Precision::Full;
  RecipeHoles holes;  // its values are for the template, if the schedule is one
};

enum class Stage : uint8_t { Schedule, Loops, Source, Asm };

struct LaunchReport {
  std::vector<std::string> tensors;  // what it computes, fused intermediates included
  int threads = 1;
  int64_t tasks = 1;          // on a GPU, blocks; on an Ascend, cores
  int64_t scratch_bytes = 0;  // for each thread

  // On a GPU.
  int registers = 0;
  int64_t shared_bytes = 0;
  int64_t spill_bytes = 0;
  int resident_blocks = 0;  // on one multiprocessor
  double occupancy = 0;     // the share of a multiprocessor's threads that those are
  std::string tile;         // of a contraction, as `--tile` takes it

  // On an Ascend.
  std::string unit;  // that does the main work
  std::vector<std::pair<std::string, int64_t>> buffer_bytes;
};

struct FitReport {
  std::vector<LaunchReport> launches;
  ScratchSizes scratch;
  std::vector<std::string> advice;
  std::string tuning;  // as `Specialization::tuning`
};

/// These take a specialised program and a CPU target, and may recurse deeply: give them a large stack.
CpuCode compile_for_cpu(const Program& program, const CompileOptions& options);
std::string emit(const Program& program, const CompileOptions& options, Stage stage);
FitReport report_fit(const Program& program, const CompileOptions& options);

}  // namespace tw
