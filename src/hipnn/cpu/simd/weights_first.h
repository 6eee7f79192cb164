// Sums over edges that come after the product Q_j[nu][a] = sum over b of V[nu][a][b] z_j[b], whose
// cost does not grow with the tensor order. Nothing is stored per edge. Lanes are features.
#pragma once

#include "hipnn/cpu/simd/edge_batch.h"
#include "hipnn/cpu/simd/product.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// For one centre: w_j[a] = sum over nu of s_nu Q_j[nu][a];  out[m][a] = sum over j of Y_m w_j[a].
/// Row j has its Q at q[slot_of_row[j]]. `messages` is room for w, [kBatch][width].
template <class T, int L>
void sum_messages(const Layer<T>& layer, const CentreEdges<T>& edges, MatrixView<const T> q,
                  const int* slot_of_row, T* messages, T* out) {
  constexpr int kM = components(L);
  const std::ptrdiff_t width = layer.width;
  EdgeBatch<T> batch(layer);
  alignas(64) T y[kM][kBatch];
  int first = 0;
  do {
    batch.template take<false>(edges, first);
    batch.template write_harmonics<L>(y);
    const int count = batch.count();
    const T* rows[kBatch];
    for (int edge = 0; edge < count; ++edge) {
      rows[edge] = q[slot_of_row[edges.neighbor[first + edge]]] + batch.window(edge).first * width;
    }
    for (int edge = 0; edge < count; ++edge) {
      const int terms = batch.window(edge).count;
      const T* s = batch.values(edge);
      const T* own = rows[edge];
      const T* later = rows[edge + 2 < count ? edge + 2 : count - 1];
      for_each_vector_group<T>(
          layer.width, [&](auto size, int a) __attribute__((always_inline)) {
            using Part = Strip<T, decltype(size)::kValue>;
            Part w{};
            for (std::ptrdiff_t k = 0, at = a; k < terms; ++k, at += width) {
              Part::prefetch(later + at);
              w.add(s[k], Part::from(own + at));
            }
            w.write(messages + edge * width + a);
          });
    }
    multiply<T>({kM,
                 {y[0], kBatch},
                 {messages, count, layer.width, width, kPanelVectors * kLanes<T>},
                 nullptr,
                 {first > 0 ? out : nullptr, layer.width},
                 {out, layer.width}});
    first += kBatch;
  } while (first < edges.count);
}

/// For one sender j, whose Q is `q`, from G_i = grad_out[place of centre i], [M][width]:
///   U_i[a] = sum over m of Y_m G_i[m][a]     dE/dY_m = G_i[m] . w
///   grad_q[nu][a] += sum over i of s_nu U_i[a]   dE/dr = U_i . sum over nu of s'_nu Q[nu]
/// Every edge has one sender, so threads that take different senders share nothing that they write.
template <class T, int L>
void sum_messages_backward(const Layer<T>& layer, const SenderEdges<T>& edges, const T* q,
                           const T* grad_out, T* grad_q) {
  constexpr int kM = components(L);
  const std::ptrdiff_t width = layer.width;
  EdgeBatch<T> batch(layer);
  alignas(64) T y[kM][kBatch];
  for (int first = 0; first < edges.count; first += kBatch) {
    const int count = edges.count - first < kBatch ? edges.count - first : kBatch;
    const EdgesByNeighbor::Entry* entries = edges.entries + first;
    T* grad_separation[kBatch];
    for (int edge = 0; edge < count; ++edge) {
      const std::int64_t index = edges.first_edge[entries[edge].place] + entries[edge].slot;
      batch.set_separation(edge, edges.separation[index]);
      grad_separation[edge] = edges.grad_separation + 3 * index;
      __builtin_prefetch(grad_separation[edge]);
    }
    batch.template compute<true>(count);
    batch.template write_harmonics<L>(y);

    for (int edge = 0; edge < count; ++edge) {
      const Window window = batch.window(edge);
      const T* s = batch.values(edge);
      const T* slope = batch.slopes(edge);
      const T* g = grad_out + entries[edge].place * (kM * width);
      const int next = first + edge + 1 < edges.count ? edge + 1 : edge;
      const T* next_g = grad_out + entries[next].place * (kM * width);
      Vector<T> grad_r{};
      Vector<T> grad_y[kM];
      const Vector<T> zero = in_register(Vector<T>{});
      for (Vector<T>& sum : grad_y) sum = zero;
      for_each_vector_group<T>(
          layer.width, [&](auto size, int a) __attribute__((always_inline)) {
            using Part = Strip<T, decltype(size)::kValue>;
            const std::ptrdiff_t start = window.first * width + a;
            Part w{};
            Part along_r{};
            for (int k = 0; k < window.count; ++k) {
              const Part q_nu = Part::held(q + start + k * width);
              w.add(s[k], q_nu);
              along_r.add(slope[k], q_nu);
            }
            Part::prefetch(next_g + a);
            Part u = Part::from(g + a);
#pragma GCC unroll 1
            for (int m = 1; m < kM; ++m) {
              Part::prefetch(next_g + m * width + a);
              grad_y[m] = u.add_and_dot(y[m][edge], g + m * width + a, w, grad_y[m]);
            }
            grad_r = u.add_dot(along_r, grad_r);
            for (int k = 0; k < window.count; ++k) u.add_to(grad_q + start + k * width, s[k]);
          });
      batch.template add_gradient<L>(edge, grad_r, grad_y, grad_separation[edge]);
    }
  }
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
