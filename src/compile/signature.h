#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/kernel.h"

namespace tw {

/// A Signature in the one form that all its equivalents share.
struct ResolvedSignature {
  TypeArguments types;
  std::vector<std::optional<ArgumentLayout>> layouts;  // one for each parameter
  SizeValues sizes;
  std::vector<GpuArgument> passing;  // one for each parameter and result
};

/// Checks the arguments' count and types, and finds the type parameters. Fails with `type` or `name`.
ResolvedSignature resolve(const KernelSignature& kernel, const Signature& signature);

/// Fails with `type` unless the kernel takes `count` tensors and scalars.
void require_argument_count(const KernelSignature& kernel, size_t count);

/// Text that is equal only for equal signatures.
std::string key_of(const ResolvedSignature& signature);

}  // namespace tw
