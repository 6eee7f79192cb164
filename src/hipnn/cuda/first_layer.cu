// The first layer's sums. Its input only says which element a neighbour is, so no features move
// along edges. A warp takes one centre, and one element of its neighbours after another. The
// environment of that element, env[m][nu], is one tile of a tensor-core product, and is multiplied
// by the element's V before the next element begins. Any order of the edges gives the right sums,
// and it is fastest when those of one element lie together.
#include "core/cuda/edge_tally.cuh"
#include "hipnn/cuda/octet_sums.cuh"
#include "hipnn/cuda/tensors.cuh"

namespace halo::hipnn::gpu {
namespace {

constexpr int kRows = components(3);  ///< of a tile: all components that any layer has
constexpr int kGroup = 16;            ///< features that lanes take a quad at a time

template <class T>
struct Job {
  GraphView<T> graph;
  Walk walk;
  int first_centre;
  Basis<T> basis;
  ElementWeights<T> weights;
  Tensors<T> tensors;
  MatrixView<T> one_hot;
  ForceTarget target;

  __device__ __forceinline__ int groups() const { return (tensors.width + kGroup - 1) / kGroup; }

  /// This lane's quad of `all`, for the first group of features.
  __device__ __forceinline__ const Quad<T>* weights_of(const T* all, int element, int octet) const {
    return reinterpret_cast<const Quad<T>*>(all) +
           (element * basis.octets + octet) * groups() * kWarp + lane_index();
  }

