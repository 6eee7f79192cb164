// The way back over the edges for l_max 3, whose 16 components fill a product. The whole warp takes
// one centre after another, so a batch is 32 edges of one centre here. That costs less for each
// edge than `BackwardSums`, and more for each run and tile, so it serves narrow blocks with few
// elements.
#pragma once

#include "models/hipnn/cuda/fused/edges.cuh"

namespace halo::hipnn::gpu::fused {

/// For each run, dE/d env = G V (10). Its products with the bells' values and with s' give dE/dY
/// and dE/dr (11), for 8 edges at a time. The forces (16) then have a lane for each edge.
class CentreSums {
 public:
  __device__ __forceinline__ static void run(const Job& job, const Chip& chip,
                                             const Centre& centre) {
    EdgeTally<float> tally(job.terms.graph, job.target);
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < job.shape.octets; first += kOctetsInBand) {
      CentreSums(job, chip, first).add_all(centre, tally);
    }
    tally.end_warp();
  }

 private:
  static constexpr int kL = 3;
  static constexpr int kM = components(kL);

  struct Batch {
    int centre;  ///< in the warp
    int count;
    bool is_last;  ///< of the centre
    Edge<float> edge = no_edge<float>();
    int element = 0;
  };

  __device__ __forceinline__ CentreSums(const Job& job, const Chip& chip, int first_octet)
      : job_(job), chip_(chip), first_octet_(first_octet) {
    const int first = first_octet * kOctet + lane_in_centre();
#pragma unroll
    for (int n = 0; n < 2 * kOctetsInBand; ++n) {
      bells_[n] = load_constant<Bell<float>>(job.basis.bell + first + n * kLanes);
    }
    if (lane_index() < kOctetsInBand)
      horizon_ = __ldg(job.basis.horizon + 2 * (first_octet + lane_index()));
  }

  /// Reads each batch while the one before is worked on.
  __device__ __forceinline__ void add_all(const Centre& own, EdgeTally<float>& tally) {
    const GraphView<float>& graph = job_.terms.graph;
    int centre = 0;
    int first = 0;
    const auto read = [&] {
      const int left =
          centre < kCentres ? __shfl_sync(kAllLanes, own.edges, centre * kLanes) - first : 0;
      const std::int64_t slot =
          __shfl_sync(kAllLanes, own.first_slot, centre * kLanes) + first + lane_index();
      Batch batch{centre, min(left, kWarp), left <= kWarp};
      if (lane_index() < left) batch.edge = load_once<Edge<float>>(graph.edge + slot);
      if (lane_index() < left && graph.edge_element != nullptr)
        batch.element = graph.edge_element[slot];
      first = batch.is_last ? 0 : first + kWarp;
      centre += batch.is_last ? 1 : 0;
      return batch;
    };
#pragma unroll 1
    for (Batch ahead = read(); ahead.centre < kCentres;) {
      const Batch batch = ahead;
      ahead = read();
      const int row = __shfl_sync(kAllLanes, own.row, batch.centre * kLanes);
      add(batch, row, tally);
      if (!batch.is_last) continue;
      tally.end_atom(row);
      octets_ = 0;
    }
  }

  __device__ __forceinline__ void add(const Batch& batch, int row, EdgeTally<float>& tally) {
    const bool has_edge = lane_index() < batch.count;
    const int needed =
        count_within(horizon_, has_edge ? dot(batch.edge.d, batch.edge.d) : INFINITY);
    if (needed == 0) return;
    const Geometry<float> edge(job_.basis, job_.basis.window, batch.edge.d, has_edge);
    EdgeSums& mine = chip_.edge_sums[lane_index()];
    mine.radius = edge.radius;
    __syncwarp();
    with_constant<1, kOctetsInBand>(needed, [&](auto octets) {
#pragma unroll 1
      for (int first = 0; first < batch.count;) {
        const int element = __shfl_sync(kAllLanes, batch.element, first);
        const unsigned others = __ballot_sync(kAllLanes, batch.element != element) >> first;
        const int end = min(batch.count, first + __popc(~others & (others - 1)));
        if (element != element_ || octets > octets_) begin_run<octets>(batch.centre, element);
#pragma unroll 1
        for (; first < end; first += kOctet) add_octet<octets>(first, end);
        first = end;
      }
    });
    __syncwarp();
    tally.add(row, End::centre, has_edge, batch.edge, gradient_of(edge, mine));
  }

