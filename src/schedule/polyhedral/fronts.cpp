#include "schedule/polyhedral/fronts.h"

#include <algorithm>
#include <numeric>

#include "tile/access.h"

namespace tw::polyhedral {
namespace {

/// The search is exponential in the statements, though dependences soon rule most choices out.
constexpr int kMostQuestions = 400;
constexpr size_t kMostRows = 6;

bool goes_back(const Nest& nest, const Dependence& dependence, const Row& row) {
  return !dependence.commutes && direction_of(nest, dependence, row).backward;
}

bool leaves_no_cycle(const Nest& nest, const Row& row) {
  return count_cyclic(nest.parts.size(), within_turns(nest, row)) == 0;
}

class StraightSearch {
 public:
  explicit StraightSearch(const Nest& nest) : nest_(nest), spans_(nest.parts.size()) {
    std::ranges::transform(nest.parts, spans_.begin(), spans_of);
  }

  std::vector<Row> run() {
    extend(0);
    std::ranges::stable_sort(found_, {}, [this](const Row& row) { return count_scattered(row); });
    return std::move(found_);
  }

 private:
  void extend(size_t position) {
    if (position == nest_.parts.size()) {
      if (leaves_no_cycle(nest_, row_)) found_.push_back(row_);
      return;
    }
    const Statement* statement = nest_.parts[position].statement;
    if (row_.contains(statement)) {
      if (keeps_order(position)) extend(position + 1);
      return;
    }
    for (size_t dimension = 0; dimension < statement->dimensions.size(); ++dimension) {
      if (questions_ > kMostQuestions || found_.size() == kMostRows) break;
      if (spans_[position][dimension] == 1) continue;
      row_[statement] = unit_form(*statement, dimension);
      if (keeps_order(position)) extend(position + 1);
    }
    row_.erase(statement);
  }

  /// Between the part at `position` and those before it.
  bool keeps_order(size_t position) {
    return std::ranges::none_of(nest_.dependences, [&](const Dependence& dependence) {
      if (std::max(dependence.from, dependence.to) != position) return false;
      ++questions_;
      return goes_back(nest_, dependence, row_);
    });
  }

  /// The elements that one front touches through accesses that move in it, but along no line of memory.
  [[nodiscard]] double count_scattered(const Row& row) const {
    double total = 0;
    for (size_t position = 0; position < spans_.size(); ++position) {
      const Statement& statement = *nest_.parts[position].statement;
      for (const Access& access : statement.accesses) {
        double points = 1;
        bool moves = false;
        bool is_contiguous = false;
        for (size_t dimension = 0; dimension < statement.dimensions.size(); ++dimension) {
          if (row.at(&statement).coefficients[dimension] != 0 || spans_[position][dimension] == 1) continue;
          if (!access.writes || !reduces(statement, dimension))
            points *= static_cast<double>(spans_[position][dimension]);
          const int64_t stride = access_stride(access.element, statement.dimensions[dimension].index).value_or(2);
          moves = moves || stride != 0;
          is_contiguous = is_contiguous || stride == 1 || stride == -1;
        }
        if (moves && !is_contiguous) total += points;
      }
    }
    return total;
  }

  const Nest& nest_;
  std::vector<std::vector<int64_t>> spans_;
  Row row_;
  std::vector<Row> found_;
  int questions_ = 0;
};

}  // namespace

std::vector<Row> common_rows(const Nest& nest) {
  const Statement& first = *nest.parts.front().statement;
  size_t depth = first.dimensions.size();
  for (const Part& part : nest.parts) depth = std::min(depth, common_depth(first, *part.statement));
  std::vector<Row> rows(depth);
  for (const Part& part : nest.parts) {
    for (size_t dimension = 0; dimension < depth; ++dimension)
      rows[dimension][part.statement] = unit_form(*part.statement, dimension);
  }
  return rows;
}

std::vector<Row> find_straight_fronts(const Nest& nest) { return StraightSearch(nest).run(); }

std::optional<Row> find_diagonal_front(const Nest& nest, const std::vector<Row>& rows) {
  for (auto end = rows.begin(); end != rows.end();) {
    if (++end - rows.begin() == 1) continue;
    Row row = std::accumulate(rows.begin() + 1, end, rows.front(), sum_of);
    const auto is_broken = [&](const Dependence& dependence) { return goes_back(nest, dependence, row); };
    if (std::ranges::none_of(nest.dependences, is_broken) && leaves_no_cycle(nest, row)) return row;
  }
  return std::nullopt;
}

Row sum_of(const Row& a, const Row& b) {
  Row sum = a;
  for (auto& [statement, form] : sum) {
    const Form& other = b.at(statement);
    for (size_t i = 0; i < form.coefficients.size(); ++i) form.coefficients[i] += other.coefficients[i];
    form.constant += other.constant;
  }
  return sum;
}

}  // namespace tw::polyhedral
