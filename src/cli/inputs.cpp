#include "cli/inputs.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>

#include "cli/random_inputs.h"
#include "expr/interval.h"
#include "lang/source_limits.h"
#include "support/extension.h"
#include "support/read_file.h"

namespace tw {
namespace {

/// Reads no further than the limit, as the file may be endless.
SourceFile read_text(const std::string& path) {
  std::optional<std::string> text = try_read_file(path, lang::kMaxSourceBytes + 1);
  if (!text) fail(Code::Io, fmt::format("cannot read '{}': {}", path, std::strerror(errno)));
  if (text->starts_with("\x93NUMPY")) {
    fail(Code::Io, fmt::format("'{}' is a .npy array, not text", path), {},
         "name the kernel's file first, and give arrays as --input NAME=FILE");
  }
  if (text->size() > lang::kMaxSourceBytes) {
    fail(Code::Limit, fmt::format("'{}' is longer than the limit of {} bytes", path, lang::kMaxSourceBytes), {},
         "check that it is the file you meant, or keep fewer kernels in it");
  }
  return {.name = path, .text = std::move(*text)};
}

template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

bool is_scalar_file(const std::string& text) {
  if (text == "true" || text == "false" || parse_number<double>(text)) return false;
  return has_extension(text, ".npy") || access(text.c_str(), F_OK) == 0;
}

std::optional<Scalar> parse_scalar(ScalarType type, const std::string& text) {
  if (type == ScalarType::Bool && (text == "true" || text == "false")) return Scalar{text == "true" ? 1 : 0};
  if (is_float(type)) {
    const std::optional<double> value = parse_number<double>(text);
    if (!value || (std::isfinite(*value) && std::isinf(round_real(type, *value).real()))) return std::nullopt;
    return round_real(type, *value);
  }
  if (type == ScalarType::U64) {
    const std::optional<uint64_t> value = parse_number<uint64_t>(text);
    return value ? std::optional(Scalar{static_cast<int64_t>(*value)}) : std::nullopt;
  }
  const std::optional<int64_t> value = parse_number<int64_t>(text);
  return value && wrap_integer(type, *value).integer == *value ? std::optional(Scalar{*value}) : std::nullopt;
}

std::string values_of(ScalarType type) {
  if (type == ScalarType::Bool) return "true or false";
  if (is_float(type)) return "a number within the type's range, such as 0.5, -1e-3 or inf";
  if (type == ScalarType::U64) return fmt::format("a whole number from 0 to {}", UINT64_MAX);
  return fmt::format("a whole number from {} to {}", range_of(type).lowest, range_of(type).highest);
}

void store_written_scalar(const Buffer& parameter, const std::string& text, std::byte* address) {
  const std::optional<Scalar> value = parse_scalar(parameter->type, text);
  if (!value) {
    fail(Code::Type, fmt::format("'{}' is {}, and cannot be '{}'", parameter->name, name_of(parameter->type), text),
         parameter->loc, fmt::format("give {}, or a .npy file of rank 0", values_of(parameter->type)));
  }
  store_scalar(parameter->type, address, *value);
}

void refuse_size_as_input(const Kernel& kernel, const std::string& name) {
  for (const SizeSignature& size : kernel.declaration().sizes) {
    if (size.name != name) continue;
    fail(Code::Name, fmt::format("'{}' is a size, not a tensor or a scalar", name), {},
         fmt::format("give it as --size {}=VALUE", name));
  }
}

}  // namespace

SourceFile read_kernel_source(const CommandOptions& options) { return read_text(options.file); }

KernelOptions read_kernel_options(const CommandOptions& options) {
  KernelOptions kernel_options = {.kernel = options.kernel,
                                  .target = options.target,
                                  .threads = options.threads,
                                  .tile = options.tile,
                                  .precision = options.precision,
                                  .records = options.records,
                                  .dynamic = options.dynamic};
  if (options.schedule_file) kernel_options.schedule = read_text(*options.schedule_file);
  return kernel_options;
}

std::unique_ptr<Kernel> open_kernel(const CommandOptions& options) {
  SourceFile source = read_kernel_source(options);
  return std::make_unique<Kernel>(std::move(source), read_kernel_options(options));
}

size_t position_of(const std::string& name, const std::vector<std::string>& names, std::string_view kind,
                   const Kernel& kernel) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  fail(Code::Name, fmt::format("kernel '{}' has no {} named '{}'", kernel.name(), kind, name), {},
       names.empty() ? "" : fmt::format("choose from {}", fmt::join(names, ", ")));
}

Inputs::Inputs(const Kernel& kernel, const CommandOptions& options)
    : sources_(kernel.parameters().size()),
      signature_{.arguments = std::vector<Argument>(sources_.size()), .types = options.types, .sizes = options.sizes} {
  std::vector<std::string> names;
  for (const ParameterSignature& parameter : kernel.parameters()) {
    names.push_back(parameter.name);
    if (!options.inputs.contains(parameter.name)) random_names_.push_back(parameter.name);
  }
  std::vector<std::string> untyped = kernel.type_parameters();
  for (const auto& [name, text] : options.inputs) {
    refuse_size_as_input(kernel, name);
    const size_t position = position_of(name, names, "tensor or scalar parameter", kernel);
    const ParameterSignature& parameter = kernel.parameters()[position];
    if (parameter.rank == 0 && !is_scalar_file(text)) {
      sources_[position] = text;
      continue;
    }
    const NpyHeader& header = sources_[position].emplace<NpyReader>(text).header();
    signature_.arguments[position] = {.type = header.type, .layout = ArgumentLayout{.shape = header.shape}};
    std::erase(untyped, parameter.type_parameter);
  }
  for (const std::string& name : untyped) signature_.types.try_emplace(name, ScalarType::F32);
}

Error Inputs::explain(const Error& error) const {
  if (error.code() != Code::Index || random_names_.empty()) return error;
  Diagnostic diagnostic = error.diagnostic();
  diagnostic.notes.push_back(fmt::format("these inputs were random: {}", fmt::join(random_names_, ", ")));
  diagnostic.hint = "give the inputs that the subscript depends on with --input";
  return Error(std::move(diagnostic));
}

void Inputs::load(const Program& program, std::span<std::byte* const> data) {
  std::vector<bool> given;
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (auto* file = std::get_if<NpyReader>(&sources_[i])) file->read(data[i]);
    if (const auto* text = std::get_if<std::string>(&sources_[i])) {
      store_written_scalar(program.parameters[i], *text, data[i]);
    }
    given.push_back(!std::holds_alternative<std::monostate>(sources_[i]));
  }
  fill_random(program, data, given);
}

}  // namespace tw
