#pragma once

#include "onnx/file.h"

namespace tw::onnx {

/// With functions and loops expanded.
constexpr int64_t kMostNodes = 1'000'000;

/// Finds what is wrong whatever the inputs are. One `unsupported` error lists all that we lack. A name that is used
/// before it is made, as in a cycle, is a `name` error, and functions that recur or grow without bound are a `limit`
/// error.
void check_model(const File& file);

/// "Conv 'stem'", or without a name "Conv of 'y'".
std::string describe(const Node& node);

}  // namespace tw::onnx
