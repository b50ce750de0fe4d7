#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/specialize.h"

namespace tw {

/// The largest value of a size that is left open.
constexpr int64_t kLargestOpenSize = int64_t{1} << 40;

/// A condition on the open sizes alone, which a call must meet.
struct SizeRule {
  Expr holds;
  Diagnostic refusal;        // `shape`, `bounds` or `limit`; it names sizes, and never their values
  bool is_hopeless = false;  // a subscript is out of range whenever it is evaluated
};

/// A kernel that is specialised for all but some of its sizes.
struct OpenProgram {
  /// Its `sizes` are the open ones, in the order given, and its shapes are expressions of them. A tensor whose shape
  /// is open is dense. Where the rules hold, each subscript is in range or `Checked`; `IndexCheck::extent` is -1 where
  /// it is open.
  Program program;
  std::vector<SizeRule> rules;  // each may count on those before it
};

/// As `specialize`, but the sizes in `open` get no value. One that `layouts` or `sizes` gives them is passed over.
OpenProgram leave_open(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                       const SizeValues& sizes, const std::vector<std::string>& open);

/// As `specialize`, for sizes that are known to meet the rules. No subscript is proven again, and none is `Checked`, so
/// the program tells shapes and is not to be run.
Program specialize_proven(const Program& program, const std::vector<std::optional<ArgumentLayout>>& layouts,
                          const SizeValues& sizes);

/// The values of one open size that a version of the code serves, and the one for which it is scheduled.
struct SizeRange {
  int64_t lowest = 0;
  int64_t highest = kLargestOpenSize;
  int64_t usual = 0;
};

/// The program for a range of each open size. A size with one value becomes a constant, and leaves `Program::sizes`.
/// The checks keep their numbers.
Program narrow(const Program& open, std::span<const SizeRange> ranges);

}  // namespace tw
