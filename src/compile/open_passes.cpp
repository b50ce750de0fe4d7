#include "compile/open_passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "codegen/cpu/generate.h"
#include "compile/common_passes.h"
#include "compile/fit_report.h"
#include "compile/size_ladder.h"
#include "compile/tuned.h"
#include "expr/open_size.h"
#include "expr/simplify.h"
#include "expr/traverse.h"
#include "lower/open_entry.h"
#include "program/size_rules.h"
#include "program/sizes.h"
#include "tile/print.h"
#include "tile/verify.h"

namespace tw {
namespace {

/// The others work out boxes, or copies, of constant sizes.
constexpr auto kOpenVerbs = std::to_array<std::string_view>(
    {"split", "tile", "reorder", "fuse", "unfuse", "parallel", "vectorize", "unroll", "inline", "cache_read",
     "cache_write", "factor", "online", "arrange", "overlay", "pair", "prefetch", "stream", "choose"});

bool takes_open_sizes(const Step& step) {
  const std::string& verb = step.words.front().text;
  const bool is_placed = verb == "cache_read" && step.words.size() > 4 && step.words[4].text == "at";
  return std::ranges::count(kOpenVerbs, verb) > 0 && !is_placed;
}

void require_open_steps(const SourceFile& schedule) {
  with_source(schedule, [&] {
    for (const Step& step : parse_schedule(schedule.text)) {
      const Word& verb = step.words.front();
      if (takes_open_sizes(step)) continue;
      fail(Code::Schedule,
           fmt::format("'{}' is not a step for a kernel with dynamic sizes",
                       verb.text == "cache_read" ? "cache_read ... at" : verb.text),
           verb.loc, fmt::format("choose from {}", fmt::join(kOpenVerbs, ", ")));
    }
  });
}

struct Versions {
  std::vector<OpenVersion> code;
  std::vector<std::string> steps;    // of each
  std::vector<std::string> tunings;  // likewise
};

/// A record serves a rung as it would serve the rung's usual sizes.
void with_records_of(const OpenProgram& open, SizeRanges rung, const CompileOptions& options,
                     const RecordStore& records, const std::function<void(const Tuned&)>& compile) {
  for (SizeRange& range : rung) range.lowest = range.highest = range.usual;
  const Program usual = narrow(open.program, rung);
  compile_with_records(records, usual, std::vector<GpuArgument>(usual.parameters.size() + usual.results.size()),
                       options, compile);
}

/// Or the outer axes of an empty tensor, which may be of any length, would each take their turns.
void skip_when_empty(TileStatement& statement) {
  const auto* op = std::get_if<TileOp>(&statement.node);
  if (op == nullptr || op->axes.size() < 2) return;
  Expr has_points = bool_constant(true);
  for (const Axis& axis : op->axes) {
    if (axis.kind != AxisKind::Reduce) has_points = both(has_points, less(index_constant(0), axis.extent));
  }
  TileBranch branch{.condition = simplify(has_points)};
  if (branch.condition.op() == Op::Const) return;
  branch.then_body.statements.push_back(std::move(statement));
  statement = {std::move(branch)};
}

class VersionPlanner {
 public:
  VersionPlanner(const OpenProgram& open, const CompileOptions& options, const RecordStore& records)
      : open_(open), options_(options), records_(records) {}

  Versions run() {
    if (options_.schedule) require_open_steps(*options_.schedule);
    const SizeLadder ladder = plan_ladder(open_, options_.schedule.has_value());
    for (const SizeRanges& rung : ladder.rungs) {
      add(rung);
      join_last_two();
    }
    if (ladder.has_gaps) {
      const SizeRanges everything(open_.program.sizes.size());
      add_unscheduled(everything, open_.program);
    }
    return std::move(versions_);
  }

 private:
  void push(const SizeRanges& ranges, const Program& program, ScheduledTiles scheduled, std::string tuning = {}) {
    versions_.code.push_back({.ranges = ranges, .sizes = program.sizes, .tiles = std::move(scheduled.tiles)});
    versions_.steps.push_back(to_string(scheduled.schedule));
    versions_.tunings.push_back(std::move(tuning));
  }

  void add_unscheduled(const SizeRanges& ranges, const Program& program) {
    TileProgram tiles = fuse(program, std::nullopt, TargetKind::Cpu);
    for (TileStatement& statement : tiles.body.statements) skip_when_empty(statement);
    verify(tiles);
    push(ranges, program, {.tiles = std::move(tiles)});
  }

  void add(const SizeRanges& rung) {
    const Program program = narrow(open_.program, rung);
    with_records_of(open_, rung, options_, records_, [&](const Tuned& tuned) {
      const bool has_own_steps = !tuned.origin.empty() && tuned.options.schedule;
      if (has_own_steps && (!tuned.foreign_names.empty() ||
                            !std::ranges::all_of(read_steps(*tuned.options.schedule), takes_open_sizes))) {
        push(rung, program, schedule_for_cpu(program, options_));
        return;
      }
      push(rung, program, schedule_for_cpu(program, tuned.options), tuned.origin);
    });
  }

