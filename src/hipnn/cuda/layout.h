// How features lie in device memory.
#pragma once

#include "core/cuda/runtime.h"
#include "hipnn/features.h"

namespace halo::hipnn::gpu {

/// Widths and sensitivity counts are padded to whole quads, so that every row can be moved in
/// 16-byte accesses. Weights from and to the padding are zero.
constexpr int kQuad = 4;

constexpr int padded(int count) {
  return round_up(count, kQuad);
}

}  // namespace halo::hipnn::gpu
