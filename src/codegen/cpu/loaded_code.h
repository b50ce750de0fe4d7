#pragma once

#include <memory>
#include <string_view>

#include "runtime/cpu_abi.h"

namespace tw {

/// An object file of the CPU back end, mapped into this process until the value is destroyed.
class LoadedCode {
 public:
  explicit LoadedCode(std::string_view object);
  ~LoadedCode();
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  LoadedCode(LoadedCode&&) = delete;
  LoadedCode& operator=(LoadedCode&&) = delete;

  [[nodiscard]] CpuEntry entry() const { return entry_; }

 private:
  struct Image;
  std::unique_ptr<Image> image_;
  CpuEntry entry_ = nullptr;
};

}  // namespace tw
