// A later layer, backward. A warp takes one sender, keeps its Q and dE/dQ in registers, and reads
// the G of each centre that it sends to. The edges to a sender are its own edges, turned around.
#include "core/cuda/edge_tally.cuh"
#include "hipnn/cuda/octet_sums.cuh"
#include "hipnn/cuda/table_tiles.cuh"
#include "hipnn/cuda/walk.cuh"
#include "hipnn/formulas/harmonics.h"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Job {
  GraphView<T> graph;
  Walk walk;
  Basis<T> basis;
  Range chunk;  ///< the centres whose edges count
  Tensors<T> g;
  Tables<T> q;
  const int* table_of_row;
  ForceTarget target;
  bool prefetches;

  __device__ __forceinline__ int table_of(int row) const {
    return table_of_row == nullptr ? row : table_of_row[row];
  }
};

/// One warp's batch.
template <class T>
struct Batch {
  struct alignas(16) Centre {
    const T* scalars;
    const T* higher;
  } centre[kWarp];
  Quad<T> u[kWarp];
  Radius<T> radius[kWarp];
  Quad<T> gradient[kWarp];  ///< dE/du and dE/dr
};

/// The 16 edges from `first` on, in a scalar layer: U = G_i, dE/dQ[nu] += s_nu U, dE/dr = U . w'.
template <class P, class Table, class T>
__device__ __forceinline__ void scalar_run(const Job<T>& job, const Bell<T>* bells, Batch<T>& batch,
                                           int first, int octets, const Table& q, Table& grad_q) {
  constexpr int kOctets = 2;
  const int lane = lane_index();
  const int pair = first + lane % 4 * 2;
  Quad<T> u[Table::kSlices][kOctets][Table::kTiles];
#pragma unroll
  for (int n = 0; n < Table::kSlices; ++n) {
    // Lanes beyond the width read any features, which meet zeros in Q and in the weights.
    const int feature = min(Table::feature_of(n, lane / 4), job.g.width - 2 * Table::kTiles);
#pragma unroll
    for (int k = 0; k < kOctets; ++k) {
      const auto* const two = batch.centre + pair + k * kOctet;
      Table::join({load_constant<typename Table::Pack>(two[0].scalars + feature),
                   load_constant<typename Table::Pack>(two[1].scalars + feature)},
                  u[n][k]);
    }
  }
  T grad_r[kOctets][2] = {};
  const Expander<P, kOctets, false> expander(bells, batch.radius + first, octets);
#pragma unroll
  for (int n = 0; n < Table::kSlices; ++n) {
    Quad<T> w_slope[kOctets][Table::kTiles] = {};
    expander.add(q.slice[n], w_slope, w_slope);
#pragma unroll
    for (int k = 0; k < kOctets; ++k) {
#pragma unroll
      for (int c = 0; c < 4 * Table::kTiles; ++c) {
        grad_r[k][c % 2] += u[n][k][c / 4][c % 4] * w_slope[k][c / 4][c % 4];
      }
    }
  }
  // The sums over the eight packs.
  const T total = lane_sum<16>(
      fold(8, fold(4, grad_r[0][0], grad_r[0][1]), fold(4, grad_r[1][0], grad_r[1][1])));
  if (lane < 16) batch.gradient[pair + lane / 8 * kOctet + lane / 4 % 2][3] = total;

  const Collector<P, kOctets> collector(bells, batch.radius + first, octets);
#pragma unroll
  for (int n = 0; n < Table::kSlices; ++n) collector.template add<Split::cut>(u[n], grad_q.slice[n]);
}

