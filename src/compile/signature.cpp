#include "compile/signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/integer.h"

namespace tw {
namespace {

void check_named_types(const KernelSignature& kernel, const TypeArguments& types) {
  const std::vector<std::string>& known = kernel.type_parameters;
  for (const auto& [name, type] : types) {
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    fail(Code::Name, fmt::format("'{}' has no type parameter '{}'", kernel.name, name), kernel.loc,
         known.empty() ? "its types are all fixed" : fmt::format("its type parameters are {}", fmt::join(known, ", ")));
  }
}

/// The words for why a type parameter already has a type.
std::string origin_of(const KernelSignature& kernel, const Signature& signature, const std::string& type_parameter) {
  if (signature.types.contains(type_parameter)) return "as given";
  size_t first = 0;
  while (kernel.parameters[first].type_parameter != type_parameter || !signature.arguments[first].type) ++first;
  return fmt::format("from '{}'", kernel.parameters[first].name);
}

TypeArguments resolve_types(const KernelSignature& kernel, const Signature& signature) {
  check_named_types(kernel, signature.types);
  TypeArguments types = signature.types;
  for (size_t position = 0; position < signature.arguments.size(); ++position) {
    const ParameterSignature& parameter = kernel.parameters[position];
    const std::optional<ScalarType> given = signature.arguments[position].type;
    if (!given) continue;
    const ScalarType wanted =
        parameter.type ? *parameter.type : types.emplace(parameter.type_parameter, *given).first->second;
    if (*given == wanted) continue;
    const std::string declared = parameter.type
                                     ? std::string(name_of(wanted))
                                     : fmt::format("{}, which is {} {}", parameter.type_parameter, name_of(wanted),
                                                   origin_of(kernel, signature, parameter.type_parameter));
    fail(Code::Type, fmt::format("'{}' takes {}, but its argument is {}", parameter.name, declared, name_of(*given)),
         parameter.loc, fmt::format("convert the argument to {}", name_of(wanted)));
  }
  for (const std::string& name : kernel.type_parameters) {
    if (types.contains(name)) continue;
    fail(Code::Type, fmt::format("nothing gives the type parameter '{}' of '{}'", name, kernel.name), kernel.loc,
         fmt::format("pass an argument of that type, or give the command --type {}=f32", name));
  }
  return types;
}

/// Strides that no index can observe take their dense values, and dense strides are left out.
void simplify_strides(ArgumentLayout& layout) {
  if (layout.strides.empty()) return;
  ensure(layout.strides.size() == layout.shape.size(), "an argument has a stride for each dimension");
  bool dense = true;
  int64_t dense_stride = 1;
  for (size_t dimension = layout.shape.size(); dimension-- > 0;) {
    if (layout.shape[dimension] == 1) layout.strides[dimension] = dense_stride;
    dense = dense && layout.strides[dimension] == dense_stride;
    dense_stride = saturating_mul(dense_stride, layout.shape[dimension]);
  }
  if (dense || dense_stride == 0) layout.strides.clear();
}

std::vector<GpuArgument> resolve_passing(const KernelSignature& kernel, const Signature& signature) {
  std::vector<GpuArgument> passing(kernel.parameters.size() + kernel.results.size());
  if (!signature.passing.empty()) {
    ensure(signature.passing.size() == passing.size(), "each parameter and result reaches the GPU in some way");
    return signature.passing;
  }
  for (size_t position = 0; position < kernel.parameters.size(); ++position) {
    passing[position].by_value = kernel.parameters[position].rank == 0 && !kernel.parameters[position].inout;
  }
  return passing;
}

}  // namespace

void require_argument_count(const KernelSignature& kernel, size_t count) {
  if (count == kernel.parameters.size()) return;
  std::vector<std::string_view> names;
  names.reserve(kernel.parameters.size());
  for (const ParameterSignature& parameter : kernel.parameters) names.emplace_back(parameter.name);
  fail(Code::Type,
       fmt::format("'{}' takes {} argument{} ({}), but was given {}", kernel.name, names.size(),
                   names.size() == 1 ? "" : "s", fmt::join(names, ", "), count),
       kernel.loc, "pass tensors and scalars in order, and sizes by name");
}

ResolvedSignature resolve(const KernelSignature& kernel, const Signature& signature) {
  if (!signature.arguments.empty()) require_argument_count(kernel, signature.arguments.size());
  ResolvedSignature resolved{resolve_types(kernel, signature), {}, signature.sizes, resolve_passing(kernel, signature)};
  for (const Argument& argument : signature.arguments) {
    resolved.layouts.push_back(argument.layout);
    if (argument.layout) simplify_strides(*resolved.layouts.back());
  }
  resolved.layouts.resize(kernel.parameters.size());
  return resolved;
}

std::string key_of(const ResolvedSignature& signature) {
  std::string key;
  for (const auto& [name, type] : signature.types) key += fmt::format("{}={} ", name, name_of(type));
  for (const std::optional<ArgumentLayout>& layout : signature.layouts) {
    key += layout ? fmt::format("[{}/{}] ", fmt::join(layout->shape, ","), fmt::join(layout->strides, ",")) : "? ";
  }
  for (const auto& [name, value] : signature.sizes) key += fmt::format("{}:{}={} ", name.size(), name, value);
  for (const GpuArgument& argument : signature.passing)
    key += argument.by_value ? "v" : fmt::format("@{}", argument.alignment);
  return key;
}

}  // namespace tw
