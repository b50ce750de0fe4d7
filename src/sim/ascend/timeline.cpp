#include "sim/ascend/timeline.h"

#include <algorithm>
#include <deque>

namespace tw::sim::ascend {
namespace {

/// Assumed, as no figure is published.
constexpr double kLaunchCycles = 1000;

struct PipeClock {
  double free = 0;  // when it can start another instruction
  double done = 0;  // when all that it has started has ended
  std::deque<double> issued;
};

double replay(const Timeline& timeline, double read_rate, std::array<double, kPipes>& busy) {
  using enum Event::Kind;
  std::array<PipeClock, kPipes> pipes;
  std::array<double, kPipes * kPipes * kEventIds> raised{};
  double& now = pipes.front().free;
  for (const Event& event : timeline) {
    PipeClock& pipe = pipes.at(static_cast<size_t>(event.pipe));
    if (event.kind == Issue || event.kind == Drain) {
      now += event.cycles;
      busy.front() += event.cycles;
      if (event.kind == Issue) pipe.issued.push_back(now);
      if (event.kind == Issue) continue;
      for (const PipeClock& other : pipes) now = std::max({now, other.free, other.done});
      continue;
    }
    pipe.free = std::max(pipe.free, pipe.issued.front());
    pipe.issued.pop_front();
    if (event.kind == Work) {
      const double cycles = std::max<double>(event.cycles, event.bytes_read / read_rate);
      busy.at(static_cast<size_t>(event.pipe)) += cycles;
      pipe.free += cycles;
      pipe.done = std::max(pipe.done, pipe.free + event.latency);
    } else if (event.kind == Set) {
      raised.at(event.flag) = std::max(pipe.free, pipe.done);
    } else {
      pipe.free = std::max(pipe.free, event.kind == Wait ? raised.at(event.flag) : pipe.done);
    }
  }
  return now;
}

}  // namespace

void add_launch(std::span<const Timeline> instances, const AscendDescription& chip, double read_rate,
                CycleEstimate& estimate) {
  std::vector<double> cores(static_cast<size_t>(chip.cores));
  for (const Timeline& instance : instances)
    *std::ranges::min_element(cores) += replay(instance, read_rate, estimate.pipe_use);
  estimate.cycles += kLaunchCycles + std::ranges::max(cores);
}

}  // namespace tw::sim::ascend
