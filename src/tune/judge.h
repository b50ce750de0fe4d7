#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "program/reference.h"
#include "worker/channel.h"

namespace tw {

/// Decides whether results are right. A worker compares every element with the automatic schedule's, and sends the few
/// that differ most. Those are held to the kernel's maths, as `--verify` would hold them. Where that would take too
/// long or decides little, as for a long recurrence, they must be close to the automatic schedule's. It needs a large
/// stack.
class Judge {
 public:
  /// `outputs` are the automatic schedule's, dense, for each `inout` and then each result. Fails with `mismatch`.
  Judge(const Program& program, const std::vector<const std::byte*>& arguments, bool is_gpu,
        std::vector<std::string> outputs);

  [[nodiscard]] const std::vector<std::string>& expected() const { return expected_; }
  /// Takes a worker's `differences`. Fails with `mismatch`.
  void check(const Message& differences);

 private:
  struct Sizes {
    double mean = 0;
    double cancellation = 0;    // the error of summing a larger argument into it, whose terms may cancel
    double ulp_of_a_total = 0;  // of terms that all have one sign
  };

  void check(size_t output, int64_t position, Scalar got);
  const Sizes& sizes_of(size_t output);

  const Program& program_;
  const std::vector<const std::byte*>& arguments_;
  std::vector<Buffer> outputs_;
  std::vector<std::string> expected_;
  std::vector<std::optional<Sizes>> sizes_;
  std::optional<Reference> reference_;
};

}  // namespace tw
