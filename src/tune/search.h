#pragma once

#include <functional>

#include "tune/budget.h"
#include "tune/tune.h"

namespace tw {

/// All of `tune`, on a thread with a large stack. It calls `publish` there after each round of trials.
TuneReport search(const TuneRequest& request, Budget& budget, const std::function<void(const Progress&)>& publish);

}  // namespace tw
