#include "lammps/comm/relay_exchange.h"

#include <algorithm>
#include <cstring>

#include "comm.h"
#include "pair.h"

namespace halo::lammps {
namespace {

/// LAMMPS sizes its buffers as an `int` product of this and a message's atoms.
constexpr int kMostSlots = 256;
constexpr int kOriginSlots = sizeof(Origin) / sizeof(double);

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

RelayExchange::RelayExchange(const ExchangeContext& context, LAMMPS_NS::Pair* pair,
                             bool host_buffers)
    : GhostExchange(context),
      pair_(pair),
      host_buffers_(host_buffers),
      row_of_atom_(context.model.memory()),
      atom_of_row_(context.atoms.memory()),
      device_buffer_(context.model.memory()),
      device_listed_(context.model.memory()) {}

int RelayExchange::buffer_slots(int width, Scalar scalar) {
  const int packed = scalars_per_slot(scalar);
  return std::clamp((width + packed - 1) / packed, 1, kMostSlots);
}

// One forward exchange tells each ghost where it came from, which needs no atom IDs.
const Origin* RelayExchange::find_origins(const NeighborList& list) {
  owned_ = list.owned;
  origins_.resize(list.atoms);
  const HostCallbacks callbacks(pair_, true);
  carries_origins_ = true;
  context_.lmp->comm->forward_comm(pair_, kOriginSlots);
  return origins_.data();
}

// A GPU waits for this, and reading the owned atoms' origins would miss the cache.
void RelayExchange::pack_origins(const MessageAtoms& atoms, double* buffer) const {
  const int own_rank = rank();
  const int owned = owned_;
  const Image image = atoms.image;
  for (int i = 0; i < atoms.count; ++i, buffer += kOriginSlots) {
    const int atom = atoms.listed[i];
    Origin origin{own_rank, atom, image};
    if (atom >= owned) {
      origin = origins_[atom];
      for (int k = 0; k < 3; ++k) origin.image.along[k] += image.along[k];
    }
    std::memcpy(buffer, &origin, sizeof origin);
  }
}

void RelayExchange::plan(NeighborList& list, bool fold) {
  owned_ = list.owned;
  if (fold) fold_own_images(list);
  list.rows = fold ? static_cast<int>(atom_of_row_.host.size()) : list.atoms;
  folds_ = list.rows < list.atoms;
  list.row_of_atom = folds_ ? row_of_atom_.on(context_.atoms.memory().device()) : nullptr;
  list.atom_of_row = folds_ ? atom_of_row_.on(context_.atoms.memory().device()) : nullptr;
  needed_ = context_.lmp->comm->nprocs > 1 || list.rows > list.owned;
}

void RelayExchange::fold_own_images(const NeighborList& list) {
  const Origin* origins = find_origins(list);
  row_of_atom_.count_to(owned_);
  atom_of_row_.count_to(owned_);
  for (int ghost = owned_; ghost < list.atoms; ++ghost) {
    const Origin origin = origins[ghost];
    const bool is_own = origin.rank == context_.lmp->comm->me;
    row_of_atom_.host.push_back(is_own ? origin.index : static_cast<int>(atom_of_row_.host.size()));
    if (!is_own) atom_of_row_.host.push_back(ghost);
  }
  row_of_atom_.upload();
  atom_of_row_.upload();
}

void RelayExchange::forward(const Rows& rows) {
  exchange(rows, true, Direction::forward);
}

void RelayExchange::reverse(const Rows& rows) {
  exchange(rows, !rows.is_by_atom, Direction::reverse);
}

// LAMMPS packs and waits in turn, so all of it counts as waiting.
void RelayExchange::exchange(const Rows& rows, bool by_row, Direction direction) {
  if (!needed_) return;
  const TraceScope stage(context_.trace, kHaloWait);
  carries_origins_ = false;
  const HostCallbacks callbacks(pair_, rows.device == Device::cpu || host_buffers_);
  const int* row_of_atom = by_row && folds_ ? row_of_atom_.on(rows.device) : nullptr;
  slice_device_ = rows.device;

  const int most = pair_->comm_forward * scalars_per_slot(rows.scalar);
  for (int first = 0; first < rows.width; first += most) {
    const int scalars = std::min(most, rows.width - first);
    const std::size_t offset = Rows{nullptr, first, rows.scalar}.row_bytes();
    slice_ = {static_cast<char*>(rows.data) + offset, rows.row_bytes(), rows.scalar, scalars,
              buffer_slots(scalars, rows.scalar),     owned_,           row_of_atom};
    if (direction == Direction::forward) {
      context_.lmp->comm->forward_comm(pair_, slice_.slots);
    } else {
      context_.lmp->comm->reverse_comm(pair_, slice_.slots);
    }
  }
}

MessageAtoms RelayExchange::on_device(MessageAtoms atoms) {
  if (!atoms.are_ghosts()) atoms.listed = device_listed_.assign(atoms.listed, atoms.count);
  return atoms;
}

// Device rows reach a host buffer through a device buffer, so only the message crosses the bus.
int RelayExchange::pack(const MessageAtoms& atoms, double* buffer, Device where) {
  if (atoms.count == 0) return 0;
  const std::size_t size =
      static_cast<std::size_t>(atoms.count) * (carries_origins_ ? kOriginSlots : slice_.slots);
  if (carries_origins_) {
    pack_origins(atoms, buffer);
  } else if (slice_device_ == Device::cpu) {
    host_space().pack(slice_, atoms, buffer);
  } else if (where == Device::cuda) {
    context_.model.pack(slice_, atoms, buffer);
  } else {
    context_.model.pack(slice_, on_device(atoms), device_buffer_.reserve(size));
    context_.model.memory().download(buffer, device_buffer_.data(), size * sizeof(double));
  }
  context_.traffic.messages += 1;
  context_.traffic.bytes += static_cast<std::int64_t>(size * sizeof(double));
  return static_cast<int>(size);
}

void RelayExchange::unpack(const MessageAtoms& atoms, const double* buffer, Device where) {
  if (atoms.count == 0) return;
  if (carries_origins_) {
    kHostMemory.copy(&origins_[atoms.first_ghost], buffer, atoms.count * sizeof(Origin));
  } else if (slice_device_ == Device::cpu) {
    host_space().unpack(slice_, atoms, buffer);
  } else if (where == Device::cuda) {
    context_.model.unpack(slice_, atoms, buffer);
  } else {
    const std::size_t size = static_cast<std::size_t>(atoms.count) * slice_.slots;
    context_.model.unpack(slice_, on_device(atoms), device_buffer_.assign(buffer, size));
    // Under Kokkos the buffer may be pinned, and LAMMPS is about to reuse it.
    context_.model.memory().wait();
  }
}

}  // namespace halo::lammps
