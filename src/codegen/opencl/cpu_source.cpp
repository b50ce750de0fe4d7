#include "codegen/opencl/cpu_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/c_like/body_printer.h"
#include "codegen/opencl/library.h"
#include "codegen/opencl/parked_arguments.h"
#include "codegen/opencl/vector_arithmetic.h"
#include "support/overloaded.h"
#include "target/target.h"

namespace tw::opencl {
namespace {

using c_like::Code;
using c_like::stored_type;
using Kind = GpuParameter::Kind;
using enum ScalarType;

/// What the functions of one source share.
struct VectorSourceContext {
  const GlobalMemory& memory;
  const OpenClDescription& device;
  VectorDialect dialect{device};
  VectorLibrary library;
  VectorArithmetic vectors{dialect, library, device.has_fma};
};

/// Prints a kernel that only finds the arrays, and a function that does its work. As parameters of that function the
/// arrays in scratch and local memory are `restrict` too, and a driver that makes several entries for a kernel
/// compiles the work once.
class TaskPrinter final : c_like::BodyPrinter {
 public:
  TaskPrinter(const GpuKernel& kernel, VectorSourceContext& context)
      : BodyPrinter(context.dialect, kernel.body), kernel_(kernel), context_(context) {}

  /// Gives the text of both, and adds the kernel's parameters to `launch`.
  std::string print(GpuLaunch& launch) {
    pass_global_arrays(launch);
    pass_scalars(launch);
    std::string entry;
    for (const SharedBuffer& local : kernel_.shared) {
      if (!usage().touched.contains(local.buffer)) continue;
      const std::string name = name_buffer(local.buffer);
      entry += fmt::format("  __local {};\n", array(local.buffer, name));
      pass(fmt::format("__local {}* restrict {}", name_of(stored_type(local.buffer->type)), name), name);
    }
    for (const Buffer& buffer : kernel_.registers) {
      if (usage().touched.contains(buffer)) line(array(buffer, name_buffer(buffer)) + ";");
    }
    c_like::check_parameter_bytes(launch, kernel_.name, context_.device.max_parameter_bytes, "this device");

    const std::string body_name = std::string(kBodyPrefix) + launch.function;
    const std::string body = print_body();
    entry += c_like::wrapped(fmt::format("  {}(", body_name), arguments_, ");\n", 6);
    if (has_streamed_) entry += "  FINISH_STREAMS();\n";
    // If it were static, the address of a local array could be folded into it, and PoCL would then give all
    // work-groups the same array.
    return function("__attribute__((noinline))", body_name, body_parameters_, body) + '\n' +
           function("__kernel __attribute__((reqd_work_group_size(1, 1, 1)))", launch.function, parameters_, entry);
  }

 private:
  static std::string function(std::string_view attributes, std::string_view name, std::vector<std::string> parameters,
                              std::string_view body) {
    if (parameters.empty()) parameters.emplace_back("void");
    return c_like::wrapped(fmt::format("{}\nvoid {}(", attributes, name), parameters, ") {\n", 4).append(body) + "}\n";
  }

  static std::string array(const Buffer& buffer, std::string_view name) {
    return fmt::format("{} {}[{}] __attribute__((aligned({})))", name_of(stored_type(buffer->type)), name,
                       std::max<int64_t>(element_count(buffer), 1), kCacheLineBytes);
  }

  void pass(std::string declaration, std::string argument) {
    body_parameters_.push_back(std::move(declaration));
    arguments_.push_back(std::move(argument));
  }

  void take_and_pass(GpuLaunch& launch, GpuParameter source, std::string_view type, const std::string& name) {
    launch.parameters.push_back(source);
    pass(parameters_.emplace_back(fmt::format("{} {}", type, name)), name);
  }

  void pass_global_arrays(GpuLaunch& launch) {
    std::string scratch;
    for (const auto& [buffer, source, is_constant, is_restricted] :
         c_like::buffer_parameters(kernel_, usage(), context_.memory)) {
      const std::string type = fmt::format("{}{}", is_constant ? "const " : "", name_of(stored_type(buffer->type)));
      const std::string name = name_buffer(buffer, source.kind == Kind::Value);
      if (source.kind != Kind::Scratch) {
        take_and_pass(launch, source, source.kind == Kind::Value ? type : fmt::format("__global {}* restrict", type),
                      name);
        continue;
      }
      if (scratch.empty()) {
        scratch = identifiers().claim("scratch");
        launch.parameters.push_back({.kind = Kind::Scratch});
        parameters_.push_back("__global u8* " + scratch);
      }
      pass(fmt::format("__global {}* restrict {}", type, name),
           fmt::format("(__global {}*)({} + {})", type, scratch, source.position));
    }
  }