  /// Neighbours that get the same steps need no code of their own.
  void join_last_two() {
    const size_t count = versions_.code.size();
    if (count < 2 || versions_.steps[count - 1] != versions_.steps[count - 2]) return;
    const SizeRanges& lower = versions_.code[count - 2].ranges;
    SizeRanges joined = versions_.code[count - 1].ranges;
    const auto is_same = [](const SizeRange& a, const SizeRange& b) {
      return a.lowest == b.lowest && a.highest == b.highest;
    };
    const auto [below, above] = std::ranges::mismatch(lower, joined, is_same);
    if (below->highest + 1 != above->lowest || !std::equal(below + 1, lower.end(), above + 1, is_same)) return;
    above->lowest = below->lowest;
    versions_.code.resize(count - 2);
    versions_.steps.resize(count - 2);
    versions_.tunings.resize(count - 2);
    add(joined);
  }

  const OpenProgram& open_;
  const CompileOptions& options_;
  const RecordStore& records_;
  Versions versions_;
};

std::string describe(const OpenProgram& open, const SizeRanges& ranges) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < ranges.size(); ++i) {
    const std::string& name = open.program.sizes[i].var->name;
    const auto [lowest, highest, usual] = ranges[i];
    parts.push_back(lowest == highest            ? fmt::format("{} = {}", name, lowest)
                    : highest < kLargestOpenSize ? fmt::format("{} from {} to {}", name, lowest, highest)
                    : lowest > 0                 ? fmt::format("{} from {}", name, lowest)
                                                 : fmt::format("any other {}", name));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

LaneProgram lower_open(const OpenProgram& open, const CompileOptions& options, const RecordStore& records) {
  return lower_versions(open, VersionPlanner(open, options, records).run().code, options.target.cpu);
}

std::string emit_open(const OpenProgram& open, const CompileOptions& options, const RecordStore& records, Stage stage) {
  if (stage == Stage::Source || stage == Stage::Asm) {
    return generate_cpu(lower_open(open, options, records), options.target.cpu,
                        stage == Stage::Source ? CpuOutput::LlvmIr : CpuOutput::Assembly);
  }
  const Versions versions = VersionPlanner(open, options, records).run();
  std::string text;
  for (size_t i = 0; i < versions.code.size(); ++i) {
    text += fmt::format("{}# For {}\n{}", i == 0 ? "" : "\n", describe(open, versions.code[i].ranges),
                        stage == Stage::Schedule ? versions.steps[i] : to_string(versions.code[i].tiles));
  }
  return text;
}

std::string describe_open_records(const OpenProgram& open, const CompileOptions& options, const RecordStore& records) {
  if (!records.exists()) return {};
  std::string text;
  for (const SizeRanges& rung : plan_ladder(open, options.schedule.has_value()).rungs) {
    with_records_of(open, rung, options, records, [&](const Tuned& tuned) {
      if (tuned.origin.empty()) return;
      text += fmt::format(" {}: {} {}", describe(open, rung), to_string(tuned.options.holes.values),
                          tuned.options.schedule.value_or(SourceFile()).text);
    });
  }
  return text;
}

FitReport report_open_fit(const OpenProgram& open, const CompileOptions& options, const RecordStore& records,
                          const SizeValues& values) {
  if (const SizeRule* broken = find_broken_rule(open, values)) throw Error(broken->refusal);
  const Versions versions = VersionPlanner(open, options, records).run();
  const auto serves = [&](const OpenVersion& version) {
    for (size_t i = 0; i < version.ranges.size(); ++i) {
      const SizeRange& range = version.ranges[i];
      const auto value = values.find(open.program.sizes[i].var->name);
      if (value == values.end() ? range.highest == range.usual
                                : value->second < range.lowest || value->second > range.highest)
        return false;
    }
    return true;
  };
  FitReport report;
  if (const auto version = std::ranges::find_if(versions.code, serves); version != versions.code.end()) {
    ExprMap<Expr> chosen;
    for (const Size& size : version->sizes) {
      const auto value = values.find(size.var->name);
      chosen[size.var] = value == values.end() ? at_usual_sizes(size.var) : index_constant(value->second);
    }
    const auto evaluate = [&](const Expr& expr) { return substitute_and_simplify(expr, chosen); };
    const OpenScratch scratch = measure_scratch(version->tiles);
    report = {.launches = describe_launches(version->tiles, options.threads, evaluate),
              .scratch = {.shared_bytes = evaluate(scratch.shared_bytes)->range.highest,
                          .thread_bytes = evaluate(scratch.thread_bytes)->range.highest},
              .advice = advise(open.program, version->tiles, options.target.cpu),
              .tuning = versions.tunings[static_cast<size_t>(version - versions.code.begin())]};
    report.advice.push_back(fmt::format("these figures are for {}, one of {} versions of the code",
                                        describe(open, version->ranges), versions.code.size()));
  }
  for (const SizeRule& rule : open.rules) {
    if (rule.refusal.code == Code::Limit || is_integer_constant(simplify(rule.holds), 1)) continue;
    report.advice.push_back(fmt::format("line {}: checked on entry: {}", rule.refusal.loc.line, rule.refusal.message));
  }
  return report;
}

Program piece_program(const OpenProgram& open, int64_t slices) {
  return narrow(open.program, std::array{SizeRange{.lowest = slices, .highest = slices, .usual = slices}});
}

std::vector<GpuArgument> piece_passing(const Slicing& slicing, std::vector<GpuArgument> passing) {
  for (size_t i = 0; i < passing.size(); ++i) {
    const auto bytes = static_cast<uint64_t>(slicing.slice_bytes[i] | passing[i].alignment);
    passing[i].alignment = 1 << std::countr_zero(bytes);
  }
  return passing;
}

}  // namespace tw
