#include "runtime/cuda/staged_call.h"

#include <memory>

namespace tw::cuda {
namespace {

constexpr std::string_view kTiming = "time the kernel on the GPU";

auto create_event(const Driver& driver) {
  Event event = nullptr;
  driver.check(driver.create_event(&event, 0), kTiming);
  return std::unique_ptr<OpaqueEvent, decltype(driver.destroy_event)>(event, driver.destroy_event);
}

}  // namespace

StagedCall::StagedCall(const LoadedPlan& plan, std::span<const Transfer> transfers, std::span<std::byte* const> host)
    : plan_(plan), device_(plan.device()), scope_(device_), transfers_(transfers), host_(host) {
  blocks_.reserve(transfers.size());
  arguments_.reserve(transfers.size());
  for (size_t position = 0; position < transfers.size(); ++position) {
    const Transfer& transfer = transfers[position];
    if (transfer.by_value) {
      arguments_.push_back(host[position]);
      continue;
    }
    arguments_.push_back(blocks_.emplace_back(device_, device_.stream, transfer.bytes, "arguments and results").data());
    if (transfer.read) upload(position);
  }
}

void StagedCall::upload(size_t position) const {
  const auto bytes = static_cast<size_t>(transfers_[position].bytes);
  if (bytes == 0) return;
  device_.driver.check(device_.driver.upload(arguments_[position], host_[position], bytes, device_.stream),
                       "copy an argument to the GPU");
}

std::optional<IndexFailure> StagedCall::run() const { return plan_.enqueue(arguments_, device_.stream); }

void StagedCall::download() const {
  const Driver& driver = device_.driver;
  // A fault in a launch shows here, so these words must fit that too.
  constexpr std::string_view kAction = "get the kernel's results from the GPU";
  for (size_t position = 0; position < transfers_.size(); ++position) {
    const auto bytes = static_cast<size_t>(transfers_[position].bytes);
    if (!transfers_[position].written || bytes == 0) continue;
    driver.check(driver.download(host_[position], arguments_[position], bytes, device_.stream), kAction);
  }
  driver.check(driver.wait_for_stream(device_.stream), kAction);
}

double StagedCall::time() const {
  const Driver& driver = device_.driver;
  for (size_t position = 0; position < transfers_.size(); ++position) {
    if (transfers_[position].read && transfers_[position].written) upload(position);
  }
  const auto start = create_event(driver);
  const auto end = create_event(driver);
  const Marks marks{start.get(), end.get()};
  static_cast<void>(plan_.enqueue(arguments_, device_.stream, &marks));
  driver.check(driver.wait_for_stream(device_.stream), kTiming);
  float milliseconds = 0;
  driver.check(driver.get_milliseconds(&milliseconds, marks.start, marks.end), kTiming);
  return milliseconds / 1e3;
}

}  // namespace tw::cuda
