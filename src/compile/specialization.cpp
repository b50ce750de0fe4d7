#include "compile/specialization.h"

#include "program/interpreter.h"

namespace tw {

std::vector<Buffer> tensors_of(const Program& program) {
  std::vector<Buffer> tensors = program.parameters;
  tensors.insert(tensors.end(), program.results.begin(), program.results.end());
  return tensors;
}

void Specialization::report(const std::optional<IndexFailure>& failure) const {
  if (!failure) return;
  with_source(source(), [&] { fail_index(program_.checks.at(failure->site), failure->value); });
}

}  // namespace tw
