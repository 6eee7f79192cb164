#include "models/hipnn/cuda/reduction.h"

#include "models/hipnn/cuda/invariants.cuh"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Job {
  Tensors<T> tensors;
  Invariants<T> j;
  RowList centres;
  int first_centre;
  int ahead;  ///< centres, to one whose team starts when this one ends
};

/// The components of one feature.
template <class T>
struct Components {
  T* scalar;
  T* higher;
  int stride;

  __device__ __forceinline__ T& operator[](int m) const {
    return m == 0 ? *scalar : *ptx::row_in(higher, m - 1, stride);
  }
};

/// A team's centre.
template <class T, int kLanes>
class Centre {
 public:
  __device__ __forceinline__ explicit Centre(const Job<T>& job)
      : job_(job), place_(kLanes == kWholeBlock ? blockIdx.x : thread_in_grid() / kLanes) {}

  /// Negative if the team has none.
  __device__ __forceinline__ int index(int later = 0) const {
    const int place = place_ + later;
    return place < job_.centres.count ? job_.centres[place] - job_.first_centre : -1;
  }

  __device__ __forceinline__ Components<T> tensors(int centre, int feature) const {
    const Tensors<T>& all = job_.tensors;
    const Sliced& layout = all.layout;
    const int first = feature & -layout.slice;
    const bool is_last = first + layout.slice == layout.slices * layout.slice;
    return {all.scalars[centre] + feature,
            all.higher[centre] + first * layout.rows + (feature - first),
            layout.slice - (is_last ? layout.cut : 0)};
  }

  /// Has the team bring a later centre's row into L2.
  __device__ __forceinline__ void prefetch_later(const MatrixView<T>& rows) const {
    const int later = index(job_.ahead);
    constexpr int kLine = 128 / sizeof(T);
    const int team = min(kLanes, static_cast<int>(blockDim.x));
#pragma unroll 1
    for (int k = Team<kLanes>::member() * kLine; later >= 0 && k < rows.stride; k += team * kLine) {
      ptx::prefetch_to_l2(rows[later] + k);
    }
  }

 private:
  const Job<T>& job_;
  int place_;
};

/// A thread for each feature. Where there are more, each sweep works out the others again.
template <class T, int L, int kLanes>
__global__ void __launch_bounds__(kWholeBlock, sizeof(T) == 4 ? 3 : 1)
    find_invariants(const __grid_constant__ Job<T> job) {
  const Centre<T, kLanes> centre(job);
  const int index = centre.index();
  const int width = job.tensors.width;
  const auto invariants_of = [&](int feature) {
    const Components<T> out = centre.tensors(max(index, 0), min(feature, width - 1));
    return PackOfInvariants<L, T, 1>(feature, [&](int m, int) { return out[m]; });
  };
  const auto first = invariants_of(Team<kLanes>::member());
  centre.prefetch_later(job.tensors.scalars);
  centre.prefetch_later(job.tensors.higher);
  write_invariants<L, kLanes, 1>(job.j, index, width, [&](auto visit) {
    visit(first);
#pragma unroll 1
    for (int a = first.feature + kLanes; kLanes == kWholeBlock && a < width; a += kLanes) {
      visit(invariants_of(a));
    }
  });
}

template <class T, int L, int kLanes>
__global__ void __launch_bounds__(kWholeBlock, sizeof(T) == 4 ? 2 : 1)
    differentiate_invariants(const __grid_constant__ Job<T> job) {
  const Centre<T, kLanes> centre(job);
  const int index = centre.index();
  centre.prefetch_later(job.tensors.scalars);
  centre.prefetch_later(job.tensors.higher);
  centre.prefetch_later(job.j.value);
  differentiate_tensors<L, kLanes>(job.j, index, job.tensors.width,
                                   [&](int feature) { return centre.tensors(index, feature); });
}

/// Launches kernel_for(l_max, lanes). A narrow layer's centres share a warp.
template <class T, class KernelFor>
void launch_teams(const Tensors<T>& tensors, const Invariants<T>& invariants, const Piece<T>& piece,
                  cudaStream_t stream, const KernelFor& kernel_for) {
  constexpr int kNarrow = 16;
  const bool is_narrow = tensors.width <= kNarrow;
  const int team = is_narrow ? kNarrow : std::min(kWholeBlock, round_up(tensors.width, kWarp));
  const int threads = std::max(team, kWarp);
  const Job<T> job{tensors, invariants, piece.centres, piece.chunk.begin,
                   2 * kWholeBlock * processor_count() / team};
  with_constant<0, 3>(tensors.l_max, [&](auto l) {
    launch(is_narrow ? kernel_for(l, Constant<kNarrow>{}) : kernel_for(l, Constant<kWholeBlock>{}),
           {dim3(ceil_div(piece.centres.count, threads / team)), threads}, stream, job);
  });
}

}  // namespace

template <class T>
void ReductionKernels<T>::reduce_to_invariants(const Tensors<T>& tensors,
                                               const Invariants<T>& invariants,
                                               const Piece<T>& piece, cudaStream_t stream) {
  launch_teams(tensors, invariants, piece, stream, [](auto l, auto lanes) {
    return find_invariants<T, decltype(l)::value, decltype(lanes)::value>;
  });
}

template <class T>
void ReductionKernels<T>::expand_invariants(const Tensors<T>& tensors,
                                            const Invariants<T>& invariants, const Piece<T>& piece,
                                            cudaStream_t stream) {
  launch_teams(tensors, invariants, piece, stream, [](auto l, auto lanes) {
    return differentiate_invariants<T, decltype(l)::value, decltype(lanes)::value>;
  });
}

template struct ReductionKernels<float>;
template struct ReductionKernels<double>;

}  // namespace halo::hipnn::gpu
