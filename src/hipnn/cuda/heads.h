// Adds up a head's terms, in float64.
#pragma once

#include <cstdint>

#include "core/cuda/totals.h"
#include "core/evaluator.h"
#include "hipnn/cuda/layout.h"

namespace halo::hipnn::gpu {

/// value_i = offset[element] + sum over blocks n of (terms[n * owned + i] + bias[n])
template <class T>
struct HeadView {
  int owned = 0;
  int blocks = 0;
  MatrixView<T> terms;
  const double* offset = nullptr;
  const double* bias = nullptr;
  bool offset_is_a_term = true;
};

enum class HeadQuantity : std::uint8_t { value, hierarchicality };

/// Where a sum over a member's energy terms goes.
struct EnergySums {
  cuda::TotalsView totals;
  double weight = 1;  ///< in the energy that was asked for
  int first_member = 0;
  int members = 1;  ///< that the term belongs to
};

template <class T>
struct HeadKernels {
  /// Adds `sums.weight` times each seen atom's quantity to `per_atom`, and the quantity's sum to
  /// the totals. Either may be absent.
  static void add(const HeadView<T>& head, HeadQuantity quantity, const Atoms& atoms,
                  const MatrixView<double>& per_atom, const EnergySums& sums, cudaStream_t stream);
};

}  // namespace halo::hipnn::gpu