  /// Calls visit(element, lanes) for each element among a batch's neighbours.
  template <class Visit>
  __device__ __forceinline__ void for_each_element(const Walker<T>& walker, Visit visit) const {
    const int mine = weights.elements == 1 ? 0 : graph.element_of_row[walker.edge.row];
    for (unsigned rest = __ballot_sync(kAllLanes, walker.has_edge); rest != 0;) {
      const int element = __shfl_sync(kAllLanes, mine, __ffs(rest) - 1);
      const unsigned lanes = __ballot_sync(kAllLanes, mine == element) & rest;
      visit(element, lanes);
      rest &= ~lanes;
    }
  }
};

/// env[m][nu] = sum over the neighbours of one element of Y_m s_nu, and out[m][a] += env V.
/// A warp for each centre. Blocks along y take kGroups groups of features each.
template <class P, int kGroups, class T = typename P::Real>
__global__ void __launch_bounds__(kBlock) first_forward(const __grid_constant__ Job<T> job) {
  // The spare quad of a row staggers the rows over the banks.
  struct Shared {
    Radius<T> radius[kWarp];
    union {
      Values<T, kRows + kQuad> y[kWarp];
      Values<T, kWarp + kQuad> out[kRows];
    };
  };
  __shared__ Shared all_shared[kWarpsPerBlock];
  Shared& shared = all_shared[warp_in_block()];
  const int lane = lane_index();
  const int g = lane / 4;
  const int t = lane % 4;
  const int first_group = static_cast<int>(blockIdx.y) * kGroups;
  const int groups = job.groups() - first_group;

  for (Walker<T> walker(job.graph, job.walk); walker.next_atom();) {
    Quad<T> out[kGroups][2] = {};
    for (int pass = 0; pass < job.basis.passes(); ++pass) {
      if (pass > 0) walker.rewind();
      Quad<T> env[kOctetsInPass][1] = {};
      unsigned filled = 0;  // the octets of env that hold anything
      int current = 0;
      const auto apply_weights = [&] {
#pragma unroll
        for (int octet = 0; octet < kOctetsInPass; ++octet) {
          if ((filled >> octet & 1) == 0) continue;
          const Left<P> left = as_left<P>(env[octet][0]);
          env[octet][0] = {};
          const Quad<T>* v =
              job.weights_of(job.weights.forward, current, pass * kOctetsInPass + octet);
#pragma unroll
          for (int n = 0; n < kGroups; ++n) {
            if (n >= groups) break;
            const Quad<T> weight = v[(first_group + n) * kWarp];
            P::add(out[n][0], left, as_right<P>(weight[0], weight[1]));
            P::add(out[n][1], left, as_right<P>(weight[2], weight[3]));
          }
        }
        filled = 0;
      };

      while (walker.next_batch()) {
        const Geometry<T> edge(job.basis, walker.edge.d, walker.has_edge);
        shared.radius[lane] = edge.radius;
        with_constant<0, 3>(job.tensors.l_max, [&](auto l) {
          Values<T, padded(components(l))> y{};
          harmonics<l, T>(edge.u, y.value);
          store(shared.y[lane].value, y);
        });
        __syncwarp();
        job.for_each_element(walker, [&](int element, unsigned lanes) {
          if (element != current) apply_weights();
          current = element;
#pragma unroll 1
          for (int first = 0; first < kWarp && lanes >> first != 0; first += kOctet) {
            const unsigned these = lanes & 0xffU << first;
            const OctetSums<P, 1> sums(job.basis, pass, edge.octets_of(these >> lane & 1));
            if (sums.octets == 0) continue;
            filled |= sums.octets;
            const int k = first + 2 * t;
            Radius<T> even = shared.radius[k];
            Radius<T> odd = shared.radius[k + 1];
            if ((these >> k & 1) == 0) even.envelope = 0;
            if ((these >> k & 2) == 0) odd.envelope = 0;
            // Rows beyond M hold anything, and reach only the same rows of out.
            sums.collect({{{shared.y[k][g], shared.y[k + 1][g], shared.y[k][g + 8],
                            shared.y[k + 1][g + 8]}}},
                         even, odd, env);
          }
        });
        __syncwarp();
      }
      apply_weights();
    }

    // The reduction needs all components of a feature in one lane.
    const int centre = walker.row - job.first_centre;
#pragma unroll
    for (int pair = 0; pair < kGroups; pair += 2) {
      if (pair >= groups) break;
#pragma unroll
      for (int n = 0; n < 2; ++n) {
        const auto& [left, right] = out[pair + n];
        store(&shared.out[g][n * kGroup + 4 * t], Quad<T>{{left[0], left[1], right[0], right[1]}});
        store(&shared.out[g + 8][n * kGroup + 4 * t],
              Quad<T>{{left[2], left[3], right[2], right[3]}});
      }
      __syncwarp();
      with_constant<0, 3>(job.tensors.l_max, [&](auto l) {
        T mine[components(l)];
#pragma unroll
        for (int m = 0; m < components(l); ++m) mine[m] = shared.out[m][lane];
        write_tensors<l>(job.tensors, centre, (first_group + pair) * kGroup + lane, mine);
      });
      __syncwarp();
    }
    if (blockIdx.y != 0) continue;
    for (int element = lane; element < job.one_hot.stride; element += kWarp) {
      job.one_hot[centre][element] = element == job.graph.element_of_row[walker.row] ? 1 : 0;
    }
  }
}

/// dE/d env[m][nu] = sum over a of G[m][a] V[nu][a], for one element and pass.
template <class P, class T>
__device__ __forceinline__ void differentiate_weights(const Job<T>& job, int centre, int element,
                                                      int pass,
                                                      Left<P> (&grad_env)[kOctetsInPass][1]) {
  const Tensors<T>& tensors = job.tensors;
  const int g = lane_index() / 4;
  const int rows = components(tensors.l_max);
  const int octets = job.basis.octets - pass * kOctetsInPass;
  const Quad<T>* const v = job.weights_of(job.weights.backward, element, pass * kOctetsInPass);
  Quad<T> sum[kOctetsInPass] = {};
#pragma unroll 2
  for (int n = 0; n < job.groups(); ++n) {
    const int feature = n * kGroup + lane_index() % 4 * kQuad;
    const auto read = [&](int m) {
      const bool exists = m < rows && feature < tensors.width;
      return exists ? load<Quad<T>>(tensors.out[centre] + m * tensors.width + feature) : Quad<T>{};
    };
    Quad<T> upper = read(g);
    Quad<T> lower = read(g + 8);
    if (tensors.norm_scales != nullptr) {
      const Quad<T> grad_y = read(0);
      if (g > 0) multiply_by(upper, grad_y);
      multiply_by(lower, grad_y);
    }
    const Left<P> first = as_left<P>({{upper[0], upper[1], lower[0], lower[1]}});
    const Left<P> second = as_left<P>({{upper[2], upper[3], lower[2], lower[3]}});
#pragma unroll
    for (int octet = 0; octet < kOctetsInPass; ++octet) {
      if (octet >= octets) break;
      const Quad<T> weight = v[(octet * job.groups() + n) * kWarp];
      P::add(sum[octet], first, as_right<P>(weight[0], weight[1]));
      P::add(sum[octet], second, as_right<P>(weight[2], weight[3]));
    }
  }
#pragma unroll
  for (int octet = 0; octet < kOctetsInPass; ++octet) grad_env[octet][0] = as_left<P>(sum[octet]);
}

/// dE/dY_m = sum over nu of s_nu dE/d env[m][nu], and dE/dr likewise with Y_m s'_nu; then forces.
/// A warp for each centre. Blocks along y take a pass each.
template <class P, class T = typename P::Real>
__global__ void __launch_bounds__(kBlock) first_backward(const __grid_constant__ Job<T> job) {
  struct Shared {
    Radius<T> radius[kWarp];
    Values<Values<T, 2>, kRows + 2> grad_y[kWarp];  ///< with s_nu, and with s'_nu
    typename EdgeTally<T>::Shared tally;
  };
  __shared__ Shared all_shared[kWarpsPerBlock];
  Shared& shared = all_shared[warp_in_block()];
  EdgeTally<T> tally(job.target, job.graph.list, shared.tally);
  const int lane = lane_index();
  const int g = lane / 4;
  const auto pass = static_cast<int>(blockIdx.y);

  for (Walker<T> walker(job.graph, job.walk); walker.next_atom();) {
    if (const int next = walker.row_after(1); next >= 0) {
      prefetch_row(job.tensors.out[next - job.first_centre], job.tensors.out.stride);
    }
    Left<P> grad_env[kOctetsInPass][1];
    int current = -1;
    while (walker.next_batch()) {
      const Geometry<T> edge(job.basis, walker.edge.d, walker.has_edge);
      shared.radius[lane] = edge.radius;
      __syncwarp();
      job.for_each_element(walker, [&](int element, unsigned lanes) {
        if (element != current) {
          differentiate_weights<P>(job, walker.row - job.first_centre, element, pass, grad_env);
        }
        current = element;
#pragma unroll 1
        for (int first = 0; first < kWarp && lanes >> first != 0; first += kOctet) {
          const unsigned these = lanes & 0xffU << first;
          if (these == 0) continue;
          const OctetSums<P, 1> sums(job.basis, pass, edge.octets_of(these >> lane & 1));
          Quad<T> value[1] = {};
          Quad<T> slope[1] = {};
          sums.expand(grad_env, shared.radius[first + g], value, slope);
#pragma unroll
          for (int c = 0; c < kQuad; ++c) {
            const int k = first + lane % 4 * 2 + c % 2;
            if (these >> k & 1) shared.grad_y[k][g + c / 2 * 8] = {{value[0][c], slope[0][c]}};
          }
        }
      });
      __syncwarp();

      Vec3<T> gradient;
      with_constant<0, 3>(job.tensors.l_max, [&](auto l) {
        T y[components(l)];
        T grad_y[components(l)];
        T grad_r = 0;
        harmonics<l, T>(edge.u, y);
#pragma unroll
        for (int m = 0; m < components(l); ++m) {
          grad_y[m] = shared.grad_y[lane][m][0];
          grad_r += y[m] * shared.grad_y[lane][m][1];
        }
        gradient = edge_gradient(edge.u, edge.inverse_r, grad_r,
                                 harmonics_gradient<l, T>(edge.u, grad_y));
      });
      tally.add(walker.row, tally.kCentre, walker.has_edge, walker.edge, gradient);
    }
    tally.end_atom(walker.row);
  }
  tally.end_warp();
}

template <class T>
Job<T> make_job(const Piece<T>& piece, const Basis<T>& basis, const ElementWeights<T>& weights,
                const Tensors<T>& tensors, int across) {
  const Walk walk(piece.centres, kWarpsPerBlock, knob("K_FIRST_BLOCKS", 5), knob("K_FIRST_ATOMS", 4), across);
  return {piece.graph, walk, piece.chunk.begin, basis, weights, tensors, {}, piece.target};
}

}  // namespace

template <class T>
void FirstLayerKernels<T>::forward(const Piece<T>& piece, const Basis<T>& basis,
                                   const ElementWeights<T>& weights, const Tensors<T>& tensors,
                                   const MatrixView<T>& one_hot, cudaStream_t stream) {
  const auto run = [&](auto groups) {
    const int across = ceil_div(tensors.width, groups * kGroup);
    Job<T> job = make_job(piece, basis, weights, tensors, across);
    job.one_hot = one_hot;
    with_product<T>(piece.is_fast, [&](auto product) {
      launch(first_forward<decltype(product), decltype(groups)::value>,
             dim3(job.walk.blocks(), across), stream, job);
    });
  };
  // More features to a warp repeat the edges less often, and take more registers.
  if (sizeof(T) == 8 || (tensors.width > 2 * kGroup && tensors.width <= knob("K_FIRST_4", 64))) return run(Constant<4>{});
  if constexpr (sizeof(T) == 4) {
    tensors.width <= 2 * kGroup ? run(Constant<2>{}) : run(Constant<8>{});
  }
}

template <class T>
void FirstLayerKernels<T>::backward(const Piece<T>& piece, const Basis<T>& basis,
                                    const ElementWeights<T>& weights, const Tensors<T>& tensors,
                                    cudaStream_t stream) {
  const Job<T> job = make_job(piece, basis, weights, tensors, basis.passes());
  with_product<T>(piece.is_fast, [&](auto product) {
    launch(first_backward<decltype(product)>, dim3(job.walk.blocks(), basis.passes()), stream, job);
  });
}

template struct FirstLayerKernels<float>;
template struct FirstLayerKernels<double>;

}  // namespace halo::hipnn::gpu
