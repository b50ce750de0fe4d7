#include "schedule/apply.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "schedule/arguments.h"
#include "schedule/arrange.h"
#include "schedule/gpu/steps.h"
#include "schedule/lookup.h"
#include "schedule/online.h"
#include "schedule/transforms.h"

namespace tw {
namespace {

constexpr int64_t kLargestRowAlignment = 4096;

std::vector<std::string> axes_of_one_op(const std::vector<AxisName>& axes) {
  std::vector<std::string> names;
  for (const AxisName& axis : axes) {
    if (axis.op != axes[0].op)
      refuse(fmt::format("'{}' and '{}' are different operations", axes[0].op, axis.op), "name axes of one operation");
    names.push_back(axis.axis);
  }
  return names;
}

void apply_split(TileProgram& program, StepArguments& arguments) {
  const std::vector<AxisName> axes = arguments.axes_until("by");
  const int64_t size = arguments.by();
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  split(program, axes, size, name);
}

void apply_parallel(TileProgram& program, StepArguments& arguments) {
  std::vector<std::string> loops = {arguments.word("a loop")};
  while (!arguments.at_end()) loops.push_back(arguments.word("a loop"));
  parallelize(program, loops);
}

void apply_fuse(TileProgram& program, StepArguments& arguments) {
  const std::vector<AxisName> axes = arguments.axes_until("as");
  const std::string name = arguments.new_name();
  arguments.finish();
  fuse_axes(find_op(program, axes[0].op).op(), axes_of_one_op(axes), name);
}

void apply_unfuse(TileProgram& program, StepArguments& arguments) {
  const AxisName axis = arguments.axis();
  const int64_t size = arguments.by();
  const std::string name = arguments.new_name();
  arguments.finish();
  unfuse_axis(find_op(program, axis.op).op(), axis.axis, size, name);
}

void apply_reorder(TileProgram& program, StepArguments& arguments) {
  const std::vector<AxisName> axes = arguments.axes_until("");
  reorder(find_op(program, axes[0].op).op(), axes_of_one_op(axes));
}

template <void (*Transform)(TileOp&, const std::string&, int64_t)>
void apply_to_axis(TileProgram& program, StepArguments& arguments) {
  const AxisName axis = arguments.axis();
  const int64_t count = arguments.by();
  arguments.finish();
  Transform(find_op(program, axis.op).op(), axis.axis, count);
}

void apply_cache_read(TileProgram& program, StepArguments& arguments) {
  const auto [op, operand] = arguments.dotted("OP.OPERAND");
  const std::string name = arguments.new_statement_name(program);
  StagedForm form;
  if (arguments.at("type")) {
    arguments.keyword("type");
    form.type = parse_scalar_type(arguments.word("a type"));
    if (!form.type) arguments.mistake("expected a type, such as f16");
  }
  if (arguments.at("align")) {
    arguments.keyword("align");
    form.row_alignment = arguments.number();
    if (form.row_alignment > kLargestRowAlignment)
      arguments.mistake(fmt::format("expected at most {} bytes", kLargestRowAlignment));
  }
  if (!arguments.at_end()) arguments.keyword("layout");
  while (!arguments.at_end()) form.layout.push_back(arguments.digit());
  cache_read(program, op, operand, name, std::move(form));
}

void apply_cache_write(TileProgram& program, StepArguments& arguments) {
  const std::string op = arguments.word("an operation");
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  cache_write(program, op, name);
}

void apply_factor(TileProgram& program, StepArguments& arguments) {
  const AxisName axis = arguments.axis();
  const int64_t size = arguments.by();
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  factor(program, axis, size, name);
}

void apply_online(TileProgram& program, StepArguments& arguments) {
  const AxisName axis = arguments.axis();
  const int64_t size = arguments.by();
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  online(program, axis, size, name);
}

void apply_arrange(TileProgram& program, StepArguments& arguments) {
  const std::string op = arguments.word("an operation");
  arguments.keyword("layout");
  std::vector<Digit> layout = {arguments.digit()};
  while (!arguments.at_end()) layout.push_back(arguments.digit());
  arrange(program, op, layout);
}

void apply_prefetch(TileProgram& program, StepArguments& arguments) {
  const auto [op, tensor] = arguments.dotted("OP.TENSOR");
  arguments.keyword("along");
  const std::string along = arguments.word("an axis or a loop");
  const int64_t distance = arguments.by(0);
  arguments.finish();
  prefetch(program, op, tensor, along, distance);
}

void apply_pair(TileProgram& program, StepArguments& arguments) {
  const AxisName axis = arguments.axis();
  arguments.finish();
  pair(find_op(program, axis.op).op(), axis.axis);
}

void apply_overlay(TileProgram& program, StepArguments& arguments) {
  const auto [op, tensor] = arguments.dotted("OP.TENSOR");
  arguments.finish();
  overlay(program, op, tensor);
}

void apply_stream(TileProgram& program, StepArguments& arguments) {
  const std::string op = arguments.word("an operation");
  arguments.finish();
  stream(find_op(program, op).op());
}

constexpr auto kVerbs = std::to_array<Verb>({
    {"split", "OP.AXIS... by SIZE as LOOP", apply_split},
    {"parallel", "LOOP...", apply_parallel},
    {"fuse", "OP.AXIS... as AXIS", apply_fuse},
    {"unfuse", "OP.AXIS by SIZE as AXIS", apply_unfuse},
    {"reorder", "OP.AXIS...", apply_reorder},
    {"vectorize", "OP.AXIS by LANES", apply_to_axis<vectorize>},
    {"unroll", "OP.AXIS by COUNT", apply_to_axis<unroll>},
    {"cache_read", "OP.OPERAND as NAME [type TYPE] [align BYTES] [layout DIMENSION...]", apply_cache_read},
    {"cache_write", "OP as NAME", apply_cache_write},
    {"factor", "OP.AXIS by SIZE as NAME", apply_factor},
    {"online", "OP.AXIS by SIZE as LOOP", apply_online},
    {"arrange", "OP layout DIMENSION...", apply_arrange},
    {"overlay", "OP.TENSOR", apply_overlay},
});

constexpr auto kCpuVerbs = std::to_array<Verb>({
    {"pair", "OP.AXIS", apply_pair},
    {"prefetch", "OP.TENSOR along AXIS_OR_LOOP by DISTANCE", apply_prefetch},
    {"stream", "OP", apply_stream},
});

std::vector<Verb> verbs_of(TargetKind kind) {
  std::vector<Verb> verbs(kVerbs.begin(), kVerbs.end());
  const auto add = [&](std::span<const Verb> more) { verbs.insert(verbs.end(), more.begin(), more.end()); };
  if (kind == TargetKind::Cpu) {
    add(kCpuVerbs);
  } else {
    add(thread_verbs());
    add(matrix_verbs());
  }
  return verbs;
}

Verb find_verb(const Word& word, TargetKind kind) {
  const std::vector<Verb> verbs = verbs_of(kind);
  const auto verb = std::ranges::find(verbs, word.text, &Verb::name);
  if (verb != verbs.end()) return *verb;
  std::vector<std::string_view> names;
  names.reserve(verbs.size());
  for (const Verb& known : verbs) names.push_back(known.name);
  const bool is_cpu = kind == TargetKind::Cpu;
  const bool is_foreign =
      std::ranges::count(verbs_of(is_cpu ? TargetKind::Cuda : TargetKind::Cpu), word.text, &Verb::name) > 0;
  fail(Code::Schedule,
       is_foreign ? fmt::format("'{}' is a step for {} alone", word.text, is_cpu ? "GPUs" : "CPUs")
                  : fmt::format("'{}' is not a step", word.text),
       word.loc, fmt::format("choose from {}", fmt::join(names, ", ")));
}

}  // namespace

void apply(TileProgram& program, const Step& step, const Target& target) {
  const Word& first = step.words.front();
  const Verb verb = find_verb(first, target.kind);
  StepArguments arguments(step, verb.usage);
  try {
    verb.apply(program, arguments);
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostic();
    const SourceLoc end = step.words.back().loc;
    if (diagnostic.loc.line == 0) {
      diagnostic.loc = {
          .line = end.line, .column = first.loc.column, .length = end.column + end.length - first.loc.column};
    }
    throw Error(std::move(diagnostic));
  }
}

}  // namespace tw
