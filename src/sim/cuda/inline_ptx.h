#pragma once

#include <string>

#include "sim/cuda/translate.h"
#include "sim/source_tokens.h"

namespace tw::sim {

/// One C++ statement, without its semicolon, for what is inside the parentheses of an `asm` statement. Adds its
/// instructions to `translation`.
std::string translate_inline_ptx(SourceTokens tokens, int line, const GpuDescription& gpu, Translation& translation);

}  // namespace tw::sim
