// A later layer, backward. A warp takes one sender, keeps its Q and dE/dQ in registers, and reads
// the G of each centre that it sends to. The edges to a sender are its own edges, turned around.
// A first moment of dE/dQ takes the same steps without `kForces`, and then needs no Q.
#include "core/cuda/edge_tally.cuh"
#include "models/hipnn/cuda/sender_product.cuh"
#include "models/hipnn/cuda/walk.cuh"
#include "models/hipnn/formulas/harmonics.h"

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
  InputGradient<T> input;
  const int* table_of_row;
  ForceTarget target;
  int axis;
  Dispatch dispatch;

  __device__ __forceinline__ int table_of(int row) const {
    return table_of_row == nullptr ? row : table_of_row[row];
  }
};

/// One warp's batch.
template <class T>
struct alignas(16) Batch {
  Edge<T> edge[kWarp];
  Edge<T> ahead[kWarp];  ///< u, and the centre of the edge one run further on
  union {
    Radius<T> radius[kWarp];
    Quad<T> gradient[kWarp];  ///< dE/du and dE/dr, once the edge's run is done
  };
};

/// Where a reading lane's pack of slice n starts in a row. Lanes beyond the width read the last
/// features again, which then meet zeros in Q or in the weights.
template <class S>
__device__ __forceinline__ int own_feature(int n, int width) {
  const int pack = S::width(n) / 8;
  return min((S::first_slice() + n) * S::kSlice + lane_index() % 8 * pack, width - pack);
}

/// The edges of a scalar layer, in *runs* of two octets, which are the columns of its products:
///   U = G_i      w' = sum over nu of s'_nu Q[nu]      dE/dr = U . w'      dE/dQ[nu] += s_nu U
template <class P, class S, bool kForces>
class ScalarEdges {
 public:
  using T = typename P::Real;
  using Table = SenderTable<P, S, kForces, false>;
  static constexpr int kRun = 2 * kOctet;

  /// The two sums want the sensitivities in transposed places, so they pass through here. The gap
  /// between the halves of an octet of edges staggers them over the banks.
  static constexpr int kHalf = 6 * kOctet;
  struct Shared : Batch<T> {
    T sensitivity[kOctetsInBand][2][kHalf + 4 * kOctet];
  };

  /// Each lane gives the centre of its edge.
  __device__ __forceinline__ ScalarEdges(const Tensors<T>& g, int centre) : g_(g) {
#pragma unroll
    for (int k = 0; k < 4; ++k) read(__shfl_sync(kAllLanes, centre, own_edge(k)), k);
  }

  __device__ __forceinline__ void add(Shared& batch, const Bell<T>* bells, const Reach& reach,
                                      int first, bool has_next, Table& table) {
    const int g = lane_index() / 4;
    const int t = lane_index() % 4;
    const Radius<T>* const radius = batch.radius + first + g % 2 * 4 + g / 2;
    const Radius<T> mine[2] = {radius[0], radius[kOctet]};
    S w_slope[2];
    __syncwarp();
#pragma unroll
    for (int octet = 0; octet < kOctetsInBand; ++octet) {
      if (!reach.needs(octet, first, kRun)) break;
      const Bell<T> two[2] = {bells[octet * kOctet + t], bells[octet * kOctet + t + 4]};
      Right<P> slope[2];
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        const ValueSlope<T> low = mine[k].sensitivity(two[0]);
        const ValueSlope<T> high = mine[k].sensitivity(two[1]);
        store(batch.sensitivity[octet][k] + g % 2 * kHalf + g / 2 * kOctet + 2 * t,
              Values<T, 2>{{low.value, high.value}});
        slope[k] = as_right<P>(low.slope, high.slope);
      }
      if constexpr (kForces) {
        const auto q = table.q(octet);
        for_each_term(
            [&](int term, int k, int n) { P::add_term(term, w_slope[k].tile[n], q[n], slope[k]); });
      }
    }
    __syncwarp();

    S u[2];
    T grad_r[4] = {};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int c = 0; c < S::kOwn; ++c) {
        const T read = rows_[k][c / S::kPack][c % S::kPack];
        u[k / 2].at(k % 2, c) = kInOrder ? from_readers(read) : read;
        grad_r[k] += u[k / 2].at(k % 2, c) * w_slope[k / 2].at(k % 2, c);
      }
    }
    if constexpr (kForces) {
      // The sums over the eight packs.
      const T total =
          lane_sum<16>(fold(8, fold(4, grad_r[0], grad_r[1]), fold(4, grad_r[2], grad_r[3])));
      if (lane_index() < kRun) batch.gradient[first + lane_index()][3] = total;
    }
    Left<P> left[2][S::kTiles];
