#include <gmock/gmock.h>

#include <sstream>

#include "../helpers.h"
#include "harness.h"

namespace tw {
namespace {

using testing::HasSubstr;

constexpr const char* kMatmul = "kernel f(A: f16[M, K], B: f16[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }";
constexpr const char* kSoftmax = R"(kernel f(X: f16[M, N]) -> Y {
  Top[i] = max[j](X[i, j])
  E[i, j] = exp(X[i, j] - Top[i])
  Y[i, j] = E[i, j] / sum[k](E[i, k])
})";

/// The numbers of the lines of each flag. One that spans turns waits before it sets, and has lines at both ends of its
/// function too. Those are the outermost lines with its pipes and one of its ids.
std::vector<std::vector<size_t>> find_flags(const std::vector<std::string>& lines) {
  struct Use {
    size_t line;
    size_t depth;
    bool sets;
    std::string pipes;
    std::string ids;
  };
  std::vector<Use> uses;
  int function = 0;
  for (size_t number = 0; number < lines.size(); ++number) {
    const std::string& line = lines[number];
    function += line.starts_with("extern") ? 1 : 0;
    const size_t open = line.find("_flag(");
    if (open == std::string::npos) continue;
    const size_t comma = line.rfind(", ");
    uses.push_back({number, line.find_first_not_of(' '), line.find("set_flag") != std::string::npos,
                    std::to_string(function) + line.substr(open, comma - open), line.substr(comma + 2)});
  }
  std::vector<std::vector<size_t>> flags;
  std::vector<bool> is_taken(uses.size());
  const auto take = [&](size_t use) {
    is_taken[use] = true;
    flags.back().push_back(uses[use].line);
  };
  for (const bool is_in_loop : {true, false}) {
    for (size_t first = 0; first < uses.size(); ++first) {
      const Use& use = uses[first];
      if (is_taken[first] || (use.depth > 2) != is_in_loop) continue;
      flags.emplace_back();
      take(first);
      for (size_t other = first + 1; other < uses.size() && flags.back().size() < 2; ++other) {
        if (std::tie(uses[other].depth, uses[other].pipes, uses[other].ids) == std::tie(use.depth, use.pipes, use.ids))
          take(other);
      }
      for (size_t end = 0; end < uses.size() && !use.sets; ++end) {
        const bool has_id = use.ids.find(uses[end].ids.substr(0, uses[end].ids.find(')'))) != std::string::npos;
        if (uses[end].depth == 2 && uses[end].pipes == use.pipes && has_id) take(end);
      }
    }
  }
  return flags;
}

void expect_no_idle_flag(const char* text, const SizeValues& sizes, int chip, size_t fewest) {
  const AscendCall call(text, {.sizes = sizes}, chip);
  for (uint64_t seed = 0; seed < 2; ++seed) static_cast<void>(call.run(call.code.image, chip, seed));
  std::vector<std::string> lines;
  std::istringstream stream(call.code.image);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  const std::vector<std::vector<size_t>> flags = find_flags(lines);
  EXPECT_GE(flags.size(), fewest);
  for (const std::vector<size_t>& flag : flags) {
    SCOPED_TRACE("without line " + std::to_string(flag.front() + 1) + " and its partners:\n" + call.code.image);
    std::string source;
    for (size_t number = 0; number < lines.size(); ++number)
      source += (std::ranges::count(flag, number) > 0 ? "" : lines[number]) + '\n';
    EXPECT_THAT(failure_of([&] { return call.run(source, chip); }).message, HasSubstr("is a hazard"));
  }
}

TEST(AscendFlags, EachOneOfAMatmulIsNeeded) {
  expect_no_idle_flag(kMatmul, {{"M", 800}, {"K", 320}, {"N", 400}}, 310, 8);
  expect_no_idle_flag(kMatmul, {{"M", 131}, {"K", 77}, {"N", 203}}, 910, 8);
}

TEST(AscendFlags, EachOneOfASoftmaxIsNeeded) {
  expect_no_idle_flag(kSoftmax, {{"M", 100}, {"N", 301}}, 310, 7);
  expect_no_idle_flag(kSoftmax, {{"M", 64}, {"N", 512}}, 910, 6);
}

}  // namespace
}  // namespace tw
