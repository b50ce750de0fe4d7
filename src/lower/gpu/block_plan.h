#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "lower/gpu/arena.h"
#include "lower/gpu/kernel_builder.h"
#include "lower/gpu/thread_map.h"

namespace tw {

struct OpPlan {
  ThreadMap map;
  bool is_alone = false;  // it is in a loop that is bound to threads
  Buffer partials;        // in shared memory, through which its warps combine
};

/// Which thread of a block does what, and where the locals of its body live. A local is in registers if each access
/// gives each element to the same threads; those that differ only along other axes then all compute it, and keep a
/// copy.
class BlockPlan {
 public:
  /// Where there is just one block, global memory may stand in for shared memory.
  BlockPlan(const TileBlock& body, bool is_only_block, KernelBuilder& builder);

  [[nodiscard]] const OpPlan& of(const TileOp& op) const { return ops_.at(&op); }
  /// `expr` with a Read for each Load. `slots` gives, for the index of an axis, the number of a thread's point along
  /// it.
  [[nodiscard]] Expr locate(const Expr& expr, const ExprMap<Expr>& slots = {}) const;

  [[nodiscard]] bool is_in_registers(const Buffer& local) const { return layouts_.contains(local); }
  [[nodiscard]] int64_t bytes_in_registers(const Buffer& local) const;
  /// Whether no thread ever sees what another has stored in it.
  [[nodiscard]] bool is_private(const Buffer& local) const;
  [[nodiscard]] const std::vector<Buffer>& register_arrays() const { return register_arrays_; }
  /// The other locals and partials that take turns with this one in some bytes of shared memory.
  [[nodiscard]] std::vector<Buffer> aliases_of(const Buffer& buffer) const;
  [[nodiscard]] const std::vector<Buffer>& locals_in_global_memory() const { return in_global_memory_; }

 private:
  /// For each distance in elements that an axis moves an access: that axis's extent and share.
  using Layout = std::map<int64_t, std::pair<int64_t, AxisShare>>;

  struct Home {
    Buffer array;
    std::vector<int64_t> strides;
  };
  struct Stretch {
    Buffer buffer;
    int64_t begin = 0;
    int64_t end = 0;
  };

  void scan(const TileBlock& block, bool is_alone);
  void scan(const TileOp& op, bool is_alone);
  void follow_earlier_threads(const TileOp& op, ThreadMap& map) const;
  void note_layout(const Buffer& local, const std::optional<Layout>& layout);
  [[nodiscard]] std::optional<Layout> layout_of(const TileOp& op, const Expr& access) const;

  void place(const TileBlock& block);
  void place(const Buffer& local);
  void place_partials(const TileOp& op);
  Buffer take_shared(const Buffer& owner, const std::string& name, ScalarType type, int64_t count);
  void release_shared(const Buffer& owner);

  KernelBuilder& builder_;
  bool is_only_block_;
  std::unordered_map<const TileOp*, OpPlan> ops_;
  std::unordered_set<Buffer> locals_;
  std::unordered_set<Buffer> of_one_thread_;  // declared in a loop that is bound to threads
  std::unordered_set<Buffer> passed_around_;
  std::unordered_set<Buffer> read_down_columns_;
  std::unordered_map<Buffer, Layout> layouts_;
  std::unordered_map<Buffer, Home> homes_;
  std::vector<Buffer> register_arrays_;
  std::vector<Buffer> in_global_memory_;
  std::vector<Stretch> stretches_;
  ByteArena shared_;
};

}  // namespace tw
