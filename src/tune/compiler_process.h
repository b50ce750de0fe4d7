#pragma once

#include <memory>
#include <string>
#include <vector>

#include "schedule/hole_values.h"
#include "tune/process.h"

namespace tw {

/// Does a Compilation's work in another process, so that a candidate which crashes the compiler or keeps it too long
/// costs one trial.
class CompilerProcess {
 public:
  /// `command` runs `tilewright`, and `problem` is from `describe_compilation`.
  CompilerProcess(const std::vector<std::string>& command, const Message& problem)
      : command_(command), problem_(problem) {}

  /// Starts the process unless it is running, and returns at once. Call it on a thread that outlives this object.
  void start();
  [[nodiscard]] bool is_running() const { return process_ != nullptr; }

  std::string steps_of(const HoleValues& values, const Patience& patience);
  std::string automatic_steps(const Patience& patience);
  std::string compile(const std::string& steps, const Patience& patience);

 private:
  std::string ask(std::string_view verb, std::string_view text, const Patience& patience);

  const std::vector<std::string>& command_;
  const Message& problem_;
  std::unique_ptr<Process> process_;
  bool knows_problem_ = false;
};

/// The other end, which is `tilewright compiler`. It needs a large stack, and ends the process.
[[noreturn]] void serve_as_compiler();

}  // namespace tw
