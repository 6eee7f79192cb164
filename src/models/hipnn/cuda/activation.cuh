#pragma once

#include "models/hipnn/cuda/lanes.cuh"
#include "models/hipnn/formulas/activation.h"

namespace halo::hipnn::gpu {

template <class T>
__device__ __noinline__ ValueSlope<T> activate_rare(Activation activation, T x) {
  return activate(activation, x);
}

/// Calls run(phi), where phi(values) replaces x by phi(x) and returns phi'(x). Softplus, the usual
/// one, is inlined; the others share one copy of their code.
template <class T, class Run>
__device__ __forceinline__ void with_activation(const Activation& activation, Run run) {
  const auto run_on_values = [&](auto function) {
    run([&](auto& x) {
      std::remove_reference_t<decltype(x)> slope;
#pragma unroll
      for (int c = 0; c < sizeof x / sizeof(T); ++c) {
        const ValueSlope<T> phi = function(x[c]);
        x[c] = phi.value;
        slope[c] = phi.slope;
      }
      return slope;
    });
  };
  if constexpr (sizeof(T) == 4) {
    // From 17 on, float32 cannot tell softplus from its linear part.
    if (activation.kind == ActivationKind::softplus && activation.parameter > 0 &&
        activation.threshold >= 17) {
      const float beta = static_cast<float>(activation.parameter);
      const float inverse = 1 / beta;
      return run_on_values([&](float x) {
        const Decay<float> decay(fabsf(beta * x));
        return ValueSlope<float>{fmaxf(x, 0) + inverse * decay.logarithm,
                                 __fdividef(x > 0 ? 1 : decay.value, 1 + decay.value)};
      });
    }
  }
  run_on_values([&](T x) { return activate_rare(activation, x); });
}

}  // namespace halo::hipnn::gpu
