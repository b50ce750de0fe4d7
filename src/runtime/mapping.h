#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tw {

int64_t page_bytes();

/// Zeroed pages of its own, whose protection the owner may change.
class Mapping {
 public:
  /// Fails with `resources`. `purpose` completes "cannot allocate 3 GiB for ...".
  Mapping(int64_t bytes, std::string_view purpose);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  Mapping(Mapping&&) = delete;
  Mapping& operator=(Mapping&&) = delete;

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  size_t bytes_;
  std::byte* data_;
};

}  // namespace tw
