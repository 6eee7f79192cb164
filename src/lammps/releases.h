// All that differs between the supported releases of LAMMPS. cmake/HaloLammpsRelease.cmake finds
// each feature in LAMMPS's headers, so a release between two known ones gets the right mixture.
#pragma once

#include <string_view>

#include "lammps.h"
#include "lammps_features.h"

#if HALO_LAMMPS_HAS_STYLE_MAPS
#include "force.h"
#include "input.h"
#include "modify.h"
#endif
#ifdef LMP_KOKKOS
#include "comm_kokkos.h"
#include "kokkos_type.h"
#endif

namespace halo::lammps {

#if HALO_LAMMPS_HAS_STYLE_MAPS
/// Each instance has its own styles, but LAMMPS ignores a name that another instance in the process
/// has registered.
inline void add_style_if_ignored(LAMMPS_NS::LAMMPS& lmp, std::string_view kind, const char* name,
                                 void (*creator)()) {
  using namespace LAMMPS_NS;
  if (kind == "pair") {
    lmp.force->pair_map->emplace(name, reinterpret_cast<Force::PairCreator>(creator));
  } else if (kind == "compute") {
    lmp.modify->compute_map->emplace(name, reinterpret_cast<Modify::ComputeCreator>(creator));
  } else {
    lmp.input->command_map->emplace(name, reinterpret_cast<Input::CommandCreator>(creator));
  }
}
#else
/// All instances share one registry of styles, so none is passed over.
inline void add_style_if_ignored(LAMMPS_NS::LAMMPS& /*lmp*/, std::string_view /*kind*/,
                                 const char* /*name*/, void (* /*creator*/)()) {}
#endif

#ifdef LMP_KOKKOS

#if HALO_KOKKOS_HAS_PRECISIONS  // atoms can be in single precision
using KokkosBuffer = DAT::tdual_double_1d;
using KokkosPosition = KK_FLOAT;
using KokkosForce = KK_ACC_FLOAT;
#else
using KokkosBuffer = DAT::tdual_xfloat_1d;
using KokkosPosition = X_FLOAT;
using KokkosForce = F_FLOAT;
#endif

inline void pack_pairs_on_device(LAMMPS_NS::CommKokkos& comm) {
#if HALO_KOKKOS_HAS_LEGACY_COMM
  comm.forward_pair_comm_legacy = comm.reverse_pair_comm_legacy = false;
#else
  comm.forward_pair_comm_classic = comm.reverse_pair_comm_classic = false;
#endif
}

#endif

}  // namespace halo::lammps
