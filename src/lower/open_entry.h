#pragma once

#include <span>
#include <vector>

#include "lower/lane_ir.h"
#include "program/open_program.h"
#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Scheduled code for some values of the open sizes.
struct OpenVersion {
  std::vector<SizeRange> ranges;  // one for each open size
  std::vector<Size> sizes;        // of the narrowed program
  TileProgram tiles;
};

/// The entry that program/open_call.h describes. It runs the first version whose ranges hold the sizes.
LaneProgram lower_versions(const OpenProgram& open, std::span<const OpenVersion> versions, const CpuDescription& cpu);

/// The scratch memory of a scheduled program, as expressions of its open sizes.
struct OpenScratch {
  Expr shared_bytes;
  Expr thread_bytes;
};
OpenScratch measure_scratch(const TileProgram& tiles);

}  // namespace tw
