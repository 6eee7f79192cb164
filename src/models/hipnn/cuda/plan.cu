#include "models/hipnn/cuda/plan.h"

#include <algorithm>
#include <utility>

#include <thrust/iterator/counting_iterator.h>
#include <cub/device/device_partition.cuh>
#include <cub/device/device_select.cuh>

#include "core/cuda/warp.cuh"

namespace halo::hipnn::gpu {
namespace {

using namespace halo::cuda;

/// Leaves a chunk's `stamp` on the rows that it lists, and counts them unless `count` is null. A
/// warp for each centre, a lane for each entry.
template <class T>
__global__ void stamp_senders(GraphView<T> graph, Range centres, int stamp, int* stamps,
                              int* count) {
  const int i = centres.begin + warp_in_grid();
  if (i >= centres.end) return;
  for (std::int64_t slot = graph.first_slot[i] + lane_index(); slot < graph.first_slot[i + 1];
       slot += kWarp) {
    const int row = graph.list.row(graph.listed_atom[slot]);
    const bool is_new = stamps[row] != stamp && atomicExch(stamps + row, stamp) != stamp;
    if (is_new && count != nullptr) atomicAdd(count, 1);
  }
}

struct HasStamp {
  const int* stamps;
  int stamp;

  __device__ bool operator()(int row) const { return stamps[row] == stamp; }
};

struct IsWithin {
  const float* shortest;
  float length;

  __device__ bool operator()(int row) const { return shortest[row] < length; }
};

struct HasEdges {
  const int* edge_count;

