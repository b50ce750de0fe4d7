#include "export/runtime/cuda_session.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cinttypes>

#include "support/integer.h"
#include "target/cuda_symbols.h"

namespace tw::exported {
namespace {

using cuda::Result;

/// The pool keeps up to this fraction of the GPU's memory between calls.
constexpr size_t kPoolShare = 16;

/// With what a library needs to work in a context that is not its own.
struct LibraryDriver : cuda::Driver {
  Result (*get_context_device)(int*) = nullptr;
  Result (*get_context_identity)(cuda::Context, unsigned long long*) = nullptr;
  Result (*get_stream_context)(cuda::Stream, cuda::Context*) = nullptr;
};

struct ContextSlot {
  uint64_t identity = 0;  // which, unlike its address, no later context has
  int device = 0;
  cuda::Pool pool = nullptr;
};

enum class Status : uint8_t { Unknown, Loaded, Unfit };

struct VariantState {
  alignas(8) std::atomic<Status> status;

  cuda::Function* handles() { return reinterpret_cast<cuda::Function*>(this + 1); }
};

// Each of these is written once, under the mutex. Nothing is ever unloaded, as a captured graph may use it at any time.
constinit pthread_mutex_t loading_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit LibraryDriver loaded_driver;
constinit std::atomic<bool> has_driver = false;
constinit std::atomic<bool> is_forked = false;
constinit std::array<ContextSlot, kMostContexts> slots{};
constinit std::atomic<int64_t> slot_count = 0;

template <typename Work>
int while_locked(const Work& work) {
  pthread_mutex_lock(&loading_mutex);
  const int status = work();
  pthread_mutex_unlock(&loading_mutex);
  return status;
}

VariantState& state_of(const Variant& variant, int64_t slot) {
  return *reinterpret_cast<VariantState*>(tilewright_state + variant.state + 8 * (1 + variant.handles) * slot);
}

cuda::Address& constants_of(const Function& function, int64_t slot) {
  return reinterpret_cast<cuda::Address*>(tilewright_state + function.state)[slot];
}

int load_driver(const Call& call, const CudaSession& session) {
  if (has_driver) return 0;
  cuda::Symbols symbols;
  if (!symbols.is_open()) return call.fail(Code::Device, "NVIDIA's driver cannot be loaded: %s", dlerror());
  symbols.bind_all(loaded_driver);
  symbols.bind(loaded_driver.get_context_device, "cuCtxGetDevice");
  symbols.bind(loaded_driver.get_context_identity, "cuCtxGetId");
  symbols.bind(loaded_driver.get_stream_context, "cuStreamGetCtx");
  if (symbols.missing() != nullptr)
    return call.fail(Code::Device, "NVIDIA's driver lacks %s; install one for CUDA 12.0 or later", symbols.missing());
  if (const int status = session.check(loaded_driver.initialize(0), "start the cuda driver")) return status;
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  has_driver = true;
  return 0;
}

/// The first tensor that does not start on a multiple of `alignment`, or null.
const Argument* find_misaligned(const Call& call, int64_t alignment) {
  for (int64_t at = 0; at < call.function.arguments.count; ++at) {
    const Argument& argument = call.function.arguments[at];
    if (argument.passing != Passing::Address || call.evaluate(argument.bytes) == 0) continue;
    if (reinterpret_cast<intptr_t>(call.arguments[at]) % std::max(alignment, argument.element_bytes) != 0)
      return &argument;
  }
  return nullptr;
}

}  // namespace

const cuda::Driver& CudaSession::driver() { return loaded_driver; }
const cuda::Function* CudaSession::handles() const { return state_of(*variant_, slot_).handles(); }
cuda::Address CudaSession::constants() const { return constants_of(call_.function, slot_); }

int CudaSession::check(Result result, const char* action) const {
  if (result == Result::Success) return 0;
  const char* words = nullptr;
  if (driver().get_error_string(result, &words) != Result::Success) words = "it is unknown";
  const bool is_fault =
      result == Result::IllegalAddress || (result >= Result::Assert && result <= Result::LaunchFailed);
  const bool lacks_room = result == Result::OutOfMemory || result == Result::LaunchOutOfResources;
  return call_.fail(lacks_room                        ? Code::Resources
                    : is_fault                        ? Code::Crash
                    : result == Result::LaunchTimeout ? Code::Timeout
                                                      : Code::Device,
                    "cannot %s: %s (the driver's error %d)", action, words, static_cast<int>(result));
}

int CudaSession::open() {
  if (is_forked) return call_.fail(Code::Device, "CUDA cannot be used in a fork of a process that had started it");
  if (const int status = has_driver ? 0 : while_locked([this] { return load_driver(call_, *this); })) return status;
  if (const int status = enter_context()) return status;
  // Loading and allocating would otherwise spoil any capture that is in progress.
  has_relaxed_ = driver().exchange_capture_mode(&other_mode_) == Result::Success;
  if (const int status = find_slot()) return status;
  return choose_variant();
}

/// The thread's own, else the stream's, else the primary one of the first GPU, which is the CUDA runtime's choice.
int CudaSession::enter_context() {
  constexpr const char* kAction = "find a CUDA context";
  cuda::Context context = nullptr;
  if (const int status = check(driver().get_context(&context), kAction); status != 0 || context != nullptr)
    return status;
  if (stream_ == nullptr || loaded_driver.get_stream_context(stream_, &context) != Result::Success) {
    int device = 0;
    if (const int status = check(driver().get_device(&device, 0), kAction)) return status;
    if (const int status = check(driver().retain_primary_context(&context, device), kAction)) return status;
  }
  const int status = check(driver().push_context(context), kAction);
  has_pushed_ = status == 0;
  return status;
}

int CudaSession::find_slot() {
  unsigned long long identity = 0;
  if (const int status = check(loaded_driver.get_context_identity(nullptr, &identity), "use the CUDA context"))
    return status;
  const auto is_known = [&] {
    for (const int64_t count = slot_count; slot_ < count; ++slot_) {
      if (slots[slot_].identity == identity) return true;
    }
    return false;
  };
  return is_known() ? 0 : while_locked([&] { return is_known() ? 0 : add_slot(identity); });
}

int CudaSession::add_slot(uint64_t identity) {
  if (slot_ == kMostContexts)
    return call_.fail(Code::Limit, "a library serves at most %" PRId64 " CUDA contexts in a process", kMostContexts);
  constexpr const char* kAction = "create a pool of GPU memory";
  ContextSlot slot{.identity = identity};
  int has_pools = 0;
  Result result = loaded_driver.get_context_device(&slot.device);
  if (result == Result::Success)
    result = driver().get_device_attribute(&has_pools, cuda::DeviceAttribute::HasMemoryPools, slot.device);
  if (has_pools != 0) {
    const cuda::PoolProperties properties{.ordinal = slot.device};
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    result = driver().get_memory(&free_bytes, &total_bytes);
    if (result == Result::Success) result = driver().create_pool(&slot.pool, &properties);
    uint64_t threshold = total_bytes / kPoolShare;
    if (result == Result::Success)
      result = driver().set_pool_attribute(slot.pool, cuda::PoolAttribute::ReleaseThreshold, &threshold);
  }
  if (const int status = check(result, kAction)) return status;
  slots[slot_] = slot;
  slot_count = slot_ + 1;
  return 0;
}

int CudaSession::choose_variant() {
  const Argument* misaligned = nullptr;
  int64_t alignment = 0;
  for (const Variant& variant : call_.function.variants) {
    const std::atomic<Status>& known = state_of(variant, slot_).status;
    if (known == Status::Unknown) {
      if (const int status = while_locked([&] { return known == Status::Unknown ? load(variant) : 0; })) return status;
    }
    if (known == Status::Unfit) continue;
    misaligned = find_misaligned(call_, variant.alignment);
    variant_ = &variant;
    if (misaligned == nullptr) return 0;
    alignment = std::max(variant.alignment, misaligned->element_bytes);
  }
  if (misaligned != nullptr) {
    return call_.fail(Code::Unsupported, "'%s' must start on a multiple of %" PRId64 " bytes", misaligned->name.begin(),
                      alignment);
  }
  int major = 0;
  int minor = 0;
  driver().get_device_attribute(&major, cuda::DeviceAttribute::CapabilityMajor, slots[slot_].device);
  driver().get_device_attribute(&minor, cuda::DeviceAttribute::CapabilityMinor, slots[slot_].device);
  return call_.fail(Code::Device, "this GPU is an sm_%d%d, and cannot run %s; add it to the targets of the build",
                    major, minor, call_.function.targets.begin());
}

/// The driver judges whether the GPU has the instructions, and the room for every launch.
int CudaSession::load(const Variant& variant) {
  using enum cuda::FunctionAttribute;
  constexpr const char* kAction = "load the code on the GPU";
  VariantState& state = state_of(variant, slot_);
  const auto conclude = [&](Status status) {
    state.status = status;
    return 0;
  };
  int shared_limit = 0;
  driver().get_device_attribute(&shared_limit, cuda::DeviceAttribute::BlockSharedBytes, slots[slot_].device);
  cuda::Function* handle = state.handles();
  for (const Kernel& kernel : variant.kernels) {
    cuda::Module module = nullptr;
    const Result loaded =
        kernel.launches.count == 0 ? Result::Success : driver().load_module(&module, kernel.image.begin());
    if (loaded == Result::NoBinaryForGpu || loaded == Result::InvalidPtx) return conclude(Status::Unfit);
    if (const int status = check(loaded, kAction)) return status;
    for (const Launch& launch : kernel.launches) {
      if (const int status = check(driver().get_function(handle, module, launch.function.begin()), kAction))
        return status;
      int most_threads = 0;
      int static_bytes = 0;
      driver().get_function_attribute(&most_threads, MostThreads, *handle);
      driver().get_function_attribute(&static_bytes, StaticSharedBytes, *handle);
      const int64_t shared_bytes = launch.shared_bytes + static_bytes;
      if (launch.threads > most_threads || shared_bytes > shared_limit) return conclude(Status::Unfit);
      if (shared_bytes > kPlainSharedBytes) {
        const Result allowed = driver().set_function_attribute(*handle, MostSharedBytes, shared_limit - static_bytes);
        if (const int status = check(allowed, kAction)) return status;
      }
      ++handle;
    }
  }
  if (const int status = upload_constants()) return status;
  return conclude(Status::Loaded);
}

/// On a stream of its own, since the caller's may be in a capture, and another thread's must find them there too.
int CudaSession::upload_constants() const {
  const auto bytes = static_cast<size_t>(call_.function.constant_bytes);
  if (bytes == 0 || constants() != nullptr) return 0;
  cuda::Address copy = nullptr;
  cuda::Stream stream = nullptr;
  Result result = driver().allocate(&copy, bytes);
  if (result == Result::Success) result = driver().create_stream(&stream, cuda::kNonBlockingStream);
  if (result == Result::Success) result = driver().upload(copy, tilewright_constants, bytes, stream);
  if (result == Result::Success) result = driver().wait_for_stream(stream);
  if (stream != nullptr) driver().destroy_stream(stream);
  if (result == Result::Success) constants_of(call_.function, slot_) = copy;
  if (result != Result::Success && copy != nullptr) driver().deallocate(copy);
  return check(result, "copy the model's weights to the GPU");
}

bool CudaSession::is_capturing() const {
  cuda::CaptureStatus status = cuda::CaptureStatus::None;
  driver().get_capture_status(stream_, &status);
  return status != cuda::CaptureStatus::None;
}

int CudaSession::allocate(int64_t bytes, cuda::Address& data) {
  const Context& context = call_.context;
  cuda::Pool pool = slots[slot_].pool;
  Result result = Result::Success;
  cuda::Address block = nullptr;
  if (context.allocate != nullptr) {
    block = static_cast<cuda::Address>(context.allocate(context.user, saturating_add(bytes, kGpuScratchAlignment)));
    if (block == nullptr) result = Result::OutOfMemory;
  } else if (pool != nullptr) {
    result = driver().allocate_in_stream(&block, static_cast<size_t>(bytes), pool, stream_);
  } else if (is_capturing()) {
    return call_.fail(Code::Unsupported,
                      "this GPU has no stream-ordered memory, so a graph needs the caller's allocator");
  } else {
    result = driver().allocate(&block, static_cast<size_t>(bytes));
  }
  if (result == Result::Success) block_ = block;
  data = align_up(block_, kGpuScratchAlignment);
  return check(result, "allocate GPU memory for intermediate tensors");
}

// These fail only after an error that the next call reports.
CudaSession::~CudaSession() {
  const Context& context = call_.context;
  if (block_ != nullptr && context.allocate != nullptr) {
    if (context.deallocate != nullptr) context.deallocate(context.user, block_);
  } else if (block_ != nullptr && slots[slot_].pool != nullptr) {
    driver().deallocate_in_stream(block_, stream_);
  } else if (block_ != nullptr) {
    driver().wait_for_stream(stream_);
    driver().deallocate(block_);
  }
  if (has_relaxed_) driver().exchange_capture_mode(&other_mode_);
  cuda::Context popped = nullptr;
  if (has_pushed_) driver().pop_context(&popped);
}

}  // namespace tw::exported
