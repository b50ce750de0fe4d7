#include "export/library.h"

#include <fmt/core.h>

#include <algorithm>

#include "export/c_names.h"
#include "export/elf_file.h"
#include "export/header.h"
#include "export/link.h"
#include "export/runtime_objects.h"
#include "export/table_writer.h"
#include "runtime/relocation.h"
#include "target/process_limits.h"

namespace tw {
namespace {

using Section = LibraryImage::Section;

/// Puts the offset of the function's table in a spare register, and jumps to the runtime's `tilewright_enter`.
LibraryImage::Symbol add_entry(LibraryImage& image, const std::string& name, int64_t table, int64_t enter) {
  if (table > UINT32_MAX) fail(Code::Limit, "a library holds at most 4 GiB of code", {}, "export fewer kernels");
  const auto offset = static_cast<uint32_t>(table);
  const int64_t start = image.append(Section::Code, "", 16);
  const bool is_x86 = image.architecture() == Architecture::X86;
  // endbr64; nop; mov $offset, %r11d; three nops; jmp. Or movz w9, low; movk w9, high, lsl 16; b.
  std::string code = bytes_of_all(is_x86 ? std::vector<uint32_t>{0xFA1E0FF3, 0xBB419066, offset, 0xE9001F0F, 0}
                                         : std::vector<uint32_t>{0x52800009 | ((offset & 0xFFFF) << 5),
                                                                 0x72A00009 | ((offset >> 16) << 5), 0x14000000});
  const int64_t jump = std::ssize(code) - 4;
  relocate(is_x86 ? R_X86_64_PC32 : R_AARCH64_JUMP26, reinterpret_cast<std::byte*>(code.data()) + jump,
           {.place = start + jump, .symbol = enter, .stub = enter}, is_x86 ? -4 : 0);
  image.append(Section::Code, code, 1);
  return {name, Section::Code, start, std::ssize(code), true, true};
}

/// Gives the offset of each kernel's entry, by variant.
std::vector<std::vector<int64_t>> add_cpu_code(LibraryImage& image, const ExportedFunction& function,
                                               const std::string& symbol) {
  std::vector<std::vector<int64_t>> entries;
  for (const ExportedFunction::Variant& variant : function.variants) {
    std::vector<int64_t>& own = entries.emplace_back();
    if (variant.target.kind != TargetKind::Cpu) continue;
    for (const ExportedFunction::Kernel& kernel : variant.kernels) {
      image.add_object(kernel.cpu.object, fmt::format("{}.{}.{}.", symbol, entries.size() - 1, own.size()));
      own.push_back(image.find(kEntrySymbol).value().offset);
    }
  }
  return entries;
}

size_t count_imports(const LibraryImage& image) {
  return static_cast<size_t>(std::ranges::count(image.symbols(), Section::Imported, &LibraryImage::Symbol::section));
}

}  // namespace

Library make_library(const std::string& name, std::vector<ExportedFunction>& functions, Architecture architecture,
                     std::optional<int> threads) {
  Library library{.image = LibraryImage(architecture)};
  LibraryImage& image = library.image;
  image.define({"tilewright_code", Section::Code});
  image.define({"tilewright_constants", Section::Constants});
  image.define({"tilewright_tables", Section::ReadOnly});
  image.define({"tilewright_state", Section::Data});
  image.add_object(runtime_object(functions.front().variants.front().target.kind, architecture), name + ".");
  const int64_t enter = image.find("tilewright_enter").value().offset;
  const size_t runtime_imports = count_imports(image);

  TableWriter tables(architecture, threads.value_or(kMaxThreads));
  std::vector<LibraryImage::Symbol> exported;
  for (ExportedFunction& function : functions) {
    const std::string symbol = c_function_name(name, function.name);
    const int64_t table = tables.add_function(function, symbol, add_cpu_code(image, function, symbol));
    exported.push_back(add_entry(image, symbol, table, enter));
    ensure(function.constants.empty() || functions.size() == 1, "only a library's sole function has constants");
    image.append(Section::Constants, std::move(function.constants), 1);
  }
  image.move("tilewright_tables", image.append(Section::ReadOnly, tables.bytes(), LibraryImage::kAlignment));
  image.move("tilewright_state",
             image.append(Section::Data, std::string(static_cast<size_t>(tables.state_bytes()), '\0'), 8));
  for (const LibraryImage::Symbol& symbol : exported) {
    const std::optional<LibraryImage::Symbol> other = image.find(symbol.name);
    if (other && other->is_exported)
      fail(Code::Name, fmt::format("two kernels would both be named '{}' in C", symbol.name), {}, "rename one");
    if (other && other->section == Section::Imported) {
      fail(Code::Name, fmt::format("'{}' is a function of the C library, which this library calls", symbol.name), {},
           "give the library another --name");
    }
    image.define(symbol);
  }

  // All that generated code calls, beyond the runtime, is real functions for rare arguments.
  const bool needs_libm = count_imports(image) > runtime_imports;
  library.header = write_header(name, functions, needs_libm);
  library.archive = link_static(image);
  library.shared_object = link_shared(image, "lib" + name + ".so", needs_libm);
  return library;
}

}  // namespace tw
