#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "lower/lane_ir.h"
#include "target/gpu_plan.h"
#include "tile/gpu_tile.h"

namespace tw {

/// The start of a block's shared memory is aligned on this.
constexpr int64_t kSharedAlignment = 1024;

/// As the site of a LaneFail: reports nothing, and ends the thread only if some thread has reported a failure.
constexpr int kEarlierFailure = -1;

/// Buffers of a block may overlap, whatever their types.
struct SharedBuffer {
  Buffer buffer;
  int64_t byte_offset = 0;
};

struct KernelTensorMap {
  Var address;  // a `u64`: of the encoded map
  Buffer tensor;
  int64_t byte_offset = 0;
  TensorMapShape shape;
};

/// One GPU function and its launch. A buffer in `body` that is not listed here is in global memory.
struct GpuKernel {
  std::string name;                  // of an operation, for people
  std::vector<std::string> tensors;  // what it computes
  int64_t blocks = 1;
  int threads = 1;
  int least_resident_blocks = 1;  // that its registers must leave room for
  int least_registers = 0;        // that it must be launched with, to be able to hand them on by `setmaxnreg`
  int64_t shared_bytes = 0;
  std::optional<GpuTile> tile;  // of a contraction
  bool is_online = false;       // the tile is that of the first product in an online loop

  Var block;
  Var thread;
  Var shared_address;             // an `i64`: of the start of shared memory, as instructions take it
  std::vector<Var> loop_indices;  // of the host's loops around the launch, outermost first
  std::vector<SharedBuffer> shared;
  std::vector<Buffer> registers;  // arrays of each thread, aligned for a LaneCopy
  std::vector<KernelTensorMap> tensor_maps;
  LaneBlock body;
};

/// Where the buffers in global memory are.
struct GlobalMemory {
  std::vector<Buffer> arguments;     // the parameters, then the results
  std::vector<GpuArgument> passing;  // one for each
  std::unordered_map<Buffer, int64_t> scratch_offsets;
  int64_t scratch_bytes = 0;
};

struct GpuProgram {
  GlobalMemory memory;
  std::vector<GpuKernel> kernels;
  std::vector<GpuStep> steps;  // which launch the kernels by their positions
};

}  // namespace tw
