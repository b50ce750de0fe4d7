#include "sim/cuda/prelude.h"

#include <fmt/core.h>

#include <array>
#include <set>
#include <vector>

#include "sim/cuda/operation.h"
#include "sim/cuda/state.h"
#include "sim/source_tokens.h"

namespace tw::sim {
namespace {

/// One definition a line. It is compiled only if the source, or a later line that is compiled, names the word before
/// its first parenthesis. So a new intrinsic is one more line here, and costs other kernels nothing.
constexpr std::string_view kFunctions = R"cuda(
size_t __cvta_generic_to_shared(const void* p) { return (size_t)p - TW_SHARED_OFFSET; }
void* __cvta_shared_to_generic(size_t address) { return (void*)(address + TW_SHARED_OFFSET); }
size_t __cvta_generic_to_global(const void* p) { return (size_t)p; }
void __syncthreads() { asm volatile("bar.sync 0;"); }
void __syncwarp(unsigned mask = ~0u) { asm volatile("bar.warp.sync %0;" :: "r"(mask)); }
void __trap() { asm volatile("trap;"); }
void __builtin_assume(bool holds) { if (!holds) __trap(); }
int __any_sync(unsigned mask, int x) { asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; vote.sync.any.pred p, p, %1; selp.s32 %0, 1, 0, p; }" : "+r"(x) : "r"(mask)); return x; }
int __all_sync(unsigned mask, int x) { return !__any_sync(mask, !x); }
unsigned __ballot_sync(unsigned mask, int x) { asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; vote.sync.ballot.b32 %0, p, %1; }" : "+r"(x) : "r"(mask)); return x; }
template <class T> T __ldg(const T* p) { return *p; }
unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
int __double2loint(double x) { return __double_as_longlong(x); }
int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
double __hiloint2double(int high, int low) { return __longlong_as_double((tw_bits)high << 32 | (unsigned)low); }
int __popc(unsigned x) { return __builtin_popcount(x); }
int __popcll(unsigned long long x) { int low = __popc(x); return low + __popc(x >> 32); }
int __clz(int x) { return x ? __builtin_clz(x) : 32; }
int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
int __ffs(int x) { return __builtin_ffs(x); }
int __mulhi(int a, int b) { return (long long)a * b >> 32; }
unsigned __umulhi(unsigned a, unsigned b) { return (tw_bits)a * b >> 32; }
long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
unsigned __byte_perm(unsigned a, unsigned b, unsigned s) { asm("prmt.b32 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(s & 0x7777)); return a; }
float fminf(float a, float b) { asm("min.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
float fmaxf(float a, float b) { asm("max.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
float fmin(float a, float b) { return fminf(a, b); }
float fmax(float a, float b) { return fmaxf(a, b); }
double fmin(double a, double b) { asm("min.f64 %0, %0, %1;" : "+d"(a) : "d"(b)); return a; }
double fmax(double a, double b) { asm("max.f64 %0, %0, %1;" : "+d"(a) : "d"(b)); return a; }
template <class A, class B> auto min(A a, B b) { decltype(a + b) x = a, y = b; if constexpr (decltype(x)(0.5) != 0) return fmin(x, y); else return x < y ? x : y; }
template <class A, class B> auto max(A a, B b) { decltype(a + b) x = a, y = b; if constexpr (decltype(x)(0.5) != 0) return fmax(x, y); else return x > y ? x : y; }
template <class T> auto abs(T x) { return x <= 0 ? 0 - x : x; }
long long llabs(long long x) { return abs(x); }
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }
float ldexpf(float x, int n) { return __builtin_ldexpf(x, n); }
double ldexp(double x, int n) { return __builtin_ldexp(x, n); }
double rsqrt(double x) { return 1 / __builtin_sqrt(x); }
float rsqrtf(float x) { return rsqrt(x); }
float __frsqrt_rn(float x) { return rsqrt(x); }
float __fsqrt_rn(float x) { return __builtin_sqrtf(x); }
double __dsqrt_rn(double x) { return __builtin_sqrt(x); }
float __frcp_rn(float x) { return 1 / x; }
double __drcp_rn(double x) { return 1 / x; }
float __fadd_rn(float a, float b) { return a + b; }
float __fsub_rn(float a, float b) { return a - b; }
float __fmul_rn(float a, float b) { return a * b; }
float __fdiv_rn(float a, float b) { return a / b; }
float __fmaf_rn(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
double __dadd_rn(double a, double b) { return a + b; }
double __dsub_rn(double a, double b) { return a - b; }
double __dmul_rn(double a, double b) { return a * b; }
double __ddiv_rn(double a, double b) { return a / b; }
double __fma_rn(double a, double b, double c) { return __builtin_fma(a, b, c); }
float __fdividef(float a, float b) { asm("div.approx.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
float __expf(float x) { return __builtin_exp2f(x * 1.44269504f); }
float __log2f(float x) { return __builtin_log2f(x); }
float __logf(float x) { return __builtin_log2f(x) * 0.693147181f; }
float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }
float __double2float_rn(double x) { return x; }
float __double2float_rz(double x) { float y; asm("cvt.rz.f32.f64 %0, %1;" : "=f"(y) : "d"(x)); return y; }
float __int2float_rn(int x) { return x; }
float __int2float_rz(int x) { float y; asm("cvt.rz.f32.s32 %0, %1;" : "=f"(y) : "r"(x)); return y; }
int __float2int_rn(float x) { int y; asm("cvt.rni.s32.f32 %0, %1;" : "=r"(y) : "f"(x)); return y; }
unsigned atomicInc(unsigned* p, unsigned x) { asm volatile("atom.inc.u32 %0, [%1], %0;" : "+r"(x) : "l"(p)); return x; }
)cuda";

/// The host's library stands in for these, each in `float` and `double`, by the number of their arguments.
constexpr std::array<std::string_view, 3> kMathFunctions = {
    "fabs sqrt cbrt floor ceil trunc round rint nearbyint exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos "
    "atan sinh cosh tanh asinh acosh atanh erf erfc tgamma",
    "pow fmod remainder atan2 hypot copysign nextafter", "fma"};

struct NumberType {
  std::string_view name;
  std::string_view vector_name;
  std::string_view ptx;
  char constraint;
  int bytes;
};

constexpr NumberType kU16{"unsigned short", "ushort", "u16", 'h', 2};
constexpr NumberType kS32{"int", "int", "s32", 'r', 4};
constexpr NumberType kU32{"unsigned", "uint", "u32", 'r', 4};
constexpr NumberType kS64{"long long", "longlong", "s64", 'l', 8};
constexpr NumberType kU64{"unsigned long long", "ulonglong", "u64", 'l', 8};
constexpr NumberType kF32{"float", "float", "f32", 'f', 4};
constexpr NumberType kF64{"double", "double", "f64", 'd', 8};

struct Definition {
  std::string name;
  std::string text;
};

class Library {
 public:
  Library() {
    add_vectors();
    add_mathematics();
    add_conversions();
    add_shuffles();
    add_atomics();
    for (std::string_view rest = kFunctions.substr(1); !rest.empty(); rest.remove_prefix(rest.find('\n') + 1)) {
      add_function(rest.substr(0, rest.find('\n')));
    }
  }

  std::vector<Definition> definitions;

 private:
  void add_function(std::string_view text) {
    const std::string_view head = text.substr(0, text.find('('));
    const size_t type = text.starts_with("template") ? text.find('>') + 1 : 0;
    definitions.push_back({std::string(head.substr(head.rfind(' ') + 1)),
                           fmt::format("{} static __forceinline__ {}", text.substr(0, type), text.substr(type))});
  }

  void add_vectors() {
    const NumberType signed_char{"signed char", "char", "", 0, 1};
    const NumberType unsigned_char{"unsigned char", "uchar", "", 0, 1};
    const NumberType signed_short{"short", "short", "", 0, 2};
    for (const NumberType& type :
         {signed_char, unsigned_char, signed_short, kU16, kS32, kU32, kS64, kU64, kF32, kF64}) {
      for (const int count : {2, 4}) {
        const std::string name = fmt::format("{}{}", type.vector_name, count);
        const std::string_view fields = count == 2 ? "x, y" : "x, y, z, w";
        definitions.push_back({name, fmt::format("struct alignas({}) {} {{ {} {}; }};",
                                                 std::min(type.bytes * count, 16), name, type.name, fields)});
        add_function(fmt::format("{0} make_{0}({1} x, {1} y{2}) {{ return {{{3}}}; }}", name, type.name,
                                 count == 2 ? "" : fmt::format(", {0} z, {0} w", type.name), fields));
      }
    }
  }

  void add_mathematics() {
    constexpr std::array<std::string_view, 3> kParameters = {"{0} a", "{0} a, {0} b", "{0} a, {0} b, {0} c"};
    constexpr std::array<std::string_view, 3> kArguments = {"a", "a, b", "a, b, c"};
    for (size_t i = 0; i < kMathFunctions.size(); ++i) {
      for (const SourceToken& function : tokenize(kMathFunctions[i])) {
        const auto define = [&](std::string_view type, std::string_view suffix, std::string_view builtin_suffix) {
          add_function(fmt::format("{} {}{}({}) {{ return __builtin_{}{}({}); }}", type, function.text, suffix,
                                   fmt::format(fmt::runtime(kParameters[i]), type), function.text, builtin_suffix,
                                   kArguments[i]));
        };
        if (!function.is_word()) continue;
        define("float", "f", "f");
        define("float", "", "f");
        define("double", "", "");
      }
    }
  }

  void add_conversions() {
    for (const NumberType& from : {kF32, kF64}) {
      for (const auto& [to, word] : {std::pair(kS32, "int"), {kU32, "uint"}, {kS64, "ll"}, {kU64, "ull"}}) {
        add_function(fmt::format(
            R"({0} __{1}2{2}_rz({1} x) {{ {0} y; asm("cvt.rzi.{3}.{4} %0, %1;" : "={5}"(y) : "{6}"(x)); return y; }})",
            to.name, from.name, word, to.ptx, from.ptx, to.constraint, from.constraint));
      }
    }
  }

  /// As in CUDA's own headers, 64 bits travel in two halves and narrow types are promoted to `int`.
  void add_shuffles() {
    for (const auto& [suffix, mode] : {std::pair("", "idx"), {"_up", "up"}, {"_down", "down"}, {"_xor", "bfly"}}) {
      add_function(fmt::format(
          "unsigned tw_shuffle{}(unsigned mask, unsigned x, int lane, int width) {{ "
          R"(asm volatile("shfl.sync.{}.b32 %0, %0, %1, %2, %3;" : "+r"(x) : "r"(lane), "r"((32 - width) << 8 | {}), )"
          R"("r"(mask)); return x; }})",
          suffix, mode, std::string_view(mode) == "up" ? 0 : 31));
      add_function(fmt::format(
          "template <class T> auto __shfl{0}_sync(unsigned mask, T x, int lane, int width = 32) {{ "
          "using U = decltype(+x); if constexpr (sizeof(U) == 4) {{ "
          "return __builtin_bit_cast(U, tw_shuffle{0}(mask, __builtin_bit_cast(unsigned, +x), lane, width)); "
          "}} else {{ tw_bits y = __builtin_bit_cast(tw_bits, x), low = tw_shuffle{0}(mask, y, lane, width); "
          "return __builtin_bit_cast(U, tw_bits(tw_shuffle{0}(mask, y >> 32, lane, width)) << 32 | low); }} }}",
          suffix));
    }
  }

  /// Only the overloads that CUDA has.
  void add_atomics() {
    const auto define = [&](std::string_view name, std::string_view opcode, const NumberType& type, bool as_bits) {
      const bool compares = opcode == "cas";
      add_function(fmt::format(
          R"({0} atomic{1}({0}* p, {0} x{2}) {{ asm volatile("atom.{3}.{4} %0, [%1], %0{5};" : "+{6}"(x) : "l"(p){7}); )"
          "return x; }}",
          type.name, name, compares ? fmt::format(", {} y", type.name) : "", opcode,
          as_bits ? fmt::format("b{}", 8 * type.bytes) : std::string(type.ptx), compares ? ", %2" : "", type.constraint,
          compares ? fmt::format(", \"{}\"(y)", type.constraint) : ""));
    };
    for (const NumberType& type : {kS32, kU32, kU64, kF32, kF64}) define("Add", "add", type, false);
    for (const NumberType& type : {kS32, kU32, kS64, kU64}) {
      define("Min", "min", type, false);
      define("Max", "max", type, false);
    }
    for (const NumberType& type : {kS32, kU32, kS64, kU64}) {
      for (const auto& [name, opcode] : {std::pair("And", "and"), {"Or", "or"}, {"Xor", "xor"}}) {
        define(name, opcode, type, true);
      }
    }
    for (const NumberType& type : {kS32, kU32, kU64, kF32}) define("Exch", "exch", type, true);
    for (const NumberType& type : {kU16, kS32, kU32, kU64}) define("CAS", "cas", type, true);
  }
};

}  // namespace

std::string prelude_declarations() {
  const auto special = [](Special which) { return fmt::format("tw_special({})", static_cast<int>(which)); };
  return fmt::format(R"(typedef unsigned long long tw_bits;
typedef __SIZE_TYPE__ size_t;
#pragma GCC visibility push(hidden)
extern "C" {{
__attribute__((const)) tw_bits tw_special(int);
__attribute__((const)) tw_bits tw_compute(size_t, tw_bits = 0, tw_bits = 0, tw_bits = 0, tw_bits = 0);
tw_bits tw_execute(size_t, tw_bits = 0, tw_bits = 0, tw_bits = 0, tw_bits = 0);
tw_bits tw_execute_many(size_t, ...);
tw_bits tw_result(size_t);
[[noreturn]] void tw_out_of_bounds();
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
}}
#pragma GCC visibility pop
struct tw_index {{ unsigned x, y, z; }};
#define TW_EXPORT extern "C" __attribute__((visibility("default")))
#define TW_SHARED_OFFSET ({} - ({} << {} | {}))
#define threadIdx (tw_index{{(unsigned){}, 0, 0}})
#define blockIdx (tw_index{{(unsigned){}, 0, 0}})
#define blockDim (tw_index{{(unsigned){}, 1, 1}})
#define gridDim (tw_index{{(unsigned){}, 1, 1}})
#define warpSize 32
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __restrict__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_assume tw_assume
template <class T> __forceinline__ size_t tw_subscript(T*, size_t i) {{ return i; }}
template <class T, size_t N> __forceinline__ size_t tw_subscript(T (*)[N], size_t i) {{
  if (i >= N) tw_out_of_bounds();
  return i;
}}
// GCC 12 folds a negation into a fused multiply-add, which changes the sign of a zero.
#if __has_builtin(__builtin_assoc_barrier)
#define __builtin_fmaf(a, b, c) __builtin_assoc_barrier(__builtin_fmaf(a, b, c))
#define __builtin_fma(a, b, c) __builtin_assoc_barrier(__builtin_fma(a, b, c))
#endif
)",
                     special(Special::SharedMemory), special(Special::Rank), kRankShift, kSharedBase,
                     special(Special::ThreadIndex), special(Special::BlockIndex), special(Special::BlockThreads),
                     special(Special::GridBlocks));
}

std::string intrinsics_used_by(std::string_view source) {
  const Library library;
  std::set<std::string_view> words;
  const auto add_words = [&](std::string_view text) {
    for (const SourceToken& token : tokenize(text)) words.insert(token.text);
  };
  add_words(source);
  std::string used;
  for (size_t i = library.definitions.size(); i-- > 0;) {
    const Definition& definition = library.definitions[i];
    if (!words.contains(definition.name)) continue;
    add_words(definition.text);
    used.insert(0, definition.text + "\n");
  }
  return used;
}

}  // namespace tw::sim
