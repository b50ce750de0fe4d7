#include "worker/channel.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "support/phrases.h"
#include "support/stopwatch.h"

namespace tw {
namespace {

constexpr size_t kLongestLine = 1 << 20;
constexpr size_t kChunkBytes = 1 << 16;
constexpr int kPollMilliseconds = 20;

[[noreturn]] void fail_closed() { fail(Code::Crash, "it closed the connection"); }

[[noreturn]] void fail_garbled(std::string_view what) {
  fail(Code::Io, fmt::format("a message does not follow the worker protocol: {}", what), {},
       "see that nothing else writes to the worker's standard output, and that its transport has no terminal");
}

template <typename Number>
Number parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) fail_garbled("something stands in place of a number");
  return value;
}

template <typename Number>
std::vector<Number> parse_numbers(std::string_view text) {
  const std::vector<std::string> words = split_words(text);
  std::vector<Number> numbers(words.size());
  std::ranges::transform(words, numbers.begin(), parse_number<Number>);
  return numbers;
}

Code parse_code(std::string_view name) {
  auto code = Code::Syntax;
  while (code != Code::Internal && name_of(code) != name) code = static_cast<Code>(static_cast<int>(code) + 1);
  return code;
}

void wait_until_ready(int descriptor, int16_t events, const Patience& patience) {
  const Stopwatch waited;
  while (true) {
    if (patience.gives_up && patience.gives_up()) fail(Code::Timeout, "there was no more time to wait for it");
    pollfd request{.fd = descriptor, .events = events};
    if (poll(&request, 1, patience.gives_up || patience.seconds < INT32_MAX ? kPollMilliseconds : -1) > 0) return;
    if (waited.seconds() > patience.seconds)
      fail(Code::Timeout, fmt::format("it gave no answer in {}", duration(patience.seconds)));
  }
}

void write_bytes(int descriptor, std::string_view bytes, const Patience& patience) {
  while (!bytes.empty()) {
    wait_until_ready(descriptor, POLLOUT, patience);
    // A closed socket must not raise SIGPIPE in the application that tunes.
    ssize_t count = send(descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno == ENOTSOCK) count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail_closed();
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  }
}

}  // namespace

const std::string& Message::text(size_t part) const {
  if (part >= parts.size()) fail_garbled("it has too few parts");
  return parts[part];
}

int64_t Message::integer(size_t part) const { return parse_number<int64_t>(text(part)); }
double Message::real(size_t part) const { return parse_number<double>(text(part)); }
std::vector<int64_t> Message::integers(size_t part) const { return parse_numbers<int64_t>(text(part)); }
std::vector<double> Message::reals(size_t part) const { return parse_numbers<double>(text(part)); }

Message error_message(const Diagnostic& diagnostic) {
  return {"error", {std::string(name_of(diagnostic.code)), diagnostic.message, diagnostic.hint}};
}

Diagnostic diagnostic_in(const Message& error) {
  return {.code = parse_code(error.text(0)), .message = error.text(1), .hint = error.text(2)};
}

void Channel::send(std::string_view verb, const std::vector<std::string_view>& parts, const Patience& patience) const {
  std::string pending(verb);
  for (const std::string_view part : parts) pending += fmt::format(" {}", part.size());
  pending += '\n';
  for (const std::string_view part : parts) {
    if (part.size() < kChunkBytes) {
      pending += part;
      continue;
    }
    write_bytes(output_, pending, patience);
    write_bytes(output_, part, patience);
    pending.clear();
  }
  write_bytes(output_, pending, patience);
}

void Channel::send(const Message& message, const Patience& patience) const {
  send(message.verb, {message.parts.begin(), message.parts.end()}, patience);
}

Message Channel::receive(const Patience& patience) {
  while (unread_.find('\n') == std::string::npos) {
    if (unread_.size() > kLongestLine) fail_garbled("its first line has no end");
    read_more(unread_, kChunkBytes, patience);
  }
  const size_t end = unread_.find('\n');
  const size_t space = std::min(unread_.find(' '), end);
  Message message{.verb = unread_.substr(0, space)};
  size_t taken = end + 1;
  // A length is not trusted: memory grows only as bytes arrive.
  for (const size_t length : parse_numbers<size_t>(std::string_view(unread_).substr(space, end - space))) {
    std::string& part = message.parts.emplace_back(unread_, taken, length);
    taken += part.size();
    while (part.size() < length) read_more(part, std::min(length - part.size(), 4 * kChunkBytes), patience);
  }
  unread_.erase(0, taken);
  return message;
}

void Channel::skip_to(std::string_view verb, const Patience& patience) {
  const std::string start = fmt::format("\n{} ", verb);
  unread_.insert(0, "\n");
  const Stopwatch waited;
  while (unread_.find(start) == std::string::npos) {
    if (unread_.size() > kLongestLine || waited.seconds() > patience.seconds) fail_garbled("there is no greeting");
    read_more(unread_, kChunkBytes, patience);
  }
  unread_.erase(0, unread_.find(start) + 1);
}

void Channel::read_more(std::string& into, size_t most, const Patience& patience) const {
  wait_until_ready(input_, POLLIN, patience);
  const size_t before = into.size();
  into.resize(before + most);
  const ssize_t count = read(input_, into.data() + before, most);
  const bool is_closed = count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
  into.resize(before + static_cast<size_t>(std::max<ssize_t>(count, 0)));
  if (is_closed) fail_closed();
}

Channel take_standard_streams() {
  const int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  return {STDIN_FILENO, output};
}

}  // namespace tw
