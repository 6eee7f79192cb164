#include "models/hipnn/cuda/plan.h"

#include <algorithm>
#include <utility>

#include <thrust/iterator/counting_iterator.h>
#include <cub/block/block_scan.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "core/cuda/launch.cuh"
#include "core/cuda/signal.cuh"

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

constexpr int kClassBits = 6;
/// For each ghost: its row and its class, before and after sorting.
constexpr std::size_t kOrderWords = 4;

/// Classes of half an angstrom, by a ghost's shortest edge. A thread for each ghost.
__global__ void classify_ghosts(const float* shortest, Range ghosts, int* classes, int* rows) {
  const auto k = static_cast<int>(thread_in_grid());
  if (ghosts.begin + k >= ghosts.end) return;
  rows[k] = ghosts.begin + k;
  classes[k] = static_cast<int>(fminf(2 * shortest[ghosts.begin + k], (1 << kClassBits) - 1));
}

struct GhostSearch {
  static constexpr int kThreads = 256;

  RowList ghosts;
  const int* edge_count;
  int* sorted;    ///< gets those with an edge from the front, and the others from the back
  int* mirrored;  ///< the same, from here backward
  int* counters;  ///< of both kinds
  int* found;     ///< on the host
  SignalView signal;
  int4* cleared;  ///< the ghosts' gradients
  std::int64_t cleared_words;
};

/// A thread for each ghost. Those of a thread block stay in their order.
__global__ void __launch_bounds__(GhostSearch::kThreads) find_ghosts(GhostSearch job) {
  using Scan = cub::BlockScan<int, GhostSearch::kThreads>;
  __shared__ Scan::TempStorage scratch;
  __shared__ int earlier[2];
  let_next_kernel_start();
  const auto k = static_cast<int>(thread_in_grid());
  const auto thread = static_cast<int>(threadIdx.x);
  const int row = k < job.ghosts.count ? job.ghosts[k] : -1;
  const bool has_edges = row >= 0 && job.edge_count[row] > 0;
  for (std::int64_t word = k; word < job.cleared_words; word += gridDim.x * blockDim.x) {
    job.cleared[word] = {};
  }
  int before = 0;
  int with_edges = 0;
  Scan(scratch).ExclusiveSum(has_edges ? 1 : 0, before, with_edges);
  const int all = min(job.ghosts.count - (k - thread), GhostSearch::kThreads);
  if (thread < 2)
    earlier[thread] = atomicAdd(job.counters + thread, thread == 0 ? with_edges : all - with_edges);
  __syncthreads();
  if (row >= 0) {
    const int place =
        has_edges ? earlier[0] + before : job.ghosts.count - 1 - (earlier[1] + thread - before);
    job.sorted[place] = job.mirrored[-place] = row;
  }
  if (!ends_kernel(job.signal.ended)) return;
  __threadfence();
  *job.found = atomicExch(job.counters, 0);
  job.counters[1] = 0;
  raise(job.signal);
  await_last_kernel();
}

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
  ghost_counts_.reserve(reaches_.size());
}

template <class T>
std::size_t Plan<T>::needed_bytes(const NeighborList& list, const Cut& cut) const {
  const int ghosts = list.rows - list.owned;
  if (seeks_ghosts(list, cut))
    return sizeof(int) * (reaches_.size() * (list.rows + ghosts) + kOrderWords * ghosts);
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
  const int ghosts = list_.rows - list_.owned;
  if (seeks_ghosts()) {
    ghost_order_.reserve(kOrderWords * ghosts);
  } else {
    ghost_order_.release();
  }
  for (Reach& reach : reaches_) {
    reach.ghosts = 0;
    if (seeks_ghosts()) {
      launch(count_rows, thread_each(list_.owned), stream, list_.owned,
             reach.rows.reserve(list_.rows + ghosts) + ghosts);
    } else {
      reach.rows.release();
    }
  }
  if (!lists_senders(cut_)) return;
  const Chunk& last = cut_.chunks.back();
  find_senders(graph, cut_, senders_.reserve(last.first_sender + last.senders), stream);
}

// A product leaves out the rows of Q that none of a thread block's atoms uses, and a kernel ends
// sooner with its smallest tasks last. Within a class, neighbours stay close together.
template <class T>
void Plan<T>::order_ghosts(const GraphView<T>& graph, cudaStream_t stream) {
  const Range ghosts{list_.owned, list_.rows};
  const int count = ghosts.size();
  int* const rows = ghost_order_.data() + count;
  int* const classes = rows + count;
  launch(classify_ghosts, thread_each(count), stream, graph.shortest, ghosts, classes, rows);
  with_scratch(select_space_, "ordering the ghosts", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, classes, classes + count, rows,
                                           ghost_order_.data(), count, 0, kClassBits, stream);
  });
}

template <class T>
void Plan<T>::find_ghosts_in_reach(const GraphView<T>& graph, const Features<T>& features,
                                   cudaStream_t stream) {
  if (!seeks_ghosts()) return;
  const int owned = list_.owned;
  const RowList ghosts{ghost_order_.data(), 0, list_.rows - owned};
  if (!has_ghost_order_) order_ghosts(graph, stream);
  for (int k = 0; k < static_cast<int>(reaches_.size()); ++k) {
    Reach& reach = reaches_[k];
    const MatrixView<T> gradient = features.gradient(0, k);
    const GhostSearch job{
        ghosts,
        graph.within(reach.cutoff).edge_count,
        reach.rows.data() + list_.rows,
        reach.rows.data() + ghosts.count - 1,
        reach.counters.data(),
        ghost_counts_.data() + k,
        reach.counted.next(),
        reinterpret_cast<int4*>(gradient[owned]),
        std::int64_t{ghosts.count} * gradient.stride / int{sizeof(int4) / sizeof(T)}};
    const Grid grid(ceil_div(ghosts.count, GhostSearch::kThreads), GhostSearch::kThreads);
    // It must not start beside the kernel that writes the order.
    std::exchange(has_ghost_order_, true) ? launch_early(find_ghosts, grid, stream, job)
                                          : launch(find_ghosts, grid, stream, job);
  }
  search_ = Search::queued;
}

template <class T>
void Plan<T>::count_ghosts_in_reach(cudaStream_t stream) {
  if (search_ != Search::queued) return;
  // A number that seldom changes keeps a recording good.
  constexpr int kStride = 64;
  const int* count = ghost_counts_.data();
  for (Reach& reach : reaches_) {
    reach.counted.wait(stream);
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
  const auto in_reach = [&](int first, int count) {
    return RowList{reach->rows.data() + (list_.rows - owned) + first, 0, count};
  };
  switch (group) {
    case Group::none:
      return {};
    case Group::boundary:
      return owned_rows(list_, Part::boundary);
    case Group::interior:
      return owned_rows(list_, Part::interior);
    case Group::ghosts:
      if (reach == nullptr) return {};
      if (is_counted) return in_reach(owned, reach->ghosts);
      return {nullptr, owned, list_.rows - owned};
    case Group::ghosts_first:
      return in_reach(-reach->ghosts, reach->ghosts + owned);
    case Group::all:
      if (reach == nullptr) break;
      if (is_counted) return in_reach(0, owned + reach->ghosts);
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
  whole.follows_boundary = portion.follows_boundary;
  whole.half = portion.half;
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
