// How features lie in device memory.
#pragma once

#include <cstdint>

#include "core/cuda/runtime.h"
#include "core/row_list.h"
#include "models/hipnn/features.h"

namespace halo::hipnn::gpu {

/// Widths are padded to whole quads, so that every row can be moved in 16-byte accesses. Weights
/// from and to the padding are zero.
constexpr int kQuad = 4;

constexpr int padded(int count) {
  return round_up(count, kQuad);
}

/// With fewer owned atoms the GPU is not full, and the least delay counts, not the least work.
constexpr int kFewAtoms = 2048;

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

/// The ranges of r, up to the cutoff, for which a layer lists the sensitivities that matter.
constexpr int kBins = 128;

/// The rows of an atom's Q, dE/dQ or env that are *in use* end with the last sensitivity that
/// reaches any of its edges. The others are not read, and seldom written. A ghost, whose edges are
/// few and long, uses about half.
struct RowsInUse {
  const float* shortest = nullptr;       ///< of each atom's edges; without it, all rows are in use
  const std::int16_t* by_bin = nullptr;  ///< [kBins + 1]; the first has all rows
  float bins_per_length = 0;

  HALO_INLINE int bin(float length) const {
    const float place = length * bins_per_length;
    return place < kBins ? static_cast<int>(place) : kBins;
  }
  HALO_INLINE int operator[](int atom) const {
    return by_bin[shortest == nullptr ? 0 : bin(shortest[atom])];
  }
  RowsInUse from(int atom) const {
    return {shortest == nullptr ? nullptr : shortest + atom, by_bin, bins_per_length};
  }
};

/// The features of a slice, for a layer of this width.
template <class T>
HALO_INLINE constexpr int slice_for(int width) {
  return sizeof(T) == 8 || width <= 16 ? 16 : 32;
}

}  // namespace halo::hipnn::gpu
