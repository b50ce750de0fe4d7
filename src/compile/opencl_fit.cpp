#include "compile/opencl_fit.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "expr/traverse.h"
#include "runtime/opencl/built_source.h"
#include "support/overloaded.h"
#include "target/opencl_description.h"

namespace tw {
namespace {

using Test = std::function<bool(const Expr&)>;

/// Only a Load knows its place, so any other node is put at a Load inside it, or else at `statement`.
std::optional<SourceLoc> find_in(const Expr& root, SourceLoc statement, const Test& test) {
  std::optional<SourceLoc> found;
  visit(root, [&](const Expr& node) {
    if (found || !test(node)) return;
    const std::vector<Expr> loads = collect(node, Op::Load);
    found = !loads.empty() && loads.back()->loc.line > 0 ? loads.back()->loc : statement;
  });
  return found;
}

/// The place of the first expression that passes the test.
std::optional<SourceLoc> find_in(const Statements& statements, const Test& test) {
  std::optional<SourceLoc> found;
  const auto search = [&](const Expr& root, SourceLoc statement = {}) {
    if (!found) found = find_in(root, statement, test);
  };
  const auto enter = [&](const Statements& inner) {
    if (!found) found = find_in(inner, test);
  };
  for (const Statement& statement : statements) {
    std::visit(Overloaded{[&](const Definition& definition) { search(definition.value, definition.tensor->loc); },
                          [&](const Update& update) {
                            search(update.value, update.target->loc);
                            search(update.target, update.target->loc);
                          },
                          [&](const ForStatement& loop) {
                            search(loop.begin);
                            search(loop.end);
                            enter(loop.body);
                          },
                          [&](const IfStatement& branch) {
                            search(branch.condition);
                            enter(branch.then_body);
                            enter(branch.else_body);
                          }},
               statement.node);
  }
  return found;
}

}  // namespace

void require_capabilities(const Program& program, const Target& target) {
  if (target.opencl->has_f64()) return;
  const auto place = find_in(program.body, [](const Expr& node) { return node.type() == ScalarType::F64; });
  if (!place) return;
  fail(Code::Unsupported,
       fmt::format("'{}' computes in f64, and '{}' ({}) lacks cl_khr_fp64", program.name, target.spelling, target.name),
       *place, "use f32, or another device; `tilewright devices` lists the extensions of each");
}

std::vector<std::string> advise_on_arithmetic(const Program& program, const Target& target) {
  const auto computes = [&](const Test& test) {
    return find_in(program.body, [&](const Expr& node) { return node.type() == ScalarType::F32 && test(node); });
  };
  std::vector<std::string> advice;
  if (!target.opencl->has_subnormals && computes([](const Expr& node) { return node.op() != Op::Load; })) {
    advice.emplace_back(
        "this device may take subnormal f32 and bf16 values, those below 1.2e-38, for zero, in operands and in "
        "results");
  }
  const auto divides = [](const Expr& node) { return node.op() == Op::Div || node.op() == Op::Sqrt; };
  if (!target.opencl->has_exact_division && computes(divides)) {
    advice.emplace_back(
        "this device does not round f32 quotients and square roots exactly: each takes a correction, after which a few "
        "in a million are 1 ulp off, and those of operands below 1e-30 up to 3");
  }
  return advice;
}

std::string assemble_opencl(const std::string& source, const Target& target) {
  const bool is_present = target.ordinal >= 0;
  std::string text = is_present ? opencl::assembly_of(*opencl::build(opencl::open_device(target.ordinal), source)) : "";
  if (!text.empty()) return text;
  fail(Code::Unsupported,
       is_present ? fmt::format("the driver of '{}' does not give its machine code as text", target.spelling)
                  : fmt::format("only a driver can assemble OpenCL C, and '{}' is only described", target.spelling),
       {}, "`--stage source` prints the OpenCL C");
}

}  // namespace tw
