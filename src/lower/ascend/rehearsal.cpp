#include "lower/ascend/rehearsal.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace tw::ascend {
namespace {

using Barriers = std::set<std::pair<const Piece*, Pipe>>;
/// For each pipe, how many of its steps are known to be over.
using Clock = std::array<int, kPipes>;

constexpr int64_t kEnoughTurns = 4;

/// What a loop whose count varies gets, each time that it starts.
enum class Counts : uint8_t { Most, Fewest, Rising, Falling };
constexpr std::array kAllCounts = {Counts::Most, Counts::Fewest, Counts::Rising, Counts::Falling};

class Rehearsal {
 public:
  Rehearsal(const Synchronized& program, Counts counts, Barriers* barriers)
      : program_(program), counts_(counts), barriers_(barriers), histories_(program.plan.slots().size()) {
    for (const Flag& flag : program.flags) {
      waits_[flag.wait_before].push_back(&flag);
      if (!flag.drains) sets_[flag.set_after].push_back(&flag);
    }
  }

  bool run() {
    for_each_raised([&](const Flag& flag, int id) { set(flag, id); });
    run(program_.pieces);
    for_each_raised([&](const Flag& flag, int id) { wait(flag, id); });
    return is_ordered_;
  }

 private:
  struct History {
    size_t writer = 0;
    int write = 0;
    Clock reads{};
  };

  struct Event {
    bool is_raised = false;
    Clock clock{};
    int lowered = 0;
  };

  template <typename Action>
  void for_each_raised(const Action& action) {
    for (const Flag& flag : program_.flags) {
      for (int side = 0; side < flag.distance && !flag.drains; ++side)
        action(flag, flag.ids.at(static_cast<size_t>(side)));
    }
  }

  void run(const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) {
      if (!is_ordered_ && barriers_ == nullptr) return;
      for (const Flag* flag : waits_[&piece]) {
        if (flag->drains) known_.fill(steps_);
        if (!flag->drains) wait(*flag, flag->ids.at(sides_[flag->loop]));
      }
      touch(piece);
      for (int64_t turns = piece.is_loop() ? turns_of(piece) : 0; turns > 0; --turns) {
        run(piece.body);
        sides_[&piece] ^= 1U;
      }
      for (const Flag* flag : sets_[&piece]) set(*flag, flag->ids.at(sides_[flag->loop]));
    }
  }

  int64_t turns_of(const Piece& loop) {
    const auto [lowest, highest] = loop.count->range;
    if (lowest == highest) return std::min(lowest, kEnoughTurns + lowest % 2);
    const int64_t fewest = std::clamp<int64_t>(lowest, 0, kEnoughTurns - 1);
    const int64_t most = std::min(highest, kEnoughTurns);
    if (counts_ == Counts::Most || counts_ == Counts::Fewest) return counts_ == Counts::Most ? most : fewest;
    // The last loop of all starts once, and its first turns are those of any shorter run.
    if (&loop == &program_.pieces.back()) return most;
    const int64_t step = starts_[&loop]++ % (most - fewest + 1);
    return counts_ == Counts::Rising ? fewest + step : most - step;
  }

  void set(const Flag& flag, int id) {
    const auto from = static_cast<size_t>(flag.from);
    Event& event = events_[{flag.from, flag.to, id}];
    is_ordered_ = is_ordered_ && !event.is_raised && known_.at(from).at(static_cast<size_t>(flag.to)) >= event.lowered;
    event = {true, known_.at(from)};
    event.clock.at(from) = steps_.at(from);
  }

  void wait(const Flag& flag, int id) {
    const auto to = static_cast<size_t>(flag.to);
    Event& event = events_[{flag.from, flag.to, id}];
    is_ordered_ = is_ordered_ && event.is_raised;
    std::ranges::transform(known_.at(to), event.clock, known_.at(to).begin(),
                           [](int a, int b) { return std::max(a, b); });
    event = {.lowered = ++steps_.at(to)};
  }

  History* history_of(const Touch& touch) {
    const size_t number = program_.plan.slot_of(touch);
    const Slot& slot = program_.plan.slots()[number];
    return slot.is_global && !program_.orders_global_memory ? nullptr : &histories_[number].at(sides_[slot.loop]);
  }

  void touch(const Piece& piece) {
    for (const Touch& touch : piece.touches) {
      const auto pipe = static_cast<size_t>(touch.pipe);
      if (barriers_ != nullptr && barriers_->contains({&piece, touch.pipe})) known_.at(pipe).at(pipe) = steps_.at(pipe);
    }
    for (const Touch& touch : piece.touches) {
      const History* history = history_of(touch);
      if (history == nullptr) continue;
      require(piece, touch.pipe, history->writer, history->write);
      for (size_t reader = 0; reader < kPipes && touch.writes; ++reader)
        require(piece, touch.pipe, reader, history->reads.at(reader));
    }
    for (const Touch& touch : piece.touches) {
      const auto pipe = static_cast<size_t>(touch.pipe);
      History* history = history_of(touch);
      if (history == nullptr) continue;
      if (touch.writes) *history = {pipe, ++steps_.at(pipe)};
      if (!touch.writes) history->reads.at(pipe) = ++steps_.at(pipe);
    }
  }

  void require(const Piece& piece, Pipe own, size_t other, int step) {
    const auto pipe = static_cast<size_t>(own);
    if (known_.at(pipe).at(other) >= step) return;
    is_ordered_ = is_ordered_ && pipe == other;
    if (pipe != other || own == Pipe::S || barriers_ == nullptr) return;
    barriers_->emplace(&piece, own);
    known_.at(pipe).at(pipe) = steps_.at(pipe);
  }

  const Synchronized& program_;
  Counts counts_;
  Barriers* barriers_;
  std::unordered_map<const Piece*, std::vector<const Flag*>> waits_;
  std::unordered_map<const Piece*, std::vector<const Flag*>> sets_;
  std::unordered_map<const Piece*, size_t> sides_;
  std::unordered_map<const Piece*, int64_t> starts_;
  std::vector<std::array<History, 2>> histories_;
  std::map<std::tuple<Pipe, Pipe, int>, Event> events_;
  std::array<Clock, kPipes> known_{};
  Clock steps_{};
  bool is_ordered_ = true;
};

}  // namespace

bool is_ordered(const Synchronized& program) {
  return std::ranges::all_of(kAllCounts, [&](Counts counts) { return Rehearsal(program, counts, nullptr).run(); });
}

Barriers find_barriers(const Synchronized& program) {
  Barriers barriers;
  for (const Counts counts : kAllCounts)
    ensure(Rehearsal(program, counts, &barriers).run(), "the flags of a launch leave a hazard");
  return barriers;
}

}  // namespace tw::ascend
