// How features lie in device memory.
#pragma once

#include "core/cuda/runtime.h"
#include "models/hipnn/features.h"

namespace halo::hipnn::gpu {

/// Widths are padded to whole quads, so that every row can be moved in 16-byte accesses. Weights
/// from and to the padding are zero.
constexpr int kQuad = 4;

constexpr int padded(int count) {
  return round_up(count, kQuad);
}

/// The `count` rows that `rows` names, or where that is null those from `first` on.
struct RowList {
  const int* rows = nullptr;
  int first = 0;
  int count = 0;

  HALO_INLINE int operator[](int k) const { return rows == nullptr ? first + k : rows[k]; }
};

/// An atom's rows of features, such as the S rows of its Q. They are cut into *slices* of features,
/// [slices][rows][slice], so that the part which one warp reads is contiguous.
struct Sliced {
  int rows = 0;
  int slices = 0;
  int slice = 0;
  int cut = 0;  ///< features that the last slice lacks

  HALO_INLINE int size() const { return rows * (slices * slice - cut); }
  /// The features of slice n; none beyond the last.
  HALO_INLINE int stride(int n) const {
    return n + 1 < slices ? slice : n < slices ? slice - cut : 0;
  }
  HALO_INLINE int place(int row, int feature) const {
    const int n = feature / slice;
    return n * rows * slice + row * stride(n) + feature % slice;
  }
  int row_at(int place) const { return place % (rows * slice) / stride(place / (rows * slice)); }
  int feature_at(int place) const {
    const int n = place / (rows * slice);
    return n * slice + place % (rows * slice) % stride(n);
  }
};

/// The features of a slice, for a layer of this width.
template <class T>
HALO_INLINE constexpr int slice_for(int width) {
  return sizeof(T) == 8 || width <= 16 ? 16 : 32;
}

}  // namespace halo::hipnn::gpu
