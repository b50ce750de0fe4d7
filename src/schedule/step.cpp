#include "schedule/step.h"

#include <fmt/core.h>

namespace tw {
namespace {

constexpr size_t kLongestScheduleBytes = size_t{1} << 20U;

/// The chained calls of tilewright/schedule.h put quotes round what is not one word, so that it ends here.
void refuse_quoted_words(const Schedule& schedule) {
  for (const Step& step : schedule) {
    for (const Word& word : step.words) {
      if (!word.text.starts_with('"')) continue;
      fail(Code::Schedule, "this is not one plain word", word.loc,
           "write a name without quotes; it cannot be empty, or hold a space, a control character or `#`");
    }
  }
}

/// A schedule without this line is of version 1.
void take_version(Schedule& schedule) {
  if (schedule.empty() || schedule.front().words.front().text != "version") return;
  const std::vector<Word>& words = schedule.front().words;
  const std::string& number = words.back().text;
  if (words.size() != 2 || number.starts_with('0') || number.find_first_not_of("0123456789") != std::string::npos)
    fail(Code::Schedule, "expected one whole number of at least 1", words.back().loc, "write `version 1`");
  if (number != "1") {
    fail(Code::Schedule, fmt::format("the schedule's version is {}, and this Tilewright reads up to 1", number),
         words.back().loc, "upgrade Tilewright");
  }
  schedule.erase(schedule.begin());
}

}  // namespace

Schedule parse_schedule(std::string_view text) {
  if (text.size() > kLongestScheduleBytes) {
    fail(Code::Limit, fmt::format("the schedule has {} bytes; the limit is {}", text.size(), kLongestScheduleBytes));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Schedule schedule(1);
  SourceLoc loc{.line = 1};
  bool in_word = false;
  bool in_comment = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char byte = text[i];
    const auto code = static_cast<unsigned char>(byte);
    const bool starts_character = (code & 0xC0U) != 0x80U;
    if (starts_character) ++loc.column;
    if (byte == '\n' || (byte == '\r' && !text.substr(i).starts_with("\r\n"))) {
      loc = {.line = loc.line + 1};
      in_comment = false;
      schedule.emplace_back();
    }
    in_comment = in_comment || byte == '#';
    const bool separates = in_comment || code <= ' ';
    std::vector<Word>& words = schedule.back().words;
    if (!separates && !in_word) words.push_back({.loc = loc});
    in_word = !separates;
    if (!in_word) continue;
    words.back().text += byte;
    if (starts_character) ++words.back().loc.length;
  }
  std::erase_if(schedule, [](const Step& step) { return step.words.empty(); });
  refuse_quoted_words(schedule);
  take_version(schedule);
  return schedule;
}

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const Step& step : schedule) {
    for (const Word& word : step.words) text += word.text + (&word == &step.words.back() ? '\n' : ' ');
  }
  return text;
}

}  // namespace tw
