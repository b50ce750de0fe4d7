#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "lower/gpu/block_plan.h"

namespace tw {

/// The points of an operation that one thread takes in one turn. Its methods emit unrolled loops over them, for
/// expressions in terms of the axes in which `locate` has replaced the Loads.
class ThreadTile {
 public:
  /// Positions among the operation's axes.
  using Axes = std::vector<size_t>;

  ThreadTile(const TileOp& op, const BlockPlan& plan, KernelBuilder& builder);

  [[nodiscard]] Expr locate(const Expr& expr) const;
  [[nodiscard]] Expr count_turns(size_t axis) const;
  void enter_turn(size_t axis, const Expr& turn);
  [[nodiscard]] int64_t count_points(const Axes& axes) const;

  /// The element, for a point, of a new register array over `axes`.
  Expr make_array(const std::string& name, ScalarType type, const Axes& axes);
  /// Loads into registers what the points of `axes` read, by vectors where it can, and gives `roots` in terms of those.
  std::vector<Expr> load_ahead(const std::vector<Expr>& roots, const Axes& axes);
  /// Sets an element of a register array at each point. A point past the end of one of `guarded` leaves it as it is;
  /// one past the end of another axis may set it to anything.
  void set(const Expr& place, const Expr& value, const Axes& axes, const Axes& guarded = {});
  /// Stores `value` in memory where `condition` holds, or combines it with what is there if the operation is atomic.
  void store(const Expr& place, const Expr& value, const Expr& condition, const Axes& axes);

 private:
  /// The thread's share of one axis.
  struct Strip {
    Var slot;    // stands for the number of a point in it
    Var inside;  // stands for whether that point is before the end of the axis
    Expr first;
    Expr is_full;               // whether this turn ends before the axis does, for every thread
    int64_t sure_vectors = 0;   // that are never past the end
    bool whole_vectors = true;  // no vector is partly past it
  };

  /// The values of the indices, `slot`s and `inside`s.
  using Point = ExprMap<Expr>;
  using Visitor = std::function<void(const Point&)>;

  /// Accesses to `width` neighbouring elements at each point of `axes` where `condition` holds.
  struct Runs {
    Axes axes;
    Expr condition;
    int64_t width = 1;
    Expr is_new = bool_constant(true);  // in terms of the slots: no earlier point makes the same access
  };

  /// A read that is made ahead, into an array. Narrow elements stay in whole words until they are used: taking them
  /// apart in the branch that loads them would wait for each load before the next is issued.
  struct Fetch {
    Expr read;
    Runs runs;
    int64_t elements = 1;  // in a run: fewer than its points, where neighbouring lanes read the same one
    Expr place;            // in the array
    Expr shift;            // of a narrow element within its word
  };

  [[nodiscard]] Expr inside(const Axes& axes) const;
  [[nodiscard]] Expr slot_in(const Axes& axes) const;
  [[nodiscard]] int64_t count_lanes(const Axes& axes) const;
  [[nodiscard]] Point point_at(const Axes& axes, const std::vector<Expr>& vectors, const Expr& lane) const;
  /// Any point, in a run of lanes that `lane` numbers.
  [[nodiscard]] Point any_point(const Axes& axes, const Var& lane) const;
  void for_each_vector(const Axes& axes, std::vector<Expr>& vectors, const std::function<void()>& body);
  void for_each_point(const Axes& axes, const Visitor& body);
  Expr evaluate_at(const Expr& expr, const Point& point);

  /// Emits `body` twice if only some turns are full, and for those without the tests for the ends of the axes.
  void for_full_and_other_turns(const Axes& axes, const LaneBuilder::Body& body);

  /// The widest runs that are one access each, if every `repeats` lanes share an element.
  [[nodiscard]] Runs plan_runs(const Expr& place, const Expr& condition, const Axes& axes, int64_t repeats = 1) const;
  /// How many neighbouring lanes read one element, under one condition.
  [[nodiscard]] int64_t count_repeats(const Expr& read, const Expr& condition, const Axes& axes) const;
  /// Calls `whole` at the first point of a run that is all there. For another run it calls `broken` there, and then
  /// `single`, if that is given, at each of its points that is there.
  void for_each_run(const Runs& runs, const Visitor& whole, const Visitor& broken, const Visitor& single);
  [[nodiscard]] Axes axes_of_read(const Expr& read, const Expr& condition, Axes axes) const;
  /// The number of each point's element among those that a thread reads, with a sliding window's counted once.
  Expr number_elements(const Expr& read, Runs& runs) const;
  Fetch plan_fetch(const Expr& read, const Expr& condition, const Axes& axes);
  void emit(const Fetch& fetch);
  void write(const Expr& place, const std::vector<Expr>& values);

  [[nodiscard]] bool is_in_memory(const Expr& read) const { return !arrays_.contains(read->buffer); }
  /// Whether evaluating it past the end of an axis does no harm.
  [[nodiscard]] bool is_harmless(const Expr& expr) const;
  [[nodiscard]] bool may_read_unguarded(const Expr& read) const;

  const TileOp& op_;
  const BlockPlan& plan_;
  const ThreadMap& map_;
  KernelBuilder& builder_;
  std::vector<Strip> strips_;
  std::unordered_set<Buffer> arrays_;  // of registers, with a slot for each point
  Buffer target_;
  bool is_in_full_turn_ = false;
};

}  // namespace tw
