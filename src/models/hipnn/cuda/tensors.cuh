// The end of a forward sum over edges.
#pragma once

#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/cuda/lanes.cuh"
#include "models/hipnn/formulas/harmonics.h"
#include "models/hipnn/formulas/invariants.h"
#include "models/hipnn/formulas/norms.h"

namespace halo::hipnn::gpu {

/// Reduces one feature of a centre's tensors by norms, if they are to be; see `Tensors`.
template <int L, class T>
__device__ __forceinline__ void apply_norms(const Tensors<T>& tensors, int feature,
                                            T (&out)[components(L)]) {
  if constexpr (L == 1 || L == 2) {
    if (tensors.norm_scales == nullptr) return;
    const T scale[2] = {tensors.norm_scales[feature],
                        tensors.norm_scales[tensors.scalars.stride + feature]};
    const T y = reduce_by_norms<L>(out, scale, tensors.cusp_reg, out, [](T x) { return rsqrt(x); });
    out[0] = y;
  }
}

/// Calls visit(row, k) for the model's k-th invariant, with `row` known at compile time.
template <int L, class Visit>
__device__ __forceinline__ void for_each_invariant(int n_max, Visit visit) {
  int k = 0;
#pragma unroll
  for (int row = 0; row < kInvariantRows; ++row) {
    if (keeps_invariant(row, L, n_max)) visit(row, k++);
  }
}

/// As `find_invariants`, for a subwarp that holds all of a centre's tensors, a quad of features in
/// each lane. Subwarps without a centre give a negative one.
template <int L, int kLanes, class T>
__device__ __forceinline__ void write_invariants(const Invariants<T>& j, int centre, int width,
                                                 const Quad<T> (&out)[components(L)]) {
  const int feature = lane_index() % kLanes * kQuad;
  T value[kQuad][kInvariantRows];
#pragma unroll
  for (int c = 0; c < kQuad; ++c) {
    T one[components(L)];
#pragma unroll
    for (int m = 0; m < components(L); ++m) one[m] = out[m][c];
    invariants<L, T>(one, value[c]);
  }
  const auto average = [&](auto term) {
    T sum = 0;
#pragma unroll
    for (int c = 0; c < kQuad; ++c) sum += feature + c < j.features ? term(c) : 0;
    return lane_sum<1, kLanes>(sum) / T(j.features);
  };
  Values<Values<T, kPaddedInvariants>, 2> moments{};
  for_each_invariant<L>(j.n_max, [&](int row, int k) {
    const T mean = j.normalised ? average([&](int c) { return value[c][row]; }) : 0;
    Quad<T> x;
#pragma unroll
    for (int c = 0; c < kQuad; ++c) x[c] = value[c][row] - mean;
    const T scale = j.normalised ? rsqrt(average([&](int c) { return x[c] * x[c]; }) + j.eps) : 1;
#pragma unroll
    for (int c = 0; c < kQuad; ++c) x[c] *= scale;
    if (centre >= 0 && feature < width) store(j.value[centre] + k * width + feature, x);
    moments[0][row] = mean;
    moments[1][row] = scale;
  });
  if (centre >= 0 && feature == 0) store(j.moments[centre], moments);
}

}  // namespace halo::hipnn::gpu
