#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compile/call_plan.h"
#include "support/lru_cache.h"
#include "tilewright/kernel.h"

namespace tw {

/// Calls a kernel on tensors in the host's memory. With `out`, the results go there and none is returned. `plans` is
/// the kernel's own, and is touched only under `lock_process_state`.
std::vector<tilewright::Array> call_on_host(const Kernel& kernel, LruCache<CallPlan>& plans,
                                            std::span<const tilewright::Argument> arguments,
                                            const std::vector<tilewright::View>* out, const SizeValues& sizes);

}  // namespace tw
