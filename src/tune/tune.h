#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compile/kernel.h"

namespace tw {

enum class StrategyKind : uint8_t { Guided, Random, Grid };

std::optional<StrategyKind> parse_strategy(std::string_view name);

/// How to start the programs that help.
struct Launchers {
  std::vector<std::string> tilewright = {"/proc/self/exe"};  // the command, of this very build
  std::string python = "python3";                            // that has this package and Ray
};

struct TuneOptions {
  std::optional<double> budget;  // seconds for everything; with no limit on trials either, a minute
  std::optional<int64_t> trials;
  StrategyKind strategy = StrategyKind::Guided;
  std::optional<double> timeout;  // seconds for one call; by default 10, or more for a slow kernel
  uint64_t seed = 0;
  std::vector<std::string> workers;  // shell commands; without any, a worker on this machine
  std::optional<std::string> ray;    // the address of a cluster whose nodes are workers too
  Launchers launchers;
};

struct TuneRequest {
  SourceFile source;
  KernelOptions kernel;  // its target is the workers', which this machine may lack
  Signature signature;
  std::vector<const std::byte*> arguments;  // the address of element 0 of each parameter, in the host's memory
  TuneOptions options;
};

struct Trial {
  HoleValues choice;
  std::string outcome;  // as in a Record
  double seconds = 0;   // 0 for a failure
  double relative = 0;  // to the automatic schedule, in turns with which it was timed
  double elapsed = 0;   // from the start of tuning to its end
};

struct Progress {
  int64_t trials = 0;
  double elapsed = 0;
  double share_done = 0;
  double default_seconds = 0;  // 0 until it is measured
  double best_seconds = 0;     // not yet confirmed
  std::map<std::string, int64_t> failures;
};

struct TuneReport {
  std::string kernel;
  std::string device;
  bool is_simulated = false;
  bool is_estimated = false;
  int64_t space = 1;
  int64_t resumed = 0;  // choices that earlier runs had tried
  int64_t pruned = 0;   // choices that the fit check refused, at the cost of no trial
  std::vector<Trial> trials;
  std::map<std::string, int64_t> failures;
  std::map<std::string, std::string> reasons;  // the first for each code
  double first_default_seconds = 0;            // on the scale of the trials' times

  // These three were timed in turns at the end.
  double automatic_seconds = 0;
  double default_seconds = 0;  // a template's defaults, or else the automatic schedule
  double best_seconds = 0;
  HoleValues choice;
  std::string schedule;
  bool is_default_best = true;
  bool is_confirmed = false;  // if not, the contest could not be held and these are from before it

  std::string records;  // the file
  bool is_recorded = true;
  bool was_interrupted = false;
  double seconds = 0;
};

/// Is called on the thread that tunes, about twenty times a second. It gives how often the user has asked to stop: once
/// ends the search and confirms the best, and twice ends that too.
using Observer = std::function<int(const Progress&)>;

/// Searches for the fastest schedule, and records it. A failed trial is no error; a failed automatic schedule is.
TuneReport tune(const TuneRequest& request, const Observer& observer);

}  // namespace tw
