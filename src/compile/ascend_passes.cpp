#include "compile/ascend_passes.h"

#include <fmt/format.h>

#include "codegen/cce/generate.h"
#include "compile/common_passes.h"
#include "compile/fit_report.h"
#include "lower/ascend/lower_ascend.h"
#include "tile/from_program.h"
#include "tile/fusion.h"
#include "tile/print.h"

namespace tw {
namespace {

struct Lowered {
  TileProgram tiles;
  ascend::CoreProgram program;
  Schedule steps;
};

Lowered lower(const Program& program, const CompileOptions& options) {
  Lowered result{.tiles = to_tile_program(program)};
  TileProgram& tiles = result.tiles;
  extract_reductions(tiles, true);
  ascend::drop_recomputations(tiles.body);
  merge_operations(tiles);
  const SourceFile schedule = options.schedule.value_or(SourceFile());
  const Schedule given = fill_holes(options, tiles);
  // A template's values are not the recipes'.
  const RecipeHoles holes = options.schedule ? RecipeHoles() : options.holes;
  try {
    ascend::TileChooser chooser(given, holes);
    result.program = ascend::lower_ascend(tiles, *options.target.ascend, chooser);
    result.steps = chooser.steps();
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostic();
    if (error.code() == Code::Schedule) attach_source(diagnostic, schedule);
    throw Error(std::move(diagnostic));
  }
  return result;
}

}  // namespace

GpuCode compile_for_ascend(const Program& program, const CompileOptions& options) {
  GpuSource source = generate_cce(lower(program, options).program, *options.target.ascend);
  return {std::move(source.text), std::move(source.plan)};
}

std::string emit_for_ascend(const Program& program, const CompileOptions& options, Stage stage) {
  if (stage == Stage::Asm) {
    fail(Code::Unsupported, "only the vendor's compiler makes assembly for an Ascend", {},
         "give it the stage 'source'");
  }
  if (stage == Stage::Source) return compile_for_ascend(program, options).image;
  const Lowered lowered = lower(program, options);
  return stage == Stage::Schedule ? to_string(lowered.steps) : to_string(lowered.tiles);
}

FitReport report_ascend_fit(const Program& program, const CompileOptions& options) {
  const ascend::CoreProgram lowered = lower(program, options).program;
  FitReport report{.scratch = {.shared_bytes = lowered.scratch_bytes}, .advice = advise_on_checks(program)};
  for (const ascend::CoreLaunch& launch : lowered.launches) {
    LaunchReport& entry = report.launches.emplace_back(
        LaunchReport{.tensors = launch.tensors, .tasks = launch.cores, .unit = launch.unit});
    for (size_t memory = 0; memory < kCoreMemories; ++memory)
      entry.buffer_bytes.emplace_back(name_of(static_cast<CoreMemory>(memory)), launch.used_bytes.at(memory));
    if (launch.unit != "scalar") continue;
    report.advice.push_back(
        fmt::format("'{}' runs one element at a time on one core, as its points depend on each other "
                    "or on data, or have a type that the vector unit lacks",
                    launch.name));
  }
  return report;
}

}  // namespace tw
