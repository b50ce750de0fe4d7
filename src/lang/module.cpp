#include "lang/module.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "lang/functions.h"
#include "lang/hints.h"
#include "lang/kernel_elaborator.h"
#include "lang/parser.h"

namespace tw {

struct ModuleContents {
  SourceFile source;
  lang::FileSyntax syntax;
  lang::FunctionTable functions;
  std::vector<KernelSignature> signatures;  // one for each of `syntax.kernels`
  std::unordered_map<std::string_view, size_t> kernel_positions;
};

namespace {

using lang::Span;

[[noreturn]] void fail_unknown_type(const Span& type, const lang::KernelSyntax& kernel) {
  std::string hint = lang::type_hint(type.text);
  if (hint.empty()) {
    hint = fmt::format(
        "the types are bool, i8 to i64, u8 to u64, f16, bf16, f32 and f64; to take one from the argument, write "
        "`kernel {}<{}>(...)`",
        kernel.name.text, type.text);
  }
  fail(Code::Name, fmt::format("unknown type '{}'", type.text), type.loc, hint);
}

KernelSignature signature_of(const lang::KernelSyntax& kernel) {
  KernelSignature signature{.name = std::string(kernel.name.text), .loc = kernel.name.loc};
  std::unordered_set<std::string_view> type_parameters;
  for (const Span& name : kernel.type_parameters) {
    signature.type_parameters.emplace_back(name.text);
    type_parameters.insert(name.text);
  }
  for (const auto& [name, type, inout, dimensions] : kernel.parameters) {
    const std::optional<ScalarType> fixed = parse_scalar_type(type.text);
    if (!fixed && !type_parameters.contains(type.text)) fail_unknown_type(type, kernel);
    signature.parameters.push_back({.name = std::string(name.text),
                                    .rank = static_cast<int>(dimensions.size()),
                                    .inout = inout,
                                    .type = fixed,
                                    .type_parameter = std::string(fixed ? "" : type.text),
                                    .loc = name.loc});
  }
  for (const auto& [name, default_value] : kernel.sizes) {
    signature.sizes.push_back({std::string(name.text), default_value, name.loc});
  }
  for (const Span& name : kernel.results) signature.results.emplace_back(name.text);
  return signature;
}

void declare_kernels(ModuleContents& contents) {
  for (const lang::KernelSyntax& kernel : contents.syntax.kernels) {
    const auto [entry, is_new] = contents.kernel_positions.emplace(kernel.name.text, contents.signatures.size());
    if (!is_new) lang::fail_duplicate(kernel.name, "a kernel", contents.signatures[entry->second].loc);
    contents.signatures.push_back(signature_of(kernel));
  }
}

[[noreturn]] void fail_to_find_kernel(const ModuleContents& contents, std::optional<std::string_view> name) {
  std::vector<std::string_view> names;
  names.reserve(contents.signatures.size());
  for (const KernelSignature& signature : contents.signatures) names.emplace_back(signature.name);
  Diagnostic diagnostic{.code = Code::Name, .file = contents.source.name};
  if (names.empty()) {
    diagnostic.message = "the source holds no kernel";
    diagnostic.hint = "write one, as in `kernel double(X: f32[N]) -> Y { Y[i] = 2 * X[i] }`";
  } else if (name) {
    diagnostic.message = fmt::format("there is no kernel '{}', only {}", *name, lang::listed(names));
    diagnostic.hint = lang::spelling_hint(*name, names);
  } else {
    diagnostic.message = fmt::format("there are {} kernels: {}", names.size(), lang::listed(names));
    diagnostic.hint = fmt::format("choose one with `--kernel {0}`, or with `kernel=\"{0}\"` in Python", names[0]);
  }
  throw Error(std::move(diagnostic));
}

void check_type_arguments(const KernelSignature& kernel, const TypeArguments& types) {
  const std::vector<std::string_view> declared(kernel.type_parameters.begin(), kernel.type_parameters.end());
  const std::unordered_set<std::string_view> known(declared.begin(), declared.end());
  for (const auto& [name, type] : types) {
    if (known.contains(name)) continue;
    fail(Code::Name, fmt::format("the kernel '{}' has no type parameter '{}'", kernel.name, name), kernel.loc,
         declared.empty() ? "its types are all fixed" : "it has " + lang::listed(declared));
  }
  for (const std::string& name : kernel.type_parameters) {
    if (types.contains(name)) continue;
    fail(Code::Type, fmt::format("nothing gives the type parameter '{}'", name), kernel.loc,
         fmt::format("pass an argument of that type, or `--type {}=f32`", name));
  }
}

Program elaborate_with(const Module& module, const KernelSignature& kernel, const TypeArguments& types) {
  const ModuleContents& contents = module.contents();
  const auto found = contents.kernel_positions.find(kernel.name);
  ensure(found != contents.kernel_positions.end(), "the kernel is of another module");
  return lang::elaborate_kernel(contents.syntax.kernels[found->second], contents.functions, types);
}

}  // namespace

const SourceFile& Module::source() const { return contents_->source; }

std::vector<std::string> Module::kernel_names() const {
  std::vector<std::string> names;
  names.reserve(contents_->signatures.size());
  for (const KernelSignature& signature : contents_->signatures) names.push_back(signature.name);
  return names;
}

const KernelSignature& Module::find_kernel(std::optional<std::string_view> name) const {
  if (!name && contents_->signatures.size() == 1) return contents_->signatures[0];
  const auto found = contents_->kernel_positions.find(name.value_or(""));
  if (found == contents_->kernel_positions.end()) fail_to_find_kernel(*contents_, name);
  return contents_->signatures[found->second];
}

Module parse_module(SourceFile source) {
  auto contents = std::make_shared<ModuleContents>();
  contents->source = std::move(source);
  with_source(contents->source, [&] {
    contents->syntax = lang::parse_file(contents->source);
    contents->functions = lang::declare_functions(contents->syntax.functions);
    declare_kernels(*contents);
  });
  return Module(std::move(contents));
}

Program elaborate(const Module& module, const KernelSignature& kernel, const TypeArguments& type_arguments) {
  return with_source(module.source(), [&] {
    check_type_arguments(kernel, type_arguments);
    return elaborate_with(module, kernel, type_arguments);
  });
}

std::vector<Size> check_kernel(const Module& module, const KernelSignature& kernel) {
  return with_source(module.source(), [&] { return elaborate_with(module, kernel, {}).sizes; });
}

}  // namespace tw
