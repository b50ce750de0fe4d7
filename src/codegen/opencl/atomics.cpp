#include "codegen/opencl/atomics.h"

#include <fmt/core.h>

#include "codegen/c_like/arithmetic.h"
#include "codegen/c_like/interface.h"

namespace tw::opencl {
namespace {

using enum ScalarType;

// The loops start from a guess, since a plain read of the element would race with the swaps.

constexpr std::string_view kWholeWord = R"(
static void {name}({space} {type}* array, size_t offset, {term} term) {{
  volatile {space} {bits}* const word = (volatile {space} {bits}*)array + offset;
  for ({bits} seen = 0;;) {{
    const {bits} old = seen;
    seen = {swap}(word, old, {changed});
    if (seen == old) return;
  }}
}}
)";

constexpr std::string_view kHalfWord = R"(
static void {name}({space} {type}* array, size_t offset, {term} term) {{
  volatile {space} u32* const word = (volatile {space} u32*)array + offset / 2;
  const u32 shift = offset % 2 * 16;
  for (u32 seen = 0;;) {{
    const u32 pair = seen;
    const u16 old = (u16)(pair >> shift), changed = {changed};
    seen = {swap}(word, pair, (pair & ~(0xffffu << shift)) | (u32)changed << shift);
    if (seen == pair) return;
  }}
}}
)";

/// Nothing if OpenCL has none. Of 64 bits, only a sum is among the basic ones.
std::string built_in_for(const AtomicUpdate& update) {
  const int bytes = bytes_of(update.type);
  if (!is_integer(update.type) || update.term.type != update.type || bytes < 4) return "";
  if (update.kind == ReduceKind::Sum) return bytes == 4 ? "atomic_add" : "atom_add";
  return bytes == 4 && update.kind != ReduceKind::Prod ? fmt::format("atomic_{}", name_of(update.kind)) : "";
}

}  // namespace

std::string AtomicFunctions::statement_for(const AtomicUpdate& update) {
  if (const std::string function = built_in_for(update); !function.empty())
    return fmt::format("{}(&{}[{}], {});", function, update.array, update.offset.text, update.term.text);
  const std::string name =
      fmt::format("atomic_{}_{}_{}{}", name_of(update.kind), update.is_local ? "local" : "global", name_of(update.type),
                  update.term.type == update.type ? "" : fmt::format("_{}", name_of(update.term.type)));
  if (names_.insert(name).second) text_ += define(name, update);
  return fmt::format("{}({}, {}, {});", name, update.array, update.offset.text, update.term.text);
}

std::string AtomicFunctions::define(const std::string& name, const AtomicUpdate& update) const {
  const ScalarType bits = integer_type(bytes_of(update.type), false);
  ensure(bits != U8, "an update of a byte is atomic");
  const Var old = make_var("old", bits);
  const Var term = make_var("term", update.term.type);
  const c_like::Code changed = c_like::Arithmetic(dialect_).inline_code(
      c_like::updated_bits(update.kind, update.type, old, term),
      {{old, {.text = "old", .type = bits}}, {term, {.text = "term", .type = term.type()}}});
  return fmt::format(fmt::runtime(bits == U16 ? kHalfWord : kWholeWord), fmt::arg("name", name),
                     fmt::arg("space", update.is_local ? "__local" : "__global"),
                     fmt::arg("type", name_of(update.type)), fmt::arg("term", name_of(term.type())),
                     fmt::arg("bits", name_of(bits)), fmt::arg("swap", bits == U64 ? "atom_cmpxchg" : "atomic_cmpxchg"),
                     fmt::arg("changed", changed.text));
}

}  // namespace tw::opencl
