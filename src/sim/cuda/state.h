#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/clocks.h"
#include "sim/shadow.h"

// What the simulated chip holds while a cluster of blocks runs.
namespace tw::sim {

struct Block;
struct Operation;
struct Warp;

constexpr int kLanes = 32;
constexpr uint32_t kAllLanes = ~0U;
constexpr int kWarpgroupWarps = 4;
/// What fresh memory and undefined results hold in every byte. It is a NaN in each floating-point type.
constexpr uint64_t kPoison = ~uint64_t{0};

/// A shared address has its block's rank in the cluster from this bit up. Dynamic shared memory starts at
/// `kSharedBase`.
constexpr unsigned kRankShift = 24;
constexpr uint32_t kSharedBase = 1024;

/// Who makes an access. The last three use the asynchronous proxy.
enum class Engine : uint8_t { Thread, AsyncCopy, TensorLoad, TensorStore, Warpgroup };

enum class Space : uint8_t { Generic, Global, Shared, SharedCluster };

/// A region of global memory, or a block's shared memory.
struct Memory {
  std::string name;
  std::byte* begin = nullptr;
  size_t bytes = 0;
  std::optional<Shadow> shadow;  // none where it is read-only
  Block* block = nullptr;        // of shared memory
  bool is_aliased = false;       // it is read-only, but may be written through a region that overlaps it

  [[nodiscard]] uintptr_t address() const { return reinterpret_cast<uintptr_t>(begin); }
  /// The shadow's cells are aligned as the addresses are.
  [[nodiscard]] uintptr_t shadow_origin() const { return address() - address() % 16; }
  [[nodiscard, gnu::always_inline]] bool contains(uintptr_t first, size_t count) const {
    return first - address() < bytes && count <= bytes - (first - address());
  }
};

struct Location {
  Memory* memory = nullptr;
  size_t offset = 0;
  size_t bytes = 0;

  [[nodiscard]] std::byte* data() const { return memory->begin + offset; }
  [[nodiscard]] size_t shadow_offset() const { return memory->address() + offset - memory->shadow_origin(); }
};

/// Asynchronous operations that are committed in groups and waited for in order. Each group has an epoch.
struct CommitQueue {
  Epoch open = 0;     // of the group that is not yet committed
  Epoch retired = 0;  // of the latest that was waited for

  void start(Epoch first) { *this = {first, first - 1}; }
  /// Retires all but the latest `pending` committed groups, and tells whether that was news.
  bool retire(uint64_t pending) {
    if (open - 1 - retired <= pending) return false;
    retired = static_cast<Epoch>(open - 1 - pending);
    return true;
  }
};

/// One `cp.async`.
struct AsyncCopy {
  Location to;
  Location from;  // of no bytes, if it only fills with zeros
  Epoch group = 0;
  uint32_t place = 0;
};

/// A box on its way between global and shared memory.
struct BulkCopy {
  struct Row {
    std::byte* global = nullptr;  // of byte `begin`
    uint32_t begin = 0;           // the part of the row that is inside the tensor
    uint32_t end = 0;
  };
  Location shared;
  uint32_t row_bytes = 0;
  uint32_t swizzle_bytes = 0;
  std::vector<Row> rows;
  Epoch group = 0;  // of a store
  uint32_t place = 0;
};

/// What `wgmma` needs to know of four bytes of a thread's stack, where its registers are.
struct RegisterUse {
  uint32_t touched = 0;  // the number of `wgmma.fence`s before its last ordinary access
  Epoch group = 0;       // of the last `wgmma` that accumulated into it
  uint32_t place = 0;
  int columns = 0;
  float sum = 0;  // while that is in flight, when the register itself holds poison
};

enum class Wait : uint8_t { None, Warp, Barrier, Cluster, Mbarrier, Warpgroup, Registers };

struct Thread {
  Observer view;
  Block* block = nullptr;
  Warp* warp = nullptr;
  int index = 0;  // in its block
  uint32_t lane_bit = 0;

  // The instruction that it is at.
  const Operation* operation = nullptr;
  uint32_t place = 0;
  uint64_t* in = nullptr;
  std::array<uint64_t, 4> out{};
  Wait wait = Wait::None;
  uint32_t awaited = 0;  // by `wait`: a mask of lanes, or the number of a barrier or of an mbarrier

  CommitQueue copy_groups;
  std::vector<AsyncCopy> copies;

  CommitQueue store_groups;
  std::vector<BulkCopy> stores;
  Actor store_reader = 0;  // 0 until its first TMA store; the next actor writes for it

  std::vector<Epoch> proxy_fences;  // the first epoch after each
  Epoch init_fence = 0;             // the last epoch before its latest `fence.mbarrier_init`
  uint32_t wgmma_fences = 0;
  std::vector<RegisterUse> registers;
  std::vector<float*> accumulators;  // in flight
};

struct Warp {
  int id = 0;  // in its cluster
  Block* block = nullptr;
  std::span<Thread> threads;  // fewer than 32 at the end of a block
  uint32_t live = 0;
  uint32_t meeting = 0;  // the lanes that wait for others of this warp

  uint64_t cluster_arrivals = 0;
  uint64_t cluster_waits = 0;
  CommitQueue wgmma_groups;
  int register_budget = 0;  // 0 until `setmaxnreg`
};

struct NamedBarrier {
  Meeting meeting;
  uint32_t expected_threads = 0;  // 0 for all that are alive
  int arrived_warps = 0;
  std::vector<Warp*> waiting;
};

struct Block {
  int64_t index = 0;  // in the grid
  int rank = 0;       // in its cluster
  std::span<Thread> threads;
  std::span<Warp> warps;
  int live_warps = 0;
  Memory shared;
  std::array<NamedBarrier, 16> barriers;
  int free_registers = 0;        // that `setmaxnreg` released, counted for one lane of each warp
  std::vector<Access> visitors;  // the latest access by each thread of another block
};

struct Mbarrier {
  Location location;
  Actor actor = 0;  // makes the writes of the TMA loads that complete on it
  Epoch epoch = 0;
  Access initialization;
  bool is_fenced = false;  // its initialisation was shown to TMA
  int expected_arrivals = 0;
  int pending_arrivals = 0;
  int64_t pending_bytes = 0;
  uint64_t phase = 0;
  Meeting meeting;
  VectorClock completed;
  std::vector<Thread*> waiting;
};

struct TensorLoad {
  BulkCopy copy;
  Mbarrier* barrier = nullptr;
  Thread* issuer = nullptr;
};

struct ClusterBarrier {
  Meeting meeting;
  uint64_t phase = 0;
  VectorClock completed;
};

/// Calls `visit` with each of these threads of a warp.
template <typename Visit>
void for_each_lane(const Warp& warp, uint32_t lanes, const Visit& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(warp.threads[std::countr_zero(lanes)]);
}

inline Thread& first_lane(const Warp& warp, uint32_t lanes) { return warp.threads[std::countr_zero(lanes)]; }

}  // namespace tw::sim
