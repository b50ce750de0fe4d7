#include "schedule/polyhedral/turns.h"

#include <algorithm>

namespace tw::polyhedral {

std::string name_after(const Row& row) {
  const auto& [statement, form] =
      *std::ranges::max_element(row, {}, [](const auto& entry) { return entry.second.coefficients.size(); });
  for (size_t dimension = form.coefficients.size(); dimension-- > 0;) {
    if (form.coefficients[dimension] != 0) return statement->dimensions[dimension].index->name;
  }
  return "turn";
}

std::vector<Buffer> take_carried_locals(Nest& turn, const Nest& nest, const std::vector<Row>& rows,
                                        const std::map<Buffer, size_t>& local_depths) {
  std::vector<Buffer> carried;
  for (Dependence dependence : nest.dependences) {
    if (std::ranges::count(turn.locals, dependence.buffer) == 0) continue;
    for (size_t depth = 0; depth < local_depths.at(dependence.buffer); ++depth)
      dependence.pairs = agreeing(dependence.pairs, depth);
    const auto carries = [&](const Row& row) { return direction_of(nest, dependence, row).is_carried(); };
    if (std::ranges::none_of(rows, carries)) continue;
    std::erase(turn.locals, dependence.buffer);
    carried.push_back(dependence.buffer);
  }
  return carried;
}

}  // namespace tw::polyhedral