#pragma unroll
    for (int n = 0; n < 2 * S::kTiles; ++n)
      left[n % 2][n / 2] = as_left<P, Split::cut>(u[n % 2].tile[n / 2]);
    if (has_next) {
#pragma unroll
      for (int k = 0; k < 4; ++k) read(batch.ahead[own_edge(k)].row, k);
    }

#pragma unroll
    for (int octet = 0; octet < kOctetsInBand; ++octet) {
      if (!reach.needs(octet, first, kRun)) break;
      Right<P> s[2];
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        const T* const place = batch.sensitivity[octet][k] + t * kOctet + g;
        s[k] = as_right<P>(place[0], place[kHalf]);
      }
      for_each_term([&](int term, int k, int n) {
        P::add_term(term, table.grad_q[octet].tile[n], left[k][n], s[k]);
      });
    }
  }

 private:
  /// In the narrowest rows, the readers' shuffles would cost more than they save.
  static constexpr bool kInOrder = S::kSlice * sizeof(T) > 64;

  /// Calls visit(term, octet of edges, tile).
  template <class Visit>
  __device__ __forceinline__ static void for_each_term(Visit visit) {
#pragma unroll
    for (int k = 0; k < P::kTerms * 2 * S::kTiles; ++k) {
      visit(k / (2 * S::kTiles), k / S::kTiles % 2, k % S::kTiles);
    }
  }

  __device__ __forceinline__ static int own_edge(int k) {
    return 4 * k + (kInOrder ? lane_index() / 8 : lane_index() % 4);
  }

  __device__ __forceinline__ void read(int centre, int k) {
#pragma unroll
    for (int n = 0; n < S::kSlices; ++n) {
      const int feature = kInOrder ? own_feature<S>(n, g_.width)
                                   : min(lane_index() / 4 * S::kPack, g_.width - S::kPack);
      rows_[k][n] = load_constant<Values<T, S::kPack>>(
          g_.scalars.data + offset_of(centre, g_.scalars.stride, feature));
    }
  }

  const Tensors<T>& g_;
  Values<T, S::kPack> rows_[4][S::kSlices];
};

/// The edges of a tensor layer, in runs of four, with w and w' from Q:
///   U = sum over m of Y_m G_i[m]      dE/dY_m = G_i[m] . w
///   dE/dQ[nu] += s_nu U               dE/dr = U . w'
/// The sums with G are done by the eight lanes that read it. An edge has two columns in each
/// product: for w and w', and then for the two parts of U.
template <class P, class S, int L, bool kNorms, bool kForces>
class TensorEdges {
 public:
  using T = typename P::Real;
  using Table = SenderTable<P, S, kForces, true>;
  using Shared = Batch<T>;
  static constexpr int kRun = 4;

  __device__ __forceinline__ TensorEdges(const Tensors<T>& g, int centre) : g_(g) {
    read(__shfl_sync(kAllLanes, centre, lane_index() / 8));
  }

