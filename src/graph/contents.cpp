#include "graph/contents.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "graph/host_arrays.h"
#include "runtime/memory.h"
#include "support/integer.h"

namespace tw::graph {
namespace {

std::string purpose_of(const PlannedBlock& block, const Plan& plan) {
  const size_t largest = block.buffers.front();
  const auto first = std::ranges::find_if(plan.tasks, [&](const PlannedTask& task) {
    return std::ranges::any_of(task.uses, [&](const Use& use) { return use.buffer == largest; });
  });
  const std::string buffer = fmt::format("the buffer '{}'", plan.buffers[largest].name);
  return first == plan.tasks.end() ? buffer : fmt::format("{} of task '{}'", buffer, first->typed.name);
}

}  // namespace

void require_room(const Plan& plan) {
  std::vector<int64_t> totals(plan.spaces.size());
  const PlannedBlock* largest_on_host = nullptr;
  for (const PlannedBlock& block : plan.blocks) {
    const Place& place = plan.spaces[block.space];
    const size_t space = place.kind == Place::Kind::Simulator ? kHost : block.space;
    if (space == kHost && largest_on_host == nullptr) largest_on_host = &block;
    totals[space] = saturating_add(totals[space], block.bytes);
    if (totals[space] <= place.bytes) continue;
    fail(Code::Resources,
         fmt::format("{} has {} of memory, and with {} the graph needs {}", place.name, describe_bytes(place.bytes),
                     purpose_of(block, plan), describe_bytes(totals[space])),
         {}, "use smaller sizes, or move some tasks to another device");
  }
  if (largest_on_host == nullptr) return;
  int64_t scratch_bytes = 0;
  for (const PlannedTask& task : plan.tasks) scratch_bytes = std::max(scratch_bytes, task.code->scratch_bytes());
  require_memory(saturating_add(totals[kHost], scratch_bytes),
                 fmt::format("{} and the rest of the graph", purpose_of(*largest_on_host, plan)));
}

Contents::Contents(const Plan& plan, tilewright::Transfers& transfers)
    : plan_(plan), transfers_(transfers), arrays_(plan.buffers.size()) {
  require_room(plan);
  for (size_t number = 0; number < plan.spaces.size(); ++number) {
    std::vector<const Specialization*> codes;
    for (const PlannedTask& task : plan.tasks) {
      if (task.space == number) codes.push_back(task.code.get());
    }
    spaces_.emplace_back(open_space(plan.spaces[number]))->reserve(codes);
  }
  allocate();
}

void Contents::allocate() {
  std::vector<std::byte*> blocks;
  blocks.reserve(plan_.blocks.size());
  for (const PlannedBlock& block : plan_.blocks) {
    blocks.push_back(space(block.space).allocate(block.bytes, purpose_of(block, plan_)));
  }
  for (const PlannedBuffer& buffer : plan_.buffers) {
    Cell cell{.host_owner = cells_.size()};
    for (const std::optional<size_t>& block : buffer.blocks) cell.memory.push_back(block ? blocks[*block] : nullptr);
    cells_.push_back(std::move(cell));
  }
}

void Contents::wait_for_devices() const {
  for (const std::unique_ptr<Space>& space : spaces_) space->wait();
}

void Contents::transfer(size_t buffer, Direction direction, size_t device, std::byte* host) {
  const int64_t bytes = plan_.buffers[buffer].type.bytes();
  if (direction == Direction::Upload) {
    timed(timeline_, {Activity::Kind::Upload, buffer, device},
          [&] { space(device).upload(address(buffer, device), host, bytes); });
    ++transfers_.uploads;
    transfers_.uploaded_bytes += bytes;
  } else {
    timed(timeline_, {Activity::Kind::Download, buffer, device},
          [&] { space(device).download(host, address(buffer, device), bytes); });
    ++transfers_.downloads;
    transfers_.downloaded_bytes += bytes;
  }
}

void Contents::begin_run(const Description& description, Timeline* timeline) {
  timeline_ = timeline;
  discard_results();
  for (size_t number = 0; number < cells_.size(); ++number) {
    if (plan_.buffers[number].has_array()) take_array(number, description.arrays.at(plan_.buffers[number].name));
  }
}

void Contents::discard_results() {
  for (size_t number = 0; number < cells_.size(); ++number) {
    if (!plan_.buffers[number].has_array()) cells_[number].current = 0;
  }
}

void Contents::take_array(size_t buffer, const std::shared_ptr<const HostArray>& array) {
  const PlannedBuffer& planned = plan_.buffers[buffer];
  Cell& cell = cells_[buffer];
  if (planned.role != Role::Bound && arrays_[buffer] == array && cell.current != 0) return;
  arrays_[buffer] = array;
  if (planned.is_in_place) {
    cell.memory[kHost] = array->data;
    cell.current = only(kHost);
  } else if (planned.is_overwritten) {
    cell.current = 0;
  } else if (!is_current(buffer, kHost)) {
    timed(timeline_, {Activity::Kind::Copy, buffer}, [&] { gather(array->view(), cell.memory[kHost]); });
    cell.current = only(kHost);
  } else {
    timed(timeline_, {Activity::Kind::Compare, buffer}, [&] {
      if (refresh(array->view(), cell.memory[kHost])) cell.current = only(kHost);
    });
  }
}

/// After swaps, an array that is used in place may be the memory of another name.
void Contents::return_to_array(size_t buffer) {
  if (cells_[buffer].host_owner == buffer) return;
  const auto holder = static_cast<size_t>(std::ranges::find(cells_, buffer, &Cell::host_owner) - cells_.begin());
  std::byte*& own = cells_[buffer].memory[kHost];
  std::byte*& array = cells_[holder].memory[kHost];
  const int64_t bytes = plan_.buffers[buffer].type.bytes();
  const bool has_own = is_current(buffer, kHost);
  const bool has_other = is_current(holder, kHost) && plan_.buffers[holder].role != Role::Intermediate;
  if (has_own || has_other) {
    timed(timeline_, {Activity::Kind::Copy, buffer}, [&] {
      if (has_own && has_other) {
        std::swap_ranges(own, own + bytes, array);
      } else {
        std::copy_n(has_own ? own : array, bytes, has_own ? array : own);
      }
    });
  }
  std::swap(own, array);
  std::swap(cells_[buffer].host_owner, cells_[holder].host_owner);
}

void Contents::update_array(size_t buffer) {
  if (cells_[buffer].current == 0) return;
  fetch(buffer, kHost);
  if (plan_.buffers[buffer].is_in_place) return;
  timed(timeline_, {Activity::Kind::Copy, buffer}, [&] { scatter(address(buffer, kHost), arrays_[buffer]->view()); });
}

void Contents::end_run() {
  for (size_t number = 0; number < cells_.size(); ++number) {
    if (plan_.buffers[number].is_in_place) return_to_array(number);
  }
  // One device's fault must not cost the arrays that are elsewhere.
  std::exception_ptr failure;
  for (size_t number = 0; number < cells_.size(); ++number) {
    if (plan_.buffers[number].role != Role::Bound || plan_.buffers[number].changer.empty()) continue;
    try {
      update_array(number);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  timeline_ = nullptr;
  if (failure) std::rethrow_exception(failure);
  wait_for_devices();
}

void Contents::save(size_t buffer, const Description& description) {
  const auto now = description.arrays.find(plan_.buffers[buffer].name);
  if (now != description.arrays.end() && now->second == arrays_[buffer] && cells_[buffer].current != 0) {
    fetch(buffer, kHost);
  }
}

bool Contents::read_result(size_t buffer, std::byte* to) {
  const SpaceSet current = cells_[buffer].current;
  if (is_current(buffer, kHost)) {
    std::copy_n(address(buffer, kHost), plan_.buffers[buffer].type.bytes(), to);
  } else if (current != 0) {
    transfer(buffer, Direction::Download, static_cast<size_t>(std::countr_zero(current)), to);
  }
  return current != 0;
}

}  // namespace tw::graph
