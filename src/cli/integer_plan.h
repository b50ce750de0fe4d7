#pragma once

#include <map>
#include <vector>

#include "program/program.h"

namespace tw {

/// How to draw the elements of an integer parameter.
struct IntegerPlan {
  Interval range;
  bool ascending = false;  // it gives both ends of a loop, as the row offsets of a sparse matrix do
};

/// Plans for the `random` integer parameters of a specialised program, under which the subscripts that they reach stay
/// in range wherever interval arithmetic can see a way. `given` holds the ranges of the other integer parameters.
std::map<Buffer, IntegerPlan> plan_integers(const Program& program, const std::vector<Buffer>& random,
                                            std::map<Buffer, Interval> given);

}  // namespace tw
