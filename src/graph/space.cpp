#include "graph/space.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "compile/opencl_specialization.h"
#include "graph/cuda_space.h"
#include "runtime/memory.h"
#include "target/devices.h"
#include "target/gpus.h"
#include "target/opencl_devices.h"

namespace tw::graph {
namespace {

/// The host's own memory, or the part of it that stands for a simulated GPU's.
class HostSpace final : public Space {
 public:
  std::byte* allocate(int64_t bytes, std::string_view purpose) override {
    return blocks_.emplace_back(bytes, purpose).data();
  }
  void upload(std::byte* to, const std::byte* from, int64_t bytes) override { std::copy_n(from, bytes, to); }
  void download(std::byte* to, std::byte* from, int64_t bytes) override { std::copy_n(from, bytes, to); }
  void run(const Specialization& code, std::span<std::byte* const> data) override { code.run(data); }

 private:
  std::vector<Block> blocks_;
};

class OpenClSpace final : public Space {
 public:
  explicit OpenClSpace(int ordinal) : device_(opencl::open_device(ordinal)) {}

  std::byte* allocate(int64_t bytes, std::string_view purpose) override {
    opencl::Memory memory(device_, std::max<int64_t>(bytes, 1), purpose);
    std::byte* handle = memory.handle();
    blocks_.emplace(handle, std::move(memory));
    return handle;
  }
  void upload(std::byte* to, const std::byte* from, int64_t bytes) override { blocks_.at(to).upload(from, bytes); }
  void download(std::byte* to, std::byte* from, int64_t bytes) override { blocks_.at(from).download(to, bytes); }
  void run(const Specialization& code, std::span<std::byte* const> data) override {
    static_cast<const OpenClSpecialization&>(code).enqueue(data);
  }
  void wait() override { opencl::wait_for(device_); }

 private:
  const opencl::Device& device_;
  std::map<const std::byte*, opencl::Memory> blocks_;
};

}  // namespace

Place place_of(const Target& target) {
  using enum Place::Kind;
  require_runnable(target);
  if (target.simulated) return {.kind = Simulator, .identity = target.spelling, .name = target.spelling};
  if (target.kind == TargetKind::Cuda) {
    const int ordinal = choose_gpu(target);
    return {Cuda, ordinal, fmt::format("cuda:{}", ordinal), target.spelling};
  }
  if (target.kind != TargetKind::OpenCl) return {};
  const Target& device = choose_opencl_device(target);
  return {OpenCl, device.ordinal, fmt::format("opencl:{}", device.ordinal), target.spelling,
          target.opencl->memory_bytes};
}

std::unique_ptr<Recording> Space::record(const std::function<void()>& /*work*/) {
  fail_internal("only a CUDA device records work");
}

std::unique_ptr<Space> open_space(const Place& place) {
  if (place.kind == Place::Kind::Cuda) return open_cuda_space(place.ordinal);
  if (place.kind == Place::Kind::OpenCl) return std::make_unique<OpenClSpace>(place.ordinal);
  return std::make_unique<HostSpace>();
}

}  // namespace tw::graph
