#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "sim/host_compiler.h"

namespace tw::sim {

/// A function of ours that the compiled code calls by name. It is reached by a jump, so its return address lies there.
struct Import {
  template <typename Function>
  Import(std::string_view symbol, Function* function) : name(symbol), address(reinterpret_cast<void*>(function)) {}

  std::string name;
  void* address;
};

/// A place in the code that a fault's message refers to.
struct Witness {
  std::string_view role;
  uint32_t place = 0;
};

/// C++ source, compiled by the host's compiler and loaded into this process.
class HostModule {
 public:
  HostModule(HostCompiler compiler, const std::string& source, const std::vector<Import>& imports,
             const std::string& cache_folder);
  ~HostModule();
  HostModule(const HostModule&) = delete;
  HostModule& operator=(const HostModule&) = delete;
  HostModule(HostModule&&) = delete;
  HostModule& operator=(HostModule&&) = delete;

  /// The address of a symbol with default visibility.
  [[nodiscard]] void* find(const std::string& symbol) const;

  /// Whether these bytes are the module's own code or constants.
  [[nodiscard]] bool holds(uintptr_t address, size_t bytes) const {
    return address >= begin_ && address <= end_ && bytes <= end_ - address;
  }

  /// A place is a call in the module's code.
  [[nodiscard]] uint32_t place_of(const void* return_address) const {
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(return_address) - 1 - begin_);
  }
  /// Notes that quote the lines of the device's source at those places, where they can be found.
  [[nodiscard]] std::vector<std::string> quote(std::string_view source, const std::vector<Witness>& witnesses) const;

 private:
  [[nodiscard]] std::vector<std::vector<int>> find_lines(const std::vector<uint32_t>& places) const;

  HostCompiler compiler_;
  std::string source_;
  void* handle_ = nullptr;
  uintptr_t begin_ = 0;
  uintptr_t end_ = 0;
};

/// Turns the sanitizers' hooks into calls of a device's two static functions:
///   `access(address, bytes, writes, caller)` before the code touches memory, and
///   `misbehave(what, address, caller)`, which must not return, for undefined behaviour.
template <typename Device>
class Hooks {
 public:
  static std::vector<Import> imports() {
    std::vector<Import> list = {{"__tsan_read_range", range<false>},
                                {"__tsan_write_range", range<true>},
                                {"memcpy", copy},
                                {"memmove", copy},
                                {"memset", fill},
                                {"__tsan_memcpy", copy},
                                {"__tsan_memmove", copy},
                                {"__tsan_memset", fill},
                                {"__ubsan_handle_type_mismatch_v1_abort", misaligned},
                                {"__ubsan_handle_out_of_bounds_abort", out_of_bounds},
                                {"tw_out_of_bounds", out_of_bounds},
                                {"__ubsan_handle_divrem_overflow_abort", divided_by_zero}};
    for (const std::string operation : {"add", "sub", "mul", "negate"}) {
      list.emplace_back("__ubsan_handle_" + operation + "_overflow_abort", overflowed);
    }
    add_sizes<1, 2, 4, 8, 16>(list);
    return list;
  }

 private:
  template <size_t... Bytes>
  static void add_sizes(std::vector<Import>& list) {
    for (const std::string prefix : {"__tsan_", "__tsan_unaligned_"}) {
      (list.emplace_back(prefix + "read" + std::to_string(Bytes), sized<Bytes, false>), ...);
      (list.emplace_back(prefix + "write" + std::to_string(Bytes), sized<Bytes, true>), ...);
    }
  }

  template <size_t Bytes, bool Writes>
  static void sized(uintptr_t address) {
    Device::access(address, Bytes, Writes, __builtin_return_address(0));
  }
  template <bool Writes>
  static void range(uintptr_t address, size_t bytes) {
    Device::access(address, bytes, Writes, __builtin_return_address(0));
  }
  static void* copy(void* to, const void* from, size_t bytes) {
    if (bytes == 0) return to;
    Device::access(reinterpret_cast<uintptr_t>(from), bytes, false, __builtin_return_address(0));
    Device::access(reinterpret_cast<uintptr_t>(to), bytes, true, __builtin_return_address(0));
    return std::memmove(to, from, bytes);
  }
  static void* fill(void* to, int value, size_t bytes) {
    if (bytes == 0) return to;
    Device::access(reinterpret_cast<uintptr_t>(to), bytes, true, __builtin_return_address(0));
    return std::memset(to, value, bytes);
  }
  static void misaligned(const void* /*check*/, uintptr_t address) {
    Device::misbehave("makes a misaligned access", address, __builtin_return_address(0));
  }
  static void out_of_bounds() {
    Device::misbehave("uses a subscript outside its array", 0, __builtin_return_address(0));
  }
  static void divided_by_zero() {
    Device::misbehave("divides an integer by zero, or the lowest one by -1", 0, __builtin_return_address(0));
  }
  static void overflowed() { Device::misbehave("overflows a signed integer", 0, __builtin_return_address(0)); }
};

}  // namespace tw::sim
