// A warp takes one centre, whose M x F tensors stay in registers. It goes through the centre's
// edges 32 at a time: first a lane for each edge works out Y, then a subwarp for each edge does the
// sums over features. Both kernels are bound by the traffic of w, which streams through shared
// memory well ahead of its use.
#include "hipnn/cuda/tensors.cuh"

namespace halo::hipnn::gpu {
namespace {

template <class T, int L>
using Harmonics = Values<T, padded(components(L))>;

template <int L, class T>
__device__ __forceinline__ Harmonics<T, L> harmonics_of(const Vec3<T>& u) {
  Harmonics<T, L> y{};
  harmonics<L, T>(u, y.value);
  return y;
}

/// Sums four values over a subwarp in six shuffles, not twenty. Lane k gets the sum of value k % 4.
template <int kLanes, class T>
__device__ __forceinline__ T sum_four(T first, T second, T third, T fourth) {
  const auto fold = [](int bit, T even, T odd) {
    const bool is_odd = (lane_index() & bit) != 0;
    return (is_odd ? odd : even) + __shfl_xor_sync(kAllLanes, is_odd ? even : odd, bit);
  };
  return lane_sum<4, kLanes>(fold(2, fold(1, first, second), fold(1, third, fourth)));
}

/// A lane's share of one centre's rows of w. It comes in stages of kRows rows for each subwarp.
template <class T, int kLanes>
class MessageStream {
 public:
  static constexpr int kRows = 4;
  static constexpr int kStages = sizeof(T) == 4 ? 4 : 2;                // as shared memory allows
  static constexpr int kEdges = kRows * Subwarp<T, kLanes>::kSubwarps;  ///< of a stage
  using Ring = Pack<T>[kStages][kRows][kBlock];

  /// `rows` is the centre's first row.
  __device__ __forceinline__ MessageStream(Ring& ring, const T* rows, int edges, int width)
      : ring_(ring), rows_(rows), edges_(subwarp_.feature < width ? edges : 0), width_(width) {
#pragma unroll
    for (int stage = 0; stage < kStages - 1; ++stage) request(stage);
  }

  /// The stage's rows, which are zero beyond the last edge or feature. Call it for each in turn.
  __device__ __forceinline__ void take(int stage, Pack<T> (&messages)[kRows]) {
    request(stage + kStages - 1);
#pragma unroll
    for (int n = 0; n < kRows; ++n) messages[n] = ring_[stage % kStages][n][threadIdx.x];
  }

  /// Of a stage's row n, among the centre's edges.
  __device__ __forceinline__ int edge(int stage, int n) const {
    return stage * kEdges + n * subwarp_.kSubwarps + subwarp_.index;
  }

 private:
  __device__ __forceinline__ void request(int stage) {
#pragma unroll
    for (int n = 0; n < kRows; ++n) {
      const bool exists = edge(stage, n) < edges_;
      start_copy(&ring_[stage % kStages][n][threadIdx.x],
                 rows_ + (exists ? edge(stage, n) * width_ + subwarp_.feature : 0), exists);
    }
    advance_copies<kStages - 1>();
  }

