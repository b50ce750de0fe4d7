#include "sim/shadow.h"

#include <algorithm>
#include <bit>

namespace tw::sim {
namespace {

/// Up to this size a race is always reported with the details of both accesses.
constexpr size_t kMostDetailedPages = 256;
constexpr size_t kWidestCellBytes = 16;

}  // namespace

Shadow::Shadow(size_t bytes, History history) : history_(history), pages_(bytes / kPageBytes + 1), readers_(1) {}

/// Any access to a page that earlier rounds wrote all over is a race, so one cell is enough for it.
void Shadow::start_round(Epoch first) {
  if (history_ == History::Concurrent && pages_.size() > kMostDetailedPages) {
    for (const size_t full : full_pages_) {
      Page& page = pages_[full];
      for (Cell& cell : page.cells) {
        while (cell.readers != 0) unlink(cell.readers);
      }
      const Access write{.epoch = round_start_, .actor = kUnknownActor, .kind = AccessKind::Write};
      page = {.cells = {Cell{.write = write}}, .cell_shift = kPageShift};
    }
  }
  full_pages_.clear();
  round_start_ = first;
}

Shadow::Cells Shadow::take_cells(size_t& offset, size_t end) {
  Page& page = pages_[offset / kPageBytes];
  const size_t first = offset % kPageBytes;
  const size_t last = std::min(first + (end - offset), kPageBytes);
  const auto shift = static_cast<unsigned>(std::countr_zero(first | last | kWidestCellBytes));
  if (page.cells.empty() || shift < page.cell_shift) refine(page, shift);
  offset += last - first;
  return {page.cells.data() + (first >> page.cell_shift), page.cells.data() + (last >> page.cell_shift)};
}

void Shadow::refine(Page& page, unsigned cell_shift) {
  std::vector<Cell> cells(kPageBytes >> cell_shift);
  auto unwritten = static_cast<unsigned>(cells.size());
  if (!page.cells.empty()) {
    const size_t parts = size_t{1} << (page.cell_shift - cell_shift);
    unwritten = page.unwritten_cells << (page.cell_shift - cell_shift);
    for (size_t i = 0; i < cells.size(); ++i) {
      cells[i] = page.cells[i / parts];
      if (i % parts != 0) cells[i].readers = copy_list(cells[i].readers);
    }
  }
  page = {std::move(cells), cell_shift, unwritten};
}

uint32_t Shadow::copy_list(uint32_t head) {
  uint32_t copy = 0;
  for (; head != 0; head = readers_[head].next) {
    Readers readers = readers_[head];
    readers.next = copy;
    readers.group_has_more = true;
    copy = allocate(readers);
  }
  return copy;
}

uint32_t Shadow::allocate(const Readers& readers) {
  if (free_readers_ == 0) {
    readers_.push_back(readers);
    return static_cast<uint32_t>(readers_.size() - 1);
  }
  const uint32_t index = free_readers_;
  free_readers_ = readers_[index].next;
  readers_[index] = readers;
  return index;
}

void Shadow::unlink(uint32_t& link) {
  const uint32_t index = link;
  link = readers_[index].next;
  readers_[index].next = free_readers_;
  free_readers_ = index;
}

std::optional<Access> Shadow::find_unordered(const Readers& readers, const Observer& observer) const {
  for (uint32_t members = readers.members; members != 0; members &= members - 1) {
    const auto actor = static_cast<uint16_t>(readers.access.actor + std::countr_zero(members));
    if (is_ordered(actor, readers.access.epoch, observer)) continue;
    Access found = readers.access;
    found.actor = actor;
    return found;
  }
  return std::nullopt;
}

/// Keeps one entry for each actor and kind. Of earlier rounds one entry of a kind is enough, as any of them races.
std::optional<Access> Shadow::add_reader(Cell& cell, const Access& access, const Observer& observer) {
  Readers added{.access = access, .members = 1U << (access.actor % kGroupTasks)};
  added.access.actor -= access.actor % kGroupTasks;
  unsigned old_kinds = history_ == History::Forgotten ? ~0U : 0U;
  for (uint32_t* link = &cell.readers; *link != 0;) {
    Readers& other = readers_[*link];
    if (other.access.kind != access.kind) {
      if (const std::optional<Access> race = find_unordered(other, observer)) return race;
    }
    if (other.access.epoch < round_start_) {
      const unsigned kind = 1U << static_cast<unsigned>(other.access.kind);
      if ((old_kinds & kind) != 0) other.members = 0;
      old_kinds |= kind;
    } else if (other.access.actor == added.access.actor && other.access.kind == access.kind) {
      if (other.access.epoch == access.epoch) added.members |= other.members;
      other.members &= ~added.members;
      added.group_has_more |= other.members != 0;
    }
    if (other.members == 0) {
      unlink(*link);
    } else {
      link = &other.next;
    }
  }
  added.next = cell.readers;
  cell.readers = allocate(added);
  return std::nullopt;
}

std::optional<Access> Shadow::record(size_t offset, size_t bytes, const Access& access, const Observer& observer) {
  for (const size_t end = offset + bytes; offset < end;) {
    Page& page = pages_[offset / kPageBytes];
    for (Cell& cell : take_cells(offset, end)) {
      if (!is_ordered(cell.write.actor, cell.write.epoch, observer)) return cell.write;
      if (access.kind == AccessKind::Write) {
        for (; cell.readers != 0; unlink(cell.readers)) {
          if (const std::optional<Access> race = find_unordered(readers_[cell.readers], observer)) return race;
        }
        set_write(page, cell, access);
      } else if (!join_latest_readers(cell, access)) {
        if (const std::optional<Access> race = add_reader(cell, access, observer)) return race;
      }
    }
  }
  return std::nullopt;
}

void Shadow::land(size_t offset, size_t bytes, const Access& write) {
  for (const size_t end = offset + bytes; offset < end;) {
    for (Cell& cell : take_cells(offset, end)) cell.write = write;
  }
}

}  // namespace tw::sim
