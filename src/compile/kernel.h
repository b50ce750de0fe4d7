#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compile/passes.h"
#include "compile/specialization.h"
#include "lang/module.h"
#include "program/program.h"
#include "program/specialize.h"
#include "target/gpu_plan.h"

namespace tw {

class ScheduleTemplate;
struct OpenProgram;

struct KernelOptions {
  std::optional<std::string> kernel;  // may be left out when the source holds only one
  std::string target = "cpu";
  std::optional<int> threads;  // by default, the target's cores
  std::optional<SourceFile> schedule;
  std::optional<std::string> tile;
  Precision precision = Precision::Full;
  std::optional<int> gpu;              // the ordinal of the GPU that holds the tensors, for a CUDA target
  std::optional<std::string> records;  // the file of tuning records; by default, the user's own
  std::vector<std::string> dynamic;    // the sizes that are left open
};

/// Checks the options against a target, which takes the place of the one that they name.
CompileOptions compile_options(KernelOptions options, Target target);

/// `f32` or `tf32`.
std::optional<Precision> parse_precision(std::string_view name);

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
  /// On a GPU: one for each parameter and then each result. Without any, tensors are aligned and scalars go by value.
  std::vector<GpuArgument> passing;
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
  [[nodiscard]] const CompileOptions& options() const;
  [[nodiscard]] const std::vector<std::string>& open_sizes() const;

  /// Compiles, or finds in the caches. Fails with `device` when this machine cannot run the target.
  [[nodiscard]] std::shared_ptr<const Specialization> specialize(const Signature& signature) const;

  /// What a call runs: as `specialize`, but where sizes are left open its code is shared by all their values.
  [[nodiscard]] std::shared_ptr<const Specialization> prepare_call(const Signature& signature) const;

  /// Makes later calls look at the tuning records again.
  void forget_specializations() const;

  /// With the sizes in `KernelOptions::dynamic` left open, so the signature need not give them.
  [[nodiscard]] std::shared_ptr<const OpenProgram> open_program(const Signature& signature) const;

  /// These need no hardware. All but the first fail with `unsupported` on `interp`.
  [[nodiscard]] std::shared_ptr<const Program> program(const Signature& signature) const;
  [[nodiscard]] std::string emit(const Signature& signature, Stage stage) const;
  [[nodiscard]] FitReport report_fit(const Signature& signature) const;
  /// The holes and the steps of the schedule in the options, which must have one.
  [[nodiscard]] ScheduleTemplate schedule_template(const Signature& signature) const;

 private:
  struct State;
  std::shared_ptr<State> state_;  // a compile that was interrupted may outlast the Kernel
};

}  // namespace tw
