#pragma once

#include <string>
#include <vector>

#include "export/function.h"

namespace tw {

/// The processors that a library has code for.
struct LibraryTargets {
  Target first;             // as given: a model's weights are laid out for it
  std::vector<Target> all;  // in the order in which a call tries them

  /// Of the machine that calls the library.
  [[nodiscard]] Architecture architecture() const;
};

/// Reads one target, or several with commas between. One x86-64 processor brings the levels below it, and `cpu` every
/// level. Fails with `unsupported` unless all are CPUs of one architecture, or all are CUDA GPUs.
LibraryTargets choose_library_targets(const std::string& spellings);

/// Those that it has code for, each once.
std::vector<std::string> target_names(const ExportedFunction& function);

}  // namespace tw
