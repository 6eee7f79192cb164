#include "lammps/styles/pair_halo_kokkos.h"

#include <sstream>
#include <type_traits>

#include "atom_masks.h"
#include "error.h"
#include "force.h"
#include "lammps/comm/cuda_aware_mpi.h"
#include "lammps/device/adapt_masks.h"
#include "lammps/styles/fix_halo_positions_kokkos.h"
#include "neigh_list_kokkos.h"
#include "neigh_request.h"
#include "neighbor.h"

namespace LAMMPS_NS {
namespace {

using namespace halo::lammps;

constexpr bool kHostOnly = std::is_same_v<LMPDeviceType, LMPHostType>;

template <class Array>
auto device_view(Array& array) {
  return array.template view<LMPDeviceType>();
}

template <class View>
Vectors vectors_of(const View& view) {
  return {view.data(), halo::kScalarOf<typename View::value_type>,
          static_cast<std::int64_t>(view.stride(0)),
          static_cast<std::int64_t>(view.stride(View::rank() - 1))};
}

halo::NeighborList kokkos_view_of(NeighList& list) {
  const auto& lists = static_cast<NeighListKokkos<LMPDeviceType>&>(list);
  halo::NeighborList view;
  view.centres = lists.inum;
  view.centre = lists.d_ilist.data();
  view.count = lists.d_numneigh.data();
  view.table = lists.d_neighbors.data();
  view.atom_stride = static_cast<std::int64_t>(lists.d_neighbors.stride(0));
  view.slot_stride = static_cast<std::int64_t>(lists.d_neighbors.stride(1));
  return view;
}

auto mask_of(AtomFields fields) {
  const std::pair<AtomFields, decltype(Pair::datamask_read)> masks[] = {
      {kPositions, X_MASK},
      {kForces, F_MASK},
      {kCharges, Q_MASK},
      {kGroups, MASK_MASK},
      {kTypes, TYPE_MASK | TAG_MASK},
      {kMotion, V_MASK | RMASS_MASK | IMAGE_MASK},
      {kTopology, MOLECULE_MASK | SPECIAL_MASK}};
  decltype(Pair::datamask_read) all = 0;
  for (const auto& [field, mask] : masks) all |= (fields & field) != 0 ? mask : 0;
  return all;
}

class KokkosAtoms final : public AtomAccess {
 public:
  KokkosAtoms(Atom* const& atom, const Pair& pair) : AtomAccess(atom), pair_(pair) {}

  void sync(ExecutionSpace space, AtomFields fields) override { kk().sync(space, mask_of(fields)); }
  void modified(ExecutionSpace space, AtomFields fields) override {
    kk().modified(space, mask_of(fields));
  }

  AtomArrays arrays(AtomFields fields) override {
    sync(pair_.execution_space, fields);
    if (pair_.execution_space != Device) return AtomAccess::arrays(fields);
    return {vectors_of(device_view(kk().k_x)),
            vectors_of(device_view(kk().k_f)),
            vectors_of(device_view(kk().k_v)),
            kk().rmass_flag ? vectors_of(device_view(kk().k_rmass)) : Vectors{},
            device_view(kk().k_type).data(),
            device_view(kk().k_mask).data(),
            device_view(kk().k_tag).data(),
            device_view(kk().k_image).data()};
  }

  halo::NeighborList view_of(NeighList& list) const override {
    return list.kokkos != 0 ? kokkos_view_of(list) : AtomAccess::view_of(list);
  }

 private:
  AtomKokkos& kk() const { return *static_cast<AtomKokkos*>(atom_); }

  const Pair& pair_;
};

/// Kokkos's views change from release to release, and only this text tells which one is running.
bool kokkos_version_matches() {
  std::ostringstream running;
  Kokkos::print_configuration(running);
  const std::string label = "Kokkos Version: ";
  const std::string built = label + std::to_string(KOKKOS_VERSION / 10000) + "." +
                            std::to_string(KOKKOS_VERSION / 100 % 100) + ".";
  return running.str().find(label) == std::string::npos ||
         running.str().find(built) != std::string::npos;
}

}  // namespace

PairHaloKokkos::PairHaloKokkos(LAMMPS* lmp, bool host_style)
    : PairHalo(lmp), host_style_(host_style) {
  if (lmp->kokkos == nullptr) {
    error->all(FLERR, "Pair style halo/kk needs Kokkos switched on: start LAMMPS with -k on");
  }
  static const bool version_matches = kokkos_version_matches();
  if (!version_matches) {
    error->all(FLERR, "Pair style halo/kk was built for Kokkos " + std::to_string(KOKKOS_VERSION) +
                          ", and this LAMMPS has another release; build pair_halo against it");
  }
  if (sizeof(KokkosPosition) == 4 && comm->me == 0) {
    error->warning(FLERR,
                   "Pair style halo/kk: this LAMMPS keeps positions in single precision, which "
                   "limits the forces' accuracy whatever the precision keyword says");
  }
  kokkosable = 1;
  reverse_comm_device = 1;
  atomKK = static_cast<AtomKokkos*>(atom);
  atoms_ = std::make_unique<KokkosAtoms>(atom, *this);
  datamask_read = mask_of(kPositions | kTypes | kForces) | ENERGY_MASK | VIRIAL_MASK;
  datamask_modify = F_MASK | ENERGY_MASK | VIRIAL_MASK;
}

// LAMMPS itself would crash in its first exchange of atoms, with no word of why.
void PairHaloKokkos::refuse_unaware_mpi() {
  const bool relays_rows =
      options().exchange == Route::lammps && options().pack != halo::Device::cpu;
  if (comm->nprocs == 1) return;
  if (!sends_from_device(*lmp->kokkos, force->newton != 0, relays_rows)) return;
  int aware = mpi_is_cuda_aware().value_or(true) ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &aware, 1, MPI_INT, MPI_MIN, world);
  if (aware != 0) return;
  error->all(
      FLERR,
      "Pair style halo/kk: Kokkos has gpu/aware on, but this MPI is not CUDA-aware and would "
      "crash on the GPU's buffers; start LAMMPS with -pk kokkos gpu/aware off, or switch on "
      "the MPI library's CUDA support");
}

