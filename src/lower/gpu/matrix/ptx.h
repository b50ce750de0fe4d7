#pragma once

#include <span>
#include <vector>

#include "lower/gpu/kernel_builder.h"
#include "tile/matrix_instruction.h"

/// The PTX instructions of contractions. Addresses in shared memory are `i64` offsets from its start, in bytes.
namespace tw::ptx {

/// The warp's number, in a form that the assembler knows to be the same in all its threads.
Expr uniform_warp(KernelBuilder& builder);
void set_registers(KernelBuilder& builder, int count, bool grows);

/// Sets a `u32` place to the bits of a Load of up to 4 bytes, or to 0. Unlike a branch, this does not wait for the
/// value.
void load_if(KernelBuilder& builder, const Expr& place, const Expr& from, const Expr& condition);

/// Copies `bytes` of the `size` bytes at a Load, and fills the rest with zeros.
void copy_async(KernelBuilder& builder, const Expr& to, const Expr& from, int64_t size, const Expr& bytes);
void commit_copies(KernelBuilder& builder);
/// Waits for all but the last `pending` groups of this thread's copies.
void await_copies(KernelBuilder& builder, int64_t pending);

/// One 8 by 16-byte block into each of `places`, from the rows that eight threads each point at.
void load_matrices(KernelBuilder& builder, std::span<const Expr> places, const Expr& address, bool transposes);
void round_to_tf32(KernelBuilder& builder, const Expr& place);
/// Sets a `u32` place to two `f32` values, each rounded to a 16-bit `type`.
void round_pair(KernelBuilder& builder, ScalarType type, const Expr& place, const Expr& low, const Expr& high);
/// Sets an `f32` place to 2 to the power of `exponent`, within 2 ulp but for subnormal results, which become 0.
void power_of_two(KernelBuilder& builder, const Expr& place, const Expr& exponent);

struct MmaTypes {
  ScalarType a = ScalarType::F16;
  ScalarType b = ScalarType::F16;
};
void mma(KernelBuilder& builder, const MatrixShape& shape, MmaTypes types, std::span<const Expr> totals,
         std::span<const Expr> a, std::span<const Expr> b);

struct WgmmaOperand {
  Expr descriptor;
  bool transposed = false;
  std::vector<Expr> registers;  // instead of these, for the left one
};
/// Adds to the totals if `accumulates`, and else sets them.
void wgmma(KernelBuilder& builder, const MatrixShape& shape, ScalarType type, std::span<const Expr> totals,
           const WgmmaOperand& a, const WgmmaOperand& b, const Expr& accumulates);
/// The compiler cannot move a change to `totals` after this.
void fence_products(KernelBuilder& builder, std::span<const Expr> totals = {});
void commit_products(KernelBuilder& builder);
/// The compiler cannot move a use of `totals` before this.
void await_products(KernelBuilder& builder, int pending, std::span<const Expr> totals = {});

/// Arrives at one of the block's numbered barriers, which opens when so many threads have. 0 is the whole block's.
void meet(KernelBuilder& builder, const Expr& barrier, int64_t threads, bool waits);

void init_barrier(KernelBuilder& builder, const Expr& barrier, int64_t arrivals);
void fence_barrier_inits(KernelBuilder& builder);
/// Waits for the phase of this parity to end. Parity 1 passes on a fresh barrier.
void await_barrier(KernelBuilder& builder, const Expr& barrier, const Expr& parity);
void arrive(KernelBuilder& builder, const Expr& barrier);
void arrive_expecting(KernelBuilder& builder, const Expr& barrier, int64_t bytes);
/// Lets TMA and `wgmma` see this thread's writes to shared memory.
void fence_async_proxy(KernelBuilder& builder);

/// Where a box starts in a tensor map, innermost dimension first.
struct BoxPosition {
  Var map;
  std::vector<Expr> coordinates;
  std::vector<Expr> taps;  // of an im2col map
};
void prefetch_map(KernelBuilder& builder, const Var& map);
void load_box(KernelBuilder& builder, const Expr& to, const BoxPosition& from, const Expr& barrier);
/// Stores a box, as a group of its own.
void store_box(KernelBuilder& builder, const BoxPosition& to, const Expr& from);
/// Waits until all but the last `pending` of this thread's stores have read their boxes.
void await_stores(KernelBuilder& builder, int64_t pending);

}  // namespace tw::ptx
