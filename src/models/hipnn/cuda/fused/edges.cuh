// The sums over edges. A *batch* has an edge for each lane, and a *run* is the batches of one
// element. Any order of the edges gives the right sums. Sorted by element they make the fewest
// runs, and sorted by distance most batches reach only the first sensitivities.
//
// A lane works out the geometry of its own edge. In the sums it takes every fourth sensitivity, for
// the four edges of its centre in turn.
#pragma once

#include <climits>

#include "core/cuda/edge_tally.cuh"
#include "models/hipnn/cuda/fused/chip.cuh"
#include "models/hipnn/cuda/geometry.cuh"

namespace halo::hipnn::gpu::fused {

/// The warp's way through its centres' edges. It reads each batch while the one before is worked
/// on.
class Runs {
 public:
  int element = 0;
  Edge<float> edge;
  bool has_edge = false;
  float squared = 0;  ///< its length, or infinity without one

  __device__ __forceinline__ Runs(const GraphView<float>& graph, const Centre& centre)
      : edges_(graph.edge + centre.first_slot),
        elements_(graph.edge_element + centre.first_slot),
        has_elements_(graph.edge_element != nullptr),
        count_(centre.edges) {
    keep_address(edges_);
    keep_address(elements_);
    read_ahead();
  }

  __device__ __forceinline__ bool next_run() {
    element = __reduce_min_sync(kAllLanes, lane_in_centre() == 0 ? element_ahead_ : kNone);
    return element != kNone;
  }

  __device__ __forceinline__ bool next_batch() {
    constexpr unsigned kFirstLanes = 0x11111111;
    const unsigned others = __ballot_sync(kAllLanes, element_ahead_ != element);
    if ((others & kFirstLanes) == kFirstLanes) return false;
    // The centre's lanes up to the first with another element.
    const unsigned ours = others >> (lane_index() & -kLanes) | 1U << kLanes;
    const int taken = __popc(~ours & (ours - 1));
    edge = ahead_;
    has_edge = lane_in_centre() < taken && has_row(edge);
    squared = has_edge ? dot(edge.d, edge.d) : INFINITY;
    place_ += taken;
    return true;
  }

  /// Call once for each batch. After its last use, the next one can take its registers.
  __device__ __forceinline__ void read_ahead() {
    const bool exists = place_ < count_;
    element_ahead_ = exists ? 0 : kNone;
    if (exists) ahead_ = load_once<Edge<float>>(edges_ + place_);
    if (exists && has_elements_) element_ahead_ = elements_[place_];
  }

 private:
  static constexpr int kNone = INT_MAX;

  const Edge<float>* edges_;
  const std::uint8_t* elements_;
  bool has_elements_;
  int count_;
  int place_ = lane_in_centre();
  Edge<float> ahead_ = no_edge<float>();
  int element_ahead_;
};

/// How many lanes have a horizon that the shortest of the warp's edges is within.
__device__ __forceinline__ int count_within(float horizon, float squared) {
  const unsigned least = __reduce_min_sync(kAllLanes, __float_as_uint(squared));
  return __popc(__ballot_sync(kAllLanes, __uint_as_float(least) < horizon));
}

/// (16). dE/dY is the envelope times `by_value`, and is needed only over r.
template <int L>
__device__ __forceinline__ Vec3<float> gradient_from(const Geometry<float>& edge, float grad_r,
                                                     const float* by_value) {
  const Vec3<float>& u = edge.u;
  if constexpr (L == 0) return {grad_r * u.x, grad_r * u.y, grad_r * u.z};
  return edge_gradient(u, edge.inverse_r * edge.radius.envelope, grad_r,
                       harmonics_gradient<L, float>(u, by_value));
}

/// The sensitivities whose env fits in registers, and a lane's bells among them.
template <int L, int kOctets>
struct Band {
  static constexpr int kM = components(L);
  static constexpr int kBells = 2 * kOctets;

