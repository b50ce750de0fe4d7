#include "lang/scope.h"

#include <fmt/core.h>

namespace tw::lang {

std::string_view describe(const Symbol& symbol) {
  switch (symbol.kind) {
    case Symbol::Kind::Type: return "a type parameter";
    case Symbol::Kind::Size: return "a size";
    case Symbol::Kind::Index: return "an index";
    case Symbol::Kind::Argument: return "a parameter";
    case Symbol::Kind::Undefined: return "a tensor";
    case Symbol::Kind::Tensor: break;
  }
  if (!symbol.buffer) return "a parameter";
  if (symbol.buffer->role == BufferRole::Local) return "a `var`";
  return symbol.buffer->shape.empty() ? "a scalar" : "a tensor";
}

Symbol& Scope::declare(Symbol symbol) {
  const Span name = symbol.name;
  if (const Symbol* earlier = find(name.text)) fail_duplicate(name, describe(*earlier), earlier->name.loc);
  if (const auto function = functions_.find(name.text); function != functions_.end()) {
    fail_duplicate(name, "a `fn`", function->second->name.loc);
  }
  names_.push_back(name.text);
  return symbols_.emplace(name.text, std::move(symbol)).first->second;
}

Symbol* Scope::find(std::string_view name) {
  const auto found = symbols_.find(name);
  return found == symbols_.end() ? nullptr : &found->second;
}

void Scope::close(size_t mark) {
  for (; names_.size() > mark; names_.pop_back()) {
    closed_[names_.back()] = symbols_.extract(names_.back()).mapped().name.loc;
  }
}

std::optional<SourceLoc> Scope::closed_at(std::string_view name) const {
  const auto found = closed_.find(name);
  return found == closed_.end() ? std::nullopt : std::optional(found->second);
}

void fail_duplicate(const Span& name, std::string_view earlier, SourceLoc earlier_loc) {
  fail(Code::Name,
       fmt::format("'{}' is already {}, declared at {}:{}", name.text, earlier, earlier_loc.line, earlier_loc.column),
       name.loc, "rename one of them: no name may hide another");
}

}  // namespace tw::lang
