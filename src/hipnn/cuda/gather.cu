// A later tensor layer, forward. Each centre reads its neighbours' Q and keeps the messages w in
// registers. The kernel is bound by those reads, so it is laid out for L1: one thread block fills a
// processor with nearby centres, which share most of their neighbours, and takes one slice of the
// features.
#include "hipnn/cuda/tensors.cuh"
#include "hipnn/cuda/walk.cuh"
#include "hipnn/file/limits.h"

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

// As many as the registers allow.
template <class T, int L>
constexpr int kWarps = sizeof(T) == 8 ? 8 : L == 3 ? 12 : 16;
template <class T>
constexpr int kMostRows = sizeof(T) == 8 ? 8 : 14;

/// w[a] = sum over nu of s_nu Q_j[nu][a], and out[m][a] += Y_m w[a].
/// A warp for each centre, a *subwarp* for each edge of a *round*, and a lane for each quad of a
/// slice. Blocks along y take a slice each. Each edge reads the rows of its own window, widened to
/// the longest of its round.
template <class T, int L, int kSlice>
__global__ void __launch_bounds__(kWarps<T, L>* kWarp, 1)
    gather_tables(const __grid_constant__ Job<T> job) {
  constexpr int kM = components(L);
  constexpr int kLanes = kSlice / kQuad;
  constexpr int kRound = kWarp / kLanes;
  constexpr int kRows = kMostRows<T>;
  struct alignas(16) Entry {
    T s[kRows];
    const T* rows;  ///< of Q
    Quad<T> u;
  };
  __shared__ Entry all_entries[kWarps<T, L>][kWarp];
  __shared__ Bell<T> bells[round_up(limits::kSensitivities, kPass)];
  Walker<T> walker(job.graph, job.walk);
  share_bells(job.basis, 0, job.basis.passes() * kPass, bells);
  Entry* const entries = all_entries[warp_in_block()];
  const int lane = lane_index();
  const Sliced& layout = job.q.layout;
  const MatrixView<T> tables{job.q.data + blockIdx.y * layout.rows * kSlice, layout.size()};

  while (walker.next_atom()) {
    Quad<T> out[kM] = {};
    while (walker.next_batch()) {
      const Geometry<T> edge(job.basis, walker.edge.d, walker.has_edge());
      // A lane without an edge reads the table of one that has, so that 0 Q is 0.
      int table = __shfl_sync(kAllLanes, walker.edge.row, min(lane, walker.count - 1));
      if (job.table_of_row != nullptr) table = job.table_of_row[table];
      int length = round_up(edge.end - edge.first, 2);
#pragma unroll
      for (int bit = 1; bit < kRound; bit *= 2) {
        length = max(length, __shfl_xor_sync(kAllLanes, length, bit));
      }
      const int longest = __reduce_max_sync(kAllLanes, length);
      const int first_nu = min(edge.first, layout.rows - length);
      entries[lane].u = {{edge.u.x, edge.u.y, edge.u.z, 0}};
      walker.look_ahead();

#pragma unroll 1
      for (int done = 0; done < longest; done += kRows) {
        entries[lane].rows = tables[table] + (first_nu + done) * kSlice;
#pragma unroll
        for (int k = 0; k < kRows; k += 2) {
          if (done + k >= longest) break;
          const int nu = min(first_nu + done + k, layout.rows - 2);
          store(entries[lane].s + k, Values<T, 2>{{edge.radius.sensitivity(bells[nu]).value,
                                                   edge.radius.sensitivity(bells[nu + 1]).value}});
        }
        __syncwarp();
#pragma unroll 1
        for (int first = 0; first < walker.count; first += kRound) {
          const int pairs = (__shfl_sync(kAllLanes, length, first) - done) / 2;
          if (pairs <= 0) continue;
          const Entry& entry = entries[first + lane / kLanes];
          const T* const rows = entry.rows + lane % kLanes * kQuad;
          Quad<T> w{};
          with_constant<1, kRows / 2>(pairs, [&](auto count) {
            Quad<T> q[2 * count];
#pragma unroll
            for (int k = 0; k < 2 * count; ++k) q[k] = load_constant<Quad<T>>(rows + k * kSlice);
#pragma unroll
            for (int k = 0; k < 2 * count; ++k) add_scaled(w, entry.s[k], q[k]);
          });
          T y[kM];
          harmonics<L, T>(Vec3<T>{entry.u[0], entry.u[1], entry.u[2]}, y);
#pragma unroll
          for (int m = 0; m < kM; ++m) add_scaled(out[m], y[m], w);
        }
        __syncwarp();
      }
    }

    // The sum over the subwarps leaves each lane with one feature.
    T total[kM];
#pragma unroll
    for (int m = 0; m < kM; ++m) {
      total[m] = lane_sum<kLanes, 8>(
          fold(16, fold(8, out[m][0], out[m][1]), fold(8, out[m][2], out[m][3])));
    }
    const int in_slice = lane % 8 * kQuad + lane / 8;
    const int feature = static_cast<int>(blockIdx.y) * kSlice + in_slice;
    if (in_slice >= kSlice || feature >= job.tensors.width) continue;
    apply_norms<L>(job.tensors, feature, total);
    const int centre = walker.row - job.first_centre;
    __stcg(job.tensors.scalars[centre] + feature, total[0]);
    T* const higher = job.tensors.higher[centre] + blockIdx.y * (kM - 1) * kSlice + in_slice;
#pragma unroll
    for (int m = 1; m < kM; ++m) __stcg(higher + (m - 1) * kSlice, total[m]);
  }
}

}  // namespace

template <class T>
void GatherKernels<T>::gather(const Piece<T>& piece, const Basis<T>& basis, const Tables<T>& q,
                              const Tensors<T>& tensors, cudaStream_t stream) {
  with_constant<1, 3>(tensors.l_max, [&](auto l) {
    with_constant<1, slice_for<T>(32) / 16>(q.layout.slice / 16, [&](auto sixteens) {
      constexpr int kL = decltype(l)::value;
      const int warps = std::min(kWarps<T, kL>, knob("K_GATHER_WARPS", 32));
      const Walk walk(piece.centres, warps, 1, knob("K_GATHER_ATOMS", 8), q.layout.slices);
      launch(gather_tables<T, kL, 16 * decltype(sixteens)::value>,
             {dim3(walk.blocks(), q.layout.slices), warps * kWarp}, stream,
             Job<T>{piece.graph, walk, piece.chunk.begin, basis, q, piece.table_of_row, tensors});
    });
  });
}

template struct GatherKernels<float>;
template struct GatherKernels<double>;

}  // namespace halo::hipnn::gpu
