#include "compile/common_passes.h"

#include <algorithm>

#include "schedule/automatic.h"
#include "schedule/hand_schedule.h"
#include "schedule/template.h"
#include "tile/from_program.h"
#include "tile/fusion.h"
#include "tile/names.h"
#include "tile/online_group.h"
#include "tile/verify.h"

namespace tw {
namespace {

HoleChoice choice_in(const ScheduleTemplate& steps, const CompileOptions& options) {
  const std::optional<HoleChoice> choice = steps.find(options.holes.values);
  if (!choice) fail(Code::Schedule, "the template's holes cannot take " + to_string(options.holes.values));
  return *choice;
}

TileProgram merged(TileProgram tiles, const OpNames& kept) {
  merge_operations(tiles, kept);
  gather_online_groups(tiles.body);
  return tiles;
}

}  // namespace

void merge_operations(TileProgram& tiles, const OpNames& kept) {
  inline_producers(tiles, kept);
  share_terms(tiles);
  apply_reciprocals(tiles);
  fuse_epilogues(tiles, kept);
}

Schedule read_steps(const SourceFile& schedule) {
  return with_source(schedule, [&] { return parse_schedule(schedule.text); });
}

TileProgram fuse(const Program& program, const std::optional<SourceFile>& schedule, TargetKind kind) {
  TileProgram tiles = to_tile_program(program);
  mask_ragged_softmaxes(tiles);
  // A CPU cuts a triangle into blocks, and skips its empty half.
  extract_reductions(tiles, kind != TargetKind::Cpu);
  if (!schedule) return merged(std::move(tiles), {});
  // A schedule that names only what fusion leaves, as a printed one does, must meet that very program.
  TileProgram fused = merged(tiles, {});
  const OpNames named = with_source(*schedule, [&] { return names_used_by(parse_schedule(schedule->text)); });
  const NameSupply before = names_in(tiles);
  const NameSupply after = names_in(fused);
  const auto is_lost = [&](const std::string& name) { return before.is_taken(name) && !after.is_taken(name); };
  if (std::ranges::none_of(named, is_lost)) return fused;
  return merged(std::move(tiles), named);
}

Schedule replay(const CompileOptions& options, TileProgram& tiles) {
  return with_source(*options.schedule, [&] {
    const ScheduleTemplate steps(parse_schedule(options.schedule->text), tiles, options.target);
    return steps.apply_to(tiles, choice_in(steps, options), options.target);
  });
}

Schedule fill_holes(const CompileOptions& options, const TileProgram& tiles) {
  if (!options.schedule) return {};
  return with_source(*options.schedule, [&] {
    const ScheduleTemplate steps(parse_schedule(options.schedule->text), tiles, options.target);
    return steps.fill(choice_in(steps, options));
  });
}

ScheduledTiles schedule_for_cpu(const Program& program, const CompileOptions& options) {
  ScheduledTiles result{.tiles = fuse(program, options.schedule, options.target.kind)};
  result.schedule = options.schedule
                        ? replay(options, result.tiles)
                        : schedule_automatically(result.tiles, options.target, options.threads, options.holes);
  verify(result.tiles);
  return result;
}

}  // namespace tw