Residence PairHaloKokkos::choose_residence() {
  if (kKokkosHasCuda && comm->nprocs > 1) avoid_race_in_force_return(*lmp->kokkos);
  if (kKokkosHasCuda) refuse_unaware_mpi();
  Residence residence;
  residence.prefers_cpu = true;
  execution_space = Host;
  if (kHostOnly || host_style_ || options().wants_cpu() ||
      (!options().device && info().only_device == halo::Device::cpu)) {
    return residence;
  }
#ifdef KOKKOS_ENABLE_CUDA
  const LMPDeviceType gpu;
  residence.gpu = {gpu.cuda_device(), gpu.cuda_stream()};
  residence.gpu_aware = lmp->kokkos->gpu_aware_flag != 0;
  execution_space = Device;
  return residence;
#else
  error->all(FLERR,
             "Pair style halo/kk has GPU kernels for CUDA only; with this Kokkos back end, use "
             "halo/kk/host");
#endif
}

// The model needs a full list, whatever the package's neigh option says. Beside a GPU, Kokkos
// builds its host lists from the ghosts' old types and so loses pairs, where an ordinary list does
// not.
void PairHaloKokkos::request_list() {
  NeighRequest* request = neighbor->add_request(this, NeighConst::REQ_FULL);
  request->set_kokkos_device(on_gpu() || kHostOnly);
}

void PairHaloKokkos::init_style() {
  PairHalo::init_style();
  if (auto* tiled = dynamic_cast<CommTiledKokkos*>(comm)) create_send_buffer(*tiled);
  is_running_ = false;  // the last run may have ended in an error
  if (offers_positions()) FixHaloPositions::add_if_missing(lmp);
}

// One rank's ghosts take LAMMPS a single kernel, and on cores its relay costs little.
bool PairHaloKokkos::wants_to_send_positions() const {
  using Layout = decltype(device_view(atomKK->k_x))::array_layout;
  if (sizeof(KokkosPosition) != sizeof(double) || !std::is_same_v<Layout, Kokkos::LayoutRight>)
    return false;
  if (!options().positions) return on_gpu() && comm->nprocs > 1;
  return options().positions == Route::direct && (on_gpu() || kHostOnly);
}

void PairHaloKokkos::compute(int eflag, int vflag) {
  if (!std::exchange(is_running_, true)) spare_adapt_fixes(lmp, true);
  PairHalo::compute(eflag, vflag);
}

void PairHaloKokkos::finish() {
  PairHalo::finish();
  spare_adapt_fixes(lmp, is_running_ = false);
}

int PairHaloKokkos::pack_forward_comm_kokkos(int n, DAT::tdual_int_1d listed, KokkosBuffer& buffer,
                                             int /*pbc_flag*/, int* /*pbc*/) {
  return pack({n, device_view(listed).data()}, device_view(buffer).data(), halo::Device::cuda);
}

void PairHaloKokkos::unpack_forward_comm_kokkos(int n, int first, KokkosBuffer& buffer) {
  unpack({n, nullptr, first}, device_view(buffer).data(), halo::Device::cuda);
}

int PairHaloKokkos::pack_reverse_comm_kokkos(int n, int first, KokkosBuffer& buffer) {
  return pack({n, nullptr, first}, device_view(buffer).data(), halo::Device::cuda);
}

void PairHaloKokkos::unpack_reverse_comm_kokkos(int n, DAT::tdual_int_1d listed,
                                                KokkosBuffer& buffer) {
  unpack({n, device_view(listed).data()}, device_view(buffer).data(), halo::Device::cuda);
}

}  // namespace LAMMPS_NS
