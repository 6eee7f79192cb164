// A warp takes one atom, whose S x F values (Q, dE/dQ or env) stay in registers. It goes through
// the atom's edges 32 at a time: first a lane for each edge works out the sensitivities, then a
// team for each edge does the sums over features.
#include <algorithm>

#include "hipnn/cuda/edge_kernels.h"
#include "hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {
namespace {

constexpr int kQuadsInPass = 5;
constexpr int kPass = kQuadsInPass * kQuad;  // sensitivities that fit in registers

template <class T>
struct Pass {
  Envelope<T> envelope;
  Radial radial;
  int first;  ///< sensitivity
  int quads;
  int total;  ///< S
  T centre[kPass], sharpness[kPass];
};

template <class T, class Run>
void for_each_pass(const Sensitivities<T>& all, Run run) {
  for (int first = 0; first < all.count(); first += kPass) {
    Pass<T> pass{all.envelope, all.radial, first, std::min(kPass, all.count() - first) / kQuad,
                 all.count(),  {},         {}};
    for (int nu = 0; nu < kPass; ++nu) {
      const int source = std::min(first + nu, all.count() - 1);
      pass.centre[nu] = all.centre[source];
      pass.sharpness[nu] = all.sharpness[source];
    }
    run(pass);
  }
}

/// Writes the quads of sensitivities that matter at r, and returns a bit for each. The others are
/// below 1e-8 (float) or 1e-18 (double) of the largest, and so lost in rounding.
template <bool kSlopes, class T>
__device__ __forceinline__ unsigned evaluate(const Pass<T>& pass, T r, Quad<T>* values,
                                             Quad<T>* slopes) {
  constexpr T kReach = sizeof(T) == 4 ? 37 : 83;  // in t^2
  const ValueSlope<T> envelope = pass.envelope(r);
  const ValueSlope<T> rho = radial_coordinate(pass.radial, r);
  T nearest[kQuadsInPass];
  T nearest_of_all = INFINITY;
#pragma unroll
  for (int quad = 0; quad < kQuadsInPass; ++quad) {
    nearest[quad] = INFINITY;
#pragma unroll
    for (int nu = quad * kQuad; nu < (quad + 1) * kQuad; ++nu) {
      nearest[quad] = fmin(nearest[quad], fabs((rho.value - pass.centre[nu]) * pass.sharpness[nu]));
    }
    nearest_of_all = fmin(nearest_of_all, nearest[quad]);
  }
  const T limit = nearest_of_all * nearest_of_all + kReach;
  unsigned active = 0;
#pragma unroll
  for (int quad = 0; quad < kQuadsInPass; ++quad) {
    if (quad >= pass.quads || nearest[quad] * nearest[quad] > limit) continue;
    active |= 1U << quad;
    Quad<T> value, slope;
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      const int nu = quad * kQuad + k;
      const ValueSlope<T> s =
          sensitivity(envelope, rho, pass.centre[nu], pass.sharpness[nu], Exponential{});
      value[k] = s.value;
      slope[k] = s.slope;
    }
    values[quad] = value;
    if constexpr (kSlopes) slopes[quad] = slope;
  }
  return active;
}

/// The edges around each of a chunk's atoms, be they centres or senders.
template <class T>
struct Fans {
  int atoms;
  const int* first;
  const int* count;
  const T* r;
  int r_stride;
  const int* partner;  ///< an edge's row of features is partner - first_partner
  int first_partner;
};

