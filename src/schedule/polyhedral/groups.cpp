#include "schedule/polyhedral/groups.h"

#include <algorithm>
#include <cstdlib>

#include "expr/buffer_bytes.h"
#include "schedule/polyhedral/bands.h"
#include "schedule/polyhedral/tile_sizes.h"
#include "tile/access.h"

namespace tw::polyhedral {
namespace {

constexpr int64_t kFewestTurnsPerThread = 4;

struct Cluster {
  std::vector<size_t> members;
  std::vector<Row> rows;  // each is one dimension of every member, and could be their common loop
  size_t components = 1;
  bool recurs = false;
  bool contracts = false;
};

size_t dimension_of(const Form& form) {
  return static_cast<size_t>(std::ranges::find(form.coefficients, 1) - form.coefficients.begin());
}

/// Whether each thread may accumulate in a copy of its own: the nest only adds to the tensor, which is small.
bool can_sum_apart(const Nest& nest, const Buffer& tensor, const Options& options) {
  std::optional<ReduceKind> kind;
  for (const Part& part : nest.parts) {
    const std::optional<Accumulation>& accumulation = part.statement->accumulation;
    for (const Access& access : part.statement->accesses) {
      if (access.element->buffer != tensor) continue;
      if (!access.writes || !accumulation || kind.value_or(accumulation->kind) != accumulation->kind) return false;
      kind = accumulation->kind;
    }
  }
  return bytes_of(tensor) <= options.cache_bytes && std::ranges::count(nest.locals, tensor) == 0;
}

class PassFusion {
 public:
  PassFusion(const Nest& nest, const Options& options) : nest_(nest), options_(options) {}

  std::vector<Group> run() {
    for (Group& group : fuse_recurrences(nest_)) clusters_.push_back({.members = std::move(group.members)});
    for (Cluster& cluster : clusters_) {
      const auto shares = [&](const Cluster& other) {
        return &other != &cluster && !shared_buffers(cluster, other).empty();
      };
      if (std::ranges::any_of(clusters_, shares)) find_rows(cluster);
    }
    for (size_t later = 1; later < clusters_.size(); ++later) {
      for (size_t earlier = later; earlier-- > 0;) {
        if (const std::optional<size_t> place = merge(earlier, later)) earlier = later = *place;
      }
    }
    std::vector<Group> groups;
    groups.reserve(clusters_.size());
    for (const Cluster& cluster : clusters_) {
      groups.push_back({.members = cluster.members});
      if (cluster.components > 1)
        groups.back().row = std::ranges::max(cluster.rows, {}, [&](const Row& row) { return longest_stride(row); });
    }
    return groups;
  }

 private:
  [[nodiscard]] bool is_local(const Buffer& buffer) const { return std::ranges::count(nest_.locals, buffer) > 0; }

  /// Those that are worth touching only once. Beside a contraction's arithmetic, another pass matters only if it needs
  /// memory of its own.
  [[nodiscard]] std::vector<Buffer> shared_buffers(const Cluster& a, const Cluster& b) const {
    std::vector<Buffer> shared;
    for (const size_t member : a.members) {
      for (const Access& access : nest_.parts[member].statement->accesses) {
        const Buffer& buffer = access.element->buffer;
        const bool is_large = bytes_of(buffer) > options_.cache_bytes;
        const auto touches_it = [&](size_t other) { return touches(*nest_.parts[other].statement, buffer); };
        if ((a.contracts || b.contracts ? is_large && is_local(buffer) : is_large || is_local(buffer)) &&
            std::ranges::count(shared, buffer) == 0 && std::ranges::any_of(b.members, touches_it)) {
          shared.push_back(buffer);
        }
      }
    }
    return shared;
  }

  /// None for a component that has a better use for its outermost loops.
  void find_rows(Cluster& cluster) const {
    const Nest own = subnest(nest_, cluster.members);
    const Part& first = own.parts.front();
    const std::vector<int64_t> spans = spans_of(first);
    cluster.recurs = !is_free(own);
    const TileOp op = as_operation(first, spans);
    cluster.contracts = is_contraction(op) && point_count(op, AxisKind::Reduce) > 1;
    size_t depth = spans.size();
    for (const Part& part : own.parts) {
      depth = std::min(depth, common_depth(*first.statement, *part.statement));
      const auto is_long = [](int64_t span) { return span > 1; };
      if (cluster.recurs && std::ranges::count_if(spans_of(part), is_long) > 2) return;
    }
    const int64_t fewest_turns = kFewestTurnsPerThread * options_.threads;
    if (cluster.contracts && !is_rectangular(first)) return;
    for (size_t dimension = 0; dimension < depth; ++dimension) {
      Row row;
      for (const Part& part : own.parts) row[part.statement] = unit_form(*part.statement, dimension);
      const int64_t turns =
          spans[dimension] /
          (cluster.contracts ? fewest_contracted_turns(op, first.statement->dimensions[dimension].index) : 1);
      if ((turns >= fewest_turns || spans[dimension] == 1) && carries_only_terms(own, row))
        cluster.rows.push_back(std::move(row));
    }
  }

  [[nodiscard]] bool carries_only_terms(const Nest& nest, const Row& row) const {
    return std::ranges::all_of(nest.dependences, [&](const Dependence& dependence) {
      return (dependence.commutes && can_sum_apart(nest, dependence.buffer, options_)) ||
             !direction_of(nest, dependence, row).is_carried();
    });
  }

