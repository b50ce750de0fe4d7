#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "graph/plan.h"
#include "graph/timeline.h"

namespace tw::graph {

/// Fails with `resources` if the blocks together exceed the host or an OpenCL device. Neither refuses one until it is
/// used.
void require_room(const Plan& plan);

/// The memory of a plan's buffers, and which of each one's copies are current.
class Contents {
 public:
  /// Allocates everything, or fails with `resources`. Every transfer is added to `transfers`.
  Contents(const Plan& plan, tilewright::Transfers& transfers);

  [[nodiscard]] Space& space(size_t number) const { return *spaces_[number]; }
  void wait_for_devices() const;

  /// Takes in whatever has changed on the host.
  void begin_run(const Description& description, Timeline* timeline);
  /// Leaves every bound array up to date, also after a run that has stopped early.
  void end_run();
  void discard_results();

  [[nodiscard]] std::byte* address(size_t buffer, size_t space) const { return cells_[buffer].memory[space]; }
  [[nodiscard]] bool is_current(size_t buffer, size_t space) const {
    return (cells_[buffer].current & only(space)) != 0;
  }
  void fetch(size_t buffer, size_t space) {
    bring(cells_[buffer].current, space, [&](Direction direction, size_t device) {
      transfer(buffer, direction, device, cells_[buffer].memory[kHost]);
    });
  }
  void note_write(size_t buffer, size_t space) { cells_[buffer].current = only(space); }
  /// A write that failed half-way. A copy elsewhere is better than what it left.
  void note_failed_write(size_t buffer, size_t space) {
    if (cells_[buffer].current != only(space)) cells_[buffer].current &= ~only(space);
  }
  void swap(SwapStep step) { std::swap(cells_[step.first], cells_[step.second]); }

  /// Between runs: brings a State's array up to date, unless the name has been given another since.
  void save(size_t buffer, const Description& description);
  /// Between runs: copies a Result to the host, and says whether it holds anything.
  bool read_result(size_t buffer, std::byte* to);

 private:
  /// What a name stands for at one moment. A swap exchanges two of these, and moves no data.
  struct Cell {
    SpaceSet current = 0;
    size_t host_owner = 0;  // the buffer that its memory on the host was meant for
    std::vector<std::byte*> memory;
  };

  void allocate();
  void transfer(size_t buffer, Direction direction, size_t device, std::byte* host);
  void take_array(size_t buffer, const std::shared_ptr<const HostArray>& array);
  void return_to_array(size_t buffer);
  void update_array(size_t buffer);

  const Plan& plan_;
  tilewright::Transfers& transfers_;
  Timeline* timeline_ = nullptr;
  std::vector<std::unique_ptr<Space>> spaces_;
  std::vector<Cell> cells_;
  std::vector<std::shared_ptr<const HostArray>> arrays_;  // as at the last run
};

}  // namespace tw::graph
