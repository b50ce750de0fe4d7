// NVRTC itself, except that a program's binary is its source and then its PTX, each with a final zero byte. The
// stand-in driver simulates the one, and takes each function's parameters and bounds from the other.

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include <dlfcn.h>

#include <cstring>
#include <string>

namespace {

// A program is made and read by one thread.
thread_local std::string last_source;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's names

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                               const char* const* headers, const char* const* header_names) {
  last_source = source;
  const auto create = reinterpret_cast<decltype(&nvrtcCreateProgram)>(dlsym(RTLD_NEXT, "nvrtcCreateProgram"));
  return create(program, source, name, header_count, headers, header_names);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult result = nvrtcGetPTXSize(program, size);
  *size += last_source.size() + 1;
  return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  std::memcpy(image, last_source.c_str(), last_source.size() + 1);
  return nvrtcGetPTX(program, image + last_source.size() + 1);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
