#include "target/target.h"

#include <gmock/gmock.h>

#include "../helpers.h"
#include "target/devices.h"

namespace tw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;

std::string edited(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Target, LevelsHaveTheirVectors) {
  struct Level {
    const char* spelling;
    int bytes;
    int registers;
  };
  for (const Level level : {Level{"cpu:x86-64", 16, 16}, Level{"cpu:x86-64-v2", 16, 16}, Level{"cpu:x86-64-v3", 32, 16},
                            Level{"cpu:x86-64-v4", 64, 32}, Level{"cpu:aarch64", 16, 32}}) {
    const CpuDescription cpu = find_target(level.spelling).cpu;
    EXPECT_EQ(cpu.vector_bytes, level.bytes) << level.spelling;
    EXPECT_EQ(cpu.vector_registers, level.registers) << level.spelling;
  }
}

TEST(Target, FeaturesIncludeThoseTheyImply) {
  EXPECT_THAT(find_target("cpu:x86-64-v2").cpu.features,
              ElementsAre("popcnt", "sse2", "sse3", "sse4.1", "sse4.2", "ssse3"));
  EXPECT_THAT(find_target("cpu:x86-64-v4").cpu.features, IsSupersetOf({"avx", "avx2", "avx512f", "fma", "sse2"}));
  EXPECT_THAT(find_target("cpu:aarch64").cpu.features, ElementsAre("neon"));
}

TEST(Target, AbsentAndUnknownDevicesAreRefused) {
  for (const char* spelling : {"", "gpu", "cpu:", "cpu:x86-64-v5", "ascend", "ascend:910B"}) {
    EXPECT_THAT(failure_of([&] { return find_target(spelling); }).message, HasSubstr("there is no target"));
  }
  EXPECT_EQ(failure_of([] { return find_target("absent.json"); }).code, Code::Io);
}

TEST(Target, EachDeviceSavedAsAFileIsARunnableTarget) {
  const TemporaryFolder folder;
  for (const Target& device : list_devices()) {
    Target read = find_target(folder.write("my device.json", to_json(device)));
    EXPECT_NO_THROW(require_runnable(read));
    read.spelling = device.spelling;
    EXPECT_EQ(to_json(read), to_json(device));
  }
}

TEST(Target, EachFieldOfAFileIsChecked) {
  const std::string good = to_json(find_target("cpu:x86-64-v3"));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {good.substr(0, 40), "not JSON"},
      {"[1]", "not a JSON object"},
      {"{\"version\":1e999}", "out of range"},
      {std::string(5000, '['), "nested too deeply"},
      {edited(good, "\"version\":1", "\"version\":2"), "reads up to 1"},
      {edited(good, R"("kind":"cpu")", R"("kind":"gpu")"), "'kind'"},
      {edited(good, R"("x86-64")", R"("mips")"), "'architecture'"},
      {edited(good, R"("avx2")", R"("neon")"), R"("neon" is not among)"},
      {edited(good, R"("avx2")", "2"), "list of strings"},
      {edited(good, "\"vector_bytes\":32", "\"vector_bytes\":64"), "from 16 to 32"},
      {edited(good, "\"vector_bytes\":32", "\"vector_bytes\":24"), "16, 32 or 64"},
      {edited(good, "\"vector_registers\":16", "\"vector_registers\":32"), "'vector_registers'"},
      {edited(good, "\"l1_bytes\":", "\"l1_bytes\":-"), "'l1_bytes'"},
      {edited(good, "\"l2_bytes\":", "\"l2_bytes\":0."), "'l2_bytes'"},
      {edited(good, "\"cores\"", "\"core\""), "'cores' is missing"},
      {edited(good, "{", "{\"colour\":1,"), R"("colour" is not a field)"},
  };
  for (const auto& example : cases) {
    const Diagnostic failure = failure_of([&] { return target_from_json(example.first, "t.json"); });
    EXPECT_EQ(failure.code, Code::Device) << example.second;
    EXPECT_THAT(failure.message, HasSubstr(example.second));
  }
}

TEST(Target, RunningNeedsTheArchitectureAndEveryFeature) {
  Target target = find_target("cpu");
  target.spelling = "future.json";
  target.cpu.features.emplace_back("avx4096");
  EXPECT_THAT(failure_of([&] { require_runnable(target); }).message, HasSubstr("it lacks avx4096"));

  const bool x86 = target.cpu.architecture == Architecture::X86;
  EXPECT_NO_THROW(require_runnable(find_target(x86 ? "cpu:x86-64" : "cpu:aarch64")));
  EXPECT_EQ(failure_of([&] { require_runnable(find_target(x86 ? "cpu:aarch64" : "cpu:x86-64")); }).code, Code::Device);
}

}  // namespace
}  // namespace tw
