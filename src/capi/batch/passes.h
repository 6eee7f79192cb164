// The work around an evaluation of many structures, written once for the host and the device: a
// neighbour search before it, and each structure's sums after it. A thread takes one item.
//
// The search hashes each atom's bin into a table with a slot for each atom of its structure, so
// time and memory follow the number of atoms however much vacuum there is. Each pair that crosses a
// cell's face gets a ghost of its own, folded onto the neighbour.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "capi/batch/grid.h"
#include "core/portable.h"

namespace halo::batch {

constexpr int kMostNeighbors = 10000;
constexpr int kSumsWidth = 7;  ///< the energy, then the virial

enum class Pass : std::uint8_t { bin_atoms, count_neighbors, list_neighbors, sum_structures };

using Bin = std::array<int, 3>;

/// Start at zero.
struct Counters {
  unsigned long long ghosts;
  int longest;     ///< list; counting stops when it exceeds `kMostNeighbors`
  int after_lost;  ///< 1 + the last atom whose position cannot be binned
};

/// The arrays lie in the memory of the device that runs the passes.
struct View {
  int structures;
  int owned;
  double cutoff;
  const Grid* grids;    ///< [structures]
  const int* elements;  ///< [owned]
  Counters* counters;

  // Written by `bin_atoms`. A slot's atoms form a chain, whose links are 1 + an atom, or 0.
  Vec3<double>* positions;  ///< [owned], which it wraps into their cells
  int* structure_of;        ///< [owned]
  Bin* bin_of;              ///< [owned]
  int* head;                ///< [owned], by slot; starts at zero
  int* next;                ///< [owned]

  // Written by `count_neighbors`.
  int* count;        ///< [owned]
  int* first_ghost;  ///< [owned]

  // Written by `list_neighbors`, as `NeighborList` and `Atoms` take them.
  int* table;
  std::int64_t atom_stride;
  std::int64_t slot_stride;
  Vec3<double>* x;  ///< [atoms]
  int* type;        ///< [atoms]
  int* owner;       ///< [atoms]

