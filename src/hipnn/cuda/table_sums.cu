// The sums of a later layer that end in an atom's table: env of a centre, and dE/dQ of a sender.
// A warp takes one atom and one slice of the features, keeps the table in registers, and reads a
// row of z or G for each edge. As in gather.cu, one thread block fills a processor with nearby
// atoms, so that L1 serves most of those reads.
#include "core/cuda/edge_tally.cuh"
#include "hipnn/cuda/octet_sums.cuh"
#include "hipnn/formulas/harmonics.h"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Job {
  GraphView<T> graph;
  Walk walk;
  Basis<T> basis;
  Range partners;   ///< the rows whose edges count
  MatrixView<T> x;  ///< z or G, from the first of those rows on
  int width;
  bool has_norms;
  Tables<T> tables;
  const int* table_of_row;  ///< or null, and then
  int first_table_row;
  ForceTarget target;

  __device__ __forceinline__ T* table_of(int row) const {
    const int table = table_of_row == nullptr ? row - first_table_row : table_of_row[row];
    return tables.data + std::int64_t{table} * tables.layout.size();
  }
};

/// A warp's slice has kTiles tiles of 16 features, and a lane has a *pack* of 2 kTiles of them. In
/// the products, lane 4 g + t has pack g of the edges, or the sensitivities, 2 t and 2 t + 1.
template <class T, int kTiles, bool kInOrder>
struct Slice {
  using Pack = Values<T, 2 * kTiles>;
  using Tiles = Quad<T>[kTiles];

  __device__ __forceinline__ static int feature_of(int pack) {
    return (static_cast<int>(blockIdx.y) * 8 + pack) * 2 * kTiles;
  }

  __device__ __forceinline__ static void join(const Pack (&two)[2], Tiles& tiles) {
#pragma unroll
    for (int k = 0; k < 4 * kTiles; ++k) tiles[k / 4][k % 4] = two[k % 2][k / 2];
  }
  __device__ __forceinline__ static void part(const Tiles& tiles, Pack (&two)[2]) {
#pragma unroll
    for (int k = 0; k < 4 * kTiles; ++k) two[k % 2][k / 2] = tiles[k / 4][k % 4];
  }

  /// For the reads, adjacent lanes have adjacent packs: lane 8 t + g has what 4 g + t has above.
  __device__ __forceinline__ static int reading_pack() { return kInOrder ? lane_index() % 8 : lane_index() / 4; }
  __device__ __forceinline__ static int reading_pair() { return kInOrder ? lane_index() / 8 : lane_index() % 4; }
  static constexpr int kPackBit = kInOrder ? 1 : 4;
  __device__ __forceinline__ static T for_reads(T value) {
    if (!kInOrder) return value;
    return __shfl_sync(kAllLanes, value, lane_index() % 8 * 4 + lane_index() / 8);
  }
  __device__ __forceinline__ static T for_products(T value) {
    if (!kInOrder) return value;
    return __shfl_sync(kAllLanes, value, lane_index() % 4 * 8 + lane_index() / 4);
  }
  __device__ __forceinline__ static void to_products(const Pack (&two)[2], Tiles& tiles) {
    join(two, tiles);
#pragma unroll
    for (int k = 0; k < 4 * kTiles; ++k) tiles[k / 4][k % 4] = for_products(tiles[k / 4][k % 4]);
  }

  /// Calls visit(octet, k, place) for the rows 2 t + k of this block's pass that exist.
  template <class Visit>
  __device__ __forceinline__ static void for_each_row(const Job<T>& job, T* table, Visit visit) {
    const int feature = feature_of(lane_index() / 4);
    const int first = static_cast<int>(blockIdx.z) * kOctetsInPass * kOctet + lane_index() % 4 * 2;
    T* const place = table + job.tables.layout.place(first, feature);
#pragma unroll
    for (int n = 0; n < 2 * kOctetsInPass; ++n) {
      const int nu = n / 2 * kOctet + n % 2;
      if (feature < job.width && first + nu < job.basis.count) {
        visit(n / 2, n % 2, place + nu * job.tables.layout.slice);
      }
    }
  }

  __device__ __forceinline__ static void write(const Job<T>& job, T* table,
                                               const Tiles (&sums)[kOctetsInPass]) {
    for_each_row(job, table, [&](int octet, int k, T* place) {
      Pack two[2];
      part(sums[octet], two);
      store_once(place, two[k]);
    });
  }
};

