// Compiles only if target/cuda_driver.h agrees with the toolkit's own header.

#include <cuda.h>

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "target/cuda_driver.h"

namespace tw::cuda {
namespace {

/// The bytes of what a pointer leads to, or 0 where that is opaque.
template <typename Pointer>
constexpr size_t pointee_bytes() {
  using Pointee = std::remove_pointer_t<Pointer>;
  if constexpr (std::is_pointer_v<Pointer> && std::is_scalar_v<Pointee>) {
    return sizeof(Pointee);  // NOLINT(bugprone-sizeof-expression): it may well be a handle
  } else {
    return 0;
  }
}

template <typename Ours, typename Theirs>
constexpr bool passes_alike() {
  constexpr bool kIsAddress = std::is_same_v<Ours, Address> && std::is_same_v<Theirs, CUdeviceptr>;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): as above
  return sizeof(Ours) == sizeof(Theirs) && (kIsAddress || (std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
                                                           pointee_bytes<Ours>() == pointee_bytes<Theirs>()));
}

template <typename... Ours, typename... Theirs>
constexpr bool is_called_alike(Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (passes_alike<Ours, Theirs>() && ...);
}

// CUDA 12 has only the first version of this function, which later drivers keep.
#undef cuEventElapsedTime
#if CUDA_VERSION >= 13000
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);  // NOLINT(readability-identifier-naming)
#endif

// The header turns a name into that of its current version, so a name that it leaves alone is current.
#define TILEWRIGHT_QUOTE(name) #name
#define TILEWRIGHT_COMPARE(member, symbol, ...)                         \
  static_assert(std::string_view(#symbol) == TILEWRIGHT_QUOTE(symbol)); \
  static_assert(is_called_alike(decltype(Driver::member){}, decltype(&(symbol)){}), #symbol);
TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_COMPARE)

template <typename Ours, typename Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return sizeof(Ours) == sizeof(Theirs) && static_cast<int>(ours) == static_cast<int>(theirs);
}

// The stand-in's functions check the other constants, by taking only those that they know.
using enum Result;
static_assert(same(Success, CUDA_SUCCESS));
static_assert(same(OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY));
static_assert(same(NotInitialized, CUDA_ERROR_NOT_INITIALIZED));
static_assert(same(StubLibrary, CUDA_ERROR_STUB_LIBRARY));
static_assert(same(DeviceUnavailable, CUDA_ERROR_DEVICE_UNAVAILABLE));
static_assert(same(NoDevice, CUDA_ERROR_NO_DEVICE));
static_assert(same(InvalidImage, CUDA_ERROR_INVALID_IMAGE));
static_assert(same(NoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
static_assert(same(InvalidPtx, CUDA_ERROR_INVALID_PTX));
static_assert(same(UnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION));
static_assert(same(InvalidHandle, CUDA_ERROR_INVALID_HANDLE));
static_assert(same(IllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS));
static_assert(same(LaunchOutOfResources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES));
static_assert(same(LaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT));
static_assert(same(Assert, CUDA_ERROR_ASSERT));
static_assert(same(HardwareStackError, CUDA_ERROR_HARDWARE_STACK_ERROR));
static_assert(same(IllegalInstruction, CUDA_ERROR_ILLEGAL_INSTRUCTION));
static_assert(same(MisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS));
static_assert(same(InvalidAddressSpace, CUDA_ERROR_INVALID_ADDRESS_SPACE));
static_assert(same(InvalidProgramCounter, CUDA_ERROR_INVALID_PC));
static_assert(same(LaunchFailed, CUDA_ERROR_LAUNCH_FAILED));
static_assert(same(SystemDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH));
static_assert(same(CompatibilityNotSupported, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE));
static_assert(same(CaptureUnsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
static_assert(same(CaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED));
static_assert(same(CaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
#if CUDA_VERSION >= 13000
static_assert(same(NeedsNewerDriver, CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER));
#endif

static_assert(same(FunctionAttribute::MostThreads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
static_assert(same(FunctionAttribute::StaticSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
static_assert(same(FunctionAttribute::Registers, CU_FUNC_ATTRIBUTE_NUM_REGS));
static_assert(same(CaptureStatus::None, CU_STREAM_CAPTURE_STATUS_NONE));
static_assert(same(MapElement::U8, CU_TENSOR_MAP_DATA_TYPE_UINT8));
static_assert(same(MapElement::U16, CU_TENSOR_MAP_DATA_TYPE_UINT16));
static_assert(same(MapElement::U32, CU_TENSOR_MAP_DATA_TYPE_UINT32));
static_assert(same(MapElement::U64, CU_TENSOR_MAP_DATA_TYPE_UINT64));
static_assert(same(MapSwizzle::None, CU_TENSOR_MAP_SWIZZLE_NONE));
static_assert(same(MapSwizzle::Bytes32, CU_TENSOR_MAP_SWIZZLE_32B));
static_assert(same(MapSwizzle::Bytes64, CU_TENSOR_MAP_SWIZZLE_64B));
static_assert(same(MapSwizzle::Bytes128, CU_TENSOR_MAP_SWIZZLE_128B));
static_assert(same(MapPromotion::Bytes128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B));
static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(PoolProperties, zeros) == offsetof(CUmemPoolProps, win32SecurityAttributes));

}  // namespace
}  // namespace tw::cuda
