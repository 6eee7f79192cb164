#include "core/cuda/graph.h"

#include <cub/device/device_scan.cuh>
#include <cub/warp/warp_scan.cuh>

#include "core/cuda/edge_search.cuh"
#include "core/cuda/launch.cuh"
#include "core/cuda/totals.cuh"
#include "core/cuda/warp.cuh"
#include "core/edges/edge_tally.h"

namespace halo::cuda {
namespace {

/// Counts the slots of each centre and, up to `rows`, of the ghost rows that it lists.
/// A warp for each centre, a lane for each entry.
__global__ void count_entries(NeighborList list, int rows, std::int64_t* count) {
  if (warp_in_grid() >= list.centres) return;
  const int i = list.centre[warp_in_grid()];
  const int entries = list.count[i];
  if (lane_index() == 0) count[i] = entries;
  if (rows == list.owned) return;
  for (int k = lane_index(); k < entries; k += kWarp) {
    const int row = list.row(list.neighbor(i, k));
    if (row >= list.owned) atomicAdd(reinterpret_cast<unsigned long long*>(count + row), 1ULL);
  }
}

/// Copies the list into the slots, and each entry for a ghost into that ghost's row as well.
/// `edge_count` starts at zero and counts those. A warp for each owned atom, a lane for each entry.
template <class T>
__global__ void copy_list(GraphView<T> graph) {
  const NeighborList& list = graph.list;
  const int i = warp_in_grid();
  if (i >= list.owned) return;
  const std::int64_t first = graph.first_slot[i];
  const auto count = static_cast<int>(graph.first_slot[i + 1] - first);
  for (int k = lane_index(); k < count; k += kWarp) {
    const int j = list.neighbor(i, k);
    graph.listed_atom[first + k] = j;
    const int row = graph.rows == list.owned ? 0 : list.row(j);
    if (row < list.owned) continue;
    const std::int64_t slot = graph.first_slot[row] + atomicAdd(graph.edge_count + row, 1);
    graph.listed_atom[slot] = i;
    graph.listing_ghost[slot - graph.first_ghost_slot] = j;
  }
}

/// Sorts each owned atom's entries by element, and then roughly by distance, by counting those of
/// each class. Within a class they keep the list's order, which is kinder to the caches. A warp for
/// each owned atom, a lane for each entry.
template <class T>
__global__ void __launch_bounds__(kBlock) sort_entries(GraphView<T> graph, Atoms atoms) {
  constexpr int kMost = 512;  // classes; and entries, of which more are sorted in parts
  struct Entries {
    int atom[kMost];
    short2 key[kMost];  ///< element and distance; then class and place within it
    int start[kMost];
    cub::WarpScan<int>::TempStorage scan;
  };
  __shared__ Entries all_shared[kWarpsPerBlock];
  Entries& entries = all_shared[warp_in_block()];
  const int i = warp_in_grid();
  const int lane = lane_index();
  if (i >= graph.list.owned) return;
  const std::int64_t end = graph.first_slot[i + 1];
  for (std::int64_t first = graph.first_slot[i]; first < end; first += kMost) {
    int* const listed = graph.listed_atom + first;
    const int count = end - first < kMost ? static_cast<int>(end - first) : kMost;
    int elements = 1;
    int longest = 0;
    for (int k = lane; k < count; k += kWarp) {
      const int j = entries.atom[k] = listed[k];
      const Vec3<double> d = atoms.separation(i, j);
      // A float's exponent and first three bits.
      const int distance = __float_as_int(static_cast<float>(dot(d, d))) >> 20 & 0x7ff;
      const int element = max(atoms.element(j), 0);
      entries.key[k] = make_short2(element, distance);
      elements = max(elements, element + 1);
      longest = max(longest, distance);
    }
    elements = __reduce_max_sync(kAllLanes, elements);
    longest = __reduce_max_sync(kAllLanes, longest);
    const int distances = min(kMost / elements, 48);
    for (int c = lane; c < elements * distances; c += kWarp) entries.start[c] = 0;
    __syncwarp();

    for (int k = lane; k < count + lane; k += kWarp) {
      const short2 key = entries.key[min(k, count - 1)];
      const int kind = k < count ? key.x * distances + max(0, distances - 1 - longest + key.y) : -1;
      const unsigned alike = __match_any_sync(kAllLanes, kind);
      const int place = k < count ? entries.start[kind] + __popc(alike & ((1U << lane) - 1)) : 0;
      __syncwarp();
      if (k < count) entries.key[k] = make_short2(kind, place);
      if (k < count && alike >> lane == 1) entries.start[kind] = place + 1;
      __syncwarp();
    }
    for (int c = lane, before = 0; c < elements * distances + lane; c += kWarp) {
      const bool exists = c < elements * distances;
      int start = 0;
      int sum = 0;
      cub::WarpScan<int>(entries.scan).ExclusiveSum(exists ? entries.start[c] : 0, start, sum);
      if (exists) entries.start[c] = before + start;
      before += sum;
    }
    __syncwarp();
    for (int k = lane; k < count; k += kWarp) {
      listed[entries.start[entries.key[k].x] + entries.key[k].y] = entries.atom[k];
    }
    __syncwarp();
  }
}

/// Also clears the force sums. A thread for each atom.
template <class T>
__global__ void make_sites(GraphView<T> graph, Atoms atoms, Range range, TotalsView totals) {
  const NeighborList& list = graph.list;
  await_turn();
  if (range.begin + thread_in_grid() >= range.end) return;
  const auto i = range.begin + static_cast<int>(thread_in_grid());
  const double* x = atoms.x + 3L * i;
  // The row's element counts: a ghost's own type may lag behind its owner's.
  const int row = list.row(i);
  const Site site{{x[0], x[1], x[2]}, row, atoms.element(row < 0 ? i : list.atom_in(row))};
  graph.site[i] = site;
  if (i < list.rows) {
    graph.element_of_row[i] = atoms.element(list.atom_in(i));
    graph.force[i] = {};
  }
  const bool is_finite = isfinite(site.x.x) && isfinite(site.x.y) && isfinite(site.x.z);
  if (i < list.owned && site.element >= 0 && !is_finite) report_bad_pair(totals, i, i);
}

template <int kRowLanes, bool kInner, bool kGhosts>
struct Search {
  static constexpr int kLanes = kRowLanes;
  static constexpr int kAtOnce = 2;
  static constexpr bool kHasInner = kInner;
  static constexpr bool kOfGhosts = kGhosts;
  static constexpr bool kFindsShortest = true;
};

constexpr int kOwnedLanes = 16;
constexpr int kGhostLanes = 4;

/// A subwarp for each row, a lane for each list entry. The first thread blocks take the ghosts,
/// whose lists are short.
template <class T, bool kHasInner>
__global__ void __launch_bounds__(kBlock)
    pack_edges(const __grid_constant__ GraphView<T> graph, RowList centres, int ghost_blocks,
               double cutoff_squared, TotalsView totals) {
  await_turn();
  const int owned = graph.list.owned;
  const std::int64_t thread = thread_in_grid() - std::int64_t{ghost_blocks} * kBlock;
  if (thread < 0) {
    const int row = owned + static_cast<int>(thread_in_grid() / kGhostLanes);
    pack_row<Search<kGhostLanes, kHasInner, true>>(graph, row < graph.rows ? row : -1,
                                                   cutoff_squared, totals);
  } else {
    const auto k = static_cast<int>(thread / kOwnedLanes);
    pack_row<Search<kOwnedLanes, kHasInner, false>>(graph, k < centres.count ? centres[k] : -1,
                                                    cutoff_squared, totals);
  }
}

/// A thread for each row and axis.
template <class T>
__global__ void add_force_sums(GraphView<T> graph, Range rows, ForceTarget target) {
  const std::int64_t row = rows.begin + thread_in_grid() / 3;
  const auto axis = static_cast<int>(thread_in_grid() % 3);
  await_turn();
  if (row >= rows.end) return;
  const double force = target.scale * reinterpret_cast<const T*>(graph.force + row)[axis];
  report_unless_finite(target.totals, force);
  add_atomically(target.tallies.force + 3L * graph.list.atom_in(row) + axis, force);
}

/// A thread for each row and component of the force.
template <class T>
__global__ void subtract_force_sums(GraphView<T> graph, int axis, ForceTarget target) {
  const std::int64_t row = thread_in_grid() / 3;
  const auto b = static_cast<int>(thread_in_grid() % 3);
  if (row >= graph.list.rows) return;
  const double force = target.scale * reinterpret_cast<const T*>(graph.force + row)[b];
  report_unless_finite(target.totals, force);
  target.tallies.centroid_virial[9L * graph.list.atom_in(row) + centroid_index(axis, b)] -= force;
}

}  // namespace

template <class T>
void DeviceGraph<T>::count_slots(const NeighborList& list, cudaStream_t stream) {
  view_.list = list;
  view_.rows = lists_ghosts_ ? list.rows : list.owned;
  const int ends = view_.rows + 1;
  std::int64_t* const first = first_slot_.reserve(ends);
  view_.first_slot = first;
  zero(first, ends, stream);
  launch(count_entries, warp_each(list.centres), stream, list, view_.rows, first);
  with_scratch(scan_space_, "numbering the neighbour list", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, first, first, ends, stream);
  });
  std::int64_t* const found = counts_.reserve(2);
  copy(found, first + list.owned, 1, stream);
  if (view_.rows > list.owned) copy(found + 1, first + view_.rows, 1, stream);
  wait_for(stream);
  view_.first_ghost_slot = found[0];
  slots_ = found[view_.rows > list.owned ? 1 : 0];
}