  /// The rows of this product are the components.
  template <int kOctets>
  __device__ __forceinline__ void begin_run(int centre, int element) {
    const Shape& shape = job_.shape;
    Squares<true> v(job_.weights.v, element * shape.tiles * shape.octets + first_octet_);
    Tiles g{chip_.tensors.from(lane_centre()).first + (centre - lane_centre()) * kLanes};
    Quad<float> sums[kOctets] = {};
#pragma unroll 2
    for (int tile = 0; tile < shape.tiles; ++tile, v.advance(shape.octets), g = g.from(kM)) {
      const Left<P> left = left_of<Split::cut>(g[0], g[kOctet]);
      Right<P> right[kOctets];
#pragma unroll
      for (int n = 0; n < kOctets; ++n) right[n] = right_of(v[n]);
#pragma unroll
      for (int k = 0; k < P::kTerms * kOctets; ++k)
        P::add_term(k / kOctets, sums[k % kOctets], left, right[k % kOctets]);
    }
#pragma unroll
    for (int n = 0; n < kOctets; ++n) {
      grad_env_[n][0] = as_right<P>(sums[n][0], sums[n][1]);
      grad_env_[n][1] = as_right<P>(sums[n][2], sums[n][3]);
    }
    element_ = element;
    octets_ = kOctets;
  }

  /// The rows of these products are the values for 8 edges, and then their s'.
  template <int kOctets>
  __device__ __forceinline__ void add_octet(int first, int end) {
    EdgeSums& entry = chip_.edge_sums[min(first + lane_centre(), end - 1)];
    const Radius<float> radius = entry.radius;
    Left<P> s[kOctets];
#pragma unroll
    for (int n = 0; n < kOctets; ++n) {
      Quad<float> both;
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const BellValue<float> bell(bells_[2 * n + c], radius.rho);
        both[c] = bell.value;
        both[2 + c] = (radius.envelope_slope + radius.tilt * bell.lean) * bell.value;
      }
      s[n] = as_left<P, Split::cut>(both);
    }
    Quad<float> sums[2] = {};
#pragma unroll
    for (int k = 0; k < P::kTerms * kOctets; ++k) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        P::add_term(k / kOctets, sums[half], s[k % kOctets], grad_env_[k % kOctets][half]);
      }
    }
    if (first + lane_centre() >= end) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) entry.sums[lane_in_centre()][half] = sums[half];
  }

  __device__ __forceinline__ static Vec3<float> gradient_of(const Geometry<float>& edge,
                                                            const EdgeSums& entry) {
    float y[kM];
    float by_value[kM];
    float grad_r = 0;
    harmonics<kL, float>(edge.u, y);
#pragma unroll
    for (int m = 0; m < kM; m += 2) {
      const Quad<float> sums = entry.sums[m % kOctet / 2][m / kOctet];
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        by_value[m + c] = sums[c];
        grad_r += y[m + c] * sums[2 + c];
      }
    }
    return gradient_from<kL>(edge, grad_r, by_value);
  }

  const Job& job_;
  const Chip& chip_;
  const int first_octet_;
  Bell<float> bells_[2 * kOctetsInBand];
  float horizon_ = 0;  ///< lane n has that of octet n
  Right<P> grad_env_[kOctetsInBand][2];
  int element_ = 0;  ///< of `grad_env_`
  int octets_ = 0;   ///< that it has
};

}  // namespace halo::hipnn::gpu::fused