  __device__ __forceinline__ void add(Shared& batch, const Bell<T>* bells, const Reach& reach,
                                      int first, bool has_next, Table& table) {
    const int lane = lane_index();
    const Radius<T> radius = batch.radius[first + lane / 8];
    const Edge<T> edge = batch.ahead[first + lane / 8];
    // The first octet is always needed, so no branch lies between it and the sums with G.
    S w;
    T s[kOctetsInBand];
    const bool needs_more = reach.needs(1, first, kRun);
    const bool needs_all = reach.needs(2, first, kRun);
    static_assert(kOctetsInBand == 3);
    if (needs_more) {
      if (needs_all) s[2] = expand(2, bells, radius, table, w);
      s[1] = expand(1, bells, radius, table, w);
    }
    s[0] = expand(0, bells, radius, table, w);

    T y[kM];
    T grad_y[kM] = {};
    T grad_r = 0;
    harmonics<L, T>(edge.d, y);
    T u[S::kOwn];
#pragma unroll
    for (int c = 0; c < S::kOwn; ++c) {
      // With norms, G is the first row times each other; see `Tensors`.
      const T scalar = rows_[0][c];
      const T weight = kForces ? to_readers(w.at(0, c)) * (kNorms ? scalar : 1) : 0;
      T sum = kNorms ? 1 : scalar;
#pragma unroll
      for (int m = 1; m < kM; ++m) {
        sum += y[m] * rows_[m][c];
        grad_y[m] = c == 0 ? weight * rows_[m][c] : grad_y[m] + weight * rows_[m][c];
      }
      u[c] = from_readers(kNorms ? sum * scalar : sum);
      grad_r += u[c] * w.at(1, c);
    }
    if (has_next) read(edge.row);
    if constexpr (kForces) {
      // The chain rule comes before the sum over the eight packs: three values to add up, not M.
      const Vec3<T> grad_u = harmonics_gradient<L, T>(edge.d, grad_y);
      const T total = lane_sum<4, 8>(
          fold(2, fold(1, grad_u.x, grad_u.y), fold(1, grad_u.z, to_readers(grad_r))));
      __syncwarp();
      if (lane % 8 < 4) batch.gradient[first + lane / 8][lane % 4] = total;
    }

    typename P::HalfLeft left[S::kTiles];
#pragma unroll
    for (int n = 0; n < S::kTiles; ++n) left[n] = {u[2 * n], u[2 * n + 1]};
    P::add_half(table.grad_q[0].tile, left, s[0]);
    if (needs_more) {
      P::add_half(table.grad_q[1].tile, left, s[1]);
      if (needs_all) P::add_half(table.grad_q[2].tile, left, s[2]);
    }
  }

 private:
  static constexpr int kM = components(L);

  /// Adds an octet's share to w and w'. Returns the s that this lane gives to the sum for dE/dQ.
  __device__ __forceinline__ static T expand(int octet, const Bell<T>* bells,
                                             const Radius<T>& radius, const Table& table, S& w) {
    const int lane = lane_index();
    const bool is_slope = lane / 4 % 2 == 1;
    const ValueSlope<T> low = radius.sensitivity(bells[octet * kOctet + lane % 4]);
    const ValueSlope<T> high = radius.sensitivity(bells[octet * kOctet + lane % 4 + 4]);
    if constexpr (kForces) {
      const Right<P> right =
          as_right<P>(is_slope ? low.slope : low.value, is_slope ? high.slope : high.value);
      const auto q = table.q(octet);
#pragma unroll
      for (int k = 0; k < P::kTerms * S::kTiles; ++k) {
        P::add_term(k / S::kTiles, w.tile[k % S::kTiles], q[k % S::kTiles], right);
      }
    }
    // Lane 8 e + n has s_n of edge e, and column g stands for the sensitivity 4 (g % 2) + g / 2.
    return __shfl_sync(kAllLanes, is_slope ? high.value : low.value,
                       lane % 4 * 8 + lane / 4 % 2 * 4 + lane / 8);
  }

  __device__ __forceinline__ void read(int centre) {
    S::for_each_slice([&](int n, auto size) {
      const int feature = own_feature<S>(n, g_.width);
      const T* const scalars = g_.scalars.data + offset_of(centre, g_.scalars.stride, feature);
      const T* const higher =
          g_.higher.data + offset_of(centre, g_.higher.stride,
                                     feature + (S::first_slice() + n) * (kM - 2) * S::kSlice);
#pragma unroll
      for (int m = 0; m < kM; ++m) {
        const auto pack =
            load_constant<Values<T, size>>(m == 0 ? scalars : higher + (m - 1) * 8 * size);
#pragma unroll
        for (int c = 0; c < size; ++c) rows_[m][n * S::kPack + c] = pack[c];
      }
    });
  }

  const Tensors<T>& g_;
  T rows_[kM][S::kOwn];
};

/// Puts the batch's edges to the chunk's centres into `kept` and the first lanes, and returns their
/// number. The others lead to ghosts or to other chunks.
template <class T, int kWarps>
__device__ __forceinline__ int keep_centres(const Range& chunk, Walker<T, kWarps>& walker,
                                            Edge<T>* kept) {
  const int row = walker.edge.row;
  const bool is_kept = walker.has_edge() && row >= chunk.begin && row < chunk.end;
  int count = 0;
  const int place = compact_place(is_kept, count);
  if (is_kept) kept[place] = walker.edge;
  if (count < walker.count) {
    __syncwarp();
    walker.edge = lane_index() < count ? kept[lane_index()] : no_edge<T>();
  }
  return count;
}

