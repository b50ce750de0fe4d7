#include "tune/compiler_process.h"

#include <unistd.h>

#include "tune/compilation.h"

namespace tw {
namespace {

constexpr const char* kGreeting = "tilewright-compiler";
constexpr double kLongestStartSeconds = 60;

Message answer(const Compilation& problem, const Message& request) {
  try {
    if (request.verb == "automatic") return {"done", {problem.automatic_steps()}};
    if (request.verb == "steps") return {"done", {problem.steps_of(parse_hole_values(request.text(0)))}};
    return {"done", {problem.compile(request.text(0))}};
  } catch (const Error& error) {
    return error_message(error.diagnostic());
  } catch (const std::bad_alloc&) {
    return error_message({.code = Code::Resources, .message = "the compiler ran out of memory"});
  }
}

}  // namespace

void CompilerProcess::start() {
  if (process_) return;
  std::vector<std::string> arguments = command_;
  arguments.emplace_back("internal-compiler");
  process_ = std::make_unique<Process>(arguments);
  knows_problem_ = false;
}

std::string CompilerProcess::steps_of(const HoleValues& values, const Patience& patience) {
  return ask("steps", to_string(values), patience);
}

std::string CompilerProcess::automatic_steps(const Patience& patience) { return ask("automatic", "", patience); }

std::string CompilerProcess::compile(const std::string& steps, const Patience& patience) {
  return ask("compile", steps, patience);
}

std::string CompilerProcess::ask(std::string_view verb, std::string_view text, const Patience& patience) {
  try {
    if (!knows_problem_) {
      const Patience for_start{kLongestStartSeconds, patience.gives_up};
      process_->await(kGreeting, for_start);
      process_->ask(problem_.verb, {problem_.parts.begin(), problem_.parts.end()}, for_start);
      knows_problem_ = true;
    }
    return process_->ask(verb, {text}, patience).text(0);
  } catch (const Error& error) {
    if (error.code() != Code::Crash && error.code() != Code::Timeout) throw;
    process_.reset();
    fail(error.code(), "in the compiler, " + error.diagnostic().message);
  }
}

void serve_as_compiler() {
  Channel channel = take_standard_streams();
  try {
    channel.send({kGreeting, {""}});
    const Compilation problem(channel.receive());
    channel.send({"done"});
    while (true) channel.send(answer(problem, channel.receive()));
  } catch (const Error& error) {
    if (error.code() != Code::Crash) throw;
  }
  _exit(0);
}

}  // namespace tw