template <class T>
Fans<T> fans_of_senders(const ChunkEdges<T>& edges, bool partner_is_centre) {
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

template <class T, int kLanes>
__global__ void __launch_bounds__(kBlock)
    send(const __grid_constant__ Pass<T> pass, Fans<T> fans, const T* tables, Matrix<T> w) {
  __shared__ Quad<T> all_values[kWarpsPerBlock][kWarp][kQuadsInPass];
  __shared__ int2 all_heads[kWarpsPerBlock][kWarp];  // active quads, row of w
  auto& values = all_values[warp_in_block()];
  auto& heads = all_heads[warp_in_block()];
  const int atom = warp_in_grid();
  if (atom >= fans.atoms) return;
  const Team<T, kLanes> team;
  const int lane = lane_index();
  const int width = w.stride;
  const bool has_features = team.feature < width;
  const int first = fans.first[atom];
  const int end = first + fans.count[atom];
  Pack<T> q[kPass];
  load_table(pass, tables + (std::int64_t{atom} * pass.total + pass.first) * width + team.feature,
             width, has_features, q);

  int next = min(first + lane, end - 1);
  T r = first < end ? fans.r[next] : 0;
  int partner = first < end ? fans.partner[next] : 0;
  for (int batch = first; batch < end; batch += kWarp) {
    const unsigned active = evaluate<false, T>(pass, r, values[lane], nullptr);
    heads[lane] = {static_cast<int>(active), partner - fans.first_partner};
    next = min(batch + kWarp + lane, end - 1);
    r = fans.r[next];
    partner = fans.partner[next];
    __syncwarp();
    const int count = has_features ? min(kWarp, end - batch) : 0;
    for (int k = team.index; k < count; k += team.kTeams) {
      const int2 head = heads[k];
      T* const message = w.row(head.y) + team.feature;
      Pack<T> sum = pass.first > 0 ? load<Pack<T>>(message) : Pack<T>{};
#pragma unroll
      for (int quad = 0; quad < kQuadsInPass; ++quad) {
        if ((head.x >> quad & 1) == 0) continue;
        const Quad<T> s = values[k][quad];
#pragma unroll
        for (int c = 0; c < kQuad; ++c) add_scaled(sum, s[c], q[quad * kQuad + c]);
      }
      store(message, sum);
    }
    __syncwarp();
  }
}

/// table[nu] = sum over edges of s_nu x[partner]. With kBackward, the table holds Q at first, and
/// each edge also gets dE/dr = sum over nu of s'_nu Q[nu] . x. So few warps fit on a processor that
/// they cannot hide the wait for x; a whole batch of it is therefore fetched at once, while the
/// sensitivities are worked out. A block is one warp.
template <class T, int kLanes, bool kBackward>
__global__ void __launch_bounds__(kWarp)
    weigh(const __grid_constant__ Pass<T> pass, Fans<T> fans, Matrix<T> x, int width, T* tables,
          const int* edge_of, EdgeGradient<T>* gradient) {
  __shared__ Pack<T> fetched[kWarp][kLanes];
  __shared__ Quad<T> values[kWarp][kQuadsInPass];
  __shared__ Quad<T> slopes[kBackward ? kWarp : 1][kQuadsInPass];
  __shared__ T by_r[kBackward ? kWarp : 1][kLanes + 1];
  const int atom = static_cast<int>(blockIdx.x);
  const Team<T, kLanes> team;
  const int lane = lane_index();
  const bool has_features = team.feature < width;
  const int first = fans.first[atom];
  const int end = first + fans.count[atom];
  T* const table = tables + (std::int64_t{atom} * pass.total + pass.first) * width + team.feature;
  Pack<T> q[kPass];
  if constexpr (kBackward) load_table(pass, table, width, has_features, q);
  Pack<T> sum[kPass] = {};

  std::int64_t next = min(first + lane, end - 1);
  T r = first < end ? fans.r[next * fans.r_stride] : 0;
  int partner = first < end ? fans.partner[next] : 0;
  for (int batch = first; batch < end; batch += kWarp) {
    const int count = min(kWarp, end - batch);
#pragma unroll 4
    for (int round = 0; round < count; round += team.kTeams) {
      const int k = round + team.index;
      const int row = __shfl_sync(kAllLanes, partner, k) - fans.first_partner;
      start_copy(&fetched[k][team.member], has_features ? x.row(row) + team.feature : x.data,
                 has_features);
    }
    const int edge = kBackward ? edge_of[next] : 0;
    const T my_r = r;
    next = min(batch + kWarp + lane, end - 1);
    r = fans.r[next * fans.r_stride];
    partner = fans.partner[next];
    unsigned my_active =
        evaluate<kBackward>(pass, my_r, values[lane], slopes[kBackward ? lane : 0]);
    if (lane >= count) my_active = 0;
    finish_copies();
    __syncwarp();

    unsigned next_active = __shfl_sync(kAllLanes, my_active, team.index);
    Pack<T> next_features = fetched[team.index][team.member];
    for (int round = 0; round < count; round += team.kTeams) {
      const int k = round + team.index;
      const unsigned active = next_active;
      const Pack<T> features = next_features;
      const int after = (k + team.kTeams) % kWarp;
      next_active = __shfl_sync(kAllLanes, my_active, after);
      next_features = fetched[after][team.member];
      Pack<T> radial{};
#pragma unroll
      for (int quad = 0; quad < kQuadsInPass; ++quad) {
        if ((active >> quad & 1) == 0) continue;
        const Quad<T> s = values[k][quad];
#pragma unroll
        for (int c = 0; c < kQuad; ++c) add_scaled(sum[quad * kQuad + c], s[c], features);
        if constexpr (kBackward) {
          const Quad<T> slope = slopes[k][quad];
#pragma unroll
          for (int c = 0; c < kQuad; ++c) add_scaled(radial, slope[c], q[quad * kQuad + c]);
        }
      }
      if constexpr (kBackward) by_r[k][team.member] = inner(radial, features);
    }
    __syncwarp();
    if constexpr (kBackward) {
      if (lane < count) {
        T total = 0;
#pragma unroll
        for (int member = 0; member < kLanes; ++member) total += by_r[lane][member];
        atomicAdd(&gradient[edge].by_r, total);
      }
    }
  }

#pragma unroll
  for (int nu = 0; nu < kPass; ++nu) {
    if (nu / kQuad >= pass.quads) break;
    team.merge(sum[nu]);
    if (has_features && team.index == 0) store(table + nu * width, sum[nu]);
  }
}

template <bool kBackward, class T>
void launch_weigh(const ChunkEdges<T>& edges, const Sensitivities<T>& sensitivities,
                  const Fans<T>& fans, const Matrix<T>& x, int width, T* tables,
                  cudaStream_t stream) {
  if (fans.atoms == 0) return;
  for_each_pass(sensitivities, [&](const Pass<T>& pass) {
    with_team<T>(width, [&](auto lanes, int tiles) {
      weigh<T, decltype(lanes)::value, kBackward><<<dim3(fans.atoms, tiles), kWarp, 0, stream>>>(
          pass, fans, x, width, tables, edges.senders.edge, edges.graph.gradient);
      check_launch("launching a sum over sensitivities");
    });
  });
}

}  // namespace

