#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace tw::sim {

/// An actor is whatever accesses memory in an order of its own: a task, or a queue of asynchronous operations.
using Actor = uint32_t;
/// An actor's time, which advances whenever it lets others see what it did. 0 is before everything.
using Epoch = uint32_t;
/// The epoch of an operation in flight, which nothing follows.
constexpr Epoch kInFlight = UINT32_MAX;

/// For each actor, its latest epoch that is known to be over. Tasks that met at a barrier share one.
using VectorClock = std::shared_ptr<const std::vector<Epoch>>;

/// What one task knows to have happened before its next step.
struct Observer {
  Actor actor = 0;
  Epoch epoch = 0;
  VectorClock known;

  [[nodiscard, gnu::always_inline]] Epoch latest_of(Actor other) const {
    if (other == actor) return epoch;
    return known && other < known->size() ? (*known)[other] : 0;
  }
  [[nodiscard]] bool follows(Actor other, Epoch at) const { return at <= latest_of(other); }
};

/// Gathers what those who arrive at a synchronisation know.
class Meeting {
 public:
  void add(Actor actor, Epoch epoch);
  void add(const VectorClock& clock);
  /// The caller must then advance the observer's epoch.
  void add(const Observer& observer) {
    if (observer.known != last_) add(observer.known);
    add(observer.actor, observer.epoch);
  }

  [[nodiscard]] VectorClock snapshot() const { return std::make_shared<const std::vector<Epoch>>(gathered_); }
  void clear();

 private:
  std::vector<Epoch> gathered_;
  VectorClock last_;
};

/// Teaches observers what a clock knows. The tasks of a group mostly know the same, and then share the result.
class Teacher {
 public:
  void teach(Observer& observer, const VectorClock& lesson);

 private:
  VectorClock before_;
  VectorClock lesson_;
  VectorClock after_;
};

}  // namespace tw::sim
