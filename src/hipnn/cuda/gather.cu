// A later tensor layer, forward. Each centre reads its neighbours' Q and keeps the messages w in
// registers. The kernel is bound by those reads, so it is laid out for L1: one thread block fills a
// processor with nearby centres, which share most of their neighbours, and takes one slice of the
// features.
#include "hipnn/cuda/tensors.cuh"
#include "hipnn/cuda/walk.cuh"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Job {
  GraphView<T> graph;
  Walk walk;
  int first_centre;
  Basis<T> basis;
  Tables<T> q;
  const int* table_of_row;
  Tensors<T> tensors;
};

/// As many as the registers allow.
template <class T, int L>
constexpr int kWarps = sizeof(T) == 8 ? 8 : L == 3 ? 12 : L == 2 ? 16 : 20;

/// w[a] = sum over nu of s_nu Q_j[nu][a], and out[m][a] += Y_m w[a].
/// A warp for each centre, a *subwarp* of kLanes lanes for each edge, and a lane for each quad of a
/// slice. Blocks along y take a slice each.
template <class T, int L, int kLanes>
__global__ void __launch_bounds__(kWarps<T, L>* kWarp, 1)
    gather_tables(const __grid_constant__ Job<T> job) {
  constexpr int kM = components(L);
  constexpr int kSlice = kLanes * kQuad;
  constexpr int kRound = kWarp / kLanes;  // edges at once
  constexpr int kBells = kOctet / kLanes;  // of an octet, for each lane
  struct Shared {
    Edge<T> direction[kWarp];  ///< u, and the neighbour's table
    Radius<T> radius[kWarp];
  };
  __shared__ Shared all_shared[kWarps<T, L>];
  Shared& shared = all_shared[warp_in_block()];
  const int lane = lane_index();
  const int first_feature = static_cast<int>(blockIdx.y) * kSlice + lane % kLanes * kQuad;
  const MatrixView<T> tables{job.q.data + job.q.layout.place(0, first_feature),
                                   job.q.layout.size()};
  // A row that is too faint to be read keeps an earlier value, which its s = 0 cancels.
  Quad<T> q[kOctet] = {};

  for (Walker<T> walker(job.graph, job.walk); walker.next_atom();) {
    Quad<T> out[kM] = {};
    while (walker.next_batch()) {
      const int row = walker.edge.row;
      const int table = job.table_of_row == nullptr ? row : job.table_of_row[row];
      const Geometry<T> edge(job.basis, walker.edge.d, walker.has_edge);
      shared.direction[lane] = {edge.u, table};
      shared.radius[lane] = edge.radius;
      const int count = __popc(__ballot_sync(kAllLanes, walker.has_edge));
      __syncwarp();

#pragma unroll 1
      for (int first = 0; first < count; first += kRound) {
        const Edge<T> direction = shared.direction[first + lane / kLanes];
        const Radius<T> radius = shared.radius[first + lane / kLanes];
        Quad<T> w{};
        for (unsigned rest = edge.octets_of(lane / kRound == first / kRound); rest != 0;
             rest &= rest - 1) {
          const int first_nu = (__ffs(rest) - 1) * kOctet;
          T mine[kBells];
#pragma unroll
          for (int n = 0; n < kBells; ++n) {
            const T value =
                radius.sensitivity(job.basis.bell[first_nu + n * kLanes + lane % kLanes]).value;
            mine[n] = value > kFaintest<T> * radius.envelope ? value : 0;
          }
          const T* const rows = tables[direction.row] + first_nu * kSlice;
          T s[kOctet];
#pragma unroll
          for (int k = 0; k < kOctet; ++k) {
            s[k] = __shfl_sync(kAllLanes, mine[k / kLanes], k % kLanes, kLanes);
            if (s[k] != 0) q[k] = load<Quad<T>>(rows + k * kSlice);
          }
#pragma unroll
          for (int k = 0; k < kOctet; ++k) add_scaled(w, s[k], q[k]);
        }
        T y[kM];
        harmonics<L, T>(direction.d, y);
#pragma unroll
        for (int m = 0; m < kM; ++m) add_scaled(out[m], y[m], w);
      }
      __syncwarp();
    }

    // The sum over the subwarps leaves each lane with one feature.
    T total[kM];
#pragma unroll
    for (int m = 0; m < kM; ++m) {
      total[m] = lane_sum<kLanes, 8>(
          fold(16, fold(8, out[m][0], out[m][1]), fold(8, out[m][2], out[m][3])));
    }
    if (lane % 8 < kLanes) {
      write_tensors<L>(job.tensors, walker.row - job.first_centre, first_feature + lane / 8, total);
    }
  }
}

}  // namespace

template <class T>
int GatherKernels<T>::slice_for(int width) {
  if (sizeof(T) == 4 && knob("K_SLICE", 0) != 0) return knob("K_SLICE", 0);
  return sizeof(T) == 8 || round_up(width, 16) % 32 != 0 ? 16 : 32;
}

template <class T>
void GatherKernels<T>::gather(const Piece<T>& piece, const Basis<T>& basis, const Tables<T>& q,
                              const Tensors<T>& tensors, cudaStream_t stream) {
  with_constant<1, 3>(tensors.l_max, [&](auto l) {
    with_constant<1, sizeof(T) == 8 ? 1 : 2>(q.layout.slice / 16, [&](auto sixteens) {
      constexpr int kL = decltype(l)::value;
      const int warps = std::min(kWarps<T, kL>, knob("K_GATHER_WARPS", 32));
      const Walk walk(piece.centres, warps, 1, knob("K_GATHER_ATOMS", 13), q.layout.slices);
      launch(gather_tables<T, kL, 4 * decltype(sixteens)::value>,
             {dim3(walk.blocks(), q.layout.slices), warps * kWarp}, stream,
             Job<T>{piece.graph, walk, piece.chunk.begin, basis, q, piece.table_of_row, tensors});
    });
  });
}

template struct GatherKernels<float>;
template struct GatherKernels<double>;

}  // namespace halo::hipnn::gpu
