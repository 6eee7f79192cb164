// A warp takes one atom, whose S x F values (Q, dE/dQ or env) stay in registers. It goes through
// the atom's edges 32 at a time: first a lane for each edge works out the sensitivities, then a
// subwarp for each edge does the sums over features.
#include "hipnn/cuda/radial.cuh"

namespace halo::hipnn::gpu {
namespace {

/// A subwarp takes this many edges in a round, which hides the wait for shared memory.
constexpr int kAtOnce = 2;

/// The sensitivities of a batch of edges, and for each quad the edges that it matters to.
template <class T, bool kSlopes>
struct Batch {
  struct Shared {
    Quad<T> values[kWarp][kQuadsInPass];
    Quad<T> slopes[kSlopes ? kWarp : 1][kQuadsInPass];
  };

  unsigned edges_of[kQuadsInPass];

  /// Lanes past the last edge get zeros.
  __device__ __forceinline__ Batch(const Pass<T>& pass, const EdgeReader<T>& edges,
                                   Shared& shared) {
    const bool has_edge = lane_index() < edges.count;
    const ValueSlope<T> envelope = has_edge ? pass.envelope(edges.r) : ValueSlope<T>{0, 0};
    const ValueSlope<T> rho = radial_coordinate(pass.radial, edges.r);
#pragma unroll
    for (int quad = 0; quad < kQuadsInPass; ++quad) {
      edges_of[quad] = __ballot_sync(
          kAllLanes, has_edge && rho.value > pass.lowest[quad] && rho.value < pass.highest[quad]);
      if (edges_of[quad] == 0) continue;
      Quad<T> value, slope;
#pragma unroll
      for (int k = 0; k < kQuad; ++k) {
        const int nu = quad * kQuad + k;
        const ValueSlope<T> s =
            sensitivity(envelope, rho, pass.peak[nu], pass.sharpness[nu], Exponential{});
        value[k] = s.value;
        slope[k] = s.slope;
      }
      shared.values[lane_index()][quad] = value;
      if constexpr (kSlopes) shared.slopes[lane_index()][quad] = slope;
    }
  }

