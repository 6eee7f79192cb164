// The first layer's sums. Its input only says which element a neighbour is, so no features move
// along edges. A *subwarp* of kLanes lanes takes one centre, and goes through its edges in *runs*
// that have one element. Any order of the edges gives the right sums; sorted by element, they make
// the fewest runs.
#include "core/cuda/edge_tally.cuh"
#include "models/hipnn/cuda/geometry.cuh"
#include "models/hipnn/cuda/invariants.cuh"
#include "models/hipnn/cuda/tensors.cuh"

namespace halo::hipnn::gpu {
namespace {

/// The most features for which centres share a warp going backward.
constexpr int kMostNarrow = 48;

template <class T>
struct Job {
  GraphView<T> graph;
  RowList centres;
  int first_centre;
  Basis<T> basis;
  ElementWeights<T> weights;
  Tensors<T> tensors;
  Invariants<T> invariants;
  MatrixView<T> one_hot;
  ForceTarget target;
  bool is_beside;  ///< the kernel before it

  /// Where an element's weights start.
  __device__ __forceinline__ int weights_of(int element) const {
    return element * round_up(basis.count, kOctet) * tensors.width;
  }
};

/// A subwarp's place among its centre's edges. All lanes of the warp make every call.
template <class T, int kLanes>
class Runs {
 public:
  const int lane = lane_index() % kLanes;
  int row = -1;  ///< of the centre, if the subwarp has one
  int element = 0;
  Edge<T> edge;
  bool has_edge;

  __device__ __forceinline__ explicit Runs(const Job<T>& job) : job_(job) {
    const std::int64_t k = thread_in_grid() / kLanes;
    if (k >= job.centres.count) return;
    row = job.centres[static_cast<int>(k)];
    first_ = job.graph.first_slot[row] + lane;
    count_ = job.graph.edge_count[row];
  }

  __device__ __forceinline__ void rewind() {
    done_ = 0;
    read_ahead();
  }

  /// Whether any subwarp has a run left.
  __device__ __forceinline__ bool next_run() {
    is_open_ = done_ < count_;
    if (job_.weights.elements > 1) {
      element = __shfl_sync(kAllLanes, element_ahead_, 0, kLanes);
    }
    return __any_sync(kAllLanes, is_open_);
  }

  /// Gives each lane an edge of the run, as long as any subwarp's run goes on. Call `read_ahead`
  /// once for each batch, behind other reads: those return in order.
  __device__ __forceinline__ bool next_batch() {
    if (!__any_sync(kAllLanes, is_open_)) return false;
    int taken = is_open_ ? min(kLanes, count_ - done_) : 0;
    if (job_.weights.elements > 1) {
      const unsigned others = __ballot_sync(kAllLanes, element_ahead_ != element);
      const unsigned mine = others >> (lane_index() - lane);
      if (mine != 0) taken = min(taken, __ffs(mine) - 1);
    }
    edge = ahead_;
    has_edge = lane < taken && has_row(edge);
    done_ += taken;
    is_open_ = taken == kLanes && done_ < count_;
    return true;
  }

  __device__ __forceinline__ void read_ahead() {
    const bool exists = done_ + lane < count_;
    if (exists) ahead_ = load_once<Edge<T>>(job_.graph.edge + first_ + done_);
    if (exists && job_.weights.elements > 1)
      element_ahead_ = job_.graph.edge_element[first_ + done_];
  }

