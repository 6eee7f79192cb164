// Sums over one centre's edges that come before the product with V. That order is the cheaper one
// where the input is one-hot, and where there is a single tensor component.
#pragma once

#include "hipnn/cpu/simd/edge_batch.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// Calls `work(batch, edge of the batch, edge of the centre, Y, start)`, where Y_m is Y[m][edge of
/// the batch], and `start` is where the edge's window begins in a row [element][nu].
template <int L, bool WithSlopes, class T, class Work>
HALO_INLINE void for_each_edge_by_element(const Layer<T>& layer, const CentreEdges<T>& edges,
                                          const int* element, const Work& work) {
  EdgeBatch<T> batch(layer);
  alignas(64) T y[components(L)][kBatch];
  for (int first = 0; first < edges.count; first += kBatch) {
    batch.template take<WithSlopes>(edges, first);
    batch.template write_harmonics<L>(y);
    for (int edge = 0; edge < batch.count(); ++edge) {
      const int run = element[edges.neighbor[first + edge]] * layer.sensitivities;
      work(batch, edge, first + edge, y, run + batch.window(edge).first);
    }
  }
}

/// environment[m][element of j][nu] += sum over j of Y_m s_nu. Lanes are sensitivities; the layer's
/// windows start on whole vectors.
template <class T, int L>
void sum_elements(const Layer<T>& layer, const CentreEdges<T>& edges, const int* element,
                  T* environment) {
  constexpr int kM = components(L);
  const std::ptrdiff_t stride = layer.inputs * layer.sensitivities;
  const auto add_edge = [=](const EdgeBatch<T>& batch, int edge, int /*index*/, auto y, int start) {
    T* sums = environment + start;
    for (int k = 0; k < batch.window(edge).count; k += kLanes<T>) {
      const auto s = Strip<T, 1>::from(batch.values(edge) + k);
      s.add_to(sums + k, 1);
      HALO_UNROLL
      for (int m = 1; m < kM; ++m) s.add_to(sums + m * stride + k, y[m][edge]);
    }
  };
  for_each_edge_by_element<L, false>(layer, edges, element, add_edge);
}

/// dE/dY_m = sum over nu of grad_environment s_nu
/// dE/dr = sum over m, nu of grad_environment Y_m s'_nu
template <class T, int L>
void sum_elements_backward(const Layer<T>& layer, const CentreEdges<T>& edges, const int* element,
                           const T* grad_environment) {
  constexpr int kM = components(L);
  const std::ptrdiff_t stride = layer.inputs * layer.sensitivities;
  const auto add_edge = [=](const EdgeBatch<T>& batch, int edge, int index, auto y, int start) {
    const T* grad_sums = grad_environment + start;
    Vector<T> grad_r{};
    Vector<T> grad_y[kM] = {};
    for (int k = 0; k < batch.window(edge).count; k += kLanes<T>) {
      const Vector<T> s = load(batch.values(edge) + k);
      Vector<T> grad_s = load(grad_sums + k);
      HALO_UNROLL
      for (int m = 1; m < kM; ++m) {
        const Vector<T> grad_sum = in_register(load(grad_sums + m * stride + k));
        grad_s += y[m][edge] * grad_sum;
        grad_y[m] += s * grad_sum;
      }
      grad_r += grad_s * load(batch.slopes(edge) + k);
    }
    batch.template add_gradient<L>(edge, grad_r, grad_y, edges.grad_separation + 3 * index);
  };
  for_each_edge_by_element<L, true>(layer, edges, element, add_edge);
}

/// environment[nu][b] += sum over j of s_nu z[j][b]. Lanes are features.
template <class T>
void sum_features(const Layer<T>& layer, const CentreEdges<T>& edges, const T* z, T* environment) {
  const std::ptrdiff_t inputs = layer.inputs;
  EdgeBatch<T> batch(layer);
  for (int first = 0; first < edges.count; first += kBatch) {
    batch.template take<false>(edges, first);
    const int count = batch.count();
    const int* neighbor = edges.neighbor + first;
    for_each_vector_group<T>(layer.inputs, [&](auto size, int b) {
      using Part = Strip<T, decltype(size)::kValue>;
      for (int edge = 0; edge < count; ++edge) {
        const Window window = batch.window(edge);
        const T* s = batch.values(edge);
        const Part z_j = Part::from(z + neighbor[edge] * inputs + b);
        T* sums = environment + window.first * inputs + b;
        for (int k = 0; k < window.count; ++k, sums += inputs) z_j.add_to(sums, s[k]);
      }
    });
  }
}

/// grad_z[j][b] += sum over nu of s_nu grad_environment[nu][b]
/// dE/dr = sum over nu, b of s'_nu grad_environment[nu][b] z[j][b]
template <class T>
void sum_features_backward(const Layer<T>& layer, const CentreEdges<T>& edges, const T* z,
                           const T* grad_environment, T* grad_z) {
  const std::ptrdiff_t inputs = layer.inputs;
  EdgeBatch<T> batch(layer);
  for (int first = 0; first < edges.count; first += kBatch) {
    batch.template take<true>(edges, first);
    for (int edge = 0; edge < batch.count(); ++edge) {
      const Window window = batch.window(edge);
      const T* s = batch.values(edge);
      const T* slope = batch.slopes(edge);
      const std::ptrdiff_t row = edges.neighbor[first + edge] * inputs;
      Vector<T> grad_r{};
      for_each_vector_group<T>(
          layer.inputs, [&](auto size, int b) __attribute__((always_inline)) {
            using Part = Strip<T, decltype(size)::kValue>;
            Part grad_z_j{};
            Part along_r{};
            const T* grad_sums = grad_environment + window.first * inputs + b;
            for (int k = 0; k < window.count; ++k, grad_sums += inputs) {
              const Part grad_sum = Part::held(grad_sums);
              grad_z_j.add(s[k], grad_sum);
              along_r.add(slope[k], grad_sum);
            }
            grad_r += along_r.add_dot(Part::from(z + row + b), Vector<T>{});
            grad_z_j.add_to(grad_z + row + b, 1);
          });
      batch.template add_gradient<0>(edge, grad_r, nullptr,
                                     edges.grad_separation + 3 * (first + edge));
    }
  }
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
