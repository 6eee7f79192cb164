// The end of a forward sum over edges.
#pragma once

#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/cuda/lanes.cuh"
#include "models/hipnn/formulas/harmonics.h"
#include "models/hipnn/formulas/norms.h"

namespace halo::hipnn::gpu {

/// Reduces one feature of a centre's tensors by norms, if they are to be; see `Tensors`.
template <int L, class T>
__device__ __forceinline__ void apply_norms(const Tensors<T>& tensors, int feature,
                                            T (&out)[components(L)]) {
  if constexpr (L == 1 || L == 2) {
    if (tensors.norm_scales == nullptr) return;
    const T scale[2] = {tensors.norm_scales[feature],
                        tensors.norm_scales[tensors.scalars.stride + feature]};
    const T y = reduce_by_norms<L>(out, scale, tensors.cusp_reg, out, [](T x) { return rsqrt(x); });
    out[0] = y;
  }
}

}  // namespace halo::hipnn::gpu
