// sum[16 rows][8 columns] += a[16 rows][16] b[8 columns][16], by one warp, with a in a panel in
// shared memory. Lane 4 g + t holds the sums of rows g and g + 8 for the columns 2 t and 2 t + 1.
// A panel's row has kDepth values, each in kParts parts, and one spare quad, which also staggers
// the rows over the banks.
#pragma once

#include <cuda_fp16.h>

#include "hipnn/cuda/dense.h"
#include "hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

template <class T, int kDepth, int kParts>
struct Panel;

/// After Ootomo and Yokota, Int. J. High Perform. Comput. Appl. 36, 475 (2022).
/// Float32 from half precision: x = (x0 + x1) / scale, with 11 bits in each part, and
/// a b = sum of ai bj over i + j < kParts. Two parts lose the last bit of one value in four, which
/// the rounding of a long sum hides; `precision fast` takes one. A row's scale is the power of two that lifts
/// its largest value to the top of half's range, so the row may have any magnitude. A prepared row
/// holds all first parts, then all second parts, and then 1 / scale.
template <int kDepth, int kParts>
struct Panel<float, kDepth, kParts> {
  static constexpr int kScale = kDepth;  // a row is a float's size, as it is filled in place
  static constexpr int kStride = kScale + kQuad;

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
    float2 rest[2] = {{x[0] * scale, x[1] * scale}, {x[2] * scale, x[3] * scale}};
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      struct alignas(8) Halves {
        __half2 pair[2];
      } halves;
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        halves.pair[k] = __float22half2_rn(rest[k]);
        const float2 rounded = __half22float2(halves.pair[k]);
        rest[k] = {rest[k].x - rounded.x, rest[k].y - rounded.y};
      }
      store(row + (part * kDepth + column) / 2, halves);
    }
    if (column == 0) row[kScale] = __uint_as_float(inverse_scale);
  }

  /// A lane's four weights of a tile: two words for each part.
  using Fragment = Values<unsigned, 2 * kParts>;

  /// 16 prepared rows.
  class Rows {
   public:
    Rows() = default;
    __device__ __forceinline__ explicit Rows(const float* rows)
        : address_(ptx::shared_address(rows + lane_index() % 16 * kStride +
                                       lane_index() / 16 * kQuad)),
          upper_scale_(rows[lane_index() / 4 * kStride + kScale]),
          lower_scale_(rows[(lane_index() / 4 + 8) * kStride + kScale]) {}

    /// Tensor cores truncate as they add. So each step starts from zero, small terms first, and
    /// joins the running sum through an ordinary, rounded addition.
    template <int N>
    __device__ __forceinline__ void multiply(int step, const Fragment (&b)[N],
                                             Quad<float> (&sum)[N]) const {
      uint4 a[kParts];
#pragma unroll
      for (int i = 0; i < kParts; ++i) {
        a[i] = ptx::load_tile(address_ + 2 * (step * kStepDepth + i * kDepth));
      }
      Quad<float> term[N] = {};
#pragma unroll
      for (int order = kParts - 1; order >= 0; --order) {
#pragma unroll
        for (int i = 0; i <= order; ++i) {
#pragma unroll
          for (int n = 0; n < N; ++n) {
            ptx::multiply_halves(term[n].value, a[i], b[n][2 * (order - i)], b[n][2 * (order - i) + 1]);
          }
        }
      }
#pragma unroll
      for (int n = 0; n < N; ++n) {
#pragma unroll
        for (int c = 0; c < kQuad; ++c) {
          sum[n][c] += term[n][c] * (c < 2 ? upper_scale_ : lower_scale_);
        }
      }
    }

   private:
    unsigned address_;
    float upper_scale_, lower_scale_;
  };
};

/// A lane takes quad t of a row and of a column. The instruction wants other depth indices in a
/// lane, but a sum does not depend on their order as long as a and b agree.
template <int kDepth>
struct Panel<double, kDepth, 1> {
  static constexpr int kStride = kDepth + kQuad;

  template <int kLanes>
  __device__ __forceinline__ static void prepare(double* row, int column, const Quad<double>& x) {
    store(row + column, x);
  }

  using Fragment = Quad<double>;

  class Rows {
   public:
    Rows() = default;
    __device__ __forceinline__ explicit Rows(const double* rows)
        : mine_(rows + lane_index() / 4 * kStride + lane_index() % 4 * kQuad) {}

    template <int N>
    __device__ __forceinline__ void multiply(int step, const Fragment (&b)[N],
                                             Quad<double> (&sum)[N]) const {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto a = load<Quad<double>>(mine_ + 8 * half * kStride + step * kStepDepth);
#pragma unroll
        for (int k = 0; k < kQuad; ++k) {
#pragma unroll
          for (int n = 0; n < N; ++n) {
            ptx::multiply_doubles(sum[n][2 * half], sum[n][2 * half + 1], a[k], b[n][k]);
          }
        }
      }
    }

   private:
    const double* mine_;
  };
};

}  // namespace halo::hipnn::gpu
