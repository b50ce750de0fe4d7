#pragma once

#include <string>
#include <vector>

#include "compile/kernel.h"
#include "worker/channel.h"

namespace tw {

/// A kernel for one signature and one device, which need not be here. It needs a large stack.
struct Compilation {
  Program program;
  std::vector<GpuArgument> passing;
  CompileOptions options;

  Compilation(const SourceFile& source, const std::optional<std::string>& kernel, const Signature& signature,
              CompileOptions given);
  /// From `describe_compilation`.
  explicit Compilation(const Message& description);

  /// The recipes' holes, or the template's.
  [[nodiscard]] std::vector<Hole> holes() const;
  /// Fails with the refusal of a step or of the fit check.
  [[nodiscard]] std::string steps_of(const HoleValues& values) const;
  /// What a call gets with no schedule, no tile and no record.
  [[nodiscard]] std::string automatic_steps() const;
  /// As a record's steps are compiled.
  [[nodiscard]] std::string compile(std::string steps) const;
};

/// The first constructor's arguments, for another process of the same build.
Message describe_compilation(const SourceFile& source, const std::optional<std::string>& kernel,
                             const Signature& signature, const CompileOptions& options);

}  // namespace tw
