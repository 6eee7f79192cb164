// `exchange lammps`: the halo over LAMMPS's own ghost communication, which relays every ghost from
// rank to rank. LAMMPS calls the pair style back for each message, and the style passes those
// calls on to `pack` and `unpack`.
#pragma once

#include <cstdint>
#include <vector>

#include "halo/index_list.h"
#include "halo/requests.h"
#include "lammps/comm/ghost_exchange.h"

namespace LAMMPS_NS {
class Pair;
}

namespace halo::lammps {

class RelayExchange final : public GhostExchange {
 public:
  /// Under Kokkos, LAMMPS may offer buffers on the GPU, unless `host_buffers` is set.
  RelayExchange(const ExchangeContext& context, LAMMPS_NS::Pair* pair, bool host_buffers);

  /// The doubles for each atom that LAMMPS's buffers need. Wider rows go in slices.
  static int buffer_slots(int width, Scalar scalar);

  /// Collective. The origin of each ghost, by atom. They lie on the host, and are valid until the
  /// next call.
  const Origin* find_origins(const NeighborList& list);

  void plan(NeighborList& list, bool fold) override;
  void forward(const Rows& rows) override;
  void reverse(const Rows& rows) override;

  /// `buffer` and the listed atoms lie on the device `where`. `pack` returns the doubles written.
  int pack(const MessageAtoms& atoms, double* buffer, Device where);
  void unpack(const MessageAtoms& atoms, const double* buffer, Device where);

 private:
  enum class Direction : std::uint8_t { forward, reverse };

  void exchange(const Rows& rows, bool by_row, Direction direction);
  void pack_origins(const MessageAtoms& atoms, double* buffer) const;
  void fold_own_images(const NeighborList& list);
  MessageAtoms on_device(MessageAtoms atoms);

  LAMMPS_NS::Pair* pair_;
  bool host_buffers_;

  int owned_ = 0;
  bool folds_ = false;
  std::vector<Origin> origins_;
  IndexList row_of_atom_;
  IndexList atom_of_row_;

  bool carries_origins_ = false;  ///< or else `slice_`
  RowSlice slice_;
  Device slice_device_ = Device::cpu;
  Buffer<double> device_buffer_;
  Buffer<int> device_listed_;
};

}  // namespace halo::lammps
