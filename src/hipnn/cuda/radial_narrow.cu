// `EnvsumJob` for narrow layers, whose features would not fill a warp. A warp takes one atom. A
// subwarp of ten lanes takes one edge, each lane with two sensitivities and all features.
#include "hipnn/cuda/radial.cuh"

namespace halo::hipnn::gpu {
namespace {

constexpr int kSensitivitiesPerLane = 2;
constexpr int kLanes = kPass / kSensitivitiesPerLane;
constexpr int kSubwarps = kWarp / kLanes;

/// table[nu] = sum over an atom's edges of s_nu x[partner], and going backward also dE/dr, for a
/// width of kQuads quads. A warp works on three edges at once, and its last two lanes sit that out.
template <int kQuads, bool kBackward>
__global__ void __launch_bounds__(kBlock)
    envsum(const __grid_constant__ Pass<float> pass, const __grid_constant__ EnvsumJob<float> job) {
  struct alignas(16) Staged {
    ValueSlope<float> envelope, rho;
    Quad<float> x[round_up(kQuads, 2)];  // an odd count of quads in all spreads over the banks
  };
  __shared__ Staged all_staged[kWarpsPerBlock][kWarp];
  __shared__ float all_grad_r[kBackward ? kWarpsPerBlock : 1][kWarp][kLanes + 1];
  auto& staged = all_staged[warp_in_block()];
  auto& grad_r = all_grad_r[kBackward ? warp_in_block() : 0];
  const int atom = warp_in_grid();
  if (atom >= job.lists.atoms) return;
  const int lane = lane_index();
  const int subwarp = lane / kLanes;
  const int sublane = lane % kLanes;
  const int nu = sublane * kSensitivitiesPerLane;
  const bool has_sensitivities = nu < pass.quads * kQuad;
  Quad<float>* const table =
      reinterpret_cast<Quad<float>*>(job.tables + pass.place(atom, job.width)) + nu * kQuads;

  EdgeReader<float> edges(job.lists, atom);
  float peak[kSensitivitiesPerLane], sharpness[kSensitivitiesPerLane];
  Quad<float> q[kSensitivitiesPerLane][kQuads] = {};
  Quad<float> sum[kSensitivitiesPerLane][kQuads] = {};
#pragma unroll
  for (int s = 0; s < kSensitivitiesPerLane; ++s) {
    peak[s] = pass.peak[nu + s];
    sharpness[s] = pass.sharpness[nu + s];
#pragma unroll
    for (int c = 0; c < kQuads; ++c) {
      if (kBackward && has_sensitivities) q[s][c] = table[s * kQuads + c];
    }
  }

  while (edges.advance()) {
#pragma unroll
    for (int c = 0; c < kQuads; ++c)
      staged[lane].x[c] = load<Quad<float>>(job.x[edges.row] + c * kQuad);
    const int edge = kBackward ? job.edge_of[edges.place] : 0;
    staged[lane].envelope = pass.envelope(edges.r);
    staged[lane].rho = radial_coordinate(pass.radial, edges.r);
    __syncwarp();
#pragma unroll 2
    for (int k = subwarp; k < (subwarp < kSubwarps ? edges.count : 0); k += kSubwarps) {
      const Staged neighbor = staged[k];
      float radial = 0;
#pragma unroll
      for (int s = 0; s < kSensitivitiesPerLane; ++s) {
        const ValueSlope<float> weight =
            sensitivity(neighbor.envelope, neighbor.rho, peak[s], sharpness[s], Exponential{});
        float overlap = 0;
#pragma unroll
        for (int c = 0; c < kQuads; ++c) {
          add_scaled(sum[s][c], weight.value, neighbor.x[c]);
#pragma unroll
          for (int a = 0; a < kQuad; ++a) overlap += q[s][c][a] * neighbor.x[c][a];
        }
        radial += weight.slope * overlap;
      }
      if constexpr (kBackward) grad_r[k][sublane] = radial;
    }
    __syncwarp();
    if (kBackward && lane < edges.count) {
      float total = 0;
#pragma unroll
      for (int k = 0; k < kLanes; ++k) total += grad_r[lane][k];
      atomicAdd(&job.gradient[edge].grad_r, total);
    }
  }

#pragma unroll
  for (int s = 0; s < kSensitivitiesPerLane; ++s) {
#pragma unroll
    for (int c = 0; c < kQuads; ++c) {
      Quad<float> total = sum[s][c];
#pragma unroll
      for (int other = 1; other < kSubwarps; ++other) {
#pragma unroll
        for (int a = 0; a < kQuad; ++a)
          total[a] += __shfl_down_sync(kAllLanes, sum[s][c][a], other * kLanes);
      }
      if (subwarp == 0 && has_sensitivities) table[s * kQuads + c] = total;
    }
  }
}

}  // namespace

void envsum_narrow(const Pass<float>& pass, const EnvsumJob<float>& job, cudaStream_t stream) {
  with_constant<1, kNarrowWidth / kQuad>(job.width / kQuad, [&](auto quads) {
    constexpr int kQuads = decltype(quads)::value;
    launch(job.edge_of != nullptr ? envsum<kQuads, true> : envsum<kQuads, false>,
           warp_each(job.lists.atoms), stream, pass, job);
  });
}

}  // namespace halo::hipnn::gpu
