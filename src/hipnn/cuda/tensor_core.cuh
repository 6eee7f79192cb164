// sum[16 rows][8 columns] += a[16 rows][16] b[8 columns][16], by one warp, with a in a panel in
// shared memory. Lane 4 g + t holds the sums of rows g and g + 8 for the columns 2 t and 2 t + 1.
// A panel's row has kDepth values and one spare quad, which also staggers the rows over the banks.
#pragma once

#include <cuda_fp16.h>

#include "hipnn/cuda/dense.h"
#include "hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

template <class T, int kDepth>
struct Panel;

/// Float32 from half precision: x = (high + low) / scale, with 11 bits in each part, and
/// a b = high high + high low + low high. A row's scale is the power of two that lifts its largest
/// value to the top of half's range, so the row may have any magnitude. A prepared row holds its
/// high parts, its low parts and 1 / scale.
template <int kDepth>
struct Panel<float, kDepth> {
  static constexpr int kStride = kDepth + kQuad;

  /// A row's kLanes lanes call it together, each with its quad.
  template <int kLanes>
  __device__ __forceinline__ static void prepare(float* row, int column, const Quad<float>& x) {
    unsigned largest =
        __float_as_uint(fmaxf(fmaxf(fabsf(x[0]), fabsf(x[1])), fmaxf(fabsf(x[2]), fabsf(x[3]))));
    if constexpr (kLanes == kWarp) {
      largest = __reduce_max_sync(kAllLanes, largest);
    } else {
#pragma unroll
      for (int bit = 1; bit < kLanes; bit *= 2) {
        largest = max(largest, __shfl_xor_sync(kAllLanes, largest, bit));
      }
    }
    __syncwarp();                        // the row is rewritten in place
    constexpr unsigned kOne = 1U << 23;  // of a float's exponent
    const unsigned inverse_scale =
        max(largest & 0x7f800000U, (kHalfTop + 1) * kOne) - kHalfTop * kOne;
    const float scale = __uint_as_float(254 * kOne - inverse_scale);
    struct alignas(8) Halves {
      __half2 pair[2];
    } high, low;
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const float2 scaled{x[2 * k] * scale, x[2 * k + 1] * scale};
      high.pair[k] = __float22half2_rn(scaled);
      const float2 rounded = __half22float2(high.pair[k]);
      low.pair[k] = __floats2half2_rn(scaled.x - rounded.x, scaled.y - rounded.y);
    }
    store(row + column / 2, high);
    store(row + (kDepth + column) / 2, low);
    if (column == 0) row[kDepth] = __uint_as_float(inverse_scale);
  }

  /// 16 prepared rows.
  class Rows {
   public:
    Rows() = default;
    __device__ __forceinline__ explicit Rows(const float* rows)
        : address_(static_cast<unsigned>(__cvta_generic_to_shared(
              rows + lane_index() % 16 * kStride + lane_index() / 16 * kQuad))),
          upper_scale_(rows[lane_index() / 4 * kStride + kDepth]),
          lower_scale_(rows[(lane_index() / 4 + 8) * kStride + kDepth]) {}

    /// Tensor cores truncate as they add. So each step starts from zero, small terms first, and
    /// joins the running sum through an ordinary, rounded addition.
    template <int N>
    __device__ __forceinline__ void multiply(int step, const Quad<float> (&b)[N],
                                             Quad<float> (&sum)[N]) const {
      const uint4 high = load_tile(address_ + 2 * step * kStepDepth);
      const uint4 low = load_tile(address_ + 2 * (step * kStepDepth + kDepth));
      Quad<float> part[N] = {};
#pragma unroll
      for (int n = 0; n < N; ++n) multiply_halves(part[n], high, b[n][2], b[n][3]);
#pragma unroll
      for (int n = 0; n < N; ++n) multiply_halves(part[n], low, b[n][0], b[n][1]);
#pragma unroll
      for (int n = 0; n < N; ++n) multiply_halves(part[n], high, b[n][0], b[n][1]);
#pragma unroll
      for (int n = 0; n < N; ++n) {
#pragma unroll
        for (int c = 0; c < kQuad; ++c)
          sum[n][c] += part[n][c] * (c < 2 ? upper_scale_ : lower_scale_);
      }
    }

   private:
    __device__ __forceinline__ static uint4 load_tile(unsigned address) {
      uint4 a;
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
                   : "r"(address)
                   : "memory");
      return a;
    }

    /// Each word of b carries two halves.
    __device__ __forceinline__ static void multiply_halves(Quad<float>& sum, const uint4& a,
                                                           float b_first, float b_second) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
          : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(__float_as_uint(b_first)),
            "r"(__float_as_uint(b_second)));
    }

    unsigned address_;
    float upper_scale_, lower_scale_;
  };
};

/// A lane takes quad t of a row and of a column. The instruction wants other depth indices in a
/// lane, but a sum does not depend on their order as long as a and b agree.
template <int kDepth>
struct Panel<double, kDepth> {
  static constexpr int kStride = kDepth + kQuad;

  template <int kLanes>
  __device__ __forceinline__ static void prepare(double* row, int column, const Quad<double>& x) {
    store(row + column, x);
  }

  class Rows {
   public:
    Rows() = default;
    __device__ __forceinline__ explicit Rows(const double* rows)
        : mine_(rows + lane_index() / 4 * kStride + lane_index() % 4 * kQuad) {}

    template <int N>
    __device__ __forceinline__ void multiply(int step, const Quad<double> (&b)[N],
                                             Quad<double> (&sum)[N]) const {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto a = load<Quad<double>>(mine_ + 8 * half * kStride + step * kStepDepth);
#pragma unroll
        for (int k = 0; k < kQuad; ++k) {
#pragma unroll
          for (int n = 0; n < N; ++n) {
            asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                : "+d"(sum[n][2 * half]), "+d"(sum[n][2 * half + 1])
                : "d"(a[k]), "d"(b[n][k]));
          }
        }
      }
    }

   private:
    const double* mine_;
  };
};

}  // namespace halo::hipnn::gpu
