#include "schedule/gpu/steps.h"

namespace tw {

std::span<const Verb> thread_verbs() { return {}; }

}  // namespace tw
