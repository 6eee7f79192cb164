#pragma once

#include "core/simd/simd.h"

namespace halo::hipnn::cpu::HALO_SIMD {

using simd::broadcast;
using simd::kLanes;
using simd::load;
using simd::store;
using simd::Vector;

template <int N>
struct Count {
  static constexpr int kValue = N;
};

/// Calls `work(Count<count>())`, for a count from 0 (no call) to Most.
template <int Most, class Work>
HALO_INLINE void with_count(int count, const Work& work) {
  if constexpr (Most > 0) {
    if (count == Most) {
      work(Count<Most>());
    } else {
      with_count<Most - 1>(count, work);
    }
  }
}

/// Covers `total` items with groups of Size and one smaller group: `work(Count<size>(), first)`.
/// A size that the compiler knows lets it keep a group in registers.
template <int Size, class Work>
HALO_INLINE void for_each_group(int total, const Work& work) {
  int first = 0;
  for (; first + Size <= total; first += Size) work(Count<Size>(), first);
  with_count<Size - 1>(
      total - first, [&](auto size) __attribute__((always_inline)) { work(size, first); });
}

/// The same for the rows of a product, whose last two groups are evened out. A patch of very few
/// rows would wait for its own additions.
template <int Size, class Work>
HALO_INLINE void for_each_patch(int first, int end, const Work& work) {
  while (first < end) {
    const int left = end - first;
    const int rows = left <= Size ? left : left < 2 * Size ? left / 2 : Size;
    with_count<Size>(
        rows, [&](auto size) __attribute__((always_inline)) { work(size, first); });
    first += rows;
  }
}

/// The same for the vectors of a padded row: `work(Count<vectors>(), first scalar)`.
template <class T, class Work>
HALO_INLINE void for_each_vector_group(int width, const Work& work) {
  for_each_group<4>(
      width / kLanes<T>, [&](auto size, int first)
                             __attribute__((always_inline)) { work(size, first * kLanes<T>); });
}

/// Hides where a value came from. GCC would otherwise load it again for each use, or clear an array
/// of vectors with a slow string instruction.
template <class V>
HALO_INLINE V in_register(V value) {
#ifdef __AVX2__
  __asm__("" : "+v"(value));
#endif
  return value;
}

/// The same for an address. GCC would otherwise keep one offset for each step of an unrolled loop,
/// and run out of registers.
template <class T>
HALO_INLINE T* in_pointer(T* address) {
  __asm__("" : "+r"(address));
  return address;
}

/// `count` is a whole number of vectors.
template <class T>
HALO_INLINE void clear(T* scalars, int count) {
  for (int k = 0; k < count; k += kLanes<T>) store(scalars + k, in_register(Vector<T>{}));
}

/// N vectors that lie `stride` scalars apart.
template <int N, class T>
HALO_INLINE void load_column(const T* from, int stride, Vector<T>* column) {
  HALO_UNROLL
  for (int n = 0; n < N; ++n) column[n] = load(from + n * stride);
}

template <int N, class T>
HALO_INLINE void store_column(T* to, int stride, const Vector<T>* column) {
  HALO_UNROLL
  for (int n = 0; n < N; ++n) store(to + n * stride, column[n]);
}

/// N vectors that lie side by side in memory.
template <class T, int N>
struct Strip {
  Vector<T> part[N];

  static HALO_INLINE Strip from(const T* scalars) {
    Strip strip;
    HALO_UNROLL
    for (int n = 0; n < N; ++n) strip.part[n] = load(scalars + n * kLanes<T>);
    return strip;
  }

  /// For a strip that is used more than once.
  static HALO_INLINE Strip held(const T* scalars) {
    Strip strip;
    HALO_UNROLL
    for (int n = 0; n < N; ++n) strip.part[n] = in_register(load(scalars + n * kLanes<T>));
    return strip;
  }

  HALO_INLINE void write(T* scalars) const {
    HALO_UNROLL
    for (int n = 0; n < N; ++n) store(scalars + n * kLanes<T>, part[n]);
  }

  /// this += factor other
  HALO_INLINE void add(T factor, const Strip& other) {
    HALO_UNROLL
    for (int n = 0; n < N; ++n) part[n] += factor * other.part[n];
  }

  HALO_INLINE void scale(const Strip& factors) {
    HALO_UNROLL
    for (int n = 0; n < N; ++n) part[n] *= factors.part[n];
  }

  /// scalars += factor this
  HALO_INLINE void add_to(T* scalars, T factor) const {
    HALO_UNROLL
    for (int n = 0; n < N; ++n) {
      store(scalars + n * kLanes<T>, load(scalars + n * kLanes<T>) + factor * part[n]);
    }
  }

  /// sum + this . other, still spread over the lanes
  HALO_INLINE Vector<T> add_dot(const Strip& other, Vector<T> sum) const {
    HALO_UNROLL
    for (int n = 0; n < N; ++n) sum += part[n] * other.part[n];
    return sum;
  }

  HALO_INLINE Vector<T> dot(const Strip& other) const {
    Vector<T> sum = part[0] * other.part[0];
    HALO_UNROLL
    for (int n = 1; n < N; ++n) sum += part[n] * other.part[n];
    return sum;
  }

  /// this += factor x, and returns sum + x . other. Only one vector of x is held at a time.
  HALO_INLINE Vector<T> add_and_dot(T factor, const T* x, const Strip& other, Vector<T> sum) {
    HALO_UNROLL
    for (int n = 0; n < N; ++n) {
      const Vector<T> x_n = in_register(load(x + n * kLanes<T>));
      part[n] += factor * x_n;
      sum += x_n * other.part[n];
    }
    return sum;
  }

  static HALO_INLINE void prefetch(const T* scalars) {
    constexpr int kLine = 64 / sizeof(T);
    HALO_UNROLL
    for (int k = 0; k < N * kLanes<T>; k += kLine) __builtin_prefetch(scalars + k);
  }
};

}  // namespace halo::hipnn::cpu::HALO_SIMD
