#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// In the order in which plain `opencl` prefers them.
enum class OpenClType : uint8_t { Gpu, Accelerator, Cpu };

/// What an OpenCL device says of itself. Its work-groups are described by `Target::gpu`, and if it is a CPU its vectors
/// and caches by `Target::cpu`.
struct OpenClDescription {
  OpenClType type = OpenClType::Gpu;
  std::string platform;
  std::string driver;                   // its version
  std::vector<std::string> extensions;  // sorted
  int64_t memory_bytes = 0;
  int64_t max_buffer_bytes = 0;
  int max_parameter_bytes = 1024;  // of all that one function takes

  // Of `f32`. OpenCL requires all three of `f64`.
  bool has_subnormals = true;
  bool has_fma = true;             // in hardware: the function is always there, and always exact
  bool has_exact_division = true;  // and square roots; else they are within 2.5 and 3 ulp

  [[nodiscard]] bool has(std::string_view extension) const;
  [[nodiscard]] bool has_f64() const { return has("cl_khr_fp64"); }
};

}  // namespace tw
