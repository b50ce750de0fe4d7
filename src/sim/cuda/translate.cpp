#include "sim/cuda/translate.h"

#include <fmt/core.h>

#include <algorithm>

#include <set>
#include <utility>

#include "sim/cuda/inline_ptx.h"
#include "sim/cuda/prelude.h"
#include "sim/host_module.h"
#include "sim/source_tokens.h"

namespace tw::sim {
namespace {

/// Copies tokens to the host source, rewriting what plain C++ lacks. Every token stays on its line.
class Translator {
 public:
  Translator(std::string_view source, const GpuDescription& gpu, Translation& translation)
      : tokens_(tokenize(source)), gpu_(gpu), translation_(translation), text_(translation.host_source) {}

  void run() {
    while (at_ < tokens_.size()) {
      const SourceToken& token = tokens_[at_];
      if (token == "asm" || token == "__asm__" || token == "__asm") {
        translate_asm();
      } else if (token == "__global__") {
        translate_kernel();
      } else if (token == "extern" && tokens_[at_ + 1] == "__shared__") {
        translate_shared();
      } else if (token == "__shared__") {
        refuse_source(token.line, "only 'extern __shared__' memory is simulated");
      } else if (is_address_in_array()) {
        translate_address_in_array();
      } else {
        if (declares_array()) arrays_.insert(token.text);
        depth_ += token == "{" ? 1 : token == "}" ? -1 : 0;
        replace(at_ + 1, token.text);
      }
    }
    text_ += "\n#line 1 \"entries\"\n" + entries_;
  }

 private:
  [[nodiscard]] SourceTokens between(size_t begin, size_t end) const {
    return SourceTokens(tokens_).subspan(begin, end - begin);
  }

  size_t find_next(std::string_view text, size_t from) const {
    const auto found = std::find(tokens_.begin() + static_cast<ptrdiff_t>(from), tokens_.end(), text);
    if (found == tokens_.end()) refuse_source(tokens_[at_].line, fmt::format("expected '{}'", text));
    return found - tokens_.begin();
  }

  /// Writes `text` in place of the tokens up to `end`.
  void replace(size_t end, std::string_view text) {
    const SourceToken& first = tokens_[at_];
    if (first.line != line_) {
      const bool is_near = first.line > line_ && first.line - line_ < 8;
      text_ += is_near ? std::string(first.line - line_, '\n') : fmt::format("\n#line {}\n", first.line);
      line_ = first.line;
    } else if (!first.before.empty()) {
      text_ += ' ';
    }
    text_ += text;
    at_ = end;
  }

  /// At the name in `float name[8]`.
  [[nodiscard]] bool declares_array() const {
    return at_ > 0 && at_ + 3 < tokens_.size() && tokens_[at_ - 1].is_word() && tokens_[at_ + 1] == "[" &&
           tokens_[at_ + 3] == "]";
  }

  /// At the ampersand in `f(&name[i])`.
  [[nodiscard]] bool is_address_in_array() const {
    return tokens_[at_] == "&" && at_ > 0 && (tokens_[at_ - 1] == "(" || tokens_[at_ - 1] == ",") &&
           arrays_.contains(tokens_[at_ + 1].text) && tokens_[at_ + 2] == "[";
  }

  /// The host's compiler lets `&name[8]` pass, but a kernel takes that address only to use the registers there.
  void translate_address_in_array() {
    const size_t close = find_closing(tokens_, at_ + 2);
    replace(close + 1,
            fmt::format("&{0}[tw_subscript(&{0}, {1})]", tokens_[at_ + 1].text, spell(between(at_ + 3, close))));
  }

  void translate_asm() {
    const size_t open = find_next("(", at_);
    const size_t close = find_closing(tokens_, open);
    replace(close + 1, translate_inline_ptx(between(open + 1, close), tokens_[at_].line, gpu_, translation_));
  }

  /// `extern __shared__ __align__(16) float name[];`
  void translate_shared() {
    const size_t bracket = find_next("[", at_);
    const size_t end = find_next(";", bracket);
    std::string type;
    for (size_t at = at_ + 2; at + 1 < bracket; ++at) {
      if (tokens_[at] == "__align__" || tokens_[at] == "alignas") {
        at = find_closing(tokens_, at + 1);
      } else {
        type.append(tokens_[at].text).append(" ");
      }
    }
    const std::string_view name = tokens_[bracket - 1].text;
    const std::string address = fmt::format("(({}(*){})tw_special({}))", type, spell(between(bracket + 2, end)),
                                            static_cast<int>(Special::SharedMemory));
    // The address differs from block to block, so at file scope it cannot be a variable.
    replace(end, depth_ == 0 ? fmt::format("\n#define {} {}\n#line {}\n", name, address, tokens_[at_].line)
                             : fmt::format("const auto {} = {}", name, address));
  }

