#include "compile/build_identity.h"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "support/integer.h"

namespace tw {
namespace {

std::string_view find_build_id(std::string_view notes, int64_t alignment) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes.data(), sizeof note);
    const int64_t start = round_up(int64_t{sizeof note} + note.n_namesz, alignment);
    const auto end = static_cast<size_t>(round_up(start + note.n_descsz, alignment));
    if (end > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU")) {
      return notes.substr(static_cast<size_t>(start), note.n_descsz);
    }
    notes.remove_prefix(end);
  }
  return {};
}

int inspect_object(dl_phdr_info* object, size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t own_code = reinterpret_cast<uintptr_t>(&inspect_object) - object->dlpi_addr;
  const auto holds_own_code = [&](const auto& segment) {
    return segment.p_type == PT_LOAD && own_code - segment.p_vaddr < segment.p_memsz;
  };
  if (std::none_of(segments.begin(), segments.end(), holds_own_code)) return 0;
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
    const std::string_view notes(reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr), segment.p_memsz);
    const std::string_view id = find_build_id(notes, segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) *static_cast<std::string_view*>(result) = id;
  }
  return 1;
}

}  // namespace

std::string build_identity() {
  std::string_view id;
  dl_iterate_phdr(inspect_object, &id);
  return std::string(id);
}

}  // namespace tw
