#pragma once

#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// Which statements of one block read and write each buffer, kept true as fusion merges and drops them.
class Dataflow {
 public:
  explicit Dataflow(TileBlock& block);

  /// The statement at `position` if it is an operation and has not been dropped.
  [[nodiscard]] TileOp* op_at(size_t position) const;
  /// Whether the operation at `position` is all that ever writes a local of the block.
  [[nodiscard]] bool defines_intermediate(size_t position) const;
  [[nodiscard]] std::vector<size_t> readers_of(const Buffer& buffer) const;
  /// Whether the operation at `from` would read the same values if it ran as a part of the statement at `to`.
  [[nodiscard]] bool can_delay(size_t from, size_t to) const;

  /// Records the reads of an operation that has changed.
  void note_reads(size_t position);
  void drop(size_t position);
  /// Adds the definition of a new intermediate, which the queries above do not see.
  void define_before(size_t position, TileOp op);
  /// Carries out the drops and the additions, with their buffers.
  void sweep();

 private:
  using Positions = std::unordered_map<Buffer, std::set<size_t>>;

  TileBlock& block_;
  std::unordered_set<Buffer> locals_;
  std::vector<bool> dropped_;
  std::unordered_map<size_t, TileOp> added_;
  Positions readers_;
  Positions writers_;
};

/// The distinct loads of `buffer` in an operation.
std::vector<Expr> loads_of(const TileOp& op, const Buffer& buffer);

/// Whether `access`, which stands in `op`, is sure to read every element of its buffer.
bool reads_every_element(const TileOp& op, const Expr& access);

/// `expr`, which is in terms of the axes of `producer`, at the point that computes the element `access`.
Expr at_element(const TileOp& producer, const Expr& expr, const Expr& access);

/// Makes `consumer` compute what it read of the map `producer`.
void inline_into(TileOp& consumer, const TileOp& producer);

}  // namespace tw
