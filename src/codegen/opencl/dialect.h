#pragma once

#include "codegen/c_like/dialect.h"
#include "target/opencl_description.h"

namespace tw::opencl {

/// The scalar expressions of OpenCL C 1.2 on one device, with the functions of library.h. A half is held as its bits,
/// so it needs no extension.
class OpenClDialect : public c_like::Dialect {
 public:
  explicit OpenClDialect(const OpenClDescription& device) : device_(device) {}

  [[nodiscard]] c_like::Code convert(ScalarType type, const c_like::Code& value) const override;
  [[nodiscard]] c_like::Code cast(ScalarType type, const c_like::Code& value) const override;
  [[nodiscard]] c_like::Code bitcast(ScalarType type, const c_like::Code& value) const override;
  [[nodiscard]] c_like::Code infinity(ScalarType type) const override;
  [[nodiscard]] std::string function(Op op, ScalarType type) const override;
  [[nodiscard]] bool has_exact_quotient(ScalarType type) const override;
  [[nodiscard]] std::string_view long_suffix() const override { return "L"; }
  [[nodiscard]] bool reserves(std::string_view name) const override;

 private:
  const OpenClDescription& device_;
};

/// OpenCL's own name for a type, to which a number of lanes may be added. Halves and `bool`s have that of their bits.
std::string_view native_name(ScalarType type);

}  // namespace tw::opencl
