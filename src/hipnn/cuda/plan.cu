#include "hipnn/cuda/plan.h"

#include <algorithm>
#include <utility>

#include "core/cuda/warp.cuh"

namespace halo::hipnn::gpu {
namespace {

using namespace halo::cuda;

/// Fewer atoms fit in the cache in any order.
constexpr int kFewestToSort = 4096;

/// A thread for each row.
__global__ void start_order(NeighborList list, bool has_parts, int* order) {
  const std::int64_t k = thread_in_grid();
  if (k < list.rows) order[k] = has_parts && k < list.owned ? list.atoms_by_part[k] : k;
}

/// Counts the rows that a chunk lists, and writes them to `senders` unless that is null. The first
/// to find a row leaves the chunk's `stamp` on it. A warp for each centre, a lane for each entry.
template <class T>
__global__ void list_senders(GraphView<T> graph, Range centres, int stamp, int* stamps, int* count,
                             int* senders) {
  const int i = centres.begin + warp_in_grid();
  if (i >= centres.end) return;
  for (std::int64_t slot = graph.first_slot[i] + lane_index(); slot < graph.first_slot[i + 1];
       slot += kWarp) {
    const int row = graph.list.row(graph.listed_atom[slot]);
    if (stamps[row] == stamp || atomicExch(stamps + row, stamp) == stamp) continue;
    const int place = atomicAdd(count, 1);
    if (senders != nullptr) senders[place] = row;
  }
}

/// A thread for each sender.
__global__ void number_tables(RowList senders, int* table_of_row) {
  const std::int64_t k = thread_in_grid();
  if (k < senders.count) table_of_row[senders.rows[k]] = static_cast<int>(k);
}

}  // namespace

template <class T>
std::size_t Plan<T>::needed_bytes(const NeighborList& list) {
  return sizeof(int) * list.rows + CurveSorter::needed_bytes(list.owned);
}

template <class T>
std::size_t Plan<T>::memory_bytes() const {
  return order_.bytes() + senders_.bytes() + table_of_row_.bytes() + sorter_.memory_bytes();
}

template <class T>
Cut Plan<T>::cut(const NeighborList& list, int chunks, bool keeps_workspaces) const {
  Cut cut{{}, keeps_workspaces};
  for (int k = 0; k < chunks; ++k) {
    const Range centres = Range{0, list.owned}.part(k, chunks);
    cut.chunks.push_back({centres, !has_senders_ ? 0 : chunks == 1 ? list.rows : centres.size()});
  }
  return cut;
}

template <class T>
void Plan<T>::find_senders(const GraphView<T>& graph, const Cut& cut, int* senders,
                           cudaStream_t stream) {
  int* const stamps = table_of_row_.reserve(graph.list.rows);
  int* const counts = sender_counts_.reserve(cut.chunks.size());
  zero(stamps, graph.list.rows, stream);
  zero(counts, cut.chunks.size(), stream);
  for (int k = 0; k < static_cast<int>(cut.chunks.size()); ++k) {
    const Chunk& chunk = cut.chunks[k];
    launch(list_senders<T>, warp_each(chunk.centres.size()), stream, graph, chunk.centres, k + 1,
           stamps, counts + k, senders == nullptr ? nullptr : senders + chunk.first_sender);
  }
}

template <class T>
void Plan<T>::count_senders(const GraphView<T>& graph, Cut& cut, cudaStream_t stream) {
  if (!lists_senders(cut)) return;
  find_senders(graph, cut, nullptr, stream);
  std::size_t total = 0;
  auto chunk = cut.chunks.begin();
  for (const int count : download(sender_counts_.data(), cut.chunks.size(), stream)) {
    chunk->senders = count;
    chunk->first_sender = std::exchange(total, total + count);
    ++chunk;
  }
}

template <class T>
void Plan<T>::adopt(const GraphView<T>& graph, Cut cut, cudaStream_t stream) {
  list_ = graph.list;
  cut_ = std::move(cut);
  launch(start_order, thread_each(list_.rows), stream, list_, has_parts(),
         order_.reserve(list_.rows));
  if (!has_senders_) return;
  int longest = 0;
  for (const Chunk& chunk : cut_.chunks) {
    longest = std::max({longest, chunk.centres.size(), lists_senders(cut_) ? chunk.senders : 0});
  }
  if (longest >= kFewestToSort) sorter_.reserve(longest);
  if (!lists_senders(cut_)) return;
  const Chunk& last = cut_.chunks.back();
  find_senders(graph, cut_, senders_.reserve(last.first_sender + last.senders), stream);
}

template <class T>
void Plan<T>::sort_along_curve(const Atoms& atoms, double cutoff, cudaStream_t stream) const {
  if (!has_senders_ || knob("K_CURVE", 1) == 0) return;
  const auto sort = [&](const RowList& rows) {
    if (rows.count < kFewestToSort) return;
    sorter_.sort(rows.rows, rows.count, list_, atoms, cutoff / 2, stream);
  };
  const RowList all{order_.data(), list_.rows};
  if (has_parts()) {
    sort(all.part(0, list_.boundary));
    sort(all.part(list_.boundary, list_.owned));
    return;
  }
  for (const Chunk& chunk : cut_.chunks) {
    sort(all.part(chunk.centres.begin, chunk.centres.end));
    if (lists_senders(cut_)) sort(senders_of(chunk));
  }
}

/// A ghost's edges all lead to the boundary, so its gradient is complete with that part.
template <class T>
Piece<T> Plan<T>::piece(Piece<T> whole, const Chunk& chunk, Part part, cudaStream_t stream) const {
  const RowList all{order_.data(), list_.rows};
  Range centres = chunk.centres;
  whole.chunk = centres;
  whole.is_part = has_parts() && part != Part::all;
  whole.tables_to_make = chunk.senders;
  whole.sender_tables = {0, chunk.senders};
  if (whole.is_part && part == Part::boundary) {
    centres.end = list_.boundary;
    whole.sender_tables = {list_.owned, list_.rows};
  } else if (whole.is_part) {
    centres.begin = list_.boundary;
    whole.tables_to_make = 0;
    whole.sender_tables = {0, list_.owned};
  }
  whole.centres = all.part(centres.begin, centres.end);
  whole.senders = all.part(whole.sender_tables.begin, whole.sender_tables.end);
  if (lists_senders(cut_)) {
    whole.senders = senders_of(chunk);
    whole.row_of_table = whole.senders.rows;
    whole.table_of_row = table_of_row_.data();
    launch(number_tables, thread_each(chunk.senders), stream, whole.senders, table_of_row_.data());
  }
  return whole;
}

template class Plan<float>;
template class Plan<double>;

}  // namespace halo::hipnn::gpu
