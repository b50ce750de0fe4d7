#pragma once

#include <string>
#include <vector>

#include "schedule/levels.h"

namespace tw {

// The steps that take the levels of a nest, as `find_level` names them.

/// One level into a new loop and what is left of it, or the axes of neighbouring operations into one loop.
void split_levels(TileProgram& program, const std::vector<std::string>& levels, int64_t size, const std::string& name);
/// Splits each level, with all the new loops outside.
void tile(TileProgram& program, const std::vector<std::string>& levels, const std::vector<int64_t>& sizes,
          const std::vector<std::string>& names);
/// Puts the levels in this order, in the places that they hold between them.
void reorder(TileProgram& program, const std::vector<std::string>& levels);
void fuse_levels(TileProgram& program, const std::vector<std::string>& levels, const std::string& name);
/// Adds a multiple of the index of an outer loop to that of an inner one.
void skew(TileProgram& program, const std::string& inner, const std::string& outer, int64_t factor);
/// Gives each statement in a loop a copy of that loop.
void distribute(TileProgram& program, const std::string& level);

/// Runs the turns of perfectly nested loops, outermost first, on a CPU's threads or a GPU's blocks.
void parallelize(TileProgram& program, const std::vector<std::string>& levels);
void bind(TileProgram& program, const std::vector<std::string>& levels, Binding binding);
/// Does `count` points together where they are independent, and else one after another.
void unroll_level(TileProgram& program, const std::string& level, int64_t count);

/// Refuses a loop whose turns cannot run at once.
void require_independent_turns(const Place& place);
/// Refuses a loop that another step has shared out or unrolled, or whose bounds depend on data.
void require_plain_loop(const TileLoop& loop);

}  // namespace tw
