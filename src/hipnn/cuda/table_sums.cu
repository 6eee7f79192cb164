// The sums of a later layer that end in an atom's table: env of a centre, and dE/dQ of a sender.
// A warp takes one atom and one slice of the features, keeps the table in registers, and reads a
// row of z or G for each edge. As in gather.cu, a processor works on nearby atoms, so that L1
// serves most of those reads.
#include "core/cuda/edge_tally.cuh"
#include "hipnn/cuda/octet_sums.cuh"
#include "hipnn/cuda/walk.cuh"
#include "hipnn/formulas/harmonics.h"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Job {
  GraphView<T> graph;
  Walk walk;
  Basis<T> basis;
  Range partners;  ///< the rows whose edges count
  Tensors<T> x;    ///< G, or z as its scalars; from the first of those rows on
  Tables<T> tables;
  const int* table_of_row;  ///< or null, and then
  int first_table_row;
  ForceTarget target;

  __device__ __forceinline__ int table_of(int row) const {
    return table_of_row == nullptr ? row - first_table_row : table_of_row[row];
  }
};

/// A warp's slice has kTiles tiles of 16 features, and a lane has a *pack* of 2 kTiles of them. In
/// the products, lane 4 g + t has pack g of the edges, or the sensitivities, 2 t and 2 t + 1.
template <class T, int kTiles>
class Slice {
 public:
  using Pack = Values<T, 2 * kTiles>;
  using Tiles = Quad<T>[kTiles];

  __device__ __forceinline__ static int feature_of(int pack) {
    return (static_cast<int>(blockIdx.y) * 8 + pack) * 2 * kTiles;
  }
  __device__ __forceinline__ static int first_nu() { return static_cast<int>(blockIdx.z) * kPass; }

  __device__ __forceinline__ static void join(const Pack (&two)[2], Tiles& tiles) {
#pragma unroll
    for (int k = 0; k < 4 * kTiles; ++k) tiles[k / 4][k % 4] = two[k % 2][k / 2];
  }
  __device__ __forceinline__ static void part(const Tiles& tiles, Pack (&two)[2]) {
#pragma unroll
    for (int k = 0; k < 4 * kTiles; ++k) two[k % 2][k / 2] = tiles[k / 4][k % 4];
  }

  __device__ __forceinline__ explicit Slice(const Job<T>& job) : job_(job) {
    const int feature = feature_of(lane_index() / 4);
    const int nu = first_nu() + lane_index() % 4 * 2;
    place_ = job.tables.layout.place(nu, feature);
    rows_ = feature < job.x.width ? job.basis.count - nu : 0;
  }

  /// Calls visit(octet, k, place) for this lane's rows 2 t + k of a table that exist.
  template <class Visit>
  __device__ __forceinline__ void for_each_row(int table, Visit visit) const {
    const Sliced& layout = job_.tables.layout;
    const MatrixView<T> rows{job_.tables.data + std::int64_t{table} * layout.size() + place_,
                             layout.slice};
#pragma unroll
    for (int n = 0; n < 2 * kOctetsInPass; ++n) {
      const int nu = n / 2 * kOctet + n % 2;
      if (nu < rows_) visit(n / 2, n % 2, rows[nu]);
    }
  }

  __device__ __forceinline__ void write(int table, const Tiles (&sums)[kOctetsInPass]) const {
    for_each_row(table, [&](int octet, int k, T* place) {
      Pack two[2];
      part(sums[octet], two);
      store_once(place, two[k]);
    });
  }

 private:
  const Job<T>& job_;
  int place_;
  int rows_;
};

constexpr int kEnvsumWarps = 8;

