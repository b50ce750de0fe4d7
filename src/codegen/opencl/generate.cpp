#include "codegen/opencl/generate.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/c_like/body_printer.h"
#include "codegen/opencl/atomics.h"
#include "codegen/opencl/dialect.h"
#include "codegen/opencl/library.h"
#include "codegen/opencl/parked_arguments.h"
#include "expr/buffer_bytes.h"
#include "lower/gpu/uniform_barriers.h"
#include "support/overloaded.h"
#include "tile/alignment.h"

namespace tw::opencl {
namespace {

using c_like::stored_type;
using Kind = GpuParameter::Kind;
using enum ScalarType;

/// What the functions of one source share.
struct SourceContext {
  const GlobalMemory& memory;
  const OpenClDescription& device;
  OpenClDialect dialect{device};
  AtomicFunctions atomics{dialect};
};

bool have_common_bytes(const std::vector<SharedBuffer>& buffers) {
  return std::ranges::any_of(buffers, [&](const SharedBuffer& first) {
    return std::ranges::any_of(buffers, [&](const SharedBuffer& second) {
      return &first != &second && first.byte_offset <= second.byte_offset &&
             second.byte_offset < first.byte_offset + bytes_of(first.buffer);
    });
  });
}

class WorkItemPrinter final : c_like::BodyPrinter {
 public:
  WorkItemPrinter(const GpuKernel& kernel, SourceContext& context)
      : BodyPrinter(context.dialect, kernel.body),
        kernel_(kernel),
        context_(context),
        roll_calls_(count_roll_calls(kernel.body)) {}

  /// Gives the function's text, and adds its parameters to `launch`.
  std::string print(GpuLaunch& launch) {
    declare_buffers(launch);
    declare_scalars(launch);
    declare_local_arrays();
    for (const Buffer& array : kernel_.registers) {
      if (usage().touched.contains(array)) line(array_declaration(array) + ";");
    }
    if (roll_calls_ > 0) declare_absences();
    c_like::check_parameter_bytes(launch, kernel_.name, context_.device.max_parameter_bytes, "this device");
    if (parameters_.empty()) parameters_.emplace_back("void");
    const std::string head = fmt::format("__kernel __attribute__((reqd_work_group_size({}, 1, 1)))\nvoid {}(",
                                         kernel_.threads, launch.function);
    return c_like::wrapped(head, parameters_, ") {\n", 4) + print_body() + "}\n";
  }

 private:
  void add_parameter(GpuLaunch& launch, GpuParameter source, std::string declaration) {
    launch.parameters.push_back(source);
    parameters_.push_back(std::move(declaration));
  }

  void declare_buffers(GpuLaunch& launch) {
    std::string scratch;
    for (const auto& [buffer, source, is_constant, is_restricted] :
         c_like::buffer_parameters(kernel_, usage(), context_.memory)) {
      const std::string type = fmt::format("{}{}", is_constant ? "const " : "", name_of(stored_type(buffer->type)));
      const std::string name = name_buffer(buffer, source.kind == Kind::Value);
      // The threads of a contraction pass each other nothing but the tiles of its operands.
      fences_global_memory_ = fences_global_memory_ || (!is_constant && !kernel_.tile);
      if (source.kind == Kind::Value) {
        add_parameter(launch, source, fmt::format("{} {}", type, name));
      } else if (source.kind == Kind::Argument) {
        // A roll call is a barrier too, across which `restrict` would let the compiler keep a value in a register.
        const bool is_alone = is_restricted && (is_constant || roll_calls_ == 0);
        add_parameter(launch, source, fmt::format("__global {}* {}{}", type, is_alone ? "restrict " : "", name));
      } else {
        if (scratch.empty()) {
          scratch = identifiers().claim("scratch");
          add_parameter(launch, {.kind = Kind::Scratch}, "__global u8* " + scratch);
        }
        line(
            fmt::format("__global {0}* const {1} = (__global {0}*)({2} + {3});", type, name, scratch, source.position));
      }
    }
  }

