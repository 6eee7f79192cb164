#include "lammps/plugin/styles.h"

#include <string>

#include "force.h"
#include "input.h"
#include "lammps/compute_halo_atom.h"
#include "lammps/halo_check.h"
#include "lammps/pair_halo.h"
#include "modify.h"

using halo::lammps::Creator;
using namespace LAMMPS_NS;

namespace {

Pair* create_pair(LAMMPS* lmp) {
  return new PairHalo(lmp);
}

Compute* create_compute(LAMMPS* lmp, int narg, char** arg) {
  return new ComputeHaloAtom(lmp, narg, arg);
}

Command* create_check(LAMMPS* lmp) {
  return new HaloCheck(lmp);
}

}  // namespace

Creator pair_halo_creator(const char* name) {
  const std::string style = name;
  if (style == "halo") return reinterpret_cast<Creator>(create_pair);
  if (style == "halo/atom") return reinterpret_cast<Creator>(create_compute);
  if (style == "halo/check") return reinterpret_cast<Creator>(create_check);
  return nullptr;
}

void pair_halo_add_style(void* instance, const char* kind, const char* name, Creator creator) {
  auto* lmp = static_cast<LAMMPS*>(instance);
  if (std::string(kind) == "pair") {
    (*lmp->force->pair_map)[name] = reinterpret_cast<Force::PairCreator>(creator);
  } else if (std::string(kind) == "compute") {
    (*lmp->modify->compute_map)[name] = reinterpret_cast<Modify::ComputeCreator>(creator);
  } else {
    (*lmp->input->command_map)[name] = reinterpret_cast<Input::CommandCreator>(creator);
  }
}
