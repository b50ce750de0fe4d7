#include "runtime/opencl/built_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "runtime/opencl/build_log.h"
#include "runtime/opencl/device_state.h"
#include "support/diagnostic.h"

namespace tw::opencl {

class BuiltSource {
 public:
  BuiltSource(const Device& device, const std::string& source) : device_(device) {
    const char* text = source.c_str();
    cl_int result = CL_SUCCESS;
    program_ = driver().create_program(device.context, 1, &text, nullptr, &result);
    check(result, "give the kernel's source to " + introduce(device));
  }

  ~BuiltSource() {
    if (is_forked()) return;
    for (const auto& [name, kernel] : kernels_) driver().release_kernel(kernel);
    driver().release_program(program_);
  }

  BuiltSource(const BuiltSource&) = delete;
  BuiltSource& operator=(const BuiltSource&) = delete;
  BuiltSource(BuiltSource&&) = delete;
  BuiltSource& operator=(BuiltSource&&) = delete;

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] cl_program program() const { return program_; }

  [[nodiscard]] cl_kernel kernel(const std::string& function) const {
    const Driver& api = driver();
    const std::lock_guard lock(mutex_);
    if (const auto found = kernels_.find(function); found != kernels_.end()) return found->second;
    cl_int result = CL_SUCCESS;
    cl_kernel made = api.create_kernel(program_, function.c_str(), &result);
    check(result, fmt::format("prepare '{}' for its launch", function));
    return kernels_[function] = made;
  }

 private:
  const Device& device_;
  cl_program program_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::map<std::string, cl_kernel> kernels_;
};

namespace {

/// Empty if the driver gives none.
std::string log_of(const BuiltSource& built) {
  try {
    return read_text("read why the kernel did not build", driver().get_build_info, built.program(), built.device().id,
                     cl_program_build_info{CL_PROGRAM_BUILD_LOG});
  } catch (const Error&) {
    return "";
  }
}

/// Any `result` may come with a log: NVIDIA's driver answers `CL_INVALID_BINARY` or -9999 when its assembler refuses.
[[noreturn]] void fail_build(const BuiltSource& built, const std::string& source, cl_int result) {
  const Device& device = built.device();
  const std::string log = log_of(built);
  if (log.empty() && result != CL_BUILD_PROGRAM_FAILURE) fail_call(result, "build the kernel for " + introduce(device));
  throw Error({.code = Code::Device,
               .message = fmt::format("the compiler of {} refused the generated code", introduce(device)),
               .hint = "this is a fault of the driver's or of Tilewright's: try another device or a newer driver, and "
                       "report it with what `tilewright emit --stage source` prints",
               .notes = explain_build_log(log, source)});
}

std::shared_ptr<const BuiltSource> build_with(const Device& device, const std::string& source,
                                              const std::string& options) {
  auto built = std::make_shared<const BuiltSource>(device, source);
  const cl_int result = driver().build_program(built->program(), 1, &device.id, options.c_str(), nullptr, nullptr);
  if (result != CL_SUCCESS) fail_build(*built, source, result);
  return built;
}

std::string binary_of(const BuiltSource& built) {
  constexpr std::string_view kAction = "read the built kernel's code";
  const Driver& api = driver();
  std::string code(
      read_value<size_t>(kAction, api.get_program_info, built.program(), cl_program_info{CL_PROGRAM_BINARY_SIZES}),
      '\0');
  char* start = code.data();
  check(api.get_program_info(built.program(), CL_PROGRAM_BINARIES, sizeof start, static_cast<void*>(&start), nullptr),
        kAction);
  return code;
}

/// Oclgrind's optimiser makes some of LLVM's intrinsics out of plain arithmetic, and its interpreter then lacks them.
bool is_beyond_oclgrind(const BuiltSource& built) {
  if (built.device().target.opencl->platform != "Oclgrind") return false;
  const std::string bitcode = binary_of(built);
  constexpr std::array kMarks = {"llvm.abs.",  "llvm.bitreverse.", "llvm.copysign.", "llvm.ctlz.",     "llvm.ctpop.",
                                 "llvm.cttz.", "llvm.fsh",         ".sat.i",         ".with.overflow."};
  return std::ranges::any_of(kMarks, [&](const char* mark) { return bitcode.find(mark) != std::string::npos; });
}

}  // namespace

std::shared_ptr<const BuiltSource> build(const Device& device, const std::string& source) {
  {
    const std::lock_guard lock(device.builds_mutex);
    if (auto found = device.builds.find(source)) return found;
  }
  // Some drivers print warnings on the process's standard error.
  std::string options = "-cl-std=CL1.2 -w";
  if (device.target.opencl->has_exact_division) options += " -cl-fp32-correctly-rounded-divide-sqrt";
  std::shared_ptr<const BuiltSource> built = build_with(device, source, options);
  if (is_beyond_oclgrind(*built)) built = build_with(device, source, options + " -cl-opt-disable");
  const std::lock_guard lock(device.builds_mutex);
  device.builds.insert(source, built);
  return built;
}

cl_kernel kernel_of(const BuiltSource& built, const std::string& function) { return built.kernel(function); }

FunctionLimits limits_of(const BuiltSource& built, const std::string& function) {
  const auto read = [&]<typename Value>(cl_kernel_work_group_info key, Value highest) {
    return std::min(highest, read_value<Value>("read the limits of the built kernel", driver().get_work_group_info,
                                               built.kernel(function), built.device().id, key));
  };
  const auto device_threads = static_cast<size_t>(built.device().target.gpu.max_threads);
  return {.max_threads = static_cast<int>(read(CL_KERNEL_WORK_GROUP_SIZE, device_threads)),
          .shared_bytes = static_cast<int64_t>(read(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong{INT64_MAX})),
          .private_bytes = static_cast<int64_t>(read(CL_KERNEL_PRIVATE_MEM_SIZE, cl_ulong{INT64_MAX}))};
}

std::string assembly_of(const BuiltSource& built) {
  std::string code = binary_of(built);
  code.erase(code.find_last_not_of('\0') + 1);
  const auto is_text = [](char byte) { return (byte >= ' ' && byte <= '~') || (byte >= '\t' && byte <= '\r'); };
  return std::ranges::all_of(code, is_text) ? code : "";
}

}  // namespace tw::opencl
