#pragma once

#include <functional>

#include "compile/passes.h"
#include "tile/tile_ir.h"

namespace tw {

/// Gives open sizes their values.
using Evaluate = std::function<Expr(const Expr&)>;

/// One report for each top-level statement of a scheduled program.
std::vector<LaunchReport> describe_launches(const TileProgram& tiles, int threads,
                                            const Evaluate& evaluate = std::identity());

/// A line for each subscript that is checked as the kernel runs.
std::vector<std::string> advise_on_checks(const Program& program);

/// What will make the kernel slower than its author may expect, and what to do about it.
std::vector<std::string> advise(const Program& program, const TileProgram& tiles, const CpuDescription& cpu);

}  // namespace tw
