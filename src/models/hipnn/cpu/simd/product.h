// The matrix product. Weights are packed once, when the model is loaded, and each thread multiplies
// its own few rows, so there is nothing for a BLAS to add, and no second pool of threads.
#pragma once

#include "models/hipnn/cpu/routines.h"
#include "models/hipnn/cpu/simd/groups.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// A patch of c, six rows of a panel, fills three quarters of the registers. One that is a single
/// vector wide needs more rows, or it would wait for its own additions.
HALO_INLINE constexpr int patch_rows(int vectors) {
  return vectors == 1 ? 8 : 6;
}
constexpr int kPanelVectors = simd::kRegisters / 8;
/// Such a patch also loads a scalar for each product, so it gains from still more rows.
constexpr int kTallRows = 16;

/// Some rows of a matrix, from `first` on, or those that `index` names. Registers would not hold a
/// pointer to each row of a tall patch, so that has one to every fourth, and takes no index.
template <class T, int Rows>
class RowsOf {
 public:
  HALO_INLINE RowsOf(MatrixView<T> matrix, const int* index, std::ptrdiff_t first)
      : stride_(matrix.stride) {
    HALO_UNROLL
    for (int r = 0; r < Rows; r += kStep) {
      start_[r / kStep] = matrix[kStep > 1 || index == nullptr ? first + r : index[first + r]];
    }
  }

  /// `column` is the sum of all advances. Only a tall patch moves its pointers.
  HALO_INLINE T* at(int r, std::ptrdiff_t column) const {
    return start_[r / kStep] + r % kStep * stride_ + (kStep > 1 ? 0 : column);
  }

  HALO_INLINE void advance(std::ptrdiff_t columns) {
    HALO_UNROLL
    for (T*& start : start_) start = kStep > 1 ? in_pointer(start + columns) : start;
  }

 private:
  static constexpr int kStep = Rows == kTallRows ? 4 : 1;
  T* start_[Rows / kStep];
  std::ptrdiff_t stride_;
};

/// Rows `row` and on, columns `column` and on, summed over k from `begin` to `end`.
template <class T, int Rows, int Vectors>
__attribute__((noinline)) void multiply_patch(const Product<T>& product, int row, int column,
                                              int begin, int end) {
  using Part = Strip<T, Vectors>;
  Part sums[Rows];
  HALO_UNROLL
  for (Part& sum : sums) sum = Part{};
  const std::ptrdiff_t a_step = product.a_step;
  RowsOf<const T, Rows> a({product.a.data + begin * a_step, product.a.stride}, product.row_of_a,
                          row);
  const std::ptrdiff_t b_stride = product.b.row_stride;
  const T* b = product.b.data + column / (kPanelVectors * kLanes<T>)*product.b.panel_stride +
               begin * b_stride;
#pragma GCC unroll 2
  for (std::ptrdiff_t k = 0; k != (end - begin) * a_step; k += a_step, b += b_stride) {
    const Part b_row = Part::from(b);
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].add(*a.at(r, k), b_row);
    a.advance(a_step);
  }

  // The addend comes last: it is often the largest term, and would coarsen every rounding.
  if (begin == 0 && product.bias != nullptr) {
    const Part bias = Part::from(product.bias + column);
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].add(1, bias);
  }
  const RowsOf<T, Rows> c(product.c.from(0, column), product.row_of_c, row);
  if (begin > 0) {
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].add(1, Part::from(c.at(r, 0)));
  } else if (product.addend.data != nullptr) {
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].add(1, Part::from(product.addend[row + r] + column));
  }
  if (product.factor != nullptr && end == product.b.depth) {
    const MatrixView<const T> factor{product.factor + column, product.c.stride};
    HALO_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r].scale(Part::from(factor[row + r]));
  }
  HALO_UNROLL
  for (int r = 0; r < Rows; ++r) sums[r].write(c.at(r, 0));
}

template <class T>
void multiply(const Product<T>& product) {
  // This much of a panel stays in the first-level cache while all rows pass over it.
  constexpr int kDepth = simd::kBytes == 64 ? 128 : 256;
  const bool has_index = product.row_of_a != nullptr || product.row_of_c != nullptr;
  int begin = 0;
  do {
    const int end = begin + kDepth < product.b.depth ? begin + kDepth : product.b.depth;
    for_each_group<kPanelVectors>(product.b.columns / kLanes<T>, [&](auto vectors, int vector) {
      constexpr int kVectors = decltype(vectors)::kValue;
      const int column = vector * kLanes<T>;
      int done = 0;
      if constexpr (kVectors == 1 && simd::kRegisters > kTallRows) {
        for (; !has_index && done + kTallRows <= product.rows; done += kTallRows) {
          multiply_patch<T, kTallRows, 1>(product, done, column, begin, end);
        }
      }
      for_each_patch<patch_rows(kVectors)>(done, product.rows, [&](auto rows, int row) {
        multiply_patch<T, decltype(rows)::kValue, kVectors>(product, row, column, begin, end);
      });
    });
    begin = end;
  } while (begin < product.b.depth);
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
