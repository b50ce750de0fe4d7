#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// "1 trial", "2 trials".
std::string counted(std::integral auto count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}
std::string three_digits(double value);
/// "1.25 ms".
std::string duration(double seconds);

/// With a space for each control character, which a terminal would obey.
std::string printable(std::string text);

/// What stands between spaces.
std::vector<std::string> split_words(std::string_view text);

}  // namespace tw
