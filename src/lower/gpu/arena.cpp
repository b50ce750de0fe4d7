#include "lower/gpu/arena.h"

#include <algorithm>
#include <unordered_map>

#include "support/integer.h"

namespace tw {
namespace {

/// Sizes stop growing here: no device has this much, and the runtime says so.
constexpr int64_t kMostBytes = int64_t{1} << 60;

}  // namespace

int64_t ByteArena::rounded(int64_t bytes) const {
  return round_up(std::clamp<int64_t>(bytes, 1, kMostBytes), alignment_);
}

int64_t ByteArena::find(int64_t bytes) const {
  int64_t offset = 0;
  for (const auto& [start, end] : taken_) {
    if (start - offset >= rounded(bytes)) break;
    offset = std::min(end, kMostBytes);
  }
  return offset;
}

int64_t ByteArena::acquire(int64_t bytes) {
  const int64_t offset = find(bytes);
  taken_[offset] = offset + rounded(bytes);
  peak_bytes_ = std::max(peak_bytes_, offset + rounded(bytes));
  return offset;
}

std::vector<StageLocals> find_stage_locals(const TileBlock& block, const std::vector<size_t>& stages) {
  std::vector<StageLocals> found(stages.empty() ? 0 : stages.back() + 1);
  if (block.locals.empty()) return found;
  std::unordered_map<Buffer, std::pair<size_t, size_t>> spans;
  for (size_t position = 0; position < stages.size(); ++position) {
    const size_t stage = stages[position];
    for (const Expr& access : accesses_of(block.statements[position])) {
      spans.try_emplace(access->buffer, stage, stage).first->second.second = stage;
    }
  }
  for (const Buffer& local : block.locals) {
    const auto span = spans.find(local);
    if (span == spans.end()) continue;
    found[span->second.first].starting.push_back(local);
    found[span->second.second].ending.push_back(local);
  }
  return found;
}

}  // namespace tw
