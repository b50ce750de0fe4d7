#include "codegen/cuda/nvrtc_library.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>

#include "support/diagnostic.h"

namespace tw::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 12;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

template <typename Function>
bool bind(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

/// A driver loads no code from an NVRTC of a later major version than its own, so one of its own comes first.
std::vector<int> majors_by_preference() {
  int version = 0;
  int (*driver_version)(int*) = nullptr;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  const bool is_known =
      driver != nullptr && bind(driver, "cuDriverGetVersion", driver_version) && driver_version(&version) == 0;
  return is_known && version < 13000 ? std::vector{12, 13} : std::vector{13, 12};
}

/// The roots of the Python environments that this process may belong to.
std::vector<fs::path> python_prefixes() {
  // Unlike /proc/self/exe, the name that was executed does not follow a virtual environment's link out of it.
  const auto* executed = reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  return {fs::path(executed == nullptr ? "" : executed).parent_path().parent_path(), environment("VIRTUAL_ENV"),
          environment("CONDA_PREFIX")};
}

std::vector<fs::path> site_package_folders() {
  std::vector<fs::path> folders;
  Dl_info own{};
  if (dladdr(reinterpret_cast<const void*>(&load_nvrtc), &own) != 0 && own.dli_fname != nullptr) {
    folders.push_back(fs::path(own.dli_fname).parent_path().parent_path());
  }
  for (const fs::path& prefix : python_prefixes()) {
    if (prefix.empty()) continue;
    std::error_code error;
    for (fs::directory_iterator entry(prefix / "lib", error), end; !error && entry != end; entry.increment(error)) {
      if (entry->path().filename().string().starts_with("python3")) folders.push_back(entry->path() / "site-packages");
    }
  }
  std::erase(folders, fs::path());
  return folders;
}

std::vector<std::string> candidates() {
  std::vector<fs::path> folders = {""};
  for (const std::string& root : {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda"),
                                  environment("CONDA_PREFIX")}) {
    if (!root.empty()) folders.insert(folders.end(), {fs::path(root) / "lib64", fs::path(root) / "lib"});
  }
  for (const fs::path& packages : site_package_folders()) {
    folders.insert(folders.end(), {packages / "nvidia/cu13/lib", packages / "nvidia/cuda_nvrtc/lib"});
  }
  std::vector<std::string> paths;
  for (const int major : majors_by_preference()) {
    std::ranges::transform(folders, std::back_inserter(paths),
                           [&](const fs::path& folder) { return folder / fmt::format("libnvrtc.so.{}", major); });
  }
  return paths;
}

/// NVRTC asks for this by its bare name, which a folder outside the loader's path satisfies only once it is loaded.
void load_builtins(void* library, int major, int minor) {
  link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return;
  const fs::path path =
      fs::path(loaded->l_name).parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

std::optional<NvrtcLibrary> try_loading(const std::string& path, std::string& reason) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    reason = dlerror();
    return std::nullopt;
  }
  NvrtcLibrary nvrtc;
  int (*version)(int*, int*) = nullptr;
  int (*count_chips)(int*) = nullptr;
  int (*list_chips)(int*) = nullptr;
  int chips = 0;
  const bool is_complete =
      bind(library, "nvrtcVersion", version) && bind(library, "nvrtcGetNumSupportedArchs", count_chips) &&
      bind(library, "nvrtcGetSupportedArchs", list_chips) && bind(library, "nvrtcCreateProgram", nvrtc.create) &&
      bind(library, "nvrtcCompileProgram", nvrtc.compile) && bind(library, "nvrtcDestroyProgram", nvrtc.destroy) &&
      bind(library, "nvrtcGetErrorString", nvrtc.error_string) &&
      bind(library, "nvrtcGetProgramLogSize", nvrtc.log.size) && bind(library, "nvrtcGetProgramLog", nvrtc.log.copy) &&
      bind(library, "nvrtcGetPTXSize", nvrtc.ptx.size) && bind(library, "nvrtcGetPTX", nvrtc.ptx.copy) &&
      bind(library, "nvrtcGetCUBINSize", nvrtc.cubin.size) && bind(library, "nvrtcGetCUBIN", nvrtc.cubin.copy);
  if (!is_complete || version(&nvrtc.major, &nvrtc.minor) != 0 || nvrtc.major < kOldestMajor ||
      count_chips(&chips) != 0 || chips <= 0) {
    reason = fmt::format("it is not NVRTC {} or later", kOldestMajor);
    dlclose(library);
    return std::nullopt;
  }
  nvrtc.capabilities.resize(static_cast<size_t>(chips));
  list_chips(nvrtc.capabilities.data());
  std::ranges::sort(nvrtc.capabilities);
  load_builtins(library, nvrtc.major, nvrtc.minor);
  return nvrtc;
}

NvrtcLibrary find_nvrtc(const std::string& chosen) {
  std::string reason;
  for (const std::string& path : chosen.empty() ? candidates() : std::vector{chosen}) {
    if (std::optional<NvrtcLibrary> nvrtc = try_loading(path, reason)) return std::move(*nvrtc);
  }
  const std::string message =
      chosen.empty() ? "compiling for a GPU needs NVIDIA's NVRTC library, version 12 or 13, and none was found"
                     : fmt::format("TILEWRIGHT_NVRTC names '{}', which cannot be used as NVRTC: {}", chosen, reason);
  fail(Code::Device, message, {},
       "run `pip install nvidia-cuda-nvrtc` (`nvidia-cuda-nvrtc-cu12` for a CUDA 12 driver), install the CUDA toolkit, "
       "or set TILEWRIGHT_NVRTC to the path of libnvrtc.so");
}

}  // namespace

const NvrtcLibrary& load_nvrtc() {
  static std::mutex mutex;
  // Never destroyed, as another thread may still be compiling when the process exits.
  static auto& loaded = *new std::map<std::string, NvrtcLibrary>;
  const std::string chosen = environment("TILEWRIGHT_NVRTC");
  const std::scoped_lock lock(mutex);
  const auto found = loaded.find(chosen);
  return found != loaded.end() ? found->second : loaded.emplace(chosen, find_nvrtc(chosen)).first->second;
}

}  // namespace tw::cuda
