#ifdef FIX_CLASS
// clang-format off
FixStyle(HALO_POSITIONS,FixHaloPositions);
// clang-format on
#else

#ifndef LMP_FIX_HALO_POSITIONS_KOKKOS_H
#define LMP_FIX_HALO_POSITIONS_KOKKOS_H

#include <memory>

#include "fix.h"

namespace LAMMPS_NS {

/// An internal fix of halo/kk, through which the halo brings the ghosts' positions in one round, in
/// place of LAMMPS's six messages in a row.
///
/// After `post_integrate`, a step of dynamics decides on a new list, and then calls either the
/// fixes' `pre_exchange` or `Comm::forward_comm`. For just that long, a stand-in takes the place of
/// LAMMPS's `Comm`. Where any other style could notice, the fix does nothing.
class FixHaloPositions : public Fix {
 public:
  FixHaloPositions(LAMMPS* lmp, int narg, char** arg);
  ~FixHaloPositions() override;
  FixHaloPositions(const FixHaloPositions&) = delete;
  FixHaloPositions& operator=(const FixHaloPositions&) = delete;

  static void add_if_missing(LAMMPS* lmp);

  int setmask() override;
  void init() override { restore(); }  // an error may have ended the last run
  void setup_pre_exchange() override;
  void post_integrate() override;
  void pre_exchange() override { restore(); }

 private:
  class StandIn;

  /// The style that is to send the positions of this step, or null.
  class PairHalo* sender() const;
  void restore();

  std::unique_ptr<StandIn> stand_in_;
  Comm* displaced_ = nullptr;
};

}  // namespace LAMMPS_NS

#endif
#endif
