// What an exported library asks of a context that is its caller's.

#include "machine.h"

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's names

CUresult cuCtxGetDevice(CUdevice* device) {
  return serve([&] { *device = current_context()->ordinal; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* identity) {
  return serve([&] { *identity = 1000 + (context == nullptr ? current_context() : context)->ordinal; });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return serve([&] { *context = stream == nullptr ? current_context() : stream->context; });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
