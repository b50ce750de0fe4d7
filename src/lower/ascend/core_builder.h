#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "lower/ascend/core_program.h"
#include "lower/ascend/piece.h"
#include "lower/lane_builder.h"

namespace tw::ascend {

struct Operand : LaneOperand {
  Operand(const Expr& number) : LaneOperand{Kind::In, number} {}
  Operand(int64_t number) : Operand(index_constant(number)) {}
  Operand(Kind how, const Buffer& buffer, const Expr& offset) : LaneOperand{how, read(buffer, offset, 1)} {}
};

/// An address that an instruction writes, and one that it reads.
inline Operand to(const Buffer& buffer, const Expr& offset = index_constant(0)) {
  return {LaneOperand::Kind::Out, buffer, offset};
}
inline Operand from(const Buffer& buffer, const Expr& offset = index_constant(0)) {
  return {LaneOperand::Kind::Address, buffer, offset};
}

/// The elements in a block.
inline int64_t block_of(ScalarType type) { return kAscendBlockBytes / bytes_of(type); }

LaneStatement instruction(std::string name, const std::vector<Operand>& operands, std::string text = "");

/// Gathers one launch as pieces, which say what they touch. Addresses, double buffers and flags follow from that.
class CoreBuilder {
 public:
  using Body = std::function<void()>;
  using Turn = std::function<void(const Expr&)>;

  CoreBuilder(const AscendDescription& chip, std::unordered_set<Buffer> written)
      : chip_(chip), written_(std::move(written)) {}

  [[nodiscard]] const AscendDescription& chip() const { return chip_; }
  [[nodiscard]] bool writes(const Buffer& tensor) const { return written_.contains(tensor); }

  /// It has room for whole repeats. One without a name is for the vector unit's work.
  Buffer allocate(std::string name, ScalarType type, int64_t elements, CoreMemory memory = CoreMemory::Ub,
                  bool may_double = true);
  /// The same bytes as another type.
  Buffer view(const Buffer& buffer, ScalarType type);

  /// All that `body` adds is one piece, or part of the one that is open. It must order its own work on each pipe.
  void piece(const Body& body);
  /// A loop around pieces.
  void turns(const std::string& name, const Expr& count, const Turn& body);
  /// All of a launch is in one call of this. Its tasks are dealt to the cores in turn.
  void tasks(int64_t count, const Turn& body);
  /// Makes the launch run on one core, with its copies to and from global memory in order.
  void serialize() { is_serial_ = true; }

  // Each of these is a piece.
  void each(const std::string& name, const Expr& count, const Turn& body);
  void when(const Expr& condition, const Body& body);
  Expr let(const std::string& name, const Expr& value, Interval range = {});
  void bind(const Var& var, const Expr& value);
  void issue(std::string name, Pipe pipe, std::vector<Operand> operands, std::string text = "");

  // These go in an open piece.
  Expr element(const Buffer& buffer, const Expr& offset);
  void set_element(const Buffer& buffer, const Expr& offset, const Expr& value);
  void barrier(Pipe pipe);
  /// Reports a subscript out of range: now, which ends the core's work and suits code with no flags, or at the end.
  void report(int site, const Expr& value, bool stops);
  LaneBuilder& lanes() { return lanes_; }

  /// Fails with `resources` if the buffers do not fit.
  CoreLaunch finish(bool doubles_buffers);

 private:
  void touch(const Buffer& buffer, Pipe pipe, bool is_write);

  const AscendDescription& chip_;
  std::unordered_set<Buffer> written_;
  CoreLaunch launch_;
  std::vector<Storage> storages_;
  std::unordered_map<Buffer, size_t> storage_of_;
  std::vector<Piece> block_;
  LaneBuilder lanes_;
  std::vector<Touch> touches_;
  bool is_open_ = false;
  bool is_serial_ = false;
  bool uses_vectors_ = false;
  Var failed_site_;
  Var failed_value_;
  int64_t tasks_ = 1;
  Var task_;
};

}  // namespace tw::ascend