template <class T>
void RadialKernels<T>::sum_environment(const ChunkEdges<T>& edges,
                                       const Sensitivities<T>& sensitivities, const Matrix<T>& z,
                                       int width, T* env, cudaStream_t stream) {
  const GraphView<T>& graph = edges.graph;
  const Fans<T> fans{edges.chunk.centres,
                     graph.first_slot + edges.chunk.first_centre,
                     graph.edge_count + edges.chunk.first_centre,
                     graph.edge == nullptr ? nullptr : &graph.edge->r,
                     sizeof(Edge<T>) / sizeof(T),
                     graph.edge_row,
                     0};
  launch_weigh<false>(edges, sensitivities, fans, z, width, env, stream);
}

template <class T>
void RadialKernels<T>::send_messages(const ChunkEdges<T>& edges,
                                     const Sensitivities<T>& sensitivities, const T* q,
                                     const Matrix<T>& w, cudaStream_t stream) {
  const Fans<T> fans = fans_of_senders(edges, false);
  for_each_pass(sensitivities, [&](const Pass<T>& pass) {
    with_team<T>(w.stride, [&](auto lanes, int tiles) {
      launch(send<T, decltype(lanes)::value>, warp_each(fans.atoms, tiles), stream, pass, fans, q,
             w);
    });
  });
}

template <class T>
void RadialKernels<T>::collect(const ChunkEdges<T>& edges, const Sensitivities<T>& sensitivities,
                               const Matrix<T>& u, bool u_is_by_centre, int width, T* q,
                               cudaStream_t stream) {
  launch_weigh<true>(edges, sensitivities, fans_of_senders(edges, u_is_by_centre), u, width, q,
                     stream);
}

template struct RadialKernels<float>;
template struct RadialKernels<double>;

}  // namespace halo::hipnn::gpu
