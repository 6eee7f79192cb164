#include "core/cuda/curve.h"

#include <cub/device/device_radix_sort.cuh>

#include "core/cuda/warp.cuh"

namespace halo::cuda {
namespace {

/// Of a cell's index along an axis. A larger system wraps around, which costs only some locality.
constexpr int kBits = 8;

/// Interleaves the bits of each row's cell. A thread for each row.
__global__ void find_keys(const int* rows, int count, NeighborList list, Atoms atoms, double cell,
                          int* keys) {
  const std::int64_t k = thread_in_grid();
  if (k >= count) return;
  int key = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const int index = __double2int_rd(atoms.x[3L * list.atom_in(rows[k]) + axis] / cell);
    for (int bit = 0; bit < kBits; ++bit) key |= (index >> bit & 1) << (3 * bit + axis);
  }
  keys[k] = key;
}

}  // namespace

void CurveSorter::reserve(int count) {
  spare_.reserve(3 * static_cast<std::size_t>(count));
  cub::DoubleBuffer<int> unused;
  std::size_t bytes = 0;
  check(cub::DeviceRadixSort::SortPairs(nullptr, bytes, unused, unused, count, 0, 3 * kBits),
        "sizing a sort");
  scratch_.reserve(bytes);
}

void CurveSorter::sort(int* rows, int count, const NeighborList& list, const Atoms& atoms,
                       double cell, cudaStream_t stream) const {
  if (count == 0) return;
  cub::DoubleBuffer<int> keys(spare_.data(), spare_.data() + count);
  cub::DoubleBuffer<int> values(rows, spare_.data() + 2L * count);
  launch(find_keys, thread_each(count), stream, rows, count, list, atoms, cell, keys.Current());
  std::size_t bytes = scratch_.bytes();
  check(cub::DeviceRadixSort::SortPairs(scratch_.data(), bytes, keys, values, count, 0, 3 * kBits,
                                        stream),
        "sorting the atoms");
  if (values.Current() != rows) copy(rows, values.Current(), count, stream);
}

}  // namespace halo::cuda
