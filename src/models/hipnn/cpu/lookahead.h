// A deep model takes atoms along a space-filling curve, so the hardware cannot foresee whose data
// come next. Asking for them a little early hides the wait for memory, above all on a server's full
// socket.
#pragma once

#include <cstddef>
#include <cstdint>

#include "models/hipnn/cpu/chunks.h"
#include "models/hipnn/cpu/tile.h"
#include "models/hipnn/host/block_kernels.h"

namespace halo::hipnn::cpu {

/// Everything here is inlined by force, since GCC drops calls to a function that only prefetches.
template <class T>
struct Lookahead {
  const PackedBlock<T>& block;
  const BlockTask<T>& task;
  const SpatialGraph<T>& graph;
  const Chunks& chunks;
  T* kept_tape;  ///< as `Workspace::tape`

  template <class Item>
  static HALO_INLINE void fetch(const Item* items, std::size_t count) {
    constexpr std::size_t kLine = 64;
    constexpr int kSecondLevel = 2;
    const auto* bytes = reinterpret_cast<const char*>(items);
    const std::size_t size = count * sizeof(Item);
    for (std::size_t at = 0; at < size; at += kLine)
      __builtin_prefetch(bytes + at, 0, kSecondLevel);
    if (size > 0) __builtin_prefetch(bytes + size - 1, 0, kSecondLevel);
  }

  /// To call before summing over the edges of the centre at `place`. Both ask for what the centre
  /// one tile later needs.
  HALO_INLINE void before_forward(int place) const {
    const int later = place + block.tile;
    if (!has(later)) return;
    const int centre = chunks.centres()[later];
    fetch_edges(later);
    fetch_tape(later);
    fetch(task.output[centre], block.outputs);
    if (block.order != Order::one_hot) fetch(task.input[centre], block.inputs);
    if (task.backward) fetch(task.grad_output[centre], block.outputs);
    if (task.backward && block.order != Order::one_hot)
      fetch(task.grad_input[centre], block.inputs);
  }

  HALO_INLINE void before_backward(int place) const {
    const int later = place + block.tile;
    if (!has(later)) return;
    fetch(task.grad_separation + 3 * chunks.first_edge()[later], 3 * edges_of(later));
    if (task.forward) return;
    fetch_edges(later);
    fetch_tape(later);
    fetch(task.grad_output[chunks.centres()[later]], block.outputs);
  }

  /// To call before summing over the edges of sender `row[0]`, which `more` follow.
  HALO_INLINE void beyond_sender(const int* row, int more, Range chunk, MatrixView<T> q) const {
    const std::int64_t* first = chunks.by_sender().first();
    const EdgesByNeighbor::Entry* entries = chunks.by_sender().entries();
    fetch(task.grad_input[row[0]], block.inputs);
    if (more > 1) fetch(entries + first[row[2]], first[row[2] + 1] - first[row[2]]);
    if (more == 0) return;
    fetch(q[chunks.waves().slot_of_row()[row[1]]], q.stride);
    const std::int64_t* first_edge = chunks.first_edge() + chunk.begin;
    for (std::int64_t k = first[row[1]]; k < first[row[1] + 1]; ++k) {
      fetch(graph.separation() + first_edge[entries[k].place] + entries[k].slot, 1);
    }
  }

  HALO_INLINE bool has(int place) const {
    return place < static_cast<int>(chunks.centres().size());
  }

  HALO_INLINE std::int64_t edges_of(int place) const {
    return graph.end(block.cutoff)[chunks.centres()[place]] - chunks.first_edge()[place];
  }

  HALO_INLINE void fetch_edges(int place) const {
    fetch(graph.neighbor() + chunks.first_edge()[place], edges_of(place));
    fetch(graph.separation() + chunks.first_edge()[place], edges_of(place));
  }

  HALO_INLINE void fetch_tape(int place) const {
    if (kept_tape == nullptr) return;
    const Tape<T> tape = Tape<T>::over(kept_tape, block, chunks.centres().size(), place);
    fetch(tape.arrays.out, block.components * block.layer.width);
    for (std::size_t n = 0; n < block.layers.size(); ++n) fetch(tape.slopes(n), block.layer.width);
  }
};

}  // namespace halo::hipnn::cpu
