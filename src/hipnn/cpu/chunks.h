// The order in which the CPU kernels take atoms, and its division into chunks that fit in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/graph.h"
#include "core/parallel.h"
#include "hipnn/cpu/waves.h"

namespace halo::hipnn::cpu {

/// A *place* is an index into `centres()`.
class Chunks {
 public:
  struct Capacity {
    int centres = 0;
    int senders = 0;
  };

  Chunks(int threads, int wave_size) : by_sender_(threads), waves_(wave_size) {}

  /// Orders all rows along a space-filling curve, so that atoms taken in turn share neighbours.
  void sort_rows(const NeighborList& list, const Atoms& atoms, double cell);
  /// Starts an evaluation.
  void divide(const Graph& graph, Capacity capacity);

  /// The smallest capacity that `divide` takes. Far smaller chunks would mostly repeat work.
  static Capacity least_capacity(const Graph& graph);
  std::size_t bytes_for(const Graph& graph, int threads, bool with_senders) const;
  std::size_t memory_bytes() const;

  /// The owned atoms that the model sees.
  const std::vector<int>& centres() const { return centres_; }
  /// By the place of the centre.
  const std::int64_t* first_edge() const { return first_edge_.data(); }
  /// Ranges of places.
  const std::vector<Range>& chunks() const { return chunks_; }

  /// Makes the following describe this chunk.
  void find_senders(const Graph& graph, Range chunk);
  const Waves& waves() const { return waves_; }
  /// Its places count from the chunk's first.
  const EdgesByNeighbor& by_sender() const { return by_sender_; }

 private:
  std::vector<int> sorted_rows_;
  std::vector<int> centres_;
  std::vector<std::int64_t> first_edge_;
  std::vector<Range> chunks_;

  int described_chunk_ = -1;  ///< by its first place
  EdgesByNeighbor by_sender_;
  Waves waves_;
};

}  // namespace halo::hipnn::cpu
