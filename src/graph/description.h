#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "compile/kernel.h"
#include "expr/scalar.h"
#include "runtime/view.h"

// A task graph as its user wrote it: names, and no decisions.
namespace tw::graph {

struct TensorType {
  ScalarType element = ScalarType::F32;
  std::vector<int64_t> shape;

  [[nodiscard]] int64_t bytes() const { return dense_bytes(shape, bytes_of(element)); }
  bool operator==(const TensorType&) const = default;
};

/// "f32[4, 8]".
std::string to_string(const TensorType& type);

/// A scalar before a parameter has given it a type. A real is held in full, whatever `type` is.
struct Number {
  ScalarType type = ScalarType::I64;
  Scalar value;
  bool is_weak = false;  // one of Python's own, whose type gives way to that of any other
};

std::string to_string(const Number& number);

/// An array in the host's memory that a name stands for. Binding a name again makes a new one of these.
struct HostArray {
  enum class Kind : uint8_t {
    Bound,     // the user's, which may change between runs, and which a run leaves up to date
    Constant,  // the user's, which never changes
    State,     // the graph's own, which is brought up to date only to be read
  };

  Kind kind = Kind::Bound;
  TensorType type;
  std::byte* data = nullptr;
  std::vector<int64_t> byte_strides;
  bool is_swapped = false;
  bool is_read_only = false;
  std::shared_ptr<void> owner;  // of the memory of a State, or of a tilewright::Array

  [[nodiscard]] View view() const { return {data, type.shape, byte_strides, bytes_of(type.element), is_swapped}; }
};

/// What a Kernel is made from, so that it can be made again for any target.
struct KernelSource {
  SourceFile source;
  KernelOptions options;
  bool has_target = false;
};

struct KernelChoice {
  KernelSource kernel;
  /// For each parameter, the position of the task's argument that it takes, or a default. Without them it takes all
  /// the arguments, in order.
  std::optional<std::vector<std::variant<size_t, Number>>> arguments;
  SizeValues sizes;
};

using Operand = std::variant<std::string, Number>;
using OperandType = std::variant<TensorType, Number>;

/// Stands in `Task::targets` for every device that is present.
constexpr std::string_view kFastest = "fastest";

struct Task {
  std::string name;
  /// A Python function becomes a kernel only once its arguments' types are known.
  std::function<KernelChoice(const std::string& name, std::span<const OperandType>)> choose_kernel;
  std::vector<Operand> arguments;
  std::vector<std::string> results;
  std::vector<std::string> targets;  // several are tried; with none it is the kernel's, or else the graph's
};

/// A number of turns, or the name of a scalar that holds it.
using Count = std::variant<int64_t, std::string>;

/// Fails with `type` or `limit` unless it is an integer, and 0 or more. `what` completes "... must be an integer".
int64_t turns_in(const Number& count, std::string_view what);

using Swaps = std::vector<std::pair<std::string, std::string>>;

struct RepeatBegin {
  Count count;
  Swaps swaps;  // made in order, after each turn
};

struct RepeatEnd {};

using Entry = std::variant<Task, RepeatBegin, RepeatEnd>;

struct Description {
  std::vector<std::string> targets;  // of a task that has none
  std::map<std::string, std::shared_ptr<const HostArray>> arrays;
  std::map<std::string, Number> numbers;
  std::vector<std::string> kept;  // intermediates that may be read after a run
  std::vector<Entry> entries;

  /// Fails unless a name is bound to a number that `turns_in` takes.
  [[nodiscard]] int64_t turns_of(const Count& count) const;
};

/// Fails with `name` if it is empty, or could not be printed on one line. `role` is "buffer" or "task".
void require_name(std::string_view name, std::string_view role);

}  // namespace tw::graph
