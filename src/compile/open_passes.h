#pragma once

#include <string>
#include <vector>

#include "compile/passes.h"
#include "lower/lane_ir.h"
#include "program/open_program.h"
#include "program/slicing.h"
#include "records/store.h"

namespace tw {

// For a CPU, and on a large stack. The code has a version for each of a few ranges of the open sizes.

/// One entry, which checks the sizes, measures the scratch memory and chooses a version: see program/open_call.h.
LaneProgram lower_open(const OpenProgram& open, const CompileOptions& options, const RecordStore& records);
std::string emit_open(const OpenProgram& open, const CompileOptions& options, const RecordStore& records, Stage stage);
/// Text that changes when the records would change the code.
std::string describe_open_records(const OpenProgram& open, const CompileOptions& options, const RecordStore& records);
/// Of the version that serves these values, or the largest where one is not given.
FitReport report_open_fit(const OpenProgram& open, const CompileOptions& options, const RecordStore& records,
                          const SizeValues& values);

// For any other device.

/// The specialised program of a piece with this many slices.
Program piece_program(const OpenProgram& open, int64_t slices);
/// What every piece can count on, if the whole tensors come as `passing` says.
std::vector<GpuArgument> piece_passing(const Slicing& slicing, std::vector<GpuArgument> passing);

}  // namespace tw
