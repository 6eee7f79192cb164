// A float32 product of a warp's 16 rows with weights in shared memory, from products of halves:
// x = (x0 + x1) / scale, with 11 bits in each part, and a b = a0 b0 + a0 b1 + a1 b0. Where
// the weights have a third part, a0 b2 + a1 b1 count too.
// After Ootomo and Yokota, Int. J. High Perform. Comput. Appl. 36, 475 (2022).
#pragma once

#include <cuda_fp16.h>

#include "models/hipnn/cuda/dense.h"
#include "models/hipnn/cuda/group_instructions.cuh"
#include "models/hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

/// Lane 4 g + t holds, of the rows g and g + 8, the quad t of each tile of 16 features.
template <int kTiles>
using Features = Values<Values<Quad<float>, 2>, kTiles>;

/// Rows as the left operand.
template <int kTiles>
struct Halves {
  uint4 part[kTiles][2];
  float unit[2];  ///< 1 / scale, of the two rows

  /// A power of two lifts each row's largest value to the top of half's range.
  __device__ __forceinline__ explicit Halves(const Features<kTiles>& x) {
    float scale[2];
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      Quad<float> most;
#pragma unroll
      for (int c = 0; c < kTiles * kQuad; ++c) {
        const float size = fabsf(x[c / kQuad][k][c % kQuad]);
        most[c % kQuad] = c < kQuad ? size : fmaxf(most[c % kQuad], size);
      }
      unsigned largest = __float_as_uint(fmaxf(fmaxf(most[0], most[1]), fmaxf(most[2], most[3])));
      largest = max(largest, __shfl_xor_sync(kAllLanes, largest, 1));
      largest = max(largest, __shfl_xor_sync(kAllLanes, largest, 2));
      constexpr unsigned kOne = 1U << 23;  // of a float's exponent
      const unsigned inverse = max(largest & 0x7f800000U, (kHalfTop + 1) * kOne) - kHalfTop * kOne;
      scale[k] = __uint_as_float(254 * kOne - inverse);
      unit[k] = __uint_as_float(inverse);
    }
#pragma unroll
    for (int n = 0; n < kTiles; ++n) {
      unsigned words[4][2];
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const Quad<float>& quad = x[n][w % 2];
        const float2 whole{quad[w / 2 * 2] * scale[w % 2], quad[w / 2 * 2 + 1] * scale[w % 2]};
        const __half2 high = __float22half2_rn(whole);
        const __half2 low =
            __floats2half2_rn(whole.x - __low2float(high), whole.y - __high2float(high));
        memcpy(&words[w][0], &high, sizeof high);
        memcpy(&words[w][1], &low, sizeof low);
      }
#pragma unroll
      for (int p = 0; p < 2; ++p) part[n][p] = {words[0][p], words[1][p], words[2][p], words[3][p]};
    }
  }
};

/// The sums as the tensor cores leave them.
template <int kTiles>
class TileSums {
 public:
  /// The four warps of a warpgroup call it together. Tensor cores truncate as they add, so the
  /// small terms come first. `is_fast` leaves them out.
  template <int kStages, int kDepth>
  __device__ __forceinline__ TileSums(const Halves<kDepth>& a,
                                      const WeightStage<kTiles>* const (&stages)[kStages],
                                      bool is_fast) {
    constexpr int kInStage = kDepth / kStages;
    const auto add_term = [&](int left, int right, bool adds) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        ptx::start_group_product<kTiles>(
            sum_, a.part[k][left], stages[k / kInStage]->part[k % kInStage][right], adds || k > 0);
      }
    };
    // A branch between the products would make each wait for the one before.
    if (is_fast) {
      ptx::begin_group_products();
      add_term(0, 0, false);
      ptx::finish_group_products<8 * kTiles>(sum_);
    } else {
      ptx::begin_group_products();
      constexpr bool kIsExact = weight_parts(kTiles) == 3;
      if constexpr (kIsExact) {
        add_term(0, 2, false);
        add_term(1, 1, true);
      }
      add_term(1, 0, kIsExact);
      add_term(0, 1, true);
      add_term(0, 0, true);
      ptx::finish_group_products<8 * kTiles>(sum_);
    }
  }

  /// As in `Features`, which the order of the weights' columns brings about.
  __device__ __forceinline__ Quad<float> quad(int tile, int k) const {
    const float* const first = sum_ + 8 * tile + 2 * k;
    return {{first[0], first[1], first[4], first[5]}};
  }

 private:
  float sum_[8 * kTiles];
};

}  // namespace halo::hipnn::gpu
