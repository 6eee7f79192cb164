#pragma once

#include <cstddef>

#include "core/portable.h"

namespace halo {

/// Borrowed rows, `stride` scalars apart. Indexing is in 64 bits.
template <class T>
struct MatrixView {
  T* data = nullptr;
  std::ptrdiff_t stride = 0;

  HALO_INLINE T* operator[](std::ptrdiff_t row) const { return data + row * stride; }
  /// The view whose first row and column are these.
  HALO_INLINE MatrixView from(std::ptrdiff_t row, std::ptrdiff_t column = 0) const {
    return {data + row * stride + column, stride};
  }
  HALO_INLINE operator MatrixView<const T>() const { return {data, stride}; }
};

}  // namespace halo
