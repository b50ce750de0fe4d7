#include "tune/compilation.h"

#include <fmt/format.h>

#include "compile/any_target.h"
#include "compile/signature.h"
#include "compile/tuned.h"
#include "support/fork.h"
#include "target/devices.h"

namespace tw {
namespace {

/// A simulated GPU's passes stop short of the device's compiler, which takes a hundred times as long.
CompileOptions without_assembler(CompileOptions options) {
  if (options.target.kind == TargetKind::Cuda) options.target.simulated = true;
  return options;
}

/// The parts of a description, in the order in which they are written. An absent text is empty, and any other has a
/// mark before it.
class Parts {
 public:
  explicit Parts(const Message& message) : message_(message) {}

  const std::string& text() { return message_.text(next_++); }
  int64_t integer() { return message_.integer(next_++); }
  std::vector<int64_t> integers() { return message_.integers(next_++); }
  std::optional<std::string> optional() {
    const std::string& marked = text();
    return marked.empty() ? std::nullopt : std::optional(marked.substr(1));
  }

 private:
  const Message& message_;
  size_t next_ = 0;
};

Compilation read_compilation(Parts parts) {
  const SourceFile source{parts.text(), parts.text()};
  const std::optional<std::string> kernel = parts.optional();
  const std::string& spelling = parts.text();
  CompileOptions options{target_from_json(parts.text(), spelling), static_cast<int>(parts.integer())};
  options.target.simulated = parts.integer() != 0;
  options.precision = static_cast<Precision>(parts.integer());
  options.tile = parts.optional();
  if (const std::optional<std::string> schedule = parts.optional()) options.schedule = {"<schedule>", *schedule};
  Signature signature;
  for (int64_t count = parts.integer(); count > 0; --count) {
    Argument& argument = signature.arguments.emplace_back(Argument{parse_scalar_type(parts.text())});
    if (parts.integer() != 0) argument.layout = ArgumentLayout{parts.integers(), parts.integers()};
  }
  for (int64_t count = parts.integer(); count > 0; --count) {
    ScalarType& type = signature.types[parts.text()];
    type = parse_scalar_type(parts.text()).value();
  }
  for (int64_t count = parts.integer(); count > 0; --count) {
    int64_t& size = signature.sizes[parts.text()];
    size = parts.integer();
  }
  for (const int64_t alignment : parts.integers())
    signature.passing.push_back({static_cast<int>(std::abs(alignment)), alignment < 0});
  return {source, kernel, signature, std::move(options)};
}

}  // namespace

Message describe_compilation(const SourceFile& source, const std::optional<std::string>& kernel,
                             const Signature& signature, const CompileOptions& options) {
  Message message{"problem"};
  const auto add = [&](const auto&... parts) { (message.parts.push_back(fmt::format("{}", parts)), ...); };
  const auto marked = [](const std::optional<std::string>& text) { return text ? "+" + *text : ""; };
  add(source.name, source.text, marked(kernel), options.target.spelling, to_json(options.target), options.threads,
      options.target.simulated ? 1 : 0, static_cast<int>(options.precision), marked(options.tile),
      options.schedule ? marked(options.schedule->text) : "", signature.arguments.size());
  for (const auto& [type, layout] : signature.arguments) {
    add(type ? name_of(*type) : "", layout ? 1 : 0);
    if (layout)
      add(fmt::format("{}", fmt::join(layout->shape, " ")), fmt::format("{}", fmt::join(layout->strides, " ")));
  }
  add(signature.types.size());
  for (const auto& [name, type] : signature.types) add(name, name_of(type));
  add(signature.sizes.size());
  for (const auto& [name, size] : signature.sizes) add(name, size);
  std::string& alignments = message.parts.emplace_back();
  for (const auto& [alignment, by_value] : signature.passing)
    alignments += fmt::format("{} ", by_value ? -alignment : alignment);
  return message;
}

Compilation::Compilation(const SourceFile& source, const std::optional<std::string>& kernel, const Signature& signature,
                         CompileOptions given)
    : options(std::move(given)) {
  const Kernel plain(source, {.kernel = kernel, .target = "interp"});
  program = *plain.program(signature);
  program.precision = options.precision;
  passing = resolve(plain.declaration(), signature).passing;
}

Compilation::Compilation(const Message& description) : Compilation(read_compilation(Parts(description))) {}

std::vector<Hole> Compilation::holes() const {
  const ForkDelay delay;
  if (options.schedule) return read_template(program, options).holes();
  std::vector<Hole> asked;
  CompileOptions asking = without_assembler(options);
  asking.holes.asked = &asked;
  emit_for_target(program, passing, asking, Stage::Schedule);
  return asked;
}

std::string Compilation::steps_of(const HoleValues& values) const {
  // The recipes' own choice is the one that they settle on once the assembler has counted registers.
  CompileOptions filled = values.empty() ? options : without_assembler(options);
  filled.holes.values = values;
  try {
    return emit_for_target(program, passing, filled, Stage::Schedule);
  } catch (const Error& error) {
    // A recipe that has been overruled may well write a step that is refused.
    if (error.code() != Code::Internal || options.schedule || values.empty()) throw;
    fail(Code::Schedule, error.diagnostic().message);
  }
}

std::string Compilation::automatic_steps() const {
  const CompileOptions plain{.target = options.target, .threads = options.threads, .precision = options.precision};
  return emit_for_target(program, passing, plain, Stage::Schedule);
}

std::string Compilation::compile(std::string steps) const {
  return compile_for_target(program, passing, with_steps(options, std::move(steps)));
}

}  // namespace tw
