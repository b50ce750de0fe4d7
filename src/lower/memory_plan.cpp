#include "lower/memory_plan.h"

#include <algorithm>
#include <map>

#include "expr/buffer_bytes.h"
#include "expr/open_size.h"
#include "support/integer.h"
#include "target/target.h"

namespace tw {
namespace {

/// Sizes stop growing here: no machine has this much, and the runtime says so.
constexpr int64_t kMostBytes = int64_t{1} << 61;

/// A buffer with an open shape only holds a slot here, and gets its memory from lower/open_entry.h.
int64_t bytes_in(const Buffer& buffer) {
  return has_open_shape(buffer) ? 2 * kCacheLineBytes : std::min(bytes_of(buffer), kMostBytes);
}

/// Buffers share memory only by taking turns in one whole slot, so that an offset tells which of them may overlap.
class Arena {
 public:
  size_t acquire(int64_t bytes) {
    if (free_.empty()) {
      slot_bytes_.push_back(bytes);
      return slot_bytes_.size() - 1;
    }
    auto best = free_.lower_bound(bytes);
    if (best == free_.end()) --best;
    const size_t slot = best->second;
    free_.erase(best);
    slot_bytes_[slot] = std::max(slot_bytes_[slot], bytes);
    return slot;
  }

  void release(size_t slot) { free_.emplace(slot_bytes_[slot], slot); }

  /// Where each slot starts, and then where the last one ends.
  [[nodiscard]] std::vector<int64_t> offsets() const {
    std::vector<int64_t> offsets = {0};
    for (const int64_t bytes : slot_bytes_) {
      offsets.push_back(std::min(offsets.back() + round_up(std::max<int64_t>(bytes, 1), kCacheLineBytes), kMostBytes));
    }
    return offsets;
  }

 private:
  std::vector<int64_t> slot_bytes_;
  std::multimap<int64_t, size_t> free_;
};

/// For each statement of a block, the locals that it uses first and those that it uses last.
struct Lifetimes {
  std::vector<std::vector<Buffer>> starting;
  std::vector<std::vector<Buffer>> ending;
};

Lifetimes find_lifetimes(const TileBlock& block) {
  const size_t count = block.statements.size();
  Lifetimes lifetimes{.starting = std::vector<std::vector<Buffer>>(count),
                      .ending = std::vector<std::vector<Buffer>>(count)};
  if (block.locals.empty()) return lifetimes;
  std::unordered_map<Buffer, std::pair<size_t, size_t>> spans;
  for (size_t position = 0; position < count; ++position) {
    for (const Expr& access : accesses_of(block.statements[position])) {
      spans.try_emplace(access->buffer, position, position).first->second.second = position;
    }
  }
  for (const Buffer& local : block.locals) {
    const auto span = spans.find(local);
    if (span == spans.end()) continue;
    lifetimes.starting[span->second.first].push_back(local);
    lifetimes.ending[span->second.second].push_back(local);
  }
  return lifetimes;
}

class Planner {
 public:
  MemoryPlan run(const TileProgram& program) {
    int64_t number = 0;
    for (const Buffer& argument : program.arguments) plan_.placements[argument] = {Memory::Argument, number++};
    place(program.body, Memory::SharedScratch);
    const std::vector<int64_t> shared = shared_.offsets();
    const std::vector<int64_t> own = thread_.offsets();
    for (auto& [buffer, placement] : plan_.placements) {
      if (placement.memory == Memory::SharedScratch)
        placement.position = shared[static_cast<size_t>(placement.position)];
      if (placement.memory == Memory::ThreadScratch) placement.position = own[static_cast<size_t>(placement.position)];
    }
    plan_.shared_bytes = shared.back();
    plan_.thread_bytes = own.back();
    return std::move(plan_);
  }

 private:
  void place(const TileBlock& block, Memory memory) {
    Arena& arena = memory == Memory::SharedScratch ? shared_ : thread_;
    const Lifetimes lifetimes = find_lifetimes(block);
    // Other threads cannot see the stack.
    const bool has_stack = std::ranges::none_of(block.statements, has_parallel_loop);
    for (size_t position = 0; position < block.statements.size(); ++position) {
      for (const Buffer& local : lifetimes.starting[position]) {
        const bool on_stack = has_stack && bytes_in(local) <= kCacheLineBytes;
        plan_.placements[local] = on_stack ? Placement{Memory::Stack, stack_count_++}
                                           : Placement{memory, static_cast<int64_t>(arena.acquire(bytes_in(local)))};
      }
      const TileStatement& statement = block.statements[position];
      const auto* loop = std::get_if<TileLoop>(&statement.node);
      for (const TileBlock* inner : blocks_of(statement)) {
        place(*inner, loop != nullptr && loop->parallel ? Memory::ThreadScratch : memory);
      }
      for (const Buffer& local : lifetimes.ending[position]) {
        const Placement& placement = plan_.placements.at(local);
        if (placement.memory == memory) arena.release(static_cast<size_t>(placement.position));
      }
    }
  }

  MemoryPlan plan_;
  Arena shared_;
  Arena thread_;
  int64_t stack_count_ = 0;
};

}  // namespace

MemoryPlan plan_memory(const TileProgram& program) { return Planner().run(program); }

}  // namespace tw
