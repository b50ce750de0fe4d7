#include "codegen/cce/library.h"

#include <algorithm>
#include <array>
#include <vector>

#include "codegen/c_like/library.h"

namespace tw::cce {
namespace {

using c_like::Definition;

constexpr auto kTypes = std::to_array<Definition>({
    {"i8", "typedef int8_t i8;"},
    {"i16", "typedef int16_t i16;"},
    {"i32", "typedef int32_t i32;"},
    {"i64", "typedef int64_t i64;"},
    {"u8", "typedef uint8_t u8;"},
    {"u16", "typedef uint16_t u16;"},
    {"u32", "typedef uint32_t u32;"},
    {"u64", "typedef uint64_t u64;"},
    {"f16", "typedef half f16;"},
    {"f32", "typedef float f32;"},
    {"DEVICE", "\n#define DEVICE inline __aicore__"},
});

constexpr auto kFunctions = std::to_array<Definition>({
    {"bit_cast", R"(template <class To, class From> DEVICE To bit_cast(From value) {
  union { From from; To to; } both = {value};
  return both.to;
})"},
    {"min_f32",
     "DEVICE f32 min_f32(f32 a, f32 b) { return a != a || a < b || (a == b && bit_cast<i32>(a) < 0) ? a : b; }"},
    {"max_f32",
     "DEVICE f32 max_f32(f32 a, f32 b) { return a != a || a > b || (a == b && bit_cast<i32>(b) < 0) ? a : b; }"},
    {"saturate_to", R"(template <class T> DEVICE T saturate_to(f32 x) {
  const T highest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>)), lowest = T(~highest);
  return x != x ? 0 : x >= f32(highest) ? highest : x <= f32(lowest) ? lowest : T(x);
})"},
    {"lanes_below", "DEVICE u64 lanes_below(i32 end) { return end <= 0 ? 0 : end >= 64 ? ~0ull : (1ull << end) - 1; }"},
    {"set_lanes", R"(DEVICE void set_lanes(i32 begin, i32 end) {
  set_vector_mask(lanes_below(end - 64) & ~lanes_below(begin - 64), lanes_below(end) & ~lanes_below(begin));
})"},
    {"fill", R"(// Sets a row's elements from `begin` to `end`, and no others.
template <class T> DEVICE void fill(__ubuf__ T* row, i32 begin, i32 end, T value) {
  const i32 lanes = 256 / sizeof(T);
  for (i32 at = begin / lanes * lanes; at < end && begin < end;) {
    const i32 whole = at < begin ? 0 : (end - at) / lanes;
    if (whole == 0) set_lanes(begin - at, minimum(end - at, lanes));
    vector_dup(row + at, value, maximum(whole, 1), 1, 1, 8, 8);
    if (whole == 0) set_vector_mask(-1, -1);
    at += maximum(whole, 1) * lanes;
  }
})"},
    {"report_failure", R"(// Tells the host of a subscript out of range. Each core has a block of `reports`.
DEVICE void report_failure(__gm__ i64* reports, i64 site_plus_one, i64 value) {
  __ubuf__ i64* report = (__ubuf__ i64*)0;
  pipe_barrier(PIPE_ALL);
  for (i32 word = 0; word < 4; ++word) report[word] = word == 0 ? site_plus_one : value;
  pipe_barrier(PIPE_ALL);
  copy_ubuf_to_gm(reports + 4 * block_idx, report, 0, 1, 1, 0, 0);
  pipe_barrier(PIPE_ALL);
})"},
    {"Cache",
     R"(// The scalar unit's view of a tensor, through lines in UB. The block that ends with the tensor is kept apart and
// written last, so no copy writes past that end.
template <class T> struct Cache {
  enum { kBlock = 32 / sizeof(T), kLine = 512 / sizeof(T) };
  __gm__ T* tensor;
  i64 last_block, line_count;
  bool is_written;
  __ubuf__ T* last;
  __ubuf__ T* lines;
  __ubuf__ i64* tags;

  DEVICE Cache(__gm__ T* tensor, i64 size, i64 address, i64 line_count, bool is_written)
      : tensor(tensor), last_block(maximum<i64>(size - kBlock, 0)), line_count(line_count), is_written(is_written),
        last((__ubuf__ T*)address), lines(last + kBlock), tags((__ubuf__ i64*)(lines + line_count * kLine)) {
    for (i64 slot = 0; slot < line_count; ++slot) tags[slot] = -1;
    copy_gm_to_ubuf(last, tensor + last_block, 0, 1, 1, 0, 0);
    pipe_barrier(PIPE_ALL);
  }
  DEVICE i64 blocks_in(i64 line) { return (minimum<i64>(last_block - line * kLine, kLine) + kBlock - 1) / kBlock; }
  DEVICE void put_back(i64 slot) {
    const i64 line = tags[slot];
    pipe_barrier(PIPE_ALL);
    if (!is_written || line < 0) return;
    copy_ubuf_to_gm(tensor + line * kLine, lines + slot * kLine, 0, 1, blocks_in(line), 0, 0);
    pipe_barrier(PIPE_ALL);
  }
  DEVICE __ubuf__ T& operator[](i64 at) {
    if (at >= last_block) return last[at - last_block];
    const i64 line = at / kLine, slot = line % line_count;
    if (tags[slot] != line) {
      put_back(slot);
      copy_gm_to_ubuf(lines + slot * kLine, tensor + line * kLine, 0, 1, blocks_in(line), 0, 0);
      pipe_barrier(PIPE_ALL);
      tags[slot] = line;
    }
    return lines[slot * kLine + at % kLine];
  }
};)"},
    {"flush", R"(template <class T> DEVICE void flush(Cache<T>& cache) {
  for (i64 slot = 0; slot < cache.line_count; ++slot) cache.put_back(slot);
  copy_ubuf_to_gm(cache.tensor + cache.last_block, cache.last, 0, 1, 1, 0, 0);
})"},
});

const std::vector<Definition>& library() {
  static const std::vector<Definition> all = [] {
    std::vector<Definition> list;
    for (const std::span<const Definition> shelf :
         {std::span<const Definition>(kTypes), c_like::integer_templates(), {kFunctions}})
      list.insert(list.end(), shelf.begin(), shelf.end());
    return list;
  }();
  return all;
}

}  // namespace

std::string library_for(std::string_view code) { return c_like::definitions_for(code, library()); }

bool is_in_library(std::string_view name) { return std::ranges::count(library(), name, &Definition::name) > 0; }

}  // namespace tw::cce
