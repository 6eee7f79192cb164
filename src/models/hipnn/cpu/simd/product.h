// The matrix product. Weights are packed once, when the model is loaded, and each thread multiplies
// its own few rows, so there is nothing for a BLAS to add, and no second pool of threads.
#pragma once

#include "models/hipnn/cpu/routines.h"
#include "models/hipnn/cpu/simd/groups.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// A patch of c, six rows of a panel, fills three quarters of the registers. One that is a single
/// vector wide needs more rows, or it would wait for its own additions.
HALO_INLINE constexpr int patch_rows(int vectors) {
  return vectors == 1 ? 12 : 6;
}
constexpr int kPanelVectors = simd::kRegisters / 8;

template <int Rows>
struct Offsets {
  std::ptrdiff_t of[Rows];
};

/// Where the rows from `first` on begin. `index` may be null.
template <int Rows>
HALO_INLINE Offsets<Rows> find_rows(const int* index, std::ptrdiff_t first, std::ptrdiff_t stride) {
  Offsets<Rows> offsets;
  if (index == nullptr) {
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) offsets.of[r] = (first + r) * stride;
  } else {
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) offsets.of[r] = index[first + r] * stride;
  }
  return offsets;
}

/// Rows `row` and on, columns `column` and on, summed over k from `begin` to `end`.
template <class T, int Rows, int Vectors>
__attribute__((noinline)) void multiply_patch(const Product<T>& product, int row, int column,
                                              int begin, int end) {
  using Part = Strip<T, Vectors>;
  Part sums[Rows];
  HALO_UNROLL
  for (Part& sum : sums) sum = Part{};
  const auto starts = find_rows<Rows>(product.row_of_a, row, product.a.stride);
  const T* a[Rows];
  HALO_UNROLL
  for (int r = 0; r < Rows; ++r) a[r] = product.a.data + starts.of[r];
  const std::ptrdiff_t b_stride = product.b.row_stride;
  const T* b = product.b.data + column / (kPanelVectors * kLanes<T>)*product.b.panel_stride +
               begin * b_stride;
  const std::ptrdiff_t a_step = product.a_step;
#pragma GCC unroll 2
  for (std::ptrdiff_t k = begin * a_step; k != end * a_step; k += a_step, b += b_stride) {
    const Part b_row = Part::from(b);
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].add(a[r][k], b_row);
  }

  // The addend comes last: it is often the largest term, and would coarsen every rounding.
  if (begin == 0 && product.bias != nullptr) {
    const Part bias = Part::from(product.bias + column);
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].add(1, bias);
  }
  const MatrixView<T> c{product.c.data + column, product.c.stride};
  const auto at = find_rows<Rows>(product.row_of_c, row, c.stride);
  if (begin > 0) {
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].add(1, Part::from(c.data + at.of[r]));
  } else if (product.addend.data != nullptr) {
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].add(1, Part::from(product.addend[row + r] + column));
  }
  if (product.factor != nullptr && end == product.b.depth) {
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].scale(Part::from(product.factor + column + at.of[r]));
  }
  HALO_UNROLL
  for (int r = 0; r < Rows; ++r) sums[r].write(c.data + at.of[r]);
}

template <class T>
void multiply(const Product<T>& product) {
  // This much of a panel stays in the first-level cache while all rows pass over it.
  constexpr int kDepth = simd::kBytes == 64 ? 128 : 256;
  int begin = 0;
  do {
    const int end = begin + kDepth < product.b.depth ? begin + kDepth : product.b.depth;
    for_each_group<kPanelVectors>(product.b.columns / kLanes<T>, [&](auto vectors, int vector) {
      for_each_group<patch_rows(decltype(vectors)::kValue)>(product.rows, [&](auto rows, int row) {
        multiply_patch<T, decltype(rows)::kValue, decltype(vectors)::kValue>(
            product, row, vector * kLanes<T>, begin, end);
      });
    });
    begin = end;
  } while (begin < product.b.depth);
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
