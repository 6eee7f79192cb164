// Vectors of the compiler's own kind, for sources built by halo_simd_sources. They take arithmetic
// with scalars, comparisons and ?:, so formulas shared with the GPU compile for them unchanged.
//
// Such a source keeps its code in `namespace HALO_SIMD`, and calls only HALO_INLINE functions and
// builtins outside it. Of any other inline function, as of std::vector, the linker keeps one copy,
// which might be the one that this CPU cannot run.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/portable.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace halo::simd {

#if defined(__AVX512F__)
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <class T, int Lanes>
struct PackOf {
  // GCC drops the attribute from a dependent alias
  typedef T Type __attribute__((vector_size(Lanes * sizeof(T))));
  typedef T Unaligned __attribute__((vector_size(Lanes * sizeof(T)), aligned(sizeof(T))));
};

template <class T, int Lanes>
using Pack = typename PackOf<T, Lanes>::Type;

template <class T>
constexpr int kLanes = kBytes / sizeof(T);

/// A full register of T.
template <class T>
using Vector = Pack<T, kLanes<T>>;

template <class V>
using ScalarOf = std::decay_t<decltype(std::declval<V>()[0])>;

/// Neither needs alignment.
template <class T>
HALO_INLINE Vector<T> load(const T* from) {
  return *reinterpret_cast<const typename PackOf<T, kLanes<T>>::Unaligned*>(from);
}

template <class T>
HALO_INLINE void store(T* to, Vector<T> value) {
  *reinterpret_cast<typename PackOf<T, kLanes<T>>::Unaligned*>(to) = value;
}

template <class T>
HALO_INLINE Vector<T> broadcast(T value) {
  return value - Vector<T>{};  // unlike adding zero, this folds away
}

/// Both give `a` if it is NaN.
template <class V>
HALO_INLINE V max(V a, V b) {
  return b > a ? b : a;
}

template <class V>
HALO_INLINE V min(V a, V b) {
  return b < a ? b : a;
}

/// Adds the upper half of the lanes to the lower until `Lanes` are left.
template <int Lanes, class V>
HALO_INLINE Pack<ScalarOf<V>, Lanes> fold(V v) {
  constexpr int kHave = sizeof(V) / sizeof(v[0]);
  static_assert(kHave >= Lanes);
  if constexpr (kHave == Lanes) {
    return v;
  } else {
    Pack<ScalarOf<V>, kHave / 2> halves[2];
    __builtin_memcpy(halves, &v, sizeof v);
    return fold<Lanes>(halves[0] + halves[1]);
  }
}

template <class V>
HALO_INLINE ScalarOf<V> sum(V v) {
  const auto pair = fold<2>(v);
  return pair[0] + pair[1];
}

template <class V>
HALO_INLINE V sqrt(V v) {
#if defined(__AVX512F__)
  // The masked forms, because GCC 12 warns of an undefined operand in the plain ones.
  if constexpr (sizeof(v[0]) == 4) {
    return _mm512_maskz_sqrt_ps(0xFFFF, v);
  } else {
    return _mm512_maskz_sqrt_pd(0xFF, v);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(v[0]) == 4) {
    return _mm256_sqrt_ps(v);
  } else {
    return _mm256_sqrt_pd(v);
  }
#else
  for (unsigned lane = 0; lane < sizeof(V) / sizeof(v[0]); ++lane) {
    v[lane] = sizeof(v[0]) == 4 ? __builtin_sqrtf(v[lane]) : __builtin_sqrt(v[lane]);
  }
  return v;
#endif
}

/// Calls `visit(k, index[k])`, which stores at that index. A store whose address is not yet known
/// can hold up later loads, so several indices are loaded ahead.
template <class Visit>
HALO_INLINE void for_each_indexed(const int* index, int count, const Visit& visit) {
  std::int64_t k = 0;
  for (; k + 4 <= count; k += 4) {
    int own[] = {index[k], index[k + 1], index[k + 2], index[k + 3]};
    __asm__("" : "+r"(own[0]), "+r"(own[1]), "+r"(own[2]), "+r"(own[3]));
    HALO_UNROLL
    for (int n = 0; n < 4; ++n) visit(k + n, own[n]);
  }
  for (; k < count; ++k) visit(k, index[k]);
}

HALO_INLINE constexpr double inverse_factorial(int n) {
  double value = 1;
  for (int k = 2; k <= n; ++k) value /= k;
  return value;
}

/// The sum of x^k / (First + Step k)! over First + Step k <= Last, by Horner's rule.
template <int First, int Last, int Step, class V>
HALO_INLINE V factorial_series(V x) {
  constexpr auto kCoefficient = static_cast<ScalarOf<V>>(inverse_factorial(First));
  if constexpr (First + Step > Last) {
    return broadcast(kCoefficient);
  } else {
    return kCoefficient + x * factorial_series<First + Step, Last, Step>(x);
  }
}

/// Good to about one unit in the last place, for x below 88 (float) or 709 (double). It levels off
/// at e^-60 or e^-600, which keeps products of the result clear of slow subnormal numbers.
template <class V>
HALO_INLINE V exp(V x) {
  using T = ScalarOf<V>;
  using Bits = Vector<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
  constexpr bool kSingle = sizeof(T) == 4;
  // Adding it rounds to an integer n, and leaves n + the exponent's bias in the low bits.
  constexpr T kRounder = kSingle ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
  constexpr T kLog2High = kSingle ? 0x1.62ep-1 : 0x1.62e42feep-1;
  constexpr auto kLog2Low =
      static_cast<T>(kSingle ? 3.1946184945309415e-05 : 1.9082149292705877e-10);

  x = max(x, broadcast(T(kSingle ? -60 : -600)));
  const V rounded = x * T(1.4426950408889634) + kRounder;
  const V n = rounded - kRounder;
  const V rest = x - n * kLog2High - n * kLog2Low;
  const auto power = reinterpret_cast<V>(reinterpret_cast<Bits>(rounded) << (kSingle ? 23 : 52));
  return power * factorial_series < 0, kSingle ? 7 : 13, 1 > (rest);
}

/// For |x| <= pi / 2.
template <class V>
HALO_INLINE V sin(V x) {
  return x * factorial_series < 1, sizeof(x[0]) == 4 ? 13 : 21, 2 > (-x * x);
}

/// log(1 + x) for 0 <= x <= 1, as 2 atanh(x / (2 + x)).
template <class V>
HALO_INLINE V log1p(V x) {
  using T = ScalarOf<V>;
  const V s = x / (T(2) + x);
  V series{};
  HALO_UNROLL
  for (int k = sizeof(T) == 4 ? 13 : 33; k > 0; k -= 2) series = series * (s * s) + T(2.0 / k);
  return s * series;
}

}  // namespace halo::simd
