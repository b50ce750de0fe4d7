#include "runtime/opencl/staged_call.h"

#include "runtime/opencl/device_state.h"

namespace tw::opencl {

StagedCall::StagedCall(const LoadedPlan& plan, std::span<const Transfer> transfers, std::span<std::byte* const> host,
                       bool has_results)
    : plan_(plan), transfers_(transfers), host_(host), memories_(transfers.size()) {
  constexpr std::string_view kPurpose = "arguments and results";
  const Device& device = plan.device();
  arguments_.reserve(transfers.size());
  for (size_t position = 0; position < transfers.size(); ++position) {
    const auto [bytes, by_value, read, written] = transfers[position];
    std::optional<Memory>& place = memories_[position];
    if (by_value) {
      arguments_.push_back(host[position]);
    } else if (has_results && Memory::is_usable_in_place(device, host[position], bytes)) {
      arguments_.push_back(place.emplace(device, host[position], bytes, written, kPurpose).handle());
    } else {
      const Memory& copy = place.emplace(device, bytes, kPurpose);
      if (read) copy.upload(host[position], bytes);
      arguments_.push_back(copy.handle());
    }
  }
}

std::optional<IndexFailure> StagedCall::run() const {
  const Driver& api = driver();
  try {
    if (const std::optional<IndexFailure> failure = plan_.enqueue(arguments_)) return failure;
    for (size_t position = 0; position < transfers_.size(); ++position) {
      // For memory that is used in place this copies nothing, but is what makes the results visible.
      const std::optional<Memory>& memory = memories_[position];
      if (memory && transfers_[position].written) memory->download(host_[position], transfers_[position].bytes);
    }
  } catch (...) {
    // Launches that did start may be using the caller's memory.
    api.finish(plan_.device().queue);
    throw;
  }
  wait_for(plan_.device());
  return std::nullopt;
}

double StagedCall::time() const {
  for (size_t position = 0; position < transfers_.size(); ++position) {
    const std::optional<Memory>& memory = memories_[position];
    if (memory && transfers_[position].read && transfers_[position].written)
      memory->upload(host_[position], transfers_[position].bytes);
  }
  double seconds = 0;
  static_cast<void>(plan_.enqueue(arguments_, &seconds));
  return seconds;
}

}  // namespace tw::opencl
