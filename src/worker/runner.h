#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "runtime/index_failure.h"
#include "target/target.h"
#include "worker/scratch_tensor.h"

namespace tw {

/// Loaded code, with the tensors that it runs on.
class Runner {
 public:
  Runner() = default;
  virtual ~Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  Runner(Runner&&) = delete;
  Runner& operator=(Runner&&) = delete;

  /// Of the host's memory.
  [[nodiscard]] virtual int64_t scratch_bytes() const { return 0; }
  /// One call on the tensors as they are, which hold its results afterwards. `scratch` may be null.
  [[nodiscard]] virtual std::optional<IndexFailure> run(std::byte* scratch) const = 0;
  /// Gives what makes one call from the first state of the `inout`s, with the tensors on the device, and times it.
  [[nodiscard]] virtual std::function<double()> prepare_timing() const = 0;
};

/// `target` is a device that is present, or a simulated one. `code` is from runtime/stored_code.h.
std::unique_ptr<Runner> load_runner(std::string_view code, const Target& target, int threads,
                                    const ScratchTensors& tensors);

}  // namespace tw
