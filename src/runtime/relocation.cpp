#include "runtime/relocation.h"

#include <elf.h>
#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include "support/diagnostic.h"

namespace tw {
namespace {

template <typename Value>
void store(std::byte* place, Value value) {
  std::memcpy(place, &value, sizeof value);
}

/// Puts the low `width` bits of `value` in an instruction, from bit `first` up.
void set_field(std::byte* place, int64_t value, unsigned first, unsigned width) {
  uint32_t instruction = 0;
  std::memcpy(&instruction, place, sizeof instruction);
  const uint32_t mask = ((1U << width) - 1) << first;
  store(place, (instruction & ~mask) | ((static_cast<uint32_t>(value) << first) & mask));
}

}  // namespace

void relocate(uint64_t type, std::byte* place, const RelocationAddresses& addresses, int64_t addend) {
  const int64_t here = addresses.place;
  const int64_t symbol = addresses.symbol;
  const int64_t slot = addresses.slot;
  const auto set_page = [&](int64_t address) {
    const int64_t pages = (address >> 12) - (here >> 12);
    set_field(place, pages, 29, 2);
    set_field(place, pages >> 2, 5, 19);
  };
  const auto set_offset = [&](int64_t address, int shift) { set_field(place, (address & 0xFFF) >> shift, 10, 12); };
  const auto set_distance = [&](int64_t address) {
    ensure(std::abs(address - here) < INT32_MAX, "generated code refers to something too far away");
    store(place, static_cast<int32_t>(address - here));
  };
  const auto callee = [&] { return std::abs(symbol - here) < 1 << 26 ? symbol : addresses.stub; };
  switch (type) {
    case R_X86_64_64:
    case R_AARCH64_ABS64: store(place, symbol + addend); break;
    case R_X86_64_PC32:
    case R_AARCH64_PREL32: set_distance(symbol + addend); break;
    case R_X86_64_PLT32: set_distance(callee() + addend); break;
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: set_distance(slot + addend); break;
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: set_field(place, (callee() + addend - here) >> 2, 0, 26); break;
    case R_AARCH64_ADR_PREL_PG_HI21: set_page(symbol + addend); break;
    case R_AARCH64_ADR_GOT_PAGE: set_page(slot); break;
    case R_AARCH64_LD64_GOT_LO12_NC: set_offset(slot, 3); break;
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: set_offset(symbol + addend, 0); break;
    case R_AARCH64_LDST16_ABS_LO12_NC: set_offset(symbol + addend, 1); break;
    case R_AARCH64_LDST32_ABS_LO12_NC: set_offset(symbol + addend, 2); break;
    case R_AARCH64_LDST64_ABS_LO12_NC: set_offset(symbol + addend, 3); break;
    case R_AARCH64_LDST128_ABS_LO12_NC: set_offset(symbol + addend, 4); break;
    default: fail_internal(fmt::format("generated code has a relocation of type {}", type));
  }
}

bool needs_slot(uint64_t type) {
  return type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX ||
         type == R_AARCH64_ADR_GOT_PAGE || type == R_AARCH64_LD64_GOT_LO12_NC;
}

}  // namespace tw
