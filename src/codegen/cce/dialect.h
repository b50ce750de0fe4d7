#pragma once

#include "codegen/c_like/dialect.h"

namespace tw::cce {

class CceDialect final : public c_like::Dialect {
 public:
  [[nodiscard]] c_like::Code convert(ScalarType type, const c_like::Code& value) const override;
  [[nodiscard]] c_like::Code cast(ScalarType type, const c_like::Code& value) const override;
  [[nodiscard]] c_like::Code bitcast(ScalarType type, const c_like::Code& value) const override;
  [[nodiscard]] c_like::Code infinity(ScalarType type) const override;
  [[nodiscard]] std::string function(Op op, ScalarType type) const override;
  [[nodiscard]] std::string_view long_suffix() const override { return "ll"; }
  [[nodiscard]] bool reserves(std::string_view name) const override;
};

}  // namespace tw::cce
