// The CPU kernels' weights and memory. All blocks share one workspace.
#include <algorithm>
#include <limits>
#include <vector>

#include "models/hipnn/cpu/block_loops.h"
#include "models/hipnn/cpu/moment_sums.h"
#include "models/hipnn/cpu/tile.h"
#include "models/hipnn/extent.h"
#include "models/hipnn/host/block_kernels.h"
#include "models/hipnn/schedule.h"

namespace halo::hipnn {
namespace {

using namespace cpu;

template <class T>
class CpuKernels final : public BlockKernels<T> {
 public:
  CpuKernels(const Parameters& parameters, int threads)
      : threads_(threads),
        cell_(deepest_network(parameters) > 1 ? network_cutoff(parameters) / 2 : 0),
        blocks_(pack_blocks(parameters)),
        way_back_(waves_pay() && scattering_pays() ? WayBack::by_centre : WayBack::by_sender),
        needs_(largest_needs()),
        chunks_(threads, wave_size(), way_back_ == WayBack::by_sender),
        moment_sums_(threads) {
    std::size_t first = 0;
    for (const Network& network : parameters.networks) {
      first_block_.push_back(first);
      first += network.blocks.size();
    }
  }

  std::size_t least_bytes(const Graph& graph, Pass pass) const override {
    std::size_t bytes = chunks_.bytes_for(graph, needs_.per_sender > 0) +
                        chunk_bytes(Chunks::least_capacity(graph)) +
                        (threads_ * thread_size(graph) + graph.rows() * needs_.per_row) * sizeof(T);
    std::size_t moment_bytes = moment_sums_.memory_bytes();
    for (const State& block : blocks_) {
      bytes += block.packed.memory_bytes() + block.tape_size(graph) * sizeof(T);
      bytes += pass == Pass::plain ? block.spare_out.bytes() : block.out_size(graph) * sizeof(T);
      if (pass == Pass::plain || block.packed.order == Order::one_hot) continue;
      moment_bytes = std::max(moment_bytes, moment_sums_.bytes_for(block.packed, graph));
    }
    return bytes + moment_bytes;
  }

  void prepare(const Graph& graph, const NeighborList& list, const Atoms& atoms, bool list_is_new,
               std::size_t spare_bytes) override {
    if (list_is_new) chunks_.sort_rows(list, atoms, cell_);
    const Chunks::Capacity capacity = divide(graph, spare_bytes);
    of_threads_.reserve(threads_ * thread_size(graph));
    of_rows_.reserve(graph.rows() * needs_.per_row);
    // Where memory may be short, what an earlier system left must go.
    const auto make_room = capacity.senders < graph.rows() ? &Buffer<T>::fit : &Buffer<T>::reserve;
    (of_senders_.*make_room)(capacity.senders * needs_.per_sender);
    (of_centres_.*make_room)(capacity.centres * needs_.per_centre);
    for (State& block : blocks_) block.tape.reserve(block.tape_size(graph));
    moment_sums_.prepare();
  }

  void run(const SpatialGraph<T>& graph, const BlockTask<T>& task) override {
    State& block = blocks_[first_block_[task.network] + task.block];
    const bool keeps_out = task.pass != Pass::plain && block.keeps_tape;
    const bool sums_moments = task.backward && task.moments.are_wanted();
    const Workspace<T> workspace{
        of_threads_.data(),
        thread_size(graph),
        needs_.per_thread,
        of_rows_.data(),
        of_senders_.data(),
        of_centres_.data(),
        block.keeps_tape ? block.tape.data() : nullptr,
        way_back_,
        keeps_out ? block.spare_out.reserve(block.out_size(graph)) : nullptr,
        sums_moments ? moment_sums_.room_for_grad_out(block.packed, graph) : nullptr};
    run_block(block.packed, task, graph, chunks_, workspace, threads_);
    if (sums_moments) moment_sums_.run(block.packed, graph, chunks_, task.moments);
  }

  std::size_t memory_bytes() const override {
    std::size_t bytes = chunks_.memory_bytes() + of_threads_.bytes() + of_rows_.bytes() +
                        of_senders_.bytes() + of_centres_.bytes() + moment_sums_.memory_bytes();
    for (const State& block : blocks_) {
      bytes += block.packed.memory_bytes() + block.tape.bytes() + block.spare_out.bytes();
    }
    return bytes;
  }

