// Compiled once for each SIMD level.
#include "core/edges/edge_loops.h"

#include "core/edges/edge_tally.h"
#include "core/neighbor_list.h"
#include "core/simd/simd.h"

namespace halo::HALO_SIMD {
namespace {

#ifdef __AVX2__
using Four = simd::Pack<double, 4>;
#else
/// GCC would keep a vector of two registers in memory.
struct Four {
  Four() = default;
  HALO_INLINE Four(double a, double b, double c, double d) : low{a, b}, high{c, d} {}
  HALO_INLINE Four(simd::Pack<double, 2> a, simd::Pack<double, 2> b) : low(a), high(b) {}
  HALO_INLINE double operator[](int k) const { return k < 2 ? low[k] : high[k - 2]; }
  HALO_INLINE Four operator+(const Four& v) const { return {low + v.low, high + v.high}; }
  HALO_INLINE Four operator-(const Four& v) const { return {low - v.low, high - v.high}; }
  HALO_INLINE Four operator*(const Four& v) const { return {low * v.low, high * v.high}; }
  HALO_INLINE Four operator*(double factor) const { return {low * factor, high * factor}; }

  simd::Pack<double, 2> low, high;
};
#endif

HALO_INLINE Four as_four(const PaddedVec3& v) {
  return Four{v.value.x, v.value.y, v.value.z, v.padding};
}

template <class T>
HALO_INLINE Four load_three(const T* from) {
#ifdef __AVX2__
  if constexpr (sizeof(T) == 4) {  // GCC would convert each half apart
    const __m128 xy = _mm_castsi128_ps(_mm_loadu_si64(from));
    return _mm256_cvtps_pd(_mm_insert_ps(xy, _mm_load_ss(from + 2), 0x20));
  }
#endif
  return Four{from[0], from[1], from[2], 0};
}

/// May spoil the scalar behind `to`.
template <class T>
HALO_INLINE void store_three(const Four& v, Vec3<T>* to) {
#ifdef __AVX2__
  const auto rounded = __builtin_convertvector(v, simd::Pack<T, 4>);
  __builtin_memcpy(to, &rounded, sizeof rounded);
#else
  *to = {T(v[0]), T(v[1]), T(v[2])};
#endif
}

HALO_INLINE Four least_of(const Four& a, const Four& b) {
#ifdef __AVX2__
  return simd::min(a, b);
#else
  return {simd::min(a.low, b.low), simd::min(a.high, b.high)};
#endif
}

/// Lane k is the sum over the lanes of `v[k]`.
HALO_INLINE Four sum_each(const Four* v) {
  const auto pairs = [](const Four& a, const Four& b) __attribute__((always_inline)) {
    return Four{a[0], b[0], a[2], b[2]} + Four{a[1], b[1], a[3], b[3]};
  };
  const Four a = pairs(v[0], v[1]), b = pairs(v[2], v[3]);
  return Four{a[0], a[1], b[2], b[3]} + Four{a[2], a[3], b[0], b[1]};
}

/// Bit k is set where lane k is below the limit.
HALO_INLINE unsigned bits_below(const Four& v, double limit) {
#ifdef __AVX2__
  return _mm256_movemask_pd(reinterpret_cast<Four>(v < limit));
#else
  return (v[0] < limit) | (v[1] < limit) << 1 | (v[2] < limit) << 2 | (v[3] < limit) << 3;
#endif
}

}  // namespace

template <class T>
FoundEdges find_edges(const SearchedAtoms& atoms, int centre, const int* entries,
                      std::int64_t stride, int listed, int* neighbor, Vec3<T>* separation) {
  const SearchedAtoms own = atoms;  // a copy, which the stores cannot change
  const Four origin = as_four(own.position[centre]);
  Four closest = Four{1, 1, 1, 1} * __builtin_inf();
  Four sum{};
  // Returns a bit for each edge.
  const auto write_four = [&](std::int64_t slot, int count) __attribute__((always_inline)) {
    Four squares[4];
    HALO_UNROLL
    for (int k = 0; k < 4; ++k) {
      const std::int64_t atom =
          k < count ? entries[(slot + k) * stride] & NeighborList::kIndexMask : own.nowhere;
      const Four d = as_four(own.position[atom]) - origin;
      store_three(d, separation + slot + k);
      neighbor[slot + k] = own.row[atom];
      squares[k] = d * d;
    }
    const Four squared = sum_each(squares);
    closest = least_of(closest, squared);
    sum = sum + squared;
    return std::uint64_t{bits_below(squared, own.cutoff_squared)};
  };
  // All entries are written first, and the gaps closed afterwards. A store whose address depends
  // on a distance can hold up the loads for the next entries.
  constexpr int kRun = 60;
  int edges = 0;
  for (int first = 0; first < listed; first += kRun) {
    const int count = simd::min(kRun, listed - first);
    std::uint64_t are_edges = 0;
    int done = 0;
    for (; done + 4 <= count; done += 4) are_edges |= write_four(first + done, 4) << done;
    if (done < count) are_edges |= write_four(first + done, count - done) << done;
    if (edges == first) {
      edges += __builtin_ctzll(~are_edges);
      are_edges &= are_edges + 1;
    }
    for (; are_edges != 0; are_edges &= are_edges - 1, ++edges) {
      const int slot = first + __builtin_ctzll(are_edges);
      neighbor[edges] = neighbor[slot];
      separation[edges] = separation[slot];
    }
  }
  const double least =
      simd::min(simd::min(closest[0], closest[1]), simd::min(closest[2], closest[3]));
  return {edges, __builtin_isnan(sum[0] + sum[1] + sum[2] + sum[3]) ? 0 : least};
}

template <class S, class T>
Vec3<double> add_edge_forces(const CentreGradients<S, T>& edges, PaddedVec3* force,
                             double* virial) {
  const CentreGradients<S, T> own = edges;
  Four on_centre{};
  const auto add_force = [&](std::int64_t edge, int row) __attribute__((always_inline)) {
    const Four g = load_three(own.gradient + 3 * edge);
    on_centre = on_centre + g;
    const Four sum = as_four(force[row]) - g;
    force[row] = {{sum[0], sum[1], sum[2]}, sum[3]};
    return g;
  };
  if (virial == nullptr) {
    simd::for_each_indexed(own.neighbor, own.count, add_force);
  } else {
    Four moment[3] = {};  // the sum of d (x) g
    simd::for_each_indexed(own.neighbor, own.count, [&](std::int64_t edge, int row) {
      const Four g = add_force(edge, row);
      moment[0] = moment[0] + g * double{own.separation[edge].x};
      moment[1] = moment[1] + g * double{own.separation[edge].y};
      moment[2] = moment[2] + g * double{own.separation[edge].z};
    });
    add_edge_virial<6, double>({1, 0, 0}, {moment[0][0], moment[0][1], moment[0][2]}, virial);
    add_edge_virial<6, double>({0, 1, 0}, {moment[1][0], moment[1][1], moment[1][2]}, virial);
    add_edge_virial<6, double>({0, 0, 1}, {moment[2][0], moment[2][1], moment[2][2]}, virial);
  }
  return {on_centre[0], on_centre[1], on_centre[2]};
}

template FoundEdges find_edges(const SearchedAtoms&, int, const int*, std::int64_t, int, int*,
                               Vec3<float>*);
template FoundEdges find_edges(const SearchedAtoms&, int, const int*, std::int64_t, int, int*,
                               Vec3<double>*);
template Vec3<double> add_edge_forces(const CentreGradients<float, float>&, PaddedVec3*, double*);
template Vec3<double> add_edge_forces(const CentreGradients<double, float>&, PaddedVec3*, double*);
template Vec3<double> add_edge_forces(const CentreGradients<double, double>&, PaddedVec3*, double*);

}  // namespace halo::HALO_SIMD
