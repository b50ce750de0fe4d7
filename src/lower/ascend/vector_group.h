#pragma once

#include <optional>
#include <vector>

#include "lower/ascend/axes.h"

namespace tw::ascend {

/// Operations that share their tiles, in terms of four indices.
struct VectorGroup {
  enum class Role : uint8_t {
    Map,
    RowMap,           // has no columns
    RowReduction,     // over the columns and the terms
    ColumnReduction,  // over the terms
  };

  struct Member {
    Role role = Role::Map;
    TileOp op;              // without axes
    bool is_stored = true;  // or else only the later members read it
  };

  Index outer;  // a tile has one point of it
  Index rows;
  Index columns;
  Index terms;
  std::vector<int64_t> row_extents;
  bool is_ordered = false;  // along the outer index
  bool transposes = false;
  std::vector<Member> members;
};

/// These take operations from `as_tiled`. It is nothing if the work is too serial for tiles.
std::optional<VectorGroup> start_group(const TileOp& op);
/// Adds an operation that reads what the group computes, each element at the point that computes it.
bool join_group(VectorGroup& group, const TileOp& op);

}  // namespace tw::ascend
