#include "schedule/apply.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "schedule/arguments.h"
#include "schedule/arrange.h"
#include "schedule/gpu/steps.h"
#include "schedule/levels.h"
#include "schedule/lookup.h"
#include "schedule/nest_steps.h"
#include "schedule/online.h"
#include "schedule/placement.h"
#include "schedule/polyhedral/polyhedral.h"
#include "schedule/transforms.h"
#include "schedule/whole_loops.h"
#include "support/interruption.h"

namespace tw {
namespace {

constexpr int64_t kLargestRowAlignment = 4096;

void apply_unfuse(TileProgram& program, StepArguments& arguments) {
  const AxisName axis = arguments.axis();
  const int64_t size = arguments.by();
  const std::string name = arguments.new_name();
  arguments.finish();
  unfuse_axis(find_op(program, axis.op).op(), axis.axis, size, name);
}

void apply_cache_read(TileProgram& program, StepArguments& arguments) {
  const auto [op, operand] = arguments.dotted("OP.OPERAND");
  const std::string name = arguments.new_statement_name(program);
  if (arguments.at("at")) {
    arguments.keyword("at");
    const std::string level = arguments.level();
    arguments.finish();
    cache_read_at(program, op, operand, name, level);
    return;
  }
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

void apply_compute_at(TileProgram& program, StepArguments& arguments) {
  const std::string op = arguments.word("an operation");
  const std::string level = arguments.level();
  arguments.finish();
  compute_at(program, op, level);
}

void apply_inline(TileProgram& program, StepArguments& arguments) {
  const std::string op = arguments.word("an operation");
  arguments.finish();
  inline_definition(program, op);
}

void apply_keep(TileProgram& program, StepArguments& arguments) {
  const auto [op, tensor] = arguments.dotted("OP.TENSOR");
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  keep(program, op, tensor, name);
}

void apply_factor(TileProgram& program, StepArguments& arguments) {
  const std::string text = arguments.level();
  const int64_t size = arguments.by();
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  const Level level = find_level(program, text);
  const TileOp* op = level.is_loop() ? nullptr : &find_op(program, level.op).op();
  if (op == nullptr || op->axes[find_axis(*op, level.name)].kind == AxisKind::Ordered) {
    factor_loop(program, text, size, name);
  } else {
    factor(program, {.op = level.op, .axis = level.name}, size, name);
  }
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
    {"unfuse", "OP.AXIS by SIZE as AXIS", apply_unfuse},
    {"compute_at", "OP LEVEL", apply_compute_at},
    {"inline", "OP", apply_inline},
    {"keep", "OP.TENSOR as NAME", apply_keep},
    {"cache_read", "OP.OPERAND as NAME [at LEVEL | [type TYPE] [align BYTES] [layout DIMENSION...]]", apply_cache_read},
    {"cache_write", "OP as NAME", apply_cache_write},
    {"factor", "LEVEL by SIZE as NAME", apply_factor},
    {"online", "OP.AXIS by SIZE as LOOP", apply_online},
    {"arrange", "OP layout DIMENSION...", apply_arrange},
    {"overlay", "OP.TENSOR", apply_overlay},
    {"polyhedral", "FIRST [to LAST] [cache BYTES] [threads COUNT] [blocks COUNT] [tile SIZE...]... [budget COUNT]",
     polyhedral::apply_step},
});

constexpr auto kCpuVerbs = std::to_array<Verb>({
    {"pair", "OP.AXIS", apply_pair},
    {"prefetch", "OP.TENSOR along AXIS_OR_LOOP by DISTANCE", apply_prefetch},
    {"stream", "OP", apply_stream},
});

std::vector<Verb> verbs_of(TargetKind kind) {
  std::vector<Verb> verbs;
  const auto add = [&](std::span<const Verb> more) { verbs.insert(verbs.end(), more.begin(), more.end()); };
  add(nest_verbs(kind));
  add(kVerbs);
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
  names.reserve(verbs.size() + 1);
  for (const Verb& known : verbs) names.push_back(known.name);
  names.emplace_back("choose");
  const bool is_cpu = kind == TargetKind::Cpu;
  const bool is_foreign =
      std::ranges::count(verbs_of(is_cpu ? TargetKind::Cuda : TargetKind::Cpu), word.text, &Verb::name) > 0;
  fail(Code::Schedule,
       is_foreign ? fmt::format("'{}' is a step for {} alone", word.text, is_cpu ? "GPUs" : "CPUs")
                  : fmt::format("'{}' is not a step", word.text),
       word.loc, fmt::format("choose from {}", fmt::join(names, ", ")));
}

}  // namespace

bool is_for_gpus_alone(const Step& step) {
  const auto is_among = [&](std::span<const Verb> verbs) {
    return std::ranges::count(verbs, step.words.front().text, &Verb::name) > 0;
  };
  return is_among(thread_verbs()) || is_among(matrix_verbs());
}

void apply(TileProgram& program, const Step& step, const Target& target) {
  stop_if_abandoned();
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