  void pass_scalars(GpuLaunch& launch) {
    for (size_t depth = 0; depth < kernel_.loop_indices.size(); ++depth) {
      const Var& index = kernel_.loop_indices[depth];
      if (!usage().inputs.contains(index)) continue;
      take_and_pass(launch, {.kind = Kind::LoopIndex, .position = static_cast<int64_t>(depth)}, "const i64",
                    name_variable(index, I64));
    }
    if (usage().can_fail) {
      failure_ = identifiers().claim("failure");
      take_and_pass(launch, {.kind = Kind::Failure}, "volatile __global u32*", failure_);
    }
    if (usage().inputs.contains(kernel_.block))
      pass("const i64 " + name_variable(kernel_.block, I64), "get_group_id(0)");
  }

  [[nodiscard]] AddressSpace space_of(const Buffer& buffer) const {
    if (std::ranges::count(kernel_.registers, buffer) > 0) return AddressSpace::Private;
    const bool is_local = std::ranges::count(kernel_.shared, buffer, &SharedBuffer::buffer) > 0;
    return is_local ? AddressSpace::Local : AddressSpace::Global;
  }

  Code pointer(const Buffer& buffer, const Expr& offset) { return c_like::prefix("&", element(buffer, offset)); }

  Code compute_vector(const Expr& node) override {
    if (node.op() == Op::Read) return load_vector(node);
    std::vector<Code> operands;
    operands.reserve(node->operands.size());
    for (const Expr& next : node->operands) {
      const bool needs_name = node.op() == Op::Shuffle && next.lanes() > 1 && next.op() != Op::Var;
      operands.push_back(needs_name ? named(value(next)) : operand(next));
    }
    return context_.vectors.apply(node, operands);
  }

  Code load_vector(const Expr& access) {
    const bool is_masked = access->operands.size() > 1;
    std::vector<Code> arguments = {pointer(access->buffer, access[0])};
    if (is_masked) arguments.push_back(context_.vectors.mask_for(access.type(), operand(access[1])));
    Code loaded =
        c_like::invoke(context_.library.load({access.type(), access.lanes()}, space_of(access->buffer), is_masked),
                       arguments, access.type());
    loaded.lanes = access.lanes();
    return loaded;
  }

  void print_special(const LaneStatement& statement) override {
    std::visit(Overloaded{[&](const LaneWrite& write) { print_store(write); },
                          [&](const LaneFail& failure) { print_failure(failure); },
                          [&](const LanePrefetch& prefetch) { print_prefetch(prefetch); },
                          [&](const LaneForget& /*forget*/) { line("FORGET_LOADS();"); },
                          [](const auto& /*other*/) { fail_internal("a GPU's statement is in the code for a CPU"); }},
               statement.node);
  }

  void print_store(const LaneWrite& write) {
    const VectorType type{write.value.type(), write.lanes};
    const AddressSpace space = space_of(write.buffer);
    std::vector<Code> arguments = {pointer(write.buffer, write.offset), value(write.value)};
    if (write.mask) arguments.push_back(context_.vectors.mask_for(type.element, operand(write.mask)));
    const bool streams = write.streams && !write.mask && space == AddressSpace::Global;
    has_streamed_ = has_streamed_ || streams;
    const std::string name =
        streams ? context_.library.stream(type) : context_.library.store(type, space, static_cast<bool>(write.mask));
    line(c_like::invoke(name, arguments, type.element).text + ";");
  }

  void print_prefetch(const LanePrefetch& prefetch) {
    const std::string place = pointer(prefetch.buffer, prefetch.offset).text;
    line(fmt::format("PREFETCH({}, {});", place, prefetch.skips_first_cache ? 2 : 3));
  }

  void print_failure(const LaneFail& failure) {
    if (failure.site == kEarlierFailure) {
      line(fmt::format("if (has_failed({})) return;", failure_));
      return;
    }
    line(fmt::format("report_index({}, {}, {});", failure_, failure.site, value(failure.value).text));
    line("return;");
  }

  const GpuKernel& kernel_;
  VectorSourceContext& context_;
  std::vector<std::string> parameters_;
  std::vector<std::string> body_parameters_;
  std::vector<std::string> arguments_;
  std::string failure_;
  bool has_streamed_ = false;
};

}  // namespace
}  // namespace tw::opencl

namespace tw {

GpuSource generate_opencl_for_cpu(const GpuProgram& program, const OpenClDescription& device) {
  const auto print = [&](const GlobalMemory& memory) {
    opencl::VectorSourceContext context{.memory = memory, .device = device};
    GpuSource functions = c_like::print_kernels(program, [&](const GpuKernel& kernel, GpuLaunch& launch) {
      return opencl::TaskPrinter(kernel, context).print(launch);
    });
    functions.text.insert(0, context.library.text_for(functions.text));
    return functions;
  };
  GpuSource source = opencl::print_with_parked_arguments(program.memory, device, 1, print);
  source.text = opencl::complete_source(source.text, device);
  return source;
}

}  // namespace tw
