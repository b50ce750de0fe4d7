#include "runtime/stored_code.h"

#include <type_traits>

#include "support/diagnostic.h"

namespace tw {
namespace {

template <typename Value, typename... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<std::remove_const_t<Value>, Kinds> || ...);

/// Passes each field of a record to `visit`. The bindings stop compiling when a record gains a field.
template <typename Record, typename Visit>
void visit_fields(Record& record, Visit& visit) {
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  if constexpr (kIsOneOf<Record, CpuCode, ScratchSizes, GpuCode>) {
    auto& [a, b] = record;
    each(a, b);
  } else if constexpr (kIsOneOf<Record, GpuTensorMap, GpuLoop, TensorMapShape::Window>) {
    auto& [a, b, c] = record;
    each(a, b, c);
  } else if constexpr (kIsOneOf<Record, GpuParameter, GpuPlan>) {
    auto& [a, b, c, d] = record;
    each(a, b, c, d);
  } else {
    static_assert(kIsOneOf<Record, GpuLaunch, TensorMapShape>);
    auto& [a, b, c, d, e, f] = record;
    each(a, b, c, d, e, f);
  }
}

struct Writer {
  std::string bytes;

  void operator()(const std::string& text) {
    (*this)(text.size());
    bytes += text;
  }

  template <typename Element>
  void operator()(const std::vector<Element>& elements) {
    (*this)(elements.size());
    for (const Element& element : elements) (*this)(element);
  }

  void operator()(const GpuStep& step) {
    (*this)(std::holds_alternative<GpuLoop>(step.node));
    std::visit(*this, step.node);
  }

  template <typename Value>
  void operator()(const Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      visit_fields(value, *this);
    }
  }
};

void require_well_formed(bool holds) {
  if (!holds) fail(Code::Io, "compiled code is damaged, or was stored by another version of Tilewright");
}

struct Reader {
  /// Far more than a kernel's statements may nest.
  static constexpr int kDeepestLoop = 1000;

  std::string_view bytes;
  int depth = 0;

  std::string_view take(size_t count) {
    require_well_formed(count <= bytes.size());
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  }

  template <typename Scalar>
  Scalar read() {
    Scalar value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  void operator()(std::string& text) { text = take(read<size_t>()); }

  template <typename Element>
  void operator()(std::vector<Element>& elements) {
    for (auto count = read<size_t>(); count > 0; --count) (*this)(elements.emplace_back());
  }

  void operator()(GpuStep& step) {
    if (read<uint8_t>() != 0) step.node.emplace<GpuLoop>();
    require_well_formed(++depth <= kDeepestLoop);
    std::visit(*this, step.node);
    --depth;
  }

  void operator()(bool& flag) { flag = read<uint8_t>() != 0; }

  template <typename Value>
  void operator()(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      value = read<Value>();
    } else {
      visit_fields(value, *this);
    }
  }
};

template <typename Stored>
std::string write(const Stored& code) {
  Writer writer;
  writer(code);
  return std::move(writer.bytes);
}

}  // namespace

std::string to_bytes(const CpuCode& code) { return write(code); }
std::string to_bytes(const GpuCode& code) { return write(code); }
void from_bytes(std::string_view bytes, CpuCode& code) { Reader{bytes}(code); }
void from_bytes(std::string_view bytes, GpuCode& code) { Reader{bytes}(code); }

}  // namespace tw
