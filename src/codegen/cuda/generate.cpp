#include "codegen/cuda/generate.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/c_like/body_printer.h"
#include "codegen/cuda/dialect.h"
#include "codegen/cuda/library.h"
#include "codegen/cuda/wrappers.h"
#include "support/overloaded.h"
#include "tile/alignment.h"

namespace tw::cuda {
namespace {

using c_like::Code;
using c_like::stored_type;
using enum ScalarType;

constexpr int kTensorMapBytes = 128;
constexpr int64_t kMostParameterBytes = 32764;

/// What the functions of one source share.
struct ModuleContext {
  const GlobalMemory& memory;
  const GpuDescription& gpu;
  CudaDialect dialect;
  Wrappers wrappers;
};

class KernelPrinter final : c_like::BodyPrinter {
 public:
  KernelPrinter(const GpuKernel& kernel, ModuleContext& module)
      : BodyPrinter(module.dialect, kernel.body), kernel_(kernel), module_(module) {}

  /// Gives the function's text, and adds its parameters to `launch`.
  std::string print(GpuLaunch& launch) {
    declare_tensor_maps(launch);
    declare_buffers(launch);
    declare_scalars(launch);
    declare_arrays();
    c_like::check_parameter_bytes(launch, kernel_.name, kMostParameterBytes, "CUDA");
    const std::string head = fmt::format("extern \"C\" __global__ void __launch_bounds__({}, {})\n{}(", kernel_.threads,
                                         kernel_.least_resident_blocks, launch.function);
    return c_like::wrapped(head, parameters_, ") {\n", 4) + print_body() + "}\n";
  }

 private:
  void add_parameter(GpuLaunch& launch, GpuParameter source, std::string declaration) {
    launch.parameters.push_back(source);
    parameters_.push_back(std::move(declaration));
  }

  void declare_input(const Var& var, const Code& code) {
    if (usage().inputs.contains(var)) define(var, code);
  }

  /// These come first, as their alignment would waste room after anything else.
  void declare_tensor_maps(GpuLaunch& launch) {
    for (const KernelTensorMap& map : kernel_.tensor_maps) {
      if (!usage().inputs.contains(map.address)) continue;
      const std::string name = identifiers().claim(map.tensor->name + "_descriptor");
      const auto position = static_cast<int64_t>(launch.tensor_maps.size());
      add_parameter(launch, {.kind = GpuParameter::Kind::TensorMap, .position = position, .bytes = kTensorMapBytes},
                    "const __grid_constant__ TensorMap " + name);
      launch.tensor_maps.push_back(
          {.base = c_like::source_of(map.tensor, module_.memory), .byte_offset = map.byte_offset, .shape = map.shape});
      define(map.address, {.text = fmt::format("u64(&{})", name), .type = U64});
    }
  }

  void declare_buffers(GpuLaunch& launch) {
    for (const auto& [buffer, source, is_constant, is_restricted] :
         c_like::buffer_parameters(kernel_, usage(), module_.memory)) {
      const bool by_value = source.kind == GpuParameter::Kind::Value;
      add_parameter(launch, source,
                    fmt::format("{}{}{} {}", is_constant ? "const " : "", name_of(stored_type(buffer->type)),
                                by_value        ? ""
                                : is_restricted ? "* __restrict__"
                                                : "*",
                                name_buffer(buffer, by_value)));
    }
  }

  void declare_scalars(GpuLaunch& launch) {
    for (size_t depth = 0; depth < kernel_.loop_indices.size(); ++depth) {
      const Var& index = kernel_.loop_indices[depth];
      if (!usage().inputs.contains(index)) continue;
      const std::string name = identifiers().claim("host_" + index->name);
      add_parameter(launch, {.kind = GpuParameter::Kind::LoopIndex, .position = static_cast<int64_t>(depth)},
                    "const i64 " + name);
      define(index, {.text = name, .type = I64});
    }
    if (usage().can_fail) {
      failure_ = identifiers().claim("failure");
      add_parameter(launch, {.kind = GpuParameter::Kind::Failure}, "u64* " + failure_);
    }
    declare_input(kernel_.block, {.text = "blockIdx.x", .type = U32});
    declare_input(kernel_.thread, {.text = "threadIdx.x", .type = U32});
  }

