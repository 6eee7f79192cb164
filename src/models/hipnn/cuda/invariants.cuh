// HIP-HOP-NN's invariants and their group norm. A *team* of threads shares a centre's features: a
// subwarp of kLanes lanes, or a thread block.
#pragma once

#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/cuda/lanes.cuh"
#include "models/hipnn/formulas/harmonics.h"
#include "models/hipnn/formulas/invariants.h"

namespace halo::hipnn::gpu {

template <class T>
using ByInvariant = Values<T, kPaddedInvariants>;

/// Calls visit(row, k) for the model's k-th invariant, with `row` known at compile time.
template <int L, class Visit>
__device__ __forceinline__ void for_each_invariant(int n_max, Visit visit) {
  int k = 0;
#pragma unroll
  for (int row = 0; row < kInvariantRows; ++row) {
    if (keeps_invariant(row, L, n_max)) visit(row, k++);
  }
}

constexpr int kWholeBlock = 256;  ///< as kLanes: a thread block of up to so many threads

template <int kLanes>
struct Team {
  __device__ __forceinline__ static int member() { return static_cast<int>(threadIdx.x % kLanes); }

  /// Turns each member's sums into means over the features.
  template <int L, class T>
  __device__ __forceinline__ static void average(ByInvariant<T>& sums, int features) {
    static_assert(kInvariantRows <= kPaddedInvariants && kPaddedInvariants == 16);
    const T weight = 1 / T(features);
    if constexpr (kLanes < 16) {
      for_each_invariant<L>(
          kMostDegree, [&](int row, int) { sums[row] = weight * lane_sum<1, kLanes>(sums[row]); });
    } else {
      // A lane for each row.
#pragma unroll
      for (int level = 0; level < 4; ++level) {
#pragma unroll
        for (int k = 0; k < 8; ++k) {
          if (k < 8 >> level) sums[k] = fold(1 << level, sums[2 * k], sums[2 * k + 1]);
        }
      }
      const T mean = weight * over_warps(lane_sum<16, std::min(kLanes, kWarp)>(sums[0]));
      sums = {};
      for_each_invariant<L>(
          kMostDegree, [&](int row, int) { sums[row] = __shfl_sync(kAllLanes, mean, row, 16); });
    }
  }

 private:
  template <class T>
  __device__ __forceinline__ static T over_warps(T sum) {
    if constexpr (kLanes > kWarp) {
      __shared__ T of_warp[kLanes / kWarp][kWarp];
      __syncthreads();
      of_warp[warp_in_block()][lane_index()] = sum;
      __syncthreads();
      sum = 0;
      for (int warp = 0; warp < blockDim.x / kWarp; ++warp) sum += of_warp[warp][lane_index()];
    }
    return sum;
  }
};

/// The invariants I of N adjacent features.
template <int L, class T, int N>
struct PackOfInvariants {
  int feature;
  T value[N][kInvariantRows];

  /// out(m, c) gives the tensors.
  template <class Out>
  __device__ __forceinline__ PackOfInvariants(int first, Out out) : feature(first) {
#pragma unroll
    for (int c = 0; c < N; ++c) {
      T one[components(L)];
#pragma unroll
      for (int m = 0; m < components(L); ++m) one[m] = out(m, c);
      invariants<L, T>(one, value[c]);
    }
  }
};

/// Writes I, or with a group norm J = (I - mean I) / sqrt(var I + eps). sweep(visit) calls
/// visit(pack) for each of the member's packs. Teams without a centre give a negative one.
template <int L, int kLanes, int N, class T, class Sweep>
__device__ __forceinline__ void write_invariants(const Invariants<T>& j, int centre, int width,
                                                 Sweep sweep) {
  const auto average_of = [&](auto term) {
    ByInvariant<T> sums{};
    sweep([&](const PackOfInvariants<L, T, N>& pack) {
#pragma unroll
      for (int c = 0; c < N; ++c) {
        if (pack.feature + c >= j.features) continue;
        for_each_invariant<L>(kMostDegree,
                              [&](int row, int) { sums[row] += term(pack.value[c][row], row); });
      }
    });
    Team<kLanes>::template average<L>(sums, j.features);
    return sums;
  };
  ByInvariant<T> mean{};
  ByInvariant<T> scale{};
  if (j.normalised) {
    mean = average_of([](T value, int) { return value; });
    scale = average_of([&](T value, int row) { return (value - mean[row]) * (value - mean[row]); });
  }
  for_each_invariant<L>(
      j.n_max, [&](int row, int) { scale[row] = j.normalised ? rsqrt(scale[row] + j.eps) : 1; });
  if (centre < 0) return;
  if (Team<kLanes>::member() == 0) {
    store(j.moments[centre], Values<ByInvariant<T>, 2>{{mean, scale}});
  }
  sweep([&](const PackOfInvariants<L, T, N>& pack) {
    if (pack.feature >= width) return;
    for_each_invariant<L>(j.n_max, [&](int row, int k) {
      Values<T, N> x;
#pragma unroll
      for (int c = 0; c < N; ++c) x[c] = (pack.value[c][row] - mean[row]) * scale[row];
      store(j.value[centre] + k * width + pack.feature, x);
    });
  });
}

/// Replaces a centre's tensors by dE/d out. tensors(feature)[m] is a reference to one of them.
/// dE/dI = (dE/dJ - J mean(J dE/dJ)) / sqrt(var I + eps), as the weights have left dE/dJ no mean.
/// The padding's tensors are zero and stay so.
template <int L, int kLanes, class T, class TensorsOf>
__device__ __forceinline__ void differentiate_tensors(const Invariants<T>& j, int centre, int width,
                                                      TensorsOf tensors) {
  const auto moments = load_constant<Values<ByInvariant<T>, 2>>(j.moments[max(centre, 0)]);
  T out[components(L)];
  T normalised[kInvariantRows];
  T grad[kInvariantRows] = {};
  const auto read = [&](int feature) {
    const T* const first = j.value[centre] + feature;
    for_each_invariant<L>(j.n_max, [&](int row, int k) { grad[row] = __ldg(first + k * width); });
    const auto place = tensors(feature);
#pragma unroll
    for (int m = 0; m < components(L); ++m) out[m] = place[m];
    invariants<L, T>(out, normalised);
#pragma unroll
    for (int row = 0; row < kInvariantRows; ++row) {
      normalised[row] = (normalised[row] - moments[0][row]) * moments[1][row];
    }
  };
  const int end = centre < 0 ? 0 : j.features;
  ByInvariant<T> overlap{};
  int feature = Team<kLanes>::member();
#pragma unroll 1
  for (; feature < end; feature += kLanes) {
    read(feature);
#pragma unroll
    for (int row = 0; row < kInvariantRows; ++row) overlap[row] += grad[row] * normalised[row];
  }
  if (j.normalised) Team<kLanes>::template average<L>(overlap, j.features);
  feature -= kLanes;  // going back, the last one need not be read again
#pragma unroll 1
  while (feature >= 0) {
    T grad_value[kInvariantRows] = {};
    for_each_invariant<L>(j.n_max, [&](int row, int) {
      const T along = j.normalised ? overlap[row] : 0;
      grad_value[row] = (grad[row] - normalised[row] * along) * moments[1][row];
    });
    invariants_gradient<L, T>(out, grad_value, out);
    const auto place = tensors(feature);
#pragma unroll
    for (int m = 0; m < components(L); ++m) place[m] = out[m];
    if ((feature -= kLanes) >= 0) read(feature);
  }
}

}  // namespace halo::hipnn::gpu
