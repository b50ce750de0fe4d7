#include <alloca.h>

#include <algorithm>
#include <bit>
#include <cinttypes>

#include "export/runtime/call.h"
#include "export/runtime/cuda_session.h"
#include "runtime/run_plan.h"
#include "support/integer.h"

namespace tw::exported {
namespace {

using Kind = GpuParameter::Kind;

/// The indices of the loops around a launch, the innermost first.
struct Turn {
  int64_t index;
  int64_t depth;
  const Turn* outer;
};

/// Gives a stream the launches of one kernel.
struct Launcher {
  const CudaSession& session;
  const Kernel& kernel;
  std::byte* const* data;
  cuda::Address failure;
  cuda::Address scratch;

  [[nodiscard]] int perform(const List<Action>& actions, const Turn* outer) const {
    for (const Action& action : actions) {
      if (const int status = action.launch < 0 ? 0 : launch(action.launch, outer)) return status;
      for (Turn turn{action.begin, outer == nullptr ? 0 : outer->depth + 1, outer}; turn.index < action.end;
           ++turn.index) {
        if (const int status = perform(action.body, &turn)) return status;
      }
    }
    return 0;
  }

  [[nodiscard]] std::byte* address_of(const Parameter& parameter) const {
    const auto kind = static_cast<Kind>(parameter.kind);
    return kind == Kind::Failure   ? failure
           : kind == Kind::Scratch ? scratch + parameter.position
                                   : data[parameter.position];
  }

  cuda::Result encode(const TensorMap& map, void* encoded) const {
    const cuda::Driver& driver = CudaSession::driver();
    std::byte* base = address_of(map.base) + map.byte_offset;
    if (map.has_windows == 0) {
      return driver.encode_tiled_map(encoded, map.element, map.rank, base, map.extents.data(), map.strides.data(),
                                     map.box.data(), map.steps.data(), map.interleave, map.swizzle, map.promotion,
                                     map.fill);
    }
    return driver.encode_im2col_map(encoded, map.element, map.rank, base, map.extents.data(), map.strides.data(),
                                    map.lower.data(), map.upper.data(), map.box[0], map.box[1], map.steps.data(),
                                    map.interleave, map.swizzle, map.promotion, map.fill);
  }

  /// Not inlined, so that its stack is given back at each turn of a loop.
  [[gnu::noinline, nodiscard]] int launch(int64_t position, const Turn* turn) const {
    const Launch& launch = kernel.launches[position];
    if (launch.blocks == 0) return 0;
    void* map_memory = alloca(kTensorMapBytes * static_cast<size_t>(launch.tensor_maps.count + 1));
    std::byte* maps = align_up(map_memory, kTensorMapBytes);
    for (int64_t at = 0; at < launch.tensor_maps.count; ++at) {
      const cuda::Result result = encode(launch.tensor_maps[at], maps + at * kTensorMapBytes);
      if (const int status = session.check(result, "describe a tensor to the GPU's copy engine")) return status;
    }
    const auto count = static_cast<size_t>(launch.parameters.count);
    auto* values = static_cast<int64_t*>(alloca(sizeof(int64_t) * count));
    auto** addresses = static_cast<void**>(alloca(sizeof(void*) * count));
    for (int64_t at = 0; at < launch.parameters.count; ++at) {
      const Parameter& parameter = launch.parameters[at];
      addresses[at] = &values[at];
      switch (static_cast<Kind>(parameter.kind)) {
        case Kind::TensorMap: addresses[at] = maps + parameter.position * kTensorMapBytes; break;
        case Kind::Value: addresses[at] = address_of(parameter); break;
        case Kind::LoopIndex: values[at] = index_of(parameter.position, turn); break;
        case Kind::Argument:
        case Kind::Scratch:
        case Kind::Failure: values[at] = reinterpret_cast<intptr_t>(address_of(parameter)); break;
      }
    }
    return session.check(CudaSession::driver().launch(
                             session.handles()[kernel.first_handle + position], static_cast<unsigned>(launch.blocks), 1,
                             1, static_cast<unsigned>(launch.threads), 1, 1, static_cast<unsigned>(launch.shared_bytes),
                             session.stream(), addresses, nullptr),
                         "launch a kernel");
  }

