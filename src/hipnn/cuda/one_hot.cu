// The first layer's edges. Its input only says which element a neighbour is, so the environment is
// small, and no features move along edges.
#include "hipnn/cuda/tensors.cuh"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Basis {
  Envelope<T> envelope;
  Radial radial;
  int count;  ///< S
  int elements;
  const T* peak;
  const T* sharpness;

  /// Where env_i[m][element][0] lies.
  template <int L>
  __device__ __forceinline__ std::int64_t place(std::int64_t i, int m, int element) const {
    return ((i * components(L) + m) * elements + element) * count;
  }
};

template <class T>
Basis<T> basis_of(const Sensitivities<T>& all, int elements) {
  return {all.envelope,
          all.radial,
          all.count(),
          elements,
          all.device_peak.data(),
          all.device_sharpness.data()};
}

/// env_i[m][b][nu] = sum over the neighbours j of element b of Y_m(u_ij) s_nu(r_ij)
/// A warp for each centre, and a lane for each sensitivity; more than 32 are split over blockIdx.y.
/// The warp takes one element after another, and the edges 32 at a time. First a lane for each edge
/// of that element puts f Y_m and rho in shared memory; then every lane sums over those entries.
template <class T, int L>
__global__ void __launch_bounds__(kBlock)
    sum_by_element(GraphView<T> graph, Chunk chunk, Basis<T> basis, T* env) {
  constexpr int kM = components(L);
  using Entry = Values<T, padded(kM + 1)>;
  __shared__ Entry all_entries[kWarpsPerBlock][kWarp];
  auto& entries = all_entries[warp_in_block()];
  const int i = warp_in_grid();
  if (i >= chunk.centres) return;
  const int first = graph.first_slot[chunk.first_centre + i];
  const int end = first + graph.edge_count[chunk.first_centre + i];
  const int nu = static_cast<int>(blockIdx.y) * kWarp + lane_index();
  const T peak = basis.peak[min(nu, basis.count - 1)];
  const T sharpness = basis.sharpness[min(nu, basis.count - 1)];

  for (int element = 0; element < basis.elements; ++element) {
    T sum[kM] = {};
    for (int batch = first; batch < end; batch += kWarp) {
      const int e = min(batch + lane_index(), end - 1);
      const Edge<T> edge = graph.edge[e];
      const bool matches = graph.edge_element[e] == element && batch + lane_index() < end;
      int count = 0;
      const int place = compact_place(matches, count);
      if (matches) {
        Entry entry{};
        harmonics<L, T>(edge.u, entry.value);
        const T envelope = basis.envelope(edge.r).value;
#pragma unroll
        for (int m = 0; m < kM; ++m) entry[m] *= envelope;
        entry[kM] = radial_coordinate(basis.radial, edge.r).value;
        entries[place] = entry;
      }
      __syncwarp();
#pragma unroll 4
      for (int k = 0; k < count; ++k) {
        const Entry entry = entries[k];
        const T bell = sensitivity<T>({1, 0}, {entry[kM], 0}, peak, sharpness, Exponential{}).value;
#pragma unroll
        for (int m = 0; m < kM; ++m) sum[m] += bell * entry[m];
      }
      __syncwarp();
    }
    if (nu >= basis.count) continue;
#pragma unroll
    for (int m = 0; m < kM; ++m) env[basis.template place<L>(i, m, element) + nu] = sum[m];
  }
}

/// dE/dY_m = sum over nu of s_nu dE/d env[m][b][nu], and dE/dr likewise with Y_m s'_nu.
/// b is the neighbour's element. Both go on to the edge's gradient.
/// A warp for each centre, a lane for each edge.
template <class T, int L>
__global__ void __launch_bounds__(kBlock)
    differentiate_edges(GraphView<T> graph, Chunk chunk, Basis<T> basis, const T* grad_env) {
  constexpr int kM = components(L);
  const int i = warp_in_grid();
  if (i >= chunk.centres) return;
  const int first = graph.first_slot[chunk.first_centre + i];
  const int end = first + graph.edge_count[chunk.first_centre + i];
  const int m_stride = basis.elements * basis.count;
  for (int e = first + lane_index(); e < end; e += kWarp) {
    const Edge<T> edge = graph.edge[e];
    const T* table = grad_env + basis.template place<L>(i, 0, graph.edge_element[e]);
    const ValueSlope<T> envelope = basis.envelope(edge.r);
    const ValueSlope<T> rho = radial_coordinate(basis.radial, edge.r);
    T grad_y[kM] = {};
    T grad_y_slope[kM] = {};
    for (int nu = 0; nu < basis.count; nu += kQuad) {
      const auto peak = load<Quad<T>>(basis.peak + nu);
      const auto sharpness = load<Quad<T>>(basis.sharpness + nu);
      ValueSlope<T> s[kQuad];
#pragma unroll
      for (int c = 0; c < kQuad; ++c) {
        s[c] = sensitivity(envelope, rho, peak[c], sharpness[c], Exponential{});
      }
#pragma unroll
      for (int m = 0; m < kM; ++m) {
        const auto weight = load<Quad<T>>(table + m * m_stride + nu);
#pragma unroll
        for (int c = 0; c < kQuad; ++c) {
          grad_y[m] += s[c].value * weight[c];
          grad_y_slope[m] += s[c].slope * weight[c];
        }
      }
    }
    T y[kM];
    harmonics<L, T>(edge.u, y);
    T grad_r = 0;
#pragma unroll
    for (int m = 0; m < kM; ++m) grad_r += y[m] * grad_y_slope[m];
    add_gradient(graph.gradient + e, edge_gradient(edge.u, 1 / edge.r, grad_r,
                                                   harmonics_gradient<L, T>(edge.u, grad_y)));
  }
}

/// Writes the first block's input, [owned][elements]. A thread for each entry.
template <class T>
__global__ void encode_elements(Atoms atoms, int owned, MatrixView<T> one_hot) {
  const std::int64_t k = thread_in_grid();
  const int atom = static_cast<int>(k / one_hot.stride);
  if (atom < owned) one_hot.data[k] = atoms.element(atom) == k % one_hot.stride ? 1 : 0;
}

}  // namespace

template <class T>
void OneHotKernels<T>::sum_environment(const ChunkEdges<T>& edges,
                                       const Sensitivities<T>& sensitivities, int l_max,
                                       int elements, T* env, cudaStream_t stream) {
  with_constant<0, 3>(l_max, [&](auto l) {
    launch(sum_by_element<T, decltype(l)::value>,
           warp_each(edges.chunk.centres, ceil_div(sensitivities.count(), kWarp)), stream,
           edges.graph, edges.chunk, basis_of(sensitivities, elements), env);
  });
}

template <class T>
void OneHotKernels<T>::differentiate(const ChunkEdges<T>& edges,
                                     const Sensitivities<T>& sensitivities, int l_max, int elements,
                                     const T* grad_env, cudaStream_t stream) {
  with_constant<0, 3>(l_max, [&](auto l) {
    launch(differentiate_edges<T, decltype(l)::value>, warp_each(edges.chunk.centres), stream,
           edges.graph, edges.chunk, basis_of(sensitivities, elements), grad_env);
  });
}

template <class T>
void OneHotKernels<T>::encode(const Atoms& atoms, int owned, const MatrixView<T>& one_hot,
                              cudaStream_t stream) {
  launch(encode_elements<T>, thread_each(std::int64_t{owned} * one_hot.stride), stream, atoms,
         owned, one_hot);
}

template struct OneHotKernels<float>;
template struct OneHotKernels<double>;

}  // namespace halo::hipnn::gpu
