#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

namespace tilewright {

/// A refusal or a failure, and the only exception that Tilewright throws. `what()` is the whole diagnostic, with the
/// quoted line of source.
class Error : public std::runtime_error {
 public:
  /// The kind of failure, such as "syntax", "type", "shape", "bounds" or "index". docs/errors.md lists them.
  [[nodiscard]] const std::string& code() const { return parts_->code; }
  /// What went wrong, without the place or the hint.
  [[nodiscard]] const std::string& message() const { return parts_->message; }
  /// The place in the source, counted from 1, or 0 where there is none.
  [[nodiscard]] int line() const { return parts_->line; }
  [[nodiscard]] int column() const { return parts_->column; }
  /// What to do about it. May be empty.
  [[nodiscard]] const std::string& hint() const { return parts_->hint; }
  /// A value for `Options::tile` that does fit, where the given one was refused. Otherwise empty.
  [[nodiscard]] const std::string& tile() const { return parts_->tile; }

 private:
  friend struct Internals;

  struct Parts {
    std::string code;
    std::string message;
    int line = 0;
    int column = 0;
    std::string hint;
    std::string tile;
  };

  Error(const std::string& text, Parts parts)
      : std::runtime_error(text), parts_(std::make_shared<const Parts>(std::move(parts))) {}

  std::shared_ptr<const Parts> parts_;  // shared, so that copying an exception cannot throw
};

}  // namespace tilewright
