#pragma once

#include "cli/report.h"
#include "support/extension.h"

namespace tw {

inline bool is_model(const CommandOptions& options) {
  return options.request >= Request::Run && options.request <= Request::Build && has_extension(options.file, ".onnx");
}

/// Refuses the options that only a kernel takes.
KernelOptions read_model_options(const CommandOptions& options);

/// `run`, `check`, `emit` or `tune`, on an ONNX model. Call it on a large stack.
Report perform_on_model(const CommandOptions& options);

}  // namespace tw
