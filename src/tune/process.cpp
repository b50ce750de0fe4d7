#include "tune/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

#include "support/phrases.h"
#include "support/stopwatch.h"

namespace tw {
namespace {

constexpr int kCannotRun = 127;
constexpr off_t kQuotedBytes = 400;
/// A transport such as `srun` takes this long to pass a signal on.
constexpr double kSecondsToLeave = 0.2;

[[noreturn]] void fail_to_start() {
  fail(Code::Resources, "cannot start a process: " + std::generic_category().message(errno), {},
       "raise the limit on processes (ulimit -u) or on open files (ulimit -n)");
}

/// The child's own descriptors are about to take the numbers of the standard streams, which may be free here.
int above_standard_streams(int descriptor) {
  const int moved = descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (descriptor >= 0) close(descriptor);
  return moved;
}

/// It leaves the child unreaped, so that its number still names its group.
siginfo_t wait_for_end(pid_t child, double seconds) {
  const Stopwatch waited;
  siginfo_t end{};
  while (waitid(P_PID, static_cast<id_t>(child), &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid == 0 &&
         waited.seconds() < seconds) {
    usleep(500);
  }
  return end;
}

/// No handler of the application's may run in the child, which at first shares its memory.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  SignalsBlocked(SignalsBlocked&&) = delete;
  SignalsBlocked& operator=(SignalsBlocked&&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace

void Process::Descriptor::reset(int number) {
  if (number_ >= 0) close(number_);
  number_ = number;
}

Process::Process(const std::vector<std::string>& arguments) {
  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  connect();
  const pid_t parent = getpid();
  const SignalsBlocked blocked;
  // Unlike `posix_spawn` it can ask for a signal at the parent's death, and unlike `fork` it runs no library's
  // handlers, of which OpenBLAS's would hang a call in another thread.
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    become_child(parent);
    execvp(words[0], words.data());
    _exit(kCannotRun);
  }
  if (child < 0) fail_to_start();
  child_ = child;
  theirs_.reset(-1);
}

Process::~Process() {
  ours_.reset(-1);
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (kill(-child_, signal) != 0) kill(child_, signal);
    wait_for_end(child_, signal == SIGTERM ? kSecondsToLeave : 5 * kSecondsToLeave);
  }
  // One that is stuck in a driver is left to it.
  waitpid(child_, nullptr, WNOHANG);
}

Message Process::ask(std::string_view verb, const std::vector<std::string_view>& parts, const Patience& patience) {
  return exchange([&] {
    try {
      channel_.send(verb, parts, patience);
    } catch (const Error& error) {
      // It may have said why it left.
      if (error.code() != Code::Crash) throw;
    }
    return channel_.receive(patience);
  });
}

Message Process::await(std::string_view verb, const Patience& patience) {
  return exchange([&] {
    channel_.skip_to(verb, patience);
    return channel_.receive(patience);
  });
}

void Process::connect() {
  std::array<int, 2> ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  ours_.reset(above_standard_streams(ends[0]));
  theirs_.reset(above_standard_streams(ends[1]));
  errors_.reset(above_standard_streams(memfd_create("tilewright-errors", MFD_CLOEXEC)));
  if (ours_.get() < 0 || theirs_.get() < 0 || errors_.get() < 0) fail_to_start();
  channel_ = Channel(ours_.get(), ours_.get());
}

void Process::become_child(pid_t parent) const {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  dup2(theirs_.get(), STDIN_FILENO);
  dup2(theirs_.get(), STDOUT_FILENO);
  dup2(errors_.get(), STDERR_FILENO);
  // Another child's channel must close when this process dies.
  closefrom(STDERR_FILENO + 1);
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  for (int number = 1; number < SIGRTMIN; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

Message Process::exchange(const std::function<Message()>& action) {
  Message answer;
  try {
    answer = action();
  } catch (const Error& error) {
    if (error.code() != Code::Crash) throw;
    fail(Code::Crash, describe_end());
  }
  if (answer.verb == "error") throw Error(diagnostic_in(answer));
  return answer;
}

std::string Process::describe_end() const {
  const siginfo_t end = wait_for_end(child_, kSecondsToLeave);
  std::string text = "the process closed its output";
  if (end.si_pid != 0) {
    text = end.si_code == CLD_EXITED
               ? fmt::format("the process exited with status {}", end.si_status)
               : fmt::format("the process died of signal {} ({})", end.si_status, strsignal(end.si_status));
  }
  std::string errors(kQuotedBytes, '\0');
  const off_t first = std::max<off_t>(lseek(errors_.get(), 0, SEEK_END) - kQuotedBytes, 0);
  errors.resize(static_cast<size_t>(std::max<ssize_t>(pread(errors_.get(), errors.data(), errors.size(), first), 0)));
  errors.erase(errors.find_last_not_of(" \r\n") + 1);
  errors.erase(0, errors.rfind('\n') + 1);
  return errors.empty() ? text : text + ": " + printable(errors);
}

}  // namespace tw
