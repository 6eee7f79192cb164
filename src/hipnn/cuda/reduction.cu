#include "hipnn/cuda/reduction.h"

#include "hipnn/cuda/tensors.cuh"
#include "hipnn/formulas/invariants.h"

namespace halo::hipnn::gpu {
namespace {

/// Forward, y = reduction(out) and out <- dy/d out. Backward, out <- grad_y dy/d out, which is G.
/// A thread for each pack of each centre's features.
template <class T, int L, bool kBackward>
__global__ void __launch_bounds__(kBlock) apply_norms(Tensors<T> tensors, int centres) {
  const int packs = tensors.width / kPack<T>;
  const int centre = static_cast<int>(thread_in_grid() / packs);
  const int feature = static_cast<int>(thread_in_grid() % packs) * kPack<T>;
  if (centre >= centres) return;
  LaneTensors<L, T> out;
  if constexpr (kBackward) {
    out.read_gradient(tensors, centre, feature);
  } else {
    out.read(tensors, centre, feature);
    out.reduce(tensors, centre, feature);
  }
  out.write(tensors, centre, feature);
}

template <bool kBackward, class T>
void launch_norms(const Tensors<T>& tensors, int centres, cudaStream_t stream) {
  with_constant<1, 2>(tensors.l_max, [&](auto l) {
    launch(apply_norms<T, decltype(l)::value, kBackward>,
           thread_each(std::int64_t{centres} * tensors.width / kPack<T>), stream, tensors, centres);
  });
}

/// Calls visit(row, k) for the model's k-th invariant, with `row` known at compile time.
template <int L, class Visit>
__device__ __forceinline__ void for_each_invariant(int n_max, Visit visit) {
  int k = 0;
#pragma unroll
  for (int row = 0; row < kInvariantRows; ++row) {
    if (keeps_invariant(row, L, n_max)) visit(row, k++);
  }
}

/// Turns each thread's partial sums into means over the block's `features`.
template <class T, int N>
__device__ __forceinline__ void block_mean(T (&sum)[N], int features) {
  __shared__ T of_warp[N][kWarpsPerBlock];
#pragma unroll
  for (int k = 0; k < N; ++k) {
    const T total = lane_sum(sum[k]);
    if (lane_index() == 0) of_warp[k][warp_in_block()] = total;
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < N; ++k) {
    sum[k] = 0;
#pragma unroll
    for (int warp = 0; warp < kWarpsPerBlock; ++warp) sum[k] += of_warp[k][warp];
    sum[k] /= T(features);
  }
  __syncthreads();
}

/// The invariants I of `out`, and with a group norm J = (I - mean I) / sqrt(var I + eps), as
/// [centres][K][F]. A thread block for each centre, whose threads stride over the features.
template <class T, int L>
__global__ void __launch_bounds__(kBlock) find_invariants(Tensors<T> tensors, Invariants<T> j) {
  const int centre = static_cast<int>(blockIdx.x);
  const int width = tensors.width;
  T* const stored = j.value[centre];
  T mean[kInvariantRows] = {};
  for (int a = threadIdx.x; a < width; a += kBlock) {
    T out[components(L)];
#pragma unroll
    for (int m = 0; m < components(L); ++m)
      out[m] = *LaneTensors<L, T>::place(tensors, centre, m, a);
    T value[kInvariantRows];
    invariants<L, T>(out, value);  // zero in the padding
    for_each_invariant<L>(j.n_max, [&](int row, int k) {
      stored[k * width + a] = value[row];
      mean[row] += value[row];
    });
  }
  if (!j.normalised) return;
  block_mean(mean, j.features);

  T variance[kInvariantRows] = {};
  for (int a = threadIdx.x; a < j.features; a += kBlock) {
    for_each_invariant<L>(j.n_max, [&](int row, int k) {
      const T deviation = stored[k * width + a] - mean[row];
      variance[row] += deviation * deviation;
    });
  }
  block_mean(variance, j.features);

  for (int a = threadIdx.x; a < j.features; a += kBlock) {
    T deviation[kInvariantRows];
    for_each_invariant<L>(
        j.n_max, [&](int row, int k) { deviation[row] = stored[k * width + a] - mean[row]; });
    for_each_invariant<L>(j.n_max, [&](int row, int k) {
      const T inverse_deviation = 1 / sqrt(variance[row] + j.eps);
      stored[k * width + a] = deviation[row] * inverse_deviation;
      if (a == 0) j.inverse_deviation[centre][k] = inverse_deviation;
    });
  }
}

/// dE/dI = (dE/dJ - mean dE/dJ - J mean(J dE/dJ)) / sqrt(var I + eps), and from it dE/d out.
/// That replaces `out`. A thread block for each centre, whose threads stride over the features.
template <class T, int L>
__global__ void __launch_bounds__(kBlock)
    differentiate_invariants(Tensors<T> tensors, Invariants<T> j) {
  const int centre = static_cast<int>(blockIdx.x);
  const int width = tensors.width;
  const T* const value = j.value[centre];
  const T* const grad_value = j.grad_value[centre];
  T mean[kInvariantRows] = {};
  T overlap[kInvariantRows] = {};
  if (j.normalised) {
    for (int a = threadIdx.x; a < j.features; a += kBlock) {
      for_each_invariant<L>(j.n_max, [&](int row, int k) {
        mean[row] += grad_value[k * width + a];
        overlap[row] += grad_value[k * width + a] * value[k * width + a];
      });
    }
    block_mean(mean, j.features);
    block_mean(overlap, j.features);
  }

  // The padding's tensors are zero and stay so.
  for (int a = threadIdx.x; a < j.features; a += kBlock) {
    T grad_invariant[kInvariantRows] = {};
    for_each_invariant<L>(j.n_max, [&](int row, int k) {
      grad_invariant[row] = grad_value[k * width + a];
      if (j.normalised) {
        grad_invariant[row] =
            (grad_invariant[row] - mean[row] - value[k * width + a] * overlap[row]) *
            j.inverse_deviation[centre][k];
      }
    });
    T out[components(L)];
#pragma unroll
    for (int m = 0; m < components(L); ++m)
      out[m] = *LaneTensors<L, T>::place(tensors, centre, m, a);
    invariants_gradient<L, T>(out, grad_invariant, out);
#pragma unroll
    for (int m = 0; m < components(L); ++m)
      *LaneTensors<L, T>::place(tensors, centre, m, a) = out[m];
  }
}

}  // namespace

template <class T>
void ReductionKernels<T>::reduce_by_norms(const Tensors<T>& tensors, int centres,
                                          cudaStream_t stream) {
  launch_norms<false>(tensors, centres, stream);
}

template <class T>
void ReductionKernels<T>::expand_by_norms(const Tensors<T>& tensors, int centres,
                                          cudaStream_t stream) {
  launch_norms<true>(tensors, centres, stream);
}

template <class T>
void ReductionKernels<T>::reduce_to_invariants(const Tensors<T>& tensors,
                                               const Invariants<T>& invariants, int centres,
                                               cudaStream_t stream) {
  with_constant<0, 3>(tensors.l_max, [&](auto l) {
    launch(find_invariants<T, decltype(l)::value>, dim3(centres), stream, tensors, invariants);
  });
}

template <class T>
void ReductionKernels<T>::expand_invariants(const Tensors<T>& tensors,
                                            const Invariants<T>& invariants, int centres,
                                            cudaStream_t stream) {
  with_constant<0, 3>(tensors.l_max, [&](auto l) {
    launch(differentiate_invariants<T, decltype(l)::value>, dim3(centres), stream, tensors,
           invariants);
  });
}

template struct ReductionKernels<float>;
template struct ReductionKernels<double>;

}  // namespace halo::hipnn::gpu