  void declare_scalars(GpuLaunch& launch) {
    for (size_t depth = 0; depth < kernel_.loop_indices.size(); ++depth) {
      const Var& index = kernel_.loop_indices[depth];
      if (!usage().inputs.contains(index)) continue;
      const std::string name = identifiers().claim("host_" + index->name);
      add_parameter(launch, {.kind = Kind::LoopIndex, .position = static_cast<int64_t>(depth)}, "const i64 " + name);
      define(index, {.text = name, .type = I64});
    }
    if (usage().can_fail) {
      failure_ = identifiers().claim("failure");
      add_parameter(launch, {.kind = Kind::Failure}, "volatile __global u32* " + failure_);
    }
    if (usage().inputs.contains(kernel_.block)) define(kernel_.block, {.text = "get_group_id(0)", .type = U64});
    if (usage().inputs.contains(kernel_.thread)) define(kernel_.thread, {.text = "get_local_id(0)", .type = U64});
  }

  std::string array_declaration(const Buffer& array) {
    return fmt::format("{} {}[{}]", name_of(stored_type(array->type)), name_buffer(array),
                       std::max<int64_t>(element_count(array), 1));
  }

  void declare_aligned(const std::string& array) {
    line(fmt::format("__local {} __attribute__((aligned({})));", array, kGpuVectorBytes));
  }

  void declare_local_arrays() {
    std::vector<SharedBuffer> arrays = kernel_.shared;
    std::erase_if(arrays, [&](const SharedBuffer& array) { return !usage().touched.contains(array.buffer); });
    if (!have_common_bytes(arrays)) {
      for (const SharedBuffer& array : arrays) declare_aligned(array_declaration(array.buffer));
      return;
    }
    int64_t bytes = 0;
    for (const auto& [buffer, byte_offset] : arrays) bytes = std::max(bytes, byte_offset + bytes_of(buffer));
    const std::string pool = identifiers().claim("local_memory");
    declare_aligned(fmt::format("u8 {}[{}]", pool, bytes));
    for (const auto& [buffer, byte_offset] : arrays) {
      line(fmt::format("__local {0}* const {1} = (__local {0}*)({2} + {3});", name_of(stored_type(buffer->type)),
                       name_buffer(buffer), pool, byte_offset));
    }
  }

  /// Roll calls take two flags in turn, so that one is not set again while a slow thread has yet to read it.
  void declare_absences() {
    gave_up_ = identifiers().claim("gave_up");
    phase_ = identifiers().claim("phase");
    line("// A work-item that fails skips to the next roll call, where the whole group stops.");
    line(fmt::format("volatile __local u32 {}[2];", gave_up_));
    line(fmt::format("i32 {} = 0;", phase_));
    line(fmt::format("if (get_local_id(0) == 0) {0}[0] = 0, {0}[1] = 0;", gave_up_));
    line("barrier(CLK_LOCAL_MEM_FENCE);");
  }

  void print_special(const LaneStatement& statement) override {
    std::visit(Overloaded{[&](const LaneFail& failure) { print_failure(failure); },
                          [&](const LaneCopy& copy) { print_copy(copy); },
                          [&](const LaneAtomic& atomic) { print_atomic(atomic); },
                          [&](const LaneBarrier& /*barrier*/) { line(barrier()); },
                          [](const auto& /*other*/) { fail_internal("a statement has no form in OpenCL"); }},
               statement.node);
  }

  [[nodiscard]] std::string barrier() const {
    return fmt::format("barrier(CLK_LOCAL_MEM_FENCE{});", fences_global_memory_ ? " | CLK_GLOBAL_MEM_FENCE" : "");
  }

  void print_failure(const LaneFail& failure) {
    if (failure.site == kRollCall) {
      line(fmt::format("roll_call_{}: {}", ++roll_calls_printed_, barrier()));
      line(fmt::format("if ({}[{}] != 0) return;", gave_up_, phase_));
      line(fmt::format("{} ^= 1;", phase_));
      return;
    }
    const bool is_earlier = failure.site == kEarlierFailure;
    const std::string indent = is_earlier ? "  " : "";
    line(is_earlier ? fmt::format("if (has_failed({})) {{", failure_)
                    : fmt::format("report_index({}, {}, {});", failure_, failure.site, value(failure.value).text));
    if (roll_calls_printed_ < roll_calls_) {
      line(fmt::format("{}atomic_or(&{}[{}], 1u);", indent, gave_up_, phase_));
      line(fmt::format("{}goto roll_call_{};", indent, roll_calls_printed_ + 1));
    } else {
      line(indent + "return;");
    }
    if (is_earlier) line("}");
  }