/// A warp for each sender. Each slice and band adds its own share of the forces, and with `kAdds`
/// of the input's gradient.
template <class Edges, class P, class S, int L, int kWarps, bool kForces, bool kAdds,
          class T = typename Edges::T>
__global__ void __launch_bounds__(kWarps* kWarp, 1)
    send_backward(const __grid_constant__ Job<T> job) {
  using Table = typename Edges::Table;
  constexpr int kRun = Edges::kRun;
  extern __shared__ __align__(16) char memory[];
  __shared__ SharedBasis<T> basis;
  __shared__ typename SenderProduct<P, S, kWarps>::Header header;
  __shared__ std::int16_t in_use_by_bin[kBins + 1];
  __shared__ int taken;
  const RowsInUse& in_use = job.q.in_use;
  SenderProduct<P, S, kWarps> product(job.input, job.dispatch, header,
                                      memory + kWarps * sizeof(typename Edges::Shared));
  if (threadIdx.x == 0) taken = 0;
  if (threadIdx.x <= kBins)
    in_use_by_bin[threadIdx.x] = in_use.by_bin[in_use.shortest == nullptr ? 0 : threadIdx.x];
  basis.fill(job.basis, Table::first_nu());
  Walker<T, kWarps> walker(job.graph, job.walk, taken);
  await_turn();  // for products, which come after the edges
  auto& batch = reinterpret_cast<typename Edges::Shared*>(memory)[uniform_warp_in_block()];
  EdgeTally<T> tally(job.graph, job.target);
  const int lane = lane_index();

  const auto rows_of_next = [&] {
    return __shfl_sync(kAllLanes, int{in_use_by_bin[in_use.bin(walker.next_shortest)]}, 0);
  };
  int next_rows = rows_of_next();
  const auto take_sender = [&] {
    const int rows = next_rows;
    Table table(job.q, job.table_of(walker.row), rows);
    next_rows = rows_of_next();
    if (kForces && walker.next_row >= 0)
      Table::prefetch_other(job.q, job.table_of(walker.next_row), next_rows);

    bool is_arranged = false;
    while (walker.next_batch()) {
      const int count = keep_centres(job.chunk, walker, batch.edge);
      if (count == 0) {
        walker.look_ahead();
        continue;
      }
      // A lane without an edge reads the G of one that has, so that 0 G is 0.
      const int centre =
          __shfl_sync(kAllLanes, walker.edge.row, min(lane, count - 1)) - job.chunk.begin;
      Edges edges(job.g, centre);
      const int later = __shfl_down_sync(kAllLanes, centre, kRun);
      const Vec3<T> d = walker.edge.d;
      walker.look_ahead();

      const Geometry<T> edge(job.basis, basis.window, {-d.x, -d.y, -d.z}, lane < count);
      batch.ahead[lane] = {edge.u, later};
      batch.radius[lane] = edge.radius;
      // dE/dQ is linear in the envelope, so that can carry the moment's weight.
      if constexpr (!kForces) {
        batch.radius[lane].envelope *= job.axis == 0 ? d.x : job.axis == 1 ? d.y : d.z;
      }
      const Reach reach(edge, Table::first_nu());
      const int end = reach.end();
      if (!is_arranged) table.arrange();
      is_arranged = true;
      __syncwarp();

#pragma unroll 1
      for (int first = 0; first < end; first += kRun)
        edges.add(batch, basis.bell, reach, first, first + kRun < end, table);
      __syncwarp();
      if constexpr (kForces) {
        // Reading the edge again spares the loop its registers.
        const Edge<T> own = batch.edge[lane];
        const T inverse_r = rsqrt(dot(own.d, own.d));
        const Vec3<T> u{-own.d.x * inverse_r, -own.d.y * inverse_r, -own.d.z * inverse_r};
        const Quad<T> sum = batch.gradient[lane];
        const Vec3<T> g = L == 0 ? Vec3<T>{sum[3] * u.x, sum[3] * u.y, sum[3] * u.z}
                                 : edge_gradient(u, inverse_r, sum[3], {sum[0], sum[1], sum[2]});
        tally.add(walker.row, End::neighbor, lane < end, own, {-g.x, -g.y, -g.z});
        __syncwarp();
      }
    }
    if constexpr (kForces) tally.end_atom(walker.row);
    if constexpr (kAdds) {
      product.give(walker.row, min(max(rows - Table::first_nu(), 0), kBand), table.grad_q);
    } else {
      table.write();
    }
  };
  while (true) {
    if (walker.next_atom()) {
      take_sender();
    } else if (!kAdds || !product.give_nothing()) {
      break;
    }
    if constexpr (kAdds) product.end_round();
  }
  if constexpr (kAdds) product.end();
  if constexpr (kForces) tally.end_warp();
}

