#include "compile/tuned.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compile/common_passes.h"
#include "compile/record_key.h"
#include "program/identity.h"
#include "support/phrases.h"
#include "support/warning.h"

namespace tw {
namespace {

/// Each extent of a near shape is within a factor of 2.
constexpr double kFarthestShape = 1 + 1e-9;
constexpr size_t kMostRecordsTried = 4;

bool has_holes(const CompileOptions& options) {
  if (!options.schedule) return true;
  const Schedule steps = read_steps(*options.schedule);
  return std::ranges::any_of(steps, [](const Step& step) { return step.words.front().text == "choose"; });
}

/// The nearest first, and among equals the fastest.
std::vector<Record> find_winners(const RecordStore& store, const Record& problem, bool is_exact) {
  std::vector<Record> winners;
  try {
    winners = store.read_winners(problem, is_exact);
  } catch (const Error& error) {
    warn(error.diagnostic().message + "; going on without them");
  }
  const auto distance = [&](const Record& record) {
    return is_exact ? 0 : distance_between(record, problem).value_or(HUGE_VAL);
  };
  std::erase_if(winners, [&](const Record& record) {
    // A caller who gives no schedule may get a template's, if that has beaten the automatic one.
    const bool may_serve = record.space == problem.space || (problem.space == kAutomaticSpace && record.speedup > 1);
    return !may_serve || distance(record) > kFarthestShape;
  });
  std::ranges::sort(winners, {},
                    [&](const Record& record) { return std::tuple(distance(record), -record.speedup, record.time); });
  winners.resize(std::min(winners.size(), kMostRecordsTried));
  return winners;
}

void compile_with(const Record& record, const Record& problem, const Program& program, const CompileOptions& options,
                  const std::function<void(const Tuned&)>& compile) {
  const bool is_exact = record.computation == problem.computation;
  const std::string origin = fmt::format("{:.2f}x the automatic schedule{}", record.speedup,
                                         is_exact ? "" : ", on the near shape " + printable(record.kernel));
  // Holes suit other sizes and other names, while steps stay the same in any release. The default follows the recipes.
  const bool needs_own_names = record.names != problem.names && record.release == problem.release;
  if (record.space == problem.space && (!is_exact || needs_own_names || record.choice.empty())) {
    Tuned tuned{program, options, origin};
    tuned.options.holes.values = parse_hole_values(record.choice);
    compile(tuned);
  } else if (record.names == problem.names) {
    compile({program, with_steps(options, record.schedule), origin});
  } else {
    compile({with_names(program, split_words(record.names)), with_steps(options, record.schedule),
             origin + ", with the names of " + printable(record.kernel), record.names});
  }
}

}  // namespace

void compile_with_records(const RecordStore& store, const Program& program, const std::vector<GpuArgument>& passing,
                          const CompileOptions& options, const std::function<void(const Tuned&)>& compile) {
  std::vector<std::string> warnings;
  if (store.exists() && has_holes(options)) {
    const Record problem = blank_record(program, passing, options);
    for (const bool is_exact : {true, false}) {
      for (const Record& record : find_winners(store, problem, is_exact)) {
        try {
          compile_with(record, problem, program, options, compile);
          std::ranges::for_each(warnings, warn);
          return;
        } catch (const Error& error) {
          if (!is_exact) continue;
          warnings.push_back(fmt::format("skipping a record of {} in '{}': {}; tune it again", problem.kernel,
                                         store.path(), error.diagnostic().message));
        }
      }
    }
  }
  compile({program, options});
  // Only now is it known that the fault was the record's.
  std::ranges::for_each(warnings, warn);
}

CompileOptions with_steps(CompileOptions options, std::string steps) {
  options.schedule = {"<tuned schedule>", std::move(steps)};
  options.tile.reset();
  options.holes = {};
  return options;
}

}  // namespace tw
