// A later scalar layer, forward: hippynn's envsum.
#include <algorithm>

#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/cuda/geometry.cuh"
#include "models/hipnn/cuda/octet_product.cuh"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Job {
  GraphView<T> graph;
  RowList centres;
  int first_centre;
  Basis<T> basis;
  MatrixView<T> z;
  Tables<T> env;
  EnvProduct<T> product;
};

/// (2) for a warp's 8 centres. They hold their env just as the tensor cores take a right operand.
__device__ __forceinline__ void multiply(const EnvProduct<float>& product,
                                         const Quad<float> (&env)[kBand], int in_use, int centre) {
  const int rows = __reduce_max_sync(kAllLanes, in_use);
  const auto* const weights = reinterpret_cast<const Quad<float>*>(product.weights) + lane_index();
  Quad<float> sums[1] = {};
#pragma unroll
  for (int first = 0; first < kBand; first += kQuad) {
    if (first >= rows) break;
    Quad<float> squares[kQuad][2];
#pragma unroll
    for (int k = 0; k < 2 * kQuad; ++k) {
      squares[k / 2][k % 2] = load_constant<Quad<float>>(weights + (2 * first + k) * kWarp);
    }
#pragma unroll
    for (int c = 0; c < kQuad; ++c) {
      add_products<Tf32Product<2>>(sums, squares[c], [&](int) { return env[first + c]; });
    }
  }
  const int output = lane_index() / 4 * 2;
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    const int row = __shfl_sync(kAllLanes, centre, (lane_index() % 4 * 2 + k) * 4);
    if (row < 0 || output >= product.out.stride) continue;
    store(product.out[row] + output, Values<float, 2>{{sums[0][k], sums[0][k + 2]}});
  }
}

