#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "tune/worker_link.h"

namespace tw {

/// The workers whose devices are alike. One that stops is started again, and is dropped with a warning if that keeps
/// failing.
class Pool {
 public:
  /// Takes the kind of device that most of them have. Fails if none starts.
  Pool(const std::vector<std::string>& commands, const WorkerBrief& brief, const std::function<bool()>& gives_up);

  [[nodiscard]] const Target& device() const { return device_; }
  /// Waits for at least one, unless all have been dropped or it gives up.
  std::vector<WorkerLink*> ready(const std::function<bool()>& gives_up);
  /// Stops those that take no longer than this to start again.
  void restart_within(double seconds);
  /// Why the last one was dropped.
  [[noreturn]] void fail_empty() const;
  [[nodiscard]] bool is_empty() const { return workers_.empty(); }

 private:
  std::vector<WorkerLink*> poll();

  std::list<WorkerLink> workers_;
  Target device_;
  std::string device_key_;
  std::optional<Diagnostic> last_loss_;
};

}  // namespace tw
