// What ranks ask of each other at a list build, and the messages that follow from it.
#pragma once

#include <vector>

#include "core/memory/buffer.h"
#include "halo/packing.h"

namespace halo::lammps {

/// Where an atom is owned, and which image of it a ghost is. It travels through LAMMPS in the bits
/// of doubles.
struct alignas(double) Origin {
  int rank = 0;
  int index = 0;
  Image image{};
};

/// Consecutive ghosts of one owner. LAMMPS appends ghosts swap by swap, so runs are long.
struct Run {
  int rank;
  Range ghosts;
};

/// By rising rank. Within a rank this keeps LAMMPS's order, in which neighbours lie close together.
std::vector<Run> runs_by_owner(const Origin* origins, Range ghosts);

/// Atoms that ranks want of each other, by their indices at their owners: a run for each rank.
struct Requests {
  std::vector<Message> by_rank;  ///< in rising order
  std::vector<int> atoms;
};

/// The messages of one end of a round, which kernels need too.
class MessageList {
 public:
  explicit MessageList(const Memory& memory) : copy_(memory) {}

  std::vector<Message> host;

  /// Takes a message for each rank that has asked, and returns their atoms end to end.
  std::vector<int> answer(const Requests& asked);
  void upload() { copy_.assign(host.data(), host.size()); }
  Packing packing(Device device, const int* rows) const;

 private:
  Buffer<Message> copy_;
};

}  // namespace halo::lammps