  /// env or its gradient, for the lane's bells. The rows of a product are two m of each centre.
  using Table = Twin[(kM + 1) / 2 * 2][kOctets];

  int first_octet;
  Bell<float> bells[kBells];

  float horizon = 0;  ///< lane n has that of all lanes' bell n

  __device__ __forceinline__ Band(const Basis<float>& basis, int first) : first_octet(first) {
#pragma unroll
    for (int n = 0; n < kBells; ++n) {
      const int nu = first * kOctet + n * kLanes + lane_in_centre();
      bells[n] = load_constant<Bell<float>>(basis.bell + min(nu, (basis.count - 1) | (kOctet - 1)));
    }
    const int n = 2 * first + lane_index();
    if (lane_index() < kBells && n * kLanes < basis.count) horizon = __ldg(basis.horizon + n);
  }

  /// How many bells of each lane reach any of the lanes' edges.
  __device__ __forceinline__ int reach(float squared) const {
    return count_within(horizon, squared);
  }

  /// V of one element, from the first tile on.
  template <bool kBackward>
  __device__ __forceinline__ Squares<kBackward> v(const Job& job, int element) const {
    return {job.weights.v, element * job.shape.tiles * job.shape.octets + first_octet};
  }
};

/// The components m and m + 1 as a left operand.
template <Split kSplit>
__device__ __forceinline__ Left<P> left_of(const Twin& lower, const Twin& upper) {
  return as_left<P, kSplit>({{lower[0], lower[1], upper[0], upper[1]}});
}

/// For each run, env[m][nu] = sum over its edges of Y_m s_nu (1), and out[m][a] += env V (2).
template <int L, int kOctets>
class ForwardSums {
 public:
  /// Returns whether one of the lane's edges is within the walls.
  __device__ __forceinline__ static bool run(const Job& job, const Chip& chip,
                                             const Centre& centre) {
    chip.tensors.clear(job.shape.tiles * kM);
    bool touches = false;
    float shortest = INFINITY;  // squared
#pragma unroll 1
    for (int first = 0; first < job.shape.octets; first += kOctets) {
      const Band<L, kOctets> band(job.basis, first);
      if (first > 0 && band.reach(shortest) == 0) break;
      for (Runs runs(job.terms.graph, centre); runs.next_run();) {
        Table env = {};
        int most = 0;
        const float* const reach = job.walls.reach_squared;
        const float wall = reach == nullptr
                               ? 0
                               : __ldg(reach + centre.element * job.shape.elements + runs.element);
        while (runs.next_batch()) {
          touches |= runs.squared < wall;
          shortest = fminf(shortest, runs.squared);
          const int bells = band.reach(runs.squared);
          if (bells == 0) {
            runs.read_ahead();
            continue;
          }
          const Geometry<float> edge(job.basis, job.basis.window, runs.edge.d, runs.has_edge);
          runs.read_ahead();
          add_batch(env, band, bells, edge, chip.planes);
          most = max(most, bells);
        }
        if (most == 0) continue;
        with_constant<kOctets - 1, kOctets>((most + 1) / 2, [&](auto octets) {
          add_run<octets>(env, band.template v<false>(job, runs.element), job.shape, chip.tensors);
        });
      }
    }
    return touches;
  }

 private:
  static constexpr int kM = Band<L, kOctets>::kM;
  using Table = typename Band<L, kOctets>::Table;

