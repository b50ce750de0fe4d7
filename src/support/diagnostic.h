#pragma once

#include <cstdint>
#include <exception>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// The kinds of failure that users see; docs/errors.md gives the cure for each.
enum class Code : uint8_t {
  Syntax,
  Name,
  Type,
  Shape,
  Bounds,
  Index,
  Schedule,
  Resources,
  Unsupported,
  Device,
  Timeout,
  Crash,
  Mismatch,
  Io,
  Limit,
  Internal,
};

std::string_view name_of(Code code);

/// A stretch of one line. Lines and columns start at 1 and columns count code points; line 0 means no place.
struct SourceLoc {
  int line = 0;
  int column = 0;
  int length = 0;
};

struct SourceFile {
  std::string name;
  std::string text;
};

/// A failure as a value: the place, the numbers and a way out.
struct Diagnostic {
  Code code = Code::Internal;
  std::string message;
  SourceLoc loc;
  std::string hint;
  std::vector<std::string> notes;
  std::string tile;         // a `--tile` value that does fit
  std::string file;         // this and `quoted_line` are set by `attach_source`
  std::string quoted_line;  // the text of line `loc.line`
};

/// Records the file and the line that `diagnostic.loc` refers to, unless it already has a file.
void attach_source(Diagnostic& diagnostic, const SourceFile& source);

/// The diagnostic as a person reads it, with the quoted line and a caret, and no final newline.
std::string render(const Diagnostic& diagnostic);

/// Carries a diagnostic out to the command or to Python. It is the only exception that the project throws.
class Error : public std::exception {
 public:
  explicit Error(Diagnostic diagnostic) : diagnostic_(std::move(diagnostic)), text_(render(diagnostic_)) {}
  [[nodiscard]] const Diagnostic& diagnostic() const { return diagnostic_; }
  [[nodiscard]] Code code() const { return diagnostic_.code; }
  [[nodiscard]] const char* what() const noexcept override { return text_.c_str(); }

 private:
  Diagnostic diagnostic_;
  std::string text_;
};

[[noreturn]] void fail(Code code, std::string message, SourceLoc loc = {}, std::string hint = {});

/// Reports a bug of ours as an `internal` error. No input should reach one.
[[noreturn]] void fail_internal(std::string_view what, std::source_location where = std::source_location::current());

inline void ensure(bool holds, std::string_view what, std::source_location where = std::source_location::current()) {
  if (!holds) fail_internal(what, where);
}

/// Runs `action`, quoting `source` in any error that leaves it.
template <typename Action>
decltype(auto) with_source(const SourceFile& source, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostic();
    attach_source(diagnostic, source);
    throw Error(std::move(diagnostic));
  }
}

}  // namespace tw
