#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cli/options.h"
#include "compile/kernel.h"
#include "support/npy.h"

namespace tw {

/// These read the kernel's file and the schedule's.
SourceFile read_kernel_source(const CommandOptions& options);
KernelOptions read_kernel_options(const CommandOptions& options);
std::unique_ptr<Kernel> open_kernel(const CommandOptions& options);

/// The position of `name` in `names`. Fails with `name`, saying that the kernel has no such `kind`.
size_t position_of(const std::string& name, const std::vector<std::string>& names, std::string_view kind,
                   const Kernel& kernel);

/// The arguments that a command line gives to a kernel. Only their headers are read until `load`.
class Inputs {
 public:
  Inputs(const Kernel& kernel, const CommandOptions& options);

  [[nodiscard]] const Signature& signature() const { return signature_; }
  /// The parameters that were not given.
  [[nodiscard]] const std::vector<std::string>& random_names() const { return random_names_; }
  /// The same error, with a word on the random inputs if they may be its cause.
  [[nodiscard]] Error explain(const Error& error) const;
  /// Fills every parameter of the program that `signature` selects, dense and row-major. Call it once.
  void load(const Program& program, std::span<std::byte* const> data);

 private:
  /// Nothing, a file, or a scalar's value as it was written.
  using Source = std::variant<std::monostate, NpyReader, std::string>;

  std::vector<Source> sources_;
  std::vector<std::string> random_names_;
  Signature signature_;
};

}  // namespace tw
