// sum[16][8] += left[16][8] right[8][8], by one warp, in each precision. Lane 4 g + t holds
//   of left and sum:  [g][2t], [g][2t + 1], [g + 8][2t], [g + 8][2t + 1]
//   of right:         [2t][g], [2t + 1][g]
// The instructions want other depth indices in a lane, but a sum does not depend on their order as
// long as both operands agree. With this order, one product's sum is the next one's left operand.
//
// A product is kTerms instructions, each of which waits for the one before. Callers therefore
// interleave the terms of several products.
#pragma once

#include "models/hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

/// How the high part of an operand is found. Cutting is cheaper, and loses 7e-8 on average.
enum class Split : bool { rounded, cut };

/// Float32 from TF32, which has 11 bits and float32's range: x = high + low, and three products.
/// `precision fast` keeps only the high parts.
template <int kParts>
struct Tf32Product {
  using Real = float;
  static constexpr int kTerms = 2 * kParts - 1;

  template <int N>
  struct Operand {
    unsigned part[kParts][N];

    /// The tensor cores cut off an operand's further bits. If both operands' high parts were cut,
    /// the product of their low parts, which is left out, would always have the same sign.
    template <Split kSplit>
    __device__ __forceinline__ void set(int k, float x) {
      if constexpr (kParts == 1) {
        part[0][k] = __float_as_uint(x * (1 + 0.72F / (1 << 11)));  // what the cut takes on average
      } else {
        // Veltkamp's split rounds.
        const float high =
            kSplit == Split::cut ? ptx::cut_to_tf32(x) : fmaf(x, -8192, __fmul_rn(x, 8193));
        part[0][k] = __float_as_uint(high);
        part[1][k] = __float_as_uint(x - high);
      }
    }
  };

  /// Tensor cores truncate as they add, so the small terms come first.
  __device__ __forceinline__ static void add_term(int term, Quad<float>& sum,
                                                  const Operand<4>& left, const Operand<2>& right) {
    const int order = kTerms - 1 - term;
    ptx::multiply_tf32(sum.value, left.part[order / 2], right.part[order % 2]);
  }

  /// A left operand of depth 4: [g][t] and [g + 8][t].
  struct HalfLeft : Operand<2> {
    HalfLeft() = default;
    __device__ __forceinline__ HalfLeft(float upper, float lower) {
      this->template set<Split::cut>(0, upper);
      this->template set<Split::cut>(1, lower);
    }
  };

  /// For products of depth 4, with this lane's right[t][g]. The low parts fill up the depth.
  template <int N>
  __device__ __forceinline__ static void add_half(Quad<float> (&sum)[N], const HalfLeft (&left)[N],
                                                  float value) {
    Operand<1> right;
    right.template set<Split::rounded>(0, value);
#pragma unroll
    for (int n = 0; n < N; ++n) {
      ptx::multiply_tf32(sum[n].value, left[n].part[0][0], left[n].part[0][1],
                         right.part[kParts - 1][0]);
    }
    if constexpr (kParts == 2) {
#pragma unroll
      for (int n = 0; n < N; ++n) {
        const auto& part = left[n].part;
        ptx::multiply_tf32(sum[n].value, {part[0][0], part[0][1], part[1][0], part[1][1]},
                           {right.part[0][0], right.part[0][0]});
      }
    }
  }
};

struct Float64Product {
  using Real = double;
  static constexpr int kTerms = 1;

  template <int N>
  struct Operand {
    double value[N];
    template <Split>
    __device__ __forceinline__ void set(int k, double x) {
      value[k] = x;
    }
  };

  __device__ __forceinline__ static void add_term(int /*term*/, Quad<double>& sum,
                                                  const Operand<4>& left, const Operand<2>& right) {
    ptx::multiply_doubles(sum.value, left.value, right.value);
  }

  struct HalfLeft {
    double upper, lower;
  };

  template <int N>
  __device__ __forceinline__ static void add_half(Quad<double> (&sum)[N], const HalfLeft (&left)[N],
                                                  double right) {
#pragma unroll
    for (int n = 0; n < N; ++n) {
      ptx::multiply_doubles(sum[n].value, left[n].upper, right);
      ptx::multiply_doubles(sum[n].value + 2, left[n].lower, right);
    }
  }
};

template <class P>
using Left = typename P::template Operand<4>;
template <class P>
using Right = typename P::template Operand<2>;

template <class P, Split kSplit>
__device__ __forceinline__ Left<P> as_left(const Quad<typename P::Real>& x) {
  Left<P> left;
#pragma unroll
  for (int k = 0; k < 4; ++k) left.template set<kSplit>(k, x[k % 2 * 2 + k / 2]);
  return left;
}

template <class P, Split kSplit = Split::rounded>
__device__ __forceinline__ Right<P> as_right(typename P::Real first, typename P::Real second) {
  Right<P> right;
  right.template set<kSplit>(0, first);
  right.template set<kSplit>(1, second);
  return right;
}

/// sums[n] += weights[16][16] right(n)[16][8], where lane 4 g + t has a quad of column g. `squares`
/// are the weights as left operands, for the quads' first two values and for the others. Tensor
/// cores truncate as they add, so the small terms come first, and the last addition is a plain one.
template <class P, int N, class Column, class T = typename P::Real>
__device__ __forceinline__ void add_products(Quad<T> (&sums)[N], const Quad<T> (&squares)[2],
                                             Column column) {
  Left<P> left[2];
#pragma unroll
  for (int k = 0; k < 2 * kQuad; ++k)
    left[k / kQuad].template set<Split::cut>(k % kQuad, squares[k / kQuad][k % kQuad]);
#pragma unroll
  for (int n = 0; n < N; ++n) {
    const Quad<T> quad = column(n);
    const Right<P> right[2] = {as_right<P>(quad[0], quad[1]), as_right<P>(quad[2], quad[3])};
    Quad<T> product{};
#pragma unroll
    for (int k = 0; k < 2 * P::kTerms; ++k) P::add_term(k / 2, product, left[k % 2], right[k % 2]);
    add_scaled(sums[n], T(1), product);
  }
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
