#pragma once

#include <string>
#include <vector>

#include "model/plan.h"
#include "program/work.h"

namespace tw::model {

struct Profile {
  struct Row {
    std::vector<std::string> nodes;
    TensorType result;
    size_t kernel = 0;  // the first step that has the same
    double seconds = 0;
    Work work;
    double peak_share = 0;  // of the arithmetic or of the bandwidth, whichever is nearer
  };

  std::vector<Row> rows;
  double seconds = 0;
  // The most that the target reaches, on a large product and on a large copy.
  double peak_operations = 0;
  double peak_bytes = 0;
};

/// The median of each step's time over some runs, in which the caches are as a whole run leaves them.
std::vector<double> median_step_times(Plan& plan, std::span<const HostTensor> inputs);

Profile profile(Plan& plan, std::span<const HostTensor> inputs);

/// A table for people.
std::string to_string(const Profile& profile);
/// "MatMul, Add, 2 Mul": the operators of some nodes, each of which is named "Operator 'name'".
std::string summarize(const std::vector<std::string>& nodes);

}  // namespace tw::model
