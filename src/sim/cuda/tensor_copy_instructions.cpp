#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/cuda/instructions.h"
#include "sim/cuda/machine.h"
#include "sim/cuda/tensor_map.h"
#include "support/integer.h"

namespace tw::sim {
namespace {

/// TMA moves, swizzles and clips stores in units of this.
constexpr uint32_t kChunkBytes = 16;
constexpr size_t kBoxAlignment = 128;
constexpr size_t kMapAlignment = 64;

using Coordinates = std::array<int64_t, kMostTensorRank>;

/// Where the operands of a copy are among its inputs.
struct CopyForm {
  int rank = 0;
  bool is_im2col = false;
  bool multicasts = false;
  Space shared_space = Space::Shared;
  int map = 0;  // the coordinates follow it
  int shared = 0;
};

EncodedTensorMap read_map(Machine& machine, Thread& thread, uint64_t address) {
  if (machine.scheduler().is_on_stack(address)) {
    machine.fault(thread, "uses a tensor map that is in local memory",
                  "pass it as a const __grid_constant__ parameter");
  }
  EncodedTensorMap map;
  std::memcpy(&map, machine.locate(thread, Space::Global, address, 128, kMapAlignment, AccessKind::Read).data(),
              sizeof map);
  if (map.mark != EncodedTensorMap::kMark) machine.fault(thread, "uses as a tensor map bytes that encode none");
  return map;
}

/// Finds the rows of one box, and checks them as accesses of global memory.
class BoxWalk {
 public:
  BoxWalk(Machine& machine, Thread& thread, const CopyForm& form, AccessKind kind)
      : machine_(machine), thread_(thread), map_(read_map(machine, thread, thread.in[form.map])), kind_(kind) {
    if (map_.rank != form.rank || map_.is_im2col != form.is_im2col) {
      machine.fault(thread, fmt::format("executes {} with {} map of rank {}", thread.operation->name,
                                        map_.is_im2col ? "an im2col" : "a tiled", map_.rank));
    }
    for (int i = 0; i < form.rank; ++i) start_[i] = static_cast<int32_t>(thread.in[form.map + 1 + i]);
    if (start_[0] * map_.element_bytes % kChunkBytes != 0) {
      machine.fault(thread, fmt::format("starts a TMA box at the inner coordinate {}, which is not a multiple of 16 "
                                        "bytes",
                                        start_[0]));
    }
    if (kind == AccessKind::Write && std::ranges::min(start_) < 0) {
      machine.fault(thread, fmt::format("gives a TMA store the negative coordinate {}", std::ranges::min(start_)));
    }
    copy_ = {.row_bytes = uint32_t{map_.box[0]} * map_.element_bytes,
             .swizzle_bytes = map_.swizzle_bytes,
             .place = thread.place};
  }

  BulkCopy tiled() {
    for (Coordinates at = start_;;) {
      add_row(at);
      int dimension = 1;
      for (; dimension < map_.rank && ++at[dimension] == start_[dimension] + map_.box[dimension]; ++dimension) {
        at[dimension] = start_[dimension];
      }
      if (dimension == map_.rank) return std::move(copy_);
    }
  }

  /// The pixels step through the positions between the corners, row by row and image by image. Each is then moved by
  /// `offsets`.
  BulkCopy im2col(const uint64_t* offsets) {
    const int images = map_.rank - 1;
    const auto lowest = [&](int dimension) { return int64_t{map_.windows[dimension - 1].lower_corner}; };
    const auto end = [&](int dimension) { return map_.extents[dimension] + map_.windows[dimension - 1].upper_corner; };
    Coordinates shift{};
    for (int i = 1; i < images; ++i) {
      shift[i] = static_cast<uint16_t>(offsets[i - 1]);
      if (shift[i] >> corner_bits(map_.rank) != 0) {
        machine_.fault(thread_, fmt::format("gives an im2col offset of {}, too large at this rank", shift[i]));
      }
      if (start_[i] < lowest(i) || start_[i] >= end(i)) {
        machine_.fault(thread_, fmt::format("starts an im2col box at {} in dimension {}, outside its corners {} to {}",
                                            start_[i], i, lowest(i), end(i) - 1));
      }
    }
    Coordinates at = start_;
    for (int pixel = 0; pixel < map_.box[1]; ++pixel) {
      Coordinates moved{};
      std::ranges::transform(at, shift, moved.begin(), std::plus());
      add_row(moved);
      int dimension = 1;
      for (; dimension < images && (at[dimension] += map_.windows[dimension - 1].stride) >= end(dimension);
           ++dimension) {
        at[dimension] = lowest(dimension);
      }
      if (dimension == images) ++at[images];
    }
    return std::move(copy_);
  }

  /// The parts of the rows that are inside the tensor.
  std::vector<Location> global;

