#include "core/cuda/senders.h"

#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>
#include <cub/device/device_radix_sort.cuh>

#include "core/cuda/warp.cuh"

namespace halo::cuda {
namespace {

/// Writes each slot's sender (the key of the sort), its own index (the value) and its centre.
/// A warp for each owned atom, a lane for each slot.
template <class T>
__global__ void label_slots(GraphView<T> graph, int* row, int* slot_index, int* centre) {
  const int i = warp_in_grid();
  if (i >= graph.list.owned) return;
  for (int slot = graph.first_slot[i] + lane_index(); slot < graph.first_slot[i + 1];
       slot += kWarp) {
    row[slot] = graph.list.row(graph.listed_atom[slot]);
    slot_index[slot] = slot;
    centre[slot] = i;
  }
}

/// Sorts `slots` by their `rows`, which lie below `row_end`, and keeps the order of equal rows. The
/// slots end where they began; returns where the rows end.
const int* sort_by_row(cub::DoubleBuffer<int> rows, cub::DoubleBuffer<int> slots, int count,
                       int row_end, DeviceBuffer<char>& space, cudaStream_t stream) {
  if (count == 0) return rows.Current();
  int bits = 1;
  while (((row_end - 1) >> bits) != 0) ++bits;
  int* const home = slots.Current();
  std::size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    check(cub::DeviceRadixSort::SortPairs(scratch, bytes, rows, slots, count, 0, bits, stream),
          "sorting the neighbour list");
  };
  sort(nullptr);  // only sets `bytes`
  sort(space.reserve(bytes));
  if (slots.Current() != home) copy(home, slots.Current(), count, stream);
  return rows.Current();
}

/// start[row] = the first place in `sorted` that holds `row` or more. A thread for each row.
__global__ void find_starts(const int* sorted, int count, int rows, int* start) {
  const std::int64_t row = thread_in_grid();
  if (row > rows) return;
  start[row] =
      static_cast<int>(thrust::lower_bound(thrust::seq, sorted, sorted + count, row) - sorted);
}

/// picked[k] = values[index[k]]. A thread for each k.
__global__ void pick(const int* values, const int* index, int count, int* picked) {
  const std::int64_t k = thread_in_grid();
  if (k < count) picked[k] = values[index[k]];
}

/// Lists the entries of each sender that are edges in this step. A warp for each sender, a lane for
/// each list entry.
template <class T>
__global__ void __launch_bounds__(kBlock)
    pack_by_sender(SendersView<T> view, const Link<T>* links) {
  const int sender = warp_in_grid();
  if (sender >= view.senders) return;
  const int first = view.first[sender];
  const int end = view.first[sender + 1];
  int filled = first;
  for (int batch = first; batch < end; batch += kWarp) {
    const int k = batch + lane_index();
    const Link<T> link = k < end ? links[view.listed_slot[k]] : Link<T>{-1, 0};
    const int centre = k < end ? view.listed_centre[k] : 0;
    const int place = compact_place(link.edge >= 0, filled);
    if (link.edge >= 0) {
      view.edge[place] = link.edge;
      view.centre[place] = centre;
      view.r[place] = link.r;
    }
  }
  if (lane_index() == 0) view.count[sender] = filled - first;
}

}  // namespace

template <class T>
void Senders<T>::sort(const DeviceGraph<T>& graph, std::vector<Chunk>& chunks,
                      cudaStream_t stream) {
  const NeighborList& list = graph.view().list;
  const int slots = graph.slots();
  view_.edge = edge_.reserve(slots);
  view_.centre = centre_.reserve(slots);
  view_.r = r_.reserve(slots);
  view_.listed_centre = listed_centre_.reserve(slots);
  int* listed_slot = listed_slot_.reserve(slots);
  view_.listed_slot = listed_slot;
  int* row_start = row_start_.reserve(list.rows + 1);

  // Arrays that every step rewrites serve as the sort's scratch space.
  int* keys = view_.edge;
  int* spare_keys = view_.centre;
  int* spare_values = view_.listed_centre;
  int* centre_of_slot = graph.view().edge_row;
  launch(label_slots<T>, warp_each(list.owned), stream, graph.view(), keys, listed_slot,
         centre_of_slot);

  std::vector<int> rows;
  std::vector<int> first;
  for (Chunk& chunk : chunks) {
    const int at = chunk.first_slot;
    const int* sorted =
        sort_by_row({keys + at, spare_keys + at}, {listed_slot + at, spare_values + at},
                    chunk.slots, list.rows, sort_space_, stream);
    launch(find_starts, thread_each(list.rows + 1), stream, sorted, chunk.slots, list.rows,
           row_start);
    const std::vector<int> start = download(row_start, list.rows + 1, stream);
    chunk.first_sender = static_cast<int>(rows.size());
    for (int row = 0; row < list.rows; ++row) {
      if (start[row] == start[row + 1]) continue;
      rows.push_back(row);
      first.push_back(at + start[row]);
    }
    chunk.senders = static_cast<int>(rows.size()) - chunk.first_sender;
  }
  first.push_back(slots);
  launch(pick, thread_each(slots), stream, centre_of_slot, listed_slot, slots, view_.listed_centre);

  view_.senders = static_cast<int>(rows.size());
  view_.row = row_.assign(rows, stream);
  view_.first = first_.assign(first, stream);
  view_.count = count_.reserve(rows.size());
}

template <class T>
void Senders<T>::group_edges(const GraphView<T>& graph, cudaStream_t stream) const {
  launch(pack_by_sender<T>, warp_each(view_.senders), stream, view_, graph.link);
}

template <class T>
std::size_t Senders<T>::memory_bytes() const {
  return row_.bytes() + first_.bytes() + count_.bytes() + edge_.bytes() + centre_.bytes() +
         listed_slot_.bytes() + listed_centre_.bytes() + row_start_.bytes() + r_.bytes() +
         sort_space_.bytes();
}

template class Senders<float>;
template class Senders<double>;

}  // namespace halo::cuda
