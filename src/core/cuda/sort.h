// Keeps CUB, which is slow to compile, in one file.
#pragma once

#include "core/cuda/runtime.h"

namespace halo::cuda {

struct SortArray {
  int* data;
  int* spare;  ///< as long as `data`
};

/// Sorts pairs by keys in [0, key_end), keeping the order of equal keys. The values end in
/// `values.data`; returns where the keys end.
const int* sort_pairs(SortArray keys, SortArray values, int count, int key_end,
                      DeviceBuffer<char>& space, cudaStream_t stream);

}  // namespace halo::cuda
