// The geometry and the sensitivities of a few edges. They are computed again wherever they are
// needed, which costs less than fetching them from memory.
#pragma once

#include "hipnn/cpu/routines.h"
#include "hipnn/cpu/simd/groups.h"
#include "hipnn/file/limits.h"
#include "hipnn/formulas/harmonics.h"

namespace halo::hipnn::cpu::HALO_SIMD {

template <class T>
class EdgeBatch {
 public:
  explicit EdgeBatch(const Layer<T>& layer) : layer_(layer) {}

  HALO_INLINE void set_separation(int edge, const Vec3<double>& d) {
    x_[edge] = static_cast<T>(d.x);
    y_[edge] = static_cast<T>(d.y);
    z_[edge] = static_cast<T>(d.z);
  }

  /// Follows `set_separation` for the first `count` edges.
  template <bool WithSlopes>
  void compute(int count) {
    count_ = count;
    for (int edge = count; edge % kLanes<T> != 0; ++edge) set_separation(edge, {1, 0, 0});
    compute_geometry();
    compute_sensitivities<WithSlopes>();
  }

  /// Takes up to kBatch of a centre's edges, from `first` on.
  template <bool WithSlopes>
  void take(const CentreEdges<T>& edges, int first) {
    const int count = edges.count - first < kBatch ? edges.count - first : kBatch;
    for (int edge = 0; edge < count; ++edge) set_separation(edge, edges.separation[first + edge]);
    compute<WithSlopes>(count);
  }

  /// y[m][edge] = Y_m
  template <int L>
  HALO_INLINE void write_harmonics(T (*y)[kBatch]) const {
    for (int edge = 0; edge < count_; edge += kLanes<T>) {
      Vector<T> values[components(L)];
      harmonics<L, T>(Vec3<Vector<T>>{load(x_ + edge), load(y_ + edge), load(z_ + edge)}, values);
      store_column<components(L)>(y[0] + edge, kBatch, values);
    }
  }

  HALO_INLINE int count() const { return count_; }
  HALO_INLINE Window window(int edge) const { return window_[edge]; }
  /// s and ds/dr, from the window's first sensitivity on, in whole vectors.
  HALO_INLINE const T* values(int edge) const { return value_ + edge * layer_.sensitivities; }
  HALO_INLINE const T* slopes(int edge) const { return slope_ + edge * layer_.sensitivities; }

  /// Adds dE/dd from dE/dr and dE/dY_m, which are still to be summed over their lanes.
  template <int L>
  HALO_INLINE void add_gradient(int edge, Vector<T> grad_r, const Vector<T>* grad_harmonics,
                                T* grad_separation) const {
    const Vec3<T> u{x_[edge], y_[edge], z_[edge]};
    Vec3<T> g;
    if constexpr (L == 0) {
      const T along = simd::sum(grad_r);
      g = {along * u.x, along * u.y, along * u.z};
    } else {
      const Vec3<Vector<T>> spread{broadcast(u.x), broadcast(u.y), broadcast(u.z)};
      const Vec3<Vector<T>> lanes = edge_gradient(spread, broadcast(inverse_r_[edge]), grad_r,
                                                  harmonics_gradient<L, T>(spread, grad_harmonics));
      g = {simd::sum(lanes.x), simd::sum(lanes.y), simd::sum(lanes.z)};
    }
    grad_separation[0] += g.x;
    grad_separation[1] += g.y;
    grad_separation[2] += g.z;
  }

 private:
  /// Lanes are edges. The envelope is `Envelope`'s, with the cosine as a sine of the rest angle.
  HALO_INLINE void compute_geometry() {
    constexpr T kHalfPi = T(1.5707963267948966);
    const T inverse_cutoff = 1 / layer_.envelope.cutoff;
    const bool inverse = layer_.radial == Radial::inverse;
    for (int edge = 0; edge < count_; edge += kLanes<T>) {
      const Vec3<Vector<T>> d{load(x_ + edge), load(y_ + edge), load(z_ + edge)};
      const Vector<T> r = simd::sqrt(dot(d, d));
      const Vector<T> inverse_r = 1 / r;
      store(x_ + edge, d.x * inverse_r);
      store(y_ + edge, d.y * inverse_r);
      store(z_ + edge, d.z * inverse_r);
      store(r_ + edge, r);
      store(inverse_r_ + edge, inverse_r);
      store(rho_ + edge, inverse ? inverse_r : r);
      store(rho_slope_ + edge, inverse ? -inverse_r * inverse_r : broadcast(T(1)));

      const Vector<T> fraction = simd::min(r * inverse_cutoff, broadcast(T(1)));
      const Vector<T> cosine = simd::sin(kHalfPi * (1 - fraction));
      store(envelope_ + edge, cosine * cosine);
      store(envelope_slope_ + edge,
            -2 * kHalfPi * inverse_cutoff * simd::sin(kHalfPi * fraction) * cosine);
      const auto bins =
          __builtin_convertvector(fraction * T(kWindowBins), simd::Pack<int, kLanes<T>>);
      __builtin_memcpy(bin_ + edge, &bins, sizeof bins);
    }
    for (int edge = 0; edge < count_ && layer_.envelope.fade_outer > 0; ++edge) {
      const ValueSlope<T> faded =
          fade(r_[edge], layer_.envelope.fade_inner, layer_.envelope.fade_outer);
      envelope_slope_[edge] = envelope_slope_[edge] * faded.value + envelope_[edge] * faded.slope;
      envelope_[edge] *= faded.value;
    }
  }

  /// Lanes are sensitivities.
  template <bool WithSlopes>
  HALO_INLINE void compute_sensitivities() {
    const Layer<T> layer = layer_;
    const int count = count_;
    for (int edge = 0; edge < count; ++edge) {
      const Window window = layer.windows[bin_[edge]];
      window_[edge] = window;
      const ValueSlope<Vector<T>> envelope{broadcast(envelope_[edge]),
                                           broadcast(envelope_slope_[edge])};
      const ValueSlope<Vector<T>> rho{broadcast(rho_[edge]), broadcast(rho_slope_[edge])};
      for (int k = 0; k < window.count; k += kLanes<T>) {
        const ValueSlope<Vector<T>> s = sensitivity(
            envelope, rho, load(layer.peak + window.first + k),
            load(layer.sharpness + window.first + k), [](Vector<T> x) { return simd::exp(x); });
        store(value_ + edge * layer.sensitivities + k, s.value);
        if constexpr (WithSlopes) store(slope_ + edge * layer.sensitivities + k, s.slope);
      }
    }
  }

  alignas(64) T x_[kBatch], y_[kBatch], z_[kBatch];  ///< d, and then u
  T r_[kBatch], inverse_r_[kBatch], rho_[kBatch], rho_slope_[kBatch];
  T envelope_[kBatch], envelope_slope_[kBatch];
  int bin_[kBatch];
  Window window_[kBatch];
  T value_[kBatch * limits::kSensitivities], slope_[kBatch * limits::kSensitivities];
  const Layer<T>& layer_;
  int count_ = 0;
};

}  // namespace halo::hipnn::cpu::HALO_SIMD
