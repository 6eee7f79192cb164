#ifdef PAIR_CLASS
// clang-format off
PairStyle(halo/kk,PairHaloKokkos);
PairStyle(halo/kk/device,PairHaloKokkos);
PairStyle(halo/kk/host,PairHaloKokkosHost);
// clang-format on
#else

#ifndef LMP_PAIR_HALO_KOKKOS_H
#define LMP_PAIR_HALO_KOKKOS_H

#include "kokkos_base.h"
#include "lammps/device/kokkos_interface.h"
#include "lammps/styles/pair_halo.h"

namespace LAMMPS_NS {

/// `pair_style halo/kk`. It hands Kokkos's arrays and stream to the subdomain, and has no kernels.
class PairHaloKokkos : public PairHalo, public KokkosBase {
 public:
  explicit PairHaloKokkos(LAMMPS* lmp, bool host_style = false);

  void init_style() override;
  void compute(int eflag, int vflag) override;
  void finish() override;

  int pack_forward_comm_kokkos(int n, DAT::tdual_int_1d listed, halo::lammps::KokkosBuffer& buffer,
                               int pbc_flag, int* pbc) override;
  void unpack_forward_comm_kokkos(int n, int first, halo::lammps::KokkosBuffer& buffer) override;
  int pack_reverse_comm_kokkos(int n, int first, halo::lammps::KokkosBuffer& buffer) override;
  void unpack_reverse_comm_kokkos(int n, DAT::tdual_int_1d listed,
                                  halo::lammps::KokkosBuffer& buffer) override;

 protected:
  halo::lammps::Residence choose_residence() override;
  void request_list() override;
  bool wants_to_send_positions() const override;

 private:
  bool on_gpu() const { return execution_space == Device; }
  void refuse_unaware_mpi();

  bool host_style_;
  bool is_running_ = false;
};

class PairHaloKokkosHost : public PairHaloKokkos {
 public:
  explicit PairHaloKokkosHost(LAMMPS* lmp) : PairHaloKokkos(lmp, true) {}
};

}  // namespace LAMMPS_NS

#endif
#endif
