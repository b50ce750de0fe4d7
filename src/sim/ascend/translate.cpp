#include "sim/ascend/translate.h"

#include <fmt/core.h>

#include <algorithm>

#include "sim/ascend/instruction.h"
#include "sim/host_compiler.h"
#include "sim/source_tokens.h"

namespace tw::sim::ascend {
namespace {

/// In the order of Space.
constexpr std::array<std::string_view, 6> kQualifiers = {"__ubuf__", "__cbuf__", "__ca__",
                                                         "__cb__",   "__cc__",   "__gm__"};

constexpr std::string_view kPrelude = R"(
#define __global__ __attribute__((visibility("default")))
#define __aicore__
#define TW_INLINE inline __attribute__((always_inline))
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
extern "C" {
void tw_issue(int instruction, int count, uint64_t types, ...);
int64_t tw_block();
uint64_t tw_parameter(int position);
char* tw_base(int memory);
float tw_from_half(uint16_t bits);
uint16_t tw_to_half(float value);
}
#define block_idx tw_block()
struct half {
  uint16_t bits;
  half() = default;
  TW_INLINE half(float value) : bits(tw_to_half(value)) {}
  TW_INLINE operator float() const { return tw_from_half(bits); }
};
enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum { PAD_NONE = 0, CRMODE_NONE = 0 };

template <int Memory> struct tw_pointer {
  char* address;
  TW_INLINE explicit tw_pointer(int64_t offset) : address(tw_base(Memory) + offset) {}
  template <class T> TW_INLINE explicit tw_pointer(T* pointer) : address((char*)pointer) {}
  template <class T> TW_INLINE operator T*() const { return (T*)address; }
};
template <class T> TW_INLINE int64_t tw_bits(T value) { return (int64_t)value; }
TW_INLINE int64_t tw_bits(float value) { return __builtin_bit_cast(uint32_t, value); }
TW_INLINE int64_t tw_bits(half value) { return value.bits; }
template <class T> constexpr uint64_t tw_type = 0;
template <class T> constexpr uint64_t tw_type<T*> = tw_type<T>;
template <class T> constexpr uint64_t tw_type<const T> = tw_type<T>;
template <class... A> constexpr uint64_t tw_types() {
  uint64_t types = 0, shift = 0;
  ((types |= tw_type<A> << shift, shift += 4), ...);
  return types;
}
struct tw_caller {
  template <class F, class... A> TW_INLINE tw_caller(F function, A... arguments) { function(arguments...); }
};
template <class... A> TW_INLINE void tw_enter(void (*function)(A...)) {
  int position = 0;
  tw_caller{function, (A)tw_parameter(position++)...};
}
)";

std::string type_numbers() {
  using enum ScalarType;
  std::string text;
  for (const auto& [name, type] : std::initializer_list<std::pair<std::string_view, ScalarType>>{{"int8_t", I8},
                                                                                                 {"int16_t", I16},
                                                                                                 {"int32_t", I32},
                                                                                                 {"int64_t", I64},
                                                                                                 {"uint8_t", U8},
                                                                                                 {"uint16_t", U16},
                                                                                                 {"uint32_t", U32},
                                                                                                 {"uint64_t", U64},
                                                                                                 {"half", F16},
                                                                                                 {"float", F32},
                                                                                                 {"double", F64}}) {
    text += fmt::format("template <> constexpr uint64_t tw_type<{}> = {};\n", name, static_cast<int>(type));
  }
  return text;
}

std::string wrappers() {
  std::string text;
  for (size_t number = 0; number < instructions().size(); ++number) {
    text += fmt::format(
        "template <class... A> TW_INLINE void {}(A... a) {{ constexpr uint64_t types = tw_types<A...>(); "
        "tw_issue({}, sizeof...(A), types, tw_bits(a)...); }}\n",
        instructions()[number].name, number);
  }
  return text;
}

}  // namespace

std::string translate(std::string_view source, const AscendDescription& chip) {
  const std::vector<SourceToken> tokens = tokenize(source);
  std::string body;
  std::string entries;
  size_t cast_end = 0;
  ptrdiff_t cast_memory = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    const SourceToken& token = tokens[at];
    body += token.before;
    const ptrdiff_t memory = std::ranges::find(kQualifiers, token.text) - kQualifiers.begin();
    if (memory == std::ssize(kQualifiers)) {
      body += token.text;
    } else if (token != "__gm__" && at > 0 && tokens[at - 1] == "(" &&
               tokens[find_closing(tokens, at - 1) - 1] == "*") {
      // A number that is cast to a pointer is an address in that memory.
      cast_end = find_closing(tokens, at - 1);
      cast_memory = memory;
    }
    if (at == cast_end && at > 0) body += fmt::format("(tw_pointer<{}>)", cast_memory);
    if (token != "__global__") continue;
    const auto open =
        std::ranges::find(tokens.begin() + static_cast<ptrdiff_t>(at), tokens.end(), "(", &SourceToken::text);
    entries +=
        fmt::format("extern \"C\" __global__ void {0}{1}() {{ tw_enter({1}); }}\n", kEntryPrefix, (open - 1)->text);
  }
  return fmt::format("#define {} 1{}{}{}#line 1 \"{}\"\n{}\n#line 1 \"entries\"\n{}", chip.macro(), kPrelude,
                     type_numbers(), wrappers(), kSourceName, body, entries);
}

}  // namespace tw::sim::ascend
