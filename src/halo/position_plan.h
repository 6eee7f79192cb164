// Which positions the direct halo moves. It serves every ghost, listed or not, since LAMMPS's other
// styles read them too.
#pragma once

#include "halo/index_list.h"
#include "halo/requests.h"

namespace halo::lammps {

class PositionPlan {
 public:
  /// `memory` holds the atoms.
  explicit PositionPlan(const Memory& memory)
      : owners_(memory), readers_(memory), ghosts_(memory), sent_(memory), images_(memory) {}

  /// Returns what to ask of each owner. `origins` has the ghosts', by atom.
  Requests number_ghosts(const Origin* origins, Range ghosts);
  /// Takes what the readers have asked of this rank.
  void grant(const Requests& asked);

  /// The rows of both are atoms.
  Packing sent(Device device) const;
  Packing ghosts(Device device) const;
  /// By the ghosts' places, in `memory`.
  const Image* images() const { return images_.data(); }

 private:
  MessageList owners_, readers_;
  IndexList ghosts_, sent_;
  Buffer<Image> images_;
};

}  // namespace halo::lammps
