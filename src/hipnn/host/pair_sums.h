// Coulomb, repulsion and ZBL, summed straight from the full list. A centre takes the force of both
// directions of each of its pairs, so nothing lands on a ghost and threads share nothing.
#pragma once

#include "core/evaluator.h"
#include "core/matrix_view.h"
#include "hipnn/member_weights.h"
#include "hipnn/parameters.h"

namespace halo::hipnn {

struct Charges {
  MatrixView<const double> value;  ///< [rows][charge heads]
  MatrixView<double> gradient;     ///< dE/dq, [owned][charge heads], added to
};

/// Adds to `tallies`, and to the virial and the member energies of `totals`. Throws `BadGeometry`.
void add_pair_terms(const Parameters& parameters, MemberWeights weights, const NeighborList& list,
                    const Atoms& atoms, const Charges& charges, int threads, const Tallies& tallies,
                    Totals& totals);

}  // namespace halo::hipnn
