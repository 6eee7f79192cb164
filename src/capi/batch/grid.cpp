#include "capi/batch/grid.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace halo::batch {
namespace {

using Vector = Vec3<double>;

constexpr double kMostBins = 1 << 20;      // along an axis
constexpr double kMostBinsSearched = 1e5;  // around an atom
constexpr double kSmallestSine = 1e-10;    // of the angle between a vector and the others' plane

Vector cross(const Vector& a, const Vector& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

Vector scaled(const Vector& a, double factor) {
  return {a.x * factor, a.y * factor, a.z * factor};
}

double length(const Vector& a) {
  return std::sqrt(dot(a, a));
}

/// At right angles to both, of which either or both may be zero.
Vector normal_to(const Vector& a, const Vector& b) {
  if (length(a) > 0 && length(b) > 0) return cross(a, b);
  const Vector& only = length(a) > 0 ? a : b;
  if (length(only) == 0) return {1, 0, 0};
  return cross(only, std::abs(only.x) < std::abs(only.y) ? Vector{1, 0, 0} : Vector{0, 1, 0});
}

}  // namespace

std::array<Axis, 3> make_axes(const double* cell, const int* periodic, double cutoff) {
  if (!std::all_of(cell, cell + 9, [](double value) { return std::isfinite(value); })) {
    throw Error("the cell is not finite");
  }
  std::array<Axis, 3> axes;
  std::array<Vector, 3> edges{};
  for (int k = 0; k < 3; ++k, cell += 3) {
    if (periodic[k] != 0) edges[k] = axes[k].vector = {cell[0], cell[1], cell[2]};
  }
  // An open direction gets an edge of one cutoff, so that its "cells" are bins.
  for (int k = 0; k < 3; ++k) {
    if (periodic[k] != 0) continue;
    const Vector normal = normal_to(edges[(k + 1) % 3], edges[(k + 2) % 3]);
    edges[k] = scaled(normal, cutoff / length(normal));
  }
  const double volume = dot(edges[0], cross(edges[1], edges[2]));
  const double upright = length(edges[0]) * length(edges[1]) * length(edges[2]);
  if (!(std::abs(volume) > kSmallestSine * upright)) {
    throw Error("the cell is singular: it has no extent in a periodic direction");
  }

  double searched = 1;
  for (int k = 0; k < 3; ++k) {
    Axis& axis = axes[k];
    axis.reciprocal = scaled(cross(edges[(k + 1) % 3], edges[(k + 2) % 3]), 1 / volume);
    if (periodic[k] == 0) continue;
    const double cutoffs = 1 / (cutoff * length(axis.reciprocal));  // in the cell's height
    const double bins = std::clamp(std::floor(cutoffs), 1.0, kMostBins);
    const double reach = std::ceil(bins / cutoffs);
    searched *= 2 * reach + 1;
    if (searched > kMostBinsSearched) {
      throw Error("the cell is nearly singular: the cutoff reaches over more than 100,000 images");
    }
    axis.bins = static_cast<int>(bins);
    axis.reach = static_cast<int>(reach);
  }
  return axes;
}

}  // namespace halo::batch
