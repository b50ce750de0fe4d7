#pragma once

#include <map>
#include <string>

#include "lower/ascend/tiling.h"
#include "schedule/recipes/leeway.h"
#include "schedule/step.h"

namespace tw::ascend {

/// Chooses each launch's tiling: by a user's `tile` step, or as the first candidate that fits, which a tuner may scale.
class TileChooser {
 public:
  /// Fails with `schedule` on any other step.
  TileChooser(const Schedule& given, const RecipeHoles& holes);

  /// `name` is that of the launch's first operation. Fails with `resources` or `schedule`.
  CoreLaunch lower(const TiledLaunch& launch, const std::string& name);
  /// A step for each launch. Fails if a given one named none.
  [[nodiscard]] Schedule steps() const;

 private:
  struct Given {
    Tiling tiling{0, 0, 0, 0};  // 0 for what it leaves to the compiler
    Word name;
  };

  [[nodiscard]] Tiling overrule(Tiling tiling, const TiledLaunch& launch, const std::string& name) const;

  std::map<std::string, Given> given_;
  const RecipeHoles& holes_;
  std::vector<std::string> names_;
  std::string text_;
};

}  // namespace tw::ascend
