#include "schedule/arrange.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/lookup.h"
#include "support/integer.h"
#include "tile/rewrite_block.h"

namespace tw {
namespace {

/// One dimension of the new buffer, from one of the old.
struct Piece {
  size_t dimension = 0;
  Digit::Kind kind = Digit::Kind::Whole;
  int64_t factor = 1;

  [[nodiscard]] Expr extent(const Expr& whole) const {
    if (kind == Digit::Kind::Whole) return whole;
    if (kind == Digit::Kind::Quotient) return simplify(floor_div(whole + (factor - 1), factor));
    return index_constant(std::min(whole->range.highest, factor));
  }

  [[nodiscard]] Expr subscript(const Expr& whole) const {
    if (kind == Digit::Kind::Whole) return whole;
    return simplify(kind == Digit::Kind::Quotient ? floor_div(whole, factor) : floor_mod(whole, factor));
  }
};

Piece piece_for(const TileOp& op, const Digit& digit) {
  const Var& index = op.axes[find_axis(op, digit.axis)].index;
  const std::vector<Expr>& subscripts = op.target->operands;
  const auto found = std::ranges::find_if(subscripts, [&](const Expr& subscript) { return uses(subscript, index); });
  if (found == subscripts.end() || digit.kind == Digit::Kind::Window) {
    refuse(fmt::format("'{}' is no dimension of '{}'", digit.axis, op.target->buffer->name),
           "name axes of several points that stand in its subscripts, whole or as `i/N` and `i%N`");
  }
  return {.dimension = static_cast<size_t>(found - subscripts.begin()), .kind = digit.kind, .factor = digit.factor};
}

std::vector<Piece> pieces_for(const TileOp& op, const std::vector<Digit>& layout) {
  std::vector<Piece> named;
  named.reserve(layout.size());
  for (const Digit& digit : layout) named.push_back(piece_for(op, digit));
  std::vector<Piece> pieces;
  for (size_t dimension = 0; dimension < op.target->operands.size(); ++dimension) {
    std::vector<Piece> own = named;
    std::erase_if(own, [&](const Piece& piece) { return piece.dimension != dimension; });
    const auto wholes = static_cast<size_t>(std::ranges::count(own, Digit::Kind::Whole, &Piece::kind));
    const bool is_divided =
        own.size() == 2 && wholes == 0 && own[0].kind != own[1].kind && own[0].factor == own[1].factor;
    if (own.empty()) {
      pieces.push_back({.dimension = dimension});
    } else if (!is_divided && (own.size() > 1 || wholes == 0)) {
      refuse(fmt::format("the layout must hold each dimension of '{}' at most once", op.target->buffer->name),
             "write `i`, or both `i/N` and `i%N`");
    }
  }
  pieces.insert(pieces.end(), named.begin(), named.end());
  return pieces;
}

TileBlock* find_owner(TileBlock& block, const Buffer& buffer) {
  if (std::ranges::count(block.locals, buffer) > 0) return &block;
  for (TileStatement& statement : block.statements) {
    for (TileBlock* inner : blocks_of(statement)) {
      if (TileBlock* owner = find_owner(*inner, buffer)) return owner;
    }
  }
  return nullptr;
}

}  // namespace

void arrange(TileProgram& program, const std::string& op_name, const std::vector<Digit>& layout) {
  const TileOp& op = find_op(program, op_name).op();
  const Buffer old = op.target->buffer;
  TileBlock* owner = find_owner(program.body, old);
  if (owner == nullptr) {
    refuse(fmt::format("'{}' is an argument, whose layout is the caller's", old->name),
           "choose an operation that writes an intermediate, or make one with `cache_write`");
  }
  const std::vector<Piece> pieces = pieces_for(op, layout);
  BufferNode node = *old;
  node.shape.clear();
  node.strides.clear();
  for (const Piece& piece : pieces) node.shape.push_back(piece.extent(old->shape[piece.dimension]));
  const Buffer arranged = make_buffer(std::move(node));
  std::ranges::replace(owner->locals, old, arranged);
  const auto redirect = [&](const Expr& access) {
    std::vector<Expr> subscripts;
    subscripts.reserve(pieces.size());
    for (const Piece& piece : pieces) subscripts.push_back(piece.subscript(access[piece.dimension]));
    return load(arranged, std::move(subscripts), access->loc);
  };
  for (TileStatement& statement : owner->statements) redirect_accesses(statement, old, redirect);
}

}  // namespace tw
