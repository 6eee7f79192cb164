// The CPU kernels' weights and memory. All blocks share one workspace.
#include <algorithm>
#include <limits>
#include <vector>

#include "hipnn/cpu/block_pass.h"
#include "hipnn/cpu/tile.h"
#include "hipnn/extent.h"
#include "hipnn/host/block_kernels.h"
#include "hipnn/schedule.h"

namespace halo::hipnn {
namespace {

using namespace cpu;

template <class T>
class CpuKernels final : public BlockKernels<T> {
 public:
  CpuKernels(const Parameters& parameters, int threads)
      : threads_(threads),
        cell_(network_cutoff(parameters) / 2),
        blocks_(pack_blocks(parameters)),
        needs_(largest_needs()),
        chunks_(threads, wave_size()) {
    std::size_t first = 0;
    for (const Network& network : parameters.networks) {
      first_block_.push_back(first);
      first += network.blocks.size();
    }
  }

  std::size_t least_bytes(const Graph& graph) const override {
    std::size_t bytes = chunks_.bytes_for(graph, threads_, needs_.per_sender > 0) +
                        chunk_bytes(Chunks::least_capacity(graph)) +
                        (threads_ * needs_.per_thread + graph.rows() * needs_.per_row) * sizeof(T);
    for (const State& block : blocks_) {
      bytes += block.packed.memory_bytes() + block.tape_size(graph) * sizeof(T);
    }
    return bytes;
  }

  void prepare(const Graph& graph, const NeighborList& list, const Atoms& atoms, bool list_is_new,
               std::size_t spare_bytes) override {
    if (list_is_new) chunks_.sort_rows(list, atoms, cell_);
    const Chunks::Capacity capacity = affordable_capacity(graph, spare_bytes);
    chunks_.divide(graph, capacity);
    of_threads_.reserve(threads_ * needs_.per_thread);
    of_rows_.reserve(graph.rows() * needs_.per_row);
    // With several chunks memory is short, so what an earlier, smaller system left must go.
    const auto make_room = capacity.senders < graph.rows() ? &Buffer<T>::fit : &Buffer<T>::reserve;
    (of_senders_.*make_room)(capacity.senders * needs_.per_sender);
    (of_centres_.*make_room)(capacity.centres * needs_.per_centre);
    for (State& block : blocks_) block.tape.reserve(block.tape_size(graph));
  }

  void run(const Graph& graph, const BlockTask<T>& task) override {
    State& block = blocks_[first_block_[task.network] + task.block];
    const Workspace<T> workspace{{of_threads_.data(), static_cast<int>(needs_.per_thread)},
                                 of_rows_.data(),
                                 of_senders_.data(),
                                 of_centres_.data(),
                                 block.keeps_tape ? block.tape.data() : nullptr};
    run_block(block.packed, task, graph, chunks_, workspace, threads_);
  }

  std::size_t memory_bytes() const override {
    std::size_t bytes = chunks_.memory_bytes() + of_threads_.bytes() + of_rows_.bytes() +
                        of_senders_.bytes() + of_centres_.bytes();
    for (const State& block : blocks_) bytes += block.packed.memory_bytes() + block.tape.bytes();
    return bytes;
  }

 private:
  struct State {
    PackedBlock<T> packed;
    bool keeps_tape;
    Buffer<T> tape;

    std::size_t tape_size(const Graph& graph) const {
      return keeps_tape ? graph.owned() * Tape<T>::size(packed) : 0;
    }
  };

  static std::vector<State> pack_blocks(const Parameters& parameters) {
    int one_pass_block = -1;
    for (const Stage& stage : make_schedule(parameters)) {
      if (stage.kind == StageKind::forward_backward) one_pass_block = stage.block;
    }
    std::vector<State> blocks;
    for (const Network& network : parameters.networks) {
      for (int b = 0; b < static_cast<int>(network.blocks.size()); ++b) {
        blocks.push_back(
            {{network.blocks[b], network.activation, b == 0}, b != one_pass_block, {}});
      }
    }
    return blocks;
  }

  Needs largest_needs() const {
    Needs most;
    for (const State& block : blocks_) {
      const Needs own = needs_of(block.packed, block.keeps_tape, threads_);
      most = {std::max(most.per_thread, own.per_thread), std::max(most.per_row, own.per_row),
              std::max(most.per_sender, own.per_sender), std::max(most.per_centre, own.per_centre)};
    }
    return most;
  }

  /// Each wave passes over all the weights, which pays only while they stay in the cache, and
  /// makes threads wait for each other. Otherwise a chunk is one wave.
  int wave_size() const {
    constexpr std::size_t kNarrowBytes = 6000;  // of one Q
    const bool waves_pay = threads_ == 1 && needs_.per_sender * sizeof(T) <= kNarrowBytes;
    return waves_pay ? 2 * kTile : std::numeric_limits<int>::max();
  }

  std::size_t chunk_bytes(Chunks::Capacity capacity) const {
    return (capacity.centres * needs_.per_centre + capacity.senders * needs_.per_sender) *
           sizeof(T);
  }

  Chunks::Capacity affordable_capacity(const Graph& graph, std::size_t spare_bytes) const {
    const Chunks::Capacity least = Chunks::least_capacity(graph);
    const Chunks::Capacity all{graph.owned(), graph.rows()};
    const std::size_t wanted = chunk_bytes(all) - chunk_bytes(least);
    if (wanted <= spare_bytes) return all;
    const double share = static_cast<double>(spare_bytes) / static_cast<double>(wanted);
    return {least.centres + static_cast<int>(share * (all.centres - least.centres)),
            least.senders + static_cast<int>(share * (all.senders - least.senders))};
  }

  int threads_;
  double cell_;
  std::vector<State> blocks_;
  std::vector<std::size_t> first_block_;  ///< [networks]
  Needs needs_;
  Chunks chunks_;
  Buffer<T> of_threads_, of_rows_, of_senders_, of_centres_;
};

}  // namespace

template <class T>
std::unique_ptr<BlockKernels<T>> make_cpu_kernels(const Parameters& parameters, int threads) {
  return std::make_unique<CpuKernels<T>>(parameters, threads);
}

template std::unique_ptr<BlockKernels<float>> make_cpu_kernels(const Parameters&, int);
template std::unique_ptr<BlockKernels<double>> make_cpu_kernels(const Parameters&, int);

}  // namespace halo::hipnn
