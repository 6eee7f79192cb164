// HIP-HOP-NN: the rotational invariants of one feature's tensors S, v, Q and T, stored as in
// harmonics.h. With A = Q Q, B_cd = T_abc T_abd, w = Q v and e_c = T_abc Q_ab, the rows are
//
//   0  S      1  v.v     2  tr A    3  A:Q    4  tr B    5  B:B    6  v.w
//   7  w.w    8  T:vvv   9  v.B.v  10  B:Q   11  B:A    12  e.e
//
// T may be a SIMD vector of the scalar type S. No index depends on data, so that on a GPU all
// of it stays in registers.
// Allen, Shinkle, Bujack and Lubbers, arXiv:2503.23515 (2025).
#pragma once

#include "core/portable.h"

namespace halo::hipnn {

constexpr int kInvariantRows = 13;
constexpr int kMostDegree = 4;  ///< the highest n_max

/// Whether a model has this row: its degree is at most `n_max` and its tensor order `l_max`.
HALO_INLINE constexpr bool keeps_invariant(int row, int l_max, int n_max) {
  // One hexadecimal digit a row, row 0 last.
  const auto degree = static_cast<int>((0x4434443423221ULL >> (4 * row)) & 15U);
  const auto order = static_cast<int>((0x3333322332210ULL >> (4 * row)) & 15U);
  return degree <= n_max && order <= l_max;
}

/// K, the number of rows that a model has.
HALO_INLINE constexpr int invariant_count(int l_max, int n_max) {
  int count = 0;
  for (int row = 0; row < kInvariantRows; ++row) {
    count += keeps_invariant(row, l_max, n_max) ? 1 : 0;
  }
  return count;
}

namespace tensor {

template <class T>
struct Symmetric {
  T xx, xy, xz, yy, yz, zz;
};

template <class T>
HALO_INLINE T twice(const T& a) {
  return a + a;
}

/// a:b, over all nine entries
template <class T>
HALO_INLINE T inner(const Symmetric<T>& a, const Symmetric<T>& b) {
  return a.xx * b.xx + a.yy * b.yy + a.zz * b.zz + twice(a.xy * b.xy + a.xz * b.xz + a.yz * b.yz);
}

template <class T>
HALO_INLINE Vec3<T> times(const Symmetric<T>& a, const Vec3<T>& v) {
  return {a.xx * v.x + a.xy * v.y + a.xz * v.z, a.xy * v.x + a.yy * v.y + a.yz * v.z,
          a.xz * v.x + a.yz * v.y + a.zz * v.z};
}

template <class T>
HALO_INLINE Symmetric<T> outer_square(const Vec3<T>& v) {
  return {v.x * v.x, v.x * v.y, v.x * v.z, v.y * v.y, v.y * v.z, v.z * v.z};
}

template <class T>
HALO_INLINE Vec3<Vec3<T>> columns(const Symmetric<T>& a) {
  return {{a.xx, a.xy, a.xz}, {a.xy, a.yy, a.yz}, {a.xz, a.yz, a.zz}};
}

/// a a
template <class T>
HALO_INLINE Symmetric<T> square(const Symmetric<T>& a) {
  const Vec3<Vec3<T>> c = columns(a);
  return {dot(c.x, c.x), dot(c.x, c.y), dot(c.x, c.z), dot(c.y, c.y), dot(c.y, c.z), dot(c.z, c.z)};
}

/// a b + b a
template <class T>
HALO_INLINE Symmetric<T> anticommutator(const Symmetric<T>& a, const Symmetric<T>& b) {
  const Vec3<Vec3<T>> p = columns(a);
  const Vec3<Vec3<T>> q = columns(b);
  return {twice(dot(p.x, q.x)), dot(p.x, q.y) + dot(p.y, q.x), dot(p.x, q.z) + dot(p.z, q.x),
          twice(dot(p.y, q.y)), dot(p.y, q.z) + dot(p.z, q.y), twice(dot(p.z, q.z))};
}

template <class T>
HALO_INLINE Symmetric<T> scaled(const T& factor, const Symmetric<T>& a) {
  return {factor * a.xx, factor * a.xy, factor * a.xz, factor * a.yy, factor * a.yz, factor * a.zz};
}

template <class T>
HALO_INLINE void add(Symmetric<T>& sum, const T& factor, const Symmetric<T>& a) {
  sum = {sum.xx + factor * a.xx, sum.xy + factor * a.xy, sum.xz + factor * a.xz,
         sum.yy + factor * a.yy, sum.yz + factor * a.yz, sum.zz + factor * a.zz};
}

template <class T>
HALO_INLINE void add(Vec3<T>& sum, const T& factor, const Vec3<T>& a) {
  sum = {sum.x + factor * a.x, sum.y + factor * a.y, sum.z + factor * a.z};
}

/// A rank-3 tensor, as its three slices T_ab(c).
template <class T>
using Slices = Vec3<Symmetric<T>>;

/// T_abc a_ab
template <class T>
HALO_INLINE Vec3<T> contract(const Slices<T>& t, const Symmetric<T>& a) {
  return {inner(t.x, a), inner(t.y, a), inner(t.z, a)};
}

/// sum_ab += T_abc v_c
template <class T>
HALO_INLINE void add(Symmetric<T>& sum, const Vec3<T>& v, const Slices<T>& t) {
  add(sum, v.x, t.x);
  add(sum, v.y, t.y);
  add(sum, v.z, t.z);
}

/// B_cd = T_abc T_abd
template <class T>
HALO_INLINE Symmetric<T> gram(const Slices<T>& t) {
  return {inner(t.x, t.x), inner(t.x, t.y), inner(t.x, t.z),
          inner(t.y, t.y), inner(t.y, t.z), inner(t.z, t.z)};
}

template <class T>
HALO_INLINE Symmetric<T> quadrupole(const T* out) {
  return {out[4], out[5], out[6], out[7], out[8], -(out[4] + out[7])};
}

template <class T>
HALO_INLINE Slices<T> octupole(const T* out) {
  const T xzz = -(out[9] + out[12]);
  const T yzz = -(out[10] + out[14]);
  const T zzz = -(out[11] + out[15]);
  return {{out[9], out[10], out[11], out[12], out[13], xzz},
          {out[10], out[12], out[13], out[14], out[15], yzz},
          {out[11], out[13], xzz, out[15], yzz, zzz}};
}

/// The chain rule through `quadrupole`, from the gradient by each of the nine entries.
template <class T>
HALO_INLINE void quadrupole_gradient(const Symmetric<T>& grad_q, T* grad_out) {
  grad_out[4] = grad_q.xx - grad_q.zz;
  grad_out[5] = twice(grad_q.xy);
  grad_out[6] = twice(grad_q.xz);
  grad_out[7] = grad_q.yy - grad_q.zz;
  grad_out[8] = twice(grad_q.yz);
}

/// The chain rule through `octupole`, from the gradient by each of the 27 entries.
template <class T>
HALO_INLINE void octupole_gradient(const Slices<T>& grad_t, T* grad_out) {
  const T xzz = grad_t.x.zz + twice(grad_t.z.xz);
  const T yzz = grad_t.y.zz + twice(grad_t.z.yz);
  const T zzz = grad_t.z.zz;
  grad_out[9] = grad_t.x.xx - xzz;
  grad_out[10] = grad_t.y.xx + twice(grad_t.x.xy) - yzz;
  grad_out[11] = grad_t.z.xx + twice(grad_t.x.xz) - zzz;
  grad_out[12] = grad_t.x.yy + twice(grad_t.y.xy) - xzz;
  grad_out[13] = twice(grad_t.x.yz + grad_t.y.xz + grad_t.z.xy);
  grad_out[14] = grad_t.y.yy - yzz;
  grad_out[15] = grad_t.z.yy + twice(grad_t.y.yz) - zzz;
}

}  // namespace tensor

/// value[kInvariantRows] from out[components(L)]. Rows of a higher order than L are zero.
template <int L, class S, class T>
HALO_INLINE void invariants(const T* out, T* value) {
  value[0] = out[0];
  HALO_UNROLL
  for (int row = 1; row < kInvariantRows; ++row) value[row] = T{};
  if constexpr (L >= 1) {
    const Vec3<T> v{out[1], out[2], out[3]};
    value[1] = dot(v, v);
    if constexpr (L >= 2) {
      const tensor::Symmetric<T> q = tensor::quadrupole(out);
      const tensor::Symmetric<T> a = square(q);
      const Vec3<T> w = times(q, v);
      value[2] = a.xx + a.yy + a.zz;
      value[3] = inner(a, q);
      value[6] = dot(v, w);
      value[7] = dot(w, w);
      if constexpr (L >= 3) {
        const tensor::Slices<T> t = tensor::octupole(out);
        const tensor::Symmetric<T> b = gram(t);
        const tensor::Symmetric<T> vv = tensor::outer_square(v);
        const Vec3<T> e = contract(t, q);
        value[4] = b.xx + b.yy + b.zz;
        value[5] = inner(b, b);
        value[8] = dot(contract(t, vv), v);
        value[9] = inner(b, vv);
        value[10] = inner(b, q);
        value[11] = inner(b, a);
        value[12] = dot(e, e);
      }
    }
  }
}

/// grad_out[m] = sum over rows of grad_value[row] d value[row] / d out[m]. `grad_value` must be
/// zero in the rows that the model does not keep. `grad_out` may be `out`.
template <int L, class S, class T>
HALO_INLINE void invariants_gradient(const T* out, const T* grad_value, T* grad_out) {
  using tensor::add;
  using tensor::twice;
  const T* c = grad_value;
  if constexpr (L >= 1) {
    const Vec3<T> v{out[1], out[2], out[3]};
    Vec3<T> grad_v{twice(c[1]) * v.x, twice(c[1]) * v.y, twice(c[1]) * v.z};
    if constexpr (L >= 2) {
      const tensor::Symmetric<T> q = tensor::quadrupole(out);
      const tensor::Symmetric<T> a = square(q);
      const Vec3<T> w = times(q, v);
      add(grad_v, twice(c[6]), w);
      add(grad_v, twice(c[7]), times(q, w));

      // Rows 6 and 7 give Q the symmetric part of 2 h (x) v.
      Vec3<T> h{c[7] * w.x, c[7] * w.y, c[7] * w.z};
      add(h, S(0.5) * c[6], v);
      tensor::Symmetric<T> grad_q{twice(h.x * v.x), h.x * v.y + h.y * v.x, h.x * v.z + h.z * v.x,
                                  twice(h.y * v.y), h.y * v.z + h.z * v.y, twice(h.z * v.z)};
      add(grad_q, twice(c[2]), q);
      add(grad_q, S(3) * c[3], a);
      if constexpr (L >= 3) {
        const tensor::Slices<T> t = tensor::octupole(out);
        const tensor::Symmetric<T> b = gram(t);
        const tensor::Symmetric<T> vv = tensor::outer_square(v);
        const Vec3<T> e = contract(t, q);
        const Vec3<T> grad_e{twice(c[12]) * e.x, twice(c[12]) * e.y, twice(c[12]) * e.z};
        add(grad_v, S(3) * c[8], contract(t, vv));
        add(grad_v, twice(c[9]), times(b, v));
        add(grad_q, c[10], b);
        add(grad_q, c[11], anticommutator(b, q));
        add(grad_q, grad_e, t);

        tensor::Symmetric<T> grad_b{c[4], T{}, T{}, c[4], T{}, c[4]};
        add(grad_b, twice(c[5]), b);
        add(grad_b, c[9], vv);
        add(grad_b, c[10], q);
        add(grad_b, c[11], a);
        const Vec3<Vec3<T>> through_b = columns(scaled(T{} + S(2), grad_b));
        tensor::Slices<T> grad_t{scaled(grad_e.x, q), scaled(grad_e.y, q), scaled(grad_e.z, q)};
        add(grad_t.x, c[8] * v.x, vv);
        add(grad_t.y, c[8] * v.y, vv);
        add(grad_t.z, c[8] * v.z, vv);
        add(grad_t.x, through_b.x, t);
        add(grad_t.y, through_b.y, t);
        add(grad_t.z, through_b.z, t);
        octupole_gradient(grad_t, grad_out);
      }
      quadrupole_gradient(grad_q, grad_out);
    }
    grad_out[1] = grad_v.x;
    grad_out[2] = grad_v.y;
    grad_out[3] = grad_v.z;
  }
  grad_out[0] = c[0];
}

}  // namespace halo::hipnn
