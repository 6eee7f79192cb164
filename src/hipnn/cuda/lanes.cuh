// What a lane holds, and how kernels are chosen by shape.
#pragma once

#include <type_traits>

#include "core/cuda/warp.cuh"
#include "hipnn/cuda/layout.h"

namespace halo::hipnn::gpu {

using namespace halo::cuda;

/// N values that move in 16-byte accesses.
template <class T, int N>
struct alignas(16) Values {
  T value[N];
  __device__ __forceinline__ T& operator[](int k) { return value[k]; }
  __device__ __forceinline__ const T& operator[](int k) const { return value[k]; }
};

template <class T>
using Quad = Values<T, kQuad>;

/// A *pack* is the features of one lane: as many as move in one access.
template <class T>
constexpr int kPack = 16 / sizeof(T);
template <class T>
using Pack = Values<T, kPack<T>>;

template <class V, class T>
__device__ __forceinline__ V load(const T* from) {
  return *reinterpret_cast<const V*>(from);
}

template <class V, class T>
__device__ __forceinline__ void store(T* to, const V& values) {
  *reinterpret_cast<V*>(to) = values;
}

template <class T, int N>
__device__ __forceinline__ void add_scaled(Values<T, N>& sum, T factor, const Values<T, N>& term) {
#pragma unroll
  for (int k = 0; k < N; ++k) sum[k] += factor * term[k];
}

template <class T, int N>
__device__ __forceinline__ T inner(const Values<T, N>& a, const Values<T, N>& b) {
  T sum = a[0] * b[0];
#pragma unroll
  for (int k = 1; k < N; ++k) sum += a[k] * b[k];
  return sum;
}

/// Starts copying 16 bytes to shared memory, or zeros where `from` is not to be read.
__device__ __forceinline__ void start_copy(void* to, const void* from, bool is_read) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
               "r"(is_read ? 16 : 0)
               : "memory");
}

/// Closes a group of this thread's copies, and waits for all but the last kPending groups.
template <int kPending>
__device__ __forceinline__ void advance_copies() {
  asm volatile("cp.async.commit_group;\ncp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Waits for this thread's copies.
__device__ __forceinline__ void finish_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

/// An edge's features are spread over a *subwarp* of kLanes lanes, so a warp works on 32 / kLanes
/// edges at once. Widths beyond a subwarp's go to further blocks along y.
template <class T, int kLanes>
struct Subwarp {
  static constexpr int kSubwarps = kWarp / kLanes;
  const int index = lane_index() / kLanes;
  const int lane = lane_index() % kLanes;
  const int feature = (static_cast<int>(blockIdx.y) * kLanes + lane) * kPack<T>;

  /// Adds up what the subwarps hold for the same features.
  __device__ __forceinline__ static void merge(Pack<T>& values) {
#pragma unroll
    for (int k = 0; k < kPack<T>; ++k) values[k] = lane_sum<kLanes>(values[k]);
  }
};

template <int N>
using Constant = std::integral_constant<int, N>;

/// Calls run(lanes in a subwarp, blocks along y) with the smallest subwarp that covers `width`.
/// Double precision has one size, which keeps the build short.
template <class T, class Run>
void with_subwarp(int width, Run run) {
  const int packs = width / kPack<T>;
  if constexpr (std::is_same_v<T, double>) {
    run(Constant<16>{}, ceil_div(packs, 16));
  } else if (packs <= 4) {
    run(Constant<4>{}, 1);
  } else if (packs <= 8) {
    run(Constant<8>{}, 1);
  } else if (packs <= 16) {
    run(Constant<16>{}, 1);
  } else {
    run(Constant<32>{}, ceil_div(packs, 32));
  }
}

/// Calls `run` with `value`, which lies in [kLowest, kHighest], as a constant.
template <int kLowest, int kHighest, class Run>
void with_constant(int value, Run run) {
  if constexpr (kLowest < kHighest) {
    if (value > kLowest) return with_constant<kLowest + 1, kHighest>(value, run);
  }
  run(Constant<kLowest>{});
}

struct Exponential {
  __device__ __forceinline__ float operator()(float x) const { return __expf(x); }
  __device__ __forceinline__ double operator()(double x) const { return exp(x); }
};

}  // namespace halo::hipnn::gpu
