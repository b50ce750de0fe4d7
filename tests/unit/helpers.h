#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "support/diagnostic.h"

namespace tw {

/// The diagnostic that `action` throws. The test fails if it throws none.
template <typename Action>
Diagnostic failure_of(const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Error& error) {
    return error.diagnostic();
  }
  ADD_FAILURE() << "no error was thrown";
  return {};
}

/// A new folder, deleted with the value.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_(testing::TempDir() + "tilewright-XXXXXX") { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  TemporaryFolder(TemporaryFolder&&) = delete;
  TemporaryFolder& operator=(TemporaryFolder&&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Writes a file below it, and returns the file's path.
  std::string write(std::string_view name, std::string_view text) const {
    const std::filesystem::path file = std::filesystem::path(path_) / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << text;
    return file;
  }

 private:
  std::string path_;
};

}  // namespace tw
