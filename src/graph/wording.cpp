#include "graph/wording.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/memory.h"
#include "support/phrases.h"

namespace tw::graph {
namespace {

size_t characters_in(const std::string& text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; }));
}

}  // namespace

std::string describe_size(int64_t bytes) { return bytes < 1024 ? fmt::format("{} B", bytes) : describe_bytes(bytes); }

std::string describe_transfers(const tilewright::Transfers& transfers) {
  const auto describe = [](int64_t count, std::string_view noun, int64_t bytes) {
    return counted(count, noun) + (count == 0 ? "" : fmt::format(" ({})", describe_size(bytes)));
  };
  return fmt::format("{} and {}", describe(transfers.uploads, "upload", transfers.uploaded_bytes),
                     describe(transfers.downloads, "download", transfers.downloaded_bytes));
}

std::string tabulate(const std::vector<std::vector<std::string>>& rows, size_t first_figure) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], characters_in(row[column]));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - characters_in(row[column]), ' ');
      line += (column < first_figure ? row[column] + padding : padding + row[column]) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace tw::graph
