#include "models/hipnn/cuda/reduction.h"

#include "models/hipnn/cuda/tensors.cuh"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Job {
  Tensors<T> tensors;
  Invariants<T> j;
  RowList centres;
  int first_centre;
  int ahead;  ///< centres, to one whose thread block starts when this one ends
};

constexpr int kMostThreads = 256;

/// A thread block's centre. Each thread keeps one feature in registers. Where there are more, each
/// sweep works out the others again.
template <class T, int L>
class Centre {
 public:
  struct Feature {
    T out[components(L)];
    T value[kInvariantRows];
  };
  using Row = Values<T, kPaddedInvariants>;
  static_assert(kInvariantRows <= kPaddedInvariants && kPaddedInvariants == 16);

  const int index;

  __device__ __forceinline__ explicit Centre(const Job<T>& job)
      : index(job.centres[static_cast<int>(blockIdx.x)] - job.first_centre),
        job_(job),
        first_(feature(min(static_cast<int>(threadIdx.x), job.tensors.width - 1))) {}

  __device__ __forceinline__ T& tensor(int m, int a) const {
    const Tensors<T>& all = job_.tensors;
    if (m == 0) return all.scalars[index][a];
    const int slice = all.layout.slice;
    const int stride =
        (a | (slice - 1)) + 1 < all.layout.slices * slice ? slice : slice - all.layout.cut;
    return all.higher[index][(a & -slice) * all.layout.rows + (a & (slice - 1)) + (m - 1) * stride];
  }
  __device__ __forceinline__ T& stored(int k, int a) const {
    return job_.j.value[index][k * job_.tensors.width + a];
  }

  /// Has the thread block bring a later centre's row into L2.
  __device__ __forceinline__ void prefetch_later(const MatrixView<T>& rows) const {
    const int place = static_cast<int>(blockIdx.x) + job_.ahead;
    if (place >= job_.centres.count) return;
    const T* const row = rows[job_.centres[place] - job_.first_centre];
    constexpr int kLine = 128 / sizeof(T);
#pragma unroll 1
    for (int k = threadIdx.x * kLine; k < rows.stride; k += blockDim.x * kLine)
      ptx::prefetch_to_l2(row + k);
  }

  /// Calls visit(a, feature) for this thread's features below `end`.
  template <class Visit>
  __device__ __forceinline__ void sweep(int end, Visit visit) const {
    if (threadIdx.x < end) visit(static_cast<int>(threadIdx.x), first_);
#pragma unroll 1
    for (int a = threadIdx.x + kMostThreads; a < end; a += kMostThreads) visit(a, feature(a));
  }

  /// Turns each thread's partial sums into means over the features. Each call needs its own `sums`.
  __device__ __forceinline__ Row average(Row row, Row (&sums)[kMostThreads / kWarp + 1]) const {
#pragma unroll
    for (int level = 0; level < 4; ++level) {
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        if (k < 8 >> level) row[k] = fold(1 << level, row[2 * k], row[2 * k + 1]);
      }
    }
    T total = lane_sum<16>(row[0]);
    if (blockDim.x > kWarp) {
      if (lane_index() < 16) sums[1 + warp_in_block()][lane_index()] = total;
      __syncthreads();
      total = 0;
      for (int warp = 0; warp < blockDim.x / kWarp; ++warp)
        total += sums[1 + warp][lane_index() % 16];
    }
    if (threadIdx.x < 16) sums[0][threadIdx.x] = total / T(job_.j.features);
    __syncthreads();
    return sums[0];
  }

 private:
  __device__ __forceinline__ Feature feature(int a) const {
    Feature found;
#pragma unroll
    for (int m = 0; m < components(L); ++m) found.out[m] = tensor(m, a);
    invariants<L, T>(found.out, found.value);
    return found;
  }

  const Job<T>& job_;
  Feature first_;
};

/// The invariants I of `out`, and with a group norm J = (I - mean I) / sqrt(var I + eps), as
/// [centres][K][F]. A thread block for each centre, a thread for each feature.
template <class T, int L>
__global__ void __launch_bounds__(kMostThreads, sizeof(T) == 4 ? 3 : 1)
    find_invariants(const __grid_constant__ Job<T> job) {
  using Row = typename Centre<T, L>::Row;
  __shared__ Row sums[2][kMostThreads / kWarp + 1];
  const Centre<T, L> centre(job);
  const Invariants<T>& j = job.j;
  centre.prefetch_later(job.tensors.scalars);
  centre.prefetch_later(job.tensors.higher);
  Row mean{};
  Row scale{};
  if (j.normalised) {
    centre.sweep(j.features, [&](int, const auto& feature) {
      for_each_invariant<L>(j.n_max, [&](int row, int) { mean[row] += feature.value[row]; });
    });
    mean = centre.average(mean, sums[0]);
    centre.sweep(j.features, [&](int, const auto& feature) {
      for_each_invariant<L>(j.n_max, [&](int row, int) {
        scale[row] += (feature.value[row] - mean[row]) * (feature.value[row] - mean[row]);
      });
    });
    scale = centre.average(scale, sums[1]);
  }
  for_each_invariant<L>(
      j.n_max, [&](int row, int) { scale[row] = j.normalised ? rsqrt(scale[row] + j.eps) : 1; });
  if (threadIdx.x == 0) store(j.moments[centre.index], Values<Row, 2>{{mean, scale}});
  centre.sweep(job.tensors.width, [&](int a, const auto& feature) {
    for_each_invariant<L>(j.n_max, [&](int row, int k) {
      centre.stored(k, a) = (feature.value[row] - mean[row]) * scale[row];
    });
  });
}

