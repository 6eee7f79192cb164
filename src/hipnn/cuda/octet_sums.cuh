// The two sums with sensitivities, for a *run* of kOctets times 8 edges and one pass, as products
// on tensor cores. x is a quantity of an edge, and `table` one of an atom. Both come as kTiles tiles
// whose rows are 16 features. The columns are 8 edges for x, and 8 sensitivities for the table.
#pragma once

#include "hipnn/cuda/geometry.cuh"
#include "hipnn/cuda/octet_product.cuh"

namespace halo::hipnn::gpu {

/// Which octets of a pass's sensitivities reach the edges of a batch.
class Reach {
 public:
  /// All lanes call it, each with its edge.
  template <class T>
  __device__ __forceinline__ Reach(const Geometry<T>& edge, int first_nu) {
    const bool is_in_pass = edge.first < first_nu + kPass;
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      edges_[octet] = __ballot_sync(kAllLanes, is_in_pass && edge.end > first_nu + octet * kOctet);
    }
  }

  __device__ __forceinline__ bool has_any_from(int first) const {
    return first < kWarp && edges_[0] >> first != 0;
  }

  /// Counts up to the last octet that matters to `count` edges from `first` on. The earlier octets
  /// are nearly always needed too: with rho = 1/r they belong to the many distant neighbours.
  __device__ __forceinline__ int octets(int first, int count) const {
    const unsigned these = ((1U << count) - 1) << first;
    int octets = 0;
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) octets += (edges_[octet] & these) != 0;
    return octets;
  }

 private:
  unsigned edges_[kOctetsInPass];
};

/// table[.][nu] += sum over edges of x[.][edge] s_nu
template <class P, int kOctets>
class Collector {
 public:
  using T = typename P::Real;

  __device__ __forceinline__ Collector(const Bell<T>* bells, const Radius<T>* radii, int octets)
      : octets_(octets) {
    Radius<T> mine[kOctets][2];
#pragma unroll
    for (int k = 0; k < 2 * kOctets; ++k) {
      mine[k / 2][k % 2] = radii[k / 2 * kOctet + lane_index() % 4 * 2 + k % 2];
    }
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if (octet > 0 && octet >= octets) break;
      const Bell<T> bell = bells[octet * kOctet + lane_index() / 4];
#pragma unroll
      for (int k = 0; k < kOctets; ++k) {
        s_[octet][k] =
            as_right<P>(mine[k][0].sensitivity(bell).value, mine[k][1].sensitivity(bell).value);
      }
    }
  }

  /// Tensor cores truncate as they add. That would show in the energy, so with `Split::rounded`
  /// their sums also join the table by a rounded addition.
  template <Split kSplit, int kTiles>
  __device__ __forceinline__ void add(const Quad<T> (&x)[kOctets][kTiles],
                                      Quad<T> (&table)[kOctetsInPass][kTiles]) const {
    constexpr bool kRounds = kSplit == Split::rounded && P::kTerms == 3;
    constexpr int kCount = kOctets * kTiles;
    Left<P> left[kCount];
#pragma unroll
    for (int k = 0; k < kCount; ++k) left[k] = as_left<P, kSplit>(x[k / kTiles][k % kTiles]);
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if (octet > 0 && octet >= octets_) break;
      Quad<T> part[kTiles] = {};
#pragma unroll
      for (int k = 0; k < P::kTerms * kCount; ++k) {
        P::add_term(k / kCount, kRounds ? part[k % kTiles] : table[octet][k % kTiles],
                    left[k % kCount], s_[octet][k % kCount / kTiles]);
      }
#pragma unroll
      for (int n = 0; n < kTiles && kRounds; ++n) add_scaled(table[octet][n], T(1), part[n]);
    }
  }

 private:
  int octets_;
  Right<P> s_[kOctetsInPass][kOctets];
};

/// x[.][edge] += sum over nu of table[.][nu] s_nu, and the same with s'_nu for its slope.
template <class P, int kOctets, bool kWantsValue>
class Expander {
 public:
  using T = typename P::Real;

  __device__ __forceinline__ Expander(const Bell<T>* bells, const Radius<T>* radii, int octets)
      : octets_(octets) {
    Radius<T> mine[kOctets];
#pragma unroll
    for (int k = 0; k < kOctets; ++k) mine[k] = radii[k * kOctet + lane_index() / 4];
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if (octet > 0 && octet >= octets) break;
      const auto two = load<Values<Bell<T>, 2>>(bells + octet * kOctet + lane_index() % 4 * 2);
#pragma unroll
      for (int k = 0; k < kOctets; ++k) {
        const ValueSlope<T> even = mine[k].sensitivity(two[0]);
        const ValueSlope<T> odd = mine[k].sensitivity(two[1]);
        value_[octet][k] = as_right<P>(even.value, odd.value);
        slope_[octet][k] = as_right<P>(even.slope, odd.slope);
      }
    }
  }

  template <int kTiles>
  __device__ __forceinline__ void add(const Quad<T> (&table)[kOctetsInPass][kTiles],
                                      Quad<T> (&x)[kOctets][kTiles],
                                      Quad<T> (&x_slope)[kOctets][kTiles]) const {
    constexpr int kCount = kOctets * kTiles;
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if (octet > 0 && octet >= octets_) break;
      Left<P> left[kTiles];
#pragma unroll
      for (int n = 0; n < kTiles; ++n) left[n] = as_left<P, Split::cut>(table[octet][n]);
#pragma unroll
      for (int k = 0; k < P::kTerms * kCount; ++k) {
        const int n = k % kTiles;
        const int edges = k % kCount / kTiles;
        if constexpr (kWantsValue) P::add_term(k / kCount, x[edges][n], left[n], value_[octet][edges]);
        P::add_term(k / kCount, x_slope[edges][n], left[n], slope_[octet][edges]);
      }
    }
  }

 private:
  int octets_;
  Right<P> value_[kOctetsInPass][kOctets];
  Right<P> slope_[kOctetsInPass][kOctets];
};

}  // namespace halo::hipnn::gpu