template <class T>
struct SharedBatch {
  Edge<T> direction[kWarp];  ///< u, and the row of x
  Radius<T> radius[kWarp];

  /// An edge that does not count reads the row of one that does, so that 0 x is 0.
  __device__ __forceinline__ void fill(const Geometry<T>& edge, int row, unsigned counting) {
    const int lane = lane_index();
    direction[lane] = {edge.u,
                       __shfl_sync(kAllLanes, row, counting >> lane & 1 ? lane : __ffs(counting) - 1)};
    radius[lane] = edge.radius;
    __syncwarp();
  }
};

constexpr int kEnvsumWarps = 8;

/// env[nu][b] = sum over j of s_nu z_j[b]. A warp for each centre; blocks along y take a slice
/// each, and along z a pass.
template <class P, int kTiles, bool kInOrder, class T = typename P::Real>
__global__ void __launch_bounds__(kEnvsumWarps* kWarp) envsum(const __grid_constant__ Job<T> job) {
  using S = Slice<T, kTiles, kInOrder>;
  __shared__ SharedBatch<T> all_shared[kEnvsumWarps];
  SharedBatch<T>& shared = all_shared[warp_in_block()];
  const int feature = S::feature_of(S::reading_pack());
  const MatrixView<T> z = job.x.from(0, feature < job.width ? feature : 0);

  for (Walker<T> walker(job.graph, job.walk); walker.next_atom();) {
    Quad<T> env[kOctetsInPass][kTiles] = {};
    while (walker.next_batch()) {
      const Geometry<T> edge(job.basis, walker.edge.d, walker.has_edge);
      const unsigned counting = __ballot_sync(kAllLanes, walker.has_edge);
      shared.fill(edge, walker.edge.row, counting);
      typename S::Pack features[kWarp / kOctet][2];
#pragma unroll
      for (int n = 0; n < 2 * kWarp / kOctet; ++n) {
        const int k = n / 2 * kOctet + 2 * S::reading_pair() + n % 2;
        features[n / 2][n % 2] = load<typename S::Pack>(z[shared.direction[k].row]);
      }
#pragma unroll
      for (int n = 0; n < kWarp / kOctet; ++n) {
        const OctetSums<P, kTiles> sums(job.basis, blockIdx.z,
                                        edge.octets_of(lane_index() / kOctet == n));
        if (sums.octets == 0) continue;
        Quad<T> x[kTiles];
        S::to_products(features[n], x);
        const int k = n * kOctet + lane_index() % 4 * 2;
        sums.collect(x, shared.radius[k], shared.radius[k + 1], env);
      }
      __syncwarp();
    }
    S::write(job, job.table_of(walker.row), env);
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
  const bool is_factored = L > 0 && L < 3 && has_norms;
  if (is_factored) multiply_by(w, g[0]);
  Pack sum{};
#pragma unroll
  for (int m = 1; m < components(L); ++m) {
    add_scaled(sum, y[m], g[m]);
    grad_y[m] = inner(g[m], w);
  }
  if (is_factored) multiply_by(sum, g[0]);
  u = g[0];
  if constexpr (L > 0) add_scaled(u, T(1), sum);
  // The chain rule comes before the sum over lanes: three values to add up, not M.
  return harmonics_gradient<L, T>(direction, grad_y);
}

/// For a sender j, with w and w' from its Q:
///   U = sum over m of Y_m G_i[m]      dE/dY_m = G_i[m] . w
///   dE/dQ[nu] = sum over i of s_nu U  dE/dr = U . w'
/// The edges to j are its own edges, turned around. A warp for each sender; blocks along y take a
/// slice each, and along z a pass. Each adds its own share of the forces.
template <class P, int L, int kTiles, int kWarps, int kEarly, bool kInOrder, class T = typename P::Real>
__global__ void __launch_bounds__(kWarps* kWarp, 1)
    send_backward(const __grid_constant__ Job<T> job) {
  using S = Slice<T, kTiles, kInOrder>;
  using Pack = typename S::Pack;
  constexpr int kM = components(L);
  struct Shared {
    SharedBatch<T> batch;
    Quad<T> gradient[kWarp];  ///< dE/du and dE/dr
    typename EdgeTally<T>::Shared tally;
  };
  __shared__ Shared all_shared[kWarps];
  Shared& shared = all_shared[warp_in_block()];
  EdgeTally<T> tally(job.target, job.graph.list, shared.tally);
  const int lane = lane_index();
  const int feature = S::feature_of(S::reading_pack());
  const MatrixView<T> tensors = job.x.from(0, feature < job.width ? feature : 0);

  for (Walker<T> walker(job.graph, job.walk); walker.next_atom();) {
    T* const table = job.table_of(walker.row);
    Left<P> q[kOctetsInPass][kTiles];
    {
      Pack rows[kOctetsInPass][2] = {};
      S::for_each_row(job, table,
                      [&](int octet, int k, T* place) { rows[octet][k] = load_once<Pack>(place); });
      if (const int next = walker.row_after(1); next >= 0) {
        S::for_each_row(job, job.table_of(next),
                        [&](int, int, T* place) { ptx::prefetch_to_l2(place); });
      }
#pragma unroll
      for (int octet = 0; octet < kOctetsInPass; ++octet) {
        Quad<T> tiles[kTiles];
        S::join(rows[octet], tiles);
#pragma unroll
        for (int n = 0; n < kTiles; ++n) q[octet][n] = as_left<P>(tiles[n]);
      }
    }
    Quad<T> grad_q[kOctetsInPass][kTiles] = {};

    while (walker.next_batch()) {
      const int centre = walker.edge.row - job.partners.begin;
      const bool counts = walker.has_edge && centre >= 0 && walker.edge.row < job.partners.end;
      const unsigned counting = __ballot_sync(kAllLanes, counts);
      if (counting == 0) continue;
      const Vec3<T>& d = walker.edge.d;
      const Geometry<T> edge(job.basis, {-d.x, -d.y, -d.z}, counts);
      shared.gradient[lane] = {};
      shared.batch.fill(edge, centre, counting);

#pragma unroll 1
      for (int first = 0; first < kWarp && counting >> first != 0; first += kOctet) {
        const OctetSums<P, kTiles> sums(job.basis, blockIdx.z,
                                        edge.octets_of(lane / kOctet == first / kOctet));
        if (sums.octets == 0) continue;
        const int pair = first + 2 * S::reading_pair();
        Pack g[2][kM];
        const auto read = [&](int k) {
          const T* const row = tensors[shared.batch.direction[pair + k].row];
#pragma unroll
          for (int m = 0; m < kM; ++m) g[k][m] = load<Pack>(row + m * job.width);
        };
#pragma unroll
        for (int k = 0; k < kEarly; ++k) read(k);

        Quad<T> w_tiles[kTiles] = {};
        Quad<T> w_slope[kTiles] = {};
        sums.template expand<(L > 0)>(q, shared.batch.radius[first + lane / 4], w_tiles, w_slope);
        Pack w[2];
        Pack u[2];
        Vec3<T> grad_u[2];
        S::part(w_tiles, w);
#pragma unroll
        for (int k = 0; k < 2; ++k) {
          if (k >= kEarly) read(k);
#pragma unroll
          for (int c = 0; c < 2 * kTiles && L > 0; ++c) w[k][c] = S::for_reads(w[k][c]);
          grad_u[k] = differentiate_message<L>(g[k], job.has_norms,
                                               shared.batch.direction[pair + k].d, w[k], u[k]);
        }

        Quad<T> u_tiles[kTiles];
        S::to_products(u, u_tiles);
        const int mine = first + lane % 4 * 2;
        sums.collect(u_tiles, shared.batch.radius[mine], shared.batch.radius[mine + 1], grad_q);
        T grad_r[2] = {};
#pragma unroll
        for (int k = 0; k < 4 * kTiles; ++k) {
          grad_r[k % 2] += u_tiles[k / 4][k % 4] * w_slope[k / 4][k % 4];
        }

        // Sums over the eight packs.
        if constexpr (L == 0) {
          const T total = lane_sum<8>(fold(4, grad_r[0], grad_r[1]));
          if (lane < 8) shared.gradient[mine + lane / 4][3] = total;
        } else {
          constexpr int kBit = S::kPackBit;
          const auto fold_edge = [&](int k) {
            return fold(2 * kBit, fold(kBit, grad_u[k].x, grad_u[k].y),
                        fold(kBit, grad_u[k].z, S::for_reads(grad_r[k])));
          };
          shared.gradient[pair + S::reading_pack() / 4][S::reading_pack() % 4] =
              fold(4 * kBit, fold_edge(0), fold_edge(1));
        }
      }
      __syncwarp();
      const Quad<T> sum = shared.gradient[lane];
      const Vec3<T> g = edge_gradient(edge.u, edge.inverse_r, sum[3], {sum[0], sum[1], sum[2]});
      tally.add(walker.row, tally.kNeighbor, counts, walker.edge, {-g.x, -g.y, -g.z});
    }
    tally.end_atom(walker.row);
    S::write(job, table, grad_q);
  }
  tally.end_warp();
}

/// Calls run(product, tiles, blocks along y and z).
template <class T, class Run>
void with_slices(bool is_fast, int width, const Basis<T>& basis, const Run& run) {
  with_product<T>(is_fast, [&](auto product) {
    with_constant<1, sizeof(T) == 8 ? 1 : 2>(std::min(knob("K_TILES", 2), ceil_div(width, 16)), [&](auto tiles) {
      run(product, tiles, dim3(1, ceil_div(width, 16 * tiles), basis.passes()));
    });
  });
}

}  // namespace

