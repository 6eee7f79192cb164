#pragma once

#include "hipnn/cuda/lanes.cuh"
#include "hipnn/formulas/activation.h"

namespace halo::hipnn::gpu {

template <class T>
__device__ __noinline__ ValueSlope<T> activate_rare(Activation activation, T x) {
  return activate(activation, x);
}

/// Replaces x by phi(x), and returns phi'(x). Softplus, the usual one, is interleaved four times;
/// the others share one copy of their code.
template <class T>
__device__ __forceinline__ Quad<T> activate_quad(const Activation& activation, Quad<T>& x) {
  const T beta = T(activation.parameter);
  const T threshold = T(activation.threshold);
  Quad<T> slope;
  const auto apply = [&](auto function) {
#pragma unroll
    for (int c = 0; c < kQuad; ++c) {
      const ValueSlope<T> phi = function(x[c]);
      x[c] = phi.value;
      slope[c] = phi.slope;
    }
  };
  if (activation.kind == ActivationKind::softplus) {
    apply([&](T value) { return softplus(value, beta, threshold); });
  } else {
    apply([&](T value) { return activate_rare(activation, value); });
  }
  return slope;
}

}  // namespace halo::hipnn::gpu
