#pragma once

#include <functional>
#include <string>
#include <vector>

#include "expr/traverse.h"
#include "lower/gpu/gpu_program.h"
#include "lower/lane_builder.h"
#include "target/target.h"
#include "tile/alignment.h"

namespace tw {

/// More resident blocks of a product than this hide no more latency, and leave each fewer registers.
constexpr int kMostWantedBlocks = 4;

/// What the lowering of any launch knows of the call and the chip.
struct GpuContext {
  const GpuDescription& gpu;
  const Alignments& alignments;
};

/// Builds the program of one thread of a GPU function.
class KernelBuilder : public LaneBuilder {
 public:
  KernelBuilder(const GpuContext& context, std::string name, int64_t blocks, int threads);

  [[nodiscard]] const GpuContext& context() const { return context_; }
  [[nodiscard]] GpuKernel& kernel() { return kernel_; }
  [[nodiscard]] const Var& thread() const { return kernel_.thread; }
  [[nodiscard]] const Var& block() const { return kernel_.block; }

  /// Limits a product's registers so that this many blocks can be resident, as far as that is of use.
  void leave_room_for(int resident_blocks);

  /// An array of each thread. It stays in registers if all its subscripts are constants once the loops are unrolled.
  Buffer registers(const std::string& name, ScalarType type, int64_t count);
  /// An array at a place in the block's shared memory, which grows to hold it.
  Buffer shared(const std::string& name, ScalarType type, int64_t count, int64_t byte_offset);

  /// Emits a Tile IR expression, whose Selects guard their branches. It may also hold Reads.
  Expr evaluate(const Expr& expr);
  /// Sets the element that a Load or a Read names.
  void store(const Expr& element, const Expr& value);
  /// A LaneCopy between two such elements.
  void copy(const Expr& to, const Expr& from, int64_t count);
  void barrier() { add({LaneBarrier{}}); }
  void warp_barrier() { add({LaneBarrier{.whole_block = false}}); }

  /// A loop from 0 that the device's compiler must unroll.
  void unrolled(const std::string& name, int64_t count, const std::function<void(const Expr& turn)>& body) {
    repeat(name, index_constant(count), body, Unrolling::Always);
  }
  /// Names the indices of a nest of parallel loops, for turn `turn` of all of them, in the order that `group` asks for.
  void enter_turn(const std::vector<const TileLoop*>& nest, const Expr& turn);

  /// How many turns of a nest of parallel loops this block takes.
  [[nodiscard]] Expr count_rounds(const std::vector<const TileLoop*>& nest) const;
  /// Emits `body` for every `step`th of them from `first`, with the nest's indices named. It is given the turn's number
  /// among the block's.
  void for_each_round(const std::vector<const TileLoop*>& nest, const std::function<void(const Expr& number)>& body,
                      const Expr& first = index_constant(0), int64_t step = 1);

  GpuKernel finish_kernel();

 private:
  Expr place_of(const Expr& element);

  GpuContext context_;
  GpuKernel kernel_;
};

/// The element of a one-dimensional buffer, as a value or as a place.
Expr element(const Buffer& buffer, const Expr& offset);

/// The most turns that a loop from 0 takes, and that a nest of them takes.
int64_t most_turns(const TileLoop& loop);
int64_t most_turns(const std::vector<const TileLoop*>& nest);
/// The blocks that run a nest of parallel loops, given how many a multiprocessor holds.
int64_t count_blocks(const std::vector<const TileLoop*>& nest, int resident, const GpuDescription& gpu);

}  // namespace tw
