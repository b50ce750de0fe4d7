#pragma once

#include "schedule/polyhedral/nest.h"

namespace tw::polyhedral {

/// A row, and what a loop along it would be like.
struct BandRow {
  Row row;
  int64_t span = 1;         // its turns
  bool orders = false;      // it carries a dependence that must keep its order
  bool sums = false;        // it carries terms of an accumulation
  bool sums_back = false;   // some of them against the order written
  bool is_time = false;     // it returns to the same elements of the main part's target
  bool is_coupled = false;  // its bounds vary with another loop
  int unit_strides = 0;     // of the accesses to tensors along it
  int long_strides = 0;

  [[nodiscard]] bool is_parallel() const { return !orders && !sums; }
  [[nodiscard]] bool is_contiguous() const { return unit_strides > long_strides; }
};

/// Loops that may nest in any order, and so may be tiled: no dependence runs backwards along any of them.
struct Band {
  std::vector<BandRow> rows;
  size_t main = 0;               // the part with the most instances
  std::vector<int64_t> spans;    // of its dimensions
  std::vector<bool> is_in_band;  // for each of those: whether it is the one that some row steps along
  int64_t bytes_per_point = 1;   // that one turn of all the rows touches, of tensors that they move through
};

/// Of one component: the loops as written, or skewed and shifted ones if those are more. Unless the nest is free, at
/// least one carries a dependence.
Band find_band(const Nest& nest);
/// The rows that are legal, less those with one turn.
Band describe_band(const Nest& nest, const std::vector<Row>& rows);
std::vector<Row> rows_of(const Band& band);

/// The outermost loop as written that carries a dependence, if it is around all the parts. It is around those of a
/// cycle.
std::optional<Row> find_written_row(const Nest& nest);

}  // namespace tw::polyhedral
