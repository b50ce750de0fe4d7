#include "schedule/nest_steps.h"

#include <array>

#include "schedule/nest_transforms.h"
#include "schedule/whole_loops.h"

namespace tw {
namespace {

void apply_split(TileProgram& program, StepArguments& arguments) {
  const std::vector<std::string> levels = arguments.levels_until("by");
  const int64_t size = arguments.by();
  const std::string name = arguments.new_statement_name(program);
  arguments.finish();
  split_levels(program, levels, size, name);
}

void apply_tile(TileProgram& program, StepArguments& arguments) {
  const std::vector<std::string> levels = arguments.levels_until("by");
  std::vector<int64_t> sizes = {arguments.by()};
  while (sizes.size() < levels.size()) sizes.push_back(arguments.number());
  const std::vector<std::string> names = arguments.new_statement_names(program, levels.size());
  arguments.finish();
  tile(program, levels, sizes, names);
}

void apply_reorder(TileProgram& program, StepArguments& arguments) { reorder(program, arguments.levels_until("")); }

void apply_fuse(TileProgram& program, StepArguments& arguments) {
  const std::vector<std::string> levels = arguments.levels_until("as");
  const std::string name = arguments.new_name();
  arguments.finish();
  fuse_levels(program, levels, name);
}

void apply_skew(TileProgram& program, StepArguments& arguments) {
  const std::string inner = arguments.level();
  arguments.keyword("along");
  const std::string outer = arguments.level();
  const int64_t factor = arguments.by();
  arguments.finish();
  skew(program, inner, outer, factor);
}

void apply_distribute(TileProgram& program, StepArguments& arguments) {
  const std::string level = arguments.level();
  arguments.finish();
  distribute(program, level);
}

void apply_parallel(TileProgram& program, StepArguments& arguments) {
  parallelize(program, arguments.levels_until(""));
}

template <bool kTakesWholeLoops>
void apply_vectorize(TileProgram& program, StepArguments& arguments) {
  const std::string level = arguments.level();
  const int64_t lanes = arguments.by();
  arguments.finish();
  std::optional<AxisName> axis = free_axis(program, level, lanes).axis;
  if (!axis) {
    const Level found = find_level(program, level);
    if (kTakesWholeLoops && found.is_loop() && vectorize_loop(program, found.name, lanes)) return;
    axis = require_free_axis(program, level, lanes, "vectorized");
  }
  vectorize(find_op(program, axis->op).op(), axis->axis, lanes);
}

void apply_unroll(TileProgram& program, StepArguments& arguments) {
  const std::string level = arguments.level();
  const int64_t count = arguments.by();
  arguments.finish();
  unroll_level(program, level, count);
}

template <bool kIsForCpus>
constexpr auto kNestVerbs = std::to_array<Verb>({
    {"split", "LEVEL... by SIZE as LOOP", apply_split},
    {"tile", "LEVEL... by SIZE... as LOOP...", apply_tile},
    {"reorder", "LEVEL...", apply_reorder},
    {"fuse", "LEVEL... as NAME", apply_fuse},
    {"skew", "LEVEL along LEVEL by FACTOR", apply_skew},
    {"distribute", "LOOP", apply_distribute},
    {"parallel", "LEVEL...", apply_parallel},
    {"vectorize", "LEVEL by LANES", apply_vectorize<kIsForCpus>},
    {"unroll", "LEVEL by COUNT", apply_unroll},
});

}  // namespace

std::span<const Verb> nest_verbs(TargetKind kind) {
  return kind == TargetKind::Cpu ? kNestVerbs<true> : kNestVerbs<false>;
}

}  // namespace tw