  /// The envelope times Y goes round in whole planes, and what is left over by a shuffle.
  __device__ __forceinline__ static void add_batch(Table& env, const Band<L, kOctets>& band,
                                                   int bells, const Geometry<float>& edge,
                                                   Plane* planes) {
    constexpr int kFirst = kM % kQuad;
    float y[kM];
    harmonics<L, float>(edge.u, y);
#pragma unroll
    for (int m = kFirst; m < kM; m += kQuad) {
      Quad<float> four;
#pragma unroll
      for (int c = 0; c < kQuad; ++c) four[c] = edge.radius.envelope * y[m + c];
      planes[m / kQuad][lane_in_centre()][lane_centre()] = four;
    }
    __syncwarp();
    with_constant<2, 2 * kOctets>(bells, [&](auto count) {
#pragma unroll(L < 2 ? 4 : L == 2 ? 2 : 1)
      for (int turn = 0; turn < kLanes; ++turn) {
        const float rho = __shfl_sync(kAllLanes, edge.radius.rho, turn, kLanes);
        if (kFirst > 0) y[0] = __shfl_sync(kAllLanes, edge.radius.envelope, turn, kLanes);
#pragma unroll
        for (int m = kFirst; m < kM; m += kQuad) {
          const Quad<float> four = planes[m / kQuad][turn][lane_centre()];
#pragma unroll
          for (int c = 0; c < kQuad; ++c) y[m + c] = four[c];
        }
#pragma unroll
        for (int n = 0; n < count; ++n) {
          const float bell = BellValue<float>(band.bells[n], rho).value;
#pragma unroll
          for (int m = 0; m < kM; ++m) env[m][n / 2][n % 2] += bell * y[m];
        }
      }
    });
    __syncwarp();
  }

  /// Split operands take twice the registers, so the components go in groups. Tensor cores truncate
  /// as they add, so the small terms come first, and the last addition is a plain one.
  template <int kCount>
  __device__ __forceinline__ static void add_run(const Table& env, const Squares<false>& first_v,
                                                 const Shape& shape, Tiles tensors) {
    constexpr int kGroup = L == 3 ? 4 : 6;
#pragma unroll
    for (int first = 0; first < kM; first += kGroup) {
      const int count = min(kGroup, kM - first);
      Left<P> left[kGroup / 2][kCount];
#pragma unroll
      for (int n = 0; n < kCount; ++n) {
#pragma unroll
        for (int m = 0; m < count; m += 2)
          left[m / 2][n] = left_of<Split::rounded>(env[first + m][n], env[first + m + 1][n]);
      }
      SquaresAhead<false, kCount> v(first_v);
      Tiles out = tensors.from(first);
#pragma unroll 1
      for (int tile = 0; tile < shape.tiles; ++tile, out = out.from(kM)) {
        const auto squares = v.take(shape.octets);
        Right<P> right[kCount];
#pragma unroll
        for (int n = 0; n < kCount; ++n) right[n] = right_of(squares[n]);
        Quad<float> products[kGroup / 2] = {};
#pragma unroll
        for (int k = 0; k < P::kTerms * kCount; ++k) {
#pragma unroll
          for (int m = 0; m < count; m += 2)
            P::add_term(k / kCount, products[m / 2], left[m / 2][k % kCount], right[k % kCount]);
        }
#pragma unroll
        for (int m = 0; m < count; ++m)
          add_scaled(out[m], 1.0F, {{products[m / 2][m % 2 * 2], products[m / 2][m % 2 * 2 + 1]}});
      }
    }
  }
};

/// For each run, dE/d env = G V (10), and for each of its edges (11) and the forces (16).
template <int L, int kOctets>
class BackwardSums {
 public:
  __device__ __forceinline__ static void run(const Job& job, const Chip& chip,
                                             const Centre& centre) {
    EdgeTally<float, kLanes> tally(job.terms.graph, job.target);
    float shortest = INFINITY;  // squared
#pragma unroll 1
    for (int first = 0; first < job.shape.octets; first += kOctets) {
      const Band<L, kOctets> band(job.basis, first);
      if (first > 0 && band.reach(shortest) == 0) break;
      for (Runs runs(job.terms.graph, centre); runs.next_run();) {
        Table grad_env = {};
        int known = 0;  // octets of it
        while (runs.next_batch()) {
          runs.read_ahead();
          shortest = fminf(shortest, runs.squared);
          const int bells = band.reach(runs.squared);
          if (bells == 0) continue;
          if (bells > 2 * known) {
            known = (bells + 1) / 2;
            find_grad_env(grad_env, known, band.template v<true>(job, runs.element), job.shape,
                          chip.tensors);
          }
          const Geometry<float> edge(job.basis, job.basis.window, runs.edge.d, runs.has_edge);
          tally.add(centre.row, End::centre, runs.has_edge, runs.edge,
                    gradient_of(edge, grad_env, band, bells));
        }
      }
    }
    tally.end_atom(centre.row);
    tally.end_warp();
  }

