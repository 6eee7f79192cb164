// A sender's Q is needed only from the first centre that reads it to the last. Taking a chunk's
// centres in waves lets a few slots hold all Q in turn, and those tend to stay in the cache.
#pragma once

#include <cstddef>
#include <vector>

#include "core/graph.h"
#include "core/parallel.h"

namespace halo::hipnn::cpu {

class Waves {
 public:
  struct Wave {
    Range centres;
    Range entering;  ///< in `entering()`: the senders that this wave is the first to read
    Range leaving;   ///< in `leaving()`: those that it is the last to read
  };

  /// `size` centres make a wave.
  explicit Waves(int size) : size_(size) {}

  /// `by_sender` has the edges of `chunk`. Within a wave, senders keep their order in `rows`.
  void plan(Range chunk, const EdgesByNeighbor& by_sender, const std::vector<int>& rows);

  const std::vector<Wave>& all() const { return waves_; }
  const int* entering() const { return entering_.data(); }
  const int* leaving() const { return leaving_.data(); }
  /// [rows], for senders. There are no more slots than senders.
  const int* slot_of_row() const { return slot_of_row_.data(); }

  std::size_t bytes_for(const Graph& graph) const;
  std::size_t memory_bytes() const;

 private:
  template <class WaveOf>
  void group(const WaveOf& wave_of, Range Wave::*range, std::vector<int>& grouped);
  void assign_slots();

  int size_;
  std::vector<Wave> waves_;
  std::vector<int> senders_, entering_, leaving_, slot_of_row_;
};

}  // namespace halo::hipnn::cpu
