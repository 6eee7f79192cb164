#include "hipnn/host/pair_sums.h"

#include <cmath>
#include <optional>
#include <vector>

#include "core/edge_tally.h"
#include "core/error.h"
#include "core/parallel.h"
#include "hipnn/extent.h"
#include "hipnn/formulas/pair_terms.h"

namespace halo::hipnn {
namespace {

/// What one thread has found.
struct Share {
  Totals totals;
  std::optional<BadGeometry> fault;
};

class PairSums : public Share {
 public:
  PairSums(const Parameters& parameters, MemberWeights weights, const NeighborList& list,
           const Atoms& atoms, const Charges& charges, const Tallies& tallies)
      : parameters_(parameters),
        weights_(weights),
        list_(list),
        atoms_(atoms),
        charges_(charges),
        tallies_(tallies),
        cutoff_(pair_term_cutoff(parameters)) {
    for (const Coulomb& coulomb : parameters.coulombs) coulombs_.push_back(make_kernel(coulomb));
    totals.member_energies.resize(parameters.members);
  }

  void add_centre(int centre) {
    if (atoms_.element(centre) < 0) return;
    for (int slot = 0; slot < list_.count[centre]; ++slot) {
      const int neighbor = list_.neighbor(centre, slot);
      const Vec3<double> d = atoms_.separation(centre, neighbor);
      if (dot(d, d) >= cutoff_ * cutoff_ || atoms_.element(neighbor) < 0) continue;
      if (!is_sound_distance(dot(d, d))) {
        if (!fault) fault.emplace(centre, neighbor);
        return;
      }
      const double r = std::sqrt(dot(d, d));
      tally(centre, d, r, evaluate(centre, neighbor, r));
    }
  }

 private:
  struct Pair {
    double energy = 0;       ///< of the centre
    double own_slope = 0;    ///< of that energy
    double other_slope = 0;  ///< of the energy that the same pair gives the neighbour

    void add(double weight, const ValueSlope<double>& own, const ValueSlope<double>& other) {
      energy += weight * own.value;
      own_slope += weight * own.slope;
      other_slope += weight * other.slope;
    }
  };

  Pair evaluate(int centre, int neighbor, double r) {
    Pair pair;
    for (std::size_t k = 0; k < coulombs_.size(); ++k) {
      const Coulomb& term = parameters_.coulombs[k];
      const double weight = weights_[term.member];
      if (weight == 0) continue;
      const ValueSlope<double> kernel = coulombs_[k](r);
      const double other_charge = charges_.value[list_.row(neighbor)][term.charges];
      const double half = charges_.value[centre][term.charges] * other_charge / 2;
      pair.add(weight * half, kernel, kernel);
      totals.member_energies[term.member] += half * kernel.value;
      charges_.gradient[centre][term.charges] += weight * other_charge * kernel.value;
    }

    const int i = atoms_.element(centre);
    const int j = atoms_.element(neighbor);
    const std::vector<Element>& elements = parameters_.elements;
    for (const Repulsion& term : parameters_.repulsions) {
      const auto directed = [&](int from, int to) {
        const std::size_t entry = from * elements.size() + to;
        return make_kernel(term)(r, term.strength[entry], term.shape[entry]);
      };
      const ValueSlope<double> own = directed(i, j);
      pair.add(weights_[term.member], own, directed(j, i));
      totals.member_energies[term.member] += own.value;
    }

    if (parameters_.zbl) {
      const ValueSlope<double> zbl =
          faded_zbl(*parameters_.zbl, r, elements[i].number, elements[j].number);
      pair.add(0.5, zbl, zbl);
      for (double& energy : totals.member_energies) energy += zbl.value / 2;
    }
    return pair;
  }

  void tally(std::ptrdiff_t centre, const Vec3<double>& d, double r, const Pair& pair) {
    const auto along = [&](double slope) {
      return Vec3<double>{slope / r * d.x, slope / r * d.y, slope / r * d.z};
    };
    const Vec3<double> half = along((pair.own_slope + pair.other_slope) / 2);
    tallies_.force[3 * centre] += 2 * half.x;
    tallies_.force[3 * centre + 1] += 2 * half.y;
    tallies_.force[3 * centre + 2] += 2 * half.z;
    add_edge_virial<6>(d, half, totals.virial.data());
    if (tallies_.energy != nullptr) tallies_.energy[centre] += pair.energy;
    if (tallies_.virial != nullptr) add_edge_virial<6>(d, half, tallies_.virial + 6 * centre);
    if (tallies_.centroid_virial != nullptr) {
      add_edge_virial<9>(d, along(pair.other_slope), tallies_.centroid_virial + 9 * centre);
    }
  }

  const Parameters& parameters_;
  MemberWeights weights_;
  NeighborList list_;
  Atoms atoms_;
  Charges charges_;
  Tallies tallies_;
  double cutoff_;
  std::vector<CoulombKernel> coulombs_;
};

}  // namespace

void add_pair_terms(const Parameters& parameters, MemberWeights weights, const NeighborList& list,
                    const Atoms& atoms, const Charges& charges, int threads, const Tallies& tallies,
                    Totals& totals) {
  std::vector<Share> parts(threads);
  for_each_part({0, list.centres}, threads, [&](int part, Range range) {
    PairSums sums(parameters, weights, list, atoms, charges, tallies);
    for (int k = range.begin; k < range.end; ++k) sums.add_centre(list.centre[k]);
    parts[part] = sums;
  });
  for (const Share& part : parts) {
    if (part.fault) throw BadGeometry(*part.fault);
    for (int k = 0; k < 6; ++k) totals.virial[k] += part.totals.virial[k];
    for (int member = 0; member < parameters.members; ++member) {
      totals.member_energies[member] += part.totals.member_energies[member];
    }
  }
}

}  // namespace halo::hipnn
