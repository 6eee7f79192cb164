// The part of the Coulomb energy, the sum over pairs of q_i q_j / r, that no neighbour list holds.
// All is on the host, for this rank's owned atoms, and without the Coulomb constant.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "core/halo.h"
#include "core/portable.h"

namespace halo {

/// What one atom takes. Its energy is half its charge times `potential`.
struct CoulombSite {
  double potential = 0;  ///< dE/dq
  Vec3<double> force{};  ///< at fixed charges
  std::array<double, 6> virial{};
  Vec3<double> moment{};  ///< sum over other atoms i of (r_i - r) de_i/dq; direct sums only
};

struct CoulombSums {
  std::vector<CoulombSite> sites;
  std::array<double, 6> virial{};  ///< this rank's share of the total
};

/// The reciprocal half of an Ewald sum in a periodic cell, which the host program supplies.
class ReciprocalSpace {
 public:
  virtual ~ReciprocalSpace() = default;
  /// Collective. Includes the self terms, and a uniform background that cancels any net charge.
  virtual CoulombSums solve(const std::vector<double>& charges, bool site_virials) = 0;
  /// The g of the real-space half, erfc(g r) / r. The first `solve` of a run may change it.
  virtual double splitting() const = 0;
};

/// Time grows with the square of the atoms, so `sum_directly` refuses more.
constexpr std::size_t kMostAtomsToSumDirectly = 100000;

/// Collective. The whole sum for open boundaries; `x` is [atoms][3].
CoulombSums sum_directly(const std::vector<double>& x, const std::vector<double>& charges,
                         Halo& halo, int threads);

}  // namespace halo
