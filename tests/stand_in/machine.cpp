#include "machine.h"

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "support/diagnostic.h"

namespace stand_in {
namespace {

struct Refusal {
  CUresult error;
};

std::string_view plain_name(std::string_view signature) {
  signature = signature.substr(0, signature.find('('));
  signature.remove_prefix(signature.rfind(' ') + 1);
  return signature.substr(0, signature.find("_v2"));
}

void inject_fault(std::string_view function) {
  const char* fault = std::getenv("STAND_IN_FAULT");
  if (fault == nullptr || !std::string_view(fault).starts_with(std::string(function) + "=")) return;
  require(false, static_cast<CUresult>(std::stoi(fault + function.size() + 1)));
}

void protect_memory(int access) {
  for (const auto& [start, allocation] : machine().allocations) mprotect(start, allocation.bytes, access);
}

}  // namespace

Machine& machine() {
  static auto& only = *new Machine;
  return only;
}

std::vector<CUcontext>& context_stack() {
  static thread_local std::vector<CUcontext> stack;
  return stack;
}

CUstreamCaptureMode& capture_mode() {
  static thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoi(text);
}

void require(bool holds, CUresult error) {
  if (!holds) throw Refusal{error};
}

CUresult serve(const std::function<void()>& body, std::source_location caller) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const std::string_view name = plain_name(caller.function_name());
  ++machine().calls[std::string(name)];
  try {
    inject_fault(name);
    body();
  } catch (const Refusal& refusal) {
    return refusal.error;
  } catch (const tw::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUcontext device_context(CUdevice device) {
  require(!machine().contexts.empty(), CUDA_ERROR_NOT_INITIALIZED);
  require(device >= 0 && device < std::ssize(machine().contexts), CUDA_ERROR_INVALID_DEVICE);
  return &machine().contexts[static_cast<size_t>(device)];
}

CUcontext current_context() {
  require(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT);
  CUcontext context = context_stack().back();
  require(context->fault == CUDA_SUCCESS, context->fault);
  return context;
}

CUstream_st& find_stream(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return current_context()->default_stream;
  require(stream->context == current_context(), CUDA_ERROR_INVALID_HANDLE);
  return *stream;
}

void note_unsafe_call() {
  if (capture_mode() == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  bool spoiled = false;
  for (CUstream_st& stream : machine().streams) {
    if (stream.capture == CU_STREAM_CAPTURE_STATUS_NONE || stream.is_relaxed) continue;
    stream.capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    spoiled = true;
  }
  require(!spoiled, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void enqueue(CUstream_st& stream, std::function<void()> work) {
  require(stream.capture != CU_STREAM_CAPTURE_STATUS_INVALIDATED, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  (stream.capture == CU_STREAM_CAPTURE_STATUS_NONE ? stream.queued : stream.captured).push_back(std::move(work));
}

void finish(CUstream_st& stream) {
  if (stream.capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    stream.capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    require(false, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  note_unsafe_call();
  protect_memory(PROT_READ | PROT_WRITE);
  try {
    for (const auto& work : std::exchange(stream.queued, {})) work();
  } catch (const Refusal&) {
    stream.context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  } catch (const tw::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    stream.context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  }
  protect_memory(PROT_NONE);
  current_context();
}

}  // namespace stand_in
