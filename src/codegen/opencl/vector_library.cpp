#include "codegen/opencl/vector_library.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "codegen/c_like/code.h"
#include "codegen/c_like/library.h"
#include "codegen/opencl/dialect.h"
#include "support/diagnostic.h"

namespace tw::opencl {
namespace {

using enum ScalarType;

constexpr int kSseBytes = 16;
constexpr int kAvxBytes = 32;

constexpr auto kMacros = std::to_array<c_like::Definition>({
    {"HAS_BUILTIN", R"(
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define HAS_BUILTIN(name) __has_builtin(name)
#else
#define HAS_BUILTIN(name) 0
#endif)"},
    {"PREFETCH", R"(
#if HAS_BUILTIN(__builtin_prefetch)
#define PREFETCH(p, locality) __builtin_prefetch((const void*)(size_t)(p), 0, locality)
#else
#define PREFETCH(p, locality)
#endif)"},
    {"FORGET_LOADS", R"(
// What is read after this is read afresh, and not kept in a register from before.
#if HAS_BUILTIN(__atomic_signal_fence)
#define FORGET_LOADS() __atomic_signal_fence(__ATOMIC_ACQ_REL)
#else
#define FORGET_LOADS()
#endif)"},
    {"FINISH_STREAMS", R"(
#if HAS_BUILTIN(__builtin_ia32_sfence)
#define FINISH_STREAMS() __builtin_ia32_sfence()
#else
#define FINISH_STREAMS()
#endif)"},
});

std::string has_builtin(std::string_view name, std::string_view feature = "") {
  return fmt::format("HAS_BUILTIN({}){}", name, feature.empty() ? "" : fmt::format(" && defined({})", feature));
}

/// The pattern for each lane, in which `{0:x}` is the digit of its component and `{0}` its number.
std::string each_lane(VectorType type, std::string_view pattern, std::string_view separator) {
  std::vector<std::string> items;
  items.reserve(static_cast<size_t>(type.lanes));
  for (int lane = 0; lane < type.lanes; ++lane) items.push_back(fmt::format(fmt::runtime(pattern), lane));
  return c_like::joined(items, separator);
}

/// x86 masks the lanes of a register in memory only if they are words or longer.
bool has_masked_moves(VectorType type, AddressSpace space) {
  return bytes_of(type.element) >= 4 && type.bytes() >= kSseBytes && space != AddressSpace::Private;
}

std::string masked_move(std::string_view verb, VectorType type) {
  return fmt::format("__builtin_ia32_mask{}{}{}", verb, bytes_of(type.element) == 4 ? 'd' : 'q',
                     type.bytes() == kAvxBytes ? "256" : "");
}

// A driver may piece `vload8` together from smaller loads, which its compiler does not always join again.
constexpr std::string_view kLooseType = "typedef $V __attribute__((aligned(sizeof($E)))) Loose;\n  ";
constexpr std::string_view kAnyBuiltin = "__builtin_shufflevector";

}  // namespace

std::string VectorType::name() const { return fmt::format("{}{}", native_name(element), lanes); }

std::string VectorLibrary::define(const Function& function, VectorType type, AddressSpace space) {
  constexpr auto kQualifiers = std::to_array<std::string_view>({"__global ", "__local ", ""});
  constexpr auto kInfixes = std::to_array<std::string_view>({"", "local_", "private_"});
  std::string name = fmt::format("{}_{}{}", function.stem, kInfixes.at(static_cast<size_t>(space)), type.name());
  if (!names_.insert(name).second) return name;
  const std::map<char, std::string> meanings = {{'F', name},
                                                {'V', type.name()},
                                                {'M', type.mask().name()},
                                                {'E', std::string(native_name(type.element))},
                                                {'N', std::to_string(type.lanes)},
                                                {'S', std::string(kQualifiers.at(static_cast<size_t>(space)))}};
  const std::string body =
      function.faster.empty()
          ? fmt::format("  {}\n", function.standard)
          : fmt::format("#if {}\n  {}\n#else\n  {}\n#endif\n", function.condition, function.faster, function.standard);
  const std::string text = fmt::format("\nstatic {} {{\n{}}}\n", function.signature, body);
  for (size_t at = 0; at < text.size(); ++at) text_ += text[at] == '$' ? meanings.at(text[++at]) : text.substr(at, 1);
  return name;
}

std::string VectorLibrary::load(VectorType type, AddressSpace space, bool is_masked) {
  if (!is_masked) {
    return define({.stem = "load",
                   .signature = "$V $F($Sconst $E* p)",
                   .standard = "return vload$N(0, p);",
                   .condition = has_builtin(kAnyBuiltin),
                   .faster = fmt::format("{}return *($Sconst Loose*)p;", kLooseType)},
                  type, space);
  }
  Function function{.stem = "load_masked",
                    .signature = "$V $F($Sconst $E* p, $M on)",
                    .standard = fmt::format("$V value = ($V)(0);\n  {}\n  return value;",
                                            each_lane(type, "if (on.s{0:x}) value.s{0:x} = p[{0}];", "\n  "))};
  if (type.bytes() > kAvxBytes) {
    function.standard =
        fmt::format("return ($V)({0}(p, on.lo), {0}(p + $N / 2, on.hi));", load(type.half(), space, true));
  } else if (has_masked_moves(type, space)) {
    function.condition = has_builtin(masked_move("load", type), "__AVX2__");
    function.faster = fmt::format("return as_$V({}((const void*)(size_t)p, on));", masked_move("load", type));
  }
  return define(function, type, space);
}

std::string VectorLibrary::store(VectorType type, AddressSpace space, bool is_masked) {
  if (!is_masked) {
    return define({.stem = "store",
                   .signature = "void $F($S$E* p, $V value)",
                   .standard = "vstore$N(value, 0, p);",
                   .condition = has_builtin(kAnyBuiltin),
                   .faster = fmt::format("{}*($SLoose*)p = value;", kLooseType)},
                  type, space);
  }
  Function function{.stem = "store_masked",
                    .signature = "void $F($S$E* p, $V value, $M on)",
                    .standard = each_lane(type, "if (on.s{0:x}) p[{0}] = value.s{0:x};", "\n  ")};
  if (type.bytes() > kAvxBytes) {
    function.standard =
        fmt::format("{0}(p, value.lo, on.lo);\n  {0}(p + $N / 2, value.hi, on.hi);", store(type.half(), space, true));
  } else if (has_masked_moves(type, space)) {
    function.condition = has_builtin(masked_move("store", type), "__AVX2__");
    function.faster = fmt::format("{}((void*)(size_t)p, on, as_$M(value));", masked_move("store", type));
  }
  return define(function, type, space);
}

std::string VectorLibrary::stream(VectorType type) {
  std::string plain = store(type, AddressSpace::Global, false);
  if (type.bytes() < kSseBytes) return plain;
  // Volatile, or the compiler merges the two ways into the plain one.
  return define(
      {.stem = "stream",
       .signature = "void $F($S$E* p, $V value)",
       .standard = plain + "(p, value);",
       .condition = has_builtin("__builtin_ia32_sfence"),
       .faster = fmt::format("{}if ((size_t)p % sizeof value == 0) __builtin_nontemporal_store(value, ($S$V*)p);\n"
                             "  else *(volatile $SLoose*)p = value;",
                             kLooseType)},
      type);
}

std::string VectorLibrary::operation(Op op, VectorType type) {
  const auto rounding = [&](std::string_view standard, std::string_view builtin) {
    return define({.stem = std::string(standard),
                   .signature = "$V $F($V a)",
                   .standard = fmt::format("return {}(a);", standard),
                   .condition = has_builtin(builtin, "__SSE4_1__"),
                   .faster = fmt::format("return {}(a);", builtin)},
                  type);
  };
  const auto extreme = [&](std::string stem, std::string body) {
    return define({.stem = std::move(stem), .signature = "$V $F($V a, $V b)", .standard = std::move(body)}, type);
  };
  switch (op) {
    case Op::Floor: return rounding("floor", "__builtin_elementwise_floor");
    case Op::Ceil: return rounding("ceil", "__builtin_elementwise_ceil");
    case Op::Round: return rounding("rint", "__builtin_elementwise_roundeven");
    // The two choices differ only for a NaN or for two zeros, whose bits then combine into the right answer.
    case Op::Min: return extreme("min", "return as_$V(as_$M(a < b ? a : b) | as_$M(b < a ? b : a));");
    case Op::Max:
      return extreme("max", "return as_$V((as_$M(a > b ? a : b) & as_$M(b > a ? b : a)) | (a != a) | (b != b));");
    case Op::DotPairs: return dot_pairs(type);
    case Op::Any:
      return define({.stem = "any",
                     .signature = "bool $F($V on)",
                     .standard = "return any(on);",
                     .condition = has_builtin("__builtin_reduce_or"),
                     .faster = "return __builtin_reduce_or(on) < 0;"},
                    type);
    default: fail_internal("an operation on vectors has no function");
  }
}

std::string VectorLibrary::dot_pairs(VectorType type) {
  Function function{
      .stem = "dot_pairs",
      .signature = "$V $F($V a, $V b)",
      .standard = "return as_$V(as_u$V((a << 16 >> 16) * (b << 16 >> 16)) + as_u$V((a >> 16) * (b >> 16)));"};
  if (type.bytes() > kAvxBytes) {
    function.standard = fmt::format("return ($V)({0}(a.lo, b.lo), {0}(a.hi, b.hi));", dot_pairs(type.half()));
  } else if (type.bytes() >= kSseBytes) {
    const std::string builtin = fmt::format("__builtin_ia32_pmaddwd{}", 8 * type.bytes());
    function.condition = has_builtin(builtin, type.bytes() == kAvxBytes ? "__AVX2__" : "__SSE2__");
    function.faster = fmt::format("return {0}(as_short{1}(a), as_short{1}(b));", builtin, 2 * type.lanes);
  }
  return define(function, type);
}

std::string VectorLibrary::half_cast(int lanes, bool widens) {
  if (widens) {
    return define({.stem = "from_f16",
                   .signature = "$V $F(ushort$N bits)",
                   .standard = "return vload_half$N(0, (const half*)&bits);"},
                  {F32, lanes});
  }
  return define({.stem = "to_f16",
                 .signature = "ushort$N $F($V value)",
                 .standard = "ushort$N bits;\n  vstore_half$N_rte(value, 0, (half*)&bits);\n  return bits;"},
                {F32, lanes});
}

std::string VectorLibrary::by_lanes(std::string_view function, VectorType type, bool is_binary) {
  const std::string call = fmt::format("{}(a.s{{0:x}}{})", function, is_binary ? ", b.s{0:x}" : "");
  return define({.stem = std::string(function),
                 .signature = is_binary ? "$V $F($V a, $V b)" : "$V $F($V a)",
                 .standard = fmt::format("return ($V)({});", each_lane(type, call, ",\n      "))},
                type);
}

std::string VectorLibrary::text_for(std::string_view code) const {
  return c_like::definitions_for(text_ + std::string(code), kMacros) + text_;
}

bool ends_in_vector_type(std::string_view name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto ends_in = [&](std::string_view element) { return name.substr(0, digits).ends_with(element); };
  return digits < name.size() &&
         std::ranges::any_of(std::array{"char", "short", "int", "long", "float", "double"}, ends_in);
}

}  // namespace tw::opencl