 private:
  const Job<T>& job_;
  std::int64_t first_ = 0;  ///< this lane's slot
  int count_ = 0;
  int done_ = 0;
  bool is_open_ = false;
  // Beyond the last edge these stay as they are.
  Edge<T> ahead_ = no_edge<T>();
  int element_ahead_ = 0;
};

/// For each run: env[m][nu] = sum over its edges of Y_m s_nu, and out[m][a] += env V[nu][a].
/// In the first sum, eight lanes share eight edges and take a sensitivity of each octet. In the
/// second, a lane takes a quad of features; blocks along y take 4 kLanes features each.
template <class T, int L, int kLanes, bool kInvariants>
__global__ void __launch_bounds__(kBlock) first_forward(const __grid_constant__ Job<T> job) {
  constexpr int kM = components(L);
  using Entry = Values<T, L == 0 ? 2 : padded(kM + 1)>;  // envelope times Y, and rho
  using Row = Values<T, L == 0 ? 2 : padded(kM)>;
  // The spare entries stagger the subwarps over the banks.
  union Sums {
    Entry entries[kWarp / kOctet][kOctet + 1];
    Row env[kWarp / kLanes][kBand + 1];
  };
  __shared__ Sums all_shared[kWarpsPerBlock];
  auto& entries = all_shared[warp_in_block()].entries[lane_index() / kOctet];
  auto& shared_env = all_shared[warp_in_block()].env[lane_index() / kLanes];
  const Tensors<T>& tensors = job.tensors;
  job.is_beside ? run_beside() : await_turn();
  Runs<T, kLanes> runs(job);
  const int feature = (static_cast<int>(blockIdx.y) * kLanes + runs.lane) * kQuad;
  const bool has_features = feature < tensors.width;

  Quad<T> out[kM] = {};
#pragma unroll 1
  for (int first_nu = 0; first_nu < job.basis.count; first_nu += kBand) {
    Bell<T> bells[kOctetsInBand];
#pragma unroll
    for (int n = 0; n < kOctetsInBand; ++n) {
      bells[n] = job.basis.bell[first_nu + n * kOctet + lane_index() % kOctet];
    }
    for (runs.rewind(); runs.next_run();) {
      T env[kOctetsInBand][kM] = {};
      int used = 0;  // sensitivities of the band
      while (runs.next_batch()) {
        const Geometry<T> edge(job.basis, job.basis.window, runs.edge.d, runs.has_edge);
        Entry mine{};
        harmonics<L, T>(edge.u, mine.value);
#pragma unroll
        for (int m = 0; m < kM; ++m) mine[m] *= edge.radius.envelope;
        mine[kM] = edge.radius.rho;
        entries[lane_index() % kOctet] = mine;
        const int needed = __reduce_max_sync(kAllLanes, edge.end) - first_nu;
        runs.read_ahead();
        used = max(used, needed);
        __syncwarp();
        with_constant<1, kOctetsInBand>((needed + kOctet - 1) / kOctet, [&](auto octets) {
#pragma unroll(L == 0 ? 8 : 2)
          for (int k = 0; k < kOctet; ++k) {
            const Entry entry = entries[k];
#pragma unroll
            for (int n = 0; n < octets; ++n) {
              const T bell = BellValue<T>(bells[n], entry[kM]).value;
#pragma unroll
              for (int m = 0; m < kM; ++m) env[n][m] += bell * entry[m];
            }
          }
        });
        __syncwarp();
      }

#pragma unroll
      for (int n = 0; n < kOctetsInBand; ++n) {
        if (n * kOctet >= used) break;
        Row row{};
#pragma unroll
        for (int m = 0; m < kM; ++m) row[m] = lane_sum<kOctet, kLanes>(env[n][m]);
        if (runs.lane < kOctet) shared_env[n * kOctet + runs.lane] = row;
      }
      __syncwarp();
      const T* v = job.weights.forward + job.weights_of(runs.element) + first_nu * tensors.width +
                   (has_features ? feature : 0);
#pragma unroll 4
      for (int nu = 0; nu < min(used, kBand); ++nu, v += tensors.width) {
        const Row row = shared_env[nu];
        const auto weight = load<Quad<T>>(v);
#pragma unroll
        for (int m = 0; m < kM; ++m) add_scaled(out[m], row[m], weight);
      }
      __syncwarp();
    }
  }

  const int centre = runs.row - job.first_centre;
  if constexpr (kInvariants) {
    const PackOfInvariants<L, T, kQuad> pack(feature, [&](int m, int c) { return out[m][c]; });
    write_invariants<L, kLanes, kQuad>(job.invariants, centre, tensors.width,
                                       [&](auto visit) { visit(pack); });
  }
  if (runs.row < 0) return;
  const int own_element = job.graph.element_of_row[runs.row];
#pragma unroll 1
  for (int k = runs.lane; k < job.one_hot.stride && blockIdx.y == 0; k += kLanes) {
    job.one_hot[centre][k] = k == own_element ? 1 : 0;
  }
  if (!has_features) return;
#pragma unroll
  for (int c = 0; c < kQuad; ++c) {
    T one[kM];
#pragma unroll
    for (int m = 0; m < kM; ++m) one[m] = out[m][c];
    apply_norms<L>(tensors, feature + c, one);
#pragma unroll
    for (int m = 0; m < kM; ++m) out[m][c] = one[m];
  }
  store(tensors.scalars[centre] + feature, out[0]);
  T* const higher = tensors.higher[centre] + tensors.layout.place(0, feature);
#pragma unroll
  for (int m = 1; m < kM; ++m) store(higher + (m - 1) * tensors.layout.slice, out[m]);
}

/// A subwarp's shared memory going backward. The spare quads stagger the subwarps over the banks.
/// dE/d env takes the place of G, unless that is kept for all runs.
template <class T, int L, int kLanes, bool kKeepsG>
struct Shared {
  static constexpr int kFeatures = std::min<int>(kLanes * kQuad, 512 / sizeof(T));
  static constexpr int kOfG = components(L) * kFeatures / kQuad;
  Quad<T> g[kOfG + (kKeepsG ? components(L) * kBand / kQuad : 0) + 1];  ///< [M][kFeatures]

