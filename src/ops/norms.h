#pragma once

#include "ops/shapes.h"

namespace tilewright::ops {

/// Over some axes, which they keep with one element. Halves are widened first, as their squares overflow.
struct Moments {
  Tensor mean;
  Tensor inverse_deviation;
};

Moments moments_of(const Tensor& x, const Integers& axes, double epsilon);
/// The axes from one to the last.
Integers axes_from(std::string_view name, int64_t axis, int64_t rank);
/// A vector as a tensor of a rank, in which it runs along dimension 1.
Tensor along_channels(std::string_view name, const Tensor& vector, const Tensor& x);

/// The scaled products of queries and keys, and what a mask and causality make of them. Query i may see the keys up to
/// i + `past`.
Tensor attention_scores(const Tensor& query, const Tensor& key, std::optional<double> scale);
Tensor mask_scores(const Tensor& scores, const std::optional<Tensor>& mask, bool causal, int64_t past = 0);

}  // namespace tilewright::ops
