#include "schedule/lookup.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace tw {
namespace {

constexpr size_t kMostListedNames = 20;

/// Steps come in runs on neighbouring statements, so in a block longer than this a search spreads out from where the
/// last one at that depth ended. No two statements have one name, so that changes only its time.
constexpr size_t kLongestPlainBlock = 64;
thread_local std::array<size_t, 8> last_positions{};

/// The way to a statement, innermost first: a position in a block at each level.
using Path = std::vector<std::pair<const TileBlock*, size_t>>;

template <typename Matches>
bool search(const TileBlock& block, const Matches& matches, Path& path, size_t depth = 0) {
  const auto is_at = [&](size_t position) {
    const TileStatement& statement = block.statements[position];
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    const auto* branch = std::get_if<TileBranch>(&statement.node);
    const auto is_in = [&](const TileBlock& inner) { return search(inner, matches, path, depth + 1); };
    const bool is_found = matches(statement) || (loop != nullptr && is_in(loop->body)) ||
                          (branch != nullptr && (is_in(branch->then_body) || is_in(branch->else_body)));
    if (is_found) path.emplace_back(&block, position);
    return is_found;
  };
  const size_t count = block.statements.size();
  size_t* last = count > kLongestPlainBlock ? &last_positions.at(depth % last_positions.size()) : nullptr;
  const size_t start = last != nullptr ? std::min(*last, count) : 0;
  for (size_t distance = 0; distance < std::max(start, count - start); ++distance) {
    if ((start + distance < count && is_at(start + distance)) || (distance < start && is_at(start - distance - 1))) {
      if (last != nullptr) *last = path.back().second;
      return true;
    }
  }
  return false;
}

/// Empty if no statement of these kinds has the name.
template <typename... Nodes>
Path path_to(const TileProgram& program, const std::string& name) {
  const auto is_it = [&](const auto* node) { return node != nullptr && node->name == name; };
  Path path;
  search(
      program.body, [&](const TileStatement& statement) { return (is_it(std::get_if<Nodes>(&statement.node)) || ...); },
      path);
  return path;
}

Place follow(TileProgram& program, const Path& path) {
  Place place{.block = &program.body, .position = path.back().second, .root = path.back().second};
  for (auto next = path.rbegin() + 1; next != path.rend(); ++next) {
    if (auto* branch = std::get_if<TileBranch>(&place.statement().node)) {
      const bool holds = next->first == &branch->then_body;
      place.guards.insert(place.guards.begin(), holds ? branch->condition : negation(branch->condition));
      place.block = holds ? &branch->then_body : &branch->else_body;
    } else {
      place.loops.push_back(&place.loop());
      place.block = &place.loop().body;
    }
    place.position = next->second;
  }
  return place;
}

template <typename Node>
Place find(TileProgram& program, const std::string& name, std::string_view kind) {
  if (const Path path = path_to<Node>(program, name); !path.empty()) return follow(program, path);
  std::vector<std::string> names;
  for (const TileStatement& root : program.body.statements) {
    for_each_statement(root, [&](const TileStatement& statement) {
      if (const auto* node = std::get_if<Node>(&statement.node)) names.push_back(node->name);
    });
  }
  refuse(fmt::format("no {} is named '{}'", kind, name), list_choices(names));
}

}  // namespace

void Place::insert(size_t offset, TileOp added) const {
  block->statements.insert(block->statements.begin() + static_cast<ptrdiff_t>(position + offset), {std::move(added)});
}

Place Place::inside(size_t inner_position) const {
  Place inner{.block = &loop().body, .position = inner_position, .root = root, .loops = loops, .guards = guards};
  inner.loops.push_back(&loop());
  return inner;
}

Place find_op(TileProgram& program, const std::string& name) { return find<TileOp>(program, name, "operation"); }
Place find_loop(TileProgram& program, const std::string& name) { return find<TileLoop>(program, name, "loop"); }

size_t find_axis(const TileOp& op, const std::string& name) {
  const auto found = std::ranges::find(op.axes, name, &Axis::name);
  if (found != op.axes.end()) return static_cast<size_t>(found - op.axes.begin());
  std::vector<std::string> names;
  names.reserve(op.axes.size());
  for (const Axis& axis : op.axes) names.push_back(axis.name);
  refuse(fmt::format("'{}' has no axis '{}'", op.name, name), list_choices(names));
}

bool is_op_name(const TileProgram& program, const std::string& name) { return !path_to<TileOp>(program, name).empty(); }

bool is_loop_name(const TileProgram& program, const std::string& name) {
  return !path_to<TileLoop>(program, name).empty();
}

bool is_statement_name(const TileProgram& program, const std::string& name) {
  return !path_to<TileOp, TileLoop>(program, name).empty();
}

std::string list_choices(std::vector<std::string> names) {
  if (names.empty()) return "there is none; `emit --stage loops` shows the program";
  if (names.size() > kMostListedNames) {
    names.resize(kMostListedNames);
    names.emplace_back("...");
  }
  return fmt::format("choose from {}", fmt::join(names, ", "));
}

void refuse(std::string message, std::string hint) { fail(Code::Schedule, std::move(message), {}, std::move(hint)); }

}  // namespace tw
