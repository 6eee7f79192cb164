// The two sums with sensitivities, for 8 edges and one pass, as products on tensor cores. x is any
// quantity of an edge and `table` one of an atom. Both have kTiles tiles of 16 rows, such as
// features; the columns are edges for x, and sensitivities for the table.
#pragma once

#include "hipnn/cuda/octet_product.cuh"
#include "hipnn/cuda/walk.cuh"

namespace halo::hipnn::gpu {

template <class P, int kTiles>
struct OctetSums {
  using T = typename P::Real;
  using Bell = typename Basis<T>::Bell;

  const Bell* bell;  ///< the pass's first
  unsigned octets;   ///< of the pass, which matter to these edges

  __device__ __forceinline__ OctetSums(const Basis<T>& basis, int pass, unsigned all_octets)
      : bell(basis.bell + pass * kOctetsInPass * kOctet),
        octets(all_octets >> pass * kOctetsInPass & ((1U << kOctetsInPass) - 1)) {}

  /// table[.][nu] += sum over edges of x[.][edge] s_nu. Lane 4 g + t gives the radii of the edges
  /// 2 t and 2 t + 1.
  __device__ __forceinline__ void collect(const Quad<T> (&x)[kTiles], const Radius<T>& even,
                                          const Radius<T>& odd,
                                          Quad<T> (&table)[kOctetsInPass][kTiles]) const {
    Left<P> left[kTiles];
#pragma unroll
    for (int n = 0; n < kTiles; ++n) left[n] = as_left<P>(x[n]);
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if ((octets >> octet & 1) == 0) continue;
      const Bell mine = bell[octet * kOctet + lane_index() / 4];
      const Right<P> s = as_right<P>(even.sensitivity(mine).value, odd.sensitivity(mine).value);
#pragma unroll
      for (int n = 0; n < kTiles; ++n) P::add(table[octet][n], left[n], s);
    }
  }

  /// x[.][edge] += sum over nu of table[.][nu] s_nu, and the same with s'_nu for `x_slope`. Lane
  /// 4 g + t gives the radius of edge g.
  template <bool kWantsValue = true>
  __device__ __forceinline__ void expand(const Left<P> (&table)[kOctetsInPass][kTiles],
                                         const Radius<T>& radius, Quad<T> (&x)[kTiles],
                                         Quad<T> (&x_slope)[kTiles]) const {
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if ((octets >> octet & 1) == 0) continue;
      const auto mine = load<Values<Bell, 2>>(bell + octet * kOctet + lane_index() % 4 * 2);
      const ValueSlope<T> even = radius.sensitivity(mine[0]);
      const ValueSlope<T> odd = radius.sensitivity(mine[1]);
      const Right<P> value = as_right<P>(even.value, odd.value);
      const Right<P> slope = as_right<P>(even.slope, odd.slope);
#pragma unroll
      for (int n = 0; n < kTiles; ++n) {
        if constexpr (kWantsValue) P::add(x[n], table[octet][n], value);
        P::add(x_slope[n], table[octet][n], slope);
      }
    }
  }
};

}  // namespace halo::hipnn::gpu
