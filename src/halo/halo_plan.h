// Which rows the direct halo moves, and where. It knows neither LAMMPS nor MPI.
//
// The neighbour list is searched where it lies. The host passes over the ghosts alone: it has their
// origins from LAMMPS, and must give MPI the size of each message. No work grows with the ranks.
#pragma once

#include <vector>

#include "core/neighbor_list.h"
#include "halo/index_list.h"
#include "halo/memory_space.h"
#include "halo/requests.h"

namespace halo::lammps {

class HaloPlan {
 public:
  /// The indices are needed in the memory of `model`; `atoms` holds the list.
  HaloPlan(MemorySpace& atoms, const Memory& model, int rank);

  /// Comes first, so that a GPU can search the list while the host finds the origins.
  void start_marking(const NeighborList& list);
  /// Gives each ghost in the list a row, in the order of the owners' ranks. If it `has_images`,
  /// those of another rank's atom share one; finding them takes most of the time. `origins` has the
  /// ghosts', by atom. Returns what to ask of each owner.
  const Requests& number_rows(NeighborList& list, const Origin* origins, bool fold,
                              bool has_images);
  /// Takes what the readers have asked of this rank.
  void grant(const Requests& asked);
  /// Splits the owned atoms into boundary and interior.
  void split_atoms(NeighborList& list);

  bool folds_any() const { return folds_any_; }
  /// The owned rows that are sent, of which one may stand in several places.
  Packing sent(Device device) const;
  /// The ghost rows; or, `by_atom`, the atoms that take their tallies.
  Packing ghosts(Device device, bool by_atom = false) const;

 private:
  bool find_runs(const NeighborList& list, const Origin* origins, bool fold);
  void mark_listed(const NeighborList& list);
  int number_run(const Run& run, const Origin* origins, bool shares, int first_place, int place);

  MemorySpace& atoms_;
  int rank_;
  int owned_ = 0;
  /// In the last list. Folded ghosts must be known before the search, which then cannot start
  /// early.
  bool folds_any_ = true;
  Buffer<Mark> ghost_marks_;  ///< on the host
  Buffer<Mark> marks_;        ///< by atom
  std::vector<Run> runs_;
  Requests wanted_;
  /// By an atom's index at its owner: `stamp_` plus its last place in `wanted_`. Moving the stamp
  /// on makes all entries too small to count, so the table needs no clearing.
  std::vector<int> place_of_index_;
  int stamp_ = 1;
  MessageList owners_, readers_;
  IndexList row_of_atom_, atom_of_row_, sent_;
  Buffer<int> atoms_by_part_;
};

}  // namespace halo::lammps
