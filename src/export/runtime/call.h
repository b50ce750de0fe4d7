#pragma once

#include <cstddef>
#include <cstdint>

#include "export/runtime/tables.h"
#include "runtime/index_failure.h"
#include "support/diagnostic.h"

// This folder is the runtime of exported libraries. It calls nothing but the C library, and throws nothing.
namespace tw::exported {

constexpr uint32_t kContextVersion = 1;

/// `NAME_context`, as export/header.cpp declares it. A later version may only add members at its end.
struct Context {
  uint32_t version = kContextVersion;
  int32_t threads = 0;
  void* user = nullptr;
  void* (*allocate)(void* user, int64_t bytes) = nullptr;
  void (*deallocate)(void* user, void* memory) = nullptr;
  void (*parallel_for)(void* user, int64_t count, void (*task)(void* closure, int64_t index), void* closure) = nullptr;
  void* stream = nullptr;
  char* error = nullptr;
  int64_t error_bytes = 0;
};

/// What an exported function returns for a failure of this kind.
constexpr int status_of(Code code) { return static_cast<int>(code) + 1; }

struct Call {
  const Function& function;
  const Context& context;
  std::byte* const* arguments;  // the address of each one's first element

  /// Writes the error's text, and gives its status.
  [[gnu::format(printf, 3, 4), nodiscard]] int fail(Code code, const char* format, ...) const;
  [[nodiscard]] int fail_index(const Step& step, const Kernel& kernel, IndexFailure failure) const;

  [[nodiscard]] int64_t open_size(int64_t position) const;
  /// These two count on the open sizes having been accepted.
  [[nodiscard]] int64_t evaluate(const Formula& formula) const;
  [[nodiscard]] int check_tensors() const;

  /// The most tensors that any step takes.
  [[nodiscard]] size_t widest_step() const;
  void locate(const Step& step, std::byte* arena, const std::byte* constants, std::byte** data) const;
};

/// Each kind of device has its own, and a library holds one.
int run(const Call& call);

inline std::byte* align_up(void* address, int64_t alignment) {
  return static_cast<std::byte*>(address) + -reinterpret_cast<uintptr_t>(address) % static_cast<uintptr_t>(alignment);
}

}  // namespace tw::exported
