#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "sim/clocks.h"
#include "sim/fibers.h"

namespace tw::sim {

enum class AccessKind : uint8_t { Read, Write, Atomic };

/// Of a write in an earlier round whose details were dropped to save memory.
constexpr uint16_t kUnknownActor = UINT16_MAX;

struct Access {
  Epoch epoch = 0;     // 0 for none
  uint32_t place = 0;  // in the code
  uint16_t actor = 0;
  AccessKind kind = AccessKind::Read;
  uint8_t engine = 0;  // the device's name for the unit that made it
};

/// Remembers, for each byte of some memory, the last write and every read since, and finds two accesses of which
/// neither happens before the other.
class Shadow {
 public:
  /// What became of the accesses of earlier rounds. A round is the tasks that can synchronise with each other.
  enum class History : uint8_t {
    Forgotten,   // each round has a memory of its own
    Concurrent,  // they are unordered with every later access
  };

  Shadow(size_t bytes, History history);

  /// Every epoch from now on is at least `first`, and every earlier one is below it.
  void start_round(Epoch first);

  /// Records an access made on behalf of `observer`, and returns an earlier one that races with it.
  std::optional<Access> record(size_t offset, size_t bytes, const Access& access, const Observer& observer);

  /// `record` for the commonest cases, which are small enough to inline. False means that `record` must be called.
  [[gnu::always_inline]] bool try_record(size_t offset, size_t bytes, Access access, const Observer& observer) {
    Page& page = pages_[offset / kPageBytes];
    if (bytes != size_t{1} << page.cell_shift || (offset & (bytes - 1)) != 0 || page.cells.empty()) return false;
    Cell& cell = page.cells[offset % kPageBytes >> page.cell_shift];
    if (!is_ordered(cell.write.actor, cell.write.epoch, observer)) return false;
    if (access.kind != AccessKind::Write) return join_latest_readers(cell, access);
    if (cell.readers != 0) return false;
    set_write(page, cell, access);
    return true;
  }

  /// Replaces the record of a write that was in flight.
  void land(size_t offset, size_t bytes, const Access& write);

  /// Visits the last writes to these bytes, of this round.
  template <typename Visit>
  void for_each_write(size_t offset, size_t bytes, const Visit& visit) {
    for (const size_t end = offset + bytes; offset < end;) {
      for (const Cell& cell : take_cells(offset, end)) {
        if (cell.write.epoch >= round_start_) visit(cell.write);
      }
    }
  }

 private:
  static constexpr unsigned kPageShift = 12;
  static constexpr size_t kPageBytes = size_t{1} << kPageShift;

  /// The actors of one group that made the same kind of access in the same epoch.
  struct Readers {
    Access access;  // with the group's first actor
    uint32_t members = 0;
    uint32_t next = 0;
    bool group_has_more = false;
  };
  struct Cell {
    Access write;
    uint32_t readers = 0;  // the head of a list in `readers_`; 0 ends a list
  };
  /// A cell covers as many bytes as the narrowest access to its page did.
  struct Page {
    std::vector<Cell> cells;
    unsigned cell_shift = 0;
    unsigned unwritten_cells = 0;
  };
  struct Cells {
    Cell* first;
    Cell* last;
    [[nodiscard]] Cell* begin() const { return first; }
    [[nodiscard]] Cell* end() const { return last; }
  };

  /// The cells from `offset` to `end` or to the end of its page, to which it advances `offset`.
  Cells take_cells(size_t& offset, size_t end);
  void refine(Page& page, unsigned cell_shift);
  uint32_t copy_list(uint32_t head);
  uint32_t allocate(const Readers& readers);
  void unlink(uint32_t& link);

  [[gnu::always_inline]] void set_write(Page& page, Cell& cell, Access write) {
    if (cell.write.epoch == 0 && --page.unwritten_cells == 0) full_pages_.push_back(&page - pages_.data());
    cell.write = write;
  }

  [[gnu::always_inline]] bool join_latest_readers(const Cell& cell, Access access) {
    Readers& latest = readers_[cell.readers];
    const unsigned member = access.actor - latest.access.actor;
    const bool fits = latest.access.epoch == access.epoch && member < kGroupTasks &&
                      latest.access.kind == access.kind && !latest.group_has_more;
    if (fits) latest.members |= 1U << member;
    return fits;
  }

  [[nodiscard, gnu::always_inline]] bool is_ordered(Actor actor, Epoch epoch, const Observer& observer) const {
    if (epoch < round_start_) return epoch == 0 || history_ == History::Forgotten;
    return observer.follows(actor, epoch);
  }
  [[nodiscard]] std::optional<Access> find_unordered(const Readers& readers, const Observer& observer) const;
  std::optional<Access> add_reader(Cell& cell, const Access& access, const Observer& observer);

  History history_;
  Epoch round_start_ = 1;
  std::vector<Page> pages_;
  std::vector<size_t> full_pages_;  // whose last unwritten cell was written in this round
  std::vector<Readers> readers_;
  uint32_t free_readers_ = 0;
};

}  // namespace tw::sim
