// The geometry and the sensitivities of edges, with a lane for each edge. They are computed again
// for each pass over a tile, which costs less than fetching them from memory.
#pragma once

#include "models/hipnn/cpu/routines.h"
#include "models/hipnn/cpu/simd/lanes.h"
#include "models/hipnn/file/limits.h"
#include "models/hipnn/formulas/harmonics.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// 2^(a b) for a b <= 0. In float32 it is zero below 1.4e-14, which keeps the far tails of
/// sensitivities, times small weights, clear of slow subnormal numbers.
template <class T>
HALO_INLINE Vector<T> decay(Vector<T> a, Vector<T> b) {
  if constexpr (sizeof(T) == 8) {
    return simd::exp(a * b * kLog2);
  } else {
    using Bits = Vector<std::uint32_t>;
    // Of x^5 down to x^0: a minimax fit of 2^x within 1/2 of zero, good to 9e-8.
    constexpr T kSeries[] = {0.00132647333F, 0.00967151264F, 0.0555073372F,
                             0.240222421F,   0.693146978F,   1};
    constexpr T kRounder = 0x1.8p23F;
    const Vector<T> rounded = a * b + kRounder;
    const Vector<T> rest = a * b - (rounded - kRounder);
    Vector<T> sum = broadcast(kSeries[0]);
    HALO_UNROLL
    for (int k = 1; k < 6; ++k) sum = sum * rest + kSeries[k];
    const Bits scaled = reinterpret_cast<Bits>(sum) + (reinterpret_cast<Bits>(rounded) << 23);
    return rounded > kRounder - 46 ? reinterpret_cast<Vector<T>>(scaled) : Vector<T>{};
  }
}

/// The Gaussian of a sensitivity, without the envelope.
template <class T>
HALO_INLINE Vector<T> bell(Vector<T> rho, T peak, T curvature) {
  return decay<T>((rho - peak) * curvature, rho - peak);
}

HALO_INLINE Window cover(Window a, Window b) {
  return {a.first < b.first ? a.first : b.first, a.end > b.end ? a.end : b.end};
}

/// Up to one vector of edges. Lanes beyond `count` repeat the first edge with an envelope of zero.
template <class T>
struct EdgeLanes {
  Vec3<Vector<T>> u;
  Vector<T> r, inverse_r;
  ValueSlope<Vector<T>> rho, envelope;
  alignas(simd::kBytes) simd::Pack<int, kLanes<T>> bin;  ///< in `Layer::windows`
  alignas(simd::kBytes) Window window;                   ///< covers those of all the edges
  int count;

  /// Reads a whole vector of separations, whatever `edges` is.
  HALO_INLINE void find_directions(const Vec3<T>* separation, int edges) {
    count = edges < kLanes<T> ? edges : kLanes<T>;
    const Integers<T> is_edge = lane_numbers<T>() < count;
    const auto padded = [is_edge](Vector<T> v) { return is_edge ? v : broadcast(v[0]); };
    const Vec3<Vector<T>> loaded = load_points<T>(separation);
    const Vec3<Vector<T>> d{padded(loaded.x), padded(loaded.y), padded(loaded.z)};
    r = simd::sqrt(dot(d, d));
    inverse_r = 1 / r;
    u = {d.x * inverse_r, d.y * inverse_r, d.z * inverse_r};
  }

  /// The envelope is `Envelope`'s, with the cosine as a sine of the rest angle.
  HALO_INLINE void find_envelope(T inverse_cutoff, bool with_slopes) {
    constexpr T kHalfPi = T(1.5707963267948966);
    const Vector<T> fraction = simd::min(r * inverse_cutoff, broadcast(T(1)));
    bin = __builtin_convertvector(fraction * T(kWindowBins), decltype(bin));
    const Vector<T> cosine =
        lane_numbers<T>() < count ? simd::sin(kHalfPi * (1 - fraction)) : Vector<T>{};
    envelope = {cosine * cosine, Vector<T>{}};
    if (with_slopes) {
      envelope.slope = -2 * kHalfPi * inverse_cutoff * simd::sin(kHalfPi * fraction) * cosine;
    }
  }

