#include "lammps/styles/fix_halo_positions_kokkos.h"

#include <utility>

#include "atom.h"
#include "atom_vec.h"
#include "comm_tiled.h"
#include "force.h"
#include "lammps/styles/pair_halo.h"
#include "modify.h"
#include "update.h"

namespace LAMMPS_NS {

/// Of the two kinds, only the tiled can be made from any other without a word in the log.
class FixHaloPositions::StandIn final : public CommTiled {
 public:
  explicit StandIn(FixHaloPositions& fix) : CommTiled(fix.lmp, fix.comm), fix_(fix) {}

  using CommTiled::forward_comm;
  void forward_comm(int /*unused*/) override {
    fix_.restore();
    fix_.sender()->send_positions();
  }

 private:
  FixHaloPositions& fix_;
};

FixHaloPositions::FixHaloPositions(LAMMPS* lmp, int narg, char** arg)
    : Fix(lmp, narg, arg), stand_in_(std::make_unique<StandIn>(*this)) {
  kokkosable = lmp->kokkos != nullptr;
  datamask_read = datamask_modify = 0;
}

FixHaloPositions::~FixHaloPositions() {
  restore();
}

void FixHaloPositions::add_if_missing(LAMMPS* lmp) {
  if (!lmp->modify->get_fix_by_style("^HALO_POSITIONS").empty()) return;
  lmp->modify->add_fix("HALO_POSITIONS all HALO_POSITIONS", 0);
}

int FixHaloPositions::setmask() {
  return FixConst::POST_INTEGRATE | FixConst::PRE_EXCHANGE;
}

void FixHaloPositions::setup_pre_exchange() {
  // rRESPA has a `post_integrate` of its own, which this fix leaves out.
  if (!utils::strmatch(update->integrate_style, "^verlet")) return;
  if (PairHalo* pair = sender()) pair->note_positions();
}

PairHalo* FixHaloPositions::sender() const {
  auto* const pair = dynamic_cast<PairHalo*>(force->pair);
  // The ghosts are out of date until the pair style runs.
  const bool is_unseen =
      modify->n_post_integrate == 1 && modify->n_pre_exchange == 1 && modify->n_pre_force == 0;
  const bool is_all = comm->ghost_velocity == 0 && atom->avec->comm_x_only != 0;
  return pair != nullptr && pair->offers_positions() && is_unseen && is_all ? pair : nullptr;
}

void FixHaloPositions::post_integrate() {
  if (sender() != nullptr) displaced_ = std::exchange(lmp->comm, stand_in_.get());
}

void FixHaloPositions::restore() {
  if (displaced_ != nullptr) lmp->comm = std::exchange(displaced_, nullptr);
}

}  // namespace LAMMPS_NS