  Subwarp<T, kLanes> subwarp_;
  Ring& ring_;
  const T* rows_;
  int edges_;
  int width_;
};

/// out_i[m][a] = sum over j of Y_m(u_ij) w_ij[a], with w as [slots][F] and out as [centres][M][F].
/// With norms it also reduces out, while that is in registers; see `Tensors`.
template <class T, int kLanes, int L>
__global__ void __launch_bounds__(kBlock)
    gather_edges(GraphView<T> graph, Chunk chunk, const T* w, Tensors<T> tensors) {
  using Stream = MessageStream<T, kLanes>;
  __shared__ typename Stream::Ring ring;
  __shared__ Harmonics<T, L> all_y[kWarpsPerBlock][kWarp];
  auto& y = all_y[warp_in_block()];
  const int centre = warp_in_grid();
  if (centre >= chunk.centres) return;
  const Subwarp<T, kLanes> subwarp;
  const int first = graph.first_slot[chunk.first_centre + centre];
  const int count = graph.edge_count[chunk.first_centre + centre];

  LaneTensors<L, T> out;
  if (count > 0) {
    Stream stream(ring, w + std::int64_t{first - chunk.first_slot} * tensors.width, count,
                  tensors.width);
    Edge<T> next = graph.edge[first + min(lane_index(), count - 1)];
    for (int batch = 0; batch < count; batch += kWarp) {
      y[lane_index()] = harmonics_of<L>(next.u);
      next = graph.edge[first + min(batch + kWarp + lane_index(), count - 1)];
      __syncwarp();
      for (int stage = batch / Stream::kEdges; stage * Stream::kEdges < min(batch + kWarp, count);
           ++stage) {
        Pack<T> messages[Stream::kRows];
        stream.take(stage, messages);
#pragma unroll
        for (int n = 0; n < Stream::kRows; ++n) {
          const Harmonics<T, L> weight = y[stream.edge(stage, n) - batch];
#pragma unroll
          for (int m = 0; m < out.kM; ++m) add_scaled(out.part[m], weight[m], messages[n]);
        }
      }
      __syncwarp();
    }
    finish_copies();
  }

#pragma unroll
  for (int m = 0; m < out.kM; ++m) subwarp.merge(out.part[m]);
  if (subwarp.feature >= tensors.width || subwarp.index != 0) return;
  out.reduce(tensors, centre, subwarp.feature);
  out.write(tensors, centre, subwarp.feature);
}

/// From G = dE/d out: dE/dY_m = G_i[m] . w_ij, which goes on to the edge's gradient, and
/// U_ij[a] = sum over m of Y_m G_i[m][a], which replaces w_ij.
template <class T, int kLanes, int L>
__global__ void __launch_bounds__(kBlock, L == 3 ? 3 : 4)
    gather_edges_backward(GraphView<T> graph, Chunk chunk, T* w, Tensors<T> tensors) {
  using Stream = MessageStream<T, kLanes>;
  __shared__ typename Stream::Ring ring;
  __shared__ Harmonics<T, L> all_y[kWarpsPerBlock][kWarp];
  __shared__ Vec3<T> all_grad_u[kWarpsPerBlock][kWarp];
  auto& y = all_y[warp_in_block()];
  auto& grad_u = all_grad_u[warp_in_block()];
  const int centre = warp_in_grid();
  if (centre >= chunk.centres) return;
  const Subwarp<T, kLanes> subwarp;
  const int lane = lane_index();
  const bool has_features = subwarp.feature < tensors.width;
  const int first = graph.first_slot[chunk.first_centre + centre];
  const int count = graph.edge_count[chunk.first_centre + centre];
  if (count == 0) return;
  T* const rows = w + std::int64_t{first - chunk.first_slot} * tensors.width;
  Stream stream(ring, rows, count, tensors.width);
  Edge<T> next = graph.edge[first + min(lane, count - 1)];
  LaneTensors<L, T> g;
  if (has_features) g.read_gradient(tensors, centre, subwarp.feature);

  for (int batch = 0; batch < count; batch += kWarp) {
    const Edge<T> edge = next;
    y[lane] = harmonics_of<L>(edge.u);
    next = graph.edge[first + min(batch + kWarp + lane, count - 1)];
    __syncwarp();
    for (int stage = batch / Stream::kEdges; stage * Stream::kEdges < min(batch + kWarp, count);
         ++stage) {
      Pack<T> messages[Stream::kRows];
      stream.take(stage, messages);
      Vec3<T> parts[Stream::kRows];
#pragma unroll
      for (int n = 0; n < Stream::kRows; ++n) {
        const int k = stream.edge(stage, n);
        const Harmonics<T, L> weight = y[k - batch];
        Pack<T> u = g.part[0];
        T grad_y[g.kM] = {};
#pragma unroll
        for (int m = 1; m < g.kM; ++m) {
          add_scaled(u, weight[m], g.part[m]);
          grad_y[m] = inner(g.part[m], messages[n]);
        }
        if (has_features && k < count) store(rows + k * tensors.width + subwarp.feature, u);
        // The chain rule comes before the sum over lanes: three values to add up, not M.
        parts[n] = harmonics_gradient<L, T>(Vec3<T>{weight[1], weight[2], weight[3]}, grad_y);
      }
      const auto total = [&](T Vec3<T>::*axis) {
        return sum_four<kLanes>(parts[0].*axis, parts[1].*axis, parts[2].*axis, parts[3].*axis);
      };
      const Vec3<T> sum{total(&Vec3<T>::x), total(&Vec3<T>::y), total(&Vec3<T>::z)};
      if (subwarp.lane < Stream::kRows) grad_u[stream.edge(stage, subwarp.lane) - batch] = sum;
    }
    __syncwarp();
    if (batch + lane < count) {
      add_gradient(graph.gradient + first + batch + lane,
                   edge_gradient(edge.u, 1 / edge.r, T(0), grad_u[lane]));
    }
  }
  finish_copies();
}

template <class T, class Run>
void with_shape(const Tensors<T>& tensors, Run run) {
  with_subwarp<T>(tensors.width, [&](auto lanes, int tiles) {
    with_constant<1, 3>(tensors.l_max, [&](auto l) { run(lanes, l, tiles); });
  });
}

}  // namespace

template <class T>
void AngularKernels<T>::gather(const ChunkEdges<T>& edges, const T* w, const Tensors<T>& tensors,
                               cudaStream_t stream) {
  with_shape(tensors, [&](auto lanes, auto l, int tiles) {
    launch(gather_edges<T, decltype(lanes)::value, decltype(l)::value>,
           warp_each(edges.chunk.centres, tiles), stream, edges.graph, edges.chunk, w, tensors);
  });
}

template <class T>
void AngularKernels<T>::gather_backward(const ChunkEdges<T>& edges, T* w, const Tensors<T>& tensors,
                                        cudaStream_t stream) {
  with_shape(tensors, [&](auto lanes, auto l, int tiles) {
    launch(gather_edges_backward<T, decltype(lanes)::value, decltype(l)::value>,
           warp_each(edges.chunk.centres, tiles), stream, edges.graph, edges.chunk, w, tensors);
  });
}

template struct AngularKernels<float>;
template struct AngularKernels<double>;

}  // namespace halo::hipnn::gpu