 private:
  struct State {
    PackedBlock<T> packed;
    bool keeps_tape;
    Buffer<T> tape, spare_out;

    std::size_t tape_size(const Graph& graph) const {
      return keeps_tape ? graph.owned() * Tape<T>::size(packed) : 0;
    }
    std::size_t out_size(const Graph& graph) const {
      const std::size_t each = packed.components * packed.layer.width;
      return keeps_tape ? graph.owned() * each : 0;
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
            {{network.blocks[b], network.activation, b == 0}, b != one_pass_block, {}, {}});
      }
    }
    return blocks;
  }

  Needs largest_needs() const {
    Needs most;
    for (const State& block : blocks_) {
      const Needs own = needs_of(block.packed, block.keeps_tape, threads_, way_back_);
      most = {std::max(most.per_thread, own.per_thread), std::max(most.per_edge, own.per_edge),
              std::max(most.per_row, own.per_row), std::max(most.per_sender, own.per_sender),
              std::max(most.per_centre, own.per_centre)};
    }
    return most;
  }

  template <class Test>
  bool all_weights_first(const Test& test) const {
    return std::all_of(blocks_.begin(), blocks_.end(), [&](const State& block) {
      return block.packed.order != Order::weights_first || test(block.packed);
    });
  }

  /// Each wave passes over all the weights, which pays only while they stay in the cache, and
  /// makes threads wait for each other.
  bool waves_pay() const {
    constexpr std::size_t kNarrowBytes = 6000;  // of one Q
    return threads_ == 1 && all_weights_first([](const PackedBlock<T>& block) {
             return block.weights.forward.columns * sizeof(T) <= kNarrowBytes;
           });
  }

  /// Going backward by centre saves work for each edge, and moves more for each feature.
  bool scattering_pays() const {
    constexpr std::size_t kMessageBytes = 192;
    constexpr std::size_t kQBytes = 4000;  // its gradient must stay in the cache beside it
    return all_weights_first([](const PackedBlock<T>& block) {
      return block.layer.width * sizeof(T) <= kMessageBytes &&
             block.weights.forward.columns * sizeof(T) <= kQBytes &&
             block.layer.width <= kMostScatterVectors * block.routines.lanes;
    });
  }

  /// Without waves, a chunk is one wave.
  int wave_size() const {
    if (!waves_pay()) return std::numeric_limits<int>::max();
    return way_back_ == WayBack::by_centre ? kTile : 2 * kTile;
  }

  std::size_t thread_size(const Graph& graph) const {
    return needs_.per_thread + needs_.per_edge * round_up(graph.most_edges(), kMostLanes);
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

  /// Makes the chunks, and returns the room that they need.
  Chunks::Capacity divide(const Graph& graph, std::size_t spare_bytes) {
    // Networks take turns in the workspace, so none can keep it from the boundary to the interior.
    const bool parts_apart = first_block_.size() > 1;
    if (way_back_ == WayBack::by_centre && needs_.per_sender > 0) {
      // Waves need far fewer slots than there are senders, which often spares the chunks.
      chunks_.divide(graph, {graph.owned(), graph.rows()}, parts_apart);
      double cutoff = 0;
      for (const State& block : blocks_) {
        if (block.packed.order == Order::weights_first)
          cutoff = std::max(cutoff, block.packed.cutoff);
      }
      const Chunks::Capacity used{graph.owned(), chunks_.most_slots(graph, cutoff)};
      if (chunk_bytes(used) <= chunk_bytes(Chunks::least_capacity(graph)) + spare_bytes)
        return used;
    }
    const Chunks::Capacity capacity = affordable_capacity(graph, spare_bytes);
    chunks_.divide(graph, capacity, parts_apart);
    return capacity;
  }

  int threads_;
  double cell_;  ///< of the curve along which atoms are taken; a first block gains nothing from one
  std::vector<State> blocks_;
  std::vector<std::size_t> first_block_;  ///< [networks]
  WayBack way_back_;
  Needs needs_;
  Chunks chunks_;
  MomentSums<T> moment_sums_;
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
