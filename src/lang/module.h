#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/program.h"
#include "support/diagnostic.h"
#include "support/scalar_type.h"

namespace tw {

/// A tensor or scalar parameter.
struct ParameterSignature {
  std::string name;
  int rank = 0;
  bool inout = false;
  std::optional<ScalarType> type;  // absent when it is `type_parameter`
  std::string type_parameter;
  SourceLoc loc;
};

/// A parameter written `R: size`.
struct SizeSignature {
  std::string name;
  std::optional<int64_t> default_value;
  SourceLoc loc;
};

/// What a caller needs to know of a kernel before its types are known.
struct KernelSignature {
  std::string name;
  std::vector<std::string> type_parameters;
  std::vector<ParameterSignature> parameters;  // in the order of `Program::parameters`
  std::vector<SizeSignature> sizes;
  std::vector<std::string> results;
  SourceLoc loc;
};

using TypeArguments = std::map<std::string, ScalarType>;

struct ModuleContents;

/// A parsed file. Copies share one immutable state, which many threads may read.
class Module {
 public:
  explicit Module(std::shared_ptr<const ModuleContents> contents) : contents_(std::move(contents)) {}

  [[nodiscard]] const SourceFile& source() const;
  /// In the order written.
  [[nodiscard]] std::vector<std::string> kernel_names() const;
  /// The kernel of this name, or the only one. It lives as long as any copy of the module. Fails with `name`.
  [[nodiscard]] const KernelSignature& find_kernel(std::optional<std::string_view> name = std::nullopt) const;
  /// The syntax tree, for src/lang alone.
  [[nodiscard]] const ModuleContents& contents() const { return *contents_; }

 private:
  std::shared_ptr<const ModuleContents> contents_;
};

/// Parses a whole file and checks its `fn`s and the types that its signatures name. Errors here and below quote the
/// source.
Module parse_module(SourceFile source);

/// The kernel's maths, with symbolic sizes. `type_arguments` gives every type parameter and nothing else.
/// Fails with `name`, `type`, `shape` or `limit`.
Program elaborate(const Module& module, const KernelSignature& kernel, const TypeArguments& type_arguments);

/// Reports the errors that no choice of types would mend: for a kernel without type parameters, all of `elaborate`'s.
/// Gives all its sizes, declared or not.
std::vector<Size> check_kernel(const Module& module, const KernelSignature& kernel);

}  // namespace tw
