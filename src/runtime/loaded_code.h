#pragma once

#include <optional>
#include <string_view>

#include "runtime/cpu_abi.h"
#include "runtime/mapping.h"

namespace tw {

/// An object file of the CPU back end, mapped into this process until the value is destroyed. It is linked here and not
/// by LLVM, so that a worker needs no compiler.
class LoadedCode {
 public:
  explicit LoadedCode(std::string_view object);

  [[nodiscard]] CpuEntry entry() const { return entry_; }

 private:
  std::optional<Mapping> image_;
  CpuEntry entry_ = nullptr;
};

}  // namespace tw
