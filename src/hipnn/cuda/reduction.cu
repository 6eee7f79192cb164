#include "hipnn/cuda/reduction.h"

#include "hipnn/cuda/lanes.cuh"
#include "hipnn/formulas/harmonics.h"
#include "hipnn/formulas/invariants.h"

namespace halo::hipnn::gpu {
namespace {

/// Calls visit(row, k) for the model's k-th invariant, with `row` known at compile time.
template <int L, class Visit>
__device__ __forceinline__ void for_each_invariant(int n_max, Visit visit) {
  int k = 0;
#pragma unroll
  for (int row = 0; row < kInvariantRows; ++row) {
    if (keeps_invariant(row, L, n_max)) visit(row, k++);
  }
}

template <class T>
struct Job {
  Tensors<T> tensors;
  Invariants<T> j;
  RowList centres;
  int first_centre;
};

/// A warp's centre. Lanes stride over its features. The invariants cost less to compute again than
/// to keep, so each sweep over the features starts from the tensors, which L1 holds.
template <class T, int L>
struct Centre {
  using Row = T[kInvariantRows];

  const Job<T>& job;
  const int index = job.centres.rows[warp_in_grid()] - job.first_centre;
  T* const mean = job.j.moments[index];
  T* const inverse_deviation = mean + kInvariantRows;

  __device__ __forceinline__ T& tensor(int m, int a) const {
    const Tensors<T>& all = job.tensors;
    if (m == 0) return all.scalars[index][a];
    return all.higher[index][all.layout.place(0, a) + (m - 1) * all.layout.slice];
  }
  __device__ __forceinline__ T& stored(int k, int a) const {
    return job.j.value[index][k * job.tensors.width + a];
  }

  /// Calls visit(a, out, I) for the features below `end`.
  template <class Visit>
  __device__ __forceinline__ void sweep(int end, Visit visit) const {
#pragma unroll 1
    for (int a = lane_index(); a < end; a += kWarp) {
      T out[components(L)];
#pragma unroll
      for (int m = 0; m < components(L); ++m) out[m] = tensor(m, a);
      Row value;
      invariants<L, T>(out, value);
      visit(a, out, value);
    }
  }

  /// Turns each lane's partial sums into means over the features.
  __device__ __forceinline__ void average(Row& sum) const {
    for_each_invariant<L>(job.j.n_max,
                          [&](int row, int) { sum[row] = lane_sum(sum[row]) / T(job.j.features); });
  }
};

/// The invariants I of `out`, and with a group norm J = (I - mean I) / sqrt(var I + eps), as
/// [centres][K][F]. A warp for each centre, a lane for each feature.
template <class T, int L>
__global__ void __launch_bounds__(kBlock) find_invariants(const __grid_constant__ Job<T> job) {
  if (warp_in_grid() >= job.centres.count) return;
  const Centre<T, L> centre{job};
  const Invariants<T>& j = job.j;
  T mean[kInvariantRows] = {};
  T scale[kInvariantRows] = {};
  if (j.normalised) {
    centre.sweep(j.features, [&](int, const T*, const T* value) {
      for_each_invariant<L>(j.n_max, [&](int row, int) { mean[row] += value[row]; });
    });
    centre.average(mean);
    centre.sweep(j.features, [&](int, const T*, const T* value) {
      for_each_invariant<L>(j.n_max, [&](int row, int) {
        scale[row] += (value[row] - mean[row]) * (value[row] - mean[row]);
      });
    });
    centre.average(scale);
  }
  for_each_invariant<L>(j.n_max, [&](int row, int) {
    scale[row] = j.normalised ? 1 / sqrt(scale[row] + j.eps) : 1;
    if (lane_index() != 0) return;
    centre.mean[row] = mean[row];
    centre.inverse_deviation[row] = scale[row];
  });
  centre.sweep(job.tensors.width, [&](int a, const T*, const T* value) {
    for_each_invariant<L>(j.n_max, [&](int row, int k) {
      __stcg(&centre.stored(k, a), (value[row] - mean[row]) * scale[row]);
    });
  });
}

/// dE/dI = (dE/dJ - mean dE/dJ - J mean(J dE/dJ)) / sqrt(var I + eps), and from it dE/d out.
/// That replaces `out`. A warp for each centre, a lane for each feature.
template <class T, int L>
__global__ void __launch_bounds__(kBlock)
    differentiate_invariants(const __grid_constant__ Job<T> job) {
  if (warp_in_grid() >= job.centres.count) return;
  const Centre<T, L> centre{job};
  const Invariants<T>& j = job.j;
  const auto normalised = [&](const T* value, int row) {
    return (value[row] - centre.mean[row]) * centre.inverse_deviation[row];
  };
  T mean[kInvariantRows] = {};
  T overlap[kInvariantRows] = {};
  if (j.normalised) {
    centre.sweep(j.features, [&](int a, const T*, const T* value) {
      for_each_invariant<L>(j.n_max, [&](int row, int k) {
        mean[row] += centre.stored(k, a);
        overlap[row] += centre.stored(k, a) * normalised(value, row);
      });
    });
    centre.average(mean);
    centre.average(overlap);
  }
  // The padding's tensors are zero and stay so.
  centre.sweep(j.features, [&](int a, T* out, const T* value) {
    T grad_invariant[kInvariantRows] = {};
    for_each_invariant<L>(j.n_max, [&](int row, int k) {
      grad_invariant[row] =
          (centre.stored(k, a) - mean[row] - normalised(value, row) * overlap[row]) *
          centre.inverse_deviation[row];
    });
    invariants_gradient<L, T>(out, grad_invariant, out);
#pragma unroll
    for (int m = 0; m < components(L); ++m) centre.tensor(m, a) = out[m];
  });
}

}  // namespace

template <class T>
void ReductionKernels<T>::reduce_to_invariants(const Tensors<T>& tensors,
                                               const Invariants<T>& invariants,
                                               const Piece<T>& piece, cudaStream_t stream) {
  with_constant<0, 3>(tensors.l_max, [&](auto l) {
    launch(find_invariants<T, decltype(l)::value>, warp_each(piece.centres.count), stream,
           Job<T>{tensors, invariants, piece.centres, piece.chunk.begin});
  });
}

template <class T>
void ReductionKernels<T>::expand_invariants(const Tensors<T>& tensors,
                                            const Invariants<T>& invariants, const Piece<T>& piece,
                                            cudaStream_t stream) {
  with_constant<0, 3>(tensors.l_max, [&](auto l) {
    launch(differentiate_invariants<T, decltype(l)::value>, warp_each(piece.centres.count), stream,
           Job<T>{tensors, invariants, piece.centres, piece.chunk.begin});
  });
}

template struct ReductionKernels<float>;
template struct ReductionKernels<double>;

}  // namespace halo::hipnn::gpu
