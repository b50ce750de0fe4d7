#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <sstream>

#include "machine.h"
#include "sim/cuda/simulator.h"

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's names

struct CUfunc_st {
  CUmodule module = nullptr;
  std::string name;
  std::vector<size_t> parameter_bytes;
  int most_threads = 1024;
  int most_shared_bytes = tw::kPlainSharedBytes;
};

struct CUmod_st {
  CUcontext context = nullptr;
  std::string source;
  std::map<std::string, CUfunc_st> functions;
  std::unique_ptr<tw::SimulatedModule> simulated;  // compiled when a launch first runs
};

namespace {

struct alignas(CUtensorMap) Parameter {
  std::array<std::byte, sizeof(CUtensorMap)> bytes;
};

/// Of `.param .u32 name` or `.param .align 64 .b8 name[128]`.
size_t declared_bytes(const std::string& line) {
  if (const size_t bracket = line.find('['); bracket != std::string::npos) return std::stoul(line.substr(bracket + 1));
  return std::stoul(line.substr(line.find_first_of("123456789"))) / 8;
}

void read_functions(const std::string& ptx, CUmod_st& module) {
  std::istringstream lines(ptx);
  CUfunc_st* function = nullptr;
  for (std::string line; std::getline(lines, line);) {
    constexpr std::string_view kEntry = ".visible .entry ";
    if (line.starts_with(kEntry)) {
      const std::string name = line.substr(kEntry.size(), line.find('(') - kEntry.size());
      function = &(module.functions[name] = {.module = &module, .name = name});
    } else if (line.starts_with('{')) {
      function = nullptr;
    } else if (function != nullptr && line.starts_with("\t.param")) {
      function->parameter_bytes.push_back(declared_bytes(line));
    } else if (function != nullptr && line.starts_with(".maxntid")) {
      function->most_threads = std::stoi(line.substr(line.find(' ')));
    }
  }
}

int most_threads(CUfunction function) { return std::min(function->most_threads, setting("STAND_IN_THREADS", 1024)); }

void simulate(CUmod_st& module, tw::SimulatedLaunch launch, std::vector<Parameter> parameters) {
  if (!module.simulated) {
    const char* home = std::getenv("TILEWRIGHT_HOME");
    module.simulated = std::make_unique<tw::SimulatedModule>(
        module.source, module.context->gpu, home == nullptr ? "" : std::string(home) + "/cache/simulator");
  }
  std::vector<tw::SimulatedRegion> regions;
  for (const auto& [start, allocation] : machine().allocations) {
    if (!allocation.usable || allocation.context != module.context) continue;
    regions.push_back({"an allocation", start, allocation.bytes, true});
  }
  std::vector<void*> addresses(parameters.size());
  std::ranges::transform(parameters, addresses.begin(), [](Parameter& parameter) { return &parameter; });
  launch.parameters = addresses;
  launch.regions = regions;
  module.simulated->launch(launch);
  ++machine().launches_run;
}

tw::TensorMapShape shape_of(CUtensorMapDataType type, cuuint32_t rank, const cuuint64_t* extents,
                            const cuuint64_t* strides, CUtensorMapSwizzle swizzle) {
  const std::map<CUtensorMapDataType, int> sizes = {{CU_TENSOR_MAP_DATA_TYPE_UINT8, 1},
                                                    {CU_TENSOR_MAP_DATA_TYPE_UINT16, 2},
                                                    {CU_TENSOR_MAP_DATA_TYPE_UINT32, 4},
                                                    {CU_TENSOR_MAP_DATA_TYPE_UINT64, 8}};
  require(sizes.contains(type) && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B);
  return {.element_bytes = sizes.at(type),
          .extents = {extents, extents + rank},
          .byte_strides = {strides, strides + rank - 1},
          .swizzle_bytes = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle};
}

void encode(const tw::TensorMapShape& shape, void* base, CUtensorMapInterleave interleave, CUtensorMapFloatOOBfill fill,
            CUtensorMap* map) {
  require(current_context()->gpu.capability >= 90 && reinterpret_cast<uintptr_t>(map) % 64 == 0);
  require(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  tw::encode_simulated_tensor_map(shape, static_cast<std::byte*>(base), reinterpret_cast<Parameter*>(map)->bytes);
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return serve([&] {
    note_unsafe_call();
    const auto* source = static_cast<const char*>(image);
    const std::string ptx = source + std::strlen(source) + 1;
    require(ptx.find(".target " + current_context()->gpu.architecture()) != std::string::npos,
            CUDA_ERROR_NO_BINARY_FOR_GPU);
    *module = new CUmod_st{.context = current_context(), .source = source};
    read_functions(ptx, **module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return serve([&] {
    require(module->context == current_context(), CUDA_ERROR_INVALID_HANDLE);
    require(module->functions.contains(name), CUDA_ERROR_NOT_FOUND);
    *function = &module->functions[name];
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return serve([&] {
    const std::map<CUfunction_attribute, int> values = {
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, most_threads(function)},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, setting("STAND_IN_SHARED", 0)},
        {CU_FUNC_ATTRIBUTE_NUM_REGS, 200},
        {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function->most_shared_bytes}};
    require(function->module->context == current_context() && values.contains(attribute));
    *value = values.at(attribute);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return serve([&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    require(value + setting("STAND_IN_SHARED", 0) <= current_context()->gpu.shared_bytes);
    function->most_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream, void** values,
                        void** extra) {
  return serve([&] {
    require(function->module->context == current_context(), CUDA_ERROR_INVALID_HANDLE);
    require(blocks > 0 && blocks <= INT32_MAX && blocks_y * blocks_z * threads_y * threads_z == 1 && extra == nullptr);
    const tw::SimulatedLaunch launch{.function = function->name,
                                     .blocks = blocks,
                                     .threads = static_cast<int>(threads),
                                     .shared_bytes = shared_bytes};
    require(launch.threads > 0 && launch.shared_bytes <= function->most_shared_bytes);
    require(launch.threads <= most_threads(function), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    std::vector<Parameter> parameters(function->parameter_bytes.size());
    for (size_t at = 0; at < parameters.size(); ++at) {
      std::memcpy(&parameters[at], values[at], function->parameter_bytes[at]);
    }
    enqueue(find_stream(stream), [=] { simulate(*function->module, launch, parameters); });
  });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*promotion*/, CUtensorMapFloatOOBfill fill) {
  return serve([&] {
    require(std::count(steps, steps + rank, 1U) == rank);
    tw::TensorMapShape shape = shape_of(type, rank, extents, strides, swizzle);
    shape.box.assign(box, box + rank);
    encode(shape, base, interleave, fill, map);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                 const cuuint64_t* extents, const cuuint64_t* strides, const int* lower,
                                 const int* upper, cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion /*promotion*/, CUtensorMapFloatOOBfill fill) {
  return serve([&] {
    require(rank >= 3 && steps[0] == 1 && steps[rank - 1] == 1);
    tw::TensorMapShape shape = shape_of(type, rank, extents, strides, swizzle);
    shape.box = {static_cast<int>(channels), static_cast<int>(pixels)};
    for (size_t at = 0; at + 2 < rank; ++at)
      shape.windows.push_back({lower[at], upper[at], static_cast<int>(steps[at + 1])});
    encode(shape, base, interleave, fill, map);
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
