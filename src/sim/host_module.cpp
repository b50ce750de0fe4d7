#include "sim/host_module.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "support/diagnostic.h"
#include "support/disk_cache.h"
#include "support/fork.h"

namespace tw::sim {
namespace {

#if defined(__x86_64__)
constexpr std::string_view kJump = "jmp *tw_table+{0}(%rip)";
#else
constexpr std::string_view kJump = "adrp x16, tw_table+{0}; ldr x16, [x16, :lo12:tw_table+{0}]; br x16";
#endif

constexpr size_t kMostQuotedCharacters = 160;

std::string_view line_of(std::string_view source, int line) {
  for (; line > 1 && !source.empty(); --line) source.remove_prefix(std::min(source.find('\n'), source.size() - 1) + 1);
  source = source.substr(0, source.find('\n'));
  return source.substr(std::min(source.find_first_not_of(' '), source.size()), kMostQuotedCharacters);
}

/// Our own symbols are hidden, so each import is a jump through a table that is filled after loading. Written in
/// assembly, the jumps cost no compile time and are not themselves checked.
std::string linkage(const std::vector<Import>& imports) {
  std::string text = "asm(\".pushsection .text; .p2align 2\\n\"\n";
  const auto define = [&](std::string_view name, std::string_view body) {
    text += fmt::format("\".globl {0}; .hidden {0}; {0}: {1}\\n\"\n", name, body);
  };
  for (size_t i = 0; i < imports.size(); ++i) define(imports[i].name, fmt::format(kJump, i * sizeof(void*)));
  for (const char* name : {"__tsan_init", "__tsan_func_entry", "__tsan_func_exit"}) define(name, "ret");
  return text + fmt::format(R"(".popsection; .pushsection .bss; .p2align 3; .globl tw_imports\n"
"tw_imports: tw_table: .zero {}; .popsection");
)",
                            imports.size() * sizeof(void*));
}

}  // namespace

HostModule::HostModule(HostCompiler compiler, const std::string& source, const std::vector<Import>& imports,
                       const std::string& cache_folder)
    : compiler_(std::move(compiler)), source_(linkage(imports) + source) {
  const DiskCache cache(cache_folder, compiler_.identity() + "\n");
  std::optional<std::string> object = cache.load(source_);
  if (!object) {
    object = compiler_.compile(source_);
    cache.store(source_, *object);
  }
  // A copy of its own, because another process may replace the cache's entry.
  const WorkFolder folder;
  const ForkDelay loading;
  handle_ = dlopen(folder.write("module.so", *object).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle_) {
    fail(Code::Device, fmt::format("the simulator cannot load the code that it compiled: {}", dlerror()), {},
         "TMPDIR must name a folder whose files may be executed");
  }
  auto* table = static_cast<void**>(find("tw_imports"));
  for (size_t i = 0; i < imports.size(); ++i) table[i] = imports[i].address;
  Dl_info info{};
  dladdr(static_cast<void*>(table), &info);
  begin_ = reinterpret_cast<uintptr_t>(info.dli_fbase);
  end_ = reinterpret_cast<uintptr_t>(table);
}

HostModule::~HostModule() {
  const ForkDelay unloading;
  dlclose(handle_);
}

void* HostModule::find(const std::string& symbol) const {
  const ForkDelay searching;
  void* address = dlsym(handle_, symbol.c_str());
  ensure(address != nullptr, "a simulated module lacks a symbol that its source defines");
  return address;
}

std::vector<std::string> HostModule::quote(std::string_view source, const std::vector<Witness>& witnesses) const {
  std::vector<uint32_t> places(witnesses.size());
  std::ranges::transform(witnesses, places.begin(), &Witness::place);
  const std::vector<std::vector<int>> lines = find_lines(places);
  std::vector<std::string> notes;
  for (size_t i = 0; i < witnesses.size(); ++i) {
    for (size_t level = 0; level < lines[i].size(); ++level) {
      notes.push_back(fmt::format("{} line {}: {}",
                                  level == 0 ? fmt::format("{} is at", witnesses[i].role) : "  called from",
                                  lines[i][level], line_of(source, lines[i][level])));
    }
  }
  return notes;
}

std::vector<std::vector<int>> HostModule::find_lines(const std::vector<uint32_t>& places) const {
  try {
    return compiler_.find_lines(source_, places);
  } catch (const Error&) {
    return std::vector<std::vector<int>>(places.size());
  }
}

}  // namespace tw::sim
