#include "core/cuda/sort.h"

#include <cub/device/device_radix_sort.cuh>

namespace halo::cuda {

const int* sort_pairs(SortArray keys, SortArray values, int count, int key_end,
                      DeviceBuffer<char>& space, cudaStream_t stream) {
  if (count == 0) return keys.data;
  int bits = 1;
  while (((key_end - 1) >> bits) != 0) ++bits;
  cub::DoubleBuffer<int> key_buffers(keys.data, keys.spare);
  cub::DoubleBuffer<int> value_buffers(values.data, values.spare);
  std::size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    check(cub::DeviceRadixSort::SortPairs(scratch, bytes, key_buffers, value_buffers, count, 0,
                                          bits, stream),
          "sorting the neighbour list");
  };
  sort(nullptr);  // only sets `bytes`
  sort(space.reserve(bytes));
  if (value_buffers.Current() != values.data) copy(values.data, values.spare, count, stream);
  return key_buffers.Current();
}

}  // namespace halo::cuda