/// env[nu][b] = sum over j of s_nu z_j[b]. A warp for each centre; blocks along y take a slice
/// each, and along z a pass.
template <class P, int kTiles, class T = typename P::Real>
__global__ void __launch_bounds__(kEnvsumWarps* kWarp) envsum(const __grid_constant__ Job<T> job) {
  using S = Slice<T, kTiles>;
  struct Shared {
    Radius<T> radius[kWarp];
    Values<int, 2> rows[kWarp / 2];
  };
  __shared__ Shared all_shared[kEnvsumWarps];
  __shared__ __align__(16) Bell<T> bells[kPass];
  Walker<T> walker(job.graph, job.walk);
  share_bells(job.basis, S::first_nu(), kPass, bells);
  Shared& shared = all_shared[warp_in_block()];
  const S slice(job);
  const int lane = lane_index();
  const int feature = S::feature_of(lane / 4);
  const MatrixView<T> z = job.x.scalars.from(0, feature < job.x.width ? feature : 0);

  while (walker.next_atom()) {
    Quad<T> env[kOctetsInPass][kTiles] = {};
    while (walker.next_batch()) {
      // A lane without an edge reads the row of one that has, so that 0 z is 0.
      shared.rows[lane / 2][lane % 2] =
          __shfl_sync(kAllLanes, walker.edge.row, min(lane, walker.count - 1));
      __syncwarp();
      typename S::Pack features[kWarp / kOctet][2];
#pragma unroll
      for (int n = 0; n < kWarp / kOctet; ++n) {
        const Values<int, 2> rows = shared.rows[4 * n + lane % 4];
#pragma unroll
        for (int k = 0; k < 2; ++k) features[n][k] = load_constant<typename S::Pack>(z[rows[k]]);
      }
      const Geometry<T> edge(job.basis, walker.edge.d, walker.has_edge());
      shared.radius[lane] = edge.radius;
      const OctetSums<P, kTiles> sums(bells, S::first_nu(), edge);
      walker.look_ahead();
      __syncwarp();
#pragma unroll
      for (int n = 0; n < kWarp / kOctet; ++n) {
        if (!sums.has_work(n * kOctet)) continue;
        Quad<T> x[kTiles];
        S::join(features[n], x);
        sums.template collect<P::kTerms == 3>(n * kOctet, shared.radius, x, env);
      }
      __syncwarp();
    }
    slice.write(job.table_of(walker.row), env);
  }
}

/// One edge and one pack: returns dE/du, and writes U. `g` is as `Tensors` has it.
template <int L, class T, class Pack>
__device__ __forceinline__ Vec3<T> differentiate_message(const Pack (&g)[components(L)],
                                                         bool has_norms, const Vec3<T>& direction,
                                                         Pack w, Pack& u) {
  T y[components(L)];
  T grad_y[components(L)] = {};
  harmonics<L, T>(direction, y);
  Pack factor = g[0];
  if (L == 3 || !has_norms) fill(factor, T(1));
  multiply_by(w, factor);
  Pack sum{};
#pragma unroll
  for (int m = 1; m < components(L); ++m) {
    add_scaled(sum, y[m], g[m]);
    grad_y[m] = inner(g[m], w);
  }
#pragma unroll
  for (int c = 0; c < sizeof(Pack) / sizeof(T); ++c) u[c] = g[0][c] + factor[c] * sum[c];
  // The chain rule comes before the sum over lanes: three values to add up, not M.
  return harmonics_gradient<L, T>(direction, grad_y);
}