template <class T>
void DeviceGraph<T>::fill_slots(cudaStream_t stream) {
  view_.listed_atom = listed_atom_.reserve(slots_);
  view_.listing_ghost = listing_ghost_.reserve(slots_ - view_.first_ghost_slot);
  view_.site = site_.reserve(view_.list.atoms);
  view_.element_of_row = element_of_row_.reserve(view_.list.rows);
  view_.edge_count = edge_count_.reserve(std::size_t{1} * copies() * view_.rows);
  view_.edge = edge_.reserve(copies() * slots_);
  if (lists_ghosts_) view_.shortest = shortest_.reserve(view_.rows);
  view_.inner_count = view_.edge_count + view_.rows;
  view_.inner_edge = view_.edge + slots_;
  if (names_elements_) {
    view_.edge_element = edge_element_.reserve(copies() * slots_);
    view_.inner_element = view_.edge_element + slots_;
  }
  view_.force = force_.reserve(view_.list.rows);
  zero(view_.edge_count + view_.list.owned, view_.rows - view_.list.owned, stream);
  launch(copy_list<T>, warp_each(view_.list.owned), stream, view_);
}

template <class T>
void DeviceGraph<T>::sort(const Atoms& atoms, cudaStream_t stream) const {
  launch(sort_entries<T>, warp_each(view_.list.owned), stream, view_, atoms);
}

