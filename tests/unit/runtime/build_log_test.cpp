#include "runtime/opencl/build_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace tw::opencl {
namespace {

using testing::ElementsAre;

constexpr std::string_view kSource = "one\n\n  three;\nfour\n";

TEST(BuildLog, QuotesTheLineThatTheFirstErrorBlames) {
  for (const std::string message :
       {"error: /tmp/cache/file_12.cl:3:5: unknown name", "<kernel>:3:5: error: unknown name",
        "1:3:5: error: unknown name", R"("/tmp/OCL4.cl", line 3: error: unknown name)", "ERROR: 0:3: unknown name"}) {
    EXPECT_THAT(
        explain_build_log("<kernel>:1:1: warning: unused\n" + message + "\n\n<kernel>:4:1: error: late\n", kSource),
        ElementsAre("line 3 of the generated source is: three;", "log: " + message, "log: <kernel>:4:1: error: late"));
  }
}

TEST(BuildLog, IsShownWhenItBlamesNoLineOfTheSource) {
  EXPECT_THAT(explain_build_log("ptxas fatal : out of memory", kSource),
              ElementsAre("log: ptxas fatal : out of memory"));
  EXPECT_THAT(explain_build_log("header.h:900:1: error: x", kSource), ElementsAre("log: header.h:900:1: error: x"));
  EXPECT_THAT(explain_build_log("\n", kSource), ElementsAre("the driver's log is empty"));
}

TEST(BuildLog, IsCutShort) {
  std::string log;
  for (int line = 0; line < 100; ++line) log += "error: again\n";
  const std::vector<std::string> notes = explain_build_log(log, kSource);
  EXPECT_EQ(notes.size(), 13);
  EXPECT_EQ(notes.back(), "the log has 88 more lines");
}

}  // namespace
}  // namespace tw::opencl
