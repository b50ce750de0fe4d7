#include "tile/gpu_tile.h"

#include <fmt/core.h>

#include <charconv>
#include <set>

namespace tw {
namespace {

constexpr int64_t kLargestTileNumber = 65536;

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

/// Nothing unless all of the text is numbers with an `x` between them.
std::vector<int64_t> parse_extents(std::string_view text) {
  std::vector<int64_t> extents;
  for (const std::string_view part : split_at(text, 'x')) {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(part.begin(), part.end(), value);
    if (error != std::errc() || end != part.end() || value < 1 || value > kLargestTileNumber) return {};
    extents.push_back(value);
  }
  return extents;
}

[[noreturn]] void refuse_tile(std::string message) {
  fail(Code::Schedule, std::move(message), {},
       "write any of `block=128x128x32,warp=64x64x32,instruction=16x8x8,stages=3`, or `threads=16x16`");
}

void read_entry(std::string_view key, std::string_view value, TileRequest& request) {
  const std::vector<int64_t> extents = parse_extents(value);
  const auto expect = [&](size_t fewest, size_t most, std::string_view form) {
    if (extents.size() >= fewest && extents.size() <= most) return;
    refuse_tile(fmt::format("the tile's `{}` must be {}, with numbers from 1 to {}, not '{}'", key, form,
                            kLargestTileNumber, value));
  };
  if (key == "threads") {
    expect(1, 3, "X, XxY or XxYxZ");
    request.threads = extents;
  } else if (key == "stages") {
    expect(1, 1, "one number");
    request.stages = static_cast<int>(extents[0]);
  } else if (key == "block" || key == "warp" || key == "instruction") {
    expect(3, 3, "MxNxK");
    if (key == "block") request.block = parse_matrix_shape(value);
    if (key == "warp") request.warp = parse_matrix_shape(value);
    if (key == "instruction") request.instruction = parse_matrix_shape(value);
  } else {
    refuse_tile(fmt::format("a tile has no '{}'", key));
  }
}

}  // namespace

TileRequest parse_tile_request(std::string_view text) {
  TileRequest request;
  std::set<std::string_view> keys;
  for (const std::string_view entry : split_at(text, ',')) {
    const size_t mark = entry.find('=');
    if (mark == std::string_view::npos) refuse_tile(fmt::format("expected NAME=VALUE in the tile, not '{}'", entry));
    const std::string_view key = trimmed(entry.substr(0, mark));
    read_entry(key, trimmed(entry.substr(mark + 1)), request);
    if (!keys.insert(key).second) refuse_tile(fmt::format("the tile gives `{}` twice", key));
  }
  if (!request.threads.empty() && request.shapes_contractions()) {
    refuse_tile("a tile gives either `threads`, or the block and the warps from which the threads follow");
  }
  return request;
}

std::optional<MatrixShape> parse_matrix_shape(std::string_view text) {
  const std::vector<int64_t> extents = parse_extents(text);
  if (extents.size() != 3) return std::nullopt;
  return MatrixShape{.m = extents[0], .n = extents[1], .k = extents[2]};
}

std::string to_string(const MatrixShape& shape) { return fmt::format("{}x{}x{}", shape.m, shape.n, shape.k); }

std::string to_string(const GpuTile& tile) {
  return fmt::format("block={},warp={},instruction={},stages={}", to_string(tile.block), to_string(tile.warp),
                     to_string(tile.instruction), tile.stages);
}

}  // namespace tw