/// For a sender j, with w and w' from its Q:
///   U = sum over m of Y_m G_i[m]      dE/dY_m = G_i[m] . w
///   dE/dQ[nu] = sum over i of s_nu U  dE/dr = U . w'
/// The edges to j are its own edges, turned around. A warp for each sender; blocks along y take a
/// slice each, and along z a pass. Each adds its own share of the forces.
template <class P, int L, int kTiles, int kWarps, int kEarly, class T = typename P::Real>
__global__ void __launch_bounds__(kWarps* kWarp, 1)
    send_backward(const __grid_constant__ Job<T> job) {
  using S = Slice<T, kTiles>;
  using Pack = typename S::Pack;
  constexpr int kM = components(L);
  constexpr int kSlice = 16 * kTiles;
  struct Shared {
    Edge<T> direction[kWarp];  ///< u, and the centre
    Radius<T> radius[kWarp];
    Quad<T> gradient[kWarp];  ///< dE/du and dE/dr
  };
  __shared__ Shared all_shared[kWarps];
  __shared__ __align__(16) Bell<T> bells[kPass];
  Walker<T> walker(job.graph, job.walk);
  share_bells(job.basis, S::first_nu(), kPass, bells);
  Shared& shared = all_shared[warp_in_block()];
  EdgeTally<T> tally(job.graph, job.target);
  const S slice(job);

  // L1 is faster when adjacent lanes read adjacent packs. So for the M rows of a tensor layer, lane
  // 8 t + g stands in for lane 4 g + t, and shuffles carry w and U between the two.
  const int lane = lane_index();
  const int pack = L > 0 ? lane % 8 : lane / 4;
  const int pair = 2 * (L > 0 ? lane / 8 : lane % 4);
  const auto to_readers = [&](T x) { return __shfl_sync(kAllLanes, x, lane % 8 * 4 + lane / 8); };
  const auto from_readers = [&](T x) { return __shfl_sync(kAllLanes, x, lane % 4 * 8 + lane / 4); };
  const int read_pack = S::feature_of(pack) < job.x.width ? pack : 0;
  const MatrixView<T> scalars = job.x.scalars.from(0, S::feature_of(read_pack));
  const MatrixView<T> higher =
      job.x.higher.from(0, blockIdx.y * (kM - 1) * kSlice + read_pack * 2 * kTiles);

  while (walker.next_atom()) {
    const int table = job.table_of(walker.row);
    Left<P> q[kOctetsInPass][kTiles];
    {
      Pack rows[kOctetsInPass][2] = {};
      slice.for_each_row(
          table, [&](int octet, int k, T* place) { rows[octet][k] = load_once<Pack>(place); });
      if (walker.next_row >= 0 && lane < kPass && S::first_nu() + lane < job.basis.count) {
        const Sliced& layout = job.tables.layout;
        const int place = L > 0 ? (blockIdx.y * layout.rows + S::first_nu() + lane) * kSlice
                                : (S::first_nu() + lane) * layout.slice + S::feature_of(0);
        ptx::prefetch_to_l2(job.tables.data +
                            std::int64_t{job.table_of(walker.next_row)} * layout.size() + place);
      }
#pragma unroll
      for (int octet = 0; octet < kOctetsInPass; ++octet) {
        if (S::first_nu() + octet * kOctet >= job.basis.count) break;
        Quad<T> tiles[kTiles];
        S::join(rows[octet], tiles);
#pragma unroll
        for (int n = 0; n < kTiles; ++n) q[octet][n] = as_left<P>(tiles[n]);
      }
    }
    Quad<T> grad_q[kOctetsInPass][kTiles] = {};

    while (walker.next_batch()) {
      const int centre = walker.edge.row - job.partners.begin;
      const bool counts = walker.has_edge() && centre >= 0 && walker.edge.row < job.partners.end;
      const Vec3<T>& d = walker.edge.d;
      const Geometry<T> edge(job.basis, {-d.x, -d.y, -d.z}, counts);
      // An edge that does not count reads the G of one that does, so that 0 G is 0.
      const int stand_in = __reduce_max_sync(kAllLanes, counts ? centre : 0);
      shared.direction[lane] = {edge.u, counts ? centre : stand_in};
      shared.radius[lane] = edge.radius;
      shared.gradient[lane] = {};
      const OctetSums<P, kTiles> sums(bells, S::first_nu(), edge);
      walker.look_ahead();
      __syncwarp();

#pragma unroll 1
      for (int first = 0; sums.has_work_from(first); first += kOctet) {
        if (!sums.has_work(first)) continue;
        const Edge<T>* const mine = shared.direction + first + pair;
        Pack g[2][kM];
        const auto read = [&](int k) {
          g[k][0] = load_constant<Pack>(scalars[mine[k].row]);
#pragma unroll
          for (int m = 1; m < kM; ++m) {
            g[k][m] = load_constant<Pack>(higher[mine[k].row] + (m - 1) * kSlice);
          }
        };
#pragma unroll
        for (int k = 0; k < kEarly; ++k) read(k);

        Quad<T> w_tiles[kTiles] = {};
        Quad<T> w_slope[kTiles] = {};
        sums.template expand<(L > 0)>(first, shared.radius, q, w_tiles, w_slope);
        Pack u[2];
        Vec3<T> grad_u[2];
        if constexpr (L == 0) {
          u[0] = g[0][0];
          u[1] = g[1][0];
        } else {
          Pack w[2];
          S::part(w_tiles, w);
#pragma unroll
          for (int k = 0; k < 2; ++k) {
            if (k >= kEarly) read(k);
#pragma unroll
            for (int c = 0; c < 2 * kTiles; ++c) w[k][c] = to_readers(w[k][c]);
            grad_u[k] = differentiate_message<L>(g[k], job.x.norm_scales != nullptr, mine[k].d,
                                                 w[k], u[k]);
#pragma unroll
            for (int c = 0; c < 2 * kTiles; ++c) u[k][c] = from_readers(u[k][c]);
          }
        }

        Quad<T> u_tiles[kTiles];
        S::join(u, u_tiles);
        T grad_r[2] = {};
#pragma unroll
        for (int k = 0; k < 4 * kTiles; ++k) {
          grad_r[k % 2] += u_tiles[k / 4][k % 4] * w_slope[k / 4][k % 4];
        }
        // The sums over the eight packs.
        if constexpr (L == 0) {
          const T total = lane_sum<8>(fold(4, grad_r[0], grad_r[1]));
          if (lane < 8) shared.gradient[first + pair + pack][3] = total;
        } else {
          const auto fold_edge = [&](int k) {
            return fold(2, fold(1, grad_u[k].x, grad_u[k].y),
                        fold(1, grad_u[k].z, to_readers(grad_r[k])));
          };
          shared.gradient[first + pair + pack / 4][pack % 4] = fold(4, fold_edge(0), fold_edge(1));
        }
        sums.template collect<false>(first, shared.radius, u_tiles, grad_q);
      }
      __syncwarp();
      const Quad<T> sum = shared.gradient[lane];
      const Vec3<T> g = edge_gradient(edge.u, edge.inverse_r, sum[3], {sum[0], sum[1], sum[2]});
      tally.add(walker.row, End::neighbor, counts, walker.edge, {-g.x, -g.y, -g.z});
    }
    tally.end_atom(walker.row);
    slice.write(table, grad_q);
  }
  tally.end_warp();
}

