#pragma once

#include <array>
#include <vector>

#include "lower/ascend/piece.h"

namespace tw::ascend {

/// A stretch of a core's memory, or two if its loop takes them by turns.
struct Slot {
  std::vector<size_t> storages;  // that lie in it, one after another
  int64_t address = 0;
  int64_t bytes = 0;
  const Piece* loop = nullptr;  // whose side says which of the two
  bool is_global = false;
};

/// Gives each buffer its address. Those that pass between a copy and another pipe are doubled, in the innermost loop
/// that holds all their uses. Those of the vector unit alone share memory, which then costs no flag.
class BufferPlan {
 public:
  /// Gives the loops their sides. Fails with `resources`.
  BufferPlan(std::vector<Piece>& pieces, const std::vector<Storage>& storages, const AscendDescription& chip,
             bool doubles_buffers);

  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  [[nodiscard]] size_t slot_of(const Touch& touch) const { return slot_of_[touch.storage]; }
  [[nodiscard]] const std::array<int64_t, kCoreMemories>& used_bytes() const { return used_bytes_; }
  /// The pointers that a loop's side decides, or with no loop the others.
  [[nodiscard]] LaneBlock declarations(const Piece* loop) const;

 private:
  void place(const AscendDescription& chip);

  const std::vector<Storage>& storages_;
  std::vector<Slot> slots_;
  std::vector<size_t> slot_of_;
  std::array<int64_t, kCoreMemories> used_bytes_{};
};

}  // namespace tw::ascend
