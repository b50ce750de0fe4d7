#include "graph/cuda_space.h"

#include <algorithm>
#include <vector>

#include "compile/gpu_specialization.h"
#include "support/integer.h"

namespace tw::graph {
namespace {

/// Instantiating a graph takes time and memory for each launch, and a solver's loop on the host may have millions.
constexpr int64_t kMostRecordedLaunches = 2048;

int64_t count_launches(const std::vector<GpuStep>& steps) {
  int64_t count = 0;
  for (const GpuStep& step : steps) {
    const auto* loop = std::get_if<GpuLoop>(&step.node);
    const int64_t turns = loop == nullptr ? 0 : std::max<int64_t>(loop->end - loop->begin, 0);
    count = saturating_add(count, loop == nullptr ? 1 : saturating_mul(turns, count_launches(loop->body)));
  }
  return count;
}

/// Releases something of the driver's. In a child of `fork`, or after a fault, the driver cannot be called.
template <typename Release>
bool try_release(const cuda::Device& device, const Release& release) noexcept {
  try {
    const cuda::DeviceScope scope(device);
    release();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

class CudaRecording final : public Recording {
 public:
  CudaRecording(const cuda::Device& device, cuda::Stream stream, cuda::Graph graph) : device_(device), stream_(stream) {
    const cuda::Result result = device.driver.instantiate_graph(&ready_, graph, 0);
    device.driver.destroy_graph(graph);
    device.driver.check(result, "prepare a CUDA graph");
  }
  ~CudaRecording() override {
    try_release(device_, [&] { device_.driver.destroy_ready_graph(ready_); });
  }

  void replay() const override {
    const cuda::DeviceScope scope(device_);
    device_.driver.check(device_.driver.launch_graph(ready_, stream_), "launch a CUDA graph");
  }

 private:
  const cuda::Device& device_;
  cuda::Stream stream_;
  cuda::ReadyGraph ready_ = nullptr;
};

class CudaSpace final : public Space {
 public:
  explicit CudaSpace(int ordinal) : device_(cuda::open_device(ordinal)), driver_(device_.driver) {
    const cuda::DeviceScope scope(device_);
    driver_.check(driver_.create_stream(&stream_, cuda::kNonBlockingStream), "create a stream on the GPU");
  }

  ~CudaSpace() override {
    const bool is_released = try_release(device_, [&] {
      blocks_.clear();
      driver_.wait_for_stream(stream_);
      driver_.destroy_stream(stream_);
    });
    if (!is_released) std::ranges::for_each(blocks_, &cuda::StreamBlock::abandon);
  }

  std::byte* allocate(int64_t bytes, std::string_view purpose) override {
    const cuda::DeviceScope scope(device_);
    return blocks_.emplace_back(device_, stream_, bytes, purpose).data();
  }

  void reserve(std::span<const Specialization* const> codes) override {
    int64_t bytes = 0;
    for (const Specialization* code : codes) bytes = std::max(bytes, gpu_code(*code).loaded().workspace_bytes());
    workspace_ = allocate(bytes, "intermediate tensors");
  }

  void upload(std::byte* to, const std::byte* from, int64_t bytes) override {
    if (bytes == 0) return;
    const cuda::DeviceScope scope(device_);
    driver_.check(driver_.upload(to, from, static_cast<size_t>(bytes), stream_), "copy a buffer to the GPU");
    // A copy from pinned memory has not read it yet.
    wait();
  }

  void download(std::byte* to, std::byte* from, int64_t bytes) override {
    if (bytes == 0) return;
    const cuda::DeviceScope scope(device_);
    driver_.check(driver_.download(to, from, static_cast<size_t>(bytes), stream_), "get a buffer from the GPU");
    wait();
  }

  void run(const Specialization& code, std::span<std::byte* const> data) override {
    const cuda::DeviceScope scope(device_);
    gpu_code(code).enqueue_in(workspace_, data, stream_);
  }

  void wait() override { cuda::wait_for(device_, stream_); }

  std::unique_ptr<Recording> record(const std::function<void()>& work) override {
    constexpr std::string_view kAction = "capture a CUDA graph";
    const cuda::DeviceScope scope(device_);
    // In any other mode, what another thread asks of the driver meanwhile could be refused.
    driver_.check(driver_.begin_capture(stream_, cuda::CaptureMode::Relaxed), kAction);
    cuda::Graph graph = nullptr;
    try {
      work();
    } catch (...) {
      if (driver_.end_capture(stream_, &graph) == cuda::Result::Success) driver_.destroy_graph(graph);
      throw;
    }
    driver_.check(driver_.end_capture(stream_, &graph), kAction);
    return std::make_unique<CudaRecording>(device_, stream_, graph);
  }

 private:
  static const GpuSpecialization& gpu_code(const Specialization& code) {
    return static_cast<const GpuSpecialization&>(code);
  }

  const cuda::Device& device_;
  const cuda::Driver& driver_;
  cuda::Stream stream_ = nullptr;
  std::vector<cuda::StreamBlock> blocks_;
  std::byte* workspace_ = nullptr;  // the stream keeps its order, so one serves every task
};

}  // namespace

std::unique_ptr<Space> open_cuda_space(int ordinal) { return std::make_unique<CudaSpace>(ordinal); }

std::optional<int64_t> recordable_launches(const Specialization& code) {
  const auto* on_gpu = dynamic_cast<const GpuSpecialization*>(&code);
  // A recording could not stop at a subscript out of range, and the tasks after it would spoil good data.
  if (on_gpu == nullptr || on_gpu->loaded().plan().can_fail) return std::nullopt;
  const int64_t launches = count_launches(on_gpu->loaded().plan().steps);
  return launches <= kMostRecordedLaunches ? std::optional(launches) : std::nullopt;
}

}  // namespace tw::graph
