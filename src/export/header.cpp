#include "export/header.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "export/c_names.h"
#include "export/runtime/call.h"
#include "export/targets.h"
#include "expr/print.h"

namespace tw {
namespace {

using Role = ExportedFunction::Role;

constexpr const char* kHeader = R"(/* Written by `tilewright build`, for {targets}.
 * Link with -l{name}{libm}. Any number of threads may call these functions at once. */
#ifndef TILEWRIGHT_LIBRARY_{name}_H
#define TILEWRIGHT_LIBRARY_{name}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* What a function returns in place of 0. Every library has the same numbers. */
{codes}
#ifndef TILEWRIGHT_CONTEXT_VERSION_{version}
#define TILEWRIGHT_CONTEXT_VERSION_{version} {version}
#endif

/* Start with zeros, which are the defaults, and set what you need. A call writes only to `error`, so
 * calls that may fail at the same time need a buffer each. */
{typedef}struct {name}_context {{
  /* TILEWRIGHT_CONTEXT_VERSION_{version}, which 0 also means. */
  uint32_t version;
  /* On a CPU, the most threads that work on a call. 0 chooses by the cores; 1 uses the calling thread alone. */
  int32_t threads;
  /* Is passed to the three functions below. */
  void* user;
  /* One block for a call's intermediate tensors, with any alignment; NULL if there is no room. For a GPU it is the
   * GPU's memory, and work that uses it may still be in `stream` when it is given back. */
  void* (*allocate)(void* user, int64_t bytes);
  void (*deallocate)(void* user, void* memory);
  /* Calls task(closure, index) for each index from 0 to count - 1, on any threads and in any order, and returns when
   * all have. `count` is at most `threads`. */
  void (*parallel_for)(void* user, int64_t count, void (*task)(void* closure, int64_t index), void* closure);
  /* On a GPU, the CUstream or cudaStream_t that gets the work. */
  void* stream;
  /* Where a failure is described, in at most `error_bytes` bytes with the final zero. */
  char* error;
  int64_t error_bytes;
}}{alias};

/* The context may be NULL. Tensors are contiguous and row-major, in {memory}, and one that is written
 * overlaps no other. */
{functions}
#ifdef __cplusplus
}}
#endif

#endif
)";

std::string error_macros() {
  std::string text;
  for (const Code code : {Code::Type, Code::Shape, Code::Bounds, Code::Index, Code::Resources, Code::Unsupported,
                          Code::Device, Code::Timeout, Code::Crash, Code::Limit}) {
    std::string name(name_of(code));
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
    text += fmt::format("#ifndef TILEWRIGHT_ERROR_{0}\n#define TILEWRIGHT_ERROR_{0} {1}\n#endif\n", name,
                        exported::status_of(code));
  }
  return text;
}

/// C has no type for `f16` or `bf16`, and each library of C++ has its own.
std::string c_type_of(const ExportedFunction::Argument& argument) {
  const ScalarType type = argument.type;
  const bool is_value = argument.role <= Role::Value;
  const std::string element = type == ScalarType::Bool ? "bool"
                              : is_integer(type) ? fmt::format("{}int{}_t", is_signed(type) ? "" : "u", bits_of(type))
                              : type == ScalarType::F64    ? "double"
                              : is_half(type) && !is_value ? "void"
                                                           : "float";
  return is_value ? element : (argument.role == Role::Input ? "const " : "") + element + "*";
}

std::string describe(const ExportedFunction::Argument& argument) {
  std::vector<std::string> extents;
  extents.reserve(argument.shape.size());
  for (const Expr& extent : argument.shape) {
    std::string text = to_string(extent);
    // No slash can stand in a comment.
    for (size_t at = text.find("//"); at != std::string::npos; at = text.find("//")) text.replace(at, 2, "div");
    extents.push_back(std::move(text));
  }
  const char* role = argument.role == Role::Result ? "result " : argument.role == Role::InOut ? "inout " : "";
  return inert_in_comment(fmt::format("{}{}: {}{}", role, argument.name,
                                      argument.role == Role::Size ? "size" : name_of(argument.type),
                                      extents.empty() ? "" : fmt::format("[{}]", fmt::join(extents, ", "))));
}

/// Parameters have no names, since any might be a keyword or a macro of the program that includes this.
std::string declare(const std::string& library, const std::string& context, const ExportedFunction& function) {
  std::vector<std::string> sizes;
  for (const auto& [name, value] : function.fixed_sizes) sizes.push_back(fmt::format("{} = {}", name, value));
  std::string text =
      sizes.empty() ? "\n"
                    : fmt::format("\n/* For {}. */\n", inert_in_comment(fmt::format("{}", fmt::join(sizes, ", "))));
  for (const std::string& input : function.built_in_inputs)
    text += fmt::format("/* The values of the input '{}' are built in. */\n", inert_in_comment(input));
  for (const Diagnostic& refusal : function.refusals) {
    if (refusal.code != Code::Limit) text += fmt::format("/* Refused: {}. */\n", inert_in_comment(refusal.message));
  }
  text += fmt::format("int {}(\n    const {}*", c_function_name(library, function.name), context);
  for (const ExportedFunction::Argument& argument : function.arguments)
    text += fmt::format(",\n    {} /* {} */", c_type_of(argument), describe(argument));
  return text + ");\n";
}

}  // namespace

std::string write_header(const std::string& name, const std::vector<ExportedFunction>& functions, bool needs_libm) {
  // A struct may share its name with a function, and a typedef may not.
  const bool has_alias = std::ranges::count(functions, "context", &ExportedFunction::name) == 0;
  const std::string context = (has_alias ? "" : "struct ") + name + "_context";
  std::string declarations;
  for (const ExportedFunction& function : functions) declarations += declare(name, context, function);
  const bool is_for_gpu = functions.front().variants.front().target.kind == TargetKind::Cuda;
  return fmt::format(
      fmt::runtime(kHeader), fmt::arg("name", name),
      fmt::arg("targets", inert_in_comment(fmt::format("{}", fmt::join(target_names(functions.front()), ", ")))),
      fmt::arg("libm", needs_libm ? " -lm" : ""), fmt::arg("codes", error_macros()),
      fmt::arg("version", exported::kContextVersion), fmt::arg("typedef", has_alias ? "typedef " : ""),
      fmt::arg("alias", has_alias ? " " + context : ""),
      fmt::arg("memory", is_for_gpu ? "the GPU's memory" : "the host's memory"), fmt::arg("functions", declarations));
}

}  // namespace tw
