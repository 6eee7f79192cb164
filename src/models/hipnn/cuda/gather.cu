// A later tensor layer, forward. Each centre reads its neighbours' Q and keeps the messages w in
// registers. The kernel is bound by those reads, so it is laid out for L1: one thread block fills a
// processor with nearby centres, which share most of their neighbours, and takes one or two slices
// of the features.
#include <algorithm>

#include "models/hipnn/cuda/tensors.cuh"
#include "models/hipnn/cuda/walk.cuh"
#include "models/hipnn/file/limits.h"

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

/// What a subwarp needs of its edge. An odd number of 16 bytes staggers the entries over the banks.
template <class T, int kRows>
struct Entry {
  static constexpr int kBytes = ((kRows * sizeof(T) + 8 + 15) / 16 + 1) / 2 * 32;

  /// u, and the rest of the window: its first row times 2^16, plus the number of rows.
  Edge<T> edge;
  T s[(kBytes - 8) / sizeof(T)];
  const T* table;
};

/// A centre's sums. A *subwarp* takes each edge of a *round*, and a lane 16 bytes of a whole slice.
/// An edge's window is read up to kRows rows at once.
template <class T, int L, class S, int kRows>
class Messages {
 public:
  static constexpr int kPack = 16 / sizeof(T);
  static constexpr int kLanes = S::kSlice / kPack;
  static constexpr int kRound = kWarp / kLanes;

  __device__ __forceinline__ explicit Messages(int slice_size) : slice_size_(slice_size) {}

  __device__ __forceinline__ void clear() {
#pragma unroll
    for (int k = 0; k < S::kSlices * kM; ++k) out_[k / kM][k % kM] = {};
  }

  /// `length` is the most rows that an edge of this lane's round has left. A round's rows are read
  /// while the messages of the round before are added.
  __device__ __forceinline__ void add(const Entry<T, kRows>* entries, int length) {
    unsigned rounds = __ballot_sync(kAllLanes, length > 0 && lane_index() % kRound == 0);
    const Entry<T, kRows>* entry;
    int left;
    Edge<T> edge;
    const auto start_round = [&] {
      const int first = __ffs(static_cast<int>(rounds)) - 1;
      rounds &= rounds - 1;
      entry = entries + first + lane_index() / kLanes;
      left = __shfl_sync(kAllLanes, length, first);
      edge = read(*entry, left);
    };
    start_round();
#pragma unroll 1
    for (bool goes_on = true; goes_on;) {
      Pack w[S::kSlices] = {};
      const auto first_s = load<Values<T, kAlways + 2>>(entry->s);
#pragma unroll
      for (int k = 0; k < kRows; ++k) {
        if (k >= kAlways && k % 2 == 0 && k >= left) break;
        const T s = k < kAlways + 2 ? first_s[k] : entry->s[k];
        for_each_feature([&](int n, int c) { w[n][c] += s * q_[k][n][c]; });
      }
      T y[kM];
      harmonics<L, T>(edge.d, y);
      goes_on = rounds != 0;
      if (goes_on) start_round();
#pragma unroll
      for (int m = 0; m < kM; ++m) {
        for_each_feature([&](int n, int c) { out_[n][m][c] += y[m] * w[n][c]; });
      }
    }
  }

  /// The sum over the subwarps leaves each lane with one feature.
  __device__ __forceinline__ void write(const Tensors<T>& tensors, int centre) const {
    const int lane = lane_index();
#pragma unroll
    for (int n = 0; n < S::kSlices; ++n) {
      T total[kM];
#pragma unroll
      for (int m = 0; m < kM; ++m) {
        const Pack& x = out_[n][m];
        total[m] = pack(n) == 2 ? lane_sum<16>(fold(8, x[0], x[1]))
                                : lane_sum<kLanes, 8>(fold(16, fold(8, x[0], x[1]),
                                                           fold(8, x[kPack - 2], x[kPack - 1])));
      }
      const int in_slice = lane % 8 * pack(n) + lane / 8 % pack(n);
      const int slice = S::first_slice() + n;
      const int feature = slice * S::kSlice + in_slice;
      if (lane / 8 >= pack(n) || in_slice >= S::width(n) || feature >= tensors.width) continue;
      apply_norms<L>(tensors, feature, total);
      tensors.scalars[centre][feature] = total[0];
      T* const higher = tensors.higher[centre] + slice * (kM - 1) * S::kSlice + in_slice;
#pragma unroll
      for (int m = 1; m < kM; ++m) higher[(m - 1) * S::width(n)] = total[m];
    }
  }

 private:
  using Pack = Values<T, kPack>;
  static constexpr int kM = components(L);
  static constexpr int kAlways = 4;  ///< rows that cost less than a branch

  __device__ __forceinline__ static constexpr int pack(int n) {
    return S::width(n) / kLanes;
  }

  template <class Visit>
  __device__ __forceinline__ static void for_each_feature(Visit visit) {
#pragma unroll
    for (int k = 0; k < S::kSlices * kPack; ++k) {
      if (k % kPack < pack(k / kPack)) visit(k / kPack, k % kPack);
    }
  }

