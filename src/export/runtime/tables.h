#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "target/cuda_driver.h"
#include "target/gpu_plan.h"

// The starts of a library's sections, which `build` defines as it links.
extern "C" {
// NOLINTBEGIN(modernize-avoid-c-arrays, readability-identifier-naming): symbols, whose sizes only the linker knows
extern const std::byte tilewright_code[];
extern const std::byte tilewright_tables[];
extern const std::byte tilewright_constants[];
extern std::byte tilewright_state[];
// NOLINTEND(modernize-avoid-c-arrays, readability-identifier-naming)
}

/// What `build` tells the runtime of an exported library. The tables hold offsets and no addresses, so they are
/// read-only and need no relocation. Both architectures lay them out alike.
namespace tw::exported {

template <typename Element>
struct List {
  int64_t offset = 0;  // in `tilewright_tables`
  int64_t count = 0;

  [[nodiscard]] const Element* begin() const { return reinterpret_cast<const Element*>(tilewright_tables + offset); }
  [[nodiscard]] const Element* end() const { return begin() + count; }
  const Element& operator[](int64_t position) const { return begin()[position]; }
};

/// A zero follows it.
using Text = List<char>;

// An exported function saves the registers that carry arguments just below those that came on the stack, each in 8
// bytes.
constexpr int64_t kFrameIntegers = 0;
constexpr int64_t kFrameFloats = 64;
constexpr int64_t kFrameStack = 144;

// NOLINTBEGIN(performance-enum-size): padding would make two builds of one library differ

/// The last two arrive as a `float`.
enum class Passing : int64_t { Address, Value, F16, BF16 };

enum class Region : int64_t { Argument, Arena, Constants };

enum class Operation : int64_t { Constant, Size, Add, Subtract, Multiply, Divide, Remainder, Min, Max };

// NOLINTEND(performance-enum-size)

/// A number that may depend on the open sizes.
struct Formula {
  Operation operation = Operation::Constant;
  int64_t value = 0;  // of a constant, or the position of a size
  List<Formula> operands;
};

struct Argument {
  Text name;
  int64_t frame_offset = 0;
  Formula bytes;
  int64_t slice_bytes = 0;  // as in `Slicing`
  int64_t element_bytes = 1;
  Passing passing = Passing::Address;
  int64_t is_written = 0;
};

struct Place {
  Region region = Region::Argument;
  int64_t position = 0;  // an argument's number, or else an offset in bytes
};

/// One call of a kernel.
struct Step {
  int64_t kernel = 0;
  List<Place> places;  // of its parameters and results
  Text origin;         // ends the text of its errors
};

struct Check {
  Text tensor;
  int64_t dimension = 0;
  int64_t extent = 0;  // or -1, if it is open
};

/// Why some values of the open sizes are refused.
struct Refusal {
  int64_t code = 0;
  Text message;
};

struct Parameter {
  int64_t kind = 0;  // a `GpuParameter::Kind`
  int64_t position = 0;
};

/// What the driver takes to encode one.
struct TensorMap {
  Parameter base;
  int64_t byte_offset = 0;
  std::array<uint64_t, 5> extents{};
  std::array<uint64_t, 5> strides{};
  std::array<uint32_t, 5> box{};
  std::array<uint32_t, 5> steps{};
  std::array<int, 5> lower{};
  std::array<int, 5> upper{};
  uint32_t rank = 0;
  uint32_t has_windows = 0;
  cuda::MapElement element{};
  cuda::MapInterleave interleave{};
  cuda::MapSwizzle swizzle{};
  cuda::MapPromotion promotion{};
  cuda::MapFill fill{};
  uint32_t unused = 0;
};

struct Launch {
  Text function;
  int64_t blocks = 0;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
  List<Parameter> parameters;
  List<TensorMap> tensor_maps;
};

/// A launch, or else a loop on the host over [begin, end).
struct Action {
  int64_t launch = -1;
  int64_t begin = 0;
  int64_t end = 0;
  List<Action> body;
};

struct Kernel {
  List<Check> checks;
  int64_t shared_bytes = 0;  // of scratch memory
  int64_t thread_bytes = 0;

  int64_t entry = 0;  // on a CPU: in `tilewright_code`

  // On a GPU.
  Text image;
  List<Launch> launches;
  List<Action> actions;
  int64_t first_handle = 0;  // how many launches the variant's earlier kernels have
  int64_t can_fail = 0;
};

/// A library keeps what it has loaded for this many CUDA contexts.
constexpr int64_t kMostContexts = 32;

/// All of a function's kernels for one processor.
struct Variant {
  List<Kernel> kernels;

  uint64_t features = 0;  // on a CPU: a bit for each that it needs of cpu_features.h

  // On a GPU.
  int64_t alignment = 1;  // that it needs of every tensor
  int64_t handles = 0;    // one for each launch of each kernel
  int64_t state = 0;      // in `tilewright_state`: for each context, a word of status and then the handles
};

struct Function {
  Text name;
  Text targets;              // for people
  List<Argument> arguments;  // the open sizes first
  int64_t open_sizes = 0;
  List<Step> steps;
  List<Variant> variants;  // the first that suits is taken
  int64_t arena_bytes = 0;

  // On a CPU.
  int64_t most_threads = 0;  // unless the caller gives a number
  List<Refusal> refusals;

  // On a GPU.
  int64_t largest_size = 0;  // with one open, kernel `k` is a piece of `2^k` slices: see program/slicing.h
  int64_t may_repeat = 0;
  int64_t constant_bytes = 0;
  int64_t state = 0;  // in `tilewright_state`: for each context, the address of its copy of the constants
};

}  // namespace tw::exported
