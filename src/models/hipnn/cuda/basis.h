// One layer's sensitivities, in the form that costs the GPU the fewest instructions.
#pragma once

#include <cstdint>

#include "core/cuda/runtime.h"
#include "models/hipnn/cuda/layout.h"
#include "models/hipnn/parameters.h"

namespace halo::hipnn::gpu {

/// Sensitivities are taken in *octets*, the depth of a tensor-core product, and as many octets in a
/// *band* as fit in registers.
constexpr int kOctet = 8;
constexpr int kOctetsInBand = 3;
constexpr int kBand = kOctetsInBand * kOctet;

/// The Gaussian of formulas/sensitivity.h as 2^(-t^2), with t = scale rho + shift.
template <class T>
struct alignas(2 * sizeof(T)) Bell {
  T scale, shift;
};

/// The bells from `first` to before `end` are those that matter.
struct alignas(4) Window {
  std::int16_t first, end;
};

template <class T>
struct Basis {
  Envelope<T> envelope;
  Radial radial;
  int count;  ///< S
  T bins_per_length;
  const Bell<T>* bell;   ///< in whole bands; the padding is zero at every distance
  const Window* window;  ///< [kBins + 1]; the last, beyond the cutoff, is empty
  /// For each four bells, the r^2 from which neither they nor later ones matter.
  const T* horizon;

  HALO_INLINE int bands() const { return (count + kBand - 1) / kBand; }
};

/// Owns the arrays of a `Basis`.
template <class T>
class Sensitivities {
 public:
  Sensitivities(const Interaction& layer, bool is_fast);
  const Basis<T>& basis() const { return basis_; }
  RowsInUse rows_in_use(const float* shortest) const;

 private:
  cuda::DeviceBuffer<Bell<T>> bells_;
  cuda::DeviceBuffer<Window> windows_;
  cuda::DeviceBuffer<T> horizons_;
  cuda::DeviceBuffer<std::int16_t> rows_in_use_;
  Basis<T> basis_;
};

}  // namespace halo::hipnn::gpu
