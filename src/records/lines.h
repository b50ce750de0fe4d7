#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "records/record.h"

namespace tw {

/// Leaves one record of each identity.
void keep_latest(std::vector<Record>& records);

/// JSON Lines, sorted. Two such texts merge by being joined.
std::string to_lines(const std::vector<Record>& records);

struct ParsedLines {
  std::vector<Record> records;
  std::vector<std::string> problems;  // one for each line that was skipped, starting with its number
};

ParsedLines parse_lines(std::string_view text);

}  // namespace tw
