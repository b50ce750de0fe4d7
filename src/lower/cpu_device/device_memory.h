#pragma once

#include <unordered_map>
#include <vector>

#include "lower/gpu/gpu_program.h"
#include "tile/tile_ir.h"

namespace tw {

/// Where a buffer's elements are: in `array`, from the offset `first` on.
struct BufferHome {
  Buffer array;
  Expr first;  // nothing stands for 0
};
/// A buffer that is not listed is an array of its own.
using BufferHomes = std::unordered_map<Buffer, BufferHome>;

/// A CPU's memory plan in a device's address spaces. Buffers that take turns in one slot become one array, or one for
/// each type among them, since C lets a compiler reorder accesses of different types. So no two arrays overlap.
class DeviceMemory {
 public:
  DeviceMemory(const TileProgram& program, const std::vector<GpuArgument>& passing, int64_t local_bytes);

  /// Whether all that a task keeps for itself fits in local memory.
  [[nodiscard]] bool fits_locally(const TileBlock& task) const;

  /// Adds the private and local arrays of a launch to `kernel`. What does not fit there gets a slice of the scratch
  /// buffer for each of the kernel's work-groups.
  BufferHomes place(const TileBlock& task, GpuKernel& kernel);

  [[nodiscard]] const GlobalMemory& global() const { return global_; }

 private:
  /// Those of `buffers` that are in this memory, grouped into arrays. Each group has its largest first.
  [[nodiscard]] std::vector<std::vector<Buffer>> arrays_in(Memory memory, const std::vector<Buffer>& buffers) const;

  MemoryPlan plan_;
  int64_t local_bytes_;
  GlobalMemory global_;
  BufferHomes shared_homes_;
  int64_t shared_bytes_ = 0;
};

}  // namespace tw
