#include "tune/strategy.h"

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <unordered_map>

#include "tune/cost_model.h"

namespace tw {
namespace {

/// The default may lie in a corner, so until there are this many samples the next is any.
constexpr size_t kFirstSamples = 4;
constexpr size_t kParents = 4;
/// As a multiple of the best time.
constexpr double kSlowestLeader = 1.15;
constexpr size_t kNearChoices = 300;
constexpr size_t kFarChoices = 100;
/// Of one ranking, so many are tried at most before the model is fitted again.
constexpr size_t kRankedChoices = 12;

class Grid final : public Strategy {
 public:
  explicit Grid(const HoleSpace& space) : space_(space), size_(space.space()) {}

  std::optional<HoleChoice> next() override {
    while (index_ < size_) {
      if (HoleChoice choice = space_.choice_at(index_++); seen_.insert(choice).second) return choice;
    }
    return std::nullopt;
  }

 private:
  const HoleSpace& space_;
  int64_t size_;
  int64_t index_ = 0;
};

class Random : public Strategy {
 public:
  Random(const HoleSpace& space, uint64_t seed) : space_(space), size_(space.space()), left_(size_), random_(seed) {}

  /// Shuffles the space as far as it is needed, and remembers only what has moved.
  std::optional<HoleChoice> next() override {
    const auto index_at = [&](int64_t place) { return moved_.contains(place) ? moved_[place] : place; };
    while (left_ > 0) {
      const auto place = static_cast<int64_t>(below(static_cast<size_t>(left_--)));
      HoleChoice choice = space_.choice_at(index_at(place));
      moved_[place] = index_at(left_);
      if (seen_.insert(choice).second) return choice;
    }
    return std::nullopt;
  }

 protected:
  size_t below(size_t count) { return random_() % count; }

  const HoleSpace& space_;
  int64_t size_;

 private:
  int64_t left_;
  std::unordered_map<int64_t, int64_t> moved_;
  std::mt19937_64 random_;
};

/// Starts from the default and from what has won at other shapes. Then the model ranks choices near the fastest so far,
/// and some from anywhere.
class Guided final : public Random {
 public:
  Guided(const HoleSpace& space, uint64_t seed) : Random(space, seed), model_(space), first_{space.defaults()} {}

  std::optional<HoleChoice> next() override {
    if (std::optional<HoleChoice> choice = take_from(first_)) return choice;
    if (seen_.size() + foreign_samples_ < kFirstSamples) return Random::next();
    if (ranked_.empty() || has_news_) rank();
    std::optional<HoleChoice> choice = take_from(ranked_);
    return choice ? choice : Random::next();
  }

  void learn(const HoleChoice& choice, double relative) override {
    seen_.insert(choice);
    model_.add(space_.values_of(choice), relative);
    // Choices that give the same steps have the same time, and one of them is parent enough.
    if (relative > 0) has_news_ = fastest_.emplace(relative, choice).second || has_news_;
  }

  void learn_elsewhere(const HoleValues& values, double relative, const std::vector<double>& shape,
                       bool has_won) override {
    model_.add(values, relative, shape);
    ++foreign_samples_;
    if (!has_won) return;
    HoleChoice choice = space_.defaults();
    for (size_t position = 0; position < choice.size(); ++position) {
      const Hole& hole = space_.holes()[position];
      if (!values.contains(hole.name)) continue;
      const auto found = std::ranges::find(hole.values, values.at(hole.name));
      if (found != hole.values.end()) choice[position] = static_cast<size_t>(found - hole.values.begin());
    }
    if (space_.contains(choice)) first_.push_back(std::move(choice));
  }

 private:
  std::optional<HoleChoice> take_from(std::deque<HoleChoice>& queue) {
    while (!queue.empty()) {
      HoleChoice choice = std::move(queue.front());
      queue.pop_front();
      if (seen_.insert(choice).second) return choice;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::set<size_t> values_among_leaders(size_t hole) const {
    std::set<size_t> values;
    size_t rank = 0;
    for (const auto& [relative, choice] : fastest_) {
      if (++rank > 2 && relative > kSlowestLeader * fastest_.begin()->first) break;
      values.insert(choice[hole]);
    }
    return values;
  }

  HoleChoice parent() {
    if (fastest_.empty()) return space_.defaults();
    const size_t count = std::min(fastest_.size(), kParents);
    return std::next(fastest_.begin(), static_cast<ptrdiff_t>(std::min(below(count), below(count))))->second;
  }

  HoleChoice near_choice() {
    HoleChoice choice = parent();
    const HoleChoice other = parent();
    for (size_t changes = 1 + below(3); changes > 0; --changes) {
      const size_t hole = below(choice.size());
      const size_t count = space_.holes()[hole].values.size();
      const size_t way = below(4);
      choice[hole] = way == 0   ? other[hole]
                     : way == 1 ? (choice[hole] + (below(2) == 0 ? 1 : count - 1)) % count
                                : below(count);
    }
    return choice;
  }

  void rank() {
    has_news_ = false;
    ranked_.clear();
    if (space_.holes().empty()) return;
    std::set<HoleChoice> choices;
    for (size_t i = 0; i < kNearChoices; ++i) choices.insert(near_choice());
    // Every other ranking stays near, since in a large space the model is unsure of nearly everything that is far.
    for (size_t i = 0; i < kFarChoices && rankings_ % 2 == 0; ++i)
      choices.insert(space_.choice_at(static_cast<int64_t>(below(static_cast<size_t>(size_)))));
    ++rankings_;
    model_.fit();
    std::multimap<double, HoleChoice, std::greater<>> by_gain;
    for (const HoleChoice& choice : choices) {
      if (!seen_.contains(choice) && space_.contains(choice)) by_gain.emplace(model_.expected_gain(choice), choice);
    }
    for (auto entry = by_gain.begin(); entry != by_gain.end() && ranked_.size() < kRankedChoices; ++entry)
      ranked_.push_back(entry->second);
    // A value that was poor in other company may be best here, and the model alone would never look again. So each hole
    // in turn gets one that no leader has.
    const size_t hole = rankings_ % space_.holes().size();
    const std::set<size_t> usual = values_among_leaders(hole);
    const auto unusual =
        std::ranges::find_if(by_gain, [&](const auto& entry) { return !usual.contains(entry.second[hole]); });
    if (unusual != by_gain.end()) ranked_.push_front(unusual->second);
  }

  CostModel model_;
  std::deque<HoleChoice> first_;
  std::deque<HoleChoice> ranked_;
  std::map<double, HoleChoice> fastest_;
  bool has_news_ = false;
  size_t foreign_samples_ = 0;
  size_t rankings_ = 0;
};

}  // namespace

std::optional<StrategyKind> parse_strategy(std::string_view name) {
  if (name == "guided") return StrategyKind::Guided;
  if (name == "random") return StrategyKind::Random;
  return name == "grid" ? std::optional(StrategyKind::Grid) : std::nullopt;
}

std::unique_ptr<Strategy> make_strategy(StrategyKind kind, const HoleSpace& space, uint64_t seed) {
  if (kind == StrategyKind::Grid) return std::make_unique<Grid>(space);
  if (kind == StrategyKind::Random) return std::make_unique<Random>(space, seed);
  return std::make_unique<Guided>(space, seed);
}

}  // namespace tw
