// The whole of libpair_halo_kokkos.so, as one translation unit: Kokkos's headers are slow to read.
#include "lammps/plugin/styles.h"
#include "lammps/styles/pair_halo_kokkos.cpp"  // NOLINT(bugprone-suspicious-include)
#include "library.h"

using namespace halo::lammps;
using namespace LAMMPS_NS;

Creator pair_halo_kokkos_creator(const char* name) {
  if (std::string(name) == "HALO_POSITIONS") return creator<FixHaloPositions, int, char**>();
  return std::string(name) == "halo/kk/host" ? creator<PairHaloKokkosHost>()
                                             : creator<PairHaloKokkos>();
}

const char* pair_halo_kokkos_mismatch() {
  static std::string mismatch;
  mismatch.clear();
  for (const auto& [category, setting, built] : halo::lammps::kKokkosTraits) {
    if ((lammps_config_accelerator("KOKKOS", category, setting) != 0) == built) continue;
    mismatch = std::string("the plugin was built for a Kokkos ") + (built ? "with " : "without ") +
               category + " " + setting + ", unlike this LAMMPS";
    break;
  }
  return mismatch.c_str();
}