  /// The arguments of the attribute at `at`, which it steps over.
  std::vector<std::string> read_attribute(size_t& at) const {
    const size_t close = find_closing(tokens_, at + 1);
    std::vector<std::string> arguments;
    for (const SourceTokens argument : split_at(between(at + 2, close), ",")) {
      arguments.emplace_back(fmt::format("({})", spell(argument)));
    }
    at = close;
    return arguments;
  }

  void translate_kernel() {
    std::vector<std::string> bounds;
    std::vector<std::string> cluster;
    size_t name = at_ + 1;
    for (; name + 1 < tokens_.size(); ++name) {
      if (tokens_[name] == "__launch_bounds__") {
        bounds = read_attribute(name);
      } else if (tokens_[name] == "__cluster_dims__") {
        if (gpu_.capability < 90) refuse_source(tokens_[name].line, "clusters need sm_90");
        cluster = read_attribute(name);
      } else if (tokens_[name + 1] == "(") {
        break;
      }
    }
    const size_t close = find_closing(tokens_, name + 1);
    bounds.resize(2, "0");
    cluster.resize(3, cluster.empty() ? "0" : "1");
    std::string facts = fmt::format("{}, {}, {} * {} * {}", bounds[0], bounds[1], cluster[0], cluster[1], cluster[2]);
    const std::string declarations = translate_parameters(tokens_[name].text, between(name + 2, close), facts);
    replace(close + 1, fmt::format("__attribute__((noinline)) void {}({})", tokens_[name].text, declarations));
  }

  /// Also writes the kernel's entry, which takes its parameters as the driver does, and its table of facts.
  std::string translate_parameters(std::string_view kernel, SourceTokens list, const std::string& facts) {
    std::string declarations;
    std::string arguments;
    std::string layout;
    size_t count = 0;
    for (const SourceTokens parameter : split_at(spell(list) == "void" ? SourceTokens() : list, ",")) {
      if (parameter.size() < 2) refuse_source(tokens_[at_].line, "a kernel's parameter needs a type and a name");
      const std::string type = spell(parameter.first(parameter.size() - 1));
      const bool in_place = std::find(parameter.begin(), parameter.end(), "__grid_constant__") != parameter.end();
      const std::string_view comma = count == 0 ? "" : ", ";
      declarations += fmt::format("{}{}{} {}", comma, type, in_place ? "&" : "", parameter.back().text);
      arguments += fmt::format("{}*({}*)tw_parameters[{}]", comma, type, count++);
      layout += fmt::format(", sizeof({0}), alignof({0})", type);
    }
    entries_ += fmt::format(
        "TW_EXPORT __attribute__((no_sanitize(\"thread\", \"alignment\"))) void tw_run_{0}(void* const* tw_parameters) "
        "{{ {0}({1}); }}\nTW_EXPORT const long long tw_facts_{0}[] = {{{2}, {3}{4}}};\n",
        kernel, arguments, facts, count, layout);
    translation_.kernels.emplace_back(kernel);
    return declarations;
  }

  std::vector<SourceToken> tokens_;
  const GpuDescription& gpu_;
  Translation& translation_;
  std::string& text_;
  std::string entries_;
  std::set<std::string_view> arrays_;

  size_t at_ = 0;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

Translation translate(std::string_view source, const GpuDescription& gpu) {
  Translation translation;
  translation.host_source = prelude_declarations() + "#line 1 \"intrinsics\"\n";
  const std::string intrinsics = intrinsics_used_by(source);
  Translator(intrinsics, gpu, translation).run();
  translation.host_source += fmt::format("#line 1 \"{}\"\n", kSourceName);
  Translator(source, gpu, translation).run();
  return translation;
}

KernelInfo find_kernel(const HostModule& module, const std::string& name) {
  const auto* facts = static_cast<const int64_t*>(module.find("tw_facts_" + name));
  KernelInfo info{.run = reinterpret_cast<void (*)(void* const*)>(module.find("tw_run_" + name)),
                  .parameters = std::vector<ParameterInfo>(facts[3]),
                  .most_threads = facts[0],
                  .least_blocks = facts[1],
                  .cluster = facts[2]};
  for (size_t i = 0; i < info.parameters.size(); ++i) info.parameters[i] = {facts[4 + 2 * i], facts[5 + 2 * i]};
  return info;
}

}  // namespace tw::sim