  HALO_INLINE void fade_in(const Envelope<T>& radii) {
    for (int edge = 0; edge < count; ++edge) {
      if (r[edge] >= radii.fade_outer) continue;
      const ValueSlope<T> faded = fade<T>(r[edge], radii.fade_inner, radii.fade_outer);
      envelope.slope[edge] =
          envelope.slope[edge] * faded.value + envelope.value[edge] * faded.slope;
      envelope.value[edge] *= faded.value;
    }
  }

  HALO_INLINE void find_window(const Layer<T>& layer) {
    rho = radial_coordinate(layer.radial, r, inverse_r);
    window = cover(layer.windows[extreme<false>(bin)], layer.windows[extreme<true>(bin)]);
  }

  /// Covers those of Edges edges from `first` on.
  template <int Edges>
  HALO_INLINE Window window_of(const Layer<T>& layer, std::ptrdiff_t first) const {
    Window common = layer.windows[bin[first]];
    HALO_UNROLL
    for (int k = 1; k < Edges; ++k) {
      common = cover(common, layer.windows[bin[first + k < count ? first + k : first]]);
    }
    return common;
  }

 private:
  template <bool Largest, class V>
  static HALO_INLINE int extreme(V v) {
    constexpr int kCount = sizeof(V) / sizeof(int);
    if constexpr (kCount == 2) {
      return (v[0] > v[1]) == Largest ? v[0] : v[1];
    } else {
      simd::Pack<int, kCount / 2> halves[2];
      __builtin_memcpy(halves, &v, sizeof v);
      return extreme<Largest>(Largest ? simd::max(halves[0], halves[1])
                                      : simd::min(halves[0], halves[1]));
    }
  }
};

/// ds/dr over the bell, for each sensitivity of a vector of edges.
template <class T>
class RelativeSlope {
 public:
  HALO_INLINE RelativeSlope(const Layer<T>& layer, const EdgeLanes<T>& lanes)
      : peak_(layer.peak),
        curvature_(layer.curvature),
        rho_(lanes.rho.value),
        of_envelope_(lanes.envelope.slope),
        factor_(T(2 * kLog2) * lanes.envelope.value * lanes.rho.slope) {}

  HALO_INLINE Vector<T> operator()(int nu) const {
    return of_envelope_ + factor_ * ((rho_ - peak_[nu]) * curvature_[nu]);
  }

 private:
  const T* peak_;
  const T* curvature_;
  Vector<T> rho_, of_envelope_, factor_;
};

/// Starts the geometry of `count` edges at `lanes`, and returns where it ends.
template <class T>
HALO_INLINE EdgeLanes<T>* find_directions(const Vec3<T>* separation, int count,
                                          EdgeLanes<T>* lanes) {
  for (int first = 0; first < count; first += kLanes<T>) {
    (lanes++)->find_directions(separation + first, count - first);
  }
  return lanes;
}

/// Follows `find_directions`. Each stage is a long chain of operations that wait for each other, so
/// it runs over all the vectors, whose chains then overlap.
template <class T>
__attribute__((noinline)) void complete_geometry(const Layer<T>& layer, EdgeLanes<T>* begin,
                                                 EdgeLanes<T>* end, bool with_slopes) {
  const T inverse_cutoff = 1 / layer.envelope.cutoff;
  for (EdgeLanes<T>* lanes = begin; lanes < end; ++lanes) {
    lanes->find_envelope(inverse_cutoff, with_slopes);
  }
  for (EdgeLanes<T>* lanes = begin; lanes < end; ++lanes) lanes->find_window(layer);
  for (EdgeLanes<T>* lanes = begin; lanes < end && layer.envelope.fade_outer > 0; ++lanes) {
    lanes->fade_in(layer.envelope);
  }
}

