// Moves between the lanes of vectors, for kernels whose lanes are now edges and now features.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "models/hipnn/cpu/simd/groups.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// An integer as wide as T, and a vector of them.
template <class T>
using Integer = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
template <class T>
using Integers = Vector<Integer<T>>;

template <class T, class Rule, int... Lane>
HALO_INLINE Integers<T> tabulate(Rule rule, std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr Integers<T> kValues{rule(Lane)...};
  return kValues;
}

/// Lane l is `rule(l)`, which the compiler works out.
template <class T, class Rule>
HALO_INLINE Integers<T> tabulate(Rule rule) {
  return tabulate<T>(rule, std::make_integer_sequence<int, kLanes<T>>());
}

template <class T>
HALO_INLINE Integers<T> lane_numbers() {
  return tabulate<T>([](int l) { return l; });
}

/// Lane l is lane `index[l]` of `a` followed by `b`. An index wraps round.
template <class V, class Index>
HALO_INLINE V shuffle(V a, V b, Index index) {
#ifdef __clang__
  constexpr int kCount = sizeof(V) / sizeof(a[0]);
  V result{};
  for (int l = 0; l < kCount; ++l) result[l] = (index[l] & kCount ? b : a)[index[l] & (kCount - 1)];
  return result;
#else
  return __builtin_shuffle(a, b, index);
#endif
}

/// Takes `a` and `b` as runs of Run lanes, and swaps the odd runs of `a` with the even ones of `b`.
template <int Run, class T>
HALO_INLINE void swap_runs(Vector<T>& a, Vector<T>& b) {
  const Vector<T> first =
      shuffle(a, b, tabulate<T>([](int l) { return (l & Run) == 0 ? l : l + kLanes<T> - Run; }));
  b = shuffle(a, b, tabulate<T>([](int l) { return (l & Run) == 0 ? l + Run : l + kLanes<T>; }));
  a = first;
}

/// Of kLanes vectors, in place.
template <class T, int Run = kLanes<T> / 2>
HALO_INLINE void transpose(Vector<T>* rows) {
  HALO_UNROLL
  for (int k = 0; k < kLanes<T>; ++k) {
    if ((k & Run) == 0) swap_runs<Run, T>(rows[k], rows[k + Run]);
  }
  if constexpr (Run > 1) transpose<T, Run / 2>(rows);
}

/// Lane l is the sum over the lanes of `rows[l]`.
template <class T, int Run = kLanes<T> / 2>
HALO_INLINE Vector<T> sum_each(const Vector<T>* rows) {
  Vector<T> sums[Run];
  HALO_UNROLL
  for (int k = 0; k < Run; ++k) {
    Vector<T> a = rows[k];
    Vector<T> b = rows[k + Run];
    swap_runs<Run, T>(a, b);
    sums[k] = a + b;
  }
  if constexpr (Run > 1) {
    return sum_each<T, Run / 2>(sums);
  } else {
    return sums[0];
  }
}

// In memory, component c of point l is scalar 3 l + c of three vectors. No two points have it in
// the same lane, so choosing among the vectors and moving between lanes are separate, cheap steps.

/// Lane l comes from the vector that `choice[l]` numbers.
template <class T>
HALO_INLINE Vector<T> choose(const Vec3<Vector<T>>& three, Integers<T> choice) {
  return choice == 0 ? three.x : choice == 1 ? three.y : three.z;
}

/// Component C of the points, from their three vectors.
template <int C, class T>
HALO_INLINE Vector<T> to_lanes(const Vec3<Vector<T>>& runs) {
  const Vector<T> mixed = choose<T>(runs, tabulate<T>([](int l) {
                                      return l % 3 == C ? 0 : (l + kLanes<T>) % 3 == C ? 1 : 2;
                                    }));
  return shuffle(mixed, mixed, tabulate<T>([](int l) { return (3 * l + C) % kLanes<T>; }));
}

/// Moves component C of each point to the lane that it has in memory.
template <int C, class T>
HALO_INLINE Vector<T> from_lanes(Vector<T> component) {
  constexpr int kOneThird = 11;  // modulo any number of lanes
  return shuffle(component, component, tabulate<T>([](int l) {
                   return (l + 2 * kLanes<T> - C) * kOneThird % kLanes<T>;
                 }));
}

/// The components of kLanes points.
template <class T>
HALO_INLINE Vec3<Vector<T>> load_points(const Vec3<T>* points) {
  const T* scalars = reinterpret_cast<const T*>(points);
  const Vec3<Vector<T>> runs{load(scalars), load(scalars + kLanes<T>),
                             load(scalars + 2 * kLanes<T>)};
  return {to_lanes<0, T>(runs), to_lanes<1, T>(runs), to_lanes<2, T>(runs)};
}

/// The three vectors that kLanes points are in memory.
template <class T>
HALO_INLINE Strip<T, 3> to_runs(const Vec3<Vector<T>>& v) {
  const Vec3<Vector<T>> moved{from_lanes<0, T>(v.x), from_lanes<1, T>(v.y), from_lanes<2, T>(v.z)};
  return {{choose<T>(moved, tabulate<T>([](int l) { return l % 3; })),
           choose<T>(moved, tabulate<T>([](int l) { return (l + kLanes<T>) % 3; })),
           choose<T>(moved, tabulate<T>([](int l) { return (l + 2 * kLanes<T>) % 3; }))}};
}

/// Adds the first `count` lanes to `points`, [count][3], and touches nothing beyond them.
template <class T>
HALO_INLINE void add_points(const Vec3<Vector<T>>& v, int count, T* points) {
  Strip<T, 3> runs = to_runs<T>(v);
#ifdef __AVX512F__
  // All loads come first, since one would wait for a masked store beside it.
  const std::uint64_t mask = (std::uint64_t{1} << 3 * count) - 1;
  HALO_UNROLL
  for (int k = 0, at = 0; k < 3; ++k, at += kLanes<T>) {
    if constexpr (sizeof(T) == 4) {
      runs.part[k] += _mm512_maskz_loadu_ps(mask >> at, points + at);
    } else {
      runs.part[k] += _mm512_maskz_loadu_pd(mask >> at, points + at);
    }
  }
  HALO_UNROLL
  for (int k = 0, at = 0; k < 3; ++k, at += kLanes<T>) {
    if constexpr (sizeof(T) == 4) {
      _mm512_mask_storeu_ps(points + at, mask >> at, runs.part[k]);
    } else {
      _mm512_mask_storeu_pd(points + at, mask >> at, runs.part[k]);
    }
  }
#else
  if (count == kLanes<T>) {
    runs.add_to(points, 1);
  } else {
    T scalars[3 * kLanes<T>];
    runs.write(scalars);
    for (int k = 0; k < 3 * count; ++k) points[k] += scalars[k];
  }
#endif
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