/// dE/dI = (dE/dJ - J mean(J dE/dJ)) / sqrt(var I + eps), and from it dE/d out.
/// That replaces `out`; the weights have left dE/dJ no mean.
/// A thread block for each centre, a thread for each feature.
template <class T, int L>
__global__ void __launch_bounds__(kMostThreads, sizeof(T) == 4 ? 2 : 1)
    differentiate_invariants(const __grid_constant__ Job<T> job) {
  using Row = typename Centre<T, L>::Row;
  __shared__ Row sums[1][kMostThreads / kWarp + 1];
  const Centre<T, L> centre(job);
  const Invariants<T>& j = job.j;
  const auto moments = load_constant<Values<Row, 2>>(j.moments[centre.index]);
  const auto normalised = [&](const auto& feature, int row) {
    return (feature.value[row] - moments[0][row]) * moments[1][row];
  };
  using Gradients = Values<T, kInvariantRows>;
  const auto read_gradients = [&](int a) {
    Gradients grad{};
    for_each_invariant<L>(j.n_max, [&](int row, int k) { grad[row] = centre.stored(k, a); });
    return grad;
  };
  const Gradients first = read_gradients(min(static_cast<int>(threadIdx.x), j.features - 1));
  const auto gradients = [&](int a) { return a < kMostThreads ? first : read_gradients(a); };
  centre.prefetch_later(job.tensors.scalars);
  centre.prefetch_later(job.tensors.higher);
  centre.prefetch_later(j.value);
  Row overlap{};
  if (j.normalised) {
    centre.sweep(j.features, [&](int a, const auto& feature) {
      const Gradients grad = gradients(a);
#pragma unroll
      for (int row = 0; row < kInvariantRows; ++row)
        overlap[row] += grad[row] * normalised(feature, row);
    });
    overlap = centre.average(overlap, sums[0]);
  }
  // The padding's tensors are zero and stay so.
  centre.sweep(j.features, [&](int a, auto feature) {
    Gradients grad = gradients(a);
#pragma unroll
    for (int row = 0; row < kInvariantRows; ++row) {
      grad[row] = (grad[row] - normalised(feature, row) * overlap[row]) * moments[1][row];
    }
    invariants_gradient<L, T>(feature.out, grad.value, feature.out);
#pragma unroll
    for (int m = 0; m < components(L); ++m) centre.tensor(m, a) = feature.out[m];
  });
}

template <class T>
Grid grid_for(const Tensors<T>& tensors, const Piece<T>& piece) {
  return {dim3(piece.centres.count), std::min(kMostThreads, round_up(tensors.width, kWarp))};
}

template <class T>
Job<T> job_for(const Tensors<T>& tensors, const Invariants<T>& invariants, const Piece<T>& piece) {
  const int resident = 2 * kMostThreads * processor_count() / grid_for(tensors, piece).threads;
  return {tensors, invariants, piece.centres, piece.chunk.begin, resident};
}

}  // namespace

template <class T>
void ReductionKernels<T>::reduce_to_invariants(const Tensors<T>& tensors,
                                               const Invariants<T>& invariants,
                                               const Piece<T>& piece, cudaStream_t stream) {
  with_constant<0, 3>(tensors.l_max, [&](auto l) {
    launch(find_invariants<T, decltype(l)::value>, grid_for(tensors, piece), stream,
           job_for(tensors, invariants, piece));
  });
}

template <class T>
void ReductionKernels<T>::expand_invariants(const Tensors<T>& tensors,
                                            const Invariants<T>& invariants, const Piece<T>& piece,
                                            cudaStream_t stream) {
  with_constant<0, 3>(tensors.l_max, [&](auto l) {
    launch(differentiate_invariants<T, decltype(l)::value>, grid_for(tensors, piece), stream,
           job_for(tensors, invariants, piece));
  });
}

template struct ReductionKernels<float>;
template struct ReductionKernels<double>;

}  // namespace halo::hipnn::gpu
