#include <utility>

#include "machine.h"

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's names

struct CUgraph_st {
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
    require(stream != nullptr && mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
    find_stream(stream).capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return serve([&] {
    Work work = std::exchange(find_stream(stream).captured, {});
    const CUstreamCaptureStatus status = std::exchange(stream->capture, CU_STREAM_CAPTURE_STATUS_NONE);
    require(status == CU_STREAM_CAPTURE_STATUS_ACTIVE, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *graph = new CUgraph_st{std::move(work)};
  });
}

/// A graph needs no instantiating here.
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return serve([&] {
    for (const auto& work : reinterpret_cast<CUgraph>(graph)->work) enqueue(find_stream(stream), work);
  });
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