  /// Whether a quad matters to any of kEdges edges from `first` on. All lanes agree.
  template <int kEdges>
  __device__ __forceinline__ bool needs(int quad, int first) const {
    return (edges_of[quad] & ((1U << kEdges) - 1) << first) != 0;
  }
};

template <class T>
EdgeLists<T> lists_of_senders(const ChunkEdges<T>& edges, bool partner_is_centre) {
  const SendersView<T>& view = edges.senders;
  const Chunk& chunk = edges.chunk;
  return {chunk.senders,
          view.first + chunk.first_sender,
          view.count + chunk.first_sender,
          view.r,
          1,
          partner_is_centre ? view.centre : view.edge,
          partner_is_centre ? chunk.first_centre : chunk.first_slot};
}

template <class T>
__device__ __forceinline__ void load_table(const Pass<T>& pass, const T* table, int width,
                                           bool has_features, Pack<T> (&q)[kPass]) {
#pragma unroll
  for (int nu = 0; nu < kPass; ++nu) {
    q[nu] = has_features && nu / kQuad < pass.quads ? load<Pack<T>>(table + nu * width) : Pack<T>{};
  }
}

/// w_ij[a] = sum over nu of s_nu(r_ij) Q_j[nu][a], with Q in `tables` as [senders][S][F] and w as
/// [slots][F]. A warp for each sender j, so that Q_j is read once; a subwarp for each of its edges,
/// and a lane for each pack of features. Later passes add to what the first wrote.
template <class T, int kLanes>
__global__ void __launch_bounds__(kBlock)
    send_along_edges(const __grid_constant__ Pass<T> pass,
                     const __grid_constant__ EdgeLists<T> lists, const T* tables, MatrixView<T> w) {
  __shared__ typename Batch<T, false>::Shared all_shared[kWarpsPerBlock];
  auto& shared = all_shared[warp_in_block()];
  const int atom = warp_in_grid();
  if (atom >= lists.atoms) return;
  const Subwarp<T, kLanes> subwarp;
  constexpr int kRound = kAtOnce * subwarp.kSubwarps;
  const bool has_features = subwarp.feature < w.stride;
  EdgeReader<T> edges(lists, atom);
  Pack<T> q[kPass];
  load_table(pass, tables + pass.place(atom, w.stride) + subwarp.feature, w.stride, has_features,
             q);

  while (edges.advance()) {
    const Batch<T, false> batch(pass, edges, shared);
    __syncwarp();
    for (int round = 0; round < edges.count; round += kRound) {
      const int k = round + subwarp.index * kAtOnce;
      Pack<T> sum[kAtOnce] = {};
#pragma unroll
      for (int quad = 0; quad < kQuadsInPass; ++quad) {
        if (!batch.template needs<kRound>(quad, round)) continue;
#pragma unroll
        for (int n = 0; n < kAtOnce; ++n) {
          const Quad<T> s = shared.values[k + n][quad];
#pragma unroll
          for (int c = 0; c < kQuad; ++c) add_scaled(sum[n], s[c], q[quad * kQuad + c]);
        }
      }
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        T* const message = w[__shfl_sync(kAllLanes, edges.row, k + n)] + subwarp.feature;
        if (!has_features || k + n >= edges.count) continue;
        if (pass.first > 0) add_scaled(sum[n], T(1), load<Pack<T>>(message));
        store(message, sum[n]);
      }
    }
    __syncwarp();
  }
}

/// table[nu] = sum over an atom's edges of s_nu x[partner], and going backward also dE/dr; see
/// `EnvsumJob`. A warp for each atom, a subwarp for each edge and a lane for each pack of features.
/// The tables take so many registers that too few warps fit on a processor to hide the wait for x.
/// A whole batch of x is therefore fetched at once, while the sensitivities are worked out. A
/// thread block is one warp.
template <class T, int kLanes, bool kBackward>
__global__ void __launch_bounds__(kWarp)
    envsum(const __grid_constant__ Pass<T> pass, const __grid_constant__ EnvsumJob<T> job) {
  __shared__ Pack<T> fetched[kWarp][kLanes];
  __shared__ typename Batch<T, kBackward>::Shared shared;
  __shared__ T grad_r[kBackward ? kWarp : 1][kLanes + 1];
  const int atom = static_cast<int>(blockIdx.x);
  const Subwarp<T, kLanes> subwarp;
  constexpr int kRound = kAtOnce * subwarp.kSubwarps;
  const int lane = lane_index();
  const bool has_features = subwarp.feature < job.width;
  const MatrixView<T> x{job.x.data + (has_features ? subwarp.feature : 0), job.x.stride};
  T* const table = job.tables + pass.place(atom, job.width) + subwarp.feature;
  EdgeReader<T> edges(job.lists, atom);
  Pack<T> q[kPass];
  if constexpr (kBackward) load_table(pass, table, job.width, has_features, q);
  Pack<T> sum[kPass] = {};

  while (edges.advance()) {
    // Whole groups of rounds, so that the loop unrolls; rows past the end repeat the last.
    constexpr int kGroup = std::max(kRound, 8);
    for (int group = 0; group < edges.count; group += kGroup) {
#pragma unroll
      for (int n = 0; n < kGroup / subwarp.kSubwarps; ++n) {
        const int k = group + n / kAtOnce * kRound + subwarp.index * kAtOnce + n % kAtOnce;
        start_copy(&fetched[k][subwarp.lane], x[__shfl_sync(kAllLanes, edges.row, k)],
                   has_features);
      }
    }
    const int edge = kBackward ? job.edge_of[edges.place] : 0;
    const Batch<T, kBackward> batch(pass, edges, shared);
    finish_copies();
    __syncwarp();

    for (int round = 0; round < edges.count; round += kRound) {
      const int k = round + subwarp.index * kAtOnce;
      Pack<T> features[kAtOnce];
      Pack<T> radial[kAtOnce] = {};
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) features[n] = fetched[k + n][subwarp.lane];
#pragma unroll
      for (int quad = 0; quad < kQuadsInPass; ++quad) {
        if (!batch.template needs<kRound>(quad, round)) continue;
#pragma unroll
        for (int n = 0; n < kAtOnce; ++n) {
          const Quad<T> s = shared.values[k + n][quad];
#pragma unroll
          for (int c = 0; c < kQuad; ++c) add_scaled(sum[quad * kQuad + c], s[c], features[n]);
          if constexpr (kBackward) {
            const Quad<T> slope = shared.slopes[k + n][quad];
#pragma unroll
            for (int c = 0; c < kQuad; ++c) add_scaled(radial[n], slope[c], q[quad * kQuad + c]);
          }
        }
      }
      if constexpr (kBackward) {
#pragma unroll
        for (int n = 0; n < kAtOnce; ++n)
          grad_r[k + n][subwarp.lane] = inner(radial[n], features[n]);
      }
    }
    __syncwarp();
    if constexpr (kBackward) {
      if (lane < edges.count) {
        T total = 0;
#pragma unroll
        for (int k = 0; k < kLanes; ++k) total += grad_r[lane][k];
        atomicAdd(&job.gradient[edge].grad_r, total);
      }
    }
  }

#pragma unroll
  for (int nu = 0; nu < kPass; ++nu) {
    if (nu / kQuad >= pass.quads) break;
    subwarp.merge(sum[nu]);
    if (has_features && subwarp.index == 0) store(table + nu * job.width, sum[nu]);
  }
}

