#include "lower/ascend/tile_steps.h"

#include <fmt/format.h>

#include <algorithm>

#include "schedule/arguments.h"
#include "support/integer.h"

namespace tw::ascend {
namespace {

constexpr std::string_view kUsage = "OP [rows SIZE] [columns SIZE] [depth SIZE] [buffers 1|2]";
constexpr size_t kMostTunedLaunches = 6;

struct Side {
  const char* name;
  int64_t Tiling::* size;
};
constexpr std::array<Side, 3> kSides = {
    {{"rows", &Tiling::rows}, {"columns", &Tiling::columns}, {"depth", &Tiling::depth}}};

std::string spell(const std::string& name, const Tiling& tiling) {
  return fmt::format("tile {} rows {} columns {}{} buffers {}", name, tiling.rows, tiling.columns,
                     tiling.depth > 0 ? fmt::format(" depth {}", tiling.depth) : "", tiling.buffers);
}

std::pair<Tiling, CoreLaunch> first_that_fits(const TiledLaunch& launch, const std::string& name) {
  std::string reason;
  for (const Tiling& tiling : launch.candidates()) {
    try {
      return {tiling, launch.lower(tiling)};
    } catch (const Error& error) {
      if (error.code() != Code::Resources) throw;
      reason = error.diagnostic().message;
    }
  }
  fail(Code::Resources, fmt::format("not even the smallest tile of '{}' fits: {}", name, reason), {},
       "split its expression among several results");
}

}  // namespace

TileChooser::TileChooser(const Schedule& given, const RecipeHoles& holes) : holes_(holes) {
  for (const Step& step : given) {
    if (step.words.front().text != "tile") {
      fail(Code::Schedule, fmt::format("'{}' is not a step for an Ascend", step.words.front().text),
           step.words.front().loc, fmt::format("write `tile {}`, or `choose`", kUsage));
    }
    StepArguments arguments(step, kUsage);
    const auto [entry, is_new] = given_.try_emplace(arguments.word("an operation"));
    if (!is_new) arguments.mistake("an earlier step has tiled this operation");
    auto& [tiling, name] = entry->second;
    name = step.words[1];
    for (const Side& side : {kSides[0], kSides[1], kSides[2], Side{"buffers", &Tiling::buffers}}) {
      if (!arguments.at(side.name)) continue;
      arguments.keyword(side.name);
      tiling.*side.size = arguments.number();
    }
    if (tiling.buffers > 2) arguments.mistake("expected 1 or 2");
    arguments.finish();
  }
}

Tiling TileChooser::overrule(Tiling tiling, const TiledLaunch& launch, const std::string& name) const {
  const Leeway leeway(holes_, fmt::format("op{}.", names_.size() + 1), names_.size() < kMostTunedLaunches);
  const auto found = given_.find(name);
  const Given given = found == given_.end() ? Given() : found->second;
  for (const auto& [role, member] : kSides) {
    const int64_t extent = launch.extents().*member;
    const int64_t granule = launch.granules().*member;
    const int64_t wanted = given.tiling.*member;
    if (wanted > 0 && extent == 0)
      fail(Code::Schedule, fmt::format("'{}' has no depth, as it is not on the cube unit", name), given.name.loc);
    if (wanted > 0 && wanted < extent && wanted % granule != 0) {
      fail(Code::Schedule, fmt::format("the {} of a tile of '{}' cannot be {}", role, name, wanted), given.name.loc,
           fmt::format("give a multiple of {}, or all {}", granule, extent));
    }
    int64_t& size = tiling.*member;
    if (wanted > 0) size = std::min(wanted, extent);
    const int64_t scaled = extent > granule && given_.empty() ? leeway.scale(role, size) : size;
    if (scaled != size) size = std::min(round_up(scaled, granule), extent);
  }
  if (given.tiling.buffers > 0) tiling.buffers = given.tiling.buffers;
  if (given_.empty()) tiling.buffers = leeway.flip("buffers", tiling.buffers == 2) ? 2 : 1;
  return tiling;
}

CoreLaunch TileChooser::lower(const TiledLaunch& launch, const std::string& name) {
  auto [usual, lowered] = first_that_fits(launch, name);
  const Tiling tiling = overrule(usual, launch, name);
  try {
    if (spell(name, tiling) != spell(name, usual)) lowered = launch.lower(tiling);
  } catch (const Error& error) {
    if (error.code() != Code::Resources) throw;
    fail(Code::Resources, fmt::format("`{}` does not fit: {}", spell(name, tiling), error.diagnostic().message), {},
         fmt::format("`{}` does", spell(name, usual)));
  }
  names_.push_back(name);
  text_ += spell(name, tiling) + '\n';
  return std::move(lowered);
}

Schedule TileChooser::steps() const {
  for (const auto& [name, given] : given_) {
    // Empty tensors leave nothing to name.
    if (names_.empty() || std::ranges::count(names_, name) > 0) continue;
    fail(Code::Schedule, fmt::format("no launch with tiles starts with '{}'", name), given.name.loc,
         fmt::format("choose from {}", fmt::join(names_, ", ")));
  }
  return parse_schedule(text_);
}

}  // namespace tw::ascend
