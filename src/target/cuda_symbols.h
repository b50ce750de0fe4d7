#pragma once

#include <dlfcn.h>

#include "target/cuda_driver.h"

// Exported libraries hold this too, so it calls nothing but the C library.
namespace tw::cuda {

/// Opens NVIDIA's driver for good, and finds its functions.
class Symbols {
 public:
  /// If not, `dlerror` says why.
  [[nodiscard]] bool is_open() const { return library_ != nullptr; }
  /// The name of one that was not found, or null.
  [[nodiscard]] const char* missing() const { return missing_; }

  template <typename Signature>
  void bind(Signature*& function, const char* symbol) {
    function = reinterpret_cast<Signature*>(dlsym(library_, symbol));
    if (function == nullptr) missing_ = symbol;
  }

  void bind_all(Driver& driver) {
#define TILEWRIGHT_BIND(member, symbol, ...) bind(driver.member, #symbol);
    TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_BIND)
#undef TILEWRIGHT_BIND
  }

 private:
  void* library_ = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  const char* missing_ = nullptr;
};

}  // namespace tw::cuda
