// s_nu(r) = f(r) exp(-t^2 / 2), with t = (rho(r) - peak_nu) sharpness_nu and rho = 1/r or r.
// HIP-NN: Lubbers, Smith and Barros, J. Chem. Phys. 148, 241715 (2018).
#pragma once

#include <cmath>
#include <cstdint>

#include "core/portable.h"

namespace halo::hipnn {

enum class Radial : std::uint8_t { inverse, linear };

template <class T>
struct ValueSlope {
  T value, slope;
};

/// Rises from 0 at `inner` to 1 at `outer`, with two continuous derivatives.
template <class T>
HALO_INLINE ValueSlope<T> fade(T r, T inner, T outer) {
  if (r >= outer) return {1, 0};
  if (r <= inner) return {0, 0};
  const T x = (r - inner) / (outer - inner);
  return {x * x * x * (10 + x * (6 * x - 15)), 30 * x * x * (1 - x) * (1 - x) / (outer - inner)};
}

/// f(r) = cos^2(pi r / 2 cutoff) fade(r). Without `zbl` the fade radii are 0.
template <class T>
struct Envelope {
  T cutoff = 0;
  T fade_inner = 0;
  T fade_outer = 0;

  HALO_INLINE ValueSlope<T> operator()(T r) const {
    if (r >= cutoff) return {0, 0};
    const T half_pi = T(1.5707963267948966);
    T sine, cosine;
#ifdef __CUDA_ARCH__
    // No range reduction, so no slow path and no local memory.
    if constexpr (sizeof(T) == 4) {
      sincospif(r / (2 * cutoff), &sine, &cosine);
    } else {
      sincospi(r / (2 * cutoff), &sine, &cosine);
    }
#else
    sine = std::sin(half_pi * r / cutoff);
    cosine = std::cos(half_pi * r / cutoff);
#endif
    const T value = cosine * cosine;
    const T slope = -2 * half_pi / cutoff * sine * cosine;
    const ValueSlope<T> faded = fade(r, fade_inner, fade_outer);
    return {value * faded.value, slope * faded.value + value * faded.slope};
  }

  template <class U>
  Envelope<U> as() const {
    return {U(cutoff), U(fade_inner), U(fade_outer)};
  }
};

template <class T>
HALO_INLINE ValueSlope<T> radial_coordinate(Radial radial, T r) {
  if (radial == Radial::linear) return {r, 1};
  const T inverse = 1 / r;
  return {inverse, -inverse * inverse};
}

/// s_nu and ds_nu/dr. `exponential` lets each device bring its own exp.
template <class T, class Exp>
HALO_INLINE ValueSlope<T> sensitivity(const ValueSlope<T>& envelope, const ValueSlope<T>& rho,
                                      T peak, T sharpness, Exp exponential) {
  const T t = (rho.value - peak) * sharpness;
  const T bell = exponential(-0.5F * t * t);
  return {envelope.value * bell,
          (envelope.slope - envelope.value * rho.slope * sharpness * t) * bell};
}

}  // namespace halo::hipnn
