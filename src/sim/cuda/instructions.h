#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "sim/cuda/instruction.h"
#include "sim/cuda/operation.h"

namespace tw::sim {

/// Refuses an instruction that is unknown, malformed, or missing from the chip.
Operation decode(Instruction& instruction);

/// Decodes the instructions that start with `prefix`, whose words it finds already taken.
struct Decoder {
  std::string_view prefix;
  Operation (*decode)(Instruction&);
};

std::vector<Decoder> arithmetic_decoders();
std::vector<Decoder> conversion_decoders();
std::vector<Decoder> memory_decoders();
std::vector<Decoder> warp_decoders();
std::vector<Decoder> barrier_decoders();
std::vector<Decoder> mbarrier_decoders();
std::vector<Decoder> tensor_copy_decoders();
std::vector<Decoder> matrix_decoders();
std::vector<Decoder> warpgroup_decoders();

// What the machine and the instructions' files need of each other.

/// Makes the writes of the thread's `cp.async` groups up to `last_group`.
void land_async_copies(Machine& machine, Thread& thread, Epoch last_group);
/// Completes one of `Machine::tensor_loads`.
void land_tensor_load(Machine& machine, size_t position);
/// Opens the barriers that waited only for a warp of `block` that has now exited.
void excuse_from_barriers(Machine& machine, Block& block);

/// Faults unless an initialised mbarrier is at that address.
Mbarrier& find_mbarrier(Machine& machine, Thread& thread, Space space, uint64_t address);
/// The same for a TMA load, whose use of the mbarrier is not the thread's own access.
Mbarrier& find_mbarrier_for_tma(Machine& machine, Thread& thread, Space space, uint64_t address);
void complete_bytes(Machine& machine, Mbarrier& barrier, int64_t bytes);
/// Lets every wait on an mbarrier return false, since its thread may have other work. Tells whether there was any.
bool time_out_mbarrier_waits(Machine& machine);

/// The swizzle of a span of 32, 64 or 128 bytes, or of 0 for none. It acts on the shared address.
constexpr uint32_t swizzled(uint32_t address, uint32_t span_bytes) {
  return span_bytes == 0 ? address : address ^ ((address >> 7U) & (span_bytes / 16 - 1)) << 4U;
}

}  // namespace tw::sim
