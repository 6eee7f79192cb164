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
    return scalar == Scalar::float32 ? reaches_in<float>(atom, ghost_rows, start, stride)
                                     : reaches_in<double>(atom, ghost_rows, start, stride);
  }

 private:
  template <class T>
  HALO_INLINE static const T& at(const void* data, std::int64_t byte) {
    return *reinterpret_cast<const T*>(static_cast<const char*>(data) + byte);
  }

  template <class T>
  HALO_INLINE bool reaches_in(int atom, Range ghost_rows, int start, int stride) const {
    constexpr double kMargin = 1 + 1e-5;  // the other rank rounds its distances differently
    constexpr int kAtOnce = 4;            // with no branch between them, a GPU reads them together
    const auto limit = static_cast<T>(kMargin * reach * reach);
    const std::int64_t base = first[atom];
    const int edges = count == nullptr ? static_cast<int>(first[atom + 1] - base) : count[atom];
    bool found = false;
    for (int next = start; next < edges && !found; next += kAtOnce * stride) {
      for (int k = 0; k < kAtOnce; ++k) {
        const int wanted = next + k * stride;
        const std::int64_t edge = base + (wanted < edges ? wanted : next);
        const int ghost_row = at<int>(row, edge * row_stride) - owned;
        const auto& d = at<Vec3<T>>(separation, edge * separation_stride);
        found |=
            (ghost_row >= ghost_rows.begin) & (ghost_row < ghost_rows.end) & (dot(d, d) < limit);
      }
    }
    return found;
  }
};

}  // namespace halo
