#include "schedule/polyhedral/bands.h"

#include <algorithm>

#include "schedule/polyhedral/row_search.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw::polyhedral {
namespace {

/// False if the row is not legal.
bool note_dependences(const Nest& nest, BandRow& row) {
  for (const Dependence& dependence : nest.dependences) {
    const Direction direction = direction_of(nest, dependence, row.row);
    if (direction.backward && !dependence.commutes) return false;
    bool& carries = dependence.commutes ? row.sums : row.orders;
    carries = carries || direction.is_carried();
    row.sums_back = row.sums_back || direction.backward;
  }
  return true;
}

void count_strides(const Nest& nest, const Statement& statement, size_t dimension, BandRow& row) {
  for (const Access& access : statement.accesses) {
    if (std::ranges::count(nest.locals, access.element->buffer) > 0) continue;
    const int64_t stride = access_stride(access.element, statement.dimensions[dimension].index).value_or(INT64_MAX);
    if (stride != 0) ++(stride == 1 || stride == -1 ? row.unit_strides : row.long_strides);
  }
}

/// The dimension that a row steps along while the rows before it stand still.
std::optional<size_t> take_own_dimension(const Form& form, const std::vector<int64_t>& spans,
                                         std::vector<bool>& taken) {
  for (size_t dimension = spans.size(); dimension-- > 0;) {
    if (form.coefficients[dimension] == 0 || spans[dimension] == 1 || taken[dimension]) continue;
    taken[dimension] = true;
    return dimension;
  }
  return std::nullopt;
}

double volume_of(const std::vector<int64_t>& spans) {
  double volume = 1;
  for (const int64_t span : spans) volume *= static_cast<double>(span);
  return volume;
}

int64_t count_bytes_per_point(const Nest& nest, const std::vector<std::vector<int64_t>>& spans,
                              const std::vector<std::vector<bool>>& is_in_band) {
  std::map<Buffer, int64_t> most;
  for (size_t i = 0; i < nest.parts.size(); ++i) {
    const Statement& statement = *nest.parts[i].statement;
    for (const Access& access : statement.accesses) {
      int64_t bytes = bytes_of(access.element.type());
      bool moves = false;
      for (size_t dimension = 0; dimension < spans[i].size(); ++dimension) {
        if (!uses(access.element, statement.dimensions[dimension].index)) continue;
        moves = moves || is_in_band[i][dimension];
        bytes = saturating_mul(bytes, is_in_band[i][dimension] ? 1 : spans[i][dimension]);
      }
      for (const Axis& axis : statement.op->axes)
        bytes = saturating_mul(bytes, uses(access.element, axis.index) ? axis.largest_extent() : 1);
      if (moves) most[access.element->buffer] = std::max(most[access.element->buffer], bytes);
    }
  }
  int64_t total = 0;
  for (const auto& [buffer, bytes] : most) total = saturating_add(total, bytes);
  return std::max<int64_t>(total, 1);
}

/// The loops as written that are around all the parts.
std::vector<Row> written_rows(const Nest& nest) {
  size_t depth = SIZE_MAX;
  for (const Part& part : nest.parts) depth = std::min(depth, common_depth(*nest.parts[0].statement, *part.statement));
  std::vector<Row> rows(depth);
  for (size_t dimension = 0; dimension < depth; ++dimension) {
    for (const Part& part : nest.parts) rows[dimension][part.statement] = unit_form(*part.statement, dimension);
  }
  return rows;
}

}  // namespace

Band describe_band(const Nest& nest, const std::vector<Row>& rows) {
  std::vector<std::vector<int64_t>> spans;
  std::vector<std::vector<bool>> taken;
  for (const Part& part : nest.parts) {
    spans.push_back(spans_of(part));
    taken.emplace_back(spans.back().size());
  }
  Band band{.main = static_cast<size_t>(std::ranges::max_element(spans, {}, volume_of) - spans.begin())};
  const Part& main = nest.parts[band.main];
  const std::vector<bool> coupled = find_coupled(main);
  for (const Row& row : rows) {
    BandRow described{.row = row, .span = span_of(main, row.at(main.statement))};
    if (!note_dependences(nest, described) || (described.span == 1 && described.is_parallel())) continue;
    for (size_t i = 0; i < nest.parts.size(); ++i) {
      const Statement& statement = *nest.parts[i].statement;
      const std::optional<size_t> own = take_own_dimension(row.at(&statement), spans[i], taken[i]);
      if (!own || volume_of(spans[i]) < volume_of(spans[band.main]) / 2) continue;
      count_strides(nest, statement, *own, described);
      if (i != band.main) continue;
      described.is_time = !uses(statement.op->target, statement.dimensions[*own].index);
      described.is_coupled = coupled[*own];
    }
    band.rows.push_back(std::move(described));
  }
  band.bytes_per_point = count_bytes_per_point(nest, spans, taken);
  band.spans = spans[band.main];
  band.is_in_band = taken[band.main];
  return band;
}

Band find_band(const Nest& nest) {
  Band written = describe_band(nest, written_rows(nest));
  const auto is_long = [](int64_t span) { return span > 1; };
  if (is_free(nest) || std::ssize(written.rows) >= std::ranges::count_if(written.spans, is_long)) return written;
  std::vector<Row> rows = search_rows(nest);
  const auto time = std::ranges::find_if(written.rows, &BandRow::orders);
  if (rows.empty() && time != written.rows.end()) rows = skew_sweeps(nest, time->row);
  Band found = describe_band(nest, rows);
  return found.rows.size() > written.rows.size() && std::ranges::any_of(found.rows, &BandRow::orders) ? found : written;
}

std::vector<Row> rows_of(const Band& band) {
  std::vector<Row> rows(band.rows.size());
  std::ranges::transform(band.rows, rows.begin(), &BandRow::row);
  return rows;
}

std::optional<Row> find_written_row(const Nest& nest) {
  for (const Row& row : written_rows(nest)) {
    const auto is_carried = [&](const Dependence& dependence) {
      return !dependence.commutes && direction_of(nest, dependence, row).is_carried();
    };
    if (std::ranges::any_of(nest.dependences, is_carried)) return row;
  }
  return std::nullopt;
}

}  // namespace tw::polyhedral
