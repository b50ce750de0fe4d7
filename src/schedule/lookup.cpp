#include "schedule/lookup.h"

#include <fmt/format.h>

#include <algorithm>

namespace tw {
namespace {

constexpr size_t kMostListedNames = 20;

template <typename Node>
bool search(TileBlock& block, const std::string& name, Place& place) {
  for (size_t position = 0; position < block.statements.size(); ++position) {
    TileStatement& statement = block.statements[position];
    if (const auto* node = std::get_if<Node>(&statement.node); node != nullptr && node->name == name) {
      place.block = &block;
      place.position = position;
      return true;
    }
    auto* loop = std::get_if<TileLoop>(&statement.node);
    if (loop != nullptr) place.loops.push_back(loop);
    for (TileBlock* inner : blocks_of(statement)) {
      if (!search<Node>(*inner, name, place)) continue;
      if (const auto* branch = std::get_if<TileBranch>(&statement.node))
        place.guards.push_back(inner == &branch->then_body ? branch->condition : negation(branch->condition));
      return true;
    }
    if (loop != nullptr) place.loops.pop_back();
  }
  return false;
}

template <typename Node>
void for_each_name(const TileProgram& program, const std::function<void(const std::string&)>& action) {
  for (const TileStatement& root : program.body.statements) {
    for_each_statement(root, [&](const TileStatement& statement) {
      if (const auto* node = std::get_if<Node>(&statement.node)) action(node->name);
    });
  }
}

template <typename Node>
Place find(TileProgram& program, const std::string& name, std::string_view kind) {
  Place place;
  if (search<Node>(program.body, name, place)) return place;
  std::vector<std::string> names;
  for_each_name<Node>(program, [&](const std::string& other) { names.push_back(other); });
  refuse(fmt::format("no {} is named '{}'", kind, name), list_choices(names));
}

}  // namespace

void Place::insert(size_t offset, TileOp added) const {
  block->statements.insert(block->statements.begin() + static_cast<ptrdiff_t>(position + offset), {std::move(added)});
}

Place Place::inside(size_t inner_position) const {
  Place inner{.block = &loop().body, .position = inner_position, .loops = loops, .guards = guards};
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

bool is_statement_name(const TileProgram& program, const std::string& name) {
  bool found = false;
  const auto compare = [&](const std::string& other) { found = found || other == name; };
  for_each_name<TileOp>(program, compare);
  for_each_name<TileLoop>(program, compare);
  return found;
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
