// A lane's share of one centre's tensors, between registers and `Tensors`.
#pragma once

#include "core/cuda/graph.h"
#include "hipnn/cuda/edge_kernels.h"
#include "hipnn/cuda/lanes.cuh"
#include "hipnn/formulas/harmonics.h"
#include "hipnn/formulas/norms.h"

namespace halo::hipnn::gpu {

template <int L, class T>
struct LaneTensors {
  static constexpr int kM = components(L);
  Pack<T> part[kM] = {};

  __device__ __forceinline__ static T* place(const Tensors<T>& tensors, std::int64_t centre, int m,
                                             int feature) {
    return tensors.out + (centre * kM + m) * tensors.width + feature;
  }

  __device__ __forceinline__ void read(const Tensors<T>& tensors, int centre, int feature) {
#pragma unroll
    for (int m = 0; m < kM; ++m) part[m] = load<Pack<T>>(place(tensors, centre, m, feature));
  }

  __device__ __forceinline__ void write(const Tensors<T>& tensors, int centre, int feature) const {
#pragma unroll
    for (int m = 0; m < kM; ++m) store(place(tensors, centre, m, feature), part[m]);
  }

  /// Where the tensors reduce by norms: writes y, and turns out into dy/d out.
  __device__ __forceinline__ void reduce(const Tensors<T>& tensors, int centre, int feature) {
    if constexpr (L <= 2) {
      if (tensors.norm_scales == nullptr) return;
      const auto vector_scale = load<Pack<T>>(tensors.norm_scales + feature);
      const auto quadrupole_scale = load<Pack<T>>(tensors.norm_scales + tensors.width + feature);
      Pack<T> y;
#pragma unroll
      for (int k = 0; k < kPack<T>; ++k) {
        const T scale[2] = {vector_scale[k], quadrupole_scale[k]};
        T out[kM];
#pragma unroll
        for (int m = 0; m < kM; ++m) out[m] = part[m][k];
        y[k] =
            reduce_by_norms<L>(out, scale, tensors.cusp_reg, out, [](T x) { return 1 / sqrt(x); });
#pragma unroll
        for (int m = 0; m < kM; ++m) part[m][k] = out[m];
      }
      store(tensors.y[centre] + feature, y);
    }
  }

  /// Reads G = dE/d out.
  __device__ __forceinline__ void read_gradient(const Tensors<T>& tensors, int centre,
                                                int feature) {
    read(tensors, centre, feature);
    if (tensors.norm_scales == nullptr) return;
    const auto grad_y = load<Pack<T>>(tensors.y[centre] + feature);
#pragma unroll
    for (int m = 0; m < kM; ++m) {
#pragma unroll
      for (int k = 0; k < kPack<T>; ++k) part[m][k] *= grad_y[k];
    }
  }
};

/// Several networks and feature tiles may add to one edge at once.
template <class T>
__device__ __forceinline__ void add_gradient(EdgeGradient<T>* to, const Vec3<T>& grad_d) {
#if __CUDA_ARCH__ >= 900
  if constexpr (sizeof(T) == 4) {
    atomicAdd(reinterpret_cast<float4*>(to), float4{grad_d.x, grad_d.y, grad_d.z, 0});
    return;
  }
#endif
  atomicAdd(&to->grad_d.x, grad_d.x);
  atomicAdd(&to->grad_d.y, grad_d.y);
  atomicAdd(&to->grad_d.z, grad_d.z);
}

}  // namespace halo::hipnn::gpu
