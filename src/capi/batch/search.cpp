#include "capi/batch/search.h"

#include <string>

#include "core/error.h"

namespace halo::batch {
namespace {

/// Every atom's row of the table is as long as the longest, so one dense structure must not share
/// it with many others.
constexpr std::size_t kMostSharedEntries = std::size_t{1} << 27;

}  // namespace

View Search::run(const std::vector<Grid>& grids, const double* positions, const int* elements,
                 double cutoff) {
  View view{};
  view.structures = static_cast<int>(grids.size());
  view.owned = grids.back().first_atom + grids.back().atoms;
  view.cutoff = cutoff;
  const std::size_t owned = view.owned;
  view.grids = grids_.assign(grids.data(), grids.size());
  view.elements = elements_.assign(elements, owned);
  view.counters = counters_.zeroed(1);
  view.positions = positions_.reserve(owned);
  memory_.copy(view.positions, positions, owned * sizeof(Vec3<double>));
  view.structure_of = structure_of_.reserve(owned);
  view.bin_of = bin_of_.reserve(owned);
  view.head = head_.zeroed(owned);
  view.next = next_.reserve(owned);
  view.count = count_.reserve(owned);
  view.first_ghost = first_ghost_.reserve(owned);
  fill(view, count(view));
  return view;
}

Counters Search::count(const View& view) const {
  runner_.run(Pass::bin_atoms, view);
  runner_.run(Pass::count_neighbors, view);
  Counters counters{};
  memory_.download(&counters, view.counters, sizeof counters);
  if (counters.after_lost != 0) {
    throw Error("atom " + std::to_string(counters.after_lost - 1) +
                " has a position that is not finite, or is absurdly far away");
  }
  if (counters.longest > kMostNeighbors) {
    throw Error("an atom has more than " + std::to_string(kMostNeighbors) +
                " neighbours within the cutoff; check the unit of the positions and the cell");
  }
  return counters;
}

void Search::fill(View& view, const Counters& counters) {
  const std::size_t atoms = view.owned + counters.ghosts;
  const std::size_t entries = static_cast<std::size_t>(view.owned) * counters.longest;
  if (atoms > NeighborList::kIndexMask || (view.structures > 1 && entries > kMostSharedEntries)) {
    throw Error("there are too many pairs for one neighbour list");
  }
  // The GPU's kernels are tuned for Kokkos's layout, which is slot-major.
  const bool on_cpu = memory_.device() == Device::cpu;
  view.atom_stride = on_cpu ? counters.longest : 1;
  view.slot_stride = on_cpu ? 1 : view.owned;
  view.table = table_.reserve(entries);
  view.x = x_.reserve(atoms);
  view.type = type_.reserve(atoms);
  view.owner = owner_.reserve(atoms);
  runner_.run(Pass::list_neighbors, view);

  list_ = {};
  list_.owned = list_.rows = list_.centres = view.owned;
  list_.atoms = static_cast<int>(atoms);
  list_.centre = view.owner;  // an owned atom is its own owner
  if (counters.ghosts > 0) list_.row_of_atom = list_.atom_of_row = view.owner;
  list_.count = view.count;
  list_.table = view.table;
  list_.atom_stride = view.atom_stride;
  list_.slot_stride = view.slot_stride;
}

}  // namespace halo::batch
