#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace tw::onnx {

/// A file that stays open, since weights are read from it for as long as its model lives.
class OpenFile {
 public:
  /// Fails with `io` unless it is a regular file.
  explicit OpenFile(std::string path);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  OpenFile(OpenFile&&) = delete;
  OpenFile& operator=(OpenFile&&) = delete;

  [[nodiscard]] int64_t size() const { return size_; }
  /// Only the pages that `action` touches are read.
  void with_contents(const std::function<void(std::string_view)>& action) const;
  /// Fails with `io` if the file was written since it was opened.
  void read(int64_t offset, int64_t bytes, std::byte* to) const;

 private:
  [[noreturn]] void refuse(std::string_view why) const;

  std::string path_;
  int descriptor_;
  int64_t size_ = 0;
  int64_t written_at_ = 0;
};

/// Where a model's external data lies. Fails with `io` unless that is, after all links, under the model's folder or
/// under that of the file which the model is itself a link to.
std::filesystem::path external_path(const std::filesystem::path& model, const std::string& location);

}  // namespace tw::onnx