template <class T>
void TableKernels<T>::sum_environment(const Piece<T>& piece, const Basis<T>& basis,
                                      const MatrixView<T>& z, int width, const Tables<T>& env,
                                      cudaStream_t stream) {
  with_slices(piece.is_fast, width, basis, [&](auto product, auto tiles, dim3 grid) {
    const Walk walk(piece.centres, kEnvsumWarps, knob("K_ENV_BLOCKS", 2), knob("K_ENV_ATOMS", 8), grid.y * grid.z);
    grid.x = walk.blocks();
    constexpr int kTiles = decltype(tiles)::value;
    launch(knob("K_ORDER", 1) ? envsum<decltype(product), kTiles, true> : envsum<decltype(product), kTiles, false>, {grid, kEnvsumWarps * kWarp}, stream,
           Job<T>{piece.graph, walk, basis, {}, z, width, false, env, nullptr, piece.chunk.begin, {}});
  });
}

template <class T>
void TableKernels<T>::send_backward(const Piece<T>& piece, const Basis<T>& basis,
                                    const Tensors<T>& tensors, const Tables<T>& q,
                                    cudaStream_t stream) {
  with_slices(piece.is_fast, tensors.width, basis, [&](auto product, auto tiles, dim3 grid) {
    with_constant<0, 3>(tensors.l_max, [&](auto l) {
      using P = decltype(product);
      constexpr int kL = decltype(l)::value;
      constexpr int kTiles = decltype(tiles)::value;
      const auto run = [&](auto warps, auto early, auto order) {
      const Walk walk(piece.senders, warps, 1, knob("K_SEND_ATOMS", 21), grid.y * grid.z);
      grid.x = walk.blocks();
      launch(gpu::send_backward<P, kL, kTiles, decltype(warps)::value, decltype(early)::value, decltype(order)::value>, {grid, warps * kWarp}, stream,
             Job<T>{piece.graph, walk, basis, piece.chunk, tensors.out, tensors.width,
                    tensors.norm_scales != nullptr, q, piece.table_of_row, 0, piece.target});
      };
      constexpr int kUsual = sizeof(T) == 8 ? 8 : kTiles == 1 ? (kL == 0 ? 20 : 16) : kL == 0 ? 16 : kL == 3 ? 8 : 12;
      constexpr int kEarly = kL * kTiles * sizeof(T) >= 16 ? 1 : 2;
      if constexpr (std::is_same_v<P, Tf32Product<2>> && kL != 1) {
        if (knob("K_ORDER", 1) == 0) return run(Constant<kUsual>{}, Constant<kEarly>{}, Constant<0>{});
        if constexpr (kTiles == 2) {
          if (knob("K_SEND", 0) == 1) return run(Constant<kL == 0 ? 12 : kL == 3 ? 12 : 8>{}, Constant<kL == 3 ? 1 : 2>{}, Constant<1>{});
        }
      }
      run(Constant<kUsual>{}, Constant<kEarly>{}, Constant<1>{});
    });
  });
}

template struct TableKernels<float>;
template struct TableKernels<double>;

}  // namespace halo::hipnn::gpu