  [[nodiscard]] bool is_local(const Buffer& buffer) const {
    return std::ranges::count(kernel_.shared, buffer, &SharedBuffer::buffer) > 0;
  }

  [[nodiscard]] bool is_private(const Buffer& buffer) const {
    return std::ranges::count(kernel_.registers, buffer) > 0;
  }

  /// Unlike `vload4`, a pointer to a vector tells the compiler of the alignment.
  std::string vector_in_memory(const Expr& place, int lanes, std::string_view qualifier) {
    return fmt::format("*({} {}{}{}*){}", is_local(place->buffer) ? "__local" : "__global", qualifier,
                       native_name(place.type()), lanes, address(place));
  }

  std::string load_run(const Expr& place, int lanes) {
    if (lanes == 1) return element(place->buffer, place[0]).text;
    return is_private(place->buffer) ? fmt::format("vload{}(0, {})", lanes, address(place))
                                     : vector_in_memory(place, lanes, "const ");
  }

  void print_copy(const LaneCopy& copy) {
    const int lanes = copy.count * bytes_of(copy.from.type()) / bytes_of(copy.to.type());
    const std::string_view type = native_name(copy.to.type());
    std::string run = load_run(copy.from, copy.count);
    if (type != native_name(copy.from.type()))
      run = fmt::format("as_{}{}({})", type, lanes > 1 ? std::to_string(lanes) : "", run);
    if (lanes > 1 && is_private(copy.to->buffer)) {
      line(fmt::format("vstore{}({}, 0, {});", lanes, run, address(copy.to)));
      return;
    }
    const std::string to = lanes > 1 ? vector_in_memory(copy.to, lanes, "") : element(copy.to->buffer, copy.to[0]).text;
    line(fmt::format("{} = {};", to, run));
  }

  void print_atomic(const LaneAtomic& atomic) {
    const Buffer& buffer = atomic.to->buffer;
    const bool in_local_memory = is_local(buffer);
    if (bytes_of(buffer->type) < 4 &&
        !fills_words(buffer, in_local_memory ? kGpuVectorBytes : c_like::alignment_of(buffer, context_.memory), 4)) {
      fail(Code::Unsupported,
           fmt::format("OpenCL updates {} atomically only in pairs, and '{}' is not whole, aligned pairs",
                       name_of(buffer->type), buffer->name),
           {}, "leave out the `atomic` step, or give the tensor an even number of elements");
    }
    const c_like::Code first = atomic.values.size() == 1 ? value(atomic.to[0]) : named(value(atomic.to[0]));
    for (size_t i = 0; i < atomic.values.size(); ++i) {
      const c_like::Code distance = arithmetic().literal(first.type, {static_cast<int64_t>(i)});
      line(context_.atomics.statement_for(
          {.kind = atomic.kind,
           .type = buffer->type,
           .is_local = in_local_memory,
           .array = name_of_buffer(buffer),
           .offset = i == 0 ? first : c_like::infix(first, "+", distance, c_like::Binding::Sum, first.type),
           .term = value_as(atomic.values[i].type(), atomic.values[i])}));
    }
  }

  const GpuKernel& kernel_;
  SourceContext& context_;
  std::vector<std::string> parameters_;
  bool fences_global_memory_ = false;
  std::string failure_;
  std::string gave_up_;
  std::string phase_;
  int roll_calls_;
  int roll_calls_printed_ = 0;
};

}  // namespace
}  // namespace tw::opencl

namespace tw {

GpuSource generate_opencl(const GpuProgram& program, const OpenClDescription& device) {
  const auto print = [&](const GlobalMemory& memory) {
    opencl::SourceContext context{.memory = memory, .device = device};
    GpuSource functions = c_like::print_kernels(program, [&](const GpuKernel& kernel, GpuLaunch& launch) {
      return opencl::WorkItemPrinter(kernel, context).print(launch);
    });
    functions.text.insert(0, context.atomics.text());
    return functions;
  };
  // A mere copy can have as many threads as any of the functions that it serves.
  int threads = 1;
  for (const GpuKernel& kernel : program.kernels) threads = std::max(threads, kernel.threads);
  GpuSource source = opencl::print_with_parked_arguments(program.memory, device, threads, print);
  source.text = opencl::complete_source(source.text, device);
  return source;
}

}  // namespace tw
