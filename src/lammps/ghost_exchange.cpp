#include "lammps/ghost_exchange.h"

#include <algorithm>
#include <utility>

#include "comm.h"
#include "pair.h"

namespace halo::lammps {
namespace {

/// LAMMPS sizes its buffers as an `int` product of this and a message's atoms.
constexpr int kMostSlots = 256;

/// An origin is rank * kAtomsPerRank + index, which a double holds exactly.
constexpr double kAtomsPerRank = NeighborList::kIndexMask + 1.0;

int scalars_per_slot(Scalar scalar) {
  return scalar == Scalar::float32 ? 2 : 1;
}

/// Makes Kokkos's communication treat a device style as a host style for a while.
class HostCallbacks {
 public:
  HostCallbacks(LAMMPS_NS::Pair* pair, bool wanted) : pair_(pair), saved_(pair->execution_space) {
    if (wanted) pair_->execution_space = LAMMPS_NS::Host;
  }
  ~HostCallbacks() { pair_->execution_space = saved_; }
  HostCallbacks(const HostCallbacks&) = delete;
  HostCallbacks& operator=(const HostCallbacks&) = delete;

 private:
  LAMMPS_NS::Pair* pair_;
  LAMMPS_NS::ExecutionSpace saved_;
};

}  // namespace

GhostExchange::GhostExchange(LAMMPS* lmp, LAMMPS_NS::Pair* pair, MemorySpace& space,
                             bool host_buffers)
    : lmp_(lmp),
      pair_(pair),
      space_(space),
      host_(make_host_space()),
      host_buffers_(host_buffers),
      device_row_of_atom_(space.memory()),
      device_atom_of_row_(space.memory()),
      device_buffer_(space.memory()),
      device_listed_(space.memory()) {}

int GhostExchange::buffer_slots(int width, Scalar scalar) {
  const int packed = scalars_per_slot(scalar);
  return std::clamp((width + packed - 1) / packed, 1, kMostSlots);
}

void GhostExchange::number_rows(NeighborList& list, bool fold) {
  owned_ = list.owned;
  list.rows = list.atoms;
  list.row_of_atom = list.atom_of_row = nullptr;
  if (fold) {
    const int unchanged = std::min(owned_entries_, owned_);
    list.rows = fold_own_images(list.atoms);
    const int* row_of_atom = mirrored(row_of_atom_, device_row_of_atom_, unchanged);
    const int* atom_of_row = mirrored(atom_of_row_, device_atom_of_row_, unchanged);
    if (list.rows < list.atoms) {
      list.row_of_atom = row_of_atom;
      list.atom_of_row = atom_of_row;
    }
  }
  row_map_ = list.row_of_atom;
  needed_ = lmp_->comm->nprocs > 1 || list.rows > list.owned;
}

// One forward exchange tells each ghost where it came from, which needs no atom IDs.
int GhostExchange::fold_own_images(int atoms) {
  const double first_origin = lmp_->comm->me * kAtomsPerRank;
  origin_.resize(atoms);
  row_of_atom_.resize(atoms);
  atom_of_row_.resize(owned_);
  for (int atom = owned_entries_; atom < owned_; ++atom) {
    origin_[atom] = first_origin + atom;
    row_of_atom_[atom] = atom_of_row_[atom] = atom;
  }
  owned_entries_ = owned_;
  exchange({origin_.data(), 1, Scalar::float64, Device::cpu}, nullptr, Direction::forward);

  for (int ghost = owned_; ghost < atoms; ++ghost) {
    const double index = origin_[ghost] - first_origin;
    if (index >= 0 && index < owned_) {
      row_of_atom_[ghost] = static_cast<int>(index);
    } else {
      row_of_atom_[ghost] = static_cast<int>(atom_of_row_.size());
      atom_of_row_.push_back(ghost);
    }
  }
  return static_cast<int>(atom_of_row_.size());
}

const int* GhostExchange::mirrored(const std::vector<int>& map, Buffer<int>& copy, int unchanged) {
  if (space_.memory().device() == Device::cpu) return map.data();
  if (map.size() > copy.capacity()) unchanged = 0;
  space_.memory().copy(copy.reserve(map.size()) + unchanged, map.data() + unchanged,
                       (map.size() - unchanged) * sizeof(int));
  return copy.data();
}

void GhostExchange::forward(const Rows& rows) {
  if (needed_) exchange(rows, row_map_, Direction::forward);
}

void GhostExchange::reverse(const Rows& rows) {
  if (needed_) exchange(rows, row_map_, Direction::reverse);
}

void GhostExchange::return_to_owners(double* values, int width) {
  if (!needed_) return;
  exchange({values, width, Scalar::float64, space_.memory().device()}, nullptr, Direction::reverse);
}

void GhostExchange::sum(double* values, int count) {
  const std::vector<double> mine(values, values + count);
  MPI_Allreduce(const_cast<double*>(mine.data()), values, count, MPI_DOUBLE, MPI_SUM, lmp_->world);
}

void GhostExchange::exchange(const Rows& rows, const int* row_of_atom, Direction direction) {
  const bool host_rows = rows.device == Device::cpu;
  const HostCallbacks callbacks(pair_, host_rows || host_buffers_);
  if (host_rows && row_of_atom != nullptr) row_of_atom = row_of_atom_.data();
  slice_device_ = rows.device;

  const int most = pair_->comm_forward * scalars_per_slot(rows.scalar);
  for (int first = 0; first < rows.width; first += most) {
    const int scalars = std::min(most, rows.width - first);
    const std::size_t offset = Rows{nullptr, first, rows.scalar}.row_bytes();
    slice_ = {static_cast<char*>(rows.data) + offset, rows.row_bytes(), rows.scalar, scalars,
              buffer_slots(scalars, rows.scalar),     owned_,           row_of_atom};
    if (direction == Direction::forward) {
      lmp_->comm->forward_comm(pair_, slice_.slots);
    } else {
      lmp_->comm->reverse_comm(pair_, slice_.slots);
    }
  }
}

MessageAtoms GhostExchange::on_device(MessageAtoms atoms) {
  if (!atoms.are_ghosts()) atoms.listed = device_listed_.assign(atoms.listed, atoms.count);
  return atoms;
}

// Device rows reach a host buffer through a device buffer, so only the message crosses the bus.
int GhostExchange::pack(const MessageAtoms& atoms, double* buffer, Device where) {
  if (atoms.count == 0) return 0;
  const std::size_t size = static_cast<std::size_t>(atoms.count) * slice_.slots;
  if (slice_device_ == Device::cpu) {
    host_->pack(slice_, atoms, buffer);
  } else if (where == Device::cuda) {
    space_.pack(slice_, atoms, buffer);
  } else {
    space_.pack(slice_, on_device(atoms), device_buffer_.reserve(size));
    space_.memory().download(buffer, device_buffer_.data(), size * sizeof(double));
  }
  traffic_.messages += 1;
  traffic_.bytes += static_cast<std::int64_t>(size * sizeof(double));
  return static_cast<int>(size);
}

void GhostExchange::unpack(const MessageAtoms& atoms, const double* buffer, Device where) {
  if (atoms.count == 0) return;
  if (slice_device_ == Device::cpu) {
    host_->unpack(slice_, atoms, buffer);
  } else if (where == Device::cuda) {
    space_.unpack(slice_, atoms, buffer);
  } else {
    const std::size_t size = static_cast<std::size_t>(atoms.count) * slice_.slots;
    space_.unpack(slice_, on_device(atoms), device_buffer_.assign(buffer, size));
    // Under Kokkos the buffer may be pinned, and LAMMPS is about to reuse it.
    space_.memory().wait();
  }
}

Traffic GhostExchange::take_traffic() {
  return std::exchange(traffic_, {});
}

}  // namespace halo::lammps