  // Read and written by `sum_structures`.
  const double* atom_energies;  ///< [owned]
  const double* atom_virials;   ///< [owned][6], or null
  double* sums;                 ///< [structures][kSumsWidth]
};

HALO_INLINE void raise_to(int* highest, int value) {
#ifdef __CUDA_ARCH__
  if (value > *highest) atomicMax(highest, value);
#else
  int seen = __atomic_load_n(highest, __ATOMIC_RELAXED);
  while (value > seen && !__atomic_compare_exchange_n(highest, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
#endif
}

/// Returns the old value.
HALO_INLINE unsigned long long add_to(unsigned long long* sum, unsigned long long value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(sum, value);
#else
  return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
#endif
}

/// Returns the old value.
HALO_INLINE int exchange(int* place, int value) {
#ifdef __CUDA_ARCH__
  return atomicExch(place, value);
#else
  return __atomic_exchange_n(place, value, __ATOMIC_RELAXED);
#endif
}

HALO_INLINE int peek(const int* place) {
#ifdef __CUDA_ARCH__
  return *place;
#else
  return __atomic_load_n(place, __ATOMIC_RELAXED);
#endif
}

/// x + cells * vector
HALO_INLINE Vec3<double> shifted(const Vec3<double>& x, double cells, const Axis& axis) {
  return {x.x + cells * axis.vector.x, x.y + cells * axis.vector.y, x.z + cells * axis.vector.z};
}

HALO_INLINE int slot_of(const Grid& grid, const Bin& bin) {
  std::uint32_t hash = 0;
  for (const int index : bin) {
    hash = (hash + static_cast<std::uint32_t>(index)) * 0x9E3779B1U;
    hash ^= hash >> 15;
  }
  return grid.first_atom + static_cast<int>((std::uint64_t{hash} * grid.atoms) >> 32);
}

HALO_INLINE void bin_atom(const View& view, int i) {
  int structure = 0;  // the last one that starts at or before i
  for (int end = view.structures; end - structure > 1;) {
    const int middle = (structure + end) / 2;
    (view.grids[middle].first_atom <= i ? structure : end) = middle;
  }
  const Grid& grid = view.grids[structure];
  const Vec3<double> given = view.positions[i];
  Vec3<double> wrapped = given;
  Bin bin{};
  for (int k = 0; k < 3; ++k) {
    const Axis& axis = grid.axes[k];
    const double coordinate = dot(given, axis.reciprocal);
    if (!(std::fabs(coordinate) < 1e9)) {
      raise_to(&view.counters->after_lost, i + 1);
      continue;
    }
    const double whole = std::floor(coordinate);
    wrapped = shifted(wrapped, -whole, axis);
    const double inside = std::fmin((coordinate - whole) * axis.bins, axis.bins - 1.0);
    bin[k] = static_cast<int>(axis.bins == 0 ? whole : inside);
  }
  view.positions[i] = wrapped;
  view.structure_of[i] = structure;
  view.bin_of[i] = bin;
  view.next[i] = exchange(&view.head[slot_of(grid, bin)], i + 1);
}

/// Brings a bin's index into the cell, and returns the number of cells that it lay outside.
HALO_INLINE int wrap(int& index, const Axis& axis) {
  if (axis.bins == 0 || (index >= 0 && index < axis.bins)) return 0;
  const int cells = (index < 0 ? index - axis.bins + 1 : index) / axis.bins;
  index -= cells * axis.bins;
  return cells;
}

/// Calls `found(j, its position, is_image)` for each neighbour of i, until that returns false.
template <class Found>
HALO_INLINE void for_each_neighbor(const View& view, int i, Found found) {
  const Grid& grid = view.grids[view.structure_of[i]];
  const Axis& a = grid.axes[0];
  const Axis& b = grid.axes[1];
  const Axis& c = grid.axes[2];
  const Bin home = view.bin_of[i];
  const Vec3<double> centre = view.positions[i];
  for (int along_a = -a.reach; along_a <= a.reach; ++along_a) {
    for (int along_b = -b.reach; along_b <= b.reach; ++along_b) {
      for (int along_c = -c.reach; along_c <= c.reach; ++along_c) {
        Bin bin{home[0] + along_a, home[1] + along_b, home[2] + along_c};
        const Bin cells{wrap(bin[0], a), wrap(bin[1], b), wrap(bin[2], c)};
        const bool is_image = (cells[0] | cells[1] | cells[2]) != 0;
        const Vec3<double> shift =
            shifted(shifted(shifted({0, 0, 0}, cells[0], a), cells[1], b), cells[2], c);
        for (int j = view.head[slot_of(grid, bin)] - 1; j >= 0; j = view.next[j] - 1) {
          const Vec3<double>& origin = view.positions[j];
          // In this order, j finds exactly the opposite of d, so the list is symmetric.
          const Vec3<double> d{origin.x - centre.x + shift.x, origin.y - centre.y + shift.y,
                               origin.z - centre.z + shift.z};
          if (!(dot(d, d) < view.cutoff * view.cutoff) || (j == i && !is_image)) continue;
          const Bin& its = view.bin_of[j];  // other bins may share the slot
          if (its[0] != bin[0] || its[1] != bin[1] || its[2] != bin[2]) continue;
          const Vec3<double> x{origin.x + shift.x, origin.y + shift.y, origin.z + shift.z};
          if (!found(j, x, is_image)) return;
        }
      }
    }
  }
}

HALO_INLINE void count_neighbors(const View& view, int i) {
  Counters& counters = *view.counters;
  if (counters.after_lost != 0 || peek(&counters.longest) > kMostNeighbors) return;
  int count = 0;
  int ghosts = 0;
  for_each_neighbor(view, i, [&](int /*j*/, const Vec3<double>& /*x*/, bool is_image) {
    ghosts += is_image ? 1 : 0;
    return ++count <= kMostNeighbors;
  });
  view.count[i] = count;
  view.first_ghost[i] = static_cast<int>(view.owned + add_to(&counters.ghosts, ghosts));
  raise_to(&counters.longest, count);
}

HALO_INLINE void list_neighbors(const View& view, int i) {
  const auto place = [&](int atom, int owner, const Vec3<double>& x) {
    view.x[atom] = x;
    view.type[atom] = view.elements[owner];
    view.owner[atom] = owner;
  };
  place(i, i, view.positions[i]);
  int ghost = view.first_ghost[i];
  std::int64_t entry = i * view.atom_stride;
  for_each_neighbor(view, i, [&](int j, const Vec3<double>& x, bool is_image) {
    if (is_image) place(ghost, j, x);
    view.table[entry] = is_image ? ghost++ : j;
    entry += view.slot_stride;
    return true;
  });
}

HALO_INLINE void sum_structure(const View& view, int item) {
  const Grid& grid = view.grids[item / kSumsWidth];
  const int column = item % kSumsWidth;
  double sum = 0;
  if (column == 0 || view.atom_virials != nullptr) {
    const double* values = column == 0 ? view.atom_energies : view.atom_virials + (column - 1);
    const std::int64_t stride = column == 0 ? 1 : 6;
    for (int k = 0; k < grid.atoms; ++k) sum += values[(grid.first_atom + k) * stride];
  }
  view.sums[item] = sum;
}

HALO_INLINE int items_of(Pass pass, const View& view) {
  return pass == Pass::sum_structures ? view.structures * kSumsWidth : view.owned;
}

HALO_INLINE void run_item(Pass pass, const View& view, int item) {
  if (pass == Pass::bin_atoms) {
    bin_atom(view, item);
  } else if (pass == Pass::count_neighbors) {
    count_neighbors(view, item);
  } else if (pass == Pass::list_neighbors) {
    list_neighbors(view, item);
  } else {
    sum_structure(view, item);
  }
}

}  // namespace halo::batch
