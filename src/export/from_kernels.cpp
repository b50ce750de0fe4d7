#include "export/from_kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "codegen/cpu/generate.h"
#include "compile/in_parallel.h"
#include "compile/open_passes.h"
#include "compile/signature.h"
#include "export/compile.h"

namespace tw {
namespace {

using Role = ExportedFunction::Role;

/// What one kernel takes of the command's options.
struct Share {
  KernelOptions options;
  Signature signature;
};

/// Deals the types and the sizes to the kernels that have them.
class Dealer {
 public:
  Dealer(const KernelOptions& options, const TypeArguments& types, const SizeValues& sizes)
      : options_(options), types_(types), sizes_(sizes) {}

  Share deal(const Module& module, const KernelSignature& kernel) {
    Share share{.options = options_};
    share.options.kernel = kernel.name;
    for (const std::string& name : kernel.type_parameters) {
      share.signature.types[name] = types_.contains(name) ? types_.at(name) : ScalarType::F32;
      known_types_.insert(name);
    }
    std::set<std::string> own;
    for (const Size& size : elaborate(module, kernel, share.signature.types).sizes) {
      const std::string& name = *own.insert(size.var->name).first;
      if (sizes_.contains(name)) share.signature.sizes[name] = sizes_.at(name);
      if (!unset_ && !sizes_.contains(name) && !size.default_value && std::ranges::count(options_.dynamic, name) == 0)
        unset_ = size;
    }
    std::erase_if(share.options.dynamic, [&](const std::string& name) { return !own.contains(name); });
    for (const std::string& name : share.options.dynamic) share.signature.sizes.erase(name);
    known_sizes_.merge(own);
    return share;
  }

  /// A misspelt name is told first, as it is the likely cause of a size that has no value.
  void require_all_dealt() const {
    for (const auto& [name, type] : types_) require_known(name, known_types_, "type parameter");
    for (const auto& [name, value] : sizes_) require_known(name, known_sizes_, "size");
    for (const std::string& name : options_.dynamic) require_known(name, known_sizes_, "size");
    if (!unset_) return;
    fail(Code::Name, fmt::format("size '{}' has no value", unset_->var->name), unset_->loc,
         fmt::format("give it as `--size {0}=VALUE`, or leave it open with `--dynamic {0}`", unset_->var->name));
  }

 private:
  static void require_known(const std::string& name, const std::set<std::string>& known, std::string_view kind) {
    if (known.contains(name)) return;
    fail(Code::Name, fmt::format("no kernel of the library has a {} named '{}'", kind, name), {},
         known.empty() ? "" : fmt::format("choose from {}", fmt::join(known, ", ")));
  }

