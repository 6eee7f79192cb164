// A warp takes one centre, whose M x F tensors stay in registers. It goes through the centre's
// edges 32 at a time: first a lane for each edge works out Y, then a team for each edge does the
// sums over features. Both kernels are bound by the traffic of w, so a lane asks for several rows
// of it before it uses the first.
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

/// Rows of w that a lane has in flight.
template <int kLanes>
constexpr int kInFlight = kLanes < 16 ? 4 : 8;

template <class T, int kLanes, int L>
__global__ void __launch_bounds__(kBlock)
    gather_edges(GraphView<T> graph, Chunk chunk, const T* w, Tensors<T> tensors) {
  __shared__ Harmonics<T, L> all_y[kWarpsPerBlock][kWarp];
  auto& y = all_y[warp_in_block()];
  const int centre = warp_in_grid();
  if (centre >= chunk.centres) return;
  const Team<T, kLanes> team;
  const bool has_features = team.feature < tensors.width;
  const int first = graph.first_slot[chunk.first_centre + centre];
  const int end = first + graph.edge_count[chunk.first_centre + centre];

  LaneTensors<L, T> out;
  for (int batch = first; batch < end; batch += kWarp) {
    y[lane_index()] = harmonics_of<L>(graph.edge[min(batch + lane_index(), end - 1)].u);
    __syncwarp();
    const int count = has_features ? min(kWarp, end - batch) : 0;
    const T* rows = w + std::int64_t{batch - chunk.first_slot} * tensors.width + team.feature;
    for (int round = team.index; round < count; round += kInFlight<kLanes> * team.kTeams) {
      Pack<T> message[kInFlight<kLanes>];
#pragma unroll
      for (int n = 0; n < kInFlight<kLanes>; ++n) {
        const int k = round + n * team.kTeams;
        message[n] = k < count ? load<Pack<T>>(rows + k * tensors.width) : Pack<T>{};
      }
#pragma unroll
      for (int n = 0; n < kInFlight<kLanes>; ++n) {
        const Harmonics<T, L> weight = y[round + n * team.kTeams];
#pragma unroll
        for (int m = 0; m < out.kM; ++m) add_scaled(out.part[m], weight[m], message[n]);
      }
    }
    __syncwarp();
  }

#pragma unroll
  for (int m = 0; m < out.kM; ++m) team.merge(out.part[m]);
  if (!has_features || team.index != 0) return;
  out.reduce(tensors, centre, team.feature);
  out.write(tensors, centre, team.feature);
}

template <class T, int kLanes, int L>
__global__ void __launch_bounds__(kBlock, L == 3 ? 3 : 4)
    spread_edges(GraphView<T> graph, Chunk chunk, T* w, Tensors<T> tensors) {
  constexpr int kRows = kInFlight<kLanes>;
  __shared__ Harmonics<T, L> all_y[kWarpsPerBlock][kWarp];
  __shared__ Vec3<T> all_by_u[kWarpsPerBlock][kWarp];
  auto& y = all_y[warp_in_block()];
  auto& by_u = all_by_u[warp_in_block()];
  const int centre = warp_in_grid();
  if (centre >= chunk.centres) return;
  const Team<T, kLanes> team;
  const int lane = lane_index();
  const bool has_features = team.feature < tensors.width;
  const int first = graph.first_slot[chunk.first_centre + centre];
  const int end = first + graph.edge_count[chunk.first_centre + centre];
  LaneTensors<L, T> g;
  if (has_features) g.read_gradient(tensors, centre, team.feature);

  for (int batch = first; batch < end; batch += kWarp) {
    const Edge<T> edge = graph.edge[min(batch + lane, end - 1)];
    y[lane] = harmonics_of<L>(edge.u);
    __syncwarp();
    const int count = min(kWarp, end - batch);
    T* const rows = w + std::int64_t{batch - chunk.first_slot} * tensors.width + team.feature;
    for (int round = 0; round < count; round += kRows * team.kTeams) {
      Pack<T> message[kRows];
#pragma unroll
      for (int n = 0; n < kRows; ++n) {
        const int k = round + n * team.kTeams + team.index;
        message[n] =
            has_features && k < count ? load<Pack<T>>(rows + k * tensors.width) : Pack<T>{};
      }
#pragma unroll
      for (int n = 0; n < kRows; ++n) {
        const int k = round + n * team.kTeams + team.index;
        const Harmonics<T, L> weight = y[k];
        Pack<T> u = g.part[0];
        T by_y[g.kM] = {};
#pragma unroll
        for (int m = 1; m < g.kM; ++m) {
          add_scaled(u, weight[m], g.part[m]);
          by_y[m] = inner(g.part[m], message[n]);
        }
        if (has_features && k < count) store(rows + k * tensors.width, u);
        // The chain rule comes before the sum over lanes: three values to add up, not M.
        const Vec3<T> part =
            harmonics_gradient<L, T>(Vec3<T>{weight[1], weight[2], weight[3]}, by_y);
        const Vec3<T> sum{lane_sum<1, kLanes>(part.x), lane_sum<1, kLanes>(part.y),
                          lane_sum<1, kLanes>(part.z)};
        if (team.member == 0) by_u[k] = sum;
      }
    }
    __syncwarp();
    if (lane < count) {
      add_gradient(graph.gradient + batch + lane,
                   edge_gradient(edge.u, 1 / edge.r, T(0), by_u[lane]));
    }
  }
}

template <class T, class Run>
void with_shape(const Tensors<T>& tensors, Run run) {
  with_team<T>(tensors.width, [&](auto lanes, int tiles) {
    with_order<1, 3>(tensors.l_max, [&](auto l) { run(lanes, l, tiles); });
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
void AngularKernels<T>::spread(const ChunkEdges<T>& edges, T* w, const Tensors<T>& tensors,
                               cudaStream_t stream) {
  with_shape(tensors, [&](auto lanes, auto l, int tiles) {
    launch(spread_edges<T, decltype(lanes)::value, decltype(l)::value>,
           warp_each(edges.chunk.centres, tiles), stream, edges.graph, edges.chunk, w, tensors);
  });
}

template struct AngularKernels<float>;
template struct AngularKernels<double>;

}  // namespace halo::hipnn::gpu
