// sum[16][8] += left[16][8] right[8][8], by one warp, in each precision. Lane 4 g + t holds
//   of left and sum:  [g][2t], [g][2t + 1], [g + 8][2t], [g + 8][2t + 1]
//   of right:         [2t][g], [2t + 1][g]
// The instructions want other depth indices in a lane, but a sum does not depend on their order as
// long as both operands agree. With this order, one product's sum is the next one's left operand.
//
// A product is kTerms instructions, each of which waits for the one before. Callers therefore
// interleave the terms of several products.
#pragma once

#include "hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

/// Float32 from TF32, which has 11 bits and float32's range: x = high + low, and three products.
/// `precision fast` keeps only the high parts.
template <int kParts>
struct Tf32Product {
  using Real = float;
  static constexpr int kTerms = 2 * kParts - 1;

  template <int N>
  struct Operand {
    unsigned part[kParts][N];

    __device__ __forceinline__ void set(int k, float x) {
      if constexpr (kParts == 1) {
        // The tensor cores cut off the further bits. This gives back what that takes on average.
        part[0][k] = __float_as_uint(x * (1 + 0.72F / (1 << 11)));
      } else {
        constexpr unsigned kLastBit = 1U << 13;
        part[0][k] = (__float_as_uint(x) + kLastBit / 2) & ~(kLastBit - 1);
        part[1][k] = __float_as_uint(x - __uint_as_float(part[0][k]));
      }
    }
  };

  /// Tensor cores truncate as they add, so the small terms come first.
  __device__ __forceinline__ static void add_term(int term, Quad<float>& sum,
                                                  const Operand<4>& left, const Operand<2>& right) {
    const int order = kTerms - 1 - term;
    ptx::multiply_tf32(sum.value, left.part[order / 2], right.part[order % 2]);
  }
};

struct Float64Product {
  using Real = double;
  static constexpr int kTerms = 4;

  template <int N>
  struct Operand {
    double value[N];
    __device__ __forceinline__ void set(int k, double x) { value[k] = x; }
  };

  __device__ __forceinline__ static void add_term(int k, Quad<double>& sum, const Operand<4>& left,
                                                  const Operand<2>& right) {
    ptx::multiply_doubles(sum[k % 2 * 2], sum[k % 2 * 2 + 1], left.value[k], right.value[k / 2]);
  }
};

template <class P>
using Left = typename P::template Operand<4>;
template <class P>
using Right = typename P::template Operand<2>;

template <class P>
__device__ __forceinline__ Left<P> as_left(const Quad<typename P::Real>& x) {
  Left<P> left;
#pragma unroll
  for (int k = 0; k < 4; ++k) left.set(k, x[k % 2 * 2 + k / 2]);
  return left;
}

template <class P>
__device__ __forceinline__ Right<P> as_right(typename P::Real first, typename P::Real second) {
  Right<P> right;
  right.set(0, first);
  right.set(1, second);
  return right;
}

/// Calls `run` with the product for this precision.
template <class T, class Run>
void with_product(bool is_fast, const Run& run) {
  if constexpr (std::is_same_v<T, double>) {
    run(Float64Product{});
  } else if (is_fast) {
    run(Tf32Product<1>{});
  } else {
    run(Tf32Product<2>{});
  }
}

}  // namespace halo::hipnn::gpu