/// Writes the `geometry` of some centres, for which they have room one after another.
template <class T>
void find_geometry(const Layer<T>& layer, const CentreEdges<T>* edges, int centres,
                   bool with_slopes) {
  static_assert(sizeof(EdgeLanes<T>) == kGeometrySize * sizeof(Vector<T>));
  auto* const begin = reinterpret_cast<EdgeLanes<T>*>(edges[0].geometry);
  EdgeLanes<T>* end = begin;
  for (int k = 0; k < centres; ++k) end = find_directions(edges[k].separation, edges[k].count, end);
  complete_geometry(layer, begin, end, with_slopes);
}

/// Calls `work(lanes, the index of their first edge)`.
template <class T, class Work>
HALO_INLINE void for_each_lanes(const CentreEdges<T>& edges, const Work& work) {
  const auto* lanes = reinterpret_cast<const EdgeLanes<T>*>(edges.geometry);
  for (int first = 0; first < edges.count; first += kLanes<T>) work(*lanes++, first);
}

/// How many edges can each hold this many vectors in registers. It divides the lanes.
template <class T>
HALO_INLINE constexpr int edges_at_once(int vectors) {
  int edges = kLanes<T> < 8 ? kLanes<T> : 8;
  while (edges > 1 && edges * vectors > simd::kRegisters * 3 / 4) edges /= 2;
  return edges;
}

/// A number for each edge of a vector. Sensitivities are [nu][edge], and harmonics [m][edge].
template <class T>
using ByEdge = T[kLanes<T>];

/// Room for all sensitivities.
template <class T>
struct alignas(64) Sensitivities {
  ByEdge<T> rows[limits::kSensitivities];
};

/// Writes s and ds/dr, in the rows of the edges' window only. `slope` is null without slopes.
template <bool WithSlopes, class T>
__attribute__((noinline)) void find_sensitivities(const Layer<T>& layer, const EdgeLanes<T>& lanes,
                                                  ByEdge<T>* value, ByEdge<T>* slope) {
  // Copies, which the stores cannot change.
  const Layer<T> own_layer = layer;
  const EdgeLanes<T> own = lanes;
  const RelativeSlope<T> relative_slope(layer, lanes);
  for (int nu = own.window.first; nu < own.window.end; ++nu) {
    const Vector<T> height = bell<T>(own.rho.value, own_layer.peak[nu], own_layer.curvature[nu]);
    if constexpr (WithSlopes) store(slope[nu], relative_slope(nu) * height);
    store(value[nu], own.envelope.value * height);
  }
}

/// sums[nu] += sum over edges of s[nu][edge] row_of(edge), for Vectors vectors of each row. The
/// sums stay in registers, as many of them at a time as fit.
template <int Vectors, class T, class RowOf>
HALO_INLINE void add_over_edges(const EdgeLanes<T>& lanes, const ByEdge<T>* s, const RowOf& row_of,
                                MatrixView<T> sums) {
  using Part = Strip<T, Vectors>;
  constexpr int kMostRows = simd::kRegisters * 3 / 8;
  const int count = lanes.count;
  for_each_patch<kMostRows>(
      lanes.window.first, lanes.window.end, [&](auto size, int nu) __attribute__((always_inline)) {
        constexpr int kRows = decltype(size)::kValue;
        const ByEdge<T>* own = s + nu;
        Part patch[kRows];
        HALO_UNROLL
        for (int k = 0; k < kRows; ++k) patch[k] = Part::from(sums[nu + k]);
        for (std::ptrdiff_t edge = 0; edge < count; ++edge) {
          const Part row = Part::held(row_of(edge));
          HALO_UNROLL
          for (int k = 0; k < kRows; ++k) patch[k].add(own[k][edge], row);
        }
        HALO_UNROLL
        for (int k = 0; k < kRows; ++k) patch[k].write(sums[nu + k]);
      });
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