  void declare_arrays() {
    declare_input(kernel_.shared_address, {.text = "__cvta_generic_to_shared(shared_memory)", .type = U64});
    for (const auto& [buffer, byte_offset] : kernel_.shared) {
      if (!usage().touched.contains(buffer)) continue;
      line(fmt::format("{0}* const {1} = reinterpret_cast<{0}*>(shared_memory + {2});",
                       name_of(stored_type(buffer->type)), name_buffer(buffer), byte_offset));
    }
    for (const Buffer& array : kernel_.registers) {
      if (!usage().touched.contains(array)) continue;
      line(fmt::format("alignas({}) {} {}[{}];", kGpuVectorBytes, name_of(stored_type(array->type)), name_buffer(array),
                       std::max<int64_t>(element_count(array), 1)));
    }
  }

  void print_special(const LaneStatement& statement) override {
    std::visit(
        Overloaded{
            [&](const LaneFail& failure) { print_failure(failure); }, [&](const LaneCopy& copy) { print_copy(copy); },
            [&](const LaneAtomic& atomic) { print_atomic(atomic); },
            [&](const LaneExchange& exchange) { print_exchange(exchange); },
            [&](const LaneInstruction& instruction) { print_instruction(instruction); },
            [&](const LaneBarrier& barrier) { line(barrier.whole_block ? "__syncthreads();" : "__syncwarp();"); },
            [](const auto& /*other*/) { fail_internal("a CPU's statement is in the code for a GPU"); }},
        statement.node);
  }

  void print_failure(const LaneFail& failure) {
    if (failure.site == kEarlierFailure) {
      line(fmt::format("if (atomic_load({}) != 0) return;", failure_));
      return;
    }
    line(fmt::format("report_index({}, {}, {});", failure_, failure.site, value(failure.value).text));
    line("return;");
  }

  void print_copy(const LaneCopy& copy) {
    const std::string from = address(copy.from);
    line(fmt::format("copy_bytes<{}>({}, {});", copy.count * bytes_of(copy.from.type()), address(copy.to), from));
  }

  void print_exchange(const LaneExchange& exchange) {
    const Code given = value(exchange.value);
    define(exchange.var, c_like::invoke("exchange", {given, arithmetic().literal(I32, {exchange.mask})}, given.type));
  }

  void print_instruction(const LaneInstruction& instruction) {
    const std::vector<WrapperParameter> parameters = parameters_of(instruction);
    std::vector<std::string> arguments;
    arguments.reserve(parameters.size());
    for (const WrapperParameter& parameter : parameters) arguments.push_back(argument_for(parameter));
    line(c_like::wrapped(module_.wrappers.name_for(instruction, parameters) + "(", arguments, ");", indent() + 4));
  }

  std::string argument_for(const WrapperParameter& parameter) {
    const auto& [kind, operand] = *parameter.first;
    if (kind == LaneOperand::Kind::Address || parameter.count > 1) return address(operand);
    if (kind == LaneOperand::Kind::In) return value(operand).text;
    if (operand.op() == Op::Read) return element(operand->buffer, operand[0]).text;
    ensure(kind == LaneOperand::Kind::Out && !usage().declarations.contains(operand), "an instruction sets a register");
    std::string name = name_variable(operand, parameter.type);
    line(fmt::format("{} {};", name_of(parameter.type), name));
    return name;
  }

  [[nodiscard]] bool is_shared(const Buffer& buffer) const {
    return std::ranges::find(kernel_.shared, buffer, &SharedBuffer::buffer) != kernel_.shared.end();
  }

