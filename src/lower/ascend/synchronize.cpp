#include "lower/ascend/synchronize.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "lower/ascend/core_builder.h"
#include "lower/ascend/rehearsal.h"

namespace tw::ascend {
namespace {

/// For each ordered pair of pipes.
constexpr int kEventIds = 4;

/// A touch by a piece of one block, or by any piece inside it.
struct Use {
  size_t position = 0;
  Pipe pipe = Pipe::S;
  bool writes = false;
  auto operator<=>(const Use&) const = default;
};

using Uses = std::map<size_t, std::set<Use>>;  // by slot

void add_uses(const Piece& piece, size_t position, const Synchronized& program, Uses& uses) {
  for (const Touch& touch : piece.touches) {
    const size_t slot = program.plan.slot_of(touch);
    if (program.orders_global_memory || !program.plan.slots()[slot].is_global)
      uses[slot].insert({position, touch.pipe, touch.writes});
  }
  for (const Piece& inner : piece.body) add_uses(inner, position, program, uses);
}

/// One flag serves any that span as many turns, and in one turn any whose stretches have a gap in common.
void add_merged(Flag flag, const std::set<std::pair<size_t, size_t>>& waits_and_sets, std::vector<Piece>& block,
                std::vector<Flag>& flags) {
  const size_t before = flags.size();
  for (const auto& [wait, set] : waits_and_sets) {
    if (flags.size() == before || (flag.distance == 0 && &block[set] >= flags.back().wait_before)) {
      flag.wait_before = &block[wait];
      flag.set_after = &block[set];
      flags.push_back(flag);
    }
    flags.back().set_after = std::max(flags.back().set_after, &block[set]);
  }
}

void add_flags(std::vector<Piece>& block, const Piece* loop, const Synchronized& program, std::vector<Flag>& flags) {
  Uses uses;
  for (size_t position = 0; position < block.size(); ++position) add_uses(block[position], position, program, uses);
  std::map<std::tuple<int, Pipe, Pipe>, std::set<std::pair<size_t, size_t>>> dependences;
  for (const auto& [slot, own] : uses) {
    if (std::ranges::all_of(own, [&](const Use& use) { return use.pipe == own.begin()->pipe; })) continue;
    const int turns = loop == nullptr ? 0 : program.plan.slots()[slot].loop == loop ? 2 : 1;
    for (const Use& source : own) {
      for (const Use& sink : own) {
        const bool is_forward = source.position < sink.position;
        if (source.pipe == sink.pipe || (!source.writes && !sink.writes) || source.position == sink.position) continue;
        if (is_forward || turns > 0)
          dependences[{is_forward ? 0 : turns, source.pipe, sink.pipe}].emplace(sink.position, source.position);
      }
    }
  }
  for (const auto& [kind, places] : dependences) {
    const auto [distance, source, sink] = kind;
    add_merged({.from = source, .to = sink, .distance = distance, .loop = loop}, places, block, flags);
  }
  for (Piece& piece : block) {
    if (piece.is_loop()) add_flags(piece.body, &piece, program, flags);
  }
}

bool has_sides(const Flag& flag) { return flag.distance != 1 && flag.loop != nullptr && flag.loop->side; }

/// Those that stand in inner loops, and so cost most, are tried first.
void drop_needless(std::vector<Flag>& flags, const Synchronized& program) {
  for (size_t position = flags.size(); position-- > 0;) {
    const Flag flag = flags[position];
    const auto next = flags.erase(flags.begin() + static_cast<ptrdiff_t>(position));
    if (is_ordered(program)) {
      // It may have been all that another was needed for.
      position = flags.size();
    } else {
      flags.insert(next, flag);
    }
  }
}

bool assign_ids(Flag& flag, const Synchronized& program) {
  for (int spread = flag.distance == 2 ? 1 : 0; spread < (has_sides(flag) ? kEventIds : 1); ++spread) {
    for (int id = 0; id + spread < kEventIds; ++id) {
      flag.ids = {id, id + spread};
      if (is_ordered(program)) return true;
    }
  }
  return false;
}

LaneStatement statement_of(const char* name, const Flag& flag, std::array<int, 2> ids) {
  const std::string pipes = fmt::format("PIPE_{}, PIPE_{}", name_of(flag.from), name_of(flag.to));
  if (ids[0] == ids[1]) return instruction(name, {}, fmt::format("{}, EVENT_ID{}", pipes, ids[0]));
  return instruction(name, {flag.loop->side}, fmt::format("{}, %0 ? EVENT_ID{} : EVENT_ID{}", pipes, ids[1], ids[0]));
}

void add_barriers(std::vector<Piece>& pieces, const std::set<std::pair<const Piece*, Pipe>>& barriers) {
  for (Piece& piece : pieces) {
    for (auto barrier = barriers.lower_bound({&piece, Pipe::S}); barrier != barriers.end() && barrier->first == &piece;
         ++barrier)
      piece.before.push_back(instruction("pipe_barrier", {}, fmt::format("PIPE_{}", name_of(barrier->second))));
    add_barriers(piece.body, barriers);
  }
}

}  // namespace

FlagEnds synchronize(std::vector<Piece>& pieces, const BufferPlan& plan, bool orders_global_memory) {
  std::vector<Flag> flags;
  const Synchronized program{pieces, plan, orders_global_memory, flags};
  add_flags(pieces, nullptr, program, flags);
  // Until it gets real ids, each has its own.
  int next_id = kEventIds;
  for (Flag& flag : flags) {
    flag.ids = {next_id, next_id + (has_sides(flag) ? 1 : 0)};
    next_id += 2;
  }
  drop_needless(flags, program);
  // One that starts raised holds its ids throughout.
  std::ranges::stable_sort(flags, std::greater<>(), &Flag::distance);
  for (Flag& flag : flags) flag.drains = !assign_ids(flag, program);
  if (std::ranges::any_of(flags, &Flag::drains)) drop_needless(flags, program);

  FlagEnds ends;
  for (const Flag& flag : flags) {
    if (flag.drains) {
      flag.wait_before->before.push_back(instruction("pipe_barrier", {}, "PIPE_ALL"));
      continue;
    }
    flag.set_after->after.push_back(statement_of("set_flag", flag, flag.ids));
    flag.wait_before->before.push_back(statement_of("wait_flag", flag, flag.ids));
    for (const int id : flag.ids | std::views::take(flag.distance)) {
      ends.first.push_back(statement_of("set_flag", flag, {id, id}));
      ends.last.push_back(statement_of("wait_flag", flag, {id, id}));
    }
  }
  add_barriers(pieces, find_barriers(program));
  return ends;
}

}  // namespace tw::ascend
