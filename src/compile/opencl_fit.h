#pragma once

#include <string>
#include <vector>

#include "program/program.h"
#include "target/target.h"

namespace tw {

/// Fails with `unsupported`, at the place in the source, if a specialised program computes in a type that the OpenCL
/// device lacks.
void require_capabilities(const Program& program, const Target& target);

/// A line for each rule of the language's arithmetic that the program leans on and the OpenCL device cannot keep.
std::vector<std::string> advise_on_arithmetic(const Program& program, const Target& target);

/// The machine code that the device's driver makes of a source. Fails with `unsupported` if it gives none as text.
std::string assemble_opencl(const std::string& source, const Target& target);

}  // namespace tw