 private:
  static constexpr int kM = Band<L, kOctets>::kM;
  using Table = typename Band<L, kOctets>::Table;

  __device__ __forceinline__ static void find_grad_env(Table& grad_env, int octets,
                                                       const Squares<true>& first_v,
                                                       const Shape& shape, Tiles g) {
    constexpr int kPairs = (kM + 1) / 2;
    Quad<float> sums[kPairs][kOctets] = {};
    with_constant<kOctets - 1, kOctets>(octets, [&](auto count) {
      SquaresAhead<true, count> v(first_v);
#pragma unroll 1
      for (int tile = 0; tile < shape.tiles; ++tile, g = g.from(kM)) {
        const auto squares = v.take(shape.octets);
        Right<P> right[count];
#pragma unroll
        for (int n = 0; n < count; ++n) right[n] = right_of(squares[n]);
#pragma unroll
        for (int m = 0; m < kM; m += 2) {
          const Left<P> left = left_of<Split::cut>(g[m], m + 1 < kM ? g[m + 1] : Twin{});
#pragma unroll
          for (int k = 0; k < P::kTerms * count; ++k)
            P::add_term(k / count, sums[m / 2][k % count], left, right[k % count]);
        }
      }
    });
#pragma unroll
    for (int m = 0; m < kM; ++m) {
#pragma unroll
      for (int n = 0; n < kOctets; ++n)
        grad_env[m][n] = {{sums[m / 2][n][m % 2 * 2], sums[m / 2][n][m % 2 * 2 + 1]}};
    }
  }

  /// Each edge and its sums pass through the centre's four lanes, and end where the edge started.
  __device__ __forceinline__ static Vec3<float> gradient_of(Geometry<float> edge,
                                                            const Table& grad_env,
                                                            const Band<L, kOctets>& band,
                                                            int bells) {
    const auto pass_on = [](float& x) { x = __shfl_sync(kAllLanes, x, lane_index() + 1, kLanes); };
    Vec3<float>& u = edge.u;
    float rho = edge.radius.rho;
    float y[kM];
    float by_value[kM] = {};  // the sums of dE/d env with the bells' values
    float by_lean = 0;        // and with those times their leans and Y
    with_constant<2, 2 * kOctets>(bells, [&](auto count) {
#pragma unroll(L < 2 ? 4 : 1)
      for (int turn = 1; turn <= kLanes; ++turn) {
        pass_on(rho);
        if constexpr (L > 0) pass_on(u.x), pass_on(u.y), pass_on(u.z);
        harmonics<L, float>(u, y);
#pragma unroll
        for (int n = 0; n < count; ++n) {
          const BellValue<float> bell(band.bells[n], rho);
          float along_y = grad_env[0][n / 2][n % 2];
#pragma unroll
          for (int m = 1; m < kM; ++m) along_y += y[m] * grad_env[m][n / 2][n % 2];
          by_lean += bell.value * bell.lean * along_y;
#pragma unroll
          for (int m = 0; m < kM; ++m) by_value[m] += bell.value * grad_env[m][n / 2][n % 2];
        }
        if (turn == kLanes) break;
        pass_on(by_lean);
#pragma unroll
        for (int m = 0; m < kM; ++m) pass_on(by_value[m]);
      }
    });
    float along_y = by_value[0];
#pragma unroll
    for (int m = 1; m < kM; ++m) along_y += y[m] * by_value[m];
    const float grad_r = edge.radius.envelope_slope * along_y + edge.radius.tilt * by_lean;
    return gradient_from<L>(edge, grad_r, by_value);
  }
};

}  // namespace halo::hipnn::gpu::fused
