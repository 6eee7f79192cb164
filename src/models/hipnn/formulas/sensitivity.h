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

constexpr double kHalfPi = 1.5707963267948966;

/// The highest power's coefficient comes first.
template <class T, int N>
HALO_INLINE T polynomial(T x, const T (&coefficients)[N]) {
  T sum = coefficients[0];
  HALO_UNROLL
  for (int k = 1; k < N; ++k) sum = sum * x + coefficients[k];
  return sum;
}

/// Rises from 0 at `inner` to 1 at `outer`, with two continuous derivatives.
template <class T>
HALO_INLINE ValueSlope<T> fade(T r, T inner, T outer) {
  if (r >= outer) return {1, 0};
  if (r <= inner) return {0, 0};
  const T x = (r - inner) / (outer - inner);
  return {x * x * x * (10 + x * (6 * x - 15)), 30 * x * x * (1 - x) * (1 - x) / (outer - inner)};
}

/// cos(pi x / 2) and sin(pi x / 2), for x from 0 to 1.
template <class T>
HALO_INLINE void quarter_turn(T x, T& cosine, T& sine) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 4) {
    // The library's function costs three times as much. Both polynomials are within 5e-8.
    const T square = x * x;
    cosine = (1 - x * x) * polynomial(square, {2.35868192e-5F, -8.93507851e-4F, 0.0199685898F,
                                               -0.233700499F, 1.0F});
    sine = x * polynomial(square, {1.51485583e-4F, -4.67376783e-3F, 0.0796896815F, -0.645963728F,
                                   1.57079637F});
  } else {
    sincospi(x / 2, &sine, &cosine);  // no range reduction, so no slow path and no local memory
  }
#else
  sine = std::sin(T(kHalfPi) * x);
  cosine = std::cos(T(kHalfPi) * x);
#endif
}

/// f(r) = cos^2(pi r / 2 cutoff) fade(r). Without `zbl` the fade radii are 0.
template <class T>
struct Envelope {
  T cutoff = 0;
  T fade_inner = 0;
  T fade_outer = 0;

  HALO_INLINE ValueSlope<T> operator()(T r) const {
    if (r >= cutoff) return {0, 0};
    T sine, cosine;
    quarter_turn(r * (1 / cutoff), cosine, sine);
    const T value = cosine * cosine;
    const T slope = -2 * T(kHalfPi) * (1 / cutoff) * sine * cosine;
    const ValueSlope<T> faded = fade(r, fade_inner, fade_outer);
    return {value * faded.value, slope * faded.value + value * faded.slope};
  }

  template <class U>
  Envelope<U> as() const {
    return {U(cutoff), U(fade_inner), U(fade_outer)};
  }
};

/// rho and its derivative, for all back ends. T may be a SIMD vector.
template <class T>
HALO_INLINE ValueSlope<T> radial_coordinate(Radial radial, T r, T inverse_r) {
  switch (radial) {
    case Radial::linear:
      return {r, T{} + 1.0F};
    case Radial::inverse:
      break;
  }
  return {inverse_r, -inverse_r * inverse_r};
}

template <class T>
HALO_INLINE ValueSlope<T> radial_coordinate(Radial radial, T r) {
  return radial_coordinate(radial, r, 1 / r);
}

/// The r whose rho lies `tail` from `peak`, on the side of short distances; infinite if none does.
inline double distance_short_of(Radial radial, double peak, double tail) {
  switch (radial) {
    case Radial::linear:
      return peak - tail;
    case Radial::inverse:
      break;
  }
  return peak + tail > 0 ? 1 / (peak + tail) : INFINITY;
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
