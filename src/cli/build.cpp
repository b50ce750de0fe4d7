#include "cli/build.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/inputs.h"
#include "cli/model.h"
#include "cli/model_inputs.h"
#include "cli/output_file.h"
#include "export/c_names.h"
#include "export/from_kernels.h"
#include "export/from_model.h"
#include "export/library.h"
#include "export/runtime_objects.h"
#include "support/phrases.h"
#include "support/warning.h"

namespace tw {
namespace {

using Json = nlohmann::ordered_json;

std::vector<ExportedFunction> compile_functions(const CommandOptions& options, const LibraryTargets& targets) {
  if (!is_model(options)) {
    if (!options.inputs.empty())
      throw UsageError("`build` takes --input only for a model",
                       "give a kernel's shapes with --size, and its types with --type");
    return export_kernels(read_kernel_source(options), read_kernel_options(options), options.types, options.sizes,
                          targets);
  }
  onnx::Model model(onnx::read_file(options.file), read_model_options(options));
  const ModelInputs inputs(model, options);
  std::vector<ExportedFunction> functions;
  functions.push_back(export_model(model, inputs.feeds(), inputs.random_names(), targets));
  functions.back().fixed_sizes = options.sizes;
  return functions;
}

std::vector<OutputFile> save(Library& library, const std::string& name, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(Code::Io, fmt::format("cannot create the folder '{}': {}", folder.string(), error.message()));
  const auto* constants = reinterpret_cast<const std::byte*>(library.constants().data());
  const int64_t bytes = std::ssize(library.constants());
  std::vector<OutputFile> files = {{folder / (name + ".h"), library.header},
                                   {folder / ("lib" + name + ".a"), library.archive, constants, bytes},
                                   {folder / ("lib" + name + ".so"), library.shared_object, constants, bytes}};
  require_writable(files);
  save_outputs(files);
  return files;
}

/// The targets for which a record shaped some of its code.
std::vector<std::string> tuned_targets(ExportedFunction function) {
  std::erase_if(function.variants, [](const ExportedFunction::Variant& variant) {
    return std::ranges::none_of(variant.kernels, &ExportedFunction::Kernel::is_tuned);
  });
  return target_names(function);
}

}  // namespace

Report build_library(const CommandOptions& options) {
  const std::string name = options.library_name.value_or(library_name_for(options.file));
  require_library_name(name);
  if (std::error_code error; options.records && !std::filesystem::exists(*options.records, error))
    warn(fmt::format("there are no records at '{}', so nothing is tuned", printable(*options.records)));
  const LibraryTargets targets = choose_library_targets(options.target);
  // So that its lack is told before the work of compiling.
  runtime_object(targets.first.kind, targets.architecture());
  CommandOptions for_first = options;
  for_first.target = targets.first.spelling;
  std::vector<ExportedFunction> functions = compile_functions(for_first, targets);
  Library library = make_library(name, functions, targets.architecture(), options.threads);

  Json object = {{"name", name}, {"targets", target_names(functions.front())}};
  std::string text = fmt::format("{} for {}", name, fmt::join(target_names(functions.front()), ", "));
  if (targets.first.kind == TargetKind::Cpu) {
    const int threads = options.threads.value_or(targets.first.cpu.cores);
    object["threads"] = threads;
    text += ", scheduled for " + counted(threads, "thread");
  }
  text += '\n';
  for (const ExportedFunction& function : functions) {
    const std::string symbol = c_function_name(name, function.name);
    const std::vector<std::string> tuned = tuned_targets(function);
    object["functions"].push_back({{"name", symbol}, {"tuned_for", tuned}});
    text += fmt::format("  {}{}{}\n", symbol, tuned.empty() ? "" : ", tuned for ", fmt::join(tuned, ", "));
  }
  for (const OutputFile& file : save(library, name, options.folder)) {
    object["files"].push_back(file.path);
    text +=
        fmt::format("wrote {}, {}\n", printable(file.path), describe_bytes(std::ssize(file.prefix) + file.data_bytes));
  }
  return {std::move(text), object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'};
}

}  // namespace tw
