#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedule/lookup.h"
#include "schedule/transforms.h"

namespace tw {

// A level of a nest is a loop or an axis. Steps take either, and turn it into the kind that they work on.

struct Level {
  std::string op;  // whose axis it is; empty for a loop
  std::string name;

  [[nodiscard]] bool is_loop() const { return op.empty(); }
  [[nodiscard]] std::string text() const { return is_loop() ? name : op + "." + name; }
  bool operator==(const Level&) const = default;
};

/// `OP.NAME` is an axis of the operation or a loop around it. `NAME` is a loop, or else the only axis of that name.
Level find_level(TileProgram& program, const std::string& text);
/// Refuses a level that is named twice.
std::vector<Level> find_levels(TileProgram& program, const std::vector<std::string>& texts);

/// The axes of an operation in the order of their loops.
std::vector<Axis> axes_as_run(const TileOp& op);
/// The points that one turn along an axis does.
int64_t points_per_turn(const Axis& axis);

/// Puts the operation in a loop `OP.AXIS` over the turns of an axis, whatever that does to their order. Gives its name.
std::string lift_axis(TileProgram& program, const AxisName& axis);
/// The name of the level's loop. An axis is lifted after those outside it, so the order stays as it is.
std::string require_loop(TileProgram& program, const std::string& text);
/// Lifts the axes up to the last Ordered one outside this one, which may then be split.
void lift_ordered_axes_outside(TileProgram& program, const AxisName& axis);

/// An axis that `count` points at a time can be done along, or why there is none.
struct FreeAxis {
  std::optional<AxisName> axis;
  std::string obstacle;
  std::string hint;
};
/// Makes a level into an axis that is not Ordered, if the dependences allow that. If not, nothing is changed.
FreeAxis free_axis(TileProgram& program, const std::string& text, int64_t count);
/// `action` is what the level cannot be if it is refused, such as "vectorized".
AxisName require_free_axis(TileProgram& program, const std::string& text, int64_t count, std::string_view action);

/// Threads and blocks count their turns from 0, up to a number whose range says how many there can be.
void count_from_zero(const Place& place);

/// Whether no step has said yet how the turns of a loop are run.
bool is_plain_loop(const TileLoop& loop);
/// The loop that is the whole body of this one.
TileLoop* only_loop_in(TileLoop& loop);

}  // namespace tw
