#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace tw {

/// The widest access to global memory, and so the largest alignment that code is specialised for.
constexpr int kGpuVectorBytes = 16;
/// Scratch memory starts on a multiple of this.
constexpr int64_t kGpuScratchAlignment = 256;
/// What every block may ask for; a larger block needs the function's consent.
constexpr int64_t kPlainSharedBytes = 48 * 1024L;

/// How an argument or a result reaches the GPU. Code is specialised for it.
struct GpuArgument {
  int alignment = kGpuVectorBytes;  // of element 0: a power of two, from the element's size to `kGpuVectorBytes`
  bool by_value = false;            // a scalar in the host's memory
};

/// Where kernels report a subscript out of range. It is all zeros before a call, and the first report stays.
struct GpuFailure {
  uint64_t site_plus_one = 0;
  int64_t value = 0;
};

/// One parameter of a GPU function.
struct GpuParameter {
  enum class Kind : uint8_t {
    Argument,   // the address of element 0 of argument number `position`, results counted after parameters
    Value,      // the `bytes` bytes of that argument, which is given by value
    Scratch,    // the address `position` bytes into the scratch memory; always 0 in OpenCL, whose buffers are opaque
    LoopIndex,  // the `int64_t` index of the GpuLoop at depth `position`, the outermost being 0
    Failure,    // the address of the GpuFailure
    TensorMap,  // the 128 bytes that encode `GpuLaunch::tensor_maps[position]`
  };
  Kind kind = Kind::Argument;
  int64_t position = 0;
  int bytes = 8;
  int64_t tensor_bytes = 0;  // at a Scratch address, on an Ascend
};

/// A tensor as TMA sees it, innermost dimension first, as for `cuTensorMapEncodeTiled`. What is outside reads as zero.
struct TensorMapShape {
  int element_bytes = 2;
  std::vector<int64_t> extents;
  std::vector<int64_t> byte_strides;  // of all dimensions but the first
  std::vector<int> box;               // one for each dimension; with `windows`, the channels and the pixels
  int swizzle_bytes = 0;              // 0, 32, 64 or 128

  /// With these the map is an im2col one, as for `cuTensorMapEncodeIm2col`: one for each dimension between the channels
  /// and the images.
  struct Window {
    int lower_corner = 0;
    int upper_corner = 0;
    int stride = 1;
  };
  std::vector<Window> windows;
};

struct GpuTensorMap {
  GpuParameter base;  // an Argument or Scratch
  int64_t byte_offset = 0;
  TensorMapShape shape;
};

/// Grids and blocks have one dimension, and all shared memory is dynamic.
struct GpuLaunch {
  std::string function;
  int64_t blocks = 1;
  int threads = 1;
  int64_t shared_bytes = 0;
  std::vector<GpuParameter> parameters;
  std::vector<GpuTensorMap> tensor_maps;
};

struct GpuStep;

/// A loop on the host, over [begin, end).
struct GpuLoop {
  int64_t begin = 0;
  int64_t end = 0;
  std::vector<GpuStep> body;
};

struct GpuStep {
  std::variant<size_t, GpuLoop> node;  // a position in `GpuPlan::launches`, or a loop
};

/// What the host does for one call, in order and on one stream.
struct GpuPlan {
  std::vector<GpuLaunch> launches;
  std::vector<GpuStep> steps;
  int64_t scratch_bytes = 0;  // holding anything
  bool can_fail = false;      // some launch takes the GpuFailure
};

}  // namespace tw
