#include "compile/common_passes.h"

#include "schedule/template.h"
#include "tile/from_program.h"
#include "tile/fusion.h"
#include "tile/online_group.h"

namespace tw {

TileProgram fuse(const Program& program) {
  TileProgram tiles = to_tile_program(program);
  mask_ragged_softmaxes(tiles);
  extract_reductions(tiles);
  inline_producers(tiles);
  share_terms(tiles);
  apply_reciprocals(tiles);
  fuse_epilogues(tiles);
  gather_online_groups(tiles.body);
  return tiles;
}

Schedule replay(const SourceFile& schedule, TileProgram& tiles, const Target& target) {
  return with_source(schedule, [&] {
    const ScheduleTemplate steps(parse_schedule(schedule.text), tiles, target);
    return steps.apply_to(tiles, steps.defaults(), target);
  });
}

}  // namespace tw
