#include "codegen/opencl/formulas.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "codegen/c_like/body_printer.h"
#include "codegen/c_like/library.h"
#include "codegen/opencl/dialect.h"
#include "lower/math/expand.h"
#include "lower/vectorizer.h"

namespace tw::opencl {
namespace {

struct Formula {
  Op op;
  std::string_view stem;
  bool needs_fma;  // to do without `f64`; OpenCL's is exact even where it is slow
};

constexpr auto kFormulas = std::to_array<Formula>({
    {Op::Log1p, "log1p", false},  // PoCL's loses the sign of the least subnormal
    {Op::Tan, "tan", true},
    {Op::Tanh, "tanh", false},
    {Op::Erf, "erf", false},
    {Op::Sigmoid, "sigmoid", false},
    {Op::Atan2, "atan2", false},
    {Op::Pow, "pow", true},
    {Op::FloorDiv, "floor_div", true},
    {Op::Mod, "floor_mod", true},
});

constexpr std::array kTypes = {ScalarType::F32, ScalarType::F64};

/// What remains of an operation in its own formula stands for the device's function, and takes the rare arguments.
class FormulaDialect final : public OpenClDialect {
 public:
  using OpenClDialect::OpenClDialect;

  [[nodiscard]] std::string function(Op op, ScalarType type) const override {
    if (!is_float(type) || !has_formula(op)) return OpenClDialect::function(op, type);
    return op == Op::Mod ? "fmod" : std::string(name_of(op));
  }
};

class FormulaPrinter final : c_like::BodyPrinter {
 public:
  using BodyPrinter::BodyPrinter;

  std::string print(const std::string& name, const std::vector<Var>& operands, const Buffer& result) {
    const std::string_view type = name_of(result->type);
    std::vector<std::string> parameters;
    parameters.reserve(operands.size());
    for (const Var& operand : operands)
      parameters.push_back(fmt::format("{} {}", type, name_variable(operand, operand.type())));
    const std::string returned = name_buffer(result, true);
    line(fmt::format("{} {};", type, returned));
    return fmt::format("\nstatic {} {}({}) {{\n{}  return {};\n}}\n", type, name, c_like::joined(parameters),
                       print_body(), returned);
  }

 private:
  void print_special(const LaneStatement& /*statement*/) override { fail_internal("a formula is not arithmetic"); }
};

std::string print_formula(const Formula& formula, ScalarType type, const OpenClDescription& device) {
  std::vector<Var> operands = {make_var("x", type)};
  if (formula.op >= Op::Add) operands = {make_var("a", type), make_var("b", type)};
  const Buffer result = make_buffer({.name = "result", .type = type});
  const bool is_fused = formula.needs_fma || device.has_fma || type == ScalarType::F64;
  LaneBuilder builder;
  const Expr value = Vectorizer(builder).emit(expand_real(call(formula.op, operands), is_fused, false));
  builder.add({LaneWrite{.buffer = result, .offset = index_constant(0), .value = value}});
  const LaneBlock body = builder.finish();
  const FormulaDialect dialect(device);
  return FormulaPrinter(dialect, body).print(formula_name(formula.op, type), operands, result);
}

}  // namespace

bool has_formula(Op op) { return std::ranges::count(kFormulas, op, &Formula::op) > 0; }

std::string formula_name(Op op, ScalarType type) {
  return fmt::format("{}_{}", std::ranges::find(kFormulas, op, &Formula::op)->stem, name_of(type));
}

bool is_formula_name(std::string_view name) {
  return (name.ends_with("_f32") || name.ends_with("_f64")) &&
         std::ranges::count(kFormulas, name.substr(0, name.rfind('_')), &Formula::stem) > 0;
}

std::string formulas_for(std::string_view code, const OpenClDescription& device) {
  const std::unordered_set<std::string_view> words = c_like::words_in(code);
  std::string text;
  for (const Formula& formula : kFormulas) {
    for (const ScalarType type : kTypes) {
      if (words.contains(formula_name(formula.op, type))) text += print_formula(formula, type, device);
    }
  }
  return text;
}

}  // namespace tw::opencl