  __device__ bool operator()(int row) const { return edge_count[row] > 0; }
};

/// A thread for each sender.
__global__ void number_tables(RowList senders, int* table_of_row) {
  const std::int64_t k = thread_in_grid();
  if (k < senders.count) table_of_row[senders.rows[k]] = static_cast<int>(k);
}

/// A thread for each row.
__global__ void count_rows(int count, int* rows) {
  if (thread_in_grid() < count) rows[thread_in_grid()] = static_cast<int>(thread_in_grid());
}

}  // namespace

template <class T>
Plan<T>::Plan(const Parameters& parameters) : has_senders_(deepest_network(parameters) > 1) {
  for (int block = 1; block < deepest_network(parameters); ++block) {
    reaches_.emplace_back().cutoff = block_cutoff(parameters, block);
  }
  for (const Network& network : parameters.networks) {
    const Interaction& layer = network.blocks.back().interaction;
    if (network.blocks.size() == 1 || layer.radial != Radial::inverse) continue;
    // From this peak outward an edge uses less than half of the rows.
    near_ = static_cast<float>(1 / layer.peak[layer.peak.size() / 4]);
  }
  ghost_counts_.reserve(reaches_.size());
}

template <class T>
std::size_t Plan<T>::needed_bytes(const NeighborList& list, const Cut& cut) const {
  if (seeks_ghosts(list, cut))
    return sizeof(int) * (reaches_.size() * list.rows + list.rows - list.owned);
  if (!lists_senders(cut)) return 0;
  return sizeof(int) * (cut.chunks.back().first_sender + cut.chunks.back().senders + list.rows);
}

template <class T>
std::size_t Plan<T>::memory_bytes() const {
  std::size_t bytes = senders_.bytes() + table_of_row_.bytes() + ghost_order_.bytes();
  for (const Reach& reach : reaches_) bytes += reach.rows.bytes();
  return bytes;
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
    launch(stamp_senders<T>, warp_each(chunk.centres.size()), stream, graph, chunk.centres, k + 1,
           stamps, senders == nullptr ? counts + k : nullptr);
    if (senders == nullptr) continue;
    // In the order of their rows, senders that follow each other share most of their centres.
    with_scratch(select_space_, "listing a chunk's senders",
                 [&](void* scratch, std::size_t& bytes) {
                   return cub::DeviceSelect::If(scratch, bytes, thrust::counting_iterator<int>(0),
                                                senders + chunk.first_sender, counts + k,
                                                graph.list.rows, HasStamp{stamps, k + 1}, stream);
                 });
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
  search_ = Search::none;
  has_ghost_order_ = false;
  if (seeks_ghosts(list_, cut_)) {
    ghost_order_.reserve(list_.rows - list_.owned);
  } else {
    ghost_order_.release();
  }
  for (Reach& reach : reaches_) {
    reach.ghosts = 0;
    if (seeks_ghosts(list_, cut_)) {
      launch(count_rows, thread_each(list_.owned), stream, list_.owned,
             reach.rows.reserve(list_.rows));
    } else {
      reach.rows.release();
    }
  }
  if (!lists_senders(cut_)) return;
  const Chunk& last = cut_.chunks.back();
  find_senders(graph, cut_, senders_.reserve(last.first_sender + last.senders), stream);
}

// The host waits for this search before it launches what reads the lists, so no stream need do so.
template <class T>
void Plan<T>::find_ghosts_in_reach(const GraphView<T>& graph) {
  if (search_ != Search::none || !seeks_ghosts(list_, cut_)) return;
  const int owned = list_.owned;
  int* count = ghost_counts_.data();
  const auto partition = [&](auto rows, int* sorted, auto comes_first) {
    with_scratch(select_space_, "listing the ghosts", [&](void* scratch, std::size_t& bytes) {
      return cub::DevicePartition::If(scratch, bytes, rows, sorted, count, list_.rows - owned,
                                      comes_first, beside_.get());
    });
  };
  // A product leaves out the rows of Q that none of a thread block's atoms uses.
  if (!std::exchange(has_ghost_order_, true)) {
    partition(thrust::counting_iterator<int>(owned), ghost_order_.data(),
              IsWithin{graph.shortest, near_});
  }
  for (const Reach& reach : reaches_) {
    partition(ghost_order_.data(), reach.rows.data() + owned,
              HasEdges{graph.within(reach.cutoff).edge_count});
    ++count;
  }
  found_.record(beside_.get());
  search_ = Search::queued;
}

template <class T>
void Plan<T>::count_ghosts_in_reach() {
  if (search_ != Search::queued) return;
  found_.wait();
  // A number that seldom changes keeps a recording good.
  constexpr int kStride = 64;
  const int* count = ghost_counts_.data();
  for (Reach& reach : reaches_) {
    reach.ghosts = std::clamp(round_up(*count++, kStride), reach.ghosts, list_.rows - list_.owned);
  }
  search_ = Search::counted;
}

template <class T>
void Plan<T>::add_to_key(Replay::Key& key) const {
  if (search_ != Search::counted) return;
  for (const Reach& reach : reaches_) key.push_back(reach.ghosts);
}

/// `reach` is null where no ghost has a part.
template <class T>
RowList Plan<T>::rows_of(Group group, const Chunk& chunk, const Reach* reach) const {
  const int owned = list_.owned;
  const bool is_counted = search_ == Search::counted;
  switch (group) {
    case Group::none:
      return {};
    case Group::boundary:
      return {list_.atoms_by_part, 0, list_.boundary};
    case Group::interior:
      return {list_.atoms_by_part + list_.boundary, 0, owned - list_.boundary};
    case Group::ghosts:
      if (reach == nullptr) return {};
      if (is_counted) return {reach->rows.data() + owned, 0, reach->ghosts};
      return {nullptr, owned, list_.rows - owned};
    case Group::all:
      if (reach == nullptr) break;
      if (is_counted) return {reach->rows.data(), 0, owned + reach->ghosts};
      return {lists_senders(cut_) ? senders_.data() + chunk.first_sender : nullptr, 0,
              chunk.senders};
    case Group::owned:
      break;
  }
  return {nullptr, chunk.centres.begin, chunk.centres.size()};
}

template <class T>
Piece<T> Plan<T>::piece(Piece<T> whole, const Chunk& chunk, int block, const Portion& portion,
                        cudaStream_t stream) const {
  const Reach* reach = block == 0 ? nullptr : &reaches_[block - 1];
  whole.chunk = chunk.centres;
  whole.leaves_room = portion.leaves_room;
  whole.centres = rows_of(portion.centres, chunk, nullptr);
  whole.new_tables = rows_of(portion.new_tables, chunk, reach);
  whole.senders = rows_of(portion.senders, chunk, reach);
  if (block > 0 && lists_senders(cut_)) {
    whole.table_of_row = table_of_row_.data();
    launch(number_tables, thread_each(chunk.senders), stream, whole.senders, table_of_row_.data());
  }
  return whole;
}

template class Plan<float>;
template class Plan<double>;

}  // namespace halo::hipnn::gpu
