#pragma once

#include <string>
#include <vector>

#include "builder/formula.h"

namespace tw::builder {

/// An equal formula that `is_printable`. The language cannot name a value inside an expression, so where sharing would
/// multiply the text, or where it nests too deeply, parts become tensors of their own: they get `name`, and are added
/// to `parts`. Each keeps the guards that it stood under. Fails with `limit` where that is not enough.
FormulaRef split_off_parts(const FormulaRef& formula, const std::string& name, std::vector<TensorRef>& parts);

}  // namespace tw::builder
