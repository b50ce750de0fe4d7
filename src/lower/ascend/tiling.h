#pragma once

#include <cstdint>
#include <vector>

#include "lower/ascend/core_program.h"

namespace tw::ascend {

/// How one launch cuts its work, as a `tile` step says it.
struct Tiling {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 0;  // only on the cube unit
  int64_t buffers = 2;
};

/// A launch on the vector or the cube unit, before its tiling is chosen.
class TiledLaunch {
 public:
  TiledLaunch() = default;
  virtual ~TiledLaunch() = default;
  TiledLaunch(const TiledLaunch&) = delete;
  TiledLaunch& operator=(const TiledLaunch&) = delete;
  TiledLaunch(TiledLaunch&&) = delete;
  TiledLaunch& operator=(TiledLaunch&&) = delete;

  /// The best first. Not all need fit.
  [[nodiscard]] virtual std::vector<Tiling> candidates() const = 0;
  /// What each size must be a multiple of, unless it covers its whole extent.
  [[nodiscard]] virtual Tiling granules() const = 0;
  [[nodiscard]] virtual Tiling extents() const = 0;
  /// Fails with `resources` if it does not fit.
  [[nodiscard]] virtual CoreLaunch lower(const Tiling& tiling) const = 0;
};

}  // namespace tw::ascend
