#pragma once

#include "lower/gpu/online/online_launch.h"

namespace tw {

/// A step as it is in a tile that no mask cuts, and that does not reach past the end of the columns.
struct InnerForm {
  Expr
      premise;  // holds only in such tiles, and is the same for the whole block; `true` if the step is no simpler there
  Expr value;
  bool has_all_columns = false;
};

InnerForm inner_form(const FragmentStep& step);

}  // namespace tw
