#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compile/passes.h"
#include "records/store.h"

namespace tw {

/// What to compile, once the tuning records have had their say.
struct Tuned {
  const Program& program;  // it may have the names of the kernel that was tuned
  CompileOptions options;
  std::string origin;         // for people; empty if no record applies
  std::string foreign_names;  // empty unless `program` has them
};

/// Calls `compile` with the best record for the problem, or for a near shape. Where there is none, or `compile` refuses
/// it, the problem goes as it is.
void compile_with_records(const RecordStore& store, const Program& program, const std::vector<GpuArgument>& passing,
                          const CompileOptions& options, const std::function<void(const Tuned&)>& compile);

/// The options that replay these steps.
CompileOptions with_steps(CompileOptions options, std::string steps);

}  // namespace tw
