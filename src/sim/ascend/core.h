#pragma once

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "sim/ascend/instruction.h"
#include "sim/ascend/timeline.h"
#include "sim/host_module.h"

namespace tw::sim::ascend {

struct Image {
  const AscendDescription& chip;
  const std::string& source;
  const HostModule& module;
};

/// Runs the instances of launches one after another. The compiled code is the scalar unit, which puts instructions in
/// the queues of the other pipes. Each pipe is a fibre with a vector clock.
class Core {
 public:
  Core(const Image& image, std::deque<Memory>& global);

  static std::vector<Import> imports();
  void run(const std::string& function, std::span<void*> parameters, int64_t block, uint64_t seed, Timeline& timeline);

  // For instructions.
  [[nodiscard]] const AscendDescription& chip() const { return image_.chip; }
  /// Checks an access of the running pipe and remembers it, before it is made.
  void touch(Address at, size_t bytes, AccessKind kind);
  void require_inside(Address at, size_t bytes, AccessKind kind) const;
  [[noreturn]] void fault(std::string_view what, std::string_view hint = "", uint32_t other_place = 0) const;
  std::optional<std::array<uint64_t, 2>> vector_mask;  // lanes 0 to 63 first

  // For Hooks.
  static void access(uintptr_t address, size_t bytes, bool writes, const void* caller);
  [[noreturn]] static void misbehave(const char* what, uintptr_t address, const void* caller);

 private:
  struct Unit {
    Observer observer;
    std::deque<Command> queue;
    Epoch epoch = 0;     // of what it is doing
    uint32_t place = 0;  // likewise
    Epoch worked = 0;    // when it last ran an instruction that is no flag or barrier
    std::string_view doing;
    bool is_suspended = false;
  };

  struct Flag {
    bool is_raised = false;
    VectorClock clock;
    Epoch lowered = 0;
    uint32_t place = 0;  // of its last set or wait
  };

  // NOLINTNEXTLINE(cert-dcl50-cpp): the compiled code passes each instruction's own number of arguments
  static void issue(int instruction, int count, uint64_t types, ...);
  template <typename Action>
  void guarded(const Action& action);
  void run_pipe(Pipe pipe);
  void scalar_access(uintptr_t address, size_t bytes, AccessKind kind);
  void check_arguments(Command& command, size_t count, uint64_t types);
  [[nodiscard]] Address locate(const Parameter& parameter, uintptr_t address);

  void dispatch(const Command& command);
  void execute(const Command& command);
  void set_flag(const Command& command);
  void wait_flag(const Command& command);
  void wait_for_queues();
  void drain();
  [[nodiscard]] VectorClock all_so_far(Pipe pipe);
  void note_issue(Event::Kind kind, Pipe pipe);
  template <typename Condition>
  void wait_until(const Condition& condition);
  void wake_others();
  void require_idle_pipes();
  void check_end();

  [[nodiscard]] Pipe running() const;
  Unit& unit(Pipe pipe) { return units_.at(static_cast<size_t>(pipe)); }
  [[nodiscard]] const Unit& unit(Pipe pipe) const { return units_.at(static_cast<size_t>(pipe)); }

  const Image& image_;
  std::deque<Memory>& global_;
  std::deque<Memory> own_;
  Epoch now_ = 0;

  // Of the instance that is running.
  std::string function_;
  std::span<void*> parameters_;
  int64_t block_ = 0;
  Epoch start_ = 0;
  Timeline* timeline_ = nullptr;
  std::optional<FiberScheduler> scheduler_;
  std::array<Unit, kPipes> units_;
  std::array<Flag, kPipes * kPipes * kEventIds> flags_;
  float scalar_cycles_ = 0;
  bool has_ended_ = false;
  std::optional<Pipe> blamed_;
};

}  // namespace tw::sim::ascend