  void print_atomic(const LaneAtomic& atomic) {
    const Buffer& buffer = atomic.to->buffer;
    const ScalarType type = buffer->type;
    const std::string first = address(atomic.to);
    if (atomic.values.size() == 1) {
      line(update(atomic.kind, buffer, first, value_as(atomic.values[0].type(), atomic.values[0])));
      return;
    }
    std::vector<Code> terms;
    terms.reserve(atomic.values.size());
    for (const Expr& term : atomic.values) terms.push_back(named(value_as(term.type(), term)));
    const bool is_global_sum = atomic.kind == ReduceKind::Sum && !is_shared(buffer) && terms[0].type != F64;
    const bool is_recent = module_.gpu.capability >= 90;
    if (is_global_sum && type == F32 && is_recent) {
      terms.insert(terms.begin(), {.text = first});
      line(c_like::invoke(fmt::format("atomic_sum_{}", atomic.values.size()), terms, F32).text + ";");
      return;
    }
    const std::string pointer = identifiers().temporary();
    line(fmt::format("{}* const {} = {};", name_of(stored_type(type)), pointer, first));
    const bool tries_pairs = is_global_sum && (type == F16 || (type == BF16 && is_recent));
    for (size_t i = 0; i < terms.size(); ++i) {
      const std::string at = i == 0 ? pointer : fmt::format("{} + {}", pointer, i);
      if (tries_pairs && i % 2 == 0) {
        line(fmt::format("if (!atomic_sum_{}x2({}, {}, {})) {{", name_of(type), at,
                         module_.dialect.cast(F32, terms[i]).text, module_.dialect.cast(F32, terms[i + 1]).text));
      }
      line((tries_pairs ? "  " : "") + update(atomic.kind, buffer, at, terms[i]));
      if (tries_pairs && i % 2 == 1) line("}");
    }
  }

  /// The statement that updates one element. The term's type may be wider than the element's.
  std::string update(ReduceKind kind, const Buffer& buffer, const std::string& at, const Code& term) {
    const ScalarType type = buffer->type;
    const bool is_word = bytes_of(type) >= 4;
    if (is_word && kind == ReduceKind::Sum && is_integer(type)) {
      const std::string place = type == I64 ? fmt::format("reinterpret_cast<u64*>({})", at) : at;
      return fmt::format("atomicAdd({}, {});", place, arithmetic().as(type == I64 ? U64 : type, term).text);
    }
    if (is_word && kind == ReduceKind::Sum && term.type == type) {
      return fmt::format("{}({}, {});", type == F32 ? "atomic_sum" : "atomicAdd", at, term.text);
    }
    if (is_word && kind != ReduceKind::Prod && term.type == type && is_integer(type)) {
      return fmt::format("{}({}, {});", kind == ReduceKind::Min ? "atomicMin" : "atomicMax", at, term.text);
    }
    return swapping_update(kind, buffer, at, named(term));
  }

  /// No instruction swaps a single byte, so its neighbour is written back as it was.
  std::string swapping_update(ReduceKind kind, const Buffer& buffer, const std::string& at, const Code& term) {
    const ScalarType type = buffer->type;
    const ScalarType bits = integer_type(bytes_of(type), false);
    ensure(bits != U8 || is_shared(buffer) || fills_words(buffer, c_like::alignment_of(buffer, module_.memory), 2),
           "an atomic update of a byte would touch memory outside its tensor");
    const Var old = make_var("old", bits);
    const Var operand = make_var("term", term.type);
    const std::string name = identifiers().claim(old->name);
    const Code change = arithmetic().inline_code(c_like::updated_bits(kind, type, old, operand),
                                                 {{old, {.text = name, .type = bits}}, {operand, term}});
    identifiers().release(name);
    return fmt::format("{}({}, [=]({} {}) {{ return {}; }});",
                       bits == U8 ? "atomic_update_byte" : fmt::format("atomic_update<{}>", name_of(bits)), at,
                       name_of(bits), name, change.text);
  }

  const GpuKernel& kernel_;
  ModuleContext& module_;
  std::vector<std::string> parameters_;
  std::string failure_;
};

}  // namespace
}  // namespace tw::cuda

namespace tw {

GpuSource generate_cuda(const GpuProgram& program, const GpuDescription& gpu) {
  cuda::ModuleContext module{.memory = program.memory, .gpu = gpu};
  GpuSource source = c_like::print_kernels(program, [&](const GpuKernel& kernel, GpuLaunch& launch) {
    return cuda::KernelPrinter(kernel, module).print(launch);
  });
  const std::string code = module.wrappers.text() + source.text;
  source.text = fmt::format("// CUDA C++ for {}, to be compiled with --fmad=false.\n", gpu.architecture()) +
                cuda::library_for(code, gpu) + code;
  return source;
}

}  // namespace tw