/// Calls run(product, tiles, blocks along y and z).
template <int kMostTiles, class T, class Run>
void with_slices(bool is_fast, int tiles, int width, const Basis<T>& basis, const Run& run) {
  with_product<T>(is_fast, [&](auto product) {
    with_constant<1, sizeof(T) == 8 ? 1 : kMostTiles>(tiles, [&](auto chosen) {
      run(product, chosen, dim3(1, ceil_div(width, 16 * chosen), basis.passes()));
    });
  });
}

}  // namespace

template <class T>
void TableKernels<T>::sum_environment(const Piece<T>& piece, const Basis<T>& basis,
                                      const MatrixView<T>& z, int width, const Tables<T>& env,
                                      cudaStream_t stream) {
  Tensors<T> x;
  x.width = width;
  x.scalars = z;
  with_slices<2>(piece.is_fast, ceil_div(width, 16), width, basis, [&](auto product, auto tiles, dim3 grid) {
    const Walk walk(piece.centres, kEnvsumWarps, knob("K_ENV_BLOCKS", 3), knob("K_ENV_ATOMS", 2), grid.y * grid.z);
    grid.x = walk.blocks();
    launch(envsum<decltype(product), decltype(tiles)::value>, {grid, kEnvsumWarps * kWarp}, stream,
           Job<T>{piece.graph, walk, basis, {}, x, env, nullptr, piece.chunk.begin, {}});
  });
}

template <class T>
void TableKernels<T>::send_backward(const Piece<T>& piece, const Basis<T>& basis,
                                    const Tensors<T>& tensors, const Tables<T>& q,
                                    cudaStream_t stream) {
  with_slices<2>(piece.is_fast, tensors.layout.slice / 16, tensors.width, basis, [&](auto product, auto tiles, dim3 grid) {
    with_constant<0, 3>(tensors.l_max, [&](auto l) {
      using P = decltype(product);
      constexpr int kL = decltype(l)::value;
      constexpr int kTiles = decltype(tiles)::value;
      const auto run = [&](auto warps, auto early) {
      const Walk walk(piece.senders, warps, 1, knob("K_SEND_ATOMS", 21), grid.y * grid.z);
      grid.x = walk.blocks();
      launch(gpu::send_backward<P, kL, kTiles, decltype(warps)::value, decltype(early)::value>, {grid, warps * kWarp}, stream,
             Job<T>{piece.graph, walk, basis, piece.chunk, tensors, q, piece.table_of_row, 0, piece.target});
      };
      constexpr int kUsual = sizeof(T) == 8 ? 8 : kTiles == 1 ? (kL == 0 ? 20 : kL == 3 ? 12 : 16) : kL == 0 ? 12 : kL == 3 ? 8 : 12;
      constexpr int kEarly = kL * kTiles * sizeof(T) >= 16 ? 1 : 2;
      if constexpr (std::is_same_v<P, Tf32Product<2>> && kL != 1 && kTiles == 2) {
          if (knob("K_SEND", 0) == 1) return run(Constant<kL == 0 ? 16 : 8>{}, Constant<2>{});
      }
      run(Constant<kUsual>{}, Constant<kEarly>{});
    });
  });
}

template struct TableKernels<float>;
template struct TableKernels<double>;

}  // namespace halo::hipnn::gpu
