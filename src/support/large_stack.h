#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace tw {

/// Runs `action` on a thread whose stack holds the deepest recursion that the language's limits allow, waits for it and
/// rethrows what it threw. On such a thread it is a plain call. Running out of memory becomes a `resources` error.
void run_on_large_stack(const std::function<void()>& action);

/// The same, but an interruption ends the wait at once, and the action goes on until it next looks for one. So it must
/// own all that it uses.
void run_detachably_on_large_stack(const std::function<void()>& action);

/// `run_on_large_stack` for an action with a result.
template <typename Action>
auto on_large_stack(const Action& action) {
  std::optional<std::invoke_result_t<Action>> result;
  run_on_large_stack([&] { result.emplace(action()); });
  return std::move(result).value();  // NOLINT(bugprone-unchecked-optional-access): it was set, or the call threw
}

/// Runs `release` on a large stack, or not at all where no thread can be started: a leak is better than a crash.
void release_on_large_stack(const std::function<void()>& release) noexcept;

/// Shares a value whose destructor recurses deeply, so that any thread may drop the last reference.
template <typename Value>
std::shared_ptr<const Value> share_deep(std::unique_ptr<Value> value) {
  return {value.release(), [](const Value* last) { release_on_large_stack([last] { delete last; }); }};
}

}  // namespace tw
