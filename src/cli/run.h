#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/options.h"
#include "program/verify.h"
#include "program/work.h"
#include "sim/ascend/simulator.h"

namespace tw {

/// A result or an `inout` after the call.
struct OutputSummary {
  std::string name;
  ScalarType type = ScalarType::F32;
  std::vector<int64_t> shape;
  std::vector<Scalar> first_values;
  bool complete = false;  // `first_values` is all of it
  std::string path;       // empty unless it was saved
};

struct RunReport {
  std::string kernel;
  std::string target;
  std::optional<int> threads;  // of a CPU
  bool simulated = false;
  double seconds = 0;
  int64_t warm_calls = 0;  // 0 when the first call was not repeated, and `seconds` is its time
  double compile_seconds = 0;
  std::optional<CycleEstimate> estimate;  // of an Ascend
  std::string tuning;
  Work work;
  std::optional<Verification> verification;
  std::vector<std::string> random_inputs;
  std::vector<OutputSummary> outputs;
};

/// `call` gives its own time.
void time_warm_calls(const std::function<double()>& call, RunReport& report);
OutputSummary summarize(const std::string& name, ScalarType type, const std::vector<int64_t>& shape,
                        const std::byte* data, const CommandOptions& options);

/// Does all of `tilewright run` but the printing. Call it on a large stack.
RunReport run_kernel(const CommandOptions& options);

}  // namespace tw
