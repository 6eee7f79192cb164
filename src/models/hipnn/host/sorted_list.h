// A copy of a neighbour list with each centre's nearest neighbours first. Edges that share a SIMD
// vector then need nearly the same sensitivities. Atoms move little between two list builds, so the
// order stays good enough, and no result depends on it beyond rounding.
#pragma once

#include <cstddef>
#include <vector>

#include "core/evaluator.h"
#include "core/memory/buffer.h"

namespace halo::hipnn {

class SortedList {
 public:
  /// Entries well beyond `cutoff` come last, in no order.
  void sort(const NeighborList& list, const Atoms& atoms, double cutoff, int threads);

  /// It borrows all but the entries from the list that was sorted.
  const NeighborList& list() const { return list_; }
  std::size_t memory_bytes() const { return entries_.bytes() + first_.capacity() * sizeof(int*); }

 private:
  NeighborList list_;
  Buffer<int> entries_;
  std::vector<int*> first_;
};

}  // namespace halo::hipnn
