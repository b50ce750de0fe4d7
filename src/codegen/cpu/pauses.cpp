#include "codegen/cpu/pauses.h"

#include <algorithm>
#include <bit>

#include "expr/simplify.h"
#include "support/integer.h"

namespace tw {
namespace {

// Work is counted in statements.
constexpr int64_t kLongWork = int64_t{1} << 26;
constexpr int64_t kWorkBetweenPauses = int64_t{1} << 20;
/// A loop that may have more turns has bounds that only a call knows.
constexpr int64_t kMostKnownTurns = int64_t{1} << 30;
constexpr int64_t kGuessedTurns = 256;

struct Work {
  int64_t statements = 0;
  bool has_loops = false;
};

Work place_in(const LaneBlock& block, Pauses& pauses);

int64_t place_in(const LaneLoop& loop, Pauses& pauses) {
  const Work turn = place_in(loop.body, pauses);
  const Interval turns = simplify(loop.end - loop.begin)->range;
  const bool is_known = turns.lowest == turns.highest || turns.highest <= kMostKnownTurns;
  const int64_t work = saturating_mul(is_known ? std::max<int64_t>(turns.highest, 0) : kGuessedTurns, turn.statements);
  // An innermost loop of unknown length is most often a short row, which a test in each turn would slow.
  if (is_known ? work >= kLongWork : turn.has_loops) {
    const int64_t period = std::max<int64_t>(kWorkBetweenPauses / turn.statements, 1);
    pauses[&loop] = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(period)));
  }
  return work;
}

Work place_in(const LaneBlock& block, Pauses& pauses) {
  Work work{.statements = std::ssize(block) + 1};
  const auto add = [&](const Work& more) {
    work = {saturating_add(work.statements, more.statements), work.has_loops || more.has_loops};
  };
  for (const LaneStatement& statement : block) {
    if (const auto* loop = std::get_if<LaneLoop>(&statement.node)) add({place_in(*loop, pauses), true});
    if (const auto* branch = std::get_if<LaneBranch>(&statement.node)) {
      add(place_in(branch->then_body, pauses));
      add(place_in(branch->else_body, pauses));
    }
  }
  return work;
}

}  // namespace

Pauses place_pauses(const LaneBlock& body) {
  Pauses pauses;
  place_in(body, pauses);
  return pauses;
}

}  // namespace tw
