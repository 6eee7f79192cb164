// Atoms that lie close together share most of their neighbours. Taken along a space-filling curve,
// they find those neighbours' data in the cache.
#pragma once

#include "core/cuda/runtime.h"
#include "core/evaluator.h"

namespace halo::cuda {

class CurveSorter {
 public:
  /// An upper bound of what a sort of `count` rows holds.
  static constexpr std::size_t needed_bytes(std::size_t count) { return 4 * sizeof(int) * count; }

  /// Makes room, so that sorts of up to `count` rows allocate nothing.
  void reserve(int count);
  /// Sorts `rows` along a Morton curve through cubes of side `cell`.
  void sort(int* rows, int count, const NeighborList& list, const Atoms& atoms, double cell,
            cudaStream_t stream) const;

  std::size_t memory_bytes() const { return spare_.bytes() + scratch_.bytes(); }

 private:
  DeviceBuffer<int> spare_;  ///< the keys twice, and the rows once more
  DeviceBuffer<char> scratch_;
};

}  // namespace halo::cuda
