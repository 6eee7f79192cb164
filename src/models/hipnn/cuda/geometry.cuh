// What a lane works out for its edge, and the sensitivities that follow from it.
#pragma once

#include "core/cuda/graph.h"
#include "models/hipnn/cuda/basis.h"
#include "models/hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

/// A bell's value, and `lean` such that its derivative by rho is -2 ln 2 lean value.
template <class T>
struct BellValue {
  T value, lean;

  __device__ __forceinline__ BellValue(const Bell<T>& bell, T rho) {
    const T t = bell.scale * rho + bell.shift;
    value = exp2(-t * t);
    lean = t * bell.scale;
  }
};

/// What the sensitivities need of an edge: s = envelope value, and
/// s' = (envelope_slope + tilt lean) value.
template <class T>
struct alignas(16) Radius {
  T rho, envelope, envelope_slope, tilt;

  __device__ __forceinline__ ValueSlope<T> sensitivity(const Bell<T>& bell) const {
    const BellValue<T> at(bell, rho);
    return {envelope * at.value, (envelope_slope + tilt * at.lean) * at.value};
  }
};

/// An edge that does not count has no envelope and an empty window.
template <class T>
struct Geometry {
  Vec3<T> u;
  T inverse_r;
  Radius<T> radius;
  int first, end;  ///< its `Window`

  __device__ __forceinline__ Geometry(const Basis<T>& basis, const Window* windows,
                                      const Vec3<T>& d, bool counts) {
    const T squared = dot(d, d);
    inverse_r = rsqrt(squared);
    u = {d.x * inverse_r, d.y * inverse_r, d.z * inverse_r};
    // The sensitivities are steep in r, so a Newton step gives it its last bits.
    const T guess = squared * inverse_r;
    const T r =
        counts ? fma(fma(-guess, guess, squared), inverse_r / 2, guess) : 2 * basis.envelope.cutoff;
    const int bin = min(static_cast<int>(r * basis.bins_per_length), kBins);
    const Window window = windows[bin];
    first = window.first;
    end = window.end;
    const ValueSlope<T> envelope = basis.envelope(r);
    const ValueSlope<T> rho =
        radial_coordinate(basis.radial, r, fma(fma(-r, inverse_r, T(1)), inverse_r, inverse_r));
    constexpr T kTwoLn2 = 1.3862943611198906;
    radius = {rho.value, envelope.value, envelope.slope, -kTwoLn2 * envelope.value * rho.slope};
  }
};

/// What a lane without an edge works on.
template <class T>
__device__ __forceinline__ Edge<T> no_edge() {
  return {{1, 0, 0}, 0};
}

/// Always true. A kernel that reads edges ahead must use all of each, or the compiler hands out the
/// row's register meanwhile, and the warp waits for the read.
template <class T>
__device__ __forceinline__ bool has_row(const Edge<T>& edge) {
  return edge.row >= 0;
}

/// A `Basis`'s arrays in shared memory, where other reads cannot hold them up or push them out.
template <class T, int kBells = kBand>
struct alignas(16) SharedBasis {
  Bell<T> bell[kBells];
  Window window[kBins + 1];

  /// Takes the bells from `first` on. The whole thread block calls it.
  __device__ __forceinline__ void fill(const Basis<T>& basis, int first) {
    const int last = basis.bands() * kBand - 1;
    for (int k = threadIdx.x; k < kBells; k += blockDim.x)
      bell[k] = basis.bell[min(first + k, last)];
    for (int k = threadIdx.x; k <= kBins; k += blockDim.x) window[k] = basis.window[k];
    __syncthreads();
  }
};

}  // namespace halo::hipnn::gpu
