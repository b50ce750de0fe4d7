#pragma once

#include "lang/syntax.h"

namespace tw::lang {

/// Fails with `syntax` or `limit`, or with `type` for a number that no type holds.
FileSyntax parse_file(const SourceFile& source);

}  // namespace tw::lang
