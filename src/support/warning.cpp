#include "support/warning.h"

#include <atomic>
#include <cstdio>
#include <unordered_set>

#include "support/digest.h"
#include "support/fork.h"

namespace tw {
namespace {

constinit std::atomic<WarningSink> current_sink = nullptr;

bool is_new(const std::string& message) {
  const auto lock = lock_process_state();
  // Never destroyed, as a thread may still compile while the process exits.
  static auto* const told = new std::unordered_set<uint64_t>;
  return told->insert(digest(message)).second;
}

}  // namespace

void warn(const std::string& message) {
  if (!is_new(message)) return;
  if (const WarningSink sink = current_sink.load()) {
    sink(message);
  } else {
    std::fputs(("warning: " + message + "\n").c_str(), stderr);
  }
}

void set_warning_sink(WarningSink sink) { current_sink = sink; }

}  // namespace tw
