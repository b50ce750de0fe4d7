#include "schedule/polyhedral/polyhedral.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedule/levels.h"
#include "schedule/lookup.h"
#include "schedule/polyhedral/boxes.h"
#include "schedule/polyhedral/launch_scheduler.h"
#include "schedule/polyhedral/nest_scheduler.h"
#include "schedule/polyhedral/plain_form.h"
#include "tile/loop_analysis.h"

namespace tw::polyhedral {
namespace {

/// The dependences of each pair of them are found, and kept.
constexpr size_t kMostStatements = 64;
constexpr int64_t kMostThreads = int64_t{1} << 20;
constexpr int64_t kLargestTile = int64_t{1} << 30;

const std::string* name_of(const TileStatement& statement) {
  if (const auto* op = std::get_if<TileOp>(&statement.node)) return &op->name;
  const auto* loop = std::get_if<TileLoop>(&statement.node);
  return loop != nullptr ? &loop->name : nullptr;
}

Place find_statement(TileProgram& program, const std::string& name) {
  if (!is_statement_name(program, name)) {
    refuse(fmt::format("no loop or operation is named '{}'", name),
           "`emit --stage loops` with an empty schedule shows their names");
  }
  return is_op_name(program, name) ? find_op(program, name) : find_loop(program, name);
}

/// The names in the region are free again, so that what it becomes can keep them.
NameSupply names_around(const TileProgram& program, std::span<const TileStatement> region) {
  NameSupply names;
  for (const Buffer& argument : program.arguments) names.reserve(argument->name);
  const std::function<void(const TileBlock&)> reserve = [&](const TileBlock& block) {
    for (const TileStatement& statement : block.statements) {
      if (std::ranges::any_of(region, [&](const TileStatement& own) { return &own == &statement; })) continue;
      if (const std::string* name = name_of(statement)) names.reserve(*name);
      for (const TileBlock* inner : blocks_of(statement)) reserve(*inner);
    }
  };
  reserve(program.body);
  return names;
}

TileBlock schedule_plain(TileBlock plain, int64_t most_elements, std::span<const TileLoop* const> around,
                         NameSupply names, const Options& options) {
  const std::map<Buffer, size_t> local_depths = expand_locals(plain, most_elements);
  const Model model(plain.statements, around, static_cast<uint64_t>(options.budget));
  Generator generator(model, around, names);
  const auto schedule = options.blocks > 0 ? schedule_launches : schedule_nest;
  TileBlock block = schedule(whole_nest(model, plain.locals), local_depths, options, model.translator(), generator);
  // What isl gave after it ran out cannot be trusted.
  if (model.translator().is_exhausted()) isl::fail_budget();
  return block;
}

TileBlock schedule_region(const TileProgram& program, const Place& place, std::span<const TileStatement> region,
                          Options options) {
  const std::vector<const TileLoop*> around(place.loops.begin(), place.loops.end());
  if (std::ranges::any_of(around, &TileLoop::independent)) options.threads = 1;
  const auto budget = static_cast<uint64_t>(options.budget);
  NameSupply buffer_names = names_in(program);
  AffineTranslator translator(kUsualBudget);
  TileBlock plain = to_plain_form(region, translator, buffer_names);
  size_t count = 0;
  for (const TileStatement& statement : plain.statements) for_each_op(statement, [&](const TileOp&) { ++count; });
  if (count > kMostStatements) isl::fail_budget();
  privatize_tensors(plain, around, budget / 4, buffer_names);
  if (options.blocks > 0) copy_overwritten_operands(plain, around, budget / 4, buffer_names);
  TileBlock block;
  // A GPU's launches pass their locals through memory, so few of those would shrink again.
  for (const int64_t limit : options.blocks > 0 ? std::vector{most_elements_in(plain)} : expansion_limits(plain)) {
    block = schedule_plain(plain, limit, around, names_around(program, region), options);
    if (!has_outsized_locals(block, options.threads)) break;
  }
  return block;
}

void mark_independent_loops(TileProgram& program, std::span<const TileStatement> region) {
  std::vector<std::string> names;
  for (const TileStatement& root : region) {
    for_each_statement(root, [&](const TileStatement& statement) {
      const auto* loop = std::get_if<TileLoop>(&statement.node);
      if (loop != nullptr && has_independent_turns(statement)) names.push_back(loop->name);
    });
  }
  for (const std::string& name : names) {
    const Place place = find_loop(program, name);
    place.loop().independent = true;
    count_from_zero(place);
  }
}

int64_t limited(StepArguments& arguments, int64_t most) {
  const int64_t number = arguments.number();
  if (number > most) arguments.mistake(fmt::format("expected at most {}", most));
  return number;
}

/// Schedules the statements from `first` to `last`, which are loops or operations of one block, by their dependences.
/// Past its budget it only marks the loops that are plainly independent, and leaves a remark in the program.
void reschedule(TileProgram& program, const std::string& first, const std::string& last, const Options& options) {
  const Place place = find_statement(program, first);
  const Place end = find_statement(program, last);
  if (end.block != place.block || end.position < place.position)
    refuse(fmt::format("'{}' does not come after '{}' in one block", last, first),
           "name the first and the last of neighbouring statements");
  std::vector<TileStatement>& statements = place.block->statements;
  const std::span region(statements.data() + place.position, end.position - place.position + 1);
  AffineTranslator translator(kUsualBudget);
  for (const TileStatement& statement : region) {
    const std::string obstacle = find_obstacle(statement, translator);
    if (!obstacle.empty()) refuse(obstacle, "name statements inside it, or make this the first step on them");
  }
  TileBlock block;
  try {
    block = schedule_region(program, place, region, options);
  } catch (const Error& error) {
    if (error.diagnostic().code != Code::Limit) throw;
    mark_independent_loops(program, region);
    program.remarks.push_back(
        fmt::format("the loops from '{}' on are past the budget of the polyhedral scheduler, so they run in the order "
                    "written: put fewer statements in one nest, or schedule it by hand",
                    first));
    return;
  }
  const auto begin = statements.begin() + static_cast<ptrdiff_t>(place.position);
  statements.insert(statements.erase(begin, begin + std::ssize(region)), block.statements.begin(),
                    block.statements.end());
  place.block->locals.insert(place.block->locals.end(), block.locals.begin(), block.locals.end());
}

}  // namespace

bool is_affine(const TileStatement& statement) {
  AffineTranslator translator(kUsualBudget);
  return find_obstacle(statement, translator).empty();
}

void apply_step(TileProgram& program, StepArguments& arguments) {
  const std::string first = arguments.word("a loop or an operation");
  std::string last = first;
  Options options;
  const auto takes = [&](std::string_view keyword) {
    const bool is_next = arguments.at(keyword);
    if (is_next) arguments.keyword(keyword);
    return is_next;
  };
  if (takes("to")) last = arguments.word("a loop or an operation");
  if (takes("cache")) options.cache_bytes = arguments.number();
  if (takes("threads")) options.threads = limited(arguments, kMostThreads);
  if (takes("blocks")) options.blocks = limited(arguments, kMostThreads);
  while (takes("tile")) {
    options.tiles.push_back({limited(arguments, kLargestTile)});
    while (!arguments.at_end() && !arguments.at("tile") && !arguments.at("budget"))
      options.tiles.back().push_back(limited(arguments, kLargestTile));
  }
  if (takes("budget")) options.budget = limited(arguments, 100 * kUsualBudget);
  arguments.finish();
  reschedule(program, first, last, options);
}

}  // namespace tw::polyhedral
