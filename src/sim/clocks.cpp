#include "sim/clocks.h"

#include <algorithm>

namespace tw::sim {
namespace {

void raise_to(std::vector<Epoch>& clock, const std::vector<Epoch>& other) {
  if (clock.empty()) {
    clock = other;
    return;
  }
  if (clock.size() < other.size()) clock.resize(other.size());
  std::transform(other.begin(), other.end(), clock.begin(), clock.begin(),
                 [](Epoch a, Epoch b) { return std::max(a, b); });
}

}  // namespace

void Meeting::add(Actor actor, Epoch epoch) {
  if (actor >= gathered_.size()) gathered_.resize(actor + 1);
  gathered_[actor] = std::max(gathered_[actor], epoch);
}

void Meeting::add(const VectorClock& clock) {
  if (clock) raise_to(gathered_, *clock);
  last_ = clock;
}

void Meeting::clear() {
  gathered_.clear();
  last_ = nullptr;
}

void Teacher::teach(Observer& observer, const VectorClock& lesson) {
  if (!lesson || observer.known == lesson) return;
  if (observer.known != before_ || lesson != lesson_) {
    std::vector<Epoch> joined = *lesson;
    if (observer.known) raise_to(joined, *observer.known);
    before_ = observer.known;
    lesson_ = lesson;
    after_ = std::make_shared<const std::vector<Epoch>>(std::move(joined));
  }
  observer.known = after_;
}

}  // namespace tw::sim
