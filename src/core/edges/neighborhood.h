#pragma once

#include <cstddef>
#include <cstdint>

#include "core/halo.h"
#include "core/parallel.h"
#include "core/portable.h"

namespace halo {

/// The owned atoms' edges in this step, on either device. Edges go both ways, so these tell an
/// owner which of its rows another rank needs.
struct Neighborhood {
  int number = 0;  ///< tells the selections of one evaluation apart, from 0 on
  double reach = 0;
  Device device = Device::cpu;
  int owned = 0;
  const std::int64_t* first = nullptr;  ///< [owned + 1]
  const int* count = nullptr;           ///< [owned]; null where the edges have no gaps
  /// Of edge 0: the neighbour's row, and three scalars. The strides are in bytes.
  const void* row = nullptr;
  const void* separation = nullptr;
  int row_stride = 0;
  int separation_stride = 0;
  Scalar scalar = Scalar::float64;

  /// Looks at every `stride`th edge of the atom, for one within reach that leads to these ghost
  /// rows.
  HALO_INLINE bool reaches(int atom, Range ghost_rows, int start, int stride) const {
    constexpr double kMargin = 1 + 1e-5;  // the other rank rounds its distances differently
    const std::int64_t end = count == nullptr ? first[atom + 1] : first[atom] + count[atom];
    // With no way out of the loop, a GPU has several reads under way at once.
    bool found = false;
#ifdef __CUDA_ARCH__
#pragma unroll 4
#endif
    for (std::int64_t edge = first[atom] + start; edge < end; edge += stride) {
      const int ghost_row = at<int>(row, edge * row_stride) - owned;
      const double squared = scalar == Scalar::float32 ? square<float>(edge) : square<double>(edge);
      found |= (ghost_row >= ghost_rows.begin) & (ghost_row < ghost_rows.end) &
               (squared < kMargin * reach * reach);
    }
    return found;
  }

 private:
  template <class T>
  HALO_INLINE static const T& at(const void* data, std::int64_t byte) {
    return *reinterpret_cast<const T*>(static_cast<const char*>(data) + byte);
  }
  template <class T>
  HALO_INLINE double square(std::int64_t edge) const {
    const auto& d = at<Vec3<T>>(separation, edge * separation_stride);
    return dot(d, d);
  }
};

}  // namespace halo
