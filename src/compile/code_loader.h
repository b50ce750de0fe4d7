#pragma once

#include <memory>
#include <string>

#include "compile/open_specialization.h"
#include "compile/signature.h"
#include "compile/specialization.h"
#include "compile/tuned.h"
#include "runtime/thread_pool.h"
#include "support/disk_cache.h"

namespace tw {

/// Gets the code of one kernel from the disk cache or else from the compiler, and loads it on its target. Call it on a
/// large stack.
class CodeLoader {
 public:
  /// The module and the options must outlive it. `threads` is the caller's own request, if there was one.
  CodeLoader(const Module& module, std::string kernel_name, const CompileOptions& options, std::optional<int> threads);

  [[nodiscard]] std::unique_ptr<Specialization> interpret(Program program) const;
  /// `key` tells the program from the kernel's others.
  [[nodiscard]] std::unique_ptr<Specialization> load(const Program& program, const Tuned& tuned,
                                                     const std::vector<GpuArgument>& passing,
                                                     const std::string& key) const;
  /// Gives `code`, which is for a CPU, its one entry for all values of the open sizes.
  void load_open_entry(OpenCode& code, const RecordStore& records, const std::string& key) const;

 private:
  [[nodiscard]] std::string toolchain() const;
  [[nodiscard]] std::string disk_key(const std::string& key, const Tuned& tuned) const;
  [[nodiscard]] std::string find_or_compile(const std::string& disk_key,
                                            const std::function<std::string()>& compile) const;

  const Module& module_;
  std::string kernel_name_;
  const CompileOptions& options_;
  Parallelism parallelism_;
  DiskCache disk_cache_;
};

}  // namespace tw
