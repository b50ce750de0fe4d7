#include "schedule/hole_values.h"

#include "support/phrases.h"

namespace tw {

std::string to_string(const HoleValues& values) {
  std::string text;
  for (const auto& [name, value] : values) text.append(text.empty() ? "" : " ").append(name).append("=").append(value);
  return text;
}

HoleValues parse_hole_values(std::string_view text) {
  HoleValues values;
  for (const std::string& word : split_words(text)) {
    const size_t equals = word.find('=');
    values[word.substr(0, equals)] = equals == std::string::npos ? "" : word.substr(equals + 1);
  }
  return values;
}

}  // namespace tw
