// The terms of the energy that depend on one distance. Each gives a value and its derivative by r,
// in float64, and is zero beyond its range. The structs can be passed by value to a GPU kernel.
#pragma once

#include <cmath>

#include "core/portable.h"
#include "hipnn/formulas/sensitivity.h"
#include "hipnn/parameters.h"

namespace halo::hipnn {

/// The model file refuses more.
constexpr int kMaxScreenings = 4;

HALO_INLINE ValueSlope<double> product(const ValueSlope<double>& a, const ValueSlope<double>& b) {
  return {a.value * b.value, a.slope * b.value + a.value * b.slope};
}

/// One factor of the screening g(r).
struct ScreeningFactor {
  ScreeningKind kind = ScreeningKind::wolf;
  double parameter = 0;
  double shift = 0;  ///< wolf: erfc(alpha R) / R; else 0

  HALO_INLINE ValueSlope<double> operator()(double r, double radius) const {
    if (kind == ScreeningKind::cosine_damping) {
      if (r >= parameter) return {1, 0};
      const double rate = 1.5707963267948966 / parameter;
      const double sine = std::sin(rate * r);
      return {sine * sine, 2 * rate * sine * std::sqrt(1 - sine * sine)};
    }
    if (kind == ScreeningKind::q_potential) {
      ValueSlope<double> g{1, 0};
      double power = 1;
      for (int p = 1; p <= static_cast<int>(parameter); ++p) {
        power *= r / radius;
        g = product(g, {1 - power, -p * power / r});
      }
      return g;
    }
    const double x = parameter * r;
    return {std::erfc(x) - shift * r, -1.1283791670955126 * parameter * std::exp(-x * x) - shift};
  }
};

/// constant g(r) / r. A pair's energy is q_i q_j times this, and each of its atoms has half.
struct CoulombKernel {
  double constant = 0;
  double radius = 0;
  int screenings = 0;
  ScreeningFactor screening[kMaxScreenings];

  HALO_INLINE ValueSlope<double> operator()(double r) const {
    if (r >= radius) return {0, 0};
    ValueSlope<double> kernel{constant / r, -constant / (r * r)};
    HALO_UNROLL
    for (int k = 0; k < kMaxScreenings; ++k) {
      if (k < screenings) kernel = product(kernel, screening[k](r, radius));
    }
    return kernel;
  }
};

inline CoulombKernel make_kernel(const Coulomb& coulomb) {
  CoulombKernel kernel;
  kernel.constant = coulomb.constant;
  kernel.radius = coulomb.radius;
  for (const Screening& screening : coulomb.screenings) {
    const double shift = screening.kind == ScreeningKind::wolf
                             ? std::erfc(screening.parameter * coulomb.radius) / coulomb.radius
                             : 0;
    kernel.screening[kernel.screenings++] = {screening.kind, screening.parameter, shift};
  }
  return kernel;
}

/// The energy that an ordered pair gives its centre. `strength` and `shape` are that pair's entries
/// of the tables in `Repulsion`, which need not be symmetric.
struct RepulsionKernel {
  RepulsionKind kind = RepulsionKind::exponential;
  double cutoff = 0;
  double power = 0;

  HALO_INLINE ValueSlope<double> operator()(double r, double strength, double shape) const {
    if (r >= cutoff) return {0, 0};
    if (kind == RepulsionKind::exponential) {
      const double value = strength * std::exp(-shape * r);
      return {value, -shape * value};
    }
    if (r >= shape) return {0, 0};
    const double value = strength * std::pow(shape - r, power);
    return {value, -power * value / (shape - r)};
  }
};

inline RepulsionKernel make_kernel(const Repulsion& repulsion) {
  return {repulsion.kind, repulsion.cutoff, repulsion.power};
}

/// The universal repulsion of Ziegler, Biersack and Littmark (1985), with the constants of LAMMPS's
/// `pair_style zbl`, times 1 - fade(r). It is the whole pair's energy: each of its atoms has half.
HALO_INLINE ValueSlope<double> faded_zbl(const Zbl& zbl, double r, int number_i, int number_j) {
  if (r >= zbl.outer) return {0, 0};
  const double z_i = number_i;
  const double z_j = number_j;
  const double rate = (std::pow(z_i, 0.23) + std::pow(z_j, 0.23)) / (0.46850 * zbl.angstrom);
  const double weight[4] = {0.18175, 0.50986, 0.28022, 0.02817};
  const double decay[4] = {3.19980, 0.94229, 0.40290, 0.20162};
  ValueSlope<double> screening{0, 0};
  HALO_UNROLL
  for (int k = 0; k < 4; ++k) {
    const double term = weight[k] * std::exp(-decay[k] * rate * r);
    screening.value += term;
    screening.slope -= decay[k] * rate * term;
  }
  const double bare = zbl.coulomb_constant * z_i * z_j / r;
  const ValueSlope<double> faded = fade(r, zbl.inner, zbl.outer);
  return product(product({bare, -bare / r}, screening), {1 - faded.value, -faded.slope});
}

}  // namespace halo::hipnn
