#include "lammps/script_checks.h"

#include <unordered_set>

#include "atom.h"
#include "atom_vec.h"
#include "core/error.h"
#include "lammps/text.h"
#include "modify.h"
#include "molecule.h"
#include "neighbor.h"

namespace halo::lammps {
namespace {

using LAMMPS_NS::Atom;
using LAMMPS_NS::tagint;

/// An atom's 1-2, 1-3 and 1-4 neighbours: `ends` closes each group, and an ID is offset + entry.
struct BondedPartners {
  const int* ends = nullptr;
  const tagint* entries = nullptr;
  tagint offset = 0;
};

BondedPartners partners_of(const Atom& atom, int i) {
  if (atom.molecular == Atom::MOLECULAR) return {atom.nspecial[i], atom.special[i], 0};
  if (atom.molindex[i] < 0) return {};
  const LAMMPS_NS::Molecule& molecule = *atom.avec->onemols[atom.molindex[i]];
  if (molecule.nspecial == nullptr) return {};
  const int member = atom.molatom[i];
  return {molecule.nspecial[member], molecule.special[member], atom.tag[i] - member - 1};
}

}  // namespace

bool lists_omit_bonded_pairs(LAMMPS* lmp) {
  const int* kept = lmp->neighbor->special_flag;
  return lmp->atom->molecular != Atom::ATOMIC && lmp->atom->nbonds > 0 &&
         (kept[1] == 0 || kept[2] == 0 || kept[3] == 0);
}

void refuse_omitted_pairs(LAMMPS* lmp, const std::vector<int>& element_of_type) {
  const Atom& atom = *lmp->atom;
  const auto is_seen = [&](int i) { return element_of_type[atom.type[i]] >= 0; };
  std::unordered_set<tagint> seen;  // filled on first need: often only NULL types have bonds
  for (int i = 0; i < atom.nlocal; ++i) {
    const BondedPartners partners = is_seen(i) ? partners_of(atom, i) : BondedPartners{};
    for (int level = 0, k = 0; partners.ends != nullptr && level < 3; ++level) {
      for (; k < partners.ends[level]; ++k) {
        if (lmp->neighbor->special_flag[level + 1] != 0) continue;
        if (seen.empty()) {
          for (int j = 0; j < atom.nlocal + atom.nghost; ++j) {
            if (is_seen(j)) seen.insert(atom.tag[j]);
          }
        }
        const tagint partner = partners.offset + partners.entries[k];
        if (seen.count(partner) == 0) continue;
        throw Error(
            text("special_bonds keeps the 1-%d pair of atoms %lld and %lld out of the "
                 "neighbor list, and the model needs every pair; use special_bonds lj/coul "
                 "1 1 1, or weights such as 1e-20 in place of 0",
                 level + 2, static_cast<long long>(atom.tag[i]), static_cast<long long>(partner)));
      }
    }
  }
}

bool has_trial_deletions(LAMMPS* lmp) {
  return !lmp->modify->get_fix_by_style("^gcmc").empty() ||
         !lmp->modify->get_fix_by_style("^charge/regulation").empty();
}

std::vector<int> types_without_trial_deletions(LAMMPS* lmp) {
  constexpr int kGroupAll = 1;
  const Atom& atom = *lmp->atom;
  std::vector<int> types(atom.nlocal + atom.nghost);
  for (std::size_t i = 0; i < types.size(); ++i) {
    types[i] = (atom.mask[i] & kGroupAll) != 0 ? atom.type[i] : 0;
  }
  return types;
}

bool has_heat_flux(LAMMPS* lmp) {
  return !lmp->modify->get_compute_by_style("^heat/flux").empty();
}

}  // namespace halo::lammps
