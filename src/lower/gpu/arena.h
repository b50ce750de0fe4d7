#pragma once

#include <map>
#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// Hands out stretches of one memory, each at the lowest place that is free.
class ByteArena {
 public:
  explicit ByteArena(int64_t alignment) : alignment_(alignment) {}

  /// Where `acquire` would end a stretch of this size.
  [[nodiscard]] int64_t end_of(int64_t bytes) const { return find(bytes) + rounded(bytes); }
  int64_t acquire(int64_t bytes);
  void release(int64_t offset) { taken_.erase(offset); }
  [[nodiscard]] int64_t peak_bytes() const { return peak_bytes_; }

 private:
  [[nodiscard]] int64_t rounded(int64_t bytes) const;
  [[nodiscard]] int64_t find(int64_t bytes) const;

  int64_t alignment_;
  std::map<int64_t, int64_t> taken_;  // from each start to its end
  int64_t peak_bytes_ = 0;
};

/// The locals of a block that one stage of it uses first, and those that it uses last.
struct StageLocals {
  std::vector<Buffer> starting;
  std::vector<Buffer> ending;
};

/// `stages` has the number of the stage of each statement, counting up from 0.
std::vector<StageLocals> find_stage_locals(const TileBlock& block, const std::vector<size_t>& stages);

}  // namespace tw
