// Activations and reductions. Lanes are features.
#pragma once

#include "models/hipnn/cpu/routines.h"
#include "models/hipnn/cpu/simd/groups.h"
#include "models/hipnn/formulas/harmonics.h"
#include "models/hipnn/formulas/invariants.h"
#include "models/hipnn/formulas/norms.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// exp(-|x|)
template <class T>
HALO_INLINE Vector<T> tail_of(Vector<T> x) {
  return simd::exp(simd::min(x, -x));
}

template <class T>
HALO_INLINE Vector<T> sigmoid_of(Vector<T> x, Vector<T> tail) {
  return (x > 0 ? broadcast(T(1)) : tail) / (1 + tail);
}

/// The two common kinds of formulas/activation.h, without branches: y <- phi(y), slope <- phi'(y).
template <class T>
void softplus(T* y, T* slope, std::size_t count, T beta, T threshold) {
  // One chain of operations would be too long for the next vector's to overlap it.
  for (std::size_t k = 0; k < count; k += kLanes<T>)
    store(slope + k, tail_of<T>(beta * load(y + k)));
  const T inverse_beta = 1 / beta;
  for (std::size_t k = 0; k < count; k += kLanes<T>) {
    const Vector<T> x = load(y + k);
    const Vector<T> tail = load(slope + k);
    const Vector<T> scaled = beta * x;
    const Vector<T> soft = (simd::max(scaled, Vector<T>{}) + simd::log1p(tail)) * inverse_beta;
    store(y + k, scaled > threshold ? x : soft);
    store(slope + k, scaled > threshold ? broadcast(T(1)) : sigmoid_of<T>(scaled, tail));
  }
}

template <class T>
void silu(T* y, T* slope, std::size_t count) {
  for (std::size_t k = 0; k < count; k += kLanes<T>) {
    const Vector<T> x = load(y + k);
    const Vector<T> sigmoid = sigmoid_of<T>(x, tail_of<T>(x));
    store(y + k, x * sigmoid);
    store(slope + k, sigmoid * (1 + x * (1 - sigmoid)));
  }
}

/// y[atoms][width] += the norms of out[atoms][M][width], and out <- dy/d out.
template <class T, int L>
void norms(const Layer<T>& layer, int atoms, T* out, T* y) {
  constexpr int kM = components(L);
  const int width = layer.width;
  for (int atom = 0; atom < atoms; ++atom, out += kM * width, y += width) {
    for (int a = 0; a < width; a += kLanes<T>) {
      Vector<T> tensors[kM];
      Vector<T> scale[2] = {};
      load_column<kM>(out + a, width, tensors);
      load_column<L>(layer.norm_scales + a, width, scale);
      const Vector<T> value = reduce_by_norms<L>(tensors, scale, broadcast(layer.cusp_reg), tensors,
                                                 [](Vector<T> x) { return 1 / simd::sqrt(x); });
      store(y + a, load(y + a) + value);
      store_column<kM>(out + a, width, tensors);
    }
  }
}

/// slope[atoms][M][width] <- grad_out
template <class T, int L>
void norms_backward(const Layer<T>& layer, int atoms, T* slope, const T* grad_y) {
  const int width = layer.width;
  for (int atom = 0; atom < atoms; ++atom, grad_y += width) {
    for (int m = 0; m < components(L); ++m, slope += width) {
      for (int a = 0; a < width; a += kLanes<T>)
        store(slope + a, load(slope + a) * load(grad_y + a));
    }
  }
}

template <class T>
HALO_INLINE T mean_of_products(const Layer<T>& layer, const T* x, const T* y) {
  Vector<T> sum{};
  for (int a = 0; a < layer.width; a += kLanes<T>) sum += load(x + a) * load(y + a);
  return simd::sum(sum) / static_cast<T>(layer.features);
}

/// J = (I - mean I) / sqrt(var I + eps), in place. Returns the factor.
template <class T>
HALO_INLINE T normalise(const Layer<T>& layer, T* group) {
  const T mean = mean_of_products(layer, group, layer.is_feature);
  for (int a = 0; a < layer.width; a += kLanes<T>) {
    store(group + a, load(group + a) - mean * load(layer.is_feature + a));
  }
  const T variance = mean_of_products(layer, group, group);
  const auto factor = static_cast<T>(1 / __builtin_sqrt(variance + layer.group_norm_eps));
  for (int a = 0; a < layer.width; a += kLanes<T>) store(group + a, load(group + a) * factor);
  return factor;
}

/// From dE/dJ to dE/dI, in place.
template <class T>
HALO_INLINE void normalise_backward(const Layer<T>& layer, const T* group, T factor,
                                    T* grad_group) {
  const T mean = mean_of_products(layer, grad_group, layer.is_feature);
  const T along = mean_of_products(layer, grad_group, group);
  for (int a = 0; a < layer.width; a += kLanes<T>) {
    const Vector<T> centred = load(grad_group + a) - mean * load(layer.is_feature + a);
    store(grad_group + a, (centred - along * load(group + a)) * factor);
  }
}

template <class T, int L>
void normalised_invariants(const Layer<T>& layer, int atoms, const InvariantArrays<T>& arrays) {
  constexpr int kM = components(L);
  const int width = layer.width;
  const int n_max = layer.n_max;
  const int kept = invariant_count(L, n_max);
  for (std::ptrdiff_t atom = 0; atom < atoms; ++atom) {
    T* groups = arrays.normalised + atom * kept * width;
    for (int a = 0; a < width; a += kLanes<T>) {
      Vector<T> tensors[kM];
      Vector<T> value[kInvariantRows];
      load_column<kM>(arrays.out + atom * kM * width + a, width, tensors);
      invariants<L, T>(tensors, value);
      int k = 0;
      HALO_UNROLL
      for (int row = 0; row < kInvariantRows; ++row) {
        if (keeps_invariant(row, L, n_max)) store(groups + k++ * width + a, value[row]);
      }
    }
    for (int k = 0; k < kept && layer.group_norm; ++k) {
      arrays.inverse_deviation[atom * kept + k] = normalise(layer, groups + k * width);
    }
  }
}

/// `grad_normalised`, [atoms][K][width], is used up.
template <class T, int L>
void normalised_invariants_backward(const Layer<T>& layer, int atoms,
                                    const InvariantArrays<T>& arrays, T* grad_normalised) {
  constexpr int kM = components(L);
  const int width = layer.width;
  const int n_max = layer.n_max;
  const int kept = invariant_count(L, n_max);
  for (std::ptrdiff_t atom = 0; atom < atoms; ++atom) {
    T* grad_groups = grad_normalised + atom * kept * width;
    for (int k = 0; k < kept && layer.group_norm; ++k) {
      normalise_backward(layer, arrays.normalised + (atom * kept + k) * width,
                         arrays.inverse_deviation[atom * kept + k], grad_groups + k * width);
    }
    for (int a = 0; a < width; a += kLanes<T>) {
      Vector<T> tensors[kM];
      Vector<T> grad_value[kInvariantRows];
      int k = 0;
      HALO_UNROLL
      for (int row = 0; row < kInvariantRows; ++row) {
        grad_value[row] =
            keeps_invariant(row, L, n_max) ? load(grad_groups + k++ * width + a) : Vector<T>{};
      }
      T* out = arrays.out + atom * kM * width + a;
      load_column<kM>(out, width, tensors);
      invariants_gradient<L, T>(tensors, grad_value, tensors);
      store_column<kM>(out, width, tensors);
    }
  }
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
