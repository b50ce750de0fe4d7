#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/cuda/machine.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw::sim {
namespace {

constexpr size_t kParameterAlignment = 1024;
/// Parameters are laid out from here, so that none is more aligned than its type asks for.
constexpr int64_t kFirstParameterByte = 16;

Memory* find(std::vector<Memory>& memories, uintptr_t address, size_t bytes) {
  Memory* found = memories.data();
  for (size_t count = memories.size(); count > 1; count -= count / 2) {
    if (found[count / 2].address() <= address) found += count / 2;
  }
  return !memories.empty() && found->contains(address, bytes) ? found : nullptr;
}

/// Regions that overlap become one, so that their accesses meet in one shadow.
std::vector<Memory> merge_regions(std::span<const SimulatedRegion> regions, bool writable) {
  std::vector<const SimulatedRegion*> sorted;
  for (const SimulatedRegion& region : regions) {
    if (region.writable == writable && region.bytes > 0) sorted.push_back(&region);
  }
  std::ranges::sort(sorted, {}, &SimulatedRegion::begin);
  std::vector<Memory> memories;
  for (const SimulatedRegion* region : sorted) {
    if (!memories.empty() && memories.back().contains(reinterpret_cast<uintptr_t>(region->begin), 1)) {
      Memory& last = memories.back();
      last.bytes = std::max<size_t>(last.bytes, region->begin + region->bytes - last.begin);
    } else {
      memories.push_back({fmt::format("'{}'", region->name), region->begin, region->bytes});
    }
  }
  return memories;
}

std::string_view verb_of(AccessKind kind) {
  return kind == AccessKind::Read ? "reads" : kind == AccessKind::Write ? "writes" : "updates";
}

}  // namespace

void Machine::map_regions() {
  read_only_ = merge_regions(launch_.regions, false);
  writable_ = merge_regions(launch_.regions, true);
  for (Memory& memory : writable_) memory.shadow.emplace(memory.bytes + 16, Shadow::History::Concurrent);
  for (Memory& memory : read_only_) {
    const auto after = std::ranges::lower_bound(writable_, memory.address() + memory.bytes, {}, &Memory::address);
    memory.is_aliased = after != writable_.begin() && after[-1].address() + after[-1].bytes > memory.address();
  }
}

void Machine::copy_parameters() {
  std::vector<int64_t> offsets;
  offsets.reserve(launch_.parameters.size());
  int64_t end = kFirstParameterByte;
  for (const ParameterInfo& parameter : kernel_.info->parameters) {
    offsets.push_back(round_up(end, parameter.alignment));
    end = offsets.back() + parameter.bytes;
  }
  parameter_storage_.resize(end + kParameterAlignment);
  std::byte* begin = parameter_storage_.data();
  begin += -reinterpret_cast<uintptr_t>(begin) % kParameterAlignment;
  parameter_memory_ = {"the parameters", begin, static_cast<size_t>(end)};
  parameters_.resize(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    parameters_[i] = std::memcpy(begin + offsets[i], launch_.parameters[i], kernel_.info->parameters[i].bytes);
  }
}

Location Machine::locate(Thread& thread, Space space, uint64_t address, size_t bytes, size_t alignment,
                         AccessKind kind) {
  Location location;
  if (Memory& shared = thread.block->shared; space == Space::Generic && shared.contains(address, bytes)) {
    location = {&shared, address - shared.address(), bytes};
  } else if (space == Space::Generic || space == Space::Global) {
    location = locate_global(thread, address, bytes, kind);
  } else {
    location = locate_shared(thread, space, static_cast<uint32_t>(address), bytes, kind);
  }
  if ((address & (alignment - 1)) != 0) {
    fault(thread, fmt::format("makes a misaligned access at {}: {} needs a multiple of {} bytes",
                              describe(location, thread), thread.operation->name, alignment));
  }
  return location;
}

Location Machine::locate_global(Thread& thread, uintptr_t address, size_t bytes, AccessKind kind) {
  Memory* memory = find_recent(address, bytes);
  if (!memory) {
    memory = find(writable_, address, bytes);
    if (!memory) memory = find(read_only_, address, bytes);
    if (!memory && parameter_memory_.contains(address, bytes)) memory = &parameter_memory_;
    if (!memory) report_stray(thread, address, bytes, kind);
    if (!memory->is_aliased) {
      std::shift_right(recent_.begin(), recent_.end(), 1);
      recent_[0] = memory;
    }
  }
  const Location location{memory, address - memory->address(), bytes};
  if (kind != AccessKind::Read && !memory->shadow) {
    fault(thread,
          fmt::format("{} {} bytes at {}, which is read-only", verb_of(kind), bytes, describe(location, thread)));
  }
  return location;
}

