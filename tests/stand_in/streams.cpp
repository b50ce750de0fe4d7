#include <utility>

#include "machine.h"

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's names

struct CUgraph_st {
  CUcontext context = nullptr;
  Work work;
};

struct CUgraphExec_st {
  CUcontext context = nullptr;
  Work work;
};

struct CUevent_st {
  int launches_before = -1;  // until its stream has reached it
};

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return serve([&] {
    require(flags == CU_STREAM_NON_BLOCKING);
    *stream = &machine().streams.emplace_back(CUstream_st{.context = current_context()});
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return serve([&] {
    finish(find_stream(stream));
    stream->context = nullptr;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return serve([&] { finish(find_stream(stream)); });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return serve([&] { *status = find_stream(stream).capture; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return serve([&] { std::swap(*mode, capture_mode()); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return serve([&] {
    require(stream != nullptr && (mode == CU_STREAM_CAPTURE_MODE_GLOBAL || mode == CU_STREAM_CAPTURE_MODE_RELAXED));
    require(find_stream(stream).capture == CU_STREAM_CAPTURE_STATUS_NONE, CUDA_ERROR_ILLEGAL_STATE);
    find_stream(stream).is_relaxed = mode == CU_STREAM_CAPTURE_MODE_RELAXED;
    find_stream(stream).capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return serve([&] {
    Work work = std::exchange(find_stream(stream).captured, {});
    const CUstreamCaptureStatus status = std::exchange(stream->capture, CU_STREAM_CAPTURE_STATUS_NONE);
    require(status == CU_STREAM_CAPTURE_STATUS_ACTIVE, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *graph = new CUgraph_st{current_context(), std::move(work)};
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long flags) {
  return serve([&] {
    require(graph->context == current_context() && flags == 0);
    *ready = new CUgraphExec_st{graph->context, graph->work};
  });
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  return serve([&] {
    require(ready->context == current_context(), CUDA_ERROR_INVALID_HANDLE);
    for (const auto& work : ready->work) enqueue(find_stream(stream), work);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return serve([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
  return serve([&] { delete ready; });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return serve([&] {
    current_context();
    require(flags == CU_EVENT_DEFAULT);
    *event = new CUevent_st;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return serve([&] { enqueue(find_stream(stream), [event] { event->launches_before = machine().launches_run; }); });
}

CUresult cuEventDestroy(CUevent event) {
  return serve([&] { delete event; });
}

/// By this clock each launch takes a quarter of a millisecond, and nothing else takes any time.
#undef cuEventElapsedTime
extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return serve([&] {
    require(start->launches_before >= 0 && end->launches_before >= 0, CUDA_ERROR_NOT_READY);
    *milliseconds = static_cast<float>(end->launches_before - start->launches_before) / 4;
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
