#include <gtest/gtest.h>

#include "export/runtime/cpu_features.h"
#include "target/features.h"

namespace tw {
namespace {

#define TILEWRIGHT_NAME(name, ...) name,

TEST(ExportedFeatures, ALibraryCanTestForEveryFeatureThatCodeMayUse) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(feature_names(Architecture::X86), (Names{TILEWRIGHT_X86_FEATURES(TILEWRIGHT_NAME)}));
  EXPECT_EQ(feature_names(Architecture::AArch64), (Names{TILEWRIGHT_AARCH64_FEATURES(TILEWRIGHT_NAME)}));
}

}  // namespace
}  // namespace tw
