#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "runtime/view.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kSearchSteps = 1 << 18;

/// `stride * x`, for any x from 0 to `last`.
struct Term {
  int64_t stride = 0;
  int64_t last = 0;
};

void add_terms(const View& view, std::vector<Term>& terms) {
  for (size_t dimension = 0; dimension < view.shape.size(); ++dimension) {
    const int64_t extent = view.shape[dimension];
    if (extent > 1) terms.push_back({std::abs(view.byte_strides[dimension]), extent - 1});
  }
}

void sort_largest_first(std::vector<Term>& terms) {
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return a.stride > b.stride; });
}

/// Decides whether a sum of terms can fall in a range. It tries the largest stride's few useful values first, so that
/// slices of one array take a handful of steps.
class SumSearch {
 public:
  explicit SumSearch(std::vector<Term> terms) {
    sort_largest_first(terms);
    for (const Term& term : terms) {
      if (term.stride == 0) break;
      if (levels_.empty() || levels_.back().term.stride != term.stride) levels_.push_back({{term.stride, 0}});
      levels_.back().term.last += term.last;
    }
    levels_.emplace_back();
    for (size_t depth = levels_.size() - 1; depth-- > 0;) {
      Level& level = levels_[depth];
      level.highest = level.term.stride * level.term.last + levels_[depth + 1].highest;
    }
  }

  Overlap reaches(int64_t low, int64_t high, size_t depth = 0) {
    const Level& level = levels_[depth];
    if (high < 0 || low > level.highest) return Overlap::No;
    if (low <= 0) return Overlap::Yes;
    if (falls_in_a_gap(low, high, depth)) return Overlap::No;
    const auto [stride, last] = level.term;
    const int64_t first = std::max<int64_t>(ceil_div(low - levels_[depth + 1].highest, stride), 0);
    for (int64_t x = first; x <= std::min(last, high / stride); ++x) {
      if (++steps_ > kSearchSteps) return Overlap::Undecided;
      const Overlap answer = reaches(low - x * stride, high - x * stride, depth + 1);
      if (answer != Overlap::No) return answer;
    }
    return Overlap::No;
  }

 private:
  struct Level {
    Term term;
    int64_t highest = 0;  // of the sum of this term and the later ones
  };

  /// The larger strides sum to multiples of their common divisor, and the smaller ones may be unable to bridge these.
  [[nodiscard]] bool falls_in_a_gap(int64_t low, int64_t high, size_t depth) const {
    int64_t divisor = 0;
    for (; depth + 1 < levels_.size(); ++depth) {
      divisor = std::gcd(divisor, levels_[depth].term.stride);
      if (round_up(low - levels_[depth + 1].highest, divisor) > high) return true;
    }
    return false;
  }

  std::vector<Level> levels_;
  int64_t steps_ = 0;
};

/// The addresses of a view's lowest and highest bytes.
struct Reach {
  int64_t lowest = 0;
  int64_t highest = 0;
};

Reach reach_of(const View& view) {
  const auto start = reinterpret_cast<intptr_t>(view.data);
  Reach reach{start, start + view.element_bytes - 1};
  for (size_t dimension = 0; dimension < view.shape.size(); ++dimension) {
    const int64_t span = (view.shape[dimension] - 1) * view.byte_strides[dimension];
    (span < 0 ? reach.lowest : reach.highest) += span;
  }
  return reach;
}

/// Whether each stride clears all that the smaller ones reach, as in any slice or transpose of a dense array.
bool strides_nest(const View& view) {
  for (size_t outer = 0; outer < view.shape.size(); ++outer) {
    if (view.shape[outer] == 1) continue;
    const int64_t stride = std::abs(view.byte_strides[outer]);
    int64_t inner_bytes = view.element_bytes;
    for (size_t inner = 0; inner < view.shape.size(); ++inner) {
      const int64_t inner_stride = std::abs(view.byte_strides[inner]);
      if (inner != outer && inner_stride <= stride) inner_bytes += inner_stride * (view.shape[inner] - 1);
    }
    if (stride < inner_bytes) return false;
  }
  return true;
}

}  // namespace

Overlap self_overlap(const View& view) {
  if (is_empty(view) || strides_nest(view)) return Overlap::No;
  std::vector<Term> terms;
  add_terms(view, terms);
  sort_largest_first(terms);
  // Two elements collide when their indices' differences, times the strides, sum to less than an element's size.
  // The first difference that is not 0 can be taken as positive; the later ones range from -last to last.
  for (size_t leader = terms.size(); leader-- > 0;) {
    std::vector<Term> differences = {{terms[leader].stride, terms[leader].last - 1}};
    int64_t centre = -terms[leader].stride;
    for (size_t later = leader + 1; later < terms.size(); ++later) {
      differences.push_back({terms[later].stride, 2 * terms[later].last});
      centre += terms[later].stride * terms[later].last;
    }
    const int64_t slack = view.element_bytes - 1;
    const Overlap answer = SumSearch(std::move(differences)).reaches(centre - slack, centre + slack);
    if (answer != Overlap::No) return answer;
  }
  return Overlap::No;
}

Overlap overlap(const View& a, const View& b) {
  if (is_empty(a) || is_empty(b)) return Overlap::No;
  const Reach reach_a = reach_of(a);
  const Reach reach_b = reach_of(b);
  if (reach_a.highest < reach_b.lowest || reach_b.highest < reach_a.lowest) return Overlap::No;
  // Counting up from the lowest byte of `a` and down from the highest of `b` makes every term positive.
  std::vector<Term> terms;
  add_terms(a, terms);
  add_terms(b, terms);
  const int64_t distance = reach_b.highest - reach_a.lowest;
  return SumSearch(std::move(terms)).reaches(distance - (a.element_bytes - 1) - (b.element_bytes - 1), distance);
}

}  // namespace tw
