// The halo over LAMMPS's own ghost communication. LAMMPS calls the pair style back for each
// message, and the style passes those calls on to `pack` and `unpack`.
#pragma once

#include <cstdint>
#include <vector>

#include "core/halo.h"
#include "core/neighbor_list.h"
#include "lammps/collective.h"
#include "lammps/memory_space.h"

namespace LAMMPS_NS {
class Pair;
}

namespace halo::lammps {

/// What this rank has packed for its own and other ranks' ghosts.
struct Traffic {
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
};

class GhostExchange final : public Halo {
 public:
  /// `space` is where the atoms lie. Its rows are packed there unless `host_buffers` is set.
  GhostExchange(LAMMPS* lmp, LAMMPS_NS::Pair* pair, MemorySpace& space, bool host_buffers);

  /// The doubles for each atom that LAMMPS's buffers need. Wider rows go in slices.
  static int buffer_slots(int width, Scalar scalar);

  /// Collective, after every list build. Fills in the rows of `list`.
  void number_rows(NeighborList& list, bool fold);

  bool needed() const override { return needed_; }
  void forward(const Rows& rows) override;
  void reverse(const Rows& rows) override;
  void sum(double* values, int count) override;

  /// Adds the ghosts' entries of an array by atom, not by row, to their owners'.
  void return_to_owners(double* values, int width);

  /// `buffer` and the listed atoms lie on the device `where`. `pack` returns the doubles written.
  int pack(const MessageAtoms& atoms, double* buffer, Device where);
  void unpack(const MessageAtoms& atoms, const double* buffer, Device where);

  const Memory& memory_of(const Rows& rows) const {
    return rows.device == Device::cpu ? kHostMemory : space_.memory();
  }
  Traffic take_traffic();

 private:
  enum class Direction : std::uint8_t { forward, reverse };

  void exchange(const Rows& rows, const int* row_of_atom, Direction direction);
  int fold_own_images(int atoms);
  const int* mirrored(const std::vector<int>& map, Buffer<int>& copy, int unchanged);
  MessageAtoms on_device(MessageAtoms atoms);

  LAMMPS* lmp_;
  LAMMPS_NS::Pair* pair_;
  MemorySpace& space_;
  std::unique_ptr<MemorySpace> host_;
  bool host_buffers_;

  int owned_ = 0;
  bool needed_ = false;
  const int* row_map_ = nullptr;  ///< in `space_`
  // An owned atom's entries in these depend on its index alone, so they outlast a list build.
  int owned_entries_ = 0;
  std::vector<double> origin_;
  std::vector<int> row_of_atom_;
  std::vector<int> atom_of_row_;
  Buffer<int> device_row_of_atom_;
  Buffer<int> device_atom_of_row_;

  RowSlice slice_;  ///< under way
  Device slice_device_ = Device::cpu;
  Buffer<double> device_buffer_;
  Buffer<int> device_listed_;
  Traffic traffic_;
};

}  // namespace halo::lammps
