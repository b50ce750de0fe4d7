#pragma once

#include <map>
#include <string>
#include <vector>

#include "lower/lane_ir.h"

namespace tw::cuda {

/// One parameter of the function that wraps an instruction: an operand, or a pointer to several that are neighbours in
/// an array.
struct WrapperParameter {
  const LaneOperand* first = nullptr;
  size_t count = 1;
  ScalarType type = ScalarType::U32;  // of the operands' registers
};

std::vector<WrapperParameter> parameters_of(const LaneInstruction& instruction);

/// The functions that wrap the distinct instructions of a module.
class Wrappers {
 public:
  std::string name_for(const LaneInstruction& instruction, const std::vector<WrapperParameter>& parameters);
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::map<std::string, std::string> names_;  // by stem and definition
  std::map<std::string, int> claims_;
  std::string text_;
};

}  // namespace tw::cuda
