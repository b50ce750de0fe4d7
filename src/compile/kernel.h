#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compile/passes.h"
#include "lang/module.h"
#include "program/program.h"
#include "program/specialize.h"

namespace tw {

struct KernelOptions {
  std::optional<std::string> kernel;  // may be left out when the source holds only one
  std::string target = "cpu";
  std::optional<int> threads;  // by default, the target's cores
  std::optional<SourceFile> schedule;
};

/// How many specialisations a Kernel keeps loaded. Older ones come back from the disk cache.
constexpr size_t kKeptSpecializations = 256;

/// What is known of one argument. Without a type it takes its parameter's, and without a layout it is dense.
struct Argument {
  std::optional<ScalarType> type;
  std::optional<ArgumentLayout> layout;
};

/// All that selects a specialisation.
struct Signature {
  std::vector<Argument> arguments;  // one for each of `Kernel::parameters`, or none at all
  TypeArguments types;              // type parameters by name
  SizeValues sizes;
};

/// A kernel made ready to run for one signature. It may outlive its Kernel, and may run on many threads at once.
class Specialization {
 public:
  Specialization() = default;
  virtual ~Specialization() = default;
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;
  Specialization(Specialization&&) = delete;
  Specialization& operator=(Specialization&&) = delete;

  [[nodiscard]] virtual const Program& program() const = 0;
  /// From the signature to loaded code; short when the disk cache had the code.
  [[nodiscard]] virtual double compile_seconds() const = 0;
  /// The memory that compiled code takes for each call, beside its arguments and results.
  [[nodiscard]] virtual int64_t scratch_bytes() const = 0;
  /// `data` holds the address of element 0 of each parameter, then of each (dense) result. The caller sees to it that
  /// no written tensor overlaps another (runtime/view.h). Fails with `index` or `resources`.
  virtual void run(std::span<std::byte* const> data) const = 0;
};

/// One kernel of a source file, for one target. Any thread may call any method, on a stack of any size, and every error
/// quotes the source. To walk a Program yourself, use support/large_stack.h.
class Kernel {
 public:
  /// Parses the source and finds the kernel and the target, which need not be able to run here.
  Kernel(SourceFile source, KernelOptions options);
  ~Kernel();
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  Kernel(Kernel&&) = delete;
  Kernel& operator=(Kernel&&) = delete;

  [[nodiscard]] const SourceFile& source() const;
  [[nodiscard]] const KernelSignature& declaration() const;
  [[nodiscard]] const std::string& name() const { return declaration().name; }
  [[nodiscard]] const std::vector<ParameterSignature>& parameters() const { return declaration().parameters; }
  [[nodiscard]] const std::vector<std::string>& type_parameters() const { return declaration().type_parameters; }
  [[nodiscard]] const std::vector<std::string>& result_names() const { return declaration().results; }
  [[nodiscard]] const CompileOptions& options() const;

  /// Compiles, or finds in the caches. Fails with `device` when this machine cannot run the target.
  [[nodiscard]] std::shared_ptr<const Specialization> specialize(const Signature& signature) const;

  /// These need no hardware. The last two fail with `unsupported` on `interp`.
  [[nodiscard]] std::shared_ptr<const Program> program(const Signature& signature) const;
  [[nodiscard]] std::string emit(const Signature& signature, Stage stage) const;
  [[nodiscard]] FitReport report_fit(const Signature& signature) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tw
