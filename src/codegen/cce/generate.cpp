#include "codegen/cce/generate.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "codegen/c_like/body_printer.h"
#include "codegen/cce/dialect.h"
#include "codegen/cce/library.h"
#include "expr/buffer_bytes.h"
#include "tile/names.h"

namespace tw {
namespace {

using ascend::CoreLaunch;
using ascend::CoreProgram;
using Kind = GpuParameter::Kind;

std::string_view element_type(const Buffer& buffer) { return name_of(c_like::stored_type(buffer->type)); }

bool is_small_and_written(const Buffer& tensor) {
  return tensor->role != BufferRole::Input && bytes_of(tensor) < kAscendBlockBytes;
}

class LaunchPrinter final : public c_like::BodyPrinter {
 public:
  LaunchPrinter(const c_like::Dialect& dialect, const CoreLaunch& launch, const CoreProgram& program)
      : BodyPrinter(dialect, launch.body), launch_(launch), program_(program) {
    find_used(launch.body, used_);
  }

  std::string print(GpuLaunch& planned) {
    std::vector<std::pair<GpuParameter, Buffer>> tensors;
    tensors.reserve(launch_.global.size() + 1);
    for (const Buffer& tensor : launch_.global) tensors.emplace_back(source_of(tensor), tensor);
    if (launch_.reports) tensors.emplace_back(GpuParameter{.kind = Kind::Failure}, launch_.reports);
    std::ranges::stable_sort(tensors, {},
                             [](const auto& each) { return std::pair(each.first.kind, each.first.position); });
    std::vector<std::string> parameters;
    for (const auto& [source, tensor] : tensors) {
      planned.parameters.push_back(source);
      parameters.push_back(fmt::format("__gm__ {}* {}", element_type(tensor), name_buffer(tensor)));
    }
    for (const Var& index : launch_.loop_indices) {
      planned.parameters.push_back({.kind = Kind::LoopIndex, .position = &index - launch_.loop_indices.data()});
      parameters.push_back("i64 " + name_variable(index, ScalarType::I64));
    }
    if (usage().inputs.contains(launch_.core)) define(launch_.core, {.text = "block_idx", .type = ScalarType::I64});
    const std::string head = fmt::format("extern \"C\" __global__ __aicore__ void {}(", planned.function);
    return fmt::format("{}\n{}}}\n", c_like::wrapped(head, parameters, ") {", 0), print_body());
  }

 private:
  [[nodiscard]] GpuParameter source_of(const Buffer& tensor) const {
    const auto argument = std::ranges::find(program_.arguments, tensor);
    if (argument == program_.arguments.end())
      return {.kind = Kind::Scratch, .position = program_.scratch_offsets.at(tensor), .tensor_bytes = bytes_of(tensor)};
    return {.kind = Kind::Argument, .position = argument - program_.arguments.begin()};
  }

  std::string argument(const LaneOperand& given) {
    const Expr& expr = given.value;
    if (given.kind == LaneOperand::Kind::In) return operand(expr).text;
    const std::string& name = name_of_buffer(expr->buffer);
    if (is_integer_constant(expr[0], 0)) return name;
    const c_like::Code offset = operand(expr[0]);
    return c_like::infix({.text = name}, "+", offset, c_like::Binding::Sum, offset.type).text;
  }

  void declare_pointer(const LaneInstruction& declaration) {
    const std::span<const LaneOperand> places = std::span(declaration.operands).subspan(2);
    const auto is_used = [&](const LaneOperand& place) { return used_.contains(place.value->buffer); };
    if (std::ranges::none_of(places, is_used)) return;
    const Buffer& named = declaration.operands[1].value->buffer;
    const c_like::Code address = value(declaration.operands[0].value);
    line(fmt::format("{0} {1}* {2} = ({0} {1}*){3};", declaration.text, element_type(named), name_buffer(named),
                     address.integer ? address.text : fmt::format("({})", address.text)));
    for (const LaneOperand& place : places) alias_buffer(place.value->buffer, named);
  }