  static int64_t index_of(int64_t depth, const Turn* turn) {
    return turn->depth == depth ? turn->index : index_of(depth, turn->outer);
  }
};

/// It waits only to learn whether a checked subscript was out of range, and not even then in a capture.
int run_step(const Call& call, const Step& step, const Launcher& launcher) {
  constexpr const char* kAction = "run the kernel on the GPU";
  const CudaSession& session = launcher.session;
  const cuda::Driver& driver = CudaSession::driver();
  if (launcher.kernel.can_fail == 0) return launcher.perform(launcher.kernel.actions, nullptr);
  GpuFailure report;
  int status = session.check(driver.fill(launcher.failure, 0, sizeof report, session.stream()), kAction);
  if (status == 0) status = launcher.perform(launcher.kernel.actions, nullptr);
  if (status != 0 || session.is_capturing()) return status;
  status = session.check(driver.download(&report, launcher.failure, sizeof report, session.stream()), kAction);
  if (status == 0) status = session.check(driver.wait_for_stream(session.stream()), kAction);
  const std::optional<IndexFailure> failure = index_failure_of(report);
  return status == 0 && failure ? call.fail_index(step, launcher.kernel, *failure) : status;
}

int check_open_size(const Call& call) {
  if (call.function.open_sizes == 0) return 0;
  const int64_t size = call.open_size(0);
  if (size >= 0 && size <= call.function.largest_size) return 0;
  return call.fail(size < 0 ? Code::Shape : Code::Limit, "the size '%s' must be from 0 to %" PRId64 ", not %" PRId64,
                   call.function.arguments[0].name.begin(), call.function.largest_size, size);
}

/// Calls `visit(step, kernel, first slice)` for each kernel that the call runs, until one gives a status.
template <typename Visit>
int for_each_kernel(const Call& call, const Variant& variant, const Visit& visit) {
  if (call.function.open_sizes == 0) {
    for (const Step& step : call.function.steps) {
      if (const int status = visit(step, variant.kernels[step.kernel], 0)) return status;
    }
    return 0;
  }
  const int64_t total = call.open_size(0);
  const int64_t last = variant.kernels.count - 1;
  for (int64_t left = total; left > 0;) {
    int64_t piece = std::min<int64_t>(last, 63 - std::countl_zero(static_cast<uint64_t>(left)));
    // One larger piece, which overlaps the last, takes the place of several small ones.
    const int64_t slices = int64_t{1} << piece;
    if (call.function.may_repeat != 0 && piece < last && slices < left && 2 * slices <= total)
      left = int64_t{1} << ++piece;
    if (const int status = visit(call.function.steps[0], variant.kernels[piece], total - left)) return status;
    left -= int64_t{1} << piece;
  }
  return 0;
}

}  // namespace

int run(const Call& call) {
  if (const int status = check_open_size(call)) return status;
  if (const int status = call.check_tensors()) return status;
  CudaSession session(call);
  if (const int status = session.open()) return status;

  int64_t arena_start = 0;
  int64_t scratch_bytes = 0;
  for_each_kernel(call, session.variant(), [&](const Step& /*step*/, const Kernel& kernel, int64_t /*first*/) {
    if (kernel.can_fail != 0) arena_start = kGpuScratchAlignment;
    scratch_bytes = std::max(scratch_bytes, kernel.shared_bytes);
    return 0;
  });
  const int64_t scratch_start = saturating_add(arena_start, call.function.arena_bytes);
  const int64_t bytes = saturating_add(scratch_start, scratch_bytes);
  cuda::Address memory = nullptr;
  if (const int status = bytes == 0 ? 0 : session.allocate(bytes, memory)) return status;

  auto** data = static_cast<std::byte**>(alloca(sizeof(std::byte*) * call.widest_step()));
  return for_each_kernel(call, session.variant(), [&](const Step& step, const Kernel& kernel, int64_t first) {
    call.locate(step, memory + arena_start, session.constants(), data);
    for (int64_t at = 0; first > 0 && at < step.places.count; ++at)
      data[at] += first * call.function.arguments[step.places[at].position].slice_bytes;
    return run_step(call, step, {session, kernel, data, memory, memory + scratch_start});
  });
}

}  // namespace tw::exported
