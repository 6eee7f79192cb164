// How features lie in device memory.
#pragma once

#include "core/cuda/runtime.h"
#include "hipnn/features.h"
#include "hipnn/cuda/knob.h"

namespace halo::hipnn::gpu {

/// Widths are padded to whole quads, so that every row can be moved in 16-byte accesses. Weights
/// from and to the padding are zero.
constexpr int kQuad = 4;

constexpr int padded(int count) {
  return round_up(count, kQuad);
}

/// Rows, in the order in which they are to be taken.
struct RowList {
  int* rows = nullptr;
  int count = 0;

  RowList part(int first, int end) const { return {rows + first, end - first}; }
};

/// An atom's *table* is its Q, dE/dQ or env: S rows of features. It is cut into slices of features,
/// [slices][S][slice], so that the part which one warp reads is contiguous.
struct TableLayout {
  int sensitivities = 0;
  int slices = 0;
  int slice = 0;

  HALO_INLINE int size() const { return slices * sensitivities * slice; }
  HALO_INLINE int place(int nu, int feature) const {
    return (feature / slice * sensitivities + nu) * slice + feature % slice;
  }
  int nu_at(int place) const { return place / slice % sensitivities; }
  int feature_at(int place) const { return place / (slice * sensitivities) * slice + place % slice; }
};

}  // namespace halo::hipnn::gpu
