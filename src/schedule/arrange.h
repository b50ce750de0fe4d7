#pragma once

#include <string>
#include <vector>

#include "schedule/transforms.h"

namespace tw {

/// Stores the intermediate that an operation writes in another order. `layout` names the axes that are its subscripts
/// there; the dimensions that it leaves out go in front.
void arrange(TileProgram& program, const std::string& op_name, const std::vector<Digit>& layout);

}  // namespace tw
