#include "target/ascend.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/diagnostic.h"
#include "support/phrases.h"

namespace tw {
namespace {

constexpr int64_t kKiB = 1024;

struct Row {
  std::string_view instructions;
  std::string_view types;
  int only_chip = 0;
};

/// Those that the compiler uses.
constexpr auto kInstructions = std::to_array<Row>({
    {"vadd vsub vmul vmax vmin", "f32 i32"},
    {"vadds vmuls vabs vrec vrsqrt vcadd vconv_f322f16", "f32"},
    {"vdiv vsqrt vexp vln vconv_f322s32z", "f32", 910},
    {"vconv_s322f32", "i32", 910},
    {"vconv_f162f32 vconv_f162s32r", "f16"},
    {"vconv_s82f16", "i8"},
    {"vconv_u82f16", "u8"},
});

bool lists(std::string_view words, std::string_view word) { return std::ranges::count(split_words(words), word) > 0; }

}  // namespace

std::string_view name_of(Pipe pipe) {
  constexpr std::array<std::string_view, kPipes> kNames = {"S", "V", "M", "MTE1", "MTE2", "MTE3"};
  return kNames.at(static_cast<size_t>(pipe));
}

std::string_view name_of(CoreMemory memory) {
  constexpr std::array<std::string_view, kCoreMemories> kNames = {"UB", "L1", "L0A", "L0B", "L0C"};
  return kNames.at(static_cast<size_t>(memory));
}

bool AscendDescription::has(std::string_view instruction, ScalarType type) const {
  return std::ranges::any_of(kInstructions, [&](const Row& row) {
    return (row.only_chip == 0 || row.only_chip == chip) && lists(row.instructions, instruction) &&
           lists(row.types, name_of(type));
  });
}

AscendDescription describe_ascend(int chip) {
  const bool is_large = chip == 910;
  return {.chip = chip,
          .cores = is_large ? 32 : 2,
          .memory_bytes = {(is_large ? 256 : 248) * kKiB, 1024 * kKiB, 64 * kKiB, 64 * kKiB, 256 * kKiB},
          .megahertz = is_large ? 1000 : 680,
          .l2_bytes = (is_large ? 32 : 8) * kKiB * kKiB,
          .read_rate = is_large ? 32 : 67,
          .write_rate = is_large ? 32 : 64,
          .l2_read_rate = is_large ? 110 : 128};
}

Target find_ascend(std::string_view spelling) {
  for (const int chip : {910, 310}) {
    if (spelling != fmt::format("ascend:{}", chip)) continue;
    return {.kind = TargetKind::Ascend,
            .spelling = std::string(spelling),
            .name = fmt::format("Ascend {}", chip),
            .ascend = std::make_shared<const AscendDescription>(describe_ascend(chip))};
  }
  fail(Code::Device, fmt::format("there is no target '{}'", spelling), {},
       "the Ascend targets are ascend:910 and ascend:310, each with +sim to run on the simulator");
}

}  // namespace tw