/// The 8 edges from `first` on, in a tensor layer, with w and w' from Q:
///   U = sum over m of Y_m G_i[m]      dE/dY_m = G_i[m] . w
///   dE/dQ[nu] += s_nu U               dE/dr = U . w'
/// L1 is faster when adjacent lanes read adjacent packs. So for G, lane 8 t + g stands in for lane
/// 4 g + t of the products, and shuffles carry w and U between the two.
template <class P, int L, bool kNorms, int kEarly, class Table, class T>
__device__ __forceinline__ void tensor_run(const Job<T>& job, const Bell<T>* bells, Batch<T>& batch,
                                           int first, int octets, const Table& q, Table& grad_q) {
  using Pack = typename Table::Pack;
  constexpr int kM = components(L);
  constexpr int kPack = 2 * Table::kTiles;
  const int lane = lane_index();
  const int pair = first + lane / 8 * 2;
  const auto to_readers = [&](T x) { return __shfl_sync(kAllLanes, x, lane % 8 * 4 + lane / 8); };
  const auto from_readers = [&](T x) { return __shfl_sync(kAllLanes, x, lane % 4 * 8 + lane / 4); };

  // G comes in the order of its use, slice by slice and edge by edge, and kEarly reads ahead.
  Pack g[kEarly][kM];
  const auto read = [&](int turn) {
    if (turn >= 2 * Table::kSlices) return;
    // Lanes beyond the width read any features, which meet zeros in Q and in the weights.
    const int feature = min(Table::feature_of(turn / 2, lane % 8), job.g.width - kPack);
    const auto centre = batch.centre[pair + turn % 2];
    const T* const higher = centre.higher + ((feature & -Table::kSlice) * (kM - 1) +
                                             (feature & (Table::kSlice - 1)));
    Pack(&rows)[kM] = g[turn % kEarly];
    rows[0] = load_constant<Pack>(centre.scalars + feature);
#pragma unroll
    for (int m = 1; m < kM; ++m) rows[m] = load_constant<Pack>(higher + (m - 1) * Table::kSlice);
  };
#pragma unroll
  for (int turn = 0; turn < kEarly; ++turn) read(turn);

  const Expander<P, 1, true> expander(bells, batch.radius + first, octets);
  Quad<T> u_tiles[Table::kSlices][1][Table::kTiles];
  Vec3<T> grad_u[2] = {};
  T grad_r[2] = {};
#pragma unroll
  for (int n = 0; n < Table::kSlices; ++n) {
    Quad<T> w_tiles[1][Table::kTiles] = {};
    Quad<T> w_slope[1][Table::kTiles] = {};
    expander.add(q.slice[n], w_tiles, w_slope);
    Pack w[2];
    Pack u[2];
    Table::part(w_tiles[0], w);
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const Pack(&rows)[kM] = g[(2 * n + k) % kEarly];
      const Quad<T> stored = batch.u[pair + k];
      const Vec3<T> direction{stored[0], stored[1], stored[2]};
      T y[kM];
      T grad_y[kM] = {};
      harmonics<L, T>(direction, y);
#pragma unroll
      for (int c = 0; c < kPack; ++c) {
        // With norms, G is the first row times each other; see `Tensors`.
        const T weight = to_readers(w[k][c]) * (kNorms ? rows[0][c] : 1);
        T sum = kNorms ? 1 : rows[0][c];
#pragma unroll
        for (int m = 1; m < kM; ++m) {
          sum += y[m] * rows[m][c];
          grad_y[m] = c == 0 ? weight * rows[m][c] : grad_y[m] + weight * rows[m][c];
        }
        u[k][c] = from_readers(kNorms ? sum * rows[0][c] : sum);
      }
      read(2 * n + k + kEarly);
      // The chain rule comes before the sum over lanes: three values to add up, not M.
      const Vec3<T> part = harmonics_gradient<L, T>(direction, grad_y);
      grad_u[k] = n == 0 ? part : Vec3<T>{grad_u[k].x + part.x, grad_u[k].y + part.y, grad_u[k].z + part.z};
    }
    Table::join(u, u_tiles[n][0]);
#pragma unroll
    for (int c = 0; c < 4 * Table::kTiles; ++c) {
      grad_r[c % 2] += u_tiles[n][0][c / 4][c % 4] * w_slope[0][c / 4][c % 4];
    }
  }
  // The sums over the eight packs.
  const auto fold_edge = [&](int k) {
    return fold(2, fold(1, grad_u[k].x, grad_u[k].y), fold(1, grad_u[k].z, to_readers(grad_r[k])));
  };
  batch.gradient[pair + lane / 4 % 2][lane % 4] = fold(4, fold_edge(0), fold_edge(1));

  const Collector<P, 1> collector(bells, batch.radius + first, octets);
#pragma unroll
  for (int n = 0; n < Table::kSlices; ++n) {
    collector.template add<Split::cut>(u_tiles[n], grad_q.slice[n]);
  }
}

