#include "export/table_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "export/elf_file.h"
#include "export/runtime/cpu_features.h"
#include "export/targets.h"
#include "program/open_program.h"
#include "runtime/cuda/tensor_map.h"
#include "support/integer.h"
#include "support/phrases.h"

namespace tw {
namespace {

using Role = ExportedFunction::Role;

/// A tensor whose size has a longer formula is not checked for overlaps.
constexpr int64_t kLongestFormula = 1024;
constexpr int64_t kImageAlignment = 64;

uint64_t feature_bits(const CpuDescription& cpu) {
#define TILEWRIGHT_NAME(name, ...) name,
  const auto names = cpu.architecture == Architecture::X86
                         ? std::vector<std::string_view>{TILEWRIGHT_X86_FEATURES(TILEWRIGHT_NAME)}
                         : std::vector<std::string_view>{TILEWRIGHT_AARCH64_FEATURES(TILEWRIGHT_NAME)};
#undef TILEWRIGHT_NAME
  uint64_t bits = 0;
  for (const std::string& feature : cpu.features) {
    const auto found = std::ranges::find(names, feature);
    ensure(found != names.end(), "a library cannot test for " + feature);
    bits |= uint64_t{1} << (found - names.begin());
  }
  return bits;
}

std::optional<exported::Operation> operation_of(const Expr& expr) {
  using enum exported::Operation;
  if (expr.type() != ScalarType::I64) return std::nullopt;
  switch (expr.op()) {
    case Op::Const: return Constant;
    case Op::Var: return Size;
    case Op::Add: return Add;
    case Op::Sub: return Subtract;
    case Op::Mul: return Multiply;
    case Op::FloorDiv: return Divide;
    case Op::Mod: return Remainder;
    case Op::Min: return Min;
    case Op::Max: return Max;
    default: return std::nullopt;
  }
}

bool has_formula(const Expr& expr) {
  return expr->tree_size <= kLongestFormula && operation_of(expr) && std::ranges::all_of(expr->operands, has_formula);
}

exported::Passing passing_of(const ExportedFunction::Argument& argument) {
  using enum exported::Passing;
  if (argument.role != Role::Size && argument.role != Role::Value) return Address;
  return argument.type == ScalarType::F16 ? F16 : argument.type == ScalarType::BF16 ? BF16 : Value;
}

exported::Parameter parameter_of(const GpuParameter& parameter) {
  return {static_cast<int64_t>(parameter.kind), parameter.position};
}

/// Notes what the driver would be given, so that a library's maps are those of any other call.
exported::TensorMap record_tensor_map(const GpuTensorMap& map) {
  using namespace cuda;
  constexpr auto kNote = [](void* record, MapElement element, uint32_t rank, void* /*base*/, const uint64_t* extents,
                            const uint64_t* strides, const uint32_t* box, const uint32_t* steps,
                            MapInterleave interleave, MapSwizzle swizzle, MapPromotion promotion, MapFill fill) {
    auto& noted = *static_cast<exported::TensorMap*>(record);
    noted = {.rank = rank,
             .element = element,
             .interleave = interleave,
             .swizzle = swizzle,
             .promotion = promotion,
             .fill = fill};
    std::copy_n(extents, rank, noted.extents.begin());
    std::copy_n(strides, rank - 1, noted.strides.begin());
    std::copy_n(box, rank, noted.box.begin());
    std::copy_n(steps, rank, noted.steps.begin());
    return Result::Success;
  };
  Driver recorder;
  recorder.encode_tiled_map = kNote;
  recorder.encode_im2col_map = [](void* record, MapElement element, uint32_t rank, void* base, const uint64_t* extents,
                                  const uint64_t* strides, const int* lower, const int* upper, uint32_t channels,
                                  uint32_t pixels, const uint32_t* steps, MapInterleave interleave, MapSwizzle swizzle,
                                  MapPromotion promotion, MapFill fill) {
    const std::array<uint32_t, 5> box = {channels, pixels};
    decltype(kNote){}(record, element, rank, base, extents, strides, box.data(), steps, interleave, swizzle, promotion,
                      fill);
    auto& noted = *static_cast<exported::TensorMap*>(record);
    noted.has_windows = 1;
    std::copy_n(lower, rank - 2, noted.lower.begin());
    std::copy_n(upper, rank - 2, noted.upper.begin());
    return Result::Success;
  };
  exported::TensorMap noted;
  encode_tensor_map(recorder, map.shape, nullptr, &noted);
  noted.base = parameter_of(map.base);
  noted.byte_offset = map.byte_offset;
  return noted;
}

}  // namespace

template <typename Element>
exported::List<Element> TableWriter::add(const std::vector<Element>& elements) {
  static_assert(std::has_unique_object_representations_v<Element>, "padding would hold anything");
  return {add(bytes_of_all(elements), alignof(Element)).offset, std::ssize(elements)};
}

template <typename Source, typename Convert>
auto TableWriter::add_each(const std::vector<Source>& sources, const Convert& convert) {
  std::vector<std::invoke_result_t<Convert, const Source&>> elements;
  elements.reserve(sources.size());
  for (const Source& source : sources) elements.push_back(convert(source));
  return add(elements);
}

exported::Text TableWriter::add(const std::string& text, int64_t alignment) {
  const int64_t offset = round_up(std::ssize(bytes_), alignment);
  bytes_.resize(static_cast<size_t>(offset));
  bytes_.append(text).push_back('\0');
  return {offset, std::ssize(text)};
}

int64_t TableWriter::reserve_for_each_context(int64_t words) {
  return std::exchange(state_bytes_, state_bytes_ + 8 * words * exported::kMostContexts);
}

exported::Formula TableWriter::formula(const Expr& expr, const std::vector<Var>& sizes) {
  if (expr.op() == Op::Const) return {.value = expr->value.integer};
  if (expr.op() == Op::Var) return {exported::Operation::Size, std::ranges::find(sizes, expr) - sizes.begin()};
  return {*operation_of(expr), 0,
          add_each(expr->operands, [&](const Expr& operand) { return formula(operand, sizes); })};
}

/// Both calling conventions fill the registers of each kind in order, and then the stack. The context comes first.
exported::List<exported::Argument> TableWriter::add_arguments(const ExportedFunction& function) {
  struct Registers {
    int64_t next;
    int64_t end;
  };
  Registers integers{exported::kFrameIntegers + 8,
                     exported::kFrameIntegers + 8 * (architecture_ == Architecture::X86 ? 6 : 8)};
  Registers floats{exported::kFrameFloats, exported::kFrameFloats + 8 * 8};
  int64_t stack = exported::kFrameStack;
  return add_each(function.arguments, [&](const ExportedFunction::Argument& argument) {
    Registers& registers = argument.role == Role::Value && is_float(argument.type) ? floats : integers;
    int64_t& next = registers.next < registers.end ? registers.next : stack;
    Expr bytes = index_constant(bytes_of(argument.type));
    for (const Expr& extent : argument.shape) bytes = bytes * extent;
    return exported::Argument{.name = add(printable(argument.name)),
                              .frame_offset = std::exchange(next, next + 8),
                              .bytes = has_formula(bytes) ? formula(bytes, function.sizes) : exported::Formula{},
                              .slice_bytes = argument.slice_bytes,
                              .element_bytes = bytes_of(argument.type),
                              .passing = passing_of(argument),
                              .is_written = argument.role >= Role::InOut ? 1 : 0};
  });
}

exported::List<exported::Action> TableWriter::add_actions(const std::vector<GpuStep>& steps) {
  return add_each(steps, [this](const GpuStep& step) {
    if (const auto* position = std::get_if<size_t>(&step.node))
      return exported::Action{static_cast<int64_t>(*position)};
    const auto& loop = std::get<GpuLoop>(step.node);
    return exported::Action{.begin = loop.begin, .end = loop.end, .body = add_actions(loop.body)};
  });
}

exported::Launch TableWriter::launch(const GpuLaunch& launch) {
  if (launch.blocks > INT32_MAX) {
    fail(Code::Resources,
         fmt::format("'{}' has {} blocks, and the limit is {}", launch.function, launch.blocks, INT32_MAX), {},
         "use smaller sizes");
  }
  return {add(launch.function),
          launch.blocks,
          launch.threads,
          launch.shared_bytes,
          add_each(launch.parameters, parameter_of),
          add_each(launch.tensor_maps, record_tensor_map)};
}

exported::Variant TableWriter::variant(const ExportedFunction::Variant& variant, const std::vector<int64_t>& entries) {
  const bool is_for_cpu = variant.target.kind == TargetKind::Cpu;
  exported::Variant written;
  size_t position = 0;
  written.kernels = add_each(variant.kernels, [&](const ExportedFunction::Kernel& kernel) {
    const auto checks = add_each(kernel.checks, [this](const IndexCheck& check) {
      return exported::Check{add(check.tensor_name), check.dimension, check.extent};
    });
    if (is_for_cpu)
      return exported::Kernel{checks, kernel.cpu.scratch.shared_bytes, kernel.cpu.scratch.thread_bytes,
                              entries.at(position++)};
    const GpuPlan& plan = kernel.gpu.plan;
    return exported::Kernel{.checks = checks,
                            .shared_bytes = plan.scratch_bytes,
                            .image = add(kernel.gpu.image, kImageAlignment),
                            .launches = add_each(plan.launches, [this](const GpuLaunch& one) { return launch(one); }),
                            .actions = add_actions(plan.steps),
                            .first_handle = std::exchange(written.handles, written.handles + std::ssize(plan.launches)),
                            .can_fail = plan.can_fail ? 1 : 0};
  });
  if (is_for_cpu) {
    written.features = feature_bits(variant.target.cpu);
  } else {
    written.alignment = variant.alignment;
    written.state = reserve_for_each_context(1 + written.handles);
  }
  return written;
}

int64_t TableWriter::add_function(const ExportedFunction& function, const std::string& symbol,
                                  const std::vector<std::vector<int64_t>>& entries) {
  const bool is_for_cpu = function.variants.front().target.kind == TargetKind::Cpu;
  size_t position = 0;
  const exported::Function written{
      .name = add(symbol),
      .targets = add(printable(fmt::format("{}", fmt::join(target_names(function), " or ")))),
      .arguments = add_arguments(function),
      .open_sizes = std::ssize(function.sizes),
      .steps = add_each(function.steps,
                        [this](const ExportedFunction::Step& step) {
                          return exported::Step{static_cast<int64_t>(step.kernel), add(step.places), add(step.origin)};
                        }),
      .variants = add_each(function.variants,
                           [&](const ExportedFunction::Variant& one) { return variant(one, entries.at(position++)); }),
      .arena_bytes = function.arena_bytes,
      .most_threads = most_threads_,
      .refusals = add_each(function.refusals,
                           [this](const Diagnostic& refusal) {
                             return exported::Refusal{static_cast<int64_t>(refusal.code), add(refusal.message)};
                           }),
      .largest_size = kLargestOpenSize,
      .may_repeat = function.may_repeat ? 1 : 0,
      .constant_bytes = std::ssize(function.constants),
      .state = is_for_cpu ? 0 : reserve_for_each_context(1)};
  return add(std::vector{written}).offset;
}

}  // namespace tw
