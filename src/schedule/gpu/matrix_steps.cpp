#include "schedule/gpu/steps.h"

namespace tw {

std::span<const Verb> matrix_verbs() { return {}; }

}  // namespace tw