/// With as many warps as the registers allow. Returns whether it adds to the input's gradient,
/// which takes much shared memory.
template <class P, int L, bool kNorms, bool kForces, class T>
bool launch_senders(const Piece<T>& piece, Job<T> job, cudaStream_t stream) {
  const Sliced& layout = job.q.layout;
  const auto run = [&](auto span, auto warps) {
    using S = Strip<T, decltype(span)>;
    using Edges = std::conditional_t<L == 0, ScalarEdges<P, S, kForces>,
                                     TensorEdges<P, S, L, kNorms, kForces>>;
    constexpr int kWarps = decltype(warps)::value;
    dim3 grid(1, ceil_div(layout.slices, S::kSlices), job.basis.bands());
    job.walk = Walk(piece.senders, kWarps, grid.y * grid.z);
    grid.x = job.walk.blocks;
    if (piece.outbox.rows != nullptr) {
      // A round's products are made in the next.
      const int owned = piece.graph.list.owned;
      job.dispatch = {piece.outbox, owned,
                      job.walk.last_turn(piece.senders.count - owned, kWarps) + 2};
    }
    constexpr int kForEdges = kWarps * sizeof(typename Edges::Shared);
    const int both = kForEdges + SenderProduct<P, S, kWarps>::bytes(job.input);
    constexpr bool kCan = kForces && S::kSlices == 1;
    const bool adds =
        kCan && job.input.weights != nullptr && both + kMostDeclared <= most_shared_bytes();
    if (adds) {
      // It leaves L1 no more than a chain does, and so loses nothing by starting after one.
      launch_early(send_backward<Edges, P, S, L, kWarps, kForces, kCan>,
                   {grid, kWarps * kWarp, both}, stream, job);
    } else {
      launch_with_shared(send_backward<Edges, P, S, L, kWarps, kForces, false>,
                         {grid, kWarps * kWarp, kForEdges}, stream, job);
    }
    return adds;
  };
  constexpr int kSlice = slice_for<T>(32);
  if constexpr (L == 0) {
    if (layout.slices > 1) return run(Span<kSlice, 2>{}, Constant<8>{});
  }
  if constexpr (sizeof(T) == 8) {
    return run(Span<kSlice, 1>{}, Constant<8>{});
  } else if (layout.slice == 16) {
    return run(Span<16, 1>{}, Constant < L < 2 ? 20 : 16 > {});
  } else if constexpr (L == 0) {
    return run(Span<32, 1>{}, Constant<12>{});
  } else if (layout.cut > 0) {
    return run(Span<32, 2, 16>{}, Constant < L == 3 ? 8 : 12 > {});
  } else {
    return run(Span<32, 1>{}, Constant < L == 3 ? 12 : 16 > {});
  }
}

}  // namespace

template <class T>
bool SenderKernels<T>::backward(const Piece<T>& piece, const Basis<T>& basis,
                                const Tensors<T>& tensors, const Tables<T>& q,
                                const InputGradient<T>& input, int axis, cudaStream_t stream) {
  bool has_added = false;
  for_each_part(tensors, q, [&](const Tensors<T>& g, const Tables<T>& part) {
    const Job<T> job{piece.graph,        {},           basis, piece.chunk, g, part, input,
                     piece.table_of_row, piece.target, axis,  {}};
    with_product<T>(piece.is_fast, [&](auto product) {
      const auto run = [&](auto l, auto has_norms) {
        using P = decltype(product);
        constexpr int kL = decltype(l)::value;
        constexpr bool kNorms = decltype(has_norms)::value;
        has_added = axis == kNoAxis ? launch_senders<P, kL, kNorms, true>(piece, job, stream)
                                    : launch_senders<P, kL, kNorms, false>(piece, job, stream);
      };
      if (tensors.norm_scales == nullptr) {
        with_constant<0, 3>(tensors.l_max, [&](auto l) { run(l, std::false_type{}); });
      } else {
        with_constant<1, 2>(tensors.l_max, [&](auto l) { run(l, std::true_type{}); });
      }
    });
  });
  return has_added;
}

template struct SenderKernels<float>;
template struct SenderKernels<double>;

}  // namespace halo::hipnn::gpu