Location Machine::locate_shared(Thread& thread, Space space, uint32_t address, size_t bytes, AccessKind kind) {
  const size_t rank = address >> kRankShift;
  const int64_t offset = int64_t{address % (1U << kRankShift)} - kSharedBase;
  if (rank >= blocks.size() || (space == Space::Shared && &blocks[rank] != thread.block)) {
    fault(thread, fmt::format("{} {} bytes at {:#x}, which is not an address in the shared memory of its {}",
                              verb_of(kind), bytes, address, space == Space::Shared ? "block" : "cluster"));
  }
  Block& block = blocks[rank];
  if (offset < 0 || offset + bytes > block.shared.bytes) {
    fault(thread, fmt::format("{} {} bytes at byte {} of shared memory, out of range: it has {} bytes", verb_of(kind),
                              bytes, offset, block.shared.bytes));
  }
  if (&block != thread.block && block.live_warps == 0) {
    fault(thread, fmt::format("uses the shared memory of block {}, which may have exited", block.index),
          "let no block exit while its peers can reach it");
  }
  return {&block.shared, static_cast<size_t>(offset), bytes};
}

void Machine::report_stray(const Thread& thread, uintptr_t address, size_t bytes, AccessKind kind) const {
  const auto distance = [&](const Memory& memory) {
    const uintptr_t begin = memory.address();
    return address < begin ? begin - address : address - std::min(address, begin + memory.bytes);
  };
  const Memory* nearest = &thread.block->shared;
  for (const std::vector<Memory>* memories : {&writable_, &read_only_}) {
    for (const Memory& memory : *memories) {
      if (distance(memory) < distance(*nearest)) nearest = &memory;
    }
  }
  if (distance(*nearest) > UINT32_MAX) {
    fault(thread, fmt::format("{} {} bytes at {:#x}, out of range of every region", verb_of(kind), bytes, address));
  }
  fault(thread, fmt::format("{} {} bytes at byte {} of {}, out of range: it has {} bytes", verb_of(kind), bytes,
                            static_cast<int64_t>(address - nearest->address()), nearest->name, nearest->bytes));
}

void Machine::check(Thread& thread, const Location& location, AccessKind kind) {
  if (location.memory->shadow) check(thread, location, access_by(thread, kind));
}

void Machine::check(Thread& thread, const Location& location, const Access& access) {
  Memory& memory = *location.memory;
  if (!memory.shadow) return;
  if (static_cast<Engine>(access.engine) >= Engine::TensorLoad) {
    check_proxy(thread, location, access);
  } else if (memory.block && memory.block != thread.block) {
    std::erase_if(memory.block->visitors, [&](const Access& visit) { return visit.actor == access.actor; });
    memory.block->visitors.push_back(access);
  }
  if (memory.shadow->try_record(location.shadow_offset(), location.bytes, access, thread.view)) return;
  if (const auto earlier = memory.shadow->record(location.shadow_offset(), location.bytes, access, thread.view)) {
    report_race(thread, location, access, *earlier);
  }
}

/// An ordinary write reaches the asynchronous proxy through a fence that its writer executes before it synchronises.
void Machine::check_proxy(Thread& thread, const Location& location, const Access& access) {
  location.memory->shadow->for_each_write(location.shadow_offset(), location.bytes, [&](const Access& write) {
    if (static_cast<Engine>(write.engine) >= Engine::TensorLoad || !thread.view.follows(write.actor, write.epoch))
      return;
    const std::vector<Epoch>& fences = by_task_[write.actor]->proxy_fences;
    const auto fence = std::ranges::upper_bound(fences, write.epoch);
    if (fence != fences.end() && thread.view.follows(write.actor, *fence)) return;
    fault(thread,
          fmt::format("executes {}, which {} {} after {} with no fence.proxy.async", thread.operation->name,
                      verb_of(access.kind), describe(location, thread), describe(write)),
          "each writer needs the fence after its writes and before the barrier", {{"the write", write.place}});
  });
}

RegisterUse& Machine::register_at(Thread& thread, uintptr_t depth) {
  const size_t word = depth / sizeof(uint32_t);
  if (word >= thread.registers.size()) thread.registers.resize(word + 1);
  return thread.registers[word];
}

void Machine::touch_registers(Thread& thread, uintptr_t address, size_t bytes) {
  for (uintptr_t at = address - address % sizeof(uint32_t); at < address + bytes; at += sizeof(uint32_t)) {
    if (!scheduler_.is_on_stack(at)) return;
    RegisterUse& use = register_at(thread, scheduler_.stack_depth(at));
    if (use.group > thread.warp->wgmma_groups.retired) {
      fault(thread, "uses an accumulator that a wgmma in flight still owns",
            "commit it, and wait with wgmma.wait_group", {{"the wgmma", use.place}});
    }
    use.touched = thread.wgmma_fences;
  }
}

}  // namespace tw::sim
