#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tw {

/// Compiled code in a folder that processes share. It never fails: what cannot be read is a miss, and what cannot be
/// written is dropped. An entry is found only for the very build of the compiler that made it.
class DiskCache {
 public:
  static constexpr int64_t kDefaultCapacityBytes = 256 << 20;

  /// `build` identifies that compiler. If it or `folder` is empty, the cache is off.
  DiskCache(std::string folder, std::string build, int64_t capacity_bytes = kDefaultCapacityBytes);

  [[nodiscard]] const std::string& folder() const { return folder_; }

  [[nodiscard]] std::optional<std::string> load(std::string_view key) const;
  void store(std::string_view key, std::string_view code) const;

 private:
  std::string folder_;
  int64_t capacity_bytes_;
  std::string build_;
};

}  // namespace tw
