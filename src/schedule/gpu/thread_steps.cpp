#include <fmt/core.h>

#include <array>

#include "schedule/gpu/steps.h"
#include "schedule/gpu/thread_transforms.h"
#include "schedule/levels.h"
#include "schedule/lookup.h"

namespace tw {
namespace {

/// What the chip allows is checked with the whole block, which can then say what would fit.
constexpr int64_t kLargestCount = 65536;

int64_t count_after(StepArguments& arguments, std::string_view keyword) {
  arguments.keyword(keyword);
  const int64_t count = arguments.number();
  if (count > kLargestCount) arguments.mistake(fmt::format("expected a whole number from 1 to {}", kLargestCount));
  return count;
}

void apply_spread(TileProgram& program, StepArguments& arguments) {
  const std::string level = arguments.level();
  const int64_t threads = count_after(arguments, "over");
  arguments.finish();
  const AxisName axis = require_free_axis(program, level, threads, "spread");
  spread(find_op(program, axis.op).op(), axis.axis, threads);
}

void apply_atomic(TileProgram& program, StepArguments& arguments) {
  const std::string op = arguments.word("an operation");
  arguments.finish();
  make_atomic(find_op(program, op).op());
}

template <void (*Transform)(TileProgram&, const std::string&, const std::string&)>
void apply_with_name(TileProgram& program, StepArguments& arguments) {
  const std::string op = arguments.word("an operation");
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  Transform(program, op, name);
}

void apply_interleave(TileProgram& program, StepArguments& arguments) {
  const auto [op, index] = arguments.dotted("OP.INDEX");
  const int64_t count = count_after(arguments, "by");
  const std::string name = arguments.new_name();
  arguments.finish();
  interleave(find_op(program, op).op(), index, count, name);
}

void apply_batch(TileProgram& program, StepArguments& arguments) {
  std::vector<std::string> loops = {arguments.word("a loop")};
  while (!arguments.at_end() && !arguments.at("by")) loops.push_back(arguments.word("a loop"));
  const int64_t size = arguments.by();
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  batch(program, loops, size, name);
}

constexpr auto kThreadVerbs = std::to_array<Verb>({
    {"spread", "LEVEL over THREADS", apply_spread},
    {"atomic", "OP", apply_atomic},
    {"privatize", "OP as NAME", apply_with_name<privatize>},
    {"elect", "OP as NAME", apply_with_name<elect>},
    {"interleave", "OP.INDEX by COUNT as AXIS", apply_interleave},
    {"batch", "LOOP... by SIZE as LOOP", apply_batch},
});

}  // namespace

std::span<const Verb> thread_verbs() { return kThreadVerbs; }

}  // namespace tw
