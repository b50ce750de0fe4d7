#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "support/diagnostic.h"

namespace tw {

/// On the wire it is a line with the verb and the length of each part, and then the parts. docs/workers.md lists them.
struct Message {
  std::string verb;
  std::vector<std::string> parts;

  /// These fail with `io` where a part is missing, or is something else.
  [[nodiscard]] const std::string& text(size_t part) const;
  [[nodiscard]] int64_t integer(size_t part) const;
  [[nodiscard]] double real(size_t part) const;
  [[nodiscard]] std::vector<int64_t> integers(size_t part) const;
  [[nodiscard]] std::vector<double> reals(size_t part) const;
};

/// An `error` message, and what one says.
Message error_message(const Diagnostic& diagnostic);
Diagnostic diagnostic_in(const Message& error);

/// How long to wait for the other side. Running out of it is a `timeout`.
struct Patience {
  double seconds = std::numeric_limits<double>::infinity();  // in which no byte moves
  std::function<bool()> gives_up;                            // is asked many times a second
};

/// Carries messages over descriptors that the owner closes. Fails with `crash` once the other side has gone, and with
/// `io` if it sends nonsense.
class Channel {
 public:
  Channel(int input, int output) : input_(input), output_(output) {}

  void send(std::string_view verb, const std::vector<std::string_view>& parts, const Patience& patience = {}) const;
  void send(const Message& message, const Patience& patience = {}) const;
  Message receive(const Patience& patience = {});
  /// Passes over all that comes before a message with this verb, such as the banner of a login shell.
  void skip_to(std::string_view verb, const Patience& patience);

 private:
  void read_more(std::string& into, size_t most, const Patience& patience) const;

  int input_;
  int output_;
  std::string unread_;
};

/// Whatever the process prints afterwards, as a driver may, goes to standard error.
Channel take_standard_streams();

}  // namespace tw
