#include "lower/cpu_device/device_memory.h"

#include <algorithm>
#include <map>

#include "expr/buffer_bytes.h"
#include "lower/memory_plan.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A driver may start each local array on a multiple of its largest type, `long16`.
constexpr int64_t kArrayAlignment = 128;
/// No device has this much, which is said before anything runs.
constexpr int64_t kMostBytes = int64_t{1} << 48;

int64_t padded_bytes(const Buffer& buffer) {
  return round_up(std::clamp<int64_t>(bytes_of(buffer), 1, kMostBytes), kArrayAlignment);
}

std::vector<Buffer> buffers_in(const TileBlock& block) {
  std::vector<Buffer> buffers;
  for (const TileStatement& statement : block.statements) {
    for (const Expr& access : accesses_of(statement)) buffers.push_back(access->buffer);
  }
  std::ranges::sort(buffers, {}, &BufferNode::serial);
  buffers.erase(std::ranges::unique(buffers).begin(), buffers.end());
  return buffers;
}

}  // namespace

DeviceMemory::DeviceMemory(const TileProgram& program, const std::vector<GpuArgument>& passing, int64_t local_bytes)
    : plan_(plan_memory(program)),
      local_bytes_(local_bytes),
      global_{.arguments = program.arguments, .passing = passing} {
  for (const std::vector<Buffer>& array : arrays_in(Memory::SharedScratch, buffers_in(program.body))) {
    for (const Buffer& buffer : array) shared_homes_[buffer] = {.array = array.front()};
    global_.scratch_offsets[array.front()] = shared_bytes_;
    shared_bytes_ = saturating_add(shared_bytes_, padded_bytes(array.front()));
  }
  global_.scratch_bytes = shared_bytes_;
}

std::vector<std::vector<Buffer>> DeviceMemory::arrays_in(Memory memory, const std::vector<Buffer>& buffers) const {
  std::map<std::pair<int64_t, ScalarType>, std::vector<Buffer>> slots;
  for (const Buffer& buffer : buffers) {
    const Placement& placement = plan_.placements.at(buffer);
    if (placement.memory == memory) slots[{placement.position, buffer->type}].push_back(buffer);
  }
  std::vector<std::vector<Buffer>> arrays;
  for (auto& [slot, sharers] : slots) {
    std::iter_swap(sharers.begin(), std::ranges::max_element(sharers, {}, padded_bytes));
    arrays.push_back(std::move(sharers));
  }
  return arrays;
}

bool DeviceMemory::fits_locally(const TileBlock& task) const {
  int64_t bytes = 0;
  for (const std::vector<Buffer>& array : arrays_in(Memory::ThreadScratch, buffers_in(task)))
    bytes = saturating_add(bytes, padded_bytes(array.front()));
  return bytes <= local_bytes_;
}

BufferHomes DeviceMemory::place(const TileBlock& task, GpuKernel& kernel) {
  const std::vector<Buffer> buffers = buffers_in(task);
  for (const std::vector<Buffer>& array : arrays_in(Memory::Stack, buffers)) kernel.registers.push_back(array.front());
  BufferHomes homes = shared_homes_;
  int64_t scratch_bytes = shared_bytes_;
  for (const std::vector<Buffer>& array : arrays_in(Memory::ThreadScratch, buffers)) {
    const int64_t bytes = padded_bytes(array.front());
    // A new buffer, as the copies of an unrolled loop are launches that have theirs in common.
    BufferHome home{.array = make_buffer(*array.front())};
    if (kernel.shared_bytes + bytes <= local_bytes_) {
      kernel.shared.push_back({.buffer = home.array, .byte_offset = kernel.shared_bytes});
      kernel.shared_bytes += bytes;
    } else {
      home.first = kernel.block * (bytes / bytes_of(home.array->type));
      global_.scratch_offsets[home.array] = scratch_bytes;
      scratch_bytes = saturating_add(scratch_bytes, saturating_mul(bytes, kernel.blocks));
    }
    for (const Buffer& buffer : array) homes[buffer] = home;
  }
  global_.scratch_bytes = std::max(global_.scratch_bytes, scratch_bytes);
  return homes;
}

}  // namespace tw
