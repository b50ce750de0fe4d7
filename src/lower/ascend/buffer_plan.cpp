#include "lower/ascend/buffer_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "expr/simplify.h"
#include "lower/ascend/core_builder.h"
#include "support/integer.h"

namespace tw::ascend {
namespace {

constexpr std::array<const char*, kCoreMemories> kQualifiers = {"__ubuf__", "__cbuf__", "__ca__", "__cb__", "__cc__"};
constexpr std::array<int64_t, kCoreMemories> kAlignments = {32, 32, 512, 512, 1024};

constexpr unsigned bit_of(Pipe pipe) { return 1U << static_cast<unsigned>(pipe); }

/// Pieces are numbered in the order in which they stand.
struct Life {
  unsigned pipes = 0;
  size_t first = 0;
  size_t last = 0;
  std::vector<Piece*> first_loops;
  std::vector<Piece*> last_loops;
  size_t shared_loops = 0;  // around all its uses
};

class Lives {
 public:
  Lives(std::vector<Piece>& pieces, size_t count) : of(count) {
    walk(pieces);
    // What a loop takes from outside, or leaves there, lives through all its turns.
    for (Life& life : of) {
      const size_t depth = life.shared_loops;
      if (life.first_loops.size() > depth) life.first = spans_.at(life.first_loops[depth]).first;
      if (life.last_loops.size() > depth) life.last = spans_.at(life.last_loops[depth]).second;
    }
  }

  std::vector<Life> of;

 private:
  void walk(std::vector<Piece>& pieces) {
    for (Piece& piece : pieces) {
      const size_t number = ++count_;
      for (const Touch& touch : piece.touches) {
        Life& life = of[touch.storage];
        if (life.pipes == 0) life = {.first = number, .first_loops = loops_, .shared_loops = loops_.size()};
        life.pipes |= bit_of(touch.pipe);
        life.last = number;
        life.last_loops = loops_;
        const auto shared = static_cast<size_t>(std::ranges::mismatch(loops_, life.first_loops).in1 - loops_.begin());
        life.shared_loops = std::min(life.shared_loops, shared);
      }
      if (!piece.is_loop()) continue;
      loops_.push_back(&piece);
      walk(piece.body);
      loops_.pop_back();
      spans_[&piece] = {number, count_};
    }
  }

  size_t count_ = 0;
  std::vector<Piece*> loops_;
  std::map<const Piece*, std::pair<size_t, size_t>> spans_;
};

}  // namespace

BufferPlan::BufferPlan(std::vector<Piece>& pieces, const std::vector<Storage>& storages, const AscendDescription& chip,
                       bool doubles_buffers)
    : storages_(storages), slot_of_(storages.size()) {
  const std::vector<Life> lives = Lives(pieces, storages.size()).of;
  std::vector<size_t> order(storages.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t storage) { return lives[storage].first; });
  std::multimap<int64_t, size_t> shared;  // slots by their size
  for (const size_t number : order) {
    const Life& life = lives[number];
    const Storage& storage = storages[number];
    if (life.pipes == 0) continue;
    const bool may_share = life.pipes == bit_of(Pipe::V);
    const auto is_free = [&](const auto& entry) {
      return lives[slots_[entry.second].storages.back()].last < life.first;
    };
    const auto vacant = std::find_if(shared.lower_bound(storage.bytes), shared.upper_bound(2 * storage.bytes), is_free);
    if (may_share && vacant != shared.upper_bound(2 * storage.bytes)) {
      slots_[slot_of_[number] = vacant->second].storages.push_back(number);
      continue;
    }
    if (may_share) shared.emplace(storage.bytes, slots_.size());
    slot_of_[number] = slots_.size();
    Slot& slot =
        slots_.emplace_back(Slot{.storages = {number}, .bytes = storage.bytes, .is_global = storage.is_global});
    Piece* const loop = life.shared_loops == 0 ? nullptr : life.first_loops[life.shared_loops - 1];
    const bool is_handed_over = std::popcount(life.pipes) > 1 && life.pipes != (bit_of(Pipe::S) | bit_of(Pipe::V));
    if (!doubles_buffers || !is_handed_over || !storage.may_double || storage.is_global || loop == nullptr) continue;
    if (!loop->side) loop->side = make_var(loop->index->name + "_side", ScalarType::I64, {0, 1});
    slot.loop = loop;
  }
  place(chip);
}

void BufferPlan::place(const AscendDescription& chip) {
  for (Slot& slot : slots_) {
    if (slot.is_global) continue;
    const auto memory = static_cast<size_t>(storages_[slot.storages.front()].memory);
    slot.bytes = round_up(slot.bytes, kAlignments.at(memory));
    slot.address = used_bytes_.at(memory);
    used_bytes_.at(memory) += slot.bytes * (slot.loop != nullptr ? 2 : 1);
  }
  for (size_t memory = 0; memory < kCoreMemories; ++memory) {
    if (used_bytes_.at(memory) <= chip.memory_bytes.at(memory)) continue;
    fail(Code::Resources, fmt::format("it needs {} bytes of {}, and a core has {}", used_bytes_.at(memory),
                                      name_of(static_cast<CoreMemory>(memory)), chip.memory_bytes.at(memory)));
  }
}

LaneBlock BufferPlan::declarations(const Piece* loop) const {
  LaneBlock block;
  int unnamed = 0;
  for (const Slot& slot : slots_) {
    if (slot.is_global) continue;
    const Storage& first = storages_[slot.storages.front()];
    const bool has_name = slot.storages.size() == 1 && !first.name.empty();
    const std::string name = has_name ? first.name : fmt::format("work{}", ++unnamed);
    if (slot.loop != loop) continue;
    const Expr address =
        loop != nullptr ? simplify(loop->side * slot.bytes + slot.address) : index_constant(slot.address);
    std::map<ScalarType, std::vector<Operand>> by_type;
    for (const size_t storage : slot.storages) {
      for (const Buffer& view : storages_[storage].views) by_type[view->type].push_back(from(view));
    }
    for (auto& [type, places] : by_type) {
      const bool is_plain = type == first.views.front()->type;
      const Buffer named =
          make_buffer({.name = is_plain ? name : fmt::format("{}_{}", name, name_of(type)), .type = type});
      places.insert(places.begin(), {address, from(named)});
      block.push_back(instruction(kDeclarePointer, places, kQualifiers.at(static_cast<size_t>(first.memory))));
    }
  }
  return block;
}

}  // namespace tw::ascend
