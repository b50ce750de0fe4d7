#include "records/lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/diagnostic.h"

namespace tw {
namespace {

using Json = nlohmann::ordered_json;

template <typename Field>
bool has_type_of(const Json& value, const Field& /*field*/) {
  if (std::is_same_v<Field, std::string>) return value.is_string();
  return std::is_same_v<Field, double> ? value.is_number() : value.is_number_integer();
}

Record parse_line(std::string_view line) {
  const auto flat = [](int depth, Json::parse_event_t, const Json&) {
    if (depth > 2) fail(Code::Io, "it is nested too deeply");
    return true;
  };
  const Json object = Json::parse(line, flat, false);
  if (!object.is_object()) fail(Code::Io, "it is not a JSON object");
  const auto version = object.find("version");
  if (version == object.end() || !version->is_number_unsigned() || *version == 0)
    fail(Code::Io, "its 'version' is missing, or is no whole number from 1 up");
  if (*version != kRecordsVersion) {
    fail(Code::Io,
         fmt::format("its version is {}, and this Tilewright reads up to {}", version->dump(), kRecordsVersion));
  }
  Record record;
  for_each_field(record, [&](const char* name, auto& field) {
    const auto value = object.find(name);
    if (value == object.end() || !has_type_of(*value, field))
      fail(Code::Io, fmt::format("'{}' is missing, or has the wrong type", name));
    value->get_to(field);
  });
  if (!record.has_possible_figures()) fail(Code::Io, "its times are impossible");
  return record;
}

}  // namespace

void keep_latest(std::vector<Record>& records) {
  std::ranges::sort(records, [](const Record& a, const Record& b) {
    return a.identity() != b.identity() ? a.identity() < b.identity() : a.supersedes(b);
  });
  records.erase(std::ranges::unique(records, {}, &Record::identity).begin(), records.end());
}

std::string to_lines(const std::vector<Record>& records) {
  std::vector<std::string> lines;
  for (const Record& record : records) {
    Json object;
    object["version"] = kRecordsVersion;
    for_each_field(record, [&](const char* name, const auto& field) { object[name] = field; });
    lines.push_back(object.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
  }
  std::ranges::sort(lines);
  std::string text;
  for (const std::string& line : lines) text += line;
  return text;
}

ParsedLines parse_lines(std::string_view text) {
  ParsedLines parsed;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    try {
      parsed.records.push_back(parse_line(line));
    } catch (const Error& error) {
      parsed.problems.push_back(fmt::format("{}: {}", number, error.diagnostic().message));
    }
  }
  return parsed;
}

}  // namespace tw
