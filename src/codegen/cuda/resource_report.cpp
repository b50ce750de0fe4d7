#include "codegen/cuda/resource_report.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

namespace tw::cuda {
namespace {

constexpr auto kNowhere = std::string_view::npos;

/// Each note that `wgmma` was serialised has a number of its own, so the words are what is matched.
constexpr std::array<std::string_view, 4> kComplaints = {"Potential Performance Loss", "C7508", "C7514", "C7519"};

/// Leaves `number` as it is unless `line` has `unit` after a number.
template <typename Number>
void read_count(std::string_view line, std::string_view unit, Number& number) {
  const size_t end = line.find(unit);
  if (end == kNowhere || end == 0) return;
  const size_t start = line.find_last_not_of("0123456789", end - 1) + 1;
  std::from_chars(line.data() + start, line.data() + end, number);
}

/// The name that follows `label`, or nothing.
std::string name_after(std::string_view line, std::string_view label) {
  const size_t start = line.find(label);
  if (start == kNowhere) return {};
  line.remove_prefix(start + label.size());
  return std::string(line.substr(0, line.find_first_of("' \r")));
}

void add_complaint(std::string_view line, FunctionResources& resources) {
  const size_t colon = line.find(": ");
  if (resources.complaint.empty()) resources.complaint = colon == kNowhere ? line : line.substr(colon + 2);
}

}  // namespace

std::map<std::string, FunctionResources> read_resource_report(std::string_view log) {
  std::map<std::string, FunctionResources> functions;
  std::vector<std::string_view> complaints;
  std::string entry;
  std::string described;  // may be a function that an entry calls
  while (!log.empty()) {
    const std::string_view line = log.substr(0, log.find('\n'));
    log.remove_prefix(std::min(line.size() + 1, log.size()));
    if (std::ranges::any_of(kComplaints, [&](std::string_view words) { return line.find(words) != kNowhere; })) {
      complaints.push_back(line);
    } else if (std::string name = name_after(line, "Compiling entry function '"); !name.empty()) {
      entry = std::move(name);
      functions[entry] = {};
    } else if (name = name_after(line, "Function properties for "); !name.empty()) {
      described = std::move(name);
    } else if (!entry.empty()) {
      FunctionResources& resources = functions[entry];
      if (line.find("Used ") != kNowhere) read_count(line, " registers", resources.registers);
      if (described != entry) continue;
      read_count(line, " bytes stack frame", resources.stack_bytes);
      read_count(line, " bytes spill stores", resources.spill_bytes);
    }
  }
  // A note may come before its function's heading, and one that names no function may be about any.
  for (const std::string_view line : complaints) {
    const auto about = functions.find(name_after(line, "function '"));
    for (auto& [name, resources] : functions) {
      if (about == functions.end() || about->first == name) add_complaint(line, resources);
    }
  }
  return functions;
}

}  // namespace tw::cuda
