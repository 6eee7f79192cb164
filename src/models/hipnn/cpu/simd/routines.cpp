// Compiled once for each SIMD level.
#include "models/hipnn/cpu/routines.h"

#include "models/hipnn/cpu/simd/environment_first.h"
#include "models/hipnn/cpu/simd/moments.h"
#include "models/hipnn/cpu/simd/one_hot.h"
#include "models/hipnn/cpu/simd/pointwise.h"
#include "models/hipnn/cpu/simd/product.h"
#include "models/hipnn/cpu/simd/weights_first.h"

namespace halo::hipnn::cpu::HALO_SIMD {

template <class T>
Routines<T> routines(int l_max) {
  Routines<T> table{};
  table.lanes = kLanes<T>;
  table.panel = kPanelVectors * kLanes<T>;
  table.multiply = multiply<T>;
  table.softplus = softplus<T>;
  table.silu = silu<T>;
  table.find_geometry = find_geometry<T>;
  table.make_bundle = make_bundle<T>;
  table.sum_features = sum_features<T>;
  table.sum_features_backward = sum_features_backward<T>;
  with_count<4>(l_max + 1, [&](auto orders) {
    constexpr int kL = decltype(orders)::kValue - 1;
    table.invariants = normalised_invariants<T, kL>;
    table.invariants_backward = normalised_invariants_backward<T, kL>;
    table.sum_elements = sum_elements<T, kL>;
    table.sum_elements_backward = sum_elements_backward<T, kL>;
    table.sum_moments = sum_moments<T, kL>;
    if constexpr (kL <= 2) {
      table.norms = norms<T, kL>;
      table.norms_backward = norms_backward<T, kL>;
    }
    if constexpr (kL > 0) {
      table.sum_messages = sum_messages<T, kL>;
      table.scatter_messages = scatter_messages<T, kL>;
      table.sum_messages_backward = sum_messages_backward<T, kL>;
    }
  });
  return table;
}

template Routines<float> routines(int l_max);
template Routines<double> routines(int l_max);

}  // namespace halo::hipnn::cpu::HALO_SIMD
