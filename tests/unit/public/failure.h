#pragma once

#include <gmock/gmock.h>
#include <tilewright/error.h>

#include <string>

/// Matches a function that throws an Error of this code, with `words` in its text.
inline auto fails_with(const std::string& code, const std::string& words) {
  return testing::Throws<tilewright::Error>(
      testing::AllOf(testing::Property(&tilewright::Error::code, code),
                     testing::Property(&tilewright::Error::what, testing::HasSubstr(words))));
}
