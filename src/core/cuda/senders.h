// The edges of a chunk of centres, grouped by the neighbour's row, their *sender*.
#pragma once

#include <vector>

#include "core/cuda/graph.h"

namespace halo::cuda {

/// Consecutive owned atoms, with their slots and senders.
struct Chunk {
  int first_centre = 0;
  int centres = 0;
  int first_slot = 0;
  int slots = 0;
  int first_sender = 0;  ///< into the arrays of `SendersView`
  int senders = 0;
};

/// A row that appears in several chunks is a sender in each. The edges of sender s are at
/// first[s] ... first[s] + count[s] - 1 of `edge`, `centre` and `r`, in the order of their centres.
template <class T>
struct SendersView {
  int senders = 0;
  const int* row = nullptr;    ///< [senders]
  const int* first = nullptr;  ///< [senders + 1]
  int* count = nullptr;        ///< [senders]
  int* edge = nullptr;
  int* centre = nullptr;
  T* r = nullptr;
  const int* listed_slot = nullptr;  ///< the list, sorted by sender within each chunk
  int* listed_centre = nullptr;
};

template <class T>
class Senders {
 public:
  static constexpr std::size_t kBytesPerSlot = 4 * sizeof(int) + sizeof(T);

  /// Sorts the list and fills in each chunk's senders. Waits for the stream.
  void sort(const DeviceGraph<T>& graph, std::vector<Chunk>& chunks, cudaStream_t stream);

  /// Call in each step, after `DeviceGraph::find_edges`.
  void group_edges(const GraphView<T>& graph, cudaStream_t stream) const;

  const SendersView<T>& view() const { return view_; }
  std::size_t memory_bytes() const;

 private:
  SendersView<T> view_;
  DeviceBuffer<int> row_, first_, count_, edge_, centre_, listed_slot_, listed_centre_, row_start_;
  DeviceBuffer<T> r_;
  DeviceBuffer<char> sort_space_;
};

}  // namespace halo::cuda
