#include "runtime/run_plan.h"

#include <array>
#include <cstring>
#include <memory_resource>

#include "support/diagnostic.h"

namespace tw {
namespace {

// Enough for about 50 parameters and 6 tensor maps; more spill to the heap.
constexpr size_t kArenaBytes = 2048;

struct alignas(kTensorMapBytes) EncodedMap {
  std::array<std::byte, kTensorMapBytes> bytes;
};

/// The index of a loop on the host, and of those around it.
struct LoopFrame {
  int64_t index = 0;
  int64_t depth = 0;
  const LoopFrame* outer = nullptr;
};

int64_t index_at(int64_t depth, const LoopFrame* frame) {
  while (frame != nullptr && frame->depth != depth) frame = frame->outer;
  ensure(frame != nullptr, "a launch takes only the indices of the loops around it");
  return frame->index;
}

class PlanRunner {
 public:
  PlanRunner(const GpuPlan& plan, const PlanMemory& memory, GpuLauncher& launcher)
      : plan_(plan), memory_(memory), launcher_(launcher) {}

  void run(const std::vector<GpuStep>& steps, const LoopFrame* outer) const {
    for (const GpuStep& step : steps) {
      if (const auto* position = std::get_if<size_t>(&step.node)) {
        launch(*position, outer);
        continue;
      }
      const auto& loop = std::get<GpuLoop>(step.node);
      LoopFrame frame{.index = loop.begin, .depth = outer == nullptr ? 0 : outer->depth + 1, .outer = outer};
      for (; frame.index < loop.end; ++frame.index) run(loop.body, &frame);
    }
  }

 private:
  [[nodiscard]] std::byte* address_of(const GpuParameter& parameter) const {
    if (parameter.kind == GpuParameter::Kind::Scratch) return memory_.scratch + parameter.position;
    if (parameter.kind == GpuParameter::Kind::Failure) return memory_.failure;
    return memory_.arguments[static_cast<size_t>(parameter.position)];
  }

  [[nodiscard]] uint64_t value_of(const GpuParameter& parameter, const LoopFrame* frame) const {
    if (parameter.kind == GpuParameter::Kind::LoopIndex) {
      return static_cast<uint64_t>(index_at(parameter.position, frame));
    }
    if (parameter.kind != GpuParameter::Kind::Value) return reinterpret_cast<uintptr_t>(address_of(parameter));
    uint64_t value = 0;
    std::memcpy(&value, address_of(parameter), static_cast<size_t>(parameter.bytes));
    return value;
  }

  void launch(size_t position, const LoopFrame* frame) const {
    const GpuLaunch& launch = plan_.launches[position];
    if (launch.blocks == 0) return;
    std::array<std::byte, kArenaBytes> buffer;
    std::pmr::monotonic_buffer_resource arena(buffer.data(), buffer.size());
    std::pmr::vector<EncodedMap> maps(launch.tensor_maps.size(), &arena);
    for (size_t at = 0; at < maps.size(); ++at) {
      const GpuTensorMap& map = launch.tensor_maps[at];
      launcher_.encode(map.shape, address_of(map.base) + map.byte_offset, maps[at].bytes);
    }
    std::pmr::vector<uint64_t> values(launch.parameters.size(), &arena);
    std::pmr::vector<void*> addresses(launch.parameters.size(), &arena);
    for (size_t at = 0; at < values.size(); ++at) {
      const GpuParameter& parameter = launch.parameters[at];
      if (parameter.kind == GpuParameter::Kind::TensorMap) {
        addresses[at] = &maps[static_cast<size_t>(parameter.position)];
      } else {
        values[at] = value_of(parameter, frame);
        addresses[at] = &values[at];
      }
    }
    launcher_.launch(position, addresses);
  }

  const GpuPlan& plan_;
  const PlanMemory& memory_;
  GpuLauncher& launcher_;
};

}  // namespace

void run_plan(const GpuPlan& plan, const PlanMemory& memory, GpuLauncher& launcher) {
  PlanRunner(plan, memory, launcher).run(plan.steps, nullptr);
}

}  // namespace tw