  void print_special(const LaneStatement& statement) override {
    const auto& call = std::get<LaneInstruction>(statement.node);
    if (call.name == ascend::kDeclarePointer) {
      declare_pointer(call);
      return;
    }
    if (call.name == ascend::kReturn) {
      line("return;");
      return;
    }
    std::span<const LaneOperand> operands = call.operands;
    std::string head = call.name;
    if (call.name == ascend::kDeclareCache) {
      head += fmt::format("<{}> {}", element_type(operands[0].value->buffer), name_buffer(operands[0].value->buffer));
      operands = operands.subspan(1);
    }
    std::vector<std::string> arguments;
    for (const LaneOperand& each : operands) arguments.push_back(argument(each));
    if (const size_t hole = call.text.find("%0"); hole != std::string::npos) {
      arguments = {std::string(call.text).replace(hole, 2, arguments.front())};
    } else if (!call.text.empty()) {
      arguments.push_back(call.text);
    }
    line(c_like::wrapped(head + "(", arguments, ");", indent()));
  }

  /// A view that only led to another needs no pointer.
  static void find_used(const LaneBlock& block, std::unordered_set<Buffer>& used) {
    for (const LaneStatement& statement : block) {
      for (const auto& [expr, count] : c_like::count_mentions(statement)) {
        if (expr.op() == Op::Read) used.insert(expr->buffer);
      }
      if (const auto* write = std::get_if<LaneWrite>(&statement.node)) used.insert(write->buffer);
      if (const auto* loop = std::get_if<LaneLoop>(&statement.node)) find_used(loop->body, used);
      if (const auto* branch = std::get_if<LaneBranch>(&statement.node)) {
        find_used(branch->then_body, used);
        find_used(branch->else_body, used);
      }
      const auto* call = std::get_if<LaneInstruction>(&statement.node);
      if (call == nullptr || call->name == ascend::kDeclarePointer) continue;
      for (const auto& [kind, value] : call->operands) {
        if (kind != LaneOperand::Kind::In) used.insert(value->buffer);
      }
    }
  }

  const CoreLaunch& launch_;
  const CoreProgram& program_;
  std::unordered_set<Buffer> used_;
};

}  // namespace

GpuSource generate_cce(const CoreProgram& program, const AscendDescription& chip) {
  const cce::CceDialect dialect;
  GpuSource source{.plan = {.steps = program.steps, .scratch_bytes = program.scratch_bytes}};
  NameSupply names;
  std::string functions;
  for (const CoreLaunch& launch : program.launches) {
    GpuLaunch& planned = source.plan.launches.emplace_back(
        GpuLaunch{.function = names.claim("compute_" + c_like::plain_name(launch.name)), .blocks = launch.cores});
    std::vector<std::string> tensors(launch.tensors.size());
    std::ranges::transform(launch.tensors, tensors.begin(), c_like::plain_name);
    functions +=
        fmt::format("\n// {}{}{} core{}.\n{}", c_like::joined(tensors), tensors.empty() ? "" : ": ", launch.cores,
                    launch.cores == 1 ? "" : "s", LaunchPrinter(dialect, launch, program).print(planned));
    source.plan.can_fail = source.plan.can_fail || launch.reports;
  }
  source.text = fmt::format(
      "// Each tensor is dense, and must be followed by 32 bytes that can be read.\n{}"
      "#ifndef {}\n#error \"this kernel is for the Ascend {}\"\n#endif\n\n{}{}",
      std::ranges::any_of(program.arguments, is_small_and_written)
          ? "// A result of under 32 bytes is stored as 32. The rest are put back as read, so nothing else may use "
            "them.\n"
          : "",
      chip.macro(), chip.chip, cce::library_for(functions), functions);
  return source;
}

}  // namespace tw
