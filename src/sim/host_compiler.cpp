#include "sim/host_compiler.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "sim/fibers.h"
#include "support/diagnostic.h"
#include "support/read_file.h"

namespace tw::sim {
namespace {

constexpr size_t kMostFileBytes = size_t{1} << 30U;
constexpr size_t kMostNotes = 12;
/// Keeps a variable that was never set from passing for zero. GCC has it from version 12.
constexpr std::string_view kPoisonFlag = "-ftrivial-auto-var-init=pattern";

std::string environment(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value && *value != '\0' ? value : otherwise;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

std::optional<std::string> find_program(const std::string& name) {
  const auto runs = [](const std::string& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runs(name) ? std::optional(name) : std::nullopt;
  for (const std::string& folder : split(environment("PATH", "/usr/bin:/bin"), ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); runs(path)) return path;
  }
  return std::nullopt;
}

/// Runs a program with its output in the file `log`, and tells whether it succeeded.
bool run_program(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  // A sanitizer that was preloaded into this process would report the compiler's leaks.
  std::vector<char*> variables;
  for (char** variable = environ; variable && *variable; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(Code::Device, fmt::format("cannot start '{}': {}", command[0], std::strerror(error)));

  // A process that ignores SIGCHLD gets no status. The caller then goes by the files that the program made.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

std::string read_output(const std::string& path) { return try_read_file(path, kMostFileBytes).value_or(""); }

std::vector<std::string> object_flags() {
  // -O0 saves a quarter of a small kernel's compile, but checks each use of a local array. -O2 costs half as much
  // again.
  std::vector<std::string> flags = split(
      "-std=c++20 -O1 -fPIC -shared -nostdlib -nostdinc -fvisibility=hidden -fno-exceptions -fno-rtti "
      "-fno-asynchronous-unwind-tables -fno-stack-protector -fno-threadsafe-statics -fno-optimize-sibling-calls "
      "-fsigned-char -fno-strict-aliasing -ffp-contract=off -fno-math-errno -Wno-attributes -pipe "
      "-fsanitize=thread,alignment,bounds,integer-divide-by-zero,signed-integer-overflow -fno-sanitize-recover=all "
      "--param=tsan-instrument-func-entry-exit=0 -lm",
      ' ');
  flags.push_back(fmt::format("-Wframe-larger-than={}", kMostFrameBytes));
  flags.emplace_back(kPoisonFlag);
  // GCC's best register allocator takes seconds over a kernel with a thousand parameters.
  flags.emplace_back("--param=ira-max-conflict-table-size=1");
#if defined(__x86_64__)
  if (__builtin_cpu_supports("fma")) flags.emplace_back("-mfma");
#endif
  return flags;
}

}  // namespace

WorkFolder::WorkFolder() : path_(environment("TMPDIR", "/tmp") + "/tilewright-XXXXXX") {
  if (mkdtemp(path_.data())) return;
  fail(Code::Io, fmt::format("cannot make the folder '{}': {}", path_, std::strerror(errno)), {},
       "set TMPDIR to a folder that the simulator may write to");
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string WorkFolder::write(std::string_view name, std::string_view bytes) const {
  std::string path = path_of(name);
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) fail(Code::Io, fmt::format("cannot write '{}': {}", path, std::strerror(errno)));
  return path;
}

HostCompiler::HostCompiler() : command_(split(environment("CXX", ""), ' ')) {
  if (!command_.empty()) {
    const std::optional<std::string> path = find_program(command_[0]);
    if (!path) {
      fail(Code::Device,
           fmt::format("the simulator needs a C++ compiler, and CXX names '{}', which is not a program", command_[0]),
           {}, "set CXX to g++ or clang++, or unset it");
    }
    command_[0] = *path;
    return;
  }
  // GCC comes first, as Clang leaves out the hooks of local arrays and the alignment checks of copied structures.
  for (const char* name : {"g++", "c++", "clang++"}) {
    if (const std::optional<std::string> path = find_program(name)) {
      command_ = {*path};
      return;
    }
  }
  fail(Code::Device, "the simulator needs a C++ compiler, and found none of g++, c++ and clang++", {},
       "install g++, or set CXX to a compiler");
}

std::string HostCompiler::identity() const {
  struct stat status{};
  stat(command_[0].c_str(), &status);
  std::string text = fmt::format("{} {}", status.st_size, status.st_mtim.tv_sec);
  for (const std::string& word : command_) text.append(" ").append(word);
  for (const std::string& flag : object_flags()) text.append(" ").append(flag);
  return text;
}

std::string HostCompiler::run(const WorkFolder& folder, std::string_view source,
                              const std::vector<std::string>& flags) const {
  std::string output = folder.path_of("output");
  std::vector<std::string> command = command_;
  command.insert(command.end(), {folder.write("source.cpp", source), "-o", output});
  command.insert(command.end(), flags.begin(), flags.end());
  const bool succeeded = run_program(std::move(command), folder.path_of("log"));
  const std::string log = read_output(folder.path_of("log"));
  if (log.find("[-Wframe-larger-than") != std::string::npos) {
    fail(Code::Crash,
         fmt::format("a thread needs more than the {} bytes of local memory that it may have", kMostFrameBytes));
  }
  if (succeeded && access(output.c_str(), R_OK) == 0) return output;
  if (std::vector<std::string> fewer = flags;
      log.find(kPoisonFlag) != std::string::npos && std::erase(fewer, kPoisonFlag) > 0) {
    return run(folder, source, fewer);
  }
  // A compiler that finds fault with the source names it.
  const bool blames_source = log.find(fmt::format("{}:", kSourceName)) != std::string::npos;
  Diagnostic diagnostic{
      .code = blames_source ? Code::Crash : Code::Device,
      .message = fmt::format("the simulator cannot compile the source with '{}'", command_[0]),
      .hint = blames_source ? "" : "set CXX to a g++ or clang++ that works and knows C++20, or unset it"};
  const std::vector<std::string> lines = split(log, '\n');
  for (const std::string& line : lines) {
    if (line.find("error") != std::string::npos) diagnostic.notes.push_back(line);
  }
  if (diagnostic.notes.empty()) diagnostic.notes = lines;
  if (diagnostic.notes.size() > kMostNotes) diagnostic.notes.resize(kMostNotes);
  throw Error(std::move(diagnostic));
}

std::string HostCompiler::preprocess(std::string_view source, const std::vector<std::string>& macros) const {
  std::vector<std::string> flags = {"-E", "-std=c++20", "-undef", "-nostdinc"};
  for (const std::string& macro : macros) flags.emplace_back("-D" + macro);
  const WorkFolder folder;
  return read_output(run(folder, fmt::format("#line 1 \"{}\"\n{}\n", kSourceName, source), flags));
}

std::string HostCompiler::compile(std::string_view source) const {
  const WorkFolder folder;
  return read_output(run(folder, source, object_flags()));
}

std::vector<std::vector<int>> HostCompiler::find_lines(std::string_view source,
                                                       const std::vector<uint32_t>& offsets) const {
  std::vector<std::vector<int>> lines;
  if (const std::optional<std::string> addr2line = find_program("addr2line")) {
    const WorkFolder folder;
    std::vector<std::string> flags = object_flags();
    flags.insert(flags.end(), {"-gdwarf-4", "-g1"});
    std::vector<std::string> command = {*addr2line, "--addresses", "--inlines", "--basenames", "--exe"};
    command.reserve(command.size() + 1 + offsets.size());
    command.push_back(run(folder, source, flags));
    for (const uint32_t offset : offsets) command.push_back(fmt::format("{:#x}", offset));
    run_program(std::move(command), folder.path_of("lines"));
    const std::string prefix = fmt::format("{}:", kSourceName);
    for (const std::string& text : split(read_output(folder.path_of("lines")), '\n')) {
      if (text.starts_with("0x")) lines.emplace_back();
      const int line = text.starts_with(prefix) ? std::atoi(text.c_str() + prefix.size()) : 0;
      if (line > 0 && !lines.empty()) lines.back().push_back(line);
    }
  }
  lines.resize(offsets.size());
  return lines;
}

}  // namespace tw::sim
