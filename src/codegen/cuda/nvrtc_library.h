#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tw::cuda {

/// NVRTC's functions, each of which but `error_string` returns 0 for success.
struct NvrtcLibrary {
  using Handle = void*;
  /// One thing that a compile leaves. Its size counts a final NUL if it is text.
  struct Output {
    int (*size)(Handle, size_t*) = nullptr;
    int (*copy)(Handle, char*) = nullptr;
  };

  int (*create)(Handle*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*compile)(Handle, int, const char* const*) = nullptr;
  int (*destroy)(Handle*) = nullptr;
  const char* (*error_string)(int) = nullptr;
  Output log;
  Output ptx;
  Output cubin;

  int major = 0;
  int minor = 0;
  std::vector<int> capabilities;  // that it compiles for, ascending
};

/// Finds and loads the library, which then stays. Call it inside a ForkDelay. Fails with `device` if there is none.
const NvrtcLibrary& load_nvrtc();

}  // namespace tw::cuda
