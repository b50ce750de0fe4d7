#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/shadow.h"
#include "target/ascend.h"

namespace tw::sim::ascend {

constexpr size_t kBlock = kAscendBlockBytes;

/// A core's buffer, or a tensor in global memory. Its spare block may be read, and is junk.
struct Memory {
  Memory(std::string title, size_t bytes, bool writable)
      : name(std::move(title)),
        size(bytes),
        is_writable(writable),
        data(bytes + kBlock, kFresh),
        junk(bytes + kBlock, 1) {
    std::fill_n(data.rbegin(), kBlock, kSpare);
  }

  /// It is a NaN in each float type.
  static constexpr std::byte kFresh{0xFF};
  static constexpr std::byte kSpare{0x5A};

  void set(std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, data.begin());
    std::fill_n(junk.begin(), bytes.size(), 0);
  }

  void start_launch() {
    bytes_read = 0;
    if (is_writable) shadow.emplace(data.size(), Shadow::History::Concurrent);
  }

  std::string name;
  size_t size;
  bool is_writable;
  bool is_global = true;
  std::map<size_t, size_t> tensors;  // the sizes by offset of those in it that this launch has, if it holds several
  std::vector<std::byte> data;
  std::vector<uint8_t> junk;  // 1 for each byte that was never written, or was computed from such a one
  std::optional<Shadow> shadow;
  size_t bytes_read = 0;   // in this launch
  size_t written_end = 0;  // on this core
};

struct Address {
  Memory* memory = nullptr;
  size_t offset = 0;

  Address operator+(int64_t bytes) const { return {memory, offset + static_cast<size_t>(bytes)}; }
  bool operator==(const Address&) const = default;
  [[nodiscard]] std::byte* data() const { return memory->data.data() + offset; }
  [[nodiscard]] uint8_t* junk() const { return memory->junk.data() + offset; }
};

}  // namespace tw::sim::ascend
