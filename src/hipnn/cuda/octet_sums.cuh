// The two sums with sensitivities, for 8 edges and one pass, as products on tensor cores. x is a
// quantity of an edge and `table` one of an atom. Both have kTiles tiles of 16 features as their
// rows; the columns are edges for x, and sensitivities for the table.
#pragma once

#include "hipnn/cuda/geometry.cuh"
#include "hipnn/cuda/octet_product.cuh"

namespace halo::hipnn::gpu {

template <class P, int kTiles>
class OctetSums {
 public:
  using T = typename P::Real;

  /// For the batch whose lanes have these edges, and the pass that `bells` has.
  __device__ __forceinline__ OctetSums(const Bell<T>* bells, int first_nu, const Geometry<T>& edge)
      : bells_(bells) {
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      edges_of_[octet] = __ballot_sync(kAllLanes, edge.needs(first_nu + octet * kOctet, kOctet));
    }
  }

  /// Whether the 8 edges from `first` on, or any later ones, add anything.
  __device__ __forceinline__ bool has_work(int first) const { return (all() >> first & 0xff) != 0; }
  __device__ __forceinline__ bool has_work_from(int first) const {
    return first < kWarp && all() >> first != 0;
  }

  /// table[.][nu] += sum over edges of x[.][edge] s_nu. Tensor cores truncate as they add. That
  /// would show in the energy, so with `kRounds` their sums join the table by a rounded addition.
  template <bool kRounds>
  __device__ __forceinline__ void collect(int first, const Radius<T>* radii,
                                          const Quad<T> (&x)[kTiles],
                                          Quad<T> (&table)[kOctetsInPass][kTiles]) const {
    const Radius<T> even = radii[first + lane_index() % 4 * 2];
    const Radius<T> odd = radii[first + lane_index() % 4 * 2 + 1];
    Left<P> left[kTiles];
#pragma unroll
    for (int n = 0; n < kTiles; ++n) left[n] = as_left<P>(x[n]);
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if (!matters(octet, first)) continue;
      const Bell<T> bell = bells_[octet * kOctet + lane_index() / 4];
      const Right<P> s = as_right<P>(even.sensitivity(bell).value, odd.sensitivity(bell).value);
      Quad<T> part[kTiles] = {};
#pragma unroll
      for (int k = 0; k < P::kTerms * kTiles; ++k) {
        const int n = k % kTiles;
        P::add_term(k / kTiles, kRounds ? part[n] : table[octet][n], left[n], s);
      }
#pragma unroll
      for (int n = 0; n < kTiles && kRounds; ++n) add_scaled(table[octet][n], T(1), part[n]);
    }
  }

  /// x[.][edge] += sum over nu of table[.][nu] s_nu, and the same with s'_nu for `x_slope`.
  template <bool kWantsValue>
  __device__ __forceinline__ void expand(int first, const Radius<T>* radii,
                                         const Left<P> (&table)[kOctetsInPass][kTiles],
                                         Quad<T> (&x)[kTiles], Quad<T> (&x_slope)[kTiles]) const {
    const Radius<T> radius = radii[first + lane_index() / 4];
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if (!matters(octet, first)) continue;
      const auto bells = load<Values<Bell<T>, 2>>(bells_ + octet * kOctet + lane_index() % 4 * 2);
      const ValueSlope<T> even = radius.sensitivity(bells[0]);
      const ValueSlope<T> odd = radius.sensitivity(bells[1]);
      const Right<P> value = as_right<P>(even.value, odd.value);
      const Right<P> slope = as_right<P>(even.slope, odd.slope);
#pragma unroll
      for (int k = 0; k < P::kTerms * kTiles; ++k) {
        const int n = k % kTiles;
        if constexpr (kWantsValue) P::add_term(k / kTiles, x[n], table[octet][n], value);
        P::add_term(k / kTiles, x_slope[n], table[octet][n], slope);
      }
    }
  }

 private:
  __device__ __forceinline__ bool matters(int octet, int first) const {
    return (edges_of_[octet] & 0xffU << first) != 0;
  }
  __device__ __forceinline__ unsigned all() const {
    static_assert(kOctetsInPass == 3);
    return edges_of_[0] | edges_of_[1] | edges_of_[2];
  }

  const Bell<T>* bells_;
  unsigned edges_of_[kOctetsInPass];  ///< the lanes whose edges an octet of sensitivities reaches
};

}  // namespace halo::hipnn::gpu