/// A warp for each sender. Each slice and pass adds its own share of the forces.
template <class P, int L, bool kNorms, class Table, int kWarps, int kEarly, class T = typename P::Real>
__global__ void __launch_bounds__(kWarps* kWarp, 1)
    send_backward(const __grid_constant__ Job<T> job) {
  constexpr int kRun = L == 0 ? 2 * kOctet : kOctet;
  __shared__ Batch<T> batches[kWarps];
  __shared__ __align__(16) Bell<T> bells[kPass];
  Walker<T> walker(job.graph, job.walk);
  share_bells(job.basis, Table::first_nu(), kPass, bells);
  Batch<T>& batch = batches[uniform_warp_in_block()];
  EdgeTally<T> tally(job.graph, job.target);
  const int lane = lane_index();
  const Sliced& layout = job.q.layout;

  while (walker.next_atom()) {
    const int table = job.table_of(walker.row);
    Table q;
    Table grad_q;
    q.read(job.q, table);
    if (walker.next_row >= 0) {
      const int slice_size = layout.rows * layout.slice;
      prefetch(job.q.data + std::int64_t{job.table_of(walker.next_row)} * layout.size() +
                   Table::first_slice() * slice_size,
               Table::kSlices * slice_size);
    }
    const int far_row = job.prefetches ? walker.far_row() : -1;

    while (walker.next_batch()) {
      const int row = walker.edge.row;
      const bool counts = walker.has_edge() && row >= job.chunk.begin && row < job.chunk.end;
      const Vec3<T>& d = walker.edge.d;
      const Geometry<T> edge(job.basis, {-d.x, -d.y, -d.z}, counts);
      // An edge that does not count reads the G of one that does, so that 0 G is 0.
      const int stand_in = __reduce_max_sync(kAllLanes, counts ? row : 0);
      const int centre = (counts ? row : stand_in) - job.chunk.begin;
      batch.centre[lane] = {job.g.scalars[centre], job.g.higher[centre]};
      if constexpr (L > 0) batch.u[lane] = {{edge.u.x, edge.u.y, edge.u.z, 0}};
      batch.radius[lane] = edge.radius;
      batch.gradient[lane] = {};
      const Reach reach(edge, Table::first_nu());
      walker.look_ahead();
      __syncwarp();

#pragma unroll 1
      for (int first = 0; reach.has_any_from(first); first += kRun) {
        const int octets = reach.octets(first, kRun);
        if (octets == 0) continue;
        if constexpr (L == 0) {
          scalar_run<P>(job, bells, batch, first, octets, q, grad_q);
        } else {
          tensor_run<P, L, kNorms, kEarly>(job, bells, batch, first, octets, q, grad_q);
        }
      }
      __syncwarp();
      const Quad<T> sum = batch.gradient[lane];
      const Vec3<T> grad_u = L == 0 ? Vec3<T>{} : Vec3<T>{sum[0], sum[1], sum[2]};
      const Vec3<T> g = edge_gradient(edge.u, edge.inverse_r, sum[3], grad_u);
      tally.add(walker.row, End::neighbor, counts, walker.edge, {-g.x, -g.y, -g.z});
    }
    if (L > 0 && far_row >= job.chunk.begin && far_row < job.chunk.end) {
      const int size = (components(L) - 1) * Table::kSlice;
      prefetch(job.g.higher[far_row - job.chunk.begin] + Table::first_slice() * size, Table::kSlices * size);
    }
    tally.end_atom(walker.row);
    grad_q.write(job.q, table);
  }
  tally.end_warp();
}

}  // namespace

template <class T>
void SenderKernels<T>::backward(const Piece<T>& piece, const Basis<T>& basis,
                                const Tensors<T>& tensors, const Tables<T>& q, cudaStream_t stream) {
  with_product<T>(piece.is_fast, [&](auto product) {
    // The layers with norms follow the four without.
    with_constant<0, 5>(tensors.l_max + (tensors.norm_scales == nullptr ? 0 : 3), [&](auto kind) {
      using P = decltype(product);
      constexpr bool kNorms = kind > 3;
      constexpr int kL = kNorms ? kind - 3 : kind;
      const auto run = [&](auto tiles, auto slices, auto warps, auto early) {
        using Table = TableTiles<T, decltype(tiles)::value, decltype(slices)::value>;
        dim3 grid = Table::grid(tensors.width, basis);
        const Walk walk(piece.senders, warps, 1, knob("K_SEND_TILE", 64), grid.y * grid.z);
        grid.x = walk.blocks;
        launch(send_backward<P, kL, kNorms, Table, decltype(warps)::value, decltype(early)::value>, {grid, warps * kWarp}, stream,
               Job<T>{piece.graph, walk, basis, piece.chunk, tensors, q, piece.table_of_row, piece.target, knob("K_PREFETCH", 0) != 0});
      };
      using One = Constant<1>;
      using Two = Constant<2>;
      if constexpr (sizeof(T) == 8) {
        run(One{}, One{}, Constant<8>{}, Constant<kL < 2 ? 2 : 1>{});
      } else if (q.layout.slice <= 16) {
        run(One{}, One{}, Constant<kL == 0 ? 20 : kL == 3 ? 12 : 16>{}, Two{});
      } else if (q.layout.slices == 1 || knob("K_SEND_TWO", 1) == 0) {
        if constexpr (kL == 2 && kNorms && P::kTerms == 3) {
          if (knob("K_SEND", 0) == 1) return run(Two{}, One{}, Constant<12>{}, Two{});
          if (knob("K_SEND", 0) == 2) return run(Two{}, One{}, Constant<8>{}, Two{});
        }
        run(Two{}, One{}, Constant<kL == 0 ? 16 : kL == 3 ? 8 : 12>{}, Constant<kL == 2 ? 1 : 2>{});
      } else {
        if constexpr (kL == 2 && kNorms && P::kTerms == 3) {
          if (knob("K_SEND", 0) == 1) return run(Two{}, Two{}, Constant<8>{}, Two{});
        }
        run(Two{}, Two{}, Constant<8>{}, Constant<kL >= 2 ? 1 : 2>{});
      }
    });
  });
}

template struct SenderKernels<float>;
template struct SenderKernels<double>;

}  // namespace halo::hipnn::gpu
