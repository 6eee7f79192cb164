#include "models/hipnn/cpu/moment_sums.h"

#include <algorithm>
#include <utility>

namespace halo::hipnn::cpu {
namespace {

/// Senders whose three sums go through the weights together.
constexpr int kSenders = 8;

template <class T>
std::size_t grad_out_size(const PackedBlock<T>& block, const Graph& graph) {
  return static_cast<std::size_t>(graph.owned()) * block.components * block.layer.width;
}

/// A thread's memory is its sums, then their products with the weights, then one vector's U.
template <class T>
std::size_t thread_size(const PackedBlock<T>& block) {
  return std::size_t{3} * kSenders * (block.to_input.depth + block.to_input.columns) +
         std::size_t{kMostLanes} * block.layer.width;
}

}  // namespace

template <class T>
std::size_t MomentSums<T>::bytes_for(const PackedBlock<T>& block, const Graph& graph) const {
  return (grad_out_size(block, graph) + threads_ * thread_size(block)) * sizeof(T) +
         by_sender_.bytes_for(graph);
}

template <class T>
std::size_t MomentSums<T>::memory_bytes() const {
  return grad_out_.bytes() + of_threads_.bytes() + by_sender_.memory_bytes();
}

template <class T>
T* MomentSums<T>::room_for_grad_out(const PackedBlock<T>& block, const Graph& graph) {
  if (grad_out_size(block, graph) > grad_out_.capacity()) grad_out_.release();
  return grad_out_.reserve(grad_out_size(block, graph));
}

template <class T>
void MomentSums<T>::run(const PackedBlock<T>& block, const SpatialGraph<T>& graph,
                        const Chunks& chunks, const MomentViews<T>& moments) {
  if (!std::exchange(has_senders_, true)) {
    by_sender_.build(graph, graph.first() + 1, chunks.centres().data(),
                     static_cast<int>(chunks.centres().size()));
  }
  if (threads_ * thread_size(block) > of_threads_.capacity()) of_threads_.release();
  T* const memory = of_threads_.reserve(threads_ * thread_size(block));
  Panels<T> weights = block.to_input;
  weights.depth = block.sensitivities_beyond(graph.closest_distance()) * block.layer.width;

  for_each_part({0, graph.rows()}, threads_, [&](int part, Range rows) {
    const MatrixView<T> sums{memory + part * thread_size(block), weights.depth};
    const MatrixView<T> products{sums[3 * kSenders], weights.columns};
    T* const returned = products[3 * kSenders];
    for (int begin = rows.begin; begin < rows.end; begin += kSenders) {
      const int senders = std::min(kSenders, rows.end - begin);
      std::fill(sums.data, sums[3 * senders], T{});
      for (int k = 0; k < senders; ++k) {
        const std::int64_t* first = by_sender_.first() + begin + k;
        const SenderEdges<T> edges{static_cast<int>(first[1] - first[0]),
                                   by_sender_.entries() + first[0], chunks.first_edge(),
                                   graph.separation(), nullptr};
        block.routines.sum_moments(block.layer, edges, grad_out_.data(), returned,
                                   sums.from(3 * k));
      }
      block.routines.multiply({3 * senders, sums, weights, nullptr, {}, products});
      for (int k = 0; k < 3 * senders; ++k) {
        T* const moment = moments.along[k % 3][begin + k / 3];
        for (int b = 0; b < block.inputs; ++b) moment[b] += products[k][b];
      }
    }
  });
}

template class MomentSums<float>;
template class MomentSums<double>;

}  // namespace halo::hipnn::cpu
