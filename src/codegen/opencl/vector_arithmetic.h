#pragma once

#include <string>
#include <vector>

#include "codegen/c_like/arithmetic.h"
#include "codegen/opencl/dialect.h"
#include "codegen/opencl/vector_library.h"

namespace tw::opencl {

/// What the name of each function that holds a work-item's code starts with.
constexpr std::string_view kBodyPrefix = "body_of_";

/// OpenCL C for a device that is a CPU, whose real functions are already expanded by `expand_math`.
class VectorDialect final : public OpenClDialect {
 public:
  using OpenClDialect::OpenClDialect;

  [[nodiscard]] c_like::Code convert(ScalarType type, const c_like::Code& value) const override;
  [[nodiscard]] std::string function(Op op, ScalarType type) const override;
  [[nodiscard]] bool reserves(std::string_view name) const override;
  [[nodiscard]] bool narrows_indices() const override { return false; }
  [[nodiscard]] std::string type_name(ScalarType type, int lanes) const override;
};

/// Spells the nodes that give or take vectors, as `fit_to_device` leaves them, all but Read. A vector of `bool`s is a
/// mask, of whatever width its comparison had.
class VectorArithmetic {
 public:
  VectorArithmetic(const VectorDialect& dialect, VectorLibrary& library, bool has_fma)
      : dialect_(dialect), scalars_(dialect), library_(library), has_fma_(has_fma) {}

  /// The vectors that a Shuffle picks from must be names.
  c_like::Code apply(const Expr& node, const std::vector<c_like::Code>& operands);
  /// A mask as wide as the lanes of `type`.
  [[nodiscard]] c_like::Code mask_for(ScalarType type, const c_like::Code& mask) const;

 private:
  [[nodiscard]] c_like::Code element(const Expr& node, const c_like::Code& scalar) const;
  [[nodiscard]] c_like::Code ramp(const Expr& node, const c_like::Code& base) const;
  [[nodiscard]] c_like::Code shuffle(const Expr& node, const std::vector<c_like::Code>& sources) const;
  [[nodiscard]] c_like::Code choice(const Expr& node, const std::vector<c_like::Code>& operands) const;
  c_like::Code elementwise(const Expr& node, const std::vector<c_like::Code>& operands);
  std::string function(Op op, VectorType type);

  const VectorDialect& dialect_;
  c_like::Arithmetic scalars_;
  VectorLibrary& library_;
  bool has_fma_;
};

}  // namespace tw::opencl
