#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedule/gpu/steps.h"
#include "schedule/lookup.h"
#include "schedule/nest_transforms.h"
#include "tile/access.h"
#include "tile/gpu_tile.h"
#include "tile/operand_forms.h"

namespace tw {
namespace {

constexpr int64_t kMostTeams = 2;
constexpr int64_t kLargestGroup = 1024;

int bounded(StepArguments& arguments, int64_t most) {
  const int64_t value = arguments.by();
  if (value > most) arguments.mistake(fmt::format("expected a whole number from 1 to {}", most));
  return static_cast<int>(value);
}

void require_parallel(const TileLoop& loop) {
  if (!loop.parallel) refuse(fmt::format("'{}' is not a parallel loop", loop.name), "move this step after `parallel`");
}

void apply_instruction(TileProgram& program, StepArguments& arguments) {
  const std::string name = arguments.word("an operation");
  const std::optional<MatrixShape> shape = parse_matrix_shape(arguments.word("a shape"));
  if (!shape) arguments.mistake("expected a shape such as 16x8x16");
  arguments.finish();
  TileOp& op = find_op(program, name).op();
  if (!op.reduction) {
    refuse(fmt::format("'{}' reduces nothing", name), "choose an operation that `emit --stage loops` shows as `mma`");
  }
  const auto may_be_rounded = [&](const Operand& operand) {
    return operand.value.type() != ScalarType::F32 || narrowed_operand(op, operand.value, ScalarType::F16) ||
           narrowed_operand(op, operand.value, ScalarType::BF16);
  };
  if (*shape != MatrixShape{} && !program.allows_tf32 && !std::ranges::all_of(operands_of(op), may_be_rounded)) {
    refuse(fmt::format("a matrix instruction would round the f32 operands of '{}'", name),
           "ask for the precision tf32, first `cache_read` f16 or bf16 operands with their `type`, or use 1x1x1");
  }
  op.instruction = shape;
}

void apply_bind(TileProgram& program, StepArguments& arguments) {
  const std::vector<std::string> levels = arguments.levels_until("to");
  arguments.keyword("to");
  constexpr std::string_view kUnits = "`blocks`, `threads`, `warps` or `warpgroups`";
  const std::string& unit = arguments.word(kUnits);
  if (unit != "blocks" && unit != "threads" && unit != "warps" && unit != "warpgroups")
    arguments.mistake(fmt::format("expected {}", kUnits));
  arguments.finish();
  if (unit == "blocks") {
    parallelize(program, levels);
  } else {
    bind(program, levels,
         unit == "threads" ? Binding::Threads : (unit == "warps" ? Binding::Warps : Binding::Warpgroups));
  }
}

void apply_pipeline(TileProgram& program, StepArguments& arguments) {
  const std::string name = arguments.word("a loop");
  const int stages = bounded(arguments, kMostStages);
  arguments.finish();
  const Place place = find_loop(program, name);
  bool has_instruction = false;
  for_each_op(place.statement(), [&](const TileOp& op) { has_instruction = has_instruction || op.instruction; });
  if (place.loop().independent || !has_instruction) {
    refuse(fmt::format("'{}' is not the loop over the depth of an operation that has an instruction", name),
           "choose a loop split from a reduced axis, and move this step after `instruction`");
  }
  place.loop().stages = stages;
}

void apply_group(TileProgram& program, StepArguments& arguments) {
  const std::string name = arguments.word("a loop");
  const int group = bounded(arguments, kLargestGroup);
  arguments.finish();
  const Place place = find_loop(program, name);
  TileLoop& loop = place.loop();
  require_parallel(loop);
  const std::vector<const TileLoop*> nest = parallel_nest(loop);
  if (nest.size() < 2 || nest[1]->group > 1 || (!place.loops.empty() && place.loops.back()->group > 1)) {
    refuse(fmt::format("'{}' needs a parallel loop inside it, and neither may be in another group", name),
           "group the outer of the two loops over the tiles");
  }
  loop.group = group;
}

void apply_persist(TileProgram& program, StepArguments& arguments) {
  const std::string name = arguments.word("a loop");
  const int teams = arguments.at_end() ? 1 : bounded(arguments, kMostTeams);
  arguments.finish();
  const Place place = find_loop(program, name);
  require_parallel(place.loop());
  if (!place.loops.empty() && place.loops.back()->parallel) {
    refuse(fmt::format("'{}' is not the outermost parallel loop", name), "name the first loop of the `parallel` step");
  }
  place.loop().teams = teams;
}

constexpr auto kMatrixVerbs = std::to_array<Verb>({
    {"bind", "LEVEL... to blocks|threads|warps|warpgroups", apply_bind},
    {"instruction", "OP MxNxK", apply_instruction},
    {"pipeline", "LOOP by STAGES", apply_pipeline},
    {"group", "LOOP by TURNS", apply_group},
    {"persist", "LOOP [by TEAMS]", apply_persist},
});

}  // namespace

std::span<const Verb> matrix_verbs() { return kMatrixVerbs; }

}  // namespace tw