template <class T>
void DeviceGraph<T>::find_sites(const Atoms& atoms, const TotalsView& totals, cudaStream_t stream,
                                Part part) const {
  const NeighborList& list = view_.list;
  const Range range{part == Part::boundary ? list.owned : 0,
                    part == Part::interior ? list.owned : list.atoms};
  launch_early(make_sites<T>, thread_each(range.size()), stream, view_, atoms, range, totals);
}

template <class T>
void DeviceGraph<T>::find_edges(const Atoms& atoms, double cutoff, const TotalsView& totals,
                                cudaStream_t stream, Part part) const {
  find_sites(atoms, totals, stream, part);
  const RowList centres = owned_rows(view_.list, part);
  const int ghosts = part == Part::interior ? 0 : view_.rows - view_.list.owned;
  const int ghost_blocks = ceil_div(std::int64_t{ghosts} * kGhostLanes, kBlock);
  launch_early(copies() > 1 ? pack_edges<T, true> : pack_edges<T, false>,
               dim3(ghost_blocks + ceil_div(std::int64_t{centres.count} * kOwnedLanes, kBlock)),
               stream, view_, centres, ghost_blocks, cutoff * cutoff, totals);
}

template <class T>
void DeviceGraph<T>::add_forces(Range rows, const ForceTarget& target, cudaStream_t stream) const {
  launch_early(add_force_sums<T>, thread_each(3L * rows.size()), stream, view_, rows, target);
}

template <class T>
void DeviceGraph<T>::subtract_moment(int axis, const ForceTarget& target,
                                     cudaStream_t stream) const {
  launch(subtract_force_sums<T>, thread_each(3L * view_.list.rows), stream, view_, axis, target);
}

template <class T>
std::size_t DeviceGraph<T>::needed_bytes() const {
  return slots_ * (sizeof(int) + copies() * (sizeof(Edge<T>) + (names_elements_ ? 1 : 0))) +
         (slots_ - view_.first_ghost_slot) * sizeof(int) + view_.list.atoms * sizeof(Site) +
         view_.list.rows * (sizeof(std::int16_t) + sizeof(ForceSum<T>)) +
         view_.rows *
             (copies() * sizeof(int) + sizeof(std::int64_t) + (lists_ghosts_ ? sizeof(float) : 0));
}

template <class T>
std::size_t DeviceGraph<T>::memory_bytes() const {
  return first_slot_.bytes() + listed_atom_.bytes() + listing_ghost_.bytes() + edge_count_.bytes() +
         site_.bytes() + element_of_row_.bytes() + edge_.bytes() + edge_element_.bytes() +
         shortest_.bytes() + force_.bytes();
}

template class DeviceGraph<float>;
template class DeviceGraph<double>;

}  // namespace halo::cuda
