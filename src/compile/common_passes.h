#pragma once

#include <optional>

#include "compile/passes.h"
#include "program/program.h"
#include "schedule/step.h"
#include "target/target.h"
#include "tile/fusion.h"

namespace tw {

// The passes that every target starts with.

/// Errors quote the text.
Schedule read_steps(const SourceFile& schedule);

/// The passes of fusion that follow the extraction of reductions.
void merge_operations(TileProgram& tiles, const OpNames& kept = {});
/// Keeps the intermediates that a user's schedule names, where it would otherwise merge them into their readers.
TileProgram fuse(const Program& program, const std::optional<SourceFile>& schedule, TargetKind kind);
/// Applies a user's schedule, with the default in each hole that has no value, and gives its steps. Errors quote its
/// text.
Schedule replay(const CompileOptions& options, TileProgram& tiles);
/// Those steps, without applying them.
Schedule fill_holes(const CompileOptions& options, const TileProgram& tiles);

struct ScheduledTiles {
  TileProgram tiles;
  Schedule schedule;
};

/// Fuses, then applies the user's schedule or the recipes for a target of the kind Cpu.
ScheduledTiles schedule_for_cpu(const Program& program, const CompileOptions& options);

}  // namespace tw
