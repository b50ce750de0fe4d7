#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "lang/module.h"
#include "program/program.h"
#include "runtime/index_failure.h"

namespace tw {

/// The parameters and then the results, as a call takes them.
std::vector<Buffer> tensors_of(const Program& program);

/// A kernel made ready to run for one signature. It may outlive its Kernel, and may run on many threads at once.
class Specialization {
 public:
  virtual ~Specialization() = default;
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;
  Specialization(Specialization&&) = delete;
  Specialization& operator=(Specialization&&) = delete;

  [[nodiscard]] const Program& program() const { return program_; }
  /// From the signature to loaded code; short when the disk cache had the code.
  [[nodiscard]] double compile_seconds() const { return compile_seconds_; }
  /// Words on the record that gave its schedule; empty if none did.
  [[nodiscard]] const std::string& tuning() const { return tuning_; }
  /// The host's memory that compiled code takes for each call, beside its arguments and results.
  [[nodiscard]] virtual int64_t scratch_bytes() const { return 0; }
  /// `data` holds the address, in the host's memory, of element 0 of each parameter, then of each (dense) result. The
  /// caller sees to it that no written tensor overlaps another (runtime/view.h). Fails with `index` or `resources`.
  virtual void run(std::span<std::byte* const> data) const = 0;

 protected:
  Specialization(Module module, Program program) : module_(std::move(module)), program_(std::move(program)) {}

  [[nodiscard]] const SourceFile& source() const { return module_.source(); }
  /// Fails with `index`, if there was a failure.
  void report(const std::optional<IndexFailure>& failure) const;

 private:
  friend class Kernel;

  Module module_;
  Program program_;
  double compile_seconds_ = 0;
  std::string tuning_;
};

}  // namespace tw
