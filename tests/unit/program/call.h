#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "program/specialize.h"
#include "program/verify.h"

namespace tw {

/// The only kernel of `source`, with symbolic sizes.
Program parse(const std::string& source);

/// The same for these sizes, with dense arguments.
Program specialized(const std::string& source, const SizeValues& sizes = {});

/// The diagnostic that `action` fails with, or nothing.
std::optional<Diagnostic> failure_of(const std::function<void()>& action);

/// "code: message" of that diagnostic, or "no error".
std::string error_of(const std::function<void()>& action);

/// A specialised program with dense memory for its parameters and results, which start as zeros.
class Call {
 public:
  explicit Call(Program program);
  explicit Call(const std::string& source, const SizeValues& sizes = {}) : Call(specialized(source, sizes)) {}

  /// Elements are counted in row-major order, and cast from and to `double`.
  void set(const std::string& tensor, int64_t position, double value);
  void fill(const std::string& tensor, const std::vector<double>& values);
  void generate(const std::string& tensor, const std::function<double(int64_t)>& value_at);
  [[nodiscard]] double get(const std::string& tensor, int64_t position) const;
  [[nodiscard]] std::vector<double> values(const std::string& tensor) const;
  /// Fills every parameter: floats from [-1, 1), integers from 0 to 4.
  void randomize(unsigned seed = 1);

  /// Both remember the parameters as they were, for `verify`. The second runs another kernel with the same signature,
  /// which stands for a compilation of this one.
  void run();
  void run_as(const std::string& source, const SizeValues& sizes = {});
  /// For a test that writes the results itself.
  void remember_arguments() { before_ = memory_; }

  /// Has the call judged as a GPU's.
  void use_gpu(Precision precision = Precision::Full) {
    processor_ = Processor::Gpu;
    program_.precision = precision;
  }

  [[nodiscard]] Verification verify(int64_t effort = kVerificationEffort) const;
  [[nodiscard]] std::string verdict(int64_t effort = kVerificationEffort) const;

 private:
  [[nodiscard]] size_t find(const std::string& tensor) const;
  void run(const Program& program);

  Program program_;
  Processor processor_ = Processor::Cpu;
  std::vector<Buffer> tensors_;
  std::vector<std::vector<std::byte>> memory_;
  std::vector<std::vector<std::byte>> before_;
};

}  // namespace tw