/// env[nu][b] = sum over j of s_nu z_j[b]. A subwarp of kLanes lanes for each centre, and a lane
/// for each 16 bytes of features. Blocks along y share out the features, and along z the bands. A
/// lane first works out the sensitivities of an edge or two. The subwarp then takes these edges an
/// octet at a time, with those quads of sensitivities that the whole warp needs.
template <class T, int kLanes>
__global__ void __launch_bounds__(kBlock, 3) envsum(const __grid_constant__ Job<T> job) {
  constexpr int kPack = 16 / sizeof(T);
  using Pack = Values<T, kPack>;
  constexpr int kBatch = std::max(kLanes, kOctet);
  constexpr int kOwn = kBatch / kLanes;
  constexpr int kQuads = kBand / kQuad;
  struct Shared {
    Quad<T> s[kQuads][kBatch];
    Quad<int> row[kBatch / kQuad];            ///< -1 where there is no edge
    Quad<int> spare[kBatch / kQuad % 2 + 1];  ///< staggers the subwarps over the banks
  };
  __shared__ Shared all_shared[kBlock / kLanes];
  __shared__ SharedBasis<T> basis;
  Shared& shared = all_shared[threadIdx.x / kLanes];
  const int lane = lane_index() % kLanes;
  const int width = job.env.layout.slice;
  const int first_nu = static_cast<int>(blockIdx.z) * kBand;
  const int feature = (static_cast<int>(blockIdx.y) * kLanes + lane) * kPack;
  const T* const z = job.z.data + min(feature, width - kPack);

  basis.fill(job.basis, first_nu);
  await_turn();
  const std::int64_t place = thread_in_grid() / kLanes;
  const int centre = place < job.centres.count ? job.centres[static_cast<int>(place)] : -1;
  const Edge<T>* edges = job.graph.edge + job.graph.first_slot[max(centre, 0)] + lane;
  int left = centre < 0 ? 0 : job.graph.edge_count[centre];
  const int in_use = job.env.in_use[max(centre, 0)];
  Edge<T> ahead[kOwn];
  const auto read_ahead = [&] {
#pragma unroll
    for (int k = 0; k < kOwn; ++k) {
      ahead[k] = k * kLanes + lane < left ? load_once<Edge<T>>(edges + k * kLanes) : no_edge<T>();
    }
    constexpr int kLater = std::max(2 * kBatch, kWarp);
    if (lane % kOctet == 0 && kLater + lane < left) ptx::prefetch_to_l2(edges + kLater);
  };
  read_ahead();
  if (lane < kWarp / kOctet && lane * kOctet < left)
    ptx::prefetch_to_l2(edges + lane * (kOctet - 1));

  Pack env[kBand] = {};
  Pack rows[kOctet] = {};  // what was read before meets a sensitivity of zero
  const auto read_rows = [&](int first) {
#pragma unroll
    for (int k = 0; k < kOctet; ++k) {
      const int row = load<Quad<int>>(shared.row + first / kQuad + k / kQuad)[k % kQuad];
      ptx::load_if(row >= 0, ptx::row_in(z, row, job.z.stride), rows[k].value);
    }
  };
  while (__any_sync(kAllLanes, left > 0)) {
#pragma unroll
    for (int k = 0; k < kOwn; ++k) {
      const int edge = k * kLanes + lane;
      shared.row[edge / kQuad][edge % kQuad] = edge < left ? ahead[k].row : -1;
    }
    __syncwarp();
    read_rows(0);

    Radius<T> radius[kOwn];
    unsigned quads = 0;  // a bit for each that this lane's edges need
#pragma unroll
    for (int k = 0; k < kOwn; ++k) {
      const Geometry<T> edge(job.basis, basis.window, ahead[k].d, k * kLanes + lane < left);
      radius[k] = edge.radius;
      const int first = max(edge.first - first_nu, 0) / kQuad;
      const int end = (min(edge.end - first_nu, kBand) + kQuad - 1) / kQuad;
      if (first < end) quads |= (1U << end) - (1U << first);
    }
    left -= kBatch;
    edges += kBatch;
    read_ahead();
    // A byte for each octet of edges.
    const unsigned needed = __reduce_or_sync(kAllLanes, quads << lane / kOctet * 8);
#pragma unroll 1
    for (unsigned rest = (needed | needed >> 8 | needed >> 16 | needed >> 24) & 0xff; rest != 0;
         rest &= rest - 1) {
      const int quad = __ffs(static_cast<int>(rest)) - 1;
      const auto bells = load<Values<Bell<T>, kQuad>>(basis.bell + quad * kQuad);
#pragma unroll
      for (int k = 0; k < kOwn; ++k) {
        Quad<T> s;
#pragma unroll
        for (int c = 0; c < kQuad; ++c) s[c] = radius[k].sensitivity(bells[c]).value;
        store(&shared.s[quad][k * kLanes + lane], s);
      }
    }
    __syncwarp();

#pragma unroll 1
    for (int first = 0; first < kBatch && needed >> first != 0; first += kOctet) {
      if (first > 0) read_rows(first);
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        if ((needed >> first & 1U << quad) == 0) continue;
#pragma unroll
        for (int k = 0; k < kOctet; ++k) {
          const Quad<T> s = shared.s[quad][first + k];
#pragma unroll
          for (int c = 0; c < kQuad; ++c) add_scaled(env[quad * kQuad + c], s[c], rows[k]);
        }
      }
    }
    __syncwarp();
  }

  if constexpr (kLanes == kQuad && sizeof(T) == 4) {
    if (job.product.weights != nullptr) {
      return multiply(job.product, env, in_use, centre < 0 ? -1 : centre - job.first_centre);
    }
  }
  if (centre < 0 || feature >= width) return;
  T* const first = job.env[centre - job.first_centre] + first_nu * width + feature;
#pragma unroll
  for (int nu = 0; nu < kBand; ++nu) {
    if (nu % kQuad == 0 && first_nu + nu >= in_use) break;
    if (first_nu + nu < in_use) store(ptx::row_in(first, nu, width), env[nu]);
  }
}

}  // namespace

template <class T>
void EnvsumKernels<T>::sum_environment(const Piece<T>& piece, const Basis<T>& basis,
                                       const MatrixView<T>& z, const Tables<T>& env,
                                       const EnvProduct<T>& product, cudaStream_t stream) {
  const int packs = env.layout.slice * static_cast<int>(sizeof(T)) / 16;
  const int shift = packs <= 4 ? 0 : packs <= 8 ? 1 : packs <= 16 ? 2 : 3;
  with_constant<sizeof(T) == 8 ? 1 : 0, 3>(shift, [&](auto doublings) {
    constexpr int kLanes = kQuad << decltype(doublings)::value;
    dim3 grid = thread_each(std::int64_t{piece.centres.count} * kLanes);
    grid.y = ceil_div(packs, kLanes);
    grid.z = basis.bands();
    launch_early(envsum<T, kLanes>, grid, stream,
                 Job<T>{piece.graph, piece.centres, piece.chunk.begin, basis, z, env, product});
  });
}

template struct EnvsumKernels<float>;
template struct EnvsumKernels<double>;

}  // namespace halo::hipnn::gpu
