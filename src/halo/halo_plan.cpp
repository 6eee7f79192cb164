#include "halo/halo_plan.h"

#include <algorithm>
#include <climits>

namespace halo::lammps {

HaloPlan::HaloPlan(MemorySpace& atoms, const Memory& model, int rank)
    : atoms_(atoms),
      rank_(rank),
      ghost_marks_(atoms.pinned()),
      marks_(atoms.memory()),
      owners_(model),
      readers_(model),
      row_of_atom_(atoms.memory()),
      atom_of_row_(model),
      sent_(model),
      atoms_by_part_(atoms.memory()) {}

// Returns whether any is folded.
bool HaloPlan::find_runs(const NeighborList& list, const Origin* origins, bool fold) {
  row_of_atom_.count_to(owned_);
  row_of_atom_.host.resize(list.atoms, NeighborList::kNoRow);
  runs_.clear();
  bool folds_any = false;
  for (const Run& run : runs_by_owner(origins, {owned_, list.atoms})) {
    if (!fold || run.rank != rank_) {
      runs_.push_back(run);
      continue;
    }
    folds_any = true;
    const auto [begin, end] = run.ghosts;
    std::transform(origins + begin, origins + end, row_of_atom_.host.begin() + begin,
                   [](const Origin& origin) { return origin.index; });
  }
  return folds_any;
}

void HaloPlan::start_marking(const NeighborList& list) {
  if (!folds_any_) mark_listed(list);
}

// It only queues the work.
void HaloPlan::mark_listed(const NeighborList& list) {
  const Memory& memory = atoms_.memory();
  const int ghosts = list.atoms - list.owned;
  Mark* const marks = marks_.zeroed(list.atoms);
  Mark* const on_host = ghost_marks_.reserve(ghosts);
  if (folds_any_) {
    std::transform(row_of_atom_.host.begin() + list.owned, row_of_atom_.host.end(), on_host,
                   [](int row) { return row == NeighborList::kNoRow ? Mark::none : Mark::folded; });
    memory.copy(marks + list.owned, on_host, ghosts);
  }
  atoms_.mark_halo(list, marks);
  memory.copy(on_host, marks + list.owned, ghosts);
}

// `first_place` is the owner's, and `place` the next free one; it returns the next after the run.
// Listed ghosts and others alternate at random, so the loop has no branch on that.
int HaloPlan::number_run(const Run& run, const Origin* origins, bool shares, int first_place,
                         int place) {
  for (int ghost = run.ghosts.begin; shares && ghost < run.ghosts.end; ++ghost) {
    const std::size_t index = origins[ghost].index;
    if (index >= place_of_index_.size()) place_of_index_.resize(index + 1);
  }
  const int owned = owned_;
  const int stamp = stamp_;
  const Mark* const marks = ghost_marks_.data();
  int* const places = place_of_index_.data();
  int* const wanted = wanted_.atoms.data();
  int* const row_of_atom = row_of_atom_.host.data();
  int* const atom_in_place = atom_of_row_.host.data() + owned;
  for (int ghost = run.ghosts.begin, end = run.ghosts.end; ghost < end; ++ghost) {
    const int is_listed = marks[ghost - owned] == Mark::in_halo ? 1 : 0;
    const int index = origins[ghost].index;
    if (shares) {
      const int known = places[index] - stamp;
      if (known >= first_place) {
        if (is_listed != 0) row_of_atom[ghost] = owned + known;
        continue;
      }
      places[index] = (stamp + place) & -is_listed;
    }
    wanted[place] = index;
    atom_in_place[place] = ghost;
    row_of_atom[ghost] = (owned + place) | (is_listed - 1);
    place += is_listed;
  }
  static_assert(NeighborList::kNoRow == -1);
  return place;
}

const Requests& HaloPlan::number_rows(NeighborList& list, const Origin* origins, bool fold,
                                      bool has_images) {
  owned_ = list.owned;
  const bool is_marked = !folds_any_;
  folds_any_ = find_runs(list, origins, fold);
  const int most_places = runs_.empty() ? 0 : list.atoms - owned_;
  if (is_marked) atoms_.memory().wait();
  if (most_places > 0 && (folds_any_ || !is_marked)) {
    mark_listed(list);
    atoms_.memory().wait();
  }
  if (stamp_ > INT_MAX - most_places) {
    place_of_index_.clear();
    stamp_ = 1;
  }
  atom_of_row_.count_to(owned_);
  atom_of_row_.host.resize(owned_ + most_places);
  wanted_.atoms.resize(most_places);
  wanted_.by_rank.clear();
  int places = 0;
  for (auto run = runs_.begin(); run != runs_.end();) {
    Message owner{run->rank, places};
    // Unfolded images of its own atoms each keep a row, so that one rank works as one of many.
    const bool shares = has_images && owner.rank != rank_;
    for (; run != runs_.end() && run->rank == owner.rank; ++run) {
      places = number_run(*run, origins, shares, owner.first, places);
    }
    owner.rows = places - owner.first;
    if (owner.rows > 0) wanted_.by_rank.push_back(owner);
  }
  stamp_ += places;
  wanted_.atoms.resize(places);
  list.rows = owned_ + places;
  atom_of_row_.host.resize(list.rows);

  row_of_atom_.upload();
  atom_of_row_.upload();
  const bool has_ghosts = list.atoms > owned_;
  list.row_of_atom = has_ghosts ? row_of_atom_.on(atoms_.memory().device()) : nullptr;
  list.atom_of_row = has_ghosts ? atom_of_row_.on(atoms_.memory().device()) : nullptr;
  return wanted_;
}

void HaloPlan::grant(const Requests& asked) {
  owners_.host = wanted_.by_rank;
  sent_.host = readers_.answer(asked);
  auto owner = owners_.host.begin();
  for (Message& reader : readers_.host) {
    while (owner != owners_.host.end() && owner->rank < reader.rank) ++owner;
    if (owner == owners_.host.end() || owner->rank != reader.rank) continue;
    reader.ghost_rows = {owner->first, owner->first + owner->rows};
  }
  sent_.upload();
  owners_.upload();
  readers_.upload();
}

void HaloPlan::split_atoms(NeighborList& list) {
  Mark* const marks = runs_.empty() ? marks_.zeroed(owned_) : marks_.data();
  int* const by_part = atoms_by_part_.reserve(owned_);
  list.boundary = atoms_.split_atoms(sent(atoms_.memory().device()), owned_, marks, by_part);
  list.atoms_by_part = list.boundary == 0 ? nullptr : by_part;
}

Packing HaloPlan::sent(Device device) const {
  return readers_.packing(device, sent_.on(device));
}

Packing HaloPlan::ghosts(Device device, bool by_atom) const {
  Packing packing = owners_.packing(device, by_atom ? atom_of_row_.on(device) + owned_ : nullptr);
  packing.first_row = owned_;
  return packing;
}

}  // namespace halo::lammps
