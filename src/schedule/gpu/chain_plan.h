#pragma once

#include <string>
#include <utility>
#include <vector>

#include "schedule/gpu/cuts.h"
#include "schedule/recipes/common_axes.h"

namespace tw {

/// How a block takes its part of a chain. A row is one point of the common axes, with all the others of each operation.
struct ChainPlan {
  bool runs_across = false;  // neighbouring threads take neighbouring rows, as down the columns of a matrix
  std::vector<AxisCut> common;
  AxisCut inner;
  bool fits_registers = false;
  bool fits_chip = false;  // in registers or in shared memory
  std::vector<std::pair<size_t, std::string>>
      kept;  // the tensors that several operations read, after the first of those
};

/// The axes of one operation of a chain that are not common ones, the most contiguous last.
Names inner_axes(const Chain& chain, size_t member);

/// Whether a block for some rows would keep the chip busy, and each operation's accesses together.
bool suits_blocks(const GpuSite& site, const Chain& chain);
ChainPlan plan_chain(const GpuSite& site, const Chain& chain);

}  // namespace tw
