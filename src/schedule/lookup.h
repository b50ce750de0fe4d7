#pragma once

#include <string>
#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// Where a statement stands. Any step makes it stale.
struct Place {
  TileBlock* block = nullptr;
  size_t position = 0;
  size_t root = 0;               // the position of the outermost statement that holds it
  std::vector<TileLoop*> loops;  // around it, outermost first
  std::vector<Expr> guards;      // the conditions of the branches around it, as they hold there

  [[nodiscard]] TileStatement& statement() const { return block->statements[position]; }
  [[nodiscard]] TileOp& op() const { return std::get<TileOp>(statement().node); }
  [[nodiscard]] TileLoop& loop() const { return std::get<TileLoop>(statement().node); }
  /// Puts `added` at `offset` from this statement: 0 is before it, and 1 after.
  void insert(size_t offset, TileOp added) const;
  /// Of a statement in the body of this loop.
  [[nodiscard]] Place inside(size_t inner_position) const;
};

/// These fail with `schedule`, listing the names that do exist.
Place find_op(TileProgram& program, const std::string& name);
Place find_loop(TileProgram& program, const std::string& name);
size_t find_axis(const TileOp& op, const std::string& name);

bool is_op_name(const TileProgram& program, const std::string& name);
bool is_loop_name(const TileProgram& program, const std::string& name);
/// Whether an operation or a loop has this name.
bool is_statement_name(const TileProgram& program, const std::string& name);

/// A hint that lists the names.
std::string list_choices(std::vector<std::string> names);

[[noreturn]] void refuse(std::string message, std::string hint);

}  // namespace tw