  const KernelOptions& options_;
  const TypeArguments& types_;
  const SizeValues& sizes_;
  std::set<std::string> known_types_;
  std::set<std::string> known_sizes_;
  std::optional<Size> unset_;
};

ExportedFunction declare(const Program& program, const std::vector<Size>& open_sizes, const SizeValues& fixed_sizes) {
  ExportedFunction function{.name = program.name, .steps = {{}}, .fixed_sizes = fixed_sizes};
  for (const Size& size : open_sizes) {
    function.sizes.push_back(size.var);
    function.arguments.push_back({size.var->name, Role::Size});
  }
  for (const Buffer& tensor : tensors_of(program)) {
    const Role role = tensor->role == BufferRole::Result  ? Role::Result
                      : tensor->role == BufferRole::InOut ? Role::InOut
                      : tensor->shape.empty()             ? Role::Value
                                                          : Role::Input;
    function.steps[0].places.push_back({exported::Region::Argument, std::ssize(function.arguments)});
    function.arguments.push_back({tensor->name, role, tensor->type, tensor->shape});
  }
  return function;
}

/// A GPU's tensors nearly always start on a multiple of 16 bytes. This serves those that do not, unless the schedule
/// cannot.
void add_unaligned_variant(const Program& program, std::vector<GpuArgument> passing, const CompileOptions& options,
                           const RecordStore& records, std::vector<ExportedFunction::Variant>& variants) {
  const std::vector<Buffer> tensors = tensors_of(program);
  for (size_t at = 0; at < passing.size(); ++at) {
    if (!passing[at].by_value) passing[at].alignment = bytes_of(tensors[at]->type);
  }
  try {
    variants.push_back({options.target, 1, {compile_exported(program, passing, options, records)}});
  } catch (const Error& error) {
    if (error.code() == Code::Internal) throw;
  }
}

/// On a CPU one entry serves every value. A GPU gets a kernel for each power of two.
ExportedFunction export_open(const OpenProgram& open, ExportedFunction function,
                             const std::vector<GpuArgument>& passing, const CompileOptions& options,
                             const RecordStore& records) {
  std::vector<ExportedFunction::Kernel>& kernels =
      function.variants.emplace_back(ExportedFunction::Variant{options.target}).kernels;
  if (options.target.kind == TargetKind::Cpu) {
    for (const SizeRule& rule : open.rules) function.refusals.push_back(rule.refusal);
    kernels.push_back({.cpu = {generate_cpu(lower_open(open, options, records), options.target.cpu, CpuOutput::Object)},
                       .checks = open.program.checks,
                       .is_tuned = !describe_open_records(open, options, records).empty()});
    return function;
  }
  const Slicing slicing = find_slicing(open);
  function.may_repeat = slicing.may_repeat;
  for (size_t at = 0; at < slicing.slice_bytes.size(); ++at)
    function.arguments[function.sizes.size() + at].slice_bytes = slicing.slice_bytes[at];
  kernels.resize(std::bit_width(static_cast<uint64_t>(slicing.largest_piece)));
  compile_in_parallel(kernels.size(), [&](size_t piece) {
    kernels[piece] =
        compile_exported(piece_program(open, int64_t{1} << piece), piece_passing(slicing, passing), options, records);
  });
  return function;
}

/// For one target.
ExportedFunction export_kernel(const SourceFile& source, const Share& share, const Target& target,
                               const RecordStore& records) {
  const Kernel kernel(source, share.options);
  const CompileOptions options = compile_options(share.options, target);
  const std::vector<GpuArgument> passing = resolve(kernel.declaration(), share.signature).passing;
  if (!share.options.dynamic.empty()) {
    const std::shared_ptr<const OpenProgram> open = kernel.open_program(share.signature);
    return export_open(*open, declare(open->program, open->program.sizes, share.signature.sizes), passing, options,
                       records);
  }
  const std::shared_ptr<const Program> program = kernel.program(share.signature);
  ExportedFunction function = declare(*program, {}, share.signature.sizes);
  function.variants.push_back({.target = target, .kernels = {compile_exported(*program, passing, options, records)}});
  if (target.kind == TargetKind::Cuda) add_unaligned_variant(*program, passing, options, records, function.variants);
  return function;
}

}  // namespace

std::vector<ExportedFunction> export_kernels(const SourceFile& source, const KernelOptions& options,
                                             const TypeArguments& types, const SizeValues& sizes,
                                             const LibraryTargets& targets) {
  const Module module = parse_module(source);
  std::vector<std::string> names = module.kernel_names();
  if (options.kernel || names.empty()) names = {module.find_kernel(options.kernel).name};
  if (options.schedule && names.size() > 1) {
    fail(Code::Schedule, fmt::format("a schedule is for one kernel, and the file has {}", names.size()), {},
         "choose one with --kernel, or tune each with its schedule, and build with the records");
  }
  Dealer dealer(options, types, sizes);
  std::vector<Share> shares;
  shares.reserve(names.size());
  for (const std::string& name : names) shares.push_back(dealer.deal(module, module.find_kernel(name)));
  with_source(source, [&] { dealer.require_all_dealt(); });

  const RecordStore records(options.records);
  const size_t count = targets.all.size();
  std::vector<ExportedFunction> parts(shares.size() * count);
  compile_in_parallel(parts.size(), [&](size_t at) {
    parts[at] = with_source(
        source, [&] { return export_kernel(source, shares[at / count], targets.all[at % count], records); });
  });
  std::vector<ExportedFunction> functions;
  for (size_t at = 0; at < parts.size(); ++at) {
    if (at % count == 0) {
      functions.push_back(std::move(parts[at]));
    } else {
      std::ranges::move(parts[at].variants, std::back_inserter(functions.back().variants));
    }
  }
  return functions;
}

}  // namespace tw