  __device__ __forceinline__ Edge<T> read(const Entry<T, kRows>& entry, int left) {
    const Edge<T> edge = entry.edge;
    const T* const rows = entry.table;
    const int first_row = edge.row >> 16;
    const int count = edge.row & 0xffff;
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      if (k > kAlways && k % 4 == 2 && k >= left) break;
#pragma unroll
      for (int n = 0; n < S::kSlices; ++n) {
        const T* const first =
            rows + (n * slice_size_ + first_row * S::width(n) + lane_index() % kLanes * pack(n));
        ptx::load_if(k < count, first + k * S::width(n), q_[k][n].value, pack(n));
      }
    }
    return edge;
  }

  int slice_size_;
  Pack q_[kRows][S::kSlices] = {};  ///< what was read before meets a sensitivity of zero
  Pack out_[S::kSlices][kM];
};

/// w[a] = sum over nu of s_nu Q_j[nu][a], and out[m][a] += Y_m w[a]. A warp for each centre; blocks
/// along y share out the slices.
template <class T, int L, class S, int kRows, int kWarps>
__global__ void __launch_bounds__(kWarps* kWarp, 1)
    gather_tables(const __grid_constant__ Job<T> job) {
  extern __shared__ __align__(16) char memory[];
  __shared__ SharedBasis<T, limits::kSensitivities + kBand> basis;
  __shared__ int taken;
  if (threadIdx.x == 0) taken = 0;
  basis.fill(job.basis, 0);
  await_turn();
  Walker<T, kWarps> walker(job.graph, job.walk, taken);
  auto* const entries =
      reinterpret_cast<Entry<T, kRows>*>(memory) + uniform_warp_in_block() * kWarp;
  Entry<T, kRows>& mine = entries[lane_index()];
  const int slice_size = job.q.layout.rows * S::kSlice;
  const MatrixView<T> tables = job.q.all.from(0, S::first_slice() * slice_size);
  Messages<T, L, S, kRows> messages(slice_size);

  while (walker.next_atom()) {
    messages.clear();
    while (walker.next_batch()) {
      const Geometry<T> edge(job.basis, basis.window, walker.edge.d, walker.has_edge());
      int table = walker.edge.row;
      if (job.table_of_row != nullptr) table = job.table_of_row[table];
      int length = edge.end - edge.first;
#pragma unroll
      for (int bit = 1; bit < messages.kRound; bit *= 2) {
        length = max(length, __shfl_xor_sync(kAllLanes, length, bit));
      }
      const int longest = __reduce_max_sync(kAllLanes, length);
      mine.table = tables[table];  // first, or it would wait for the next batch too
      walker.look_ahead();

#pragma unroll 1
      for (int done = 0; done < longest; done += kRows) {
        const int first = edge.first + done;
        mine.edge = {edge.u, first << 16 | max(edge.end - first, 0)};
        const Bell<T>* const bells = basis.bell + min(first, job.basis.count);
#pragma unroll
        for (int k = 0; k < kRows; k += 2) {
          if (k >= 6 && k % 4 == 2 && done + k >= longest) break;
          Values<T, 2> s;
#pragma unroll
          for (int c = 0; c < 2; ++c) {
            s[c] = edge.radius.sensitivity(bells[k + c]).value * (first + k + c < edge.end ? 1 : 0);
          }
          store(mine.s + k, s);
        }
        __syncwarp();
        messages.add(entries, length - done);
        __syncwarp();
      }
    }
    messages.write(job.tensors, walker.row - job.first_centre);
  }
}

}  // namespace

template <class T>
void GatherKernels<T>::gather(const Piece<T>& piece, const Basis<T>& basis, const Tables<T>& q,
                              const Tensors<T>& tensors, cudaStream_t stream) {
  for_each_part(tensors, q, [&](const Tensors<T>& out, const Tables<T>& part) {
    with_constant<1, 3>(tensors.l_max, [&](auto l) {
      constexpr int kL = decltype(l)::value;
      // The rows at once, and the warps, are as many as the registers allow.
      const auto run = [&](auto span, auto rows, auto warps) {
        using S = decltype(span);
        constexpr int kRows = decltype(rows)::value;
        constexpr int kWarps = decltype(warps)::value - (kL == 3 && sizeof(T) == 4 ? 4 : 0);
        const int across = part.layout.slices / S::kSlices;
        const Walk walk(piece.centres, kWarps, across);
        launch_with_shared(
            gather_tables<T, kL, S, kRows, kWarps>,
            {dim3(walk.blocks, across), kWarps * kWarp, kWarps * kWarp * sizeof(Entry<T, kRows>)},
            stream,
            Job<T>{piece.graph, walk, piece.chunk.begin, basis, part, piece.table_of_row, out});
      };
      const bool is_even = part.layout.slices % 2 == 0;
      if constexpr (sizeof(T) == 8) {
        is_even ? run(Span<16, 2>{}, Constant<6>{}, Constant<8>{})
                : run(Span<16, 1>{}, Constant<10>{}, Constant<8>{});
      } else if (part.layout.slice == 16) {
        run(Span<16, 1>{}, Constant<10>{}, Constant<16>{});
      } else if (part.layout.cut > 0) {
        run(Span<32, 2, 16>{}, Constant<10>{}, Constant<12>{});
      } else if (is_even) {
        run(Span<32, 2>{}, Constant < kL == 2 ? 6 : 8 > {}, Constant<12>{});
      } else {
        run(Span<32, 1>{}, Constant<14>{}, Constant<16>{});
      }
    });
  });
}

template struct GatherKernels<float>;
template struct GatherKernels<double>;

}  // namespace halo::hipnn::gpu
