// What else in a script changes the meaning of the style's results.
#pragma once

#include <vector>

#include "core/model.h"
#include "lammps/collective.h"

namespace halo::lammps {

/// True if `special_bonds` keeps some bonded pairs out of the neighbour lists.
bool lists_omit_bonded_pairs(LAMMPS* lmp);

/// Throws an `Error` if such a pair joins two atoms that the model sees. Reads host arrays.
void refuse_omitted_pairs(LAMMPS* lmp, const std::vector<int>& element_of_type);

/// True if a Monte Carlo fix tries out deletions by taking atoms out of all groups.
bool has_trial_deletions(LAMMPS* lmp);

/// The types of all atoms, with 0 for those of a trial deletion. Reads host arrays.
std::vector<int> types_without_trial_deletions(LAMMPS* lmp);

bool has_heat_flux(LAMMPS* lmp);

}  // namespace halo::lammps
