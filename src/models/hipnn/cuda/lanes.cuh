// What a lane holds, and how kernels are chosen by shape.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "core/cuda/launch.cuh"
#include "models/hipnn/cuda/instructions.cuh"
#include "models/hipnn/cuda/layout.h"

namespace halo::hipnn::gpu {

using namespace halo::cuda;

/// N values that move in accesses of up to 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N % 16 == 0 ? 16
               : N == 1                ? alignof(T)
                                       : 8) Values {
  T value[N];
  __device__ __forceinline__ T& operator[](int k) { return value[k]; }
  __device__ __forceinline__ const T& operator[](int k) const { return value[k]; }
};

template <class T>
using Quad = Values<T, kQuad>;

template <class V, class T>
__device__ __forceinline__ V load(const T* from) {
  return *reinterpret_cast<const V*>(from);
}

template <class V, class T>
__device__ __forceinline__ void store(T* to, const V& values) {
  *reinterpret_cast<V*>(to) = values;
}

/// Of a row's column, in one instruction.
__device__ __forceinline__ std::uint64_t offset_of(int row, int stride, int column) {
  return std::uint64_t{static_cast<unsigned>(row)} * static_cast<unsigned>(stride) +
         static_cast<unsigned>(column);
}

template <class V>
using WordOf = std::conditional_t<alignof(V) == 16, int4, int2>;

template <class V, class Read>
__device__ __forceinline__ V load_words(const void* from, Read read) {
  WordOf<V> words[sizeof(V) / sizeof(WordOf<V>)];
#pragma unroll
  for (int k = 0; k < sizeof(V) / sizeof(WordOf<V>); ++k) {
    words[k] = read(static_cast<const WordOf<V>*>(from) + k);
  }
  V values;
  memcpy(&values, words, sizeof values);
  return values;
}

/// For global data that the kernel does not change.
template <class V>
__device__ __forceinline__ V load_constant(const void* from) {
  return load_words<V>(from, [](const WordOf<V>* word) { return __ldg(word); });
}

/// For data that a processor reads once, and has not written. It passes L1 by, and leaves that to
/// what is read again.
template <class V>
__device__ __forceinline__ V load_once(const void* from) {
  return load_words<V>(from, [](const WordOf<V>* word) { return ptx::load_past_l1(word); });
}

template <class T, int N>
__device__ __forceinline__ void add_scaled(Values<T, N>& sum, T factor, const Values<T, N>& term) {
#pragma unroll
  for (int k = 0; k < N; ++k) sum[k] += factor * term[k];
}

template <class T, int N>
__device__ __forceinline__ void multiply_by(Values<T, N>& values, const Values<T, N>& factor) {
#pragma unroll
  for (int k = 0; k < N; ++k) values[k] *= factor[k];
}

/// Adds to global memory, in one instruction where the GPU has it.
template <class T, int N>
__device__ __forceinline__ void add_atomically(T* to, const Values<T, N>& x) {
  __builtin_assume(__isGlobal(to));
#if __CUDA_ARCH__ >= 900
  if constexpr (sizeof(T) == 4) {
    using Vector = std::conditional_t<N == 4, float4, float2>;
    atomicAdd(reinterpret_cast<Vector*>(to), load<Vector>(x.value));
  } else
#endif
  {
    for (int c = 0; c < N; ++c) atomicAdd(to + c, x[c]);
  }
}

/// Has the warp bring `count` values into L2.
template <class T>
__device__ __forceinline__ void prefetch(const T* first, int count) {
  constexpr int kLine = 128 / sizeof(T);
#pragma unroll 1
  for (int k = lane_index() * kLine; k < count; k += kWarp * kLine) ptx::prefetch_to_l2(first + k);
}

template <class T>
struct Type {
  using type = T;
};

template <int N>
using Constant = std::integral_constant<int, N>;

/// Calls `run` with `value`, clamped to [kLowest, kHighest], as a constant.
#pragma nv_exec_check_disable
template <int kLowest, int kHighest, class Run>
HALO_INLINE void with_constant(int value, const Run& run) {
  if constexpr (kLowest < kHighest) {
    if (value > kLowest) return with_constant<kLowest + 1, kHighest>(value, run);
  }
  run(Constant<kLowest>{});
}

}  // namespace halo::hipnn::gpu
