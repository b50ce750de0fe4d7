#pragma once

namespace tw {

/// Makes one visitor of several lambdas, so that a new kind of node breaks every `std::visit` that lacks it.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace tw
