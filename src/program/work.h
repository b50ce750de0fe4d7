#pragma once

#include "program/program.h"

namespace tw {

struct Work {
  double operations = 0;  // arithmetic on data, without that on indices; a multiply-add is 2
  double bytes = 0;       // of the arguments that must be read and written at least once
};

/// Estimates what one call of a specialised program has to do, whatever its schedule.
Work count_work(const Program& program);

}  // namespace tw
