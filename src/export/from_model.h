#pragma once

#include <string>
#include <vector>

#include "export/function.h"
#include "export/targets.h"
#include "onnx/model.h"

namespace tw {

/// The function `run`, for the shapes of the feeds. It takes them in the model's order, but for those whose values
/// decide a shape: they are fixed, so none may be in `made_up`. Call it on a large stack.
ExportedFunction export_model(onnx::Model& model, const onnx::Feeds& feeds, const std::vector<std::string>& made_up,
                              const LibraryTargets& targets);

}  // namespace tw