 private:
  void add_row(const Coordinates& at) {
    const int64_t first_byte = at[0] * map_.element_bytes;
    int64_t tensor_bytes = map_.extents[0] * map_.element_bytes;
    if (kind_ == AccessKind::Write) tensor_bytes = round_up(tensor_bytes, kChunkBytes);
    const int64_t begin = std::max<int64_t>(-first_byte, 0);
    const int64_t end = std::min<int64_t>(tensor_bytes - first_byte, copy_.row_bytes);
    bool is_inside = begin < end;
    uint64_t address = reinterpret_cast<uintptr_t>(map_.base) + first_byte + begin;
    for (int i = 1; i < map_.rank; ++i) {
      is_inside = is_inside && at[i] >= 0 && at[i] < map_.extents[i];
      address += static_cast<uint64_t>(at[i]) * map_.byte_strides[i - 1];
    }
    copy_.rows.emplace_back();
    if (!is_inside) return;
    global.push_back(machine_.locate(thread_, Space::Global, address, end - begin, 1, kind_));
    copy_.rows.back() = {global.back().data(), static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
  }

  Machine& machine_;
  Thread& thread_;
  EncodedTensorMap map_;
  AccessKind kind_;
  Coordinates start_{};
  BulkCopy copy_;
};

/// Calls `visit(shared, global, bytes)` for each chunk, with the number of its bytes that are inside the tensor.
template <typename Visit>
void for_each_chunk(const BulkCopy& copy, const Visit& visit) {
  auto address = static_cast<uint32_t>(kSharedBase + copy.shared.offset);
  for (const BulkCopy::Row& row : copy.rows) {
    for (uint32_t at = 0; at < copy.row_bytes; at += kChunkBytes, address += kChunkBytes) {
      std::byte* shared = copy.shared.memory->begin + (swizzled(address, copy.swizzle_bytes) - kSharedBase);
      const bool is_inside = at >= row.begin && at < row.end;
      visit(shared, is_inside ? row.global + (at - row.begin) : nullptr,
            is_inside ? std::min(row.end - at, kChunkBytes) : 0);
    }
  }
}

Access tma_access(const Thread& thread, AccessKind kind, Engine engine, Actor actor, Epoch epoch) {
  return {epoch, thread.place, static_cast<uint16_t>(actor), kind, static_cast<uint8_t>(engine)};
}

void start_load(Machine& machine, Thread& thread, BulkCopy copy, Space space, uint32_t to, uint32_t barrier_address) {
  Mbarrier& barrier = find_mbarrier_for_tma(machine, thread, space, barrier_address);
  copy.shared = machine.locate(thread, space, to, copy.rows.size() * copy.row_bytes, kBoxAlignment, AccessKind::Write);
  if (copy.shared.memory != barrier.location.memory) {
    machine.fault(thread, "gives TMA an mbarrier in another block than its destination");
  }
  machine.check(thread, copy.shared,
                tma_access(thread, AccessKind::Write, Engine::TensorLoad, thread.view.actor, kInFlight));
  machine.tensor_loads.push_back({std::move(copy), &barrier, &thread});
  // With an odd seed, some loads are as early as they may be.
  if (machine.launch().seed % 2 == 1 && machine.random.below(2) == 0) {
    land_tensor_load(machine, machine.tensor_loads.size() - 1);
  }
}

void execute_load(Machine& machine, Thread& thread, const CopyForm& form) {
  const uint64_t* rest = thread.in + form.map + 1 + form.rank;  // the mbarrier, any offsets, and any mask
  BoxWalk walk(machine, thread, form, AccessKind::Read);
  BulkCopy copy = form.is_im2col ? walk.im2col(rest + 1) : walk.tiled();
  const auto to = static_cast<uint32_t>(thread.in[form.shared]);
  const auto barrier_address = static_cast<uint32_t>(rest[0]);
  const Mbarrier& barrier = find_mbarrier_for_tma(machine, thread, form.shared_space, barrier_address);
  const Access read = tma_access(thread, AccessKind::Read, Engine::TensorLoad, barrier.actor, barrier.epoch);
  for (const Location& row : walk.global) machine.check(thread, row, read);
  if (!form.multicasts) {
    start_load(machine, thread, std::move(copy), form.shared_space, to, barrier_address);
    return;
  }
  for (uint32_t ranks = static_cast<uint16_t>(thread.in[thread.operation->inputs - 1]); ranks != 0;
       ranks &= ranks - 1) {
    const auto in_rank = [&](uint32_t address) {
      return static_cast<uint32_t>(std::countr_zero(ranks)) << kRankShift | address % (1U << kRankShift);
    };
    start_load(machine, thread, copy, form.shared_space, in_rank(to), in_rank(barrier_address));
  }
}

void execute_store(Machine& machine, Thread& thread, const CopyForm& form) {
  BoxWalk walk(machine, thread, form, AccessKind::Write);
  BulkCopy copy = walk.tiled();
  copy.group = thread.store_groups.open;
  copy.shared = machine.locate(thread, Space::Shared, thread.in[form.shared], copy.rows.size() * copy.row_bytes,
                               kBoxAlignment, AccessKind::Read);
  if (thread.store_reader == 0) {
    thread.store_reader = machine.new_actor();
    machine.new_actor();
  }
  const Actor reader = thread.store_reader;
  machine.check(thread, copy.shared, tma_access(thread, AccessKind::Read, Engine::TensorStore, reader, copy.group));
  const Access write = tma_access(thread, AccessKind::Write, Engine::TensorStore, reader + 1, copy.group);
  for (const Location& row : walk.global) machine.check(thread, row, write);
  thread.stores.push_back(std::move(copy));
}

Operation decode_tensor_copy(Instruction& instruction) {
  instruction.needs(90);
  CopyForm form{.rank = 1 + instruction.require_any({"1d", "2d", "3d", "4d", "5d"})};
  const Space to = instruction.take_space();
  const Space from = instruction.take_space();
  if (to == Space::Global && from == Space::Shared) {
    instruction.take("tile");
    instruction.require({"bulk_group"});
    instruction.address(Space::Global, form.rank);
    instruction.address(Space::Shared);
    form.shared = 1 + form.rank;
    return {.execute = [=](Machine& machine, Thread& thread) { execute_store(machine, thread, form); }};
  }
  if (from != Space::Global || to == Space::Global) instruction.refuse("copies between global and shared memory");
  instruction.require({"mbarrier::complete_tx::bytes"});
  form.is_im2col = instruction.take_any({"tile", "im2col"}) == 1;
  if (form.is_im2col && form.rank < 3) instruction.refuse("needs a rank of 3 to 5");
  form.multicasts = to == Space::SharedCluster && instruction.take("multicast::cluster");
  form.shared_space = to;
  form.map = 1;
  instruction.address(to);
  instruction.address(Space::Global, form.rank);
  instruction.address(to);
  if (form.is_im2col) instruction.inputs(form.rank - 2, 16);
  if (form.multicasts) instruction.input(16);
  return {.execute = [=](Machine& machine, Thread& thread) { execute_load(machine, thread, form); }};
}

Operation decode_commit_stores(Instruction& instruction) {
  instruction.needs(90);
  return {.execute = [](Machine& machine, Thread& thread) { machine.advance(thread.store_groups.open); }};
}

/// With `.read` the thread learns only that the source is free again.
Operation decode_await_stores(Instruction& instruction) {
  instruction.needs(90);
  const bool only_reads = instruction.take("read");
  instruction.constant();
  return {.execute = [=](Machine&, Thread& thread) {
    CommitQueue awaited{thread.store_groups.open, 0};
    if (thread.store_reader == 0 || !awaited.retire(thread.in[0])) return;
    std::erase_if(thread.stores, [&](const BulkCopy& copy) {
      if (copy.group > awaited.retired) return false;
      for_each_chunk(copy, [](const std::byte* shared, std::byte* global, uint32_t bytes) {
        if (bytes > 0) std::memcpy(global, shared, kChunkBytes);
      });
      return true;
    });
    Meeting learnt;
    learnt.add(thread.view.known);
    learnt.add(thread.store_reader, awaited.retired);
    if (!only_reads) learnt.add(thread.store_reader + 1, awaited.retired);
    thread.view.known = learnt.snapshot();
  }};
}

Operation decode_prefetch_map(Instruction& instruction) {
  instruction.needs(90);
  instruction.address(Space::Generic);
  return {.execute = [](Machine& machine, Thread& thread) { read_map(machine, thread, thread.in[0]); }};
}

}  // namespace

void land_tensor_load(Machine& machine, size_t position) {
  std::swap(machine.tensor_loads[position], machine.tensor_loads.back());
  const TensorLoad load = std::move(machine.tensor_loads.back());
  machine.tensor_loads.pop_back();
  for_each_chunk(load.copy, [](std::byte* shared, const std::byte* global, uint32_t bytes) {
    std::memset(shared, 0, kChunkBytes);
    if (bytes > 0) std::memcpy(shared, global, bytes);
  });
  const Location& to = load.copy.shared;
  to.memory->shadow->land(to.shadow_offset(), to.bytes,
                          {load.barrier->epoch, load.copy.place, static_cast<uint16_t>(load.barrier->actor),
                           AccessKind::Write, static_cast<uint8_t>(Engine::TensorLoad)});
  complete_bytes(machine, *load.barrier, static_cast<int64_t>(to.bytes));
}

std::vector<Decoder> tensor_copy_decoders() {
  return {{"cp.async.bulk.tensor", decode_tensor_copy},
          {"cp.async.bulk.commit_group", decode_commit_stores},
          {"cp.async.bulk.wait_group", decode_await_stores},
          {"prefetch.tensormap", decode_prefetch_map}};
}

}  // namespace tw::sim
