// Helpers for kernels that give each atom a warp.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/cuda/runtime.h"

namespace halo::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffU;
constexpr int kWarpsPerBlock = 4;
constexpr int kBlock = kWarpsPerBlock * kWarp;

__device__ __forceinline__ int lane_index() {
  return static_cast<int>(threadIdx.x % kWarp);
}

__device__ __forceinline__ int warp_in_block() {
  return static_cast<int>(threadIdx.x / kWarp);
}

/// The same, for all lanes together. The compiler then knows that they agree, and so do the
/// addresses and branches that follow from it.
__device__ __forceinline__ int uniform_warp_in_block() {
  return __shfl_sync(kAllLanes, warp_in_block(), 0);
}

__device__ __forceinline__ int warp_in_grid() {
  return static_cast<int>(blockIdx.x) * kWarpsPerBlock + warp_in_block();
}

__device__ __forceinline__ std::int64_t thread_in_grid() {
  return static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

/// Sums over the lanes whose indices differ in the bits from kFirst up to below kEnd. All get the
/// sum. The defaults take the whole warp.
template <int kFirst = 1, int kEnd = kWarp, class T>
__device__ __forceinline__ T lane_sum(T value) {
#pragma unroll
  for (int bit = kFirst; bit < kEnd; bit *= 2) value += __shfl_xor_sync(kAllLanes, value, bit);
  return value;
}

/// Sums two values over the two lanes that differ in `bit`, with one shuffle. The lane in which the
/// bit is clear gets the first sum, and the other the second.
template <class T>
__device__ __forceinline__ T fold(int bit, T first, T second) {
  const bool is_set = (lane_index() & bit) != 0;
  return (is_set ? second : first) + __shfl_xor_sync(kAllLanes, is_set ? first : second, bit);
}

/// Packs the lanes that `keep` behind the `filled` places of earlier calls, in order, and each
/// kLanes adjacent ones by themselves. Returns this lane's place.
template <int kLanes = kWarp>
__device__ __forceinline__ int compact_place(bool keep, int& filled) {
  const unsigned ours = kAllLanes >> (kWarp - kLanes) << (lane_index() & -kLanes);
  const unsigned kept = __ballot_sync(kAllLanes, keep) & ours;
  const int place = filled + __popc(kept & ((1U << lane_index()) - 1));
  filled += __popc(kept);
  return place;
}

/// Adds to global memory without waiting for the old value.
template <class T>
__device__ __forceinline__ void add_atomically(T* to, std::common_type_t<T> value) {
  __builtin_assume(__isGlobal(to));
  atomicAdd(to, value);
}

/// Has the compiler keep an address in global memory, which it would work out again at every use.
template <class T>
__device__ __forceinline__ void keep_address(T*& address) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(address));
#endif
  __builtin_assume(__isGlobal(address));
}

struct Grid {
  Grid(dim3 grid, int block = kBlock, int shared = 0)
      : blocks(grid), threads(block), shared_bytes(shared) {}

  dim3 blocks;
  int threads;
  int shared_bytes;
};

/// An empty grid is no error.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
            const Arguments&... arguments) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0) return;
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, stream>>>(arguments...);
  check_launch("launching a kernel");
}

inline dim3 warp_each(std::int64_t items) {
  return dim3(ceil_div(items, kWarpsPerBlock));
}

inline dim3 thread_each(std::int64_t items) {
  return dim3(ceil_div(items, kBlock));
}

}  // namespace halo::cuda
