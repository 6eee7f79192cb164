// sum[16 rows][8 columns] += a[16 rows][16] b[8 columns][16], by one warp.
//
// Lane 4 g + t holds the quad t of a's rows g and g + 8 and of b's column g, and the sums of those
// rows for the columns 2 t and 2 t + 1. The instructions want other depth indices in a lane, but a
// sum does not depend on their order as long as a and b agree.
#pragma once

#include "hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

template <class T>
struct Operand;

/// x = high + low, each of TF32's 11 bits. Three products then have float32's accuracy.
template <>
struct Operand<float> {
  unsigned high[kQuad], low[kQuad];

  Operand() = default;
  __device__ __forceinline__ explicit Operand(const Quad<float>& x) {
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      high[k] = (__float_as_uint(x[k]) + 0x1000U) & 0xffffe000U;
      low[k] = __float_as_uint(x[k] - __uint_as_float(high[k]));
    }
  }
};

template <>
struct Operand<double> {
  Quad<double> value;

  Operand() = default;
  __device__ __forceinline__ explicit Operand(const Quad<double>& x) : value(x) {}
};

__device__ __forceinline__ void multiply_tf32(Quad<float>& sum, const unsigned* upper,
                                              const unsigned* lower, const unsigned* b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(b[0]), "r"(b[1]));
}

/// Tensor cores truncate as they add. So each step starts from zero, small terms first, and joins
/// the running sum through an ordinary, rounded addition.
template <int N>
__device__ __forceinline__ void multiply(Quad<float> (&sum)[N], const Operand<float>& upper,
                                         const Operand<float>& lower,
                                         const Operand<float> (&b)[N]) {
  Quad<float> step[N] = {};
#pragma unroll
  for (int k = 0; k < kQuad; k += 2) {
#pragma unroll
    for (int n = 0; n < N; ++n) multiply_tf32(step[n], upper.low + k, lower.low + k, b[n].high + k);
#pragma unroll
    for (int n = 0; n < N; ++n)
      multiply_tf32(step[n], upper.high + k, lower.high + k, b[n].low + k);
  }
#pragma unroll
  for (int k = 0; k < kQuad; k += 2) {
#pragma unroll
    for (int n = 0; n < N; ++n)
      multiply_tf32(step[n], upper.high + k, lower.high + k, b[n].high + k);
  }
#pragma unroll
  for (int n = 0; n < N; ++n) add_scaled(sum[n], 1.0F, step[n]);
}

__device__ __forceinline__ void multiply_fp64(double& left, double& right, double a, double b) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(left), "+d"(right)
      : "d"(a), "d"(b));
}

template <int N>
__device__ __forceinline__ void multiply(Quad<double> (&sum)[N], const Operand<double>& upper,
                                         const Operand<double>& lower,
                                         const Operand<double> (&b)[N]) {
#pragma unroll
  for (int k = 0; k < kQuad; ++k) {
#pragma unroll
    for (int n = 0; n < N; ++n) {
      multiply_fp64(sum[n][0], sum[n][1], upper.value[k], b[n].value[k]);
      multiply_fp64(sum[n][2], sum[n][3], lower.value[k], b[n].value[k]);
    }
  }
}

}  // namespace halo::hipnn::gpu
