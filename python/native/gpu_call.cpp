#include "gpu_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "compile/open_specialization.h"
#include "dlpack_tensors.h"
#include "placement.h"

namespace tw::python {
namespace {

/// The streams on which the operands' libraries are working. The kernel runs on the first.
struct Streams {
  std::pmr::vector<cuda::Stream> current;
  bool all_known = true;
};

Streams find_streams(std::span<const Operand> operands, Arena& arena) {
  Streams streams{.current = std::pmr::vector<cuda::Stream>(&arena)};
  const PyTypeObject* asked = nullptr;
  for (const Operand& operand : operands) {
    if (!operand.gpu || Py_TYPE(operand.object.ptr()) == asked) continue;
    asked = Py_TYPE(operand.object.ptr());
    const nb::object handle = dlpack_helper("current_stream")(operand.object);
    // By DLPack's rules, any other library has made the default stream wait for the tensor.
    streams.all_known = streams.all_known && !handle.is_none();
    auto* const stream = std::bit_cast<cuda::Stream>(handle.is_none() ? 0 : nb::cast<uintptr_t>(handle));
    if (std::ranges::find(streams.current, stream) == streams.current.end()) streams.current.push_back(stream);
  }
  return streams;
}

/// Sets `result.made`, and returns its address.
std::byte* make_result(Operand& result, const Plan::Result& planned, nb::handle like, int gpu, Arena& arena) {
  if (planned.bytes == INT64_MAX) {
    fail(Code::Resources, fmt::format("'{}' needs more than 8 EiB of memory", *result.name), {}, "use smaller sizes");
  }
  const nb::object shape = checked(PyTuple_New(std::ssize(planned.shape)));
  for (size_t dimension = 0; dimension < planned.shape.size(); ++dimension) {
    PyTuple_SET_ITEM(shape.ptr(), dimension, nb::cast(planned.shape[dimension]).release().ptr());
  }
  result.made = dlpack_helper("allocate")(like, to_str(*result.name), shape, to_str(name_of(planned.type)));
  Operand made{.object = result.made, .name = result.name};
  const bool as_asked = read_dlpack_tensor(made, arena) && made.gpu == gpu && made.type == planned.type &&
                        std::ranges::equal(made.view.shape, planned.shape) && is_dense(made.view) &&
                        passing_of(made, true, Route::Gpu).alignment == kGpuVectorBytes;
  if (!as_asked) {
    fail(Code::Unsupported,
         fmt::format("the library of {} did not make '{}' as a dense, aligned {} tensor on cuda:{}",
                     Py_TYPE(like.ptr())->tp_name, *result.name, name_of(planned.type), gpu),
         {}, "pass a dense tensor to fill as out=");
  }
  return made.view.data;
}

void enqueue(const Specialization& code, std::span<std::byte* const> data, const Streams& streams) {
  const WithoutGil released;
  for (cuda::Stream other : std::span(streams.current).subspan(1)) cuda::wait_for(gpu_of(code), other);
  const bool must_wait = streams.current.size() > 1 || !streams.all_known;
  enqueue_on_gpu(code, data, streams.current.front());
  if (must_wait) cuda::wait_for(gpu_of(code), streams.current.front());
}

}  // namespace

void call_on_gpu(const Plan& plan, std::span<Operand> operands, nb::handle like, Arena& arena) {
  const Specialization& code = *plan.specialization;
  const size_t argument_count = operands.size() - plan.results.size();
  std::pmr::vector<std::byte*> data(operands.size(), &arena);
  for (size_t position = 0; position < operands.size(); ++position) {
    Operand& operand = operands[position];
    data[position] = operand.view.data;
    if (is_used_in_place(operand, position >= argument_count, Route::Gpu)) continue;
    if (position < argument_count) {
      // Only a scalar of the host's, in the other byte order.
      data[position] = static_cast<std::byte*>(arena.allocate(8, 8));
      copy_to_dense(operand.view, data[position]);
    } else {
      data[position] = make_result(operand, plan.results[position - argument_count],
                                   operand.gpu ? operand.object : like, gpu_of(code).ordinal, arena);
    }
  }
  enqueue(code, data, find_streams(operands, arena));
  for (const Operand& operand : operands) {
    if (operand.gpu && operand.made.is_valid()) dlpack_helper("assign")(operand.object, operand.made);
  }
}

void download(const Operand& operand, std::byte* host) {
  Arena arena;
  cuda::Stream stream = find_streams({&operand, 1}, arena).current.front();
  const std::span<std::byte> region = region_of(operand.view);
  const WithoutGil released;
  const cuda::Device& device = cuda::open_device(*operand.gpu);
  cuda::wait_for(device, stream);
  if (region.empty()) return;
  const cuda::DeviceScope scope(device);
  device.driver.check(device.driver.download(host, region.data(), region.size(), stream),
                      "copy an argument from the GPU");
  cuda::wait_for(device, stream);
}

}  // namespace tw::python