  /// In elements, of the accesses to one buffer or to all.
  static int64_t longest_stride(const Row& row, const Buffer& buffer = nullptr) {
    int64_t longest = 0;
    for (const auto& [statement, form] : row) {
      for (const Access& access : statement->accesses) {
        if (buffer && access.element->buffer != buffer) continue;
        const Var& index = statement->dimensions[dimension_of(form)].index;
        longest = std::max(longest, std::abs(access_stride(access.element, index).value_or(0)));
      }
    }
    return longest;
  }

  /// Narrow strips down the columns of a tensor would cost more than a second pass.
  [[nodiscard]] bool move_together(const Row& a, const Row& b, const Buffer& buffer, bool recurs) const {
    const int64_t stride = longest_stride(a, buffer);
    return stride != 0 && stride == longest_stride(b, buffer) &&
           (stride > 1 || recurs || buffer->shape.size() == 1 || is_local(buffer));
  }

  [[nodiscard]] bool precedes(const Cluster& a, const Cluster& b) const {
    return std::ranges::any_of(nest_.dependences, [&](const Dependence& dependence) {
      return !dependence.commutes && std::ranges::count(a.members, dependence.from) > 0 &&
             std::ranges::count(b.members, dependence.to) > 0;
    });
  }

  /// Gives the place of the merged cluster. Those in between go before it, or after it if they must.
  std::optional<size_t> merge(size_t earlier, size_t later) {
    const Cluster& a = clusters_[earlier];
    const Cluster& b = clusters_[later];
    const std::vector<Buffer> shared = shared_buffers(a, b);
    if (a.rows.empty() || b.rows.empty() || shared.empty()) return std::nullopt;
    std::vector<Cluster> before(clusters_.begin(), clusters_.begin() + static_cast<ptrdiff_t>(earlier));
    std::vector<Cluster> after;
    for (size_t i = earlier + 1; i < later; ++i) {
      const Cluster& between = clusters_[i];
      const auto comes_first = [&](const Cluster& other) { return precedes(other, between); };
      const bool must_follow = comes_first(a) || std::ranges::any_of(after, comes_first);
      if (must_follow && precedes(between, b)) return std::nullopt;
      (must_follow ? after : before).push_back(between);
    }
    Cluster merged{.members = a.members,
                   .components = a.components + b.components,
                   .recurs = a.recurs || b.recurs,
                   .contracts = a.contracts || b.contracts};
    merged.members.insert(merged.members.end(), b.members.begin(), b.members.end());
    const Nest both = subnest(nest_, merged.members);
    for (const Row& first : a.rows) {
      for (const Row& second : b.rows) {
        Row row = first;
        row.insert(second.begin(), second.end());
        const auto is_aligned = [&](const Buffer& buffer) {
          return move_together(first, second, buffer, merged.recurs);
        };
        const auto is_kept = [&](const auto& entry) {
          return row.at(entry.first).coefficients == entry.second.coefficients;
        };
        const auto has_turns = [&](const Part& part) { return span_of(part, row.at(part.statement)) > 1; };
        if (std::ranges::any_of(shared, is_aligned) && std::ranges::all_of(second, is_kept) &&
            std::ranges::any_of(both.parts, has_turns) && carries_only_terms(both, row))
          merged.rows.push_back(std::move(row));
      }
    }
    if (merged.rows.empty()) return std::nullopt;
    const size_t place = before.size();
    before.push_back(std::move(merged));
    before.insert(before.end(), after.begin(), after.end());
    before.insert(before.end(), clusters_.begin() + static_cast<ptrdiff_t>(later) + 1, clusters_.end());
    clusters_ = std::move(before);
    return place;
  }

  const Nest& nest_;
  const Options& options_;
  std::vector<Cluster> clusters_;
};

/// The innermost loop around all the parts, if it alone carries their dependences.
std::optional<Row> find_recurrence(const Nest& nest) {
  const auto is_elsewhere = [&](const Part& part) { return part.statement->loops != nest.parts[0].statement->loops; };
  if (is_free(nest) || std::ranges::any_of(nest.parts, is_elsewhere)) return std::nullopt;
  std::optional<Row> row = find_written_row(nest);
  return row && row->begin()->second.coefficients.back() == 1 ? row : std::nullopt;
}

}  // namespace

std::vector<Group> fuse_passes(const Nest& nest, const Options& options) { return PassFusion(nest, options).run(); }

std::vector<Group> fuse_recurrences(const Nest& nest) {
  std::vector<Group> groups;
  for (std::vector<size_t>& members : find_components(nest.parts.size(), nest.dependences)) {
    if (!groups.empty() && find_recurrence(subnest(nest, members)) &&
        find_recurrence(subnest(nest, groups.back().members))) {
      std::vector<size_t> both = groups.back().members;
      both.insert(both.end(), members.begin(), members.end());
      if (std::optional<Row> row = find_recurrence(subnest(nest, both))) {
        groups.back() = {.members = std::move(both), .row = std::move(row)};
        continue;
      }
    }
    groups.push_back({.members = std::move(members)});
  }
  return groups;
}

}  // namespace tw::polyhedral
