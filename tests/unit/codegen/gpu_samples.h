#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lower/gpu/kernel_builder.h"

namespace tw {

GpuDescription chip(int capability);

/// A program that tests write in Lane IR.
class Sample {
 public:
  explicit Sample(int capability) : gpu_(chip(capability)) {}

  Buffer argument(const std::string& name, ScalarType type, int64_t count, BufferRole role = BufferRole::Input,
                  GpuArgument passing = {});
  Buffer result(const std::string& name, ScalarType type, int64_t count) {
    return argument(name, type, count, BufferRole::Result);
  }
  Buffer scratch(const std::string& name, ScalarType type, int64_t count, int64_t byte_offset);
  void kernel(const std::string& name, int64_t blocks, int threads, const std::function<void(KernelBuilder&)>& body);

  [[nodiscard]] const GpuDescription& gpu() const { return gpu_; }
  [[nodiscard]] const GpuProgram& program() const { return program_; }
  [[nodiscard]] std::string source() const;

 private:
  GpuDescription gpu_;
  GpuProgram program_;
};

std::vector<ScalarType> all_types();
/// The values of a type at which operations change their behaviour.
std::vector<Scalar> edge_values(ScalarType type);

/// Formulas of two variables, each stored in a result of its own for every pair of edge values.
struct Table {
  Var a;
  Var b;
  Buffer values;
  std::vector<std::pair<Expr, Buffer>> formulas;
};

/// Adds a kernel with every operation and cast that takes the type.
Table add_operations(Sample& sample, ScalarType type);

/// An atomic update of every element of `totals` by each of `kAtomicThreads` threads, with its own row of `terms`.
struct AtomicCase {
  ReduceKind kind = ReduceKind::Sum;
  Buffer totals;
  Buffer terms;
};
constexpr int kAtomicThreads = 3;
constexpr int kAtomicColumns = 64;

/// Adds kernels with every kind of update of every type.
std::vector<AtomicCase> add_atomics(Sample& sample);

/// Adds a kernel in which lane `i` takes element `i ^ 5` of an input of each type. Gives the inputs and results.
std::vector<std::pair<Buffer, Buffer>> add_exchanges(Sample& sample);

/// Adds a kernel that sums one `i32` of a tensor under each name that could upset a compiler. Gives the result.
Buffer add_hostile_names(Sample& sample);

}  // namespace tw
