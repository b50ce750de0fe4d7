#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tw::sim {

/// The name of the device's source in `#line` directives and in the host compiler's messages.
constexpr std::string_view kSourceName = "kernel";

/// A folder for temporary files, deleted with the value. Fails with `io`.
class WorkFolder {
 public:
  WorkFolder();
  ~WorkFolder();
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  WorkFolder(WorkFolder&&) = delete;
  WorkFolder& operator=(WorkFolder&&) = delete;

  [[nodiscard]] std::string path_of(std::string_view name) const { return path_ + "/" + std::string(name); }
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view bytes) const;

 private:
  std::string path_;
};

/// This machine's C++ compiler: `$CXX`, else the first of `g++`, `c++` and `clang++` on the path.
class HostCompiler {
 public:
  /// Fails with `device` when there is none.
  HostCompiler();

  /// Changes whenever the compiler or its flags do.
  [[nodiscard]] std::string identity() const;

  /// `macros` are as after `-D`. The result has line markers.
  [[nodiscard]] std::string preprocess(std::string_view source, const std::vector<std::string>& macros) const;

  /// The bytes of a shared object whose memory accesses call the sanitizers' hooks. It must define them itself.
  [[nodiscard]] std::string compile(std::string_view source) const;

  /// For each offset into that object, its lines in `kSourceName`: the innermost, then those it was inlined into.
  /// Compiles again, since debugging information would slow every compile for the sake of the few that fault.
  [[nodiscard]] std::vector<std::vector<int>> find_lines(std::string_view source,
                                                         const std::vector<uint32_t>& offsets) const;

 private:
  /// Returns the path of what it made.
  [[nodiscard]] std::string run(const WorkFolder& folder, std::string_view source,
                                const std::vector<std::string>& flags) const;

  std::vector<std::string> command_;
};

}  // namespace tw::sim
