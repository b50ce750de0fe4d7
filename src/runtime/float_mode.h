#pragma once

#include <cstdint>

namespace tw {

/// Puts this thread in IEEE 754's default mode while it lives. Libraries built with -ffast-math, and PyTorch on
/// request, leave threads flushing subnormals to zero.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(read()) {
    if (!is_default()) write(kDefault);
  }
  ~DefaultFloatMode() {
    if (!is_default()) write(saved_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  DefaultFloatMode(DefaultFloatMode&&) = delete;
  DefaultFloatMode& operator=(DefaultFloatMode&&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDefault = 0x1F80;
  static constexpr uint64_t kStatusFlags = 0x3F;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kStatusFlags = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  [[nodiscard]] bool is_default() const { return (saved_ & ~kStatusFlags) == kDefault; }

  uint64_t saved_;
};

}  // namespace tw