template <bool kBackward, class T>
void launch_envsum(const Sensitivities<T>& sensitivities, const EnvsumJob<T>& job,
                   cudaStream_t stream) {
  if (job.lists.atoms == 0) return;
  for_each_pass(sensitivities, [&](const Pass<T>& pass) {
    if constexpr (std::is_same_v<T, float>) {
      if (job.width <= kNarrowWidth) return envsum_narrow(pass, job, stream);
    }
    with_subwarp<T>(job.width, [&](auto lanes, int tiles) {
      constexpr int kLanes = std::max(decltype(lanes)::value, 8);  // fewer would be narrow
      envsum<T, kLanes, kBackward><<<dim3(job.lists.atoms, tiles), kWarp, 0, stream>>>(pass, job);
      check_launch("launching a sum over sensitivities");
    });
  });
}

}  // namespace

template <class T>
void RadialKernels<T>::sum_environment(const ChunkEdges<T>& edges,
                                       const Sensitivities<T>& sensitivities,
                                       const MatrixView<T>& z, int width, T* env,
                                       cudaStream_t stream) {
  const GraphView<T>& graph = edges.graph;
  const EdgeLists<T> lists{edges.chunk.centres,
                           graph.first_slot + edges.chunk.first_centre,
                           graph.edge_count + edges.chunk.first_centre,
                           graph.edge == nullptr ? nullptr : &graph.edge->r,
                           sizeof(Edge<T>) / sizeof(T),
                           graph.edge_row,
                           0};
  launch_envsum<false, T>(sensitivities, {lists, z, width, env, nullptr, nullptr}, stream);
}

template <class T>
void RadialKernels<T>::send_messages(const ChunkEdges<T>& edges,
                                     const Sensitivities<T>& sensitivities, const T* q,
                                     const MatrixView<T>& w, cudaStream_t stream) {
  const EdgeLists<T> lists = lists_of_senders(edges, false);
  for_each_pass(sensitivities, [&](const Pass<T>& pass) {
    with_subwarp<T>(w.stride, [&](auto lanes, int tiles) {
      launch(send_along_edges<T, decltype(lanes)::value>, warp_each(lists.atoms, tiles), stream,
             pass, lists, q, w);
    });
  });
}

template <class T>
void RadialKernels<T>::send_messages_backward(const ChunkEdges<T>& edges,
                                              const Sensitivities<T>& sensitivities,
                                              const MatrixView<T>& u, bool u_is_by_centre,
                                              int width, T* q, cudaStream_t stream) {
  launch_envsum<true, T>(sensitivities,
                         {lists_of_senders(edges, u_is_by_centre), u, width, q, edges.senders.edge,
                          edges.graph.gradient},
                         stream);
}

template struct RadialKernels<float>;
template struct RadialKernels<double>;

}  // namespace halo::hipnn::gpu