  __device__ __forceinline__ T* grad_env(int m) {
    return reinterpret_cast<T*>(g + (kKeepsG ? kOfG : 0)) + m * kBand;
  }

  /// Takes the features from `first` on, with a lane for each quad.
  __device__ __forceinline__ void read(const Tensors<T>& tensors, int centre, int first) {
    constexpr int kM = components(L);
    const int lane = lane_index() % kLanes;
    const int a = first + lane * kQuad;
    if (lane * kQuad >= kFeatures || a >= tensors.width) return;
    const int slice = tensors.layout.slice;
    const auto scalar = load_constant<Quad<T>>(tensors.scalars[centre] + a);
    const T* const higher = tensors.higher[centre] + (a & -slice) * (kM - 1) + (a & (slice - 1));
    g[lane] = scalar;
#pragma unroll
    for (int m = 1; m < kM; ++m) {
      auto row = load_constant<Quad<T>>(higher + (m - 1) * slice);
      if (L < 3 && tensors.norm_scales != nullptr) multiply_by(row, scalar);
      g[m * kFeatures / kQuad + lane] = row;
    }
  }

  /// The components of one feature.
  struct Column {
    T* first;
    __device__ __forceinline__ T& operator[](int m) const { return first[m * kFeatures]; }
  };
  __device__ __forceinline__ Column column(int feature) {
    return {reinterpret_cast<T*>(g) + feature};
  }
};

/// dE/d env[m][nu] = sum over a of G[m][a] V[nu][a], for the octets from `first_nu` on. A lane
/// takes a sensitivity of each octet, and each eight lanes take their share of the features.
template <int kOctets, class T, int L, int kLanes, bool kKeepsG>
__device__ __forceinline__ void differentiate_weights(const Job<T>& job, int centre, int element,
                                                      int first_nu,
                                                      Shared<T, L, kLanes, kKeepsG>& shared) {
  constexpr int kM = components(L);
  constexpr int kQuads = Shared<T, L, kLanes, kKeepsG>::kFeatures / kQuad;
  const Tensors<T>& tensors = job.tensors;
  const int lane = lane_index() % kLanes;
  const int count = round_up(job.basis.count, kOctet);
  const T* const v =
      job.weights.backward + job.weights_of(element) + (first_nu + lane % kOctet) * kQuad;
  T sum[kOctets][kM] = {};
#pragma unroll 1
  for (int first = 0; first < tensors.width; first += kQuads * kQuad) {
    if constexpr (!kKeepsG) shared.read(tensors, centre, first);
    __syncwarp();
    const int quads = min(kQuads, (tensors.width - first) / kQuad);
#pragma unroll 1
    for (int quad = lane / kOctet; quad < quads; quad += kLanes / kOctet) {
      Quad<T> weight[kOctets];
#pragma unroll
      for (int n = 0; n < kOctets; ++n) {
        weight[n] = load_constant<Quad<T>>(v + (first + quad * kQuad) * count + n * kOctet * kQuad);
      }
#pragma unroll
      for (int m = 0; m < kM; ++m) {
        const Quad<T> g = shared.g[m * kQuads + quad];
#pragma unroll
        for (int k = 0; k < kOctets * kQuad; ++k)
          sum[k % kOctets][m] += g[k / kOctets] * weight[k % kOctets][k / kOctets];
      }
    }
    __syncwarp();
  }
#pragma unroll
  for (int k = 0; k < kOctets * kM; ++k) {
    const T total = lane_sum<kOctet, kLanes>(sum[k / kM][k % kM]);
    if (lane < kOctet) shared.grad_env(k % kM)[k / kM * kOctet + lane] = total;
  }
}

/// On a processor: as many as fit without spilling registers.
template <class T>
constexpr int backward_blocks(int l_max, int lanes, bool has_invariants) {
  if (sizeof(T) == 8) return 2;
  if (l_max == 3 || has_invariants) return 4;
  return lanes == kOctet ? 6 : 5;
}

/// For each run, dE/d env; then, with a lane for each edge, dE/dY_m = sum over nu of s_nu dE/d env,
/// dE/dr likewise with Y_m s'_nu, and the forces. Blocks along y take a band each.
/// With `kInvariants`, the tensors are still `out`, and it works out G itself.
template <class T, int L, int kLanes, bool kInvariants>
__global__ void __launch_bounds__(kBlock, backward_blocks<T>(L, kLanes, kInvariants))
    first_backward(const __grid_constant__ Job<T> job) {
  constexpr int kM = components(L);
  __shared__ Shared<T, L, kLanes, kInvariants> all_shared[kBlock / kLanes];
  __shared__ SharedBasis<T> basis;
  const int first_nu = static_cast<int>(blockIdx.y) * kBand;
  const int count = min(kBand, job.basis.count - first_nu);
  Runs<T, kLanes> runs(job);
  const int centre = (runs.row < 0 ? job.centres[0] : runs.row) - job.first_centre;
  runs.rewind();
  basis.fill(job.basis, first_nu);
  auto& shared = all_shared[threadIdx.x / kLanes];
  job.is_beside ? run_beside() : await_turn();  // for the dense layers, which come after the edges
  if constexpr (kInvariants) {
    prefetch(job.invariants.value[centre], job.invariants.value.stride);
    shared.read(job.tensors, centre, 0);
    __syncwarp();
    differentiate_tensors<L, kLanes>(job.invariants, centre, job.tensors.width,
                                     [&](int feature) { return shared.column(feature); });
  }
  EdgeTally<T, kLanes> tally(job.graph, job.target);

  while (runs.next_run()) {
    with_constant<1, kOctetsInBand>((count + kOctet - 1) / kOctet, [&](auto octets) {
      differentiate_weights<octets>(job, centre, runs.element, first_nu, shared);
    });
    __syncwarp();
    while (runs.next_batch()) {
      runs.read_ahead();
      const Geometry<T> edge(job.basis, basis.window, runs.edge.d, runs.has_edge);
      const int first = __reduce_min_sync(kAllLanes, edge.end > 0 ? edge.first : job.basis.count);
      const int end = min(count, __reduce_max_sync(kAllLanes, edge.end) - first_nu);
      // The sums of dE/d env with the bells' values, and with those times their leans.
      T by_value[kM] = {};
      T by_lean[kM] = {};
#pragma unroll 1
      for (int quad = max(0, first - first_nu) / kQuad; quad * kQuad < end; ++quad) {
        const auto these = load<Values<Bell<T>, kQuad>>(basis.bell + quad * kQuad);
        Quad<T> value;
        Quad<T> lean;
#pragma unroll
        for (int c = 0; c < kQuad; ++c) {
          const BellValue<T> at(these[c], edge.radius.rho);
          value[c] = at.value;
          lean[c] = at.value * at.lean;
        }
#pragma unroll
        for (int m = 0; m < kM; ++m) {
          const auto weight = load<Quad<T>>(shared.grad_env(m) + quad * kQuad);
#pragma unroll
          for (int c = 0; c < kQuad; ++c) {
            by_value[m] += value[c] * weight[c];
            by_lean[m] += lean[c] * weight[c];
          }
        }
      }
      T y[kM];
      T grad_y[kM];
      T grad_r = 0;
      harmonics<L, T>(edge.u, y);
#pragma unroll
      for (int m = 0; m < kM; ++m) {
        grad_y[m] = edge.radius.envelope * by_value[m];
        grad_r += y[m] * (edge.radius.envelope_slope * by_value[m] + edge.radius.tilt * by_lean[m]);
      }
      tally.add(
          runs.row, End::centre, runs.has_edge, runs.edge,
          edge_gradient(edge.u, edge.inverse_r, grad_r, harmonics_gradient<L, T>(edge.u, grad_y)));
    }
    __syncwarp();
  }
  tally.end_atom(runs.row);
  tally.end_warp();
}

/// Calls run(l_max, lanes, blocks), with those `lanes` if they are at most kMost. Otherwise a
/// centre has a warp, as it has in float64, and in a small system to fill the GPU.
template <int kMost, class T, class Run>
void with_shape(const Job<T>& job, int lanes, const Run& run) {
  constexpr int kFewestCentres = 4096;
  with_constant<0, 3>(job.tensors.l_max, [&](auto l) {
    const auto run_with = [&](auto chosen) {
      run(l, chosen,
          with_spare_block(thread_each(std::int64_t{job.centres.count} * chosen), job.is_beside));
    };
    if constexpr (sizeof(T) == 4) {
      if (job.centres.count >= kFewestCentres && lanes <= kMost) {
        return lanes == kOctet ? run_with(Constant<kOctet>{}) : run_with(Constant<kMost>{});
      }
    }
    run_with(Constant<kWarp>{});
  });
}

}  // namespace

template <class T>
bool FirstLayerKernels<T>::forward(const Piece<T>& piece, const Basis<T>& basis,
                                   const ElementWeights<T>& weights, const Tensors<T>& tensors,
                                   const Invariants<T>& invariants, const MatrixView<T>& one_hot,
                                   cudaStream_t stream) {
  const Job<T> job{piece.graph, piece.centres, piece.chunk.begin, basis, weights,
                   tensors,     invariants,    one_hot,           {},    piece.follows_boundary};
  bool has_invariants = false;
  // If a subwarp's lanes hold all features, each edge is worked out only once.
  const int octets = ceil_div(tensors.width, kOctet * kQuad);
  with_shape<2 * kOctet>(job, octets * kOctet, [&](auto l, auto lanes, dim3 grid) {
    grid.y = ceil_div(tensors.width, lanes * kQuad);
    constexpr int kL = decltype(l)::value;
    constexpr int kLanes = decltype(lanes)::value;
    constexpr bool kCan = sizeof(T) == 4 && kL >= 2;
    has_invariants = kCan && grid.y == 1 && invariants.n_max > 0;
    launch_early(
        has_invariants ? first_forward<T, kL, kLanes, kCan> : first_forward<T, kL, kLanes, false>,
        grid, stream, job);
  });
  return has_invariants;
}

template <class T>
bool FirstLayerKernels<T>::differentiates(const Tensors<T>& tensors,
                                          const Invariants<T>& invariants) {
  return sizeof(T) == 4 && invariants.n_max > 0 && tensors.l_max >= 2 &&
         tensors.width > kMostNarrow && tensors.width <= kWarp * kQuad;
}

template <class T>
void FirstLayerKernels<T>::backward(const Piece<T>& piece, const Basis<T>& basis,
                                    const ElementWeights<T>& weights, const Tensors<T>& tensors,
                                    const Invariants<T>& invariants, cudaStream_t stream) {
  const Job<T> job{
      piece.graph, piece.centres, piece.chunk.begin,     basis, weights, tensors, invariants,
      {},          piece.target,  piece.follows_boundary};
  const bool is_narrow = tensors.width <= kMostNarrow;
  with_shape<kOctet>(job, is_narrow ? kOctet : kWarp, [&](auto l, auto lanes, dim3 grid) {
    grid.y = basis.bands();
    constexpr int kL = decltype(l)::value;
    constexpr int kLanes = decltype(lanes)::value;
    constexpr bool kCan = sizeof(T) == 4 && kL >= 2 && kLanes == kWarp;
    const auto kernel = differentiates(tensors, invariants) ? first_backward<T, kL, kLanes, kCan>
                                                            : first_backward<T, kL, kLanes, false>;
    // The weights of a wide layer need the L1 that an early start would leave to shared memory.
    is_narrow || job.is_beside ? launch_early(kernel, grid, stream, job)
                               : launch(kernel, grid, stream, job);
  });
}

template struct FirstLayerKernels<float>;
template struct FirstLayerKernels<double>;

}  // namespace halo::hipnn::gpu
