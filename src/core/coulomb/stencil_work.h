// The work between the atoms and the mesh. work.h says how it is run.
#pragma once

#include <cmath>

#include "core/coulomb/frame.h"
#include "core/coulomb/sum.h"
#include "core/coulomb/work.h"

namespace halo::coulomb {

/// For an index below twice the size.
HALO_INLINE int wrapped(int index, int size) {
  return index < size ? index : index - size;
}

/// In [0, size), also for a position that is not finite, which the search for edges reports.
HALO_INLINE double mesh_coordinate(const Frame& frame, int axis, const Vec3<double>& x) {
  const double turns = dot(frame.reciprocal[axis], x);
  const double u = (turns - std::floor(turns)) * frame.size[axis];
  return u >= 0 && u < frame.size[axis] ? u : 0;
}

/// An atom's B-splines, over the points from `first` on. A fourth axis lets the host work on all
/// axes as one vector.
template <class T>
struct Stencil {
  int first[3];
  T weight[kOrder][4] = {{1, 1, 1, 1}};
  T slope[kOrder][4];

  HALO_INLINE Stencil(const Frame& frame, const Vec3<double>& x) {
    T t[4] = {};
    HALO_UNROLL
    for (int a = 0; a < 3; ++a) {
      const double u = mesh_coordinate(frame, a, x);
      first[a] = static_cast<int>(u);
      t[a] = T(u - first[a]);
    }
    HALO_UNROLL
    for (int order = 2; order <= kOrder; ++order) {
      HALO_UNROLL
      for (int k = order - 1; k >= 0; --k) {
        HALO_ACROSS_LANES
        for (int a = 0; a < 4; ++a) {
          const T below = k > 0 ? weight[k - 1][a] : 0;
          slope[k][a] = below - weight[k][a];
          weight[k][a] = ((t[a] + T(order - 1 - k)) * below + (T(k + 1) - t[a]) * weight[k][a]) *
                         (T(1) / T(order - 1));
        }
      }
    }
  }
};

/// The planes of the mesh that a rank holds, as [planes][sets][size[1]][size[2]].
template <class T>
struct Planes {
  T* data;
  int sets;
  int first, end;

  /// Calls `visit(a, plane)` for those of the stencil's planes that lie here.
  template <class Visit>
  HALO_INLINE void for_each(const Frame& frame, const Stencil<T>& stencil, int set,
                            const Visit& visit) const {
    const int size = frame.size[0], area = frame.size[1] * frame.size[2];
    HALO_UNROLL
    for (int a = 0; a < kOrder; ++a) {
      const int plane = wrapped(stencil.first[0] + a, size);
      if (plane < first || plane >= end) continue;
      visit(a, data + std::int64_t{(plane - first) * sets + set} * area);
    }
  }
};

/// A lane's points in each row of a stencil. `Wraps` says that they need not be side by side.
template <class T, class Team, bool Wraps>
struct LanePoints {
  static constexpr int kCount = kOrder / Team::kLanes;

  int row[kOrder];
  int index[kCount];
  T weight[kCount], slope[kCount];

  HALO_INLINE LanePoints(const Frame& frame, const Stencil<T>& stencil, const Team& team) {
    HALO_UNROLL
    for (int k = 0; k < kOrder; ++k) {
      row[k] = wrapped(stencil.first[1] + k, frame.size[1]) * frame.size[2];
      if (k / kCount != team.lane()) continue;
      index[k % kCount] = wrapped(stencil.first[2] + k, frame.size[2]);
      weight[k % kCount] = stencil.weight[k][2];
      slope[k % kCount] = stencil.slope[k][2];
    }
  }

  HALO_INLINE T* at(T* plane, int b, int k) const {
    return Wraps ? plane + row[b] + index[k] : plane + row[b] + index[0] + k;
  }
};

template <class T, class Team>
HALO_INLINE bool wraps(const Frame& frame, const Stencil<T>& stencil) {
  return Team::kLanes < kOrder && stencil.first[2] + kOrder > frame.size[2];
}

/// Adds each charge to the mesh.
template <class T>
struct Spread : Work {
  static constexpr int kLanes = kOrder;

  BySet<Charge> charges;
  const Frame* frame;
  Planes<T> planes;

  /// The same work for some of the planes, so that threads of the host can share it.
  Spread part(int index, int parts) const {
    const Range some = Range{planes.first, planes.end}.part(index, parts);
    const std::int64_t skipped = std::int64_t{some.begin - planes.first} * planes.sets;
    T* const data = planes.data + skipped * frame->size[1] * frame->size[2];
    return {{}, charges, frame, {data, planes.sets, some.begin, some.end}};
  }

  template <class Team>
  HALO_INLINE void operator()(int atom, int set, const Team& team, double* /*totals*/) const {
    const Charge charge = charges(atom, set);
    const int size = frame->size[0];
    const int last = static_cast<int>(mesh_coordinate(*frame, 0, charge.x)) + kOrder - 1;
    const bool reaches = wrapped(wrapped(last, size) + size - planes.first, size) <
                         planes.end - planes.first + kOrder - 1;
    if (charge.q == 0 || !reaches) return;
    const Stencil<T> stencil(*frame, charge.x);
    if (wraps<T, Team>(*frame, stencil)) return add<true>(stencil, T(charge.q), set, team);
    add<false>(stencil, T(charge.q), set, team);
  }

  template <bool Wraps, class Team>
  HALO_INLINE void add(const Stencil<T>& stencil, T charge, int set, const Team& team) const {
    using Points = LanePoints<T, Team, Wraps>;
    const Points points(*frame, stencil, team);
    planes.for_each(*frame, stencil, set, [&](int a, T* plane) {
      HALO_UNROLL
      for (int b = 0; b < kOrder; ++b) {
        const T factor = charge * stencil.weight[a][0] * stencil.weight[b][1];
        HALO_ACROSS_LANES
        for (int k = 0; k < Points::kCount; ++k) {
          team.add(points.at(plane, b, k), factor * points.weight[k]);
        }
      }
    });
  }
};

struct Field {
  double potential;
  Vec3<double> gradient;
};

/// Stands for a component of the virial where the mesh holds the potential itself.
constexpr int kPotential = -1;

/// Gives the owned atoms what the mesh has at their places.
struct Receiver {
  BySet<Charge> charges;
  BySet<Site> sites;
  const Frame* frame;
  int component;

  HALO_INLINE void add(int atom, int set, const Field& field) const {
    const double q = charges(atom, set).q;
    Site& site = sites(atom, set);
    if (component != kPotential) {
      site.virial[component] += q * field.potential / 2;
      return;
    }
    // The atom's own Gaussian. With its own shift too, the shifts in a neutral sphere cancel.
    site.potential += field.potential - q * (kTwoOverRootPi * frame->splitting + frame->shift);
    const Vec3<double>& g = field.gradient;
    site.force = {site.force.x - q * g.x, site.force.y - q * g.y, site.force.z - q * g.z};
  }
};

/// Interpolates the mesh at each charge. Forces follow from the splines' slopes, so they are the
/// exact gradient of the energy.
template <class T>
struct Gather : Work {
  static constexpr int kLanes = kOrder;

  BySet<Charge> charges;
  const Frame* frame;
  Planes<T> planes;
  Receiver receiver;
  BySet<Field> fields;  ///< in place of the receiver, for charges that other ranks have sent

  template <class Team>
  HALO_INLINE void operator()(int atom, int set, const Team& team, double* /*totals*/) const {
    const Stencil<T> stencil(*frame, charges(atom, set).x);
    const Field field = wraps<T, Team>(*frame, stencil) ? read<true>(stencil, set, team)
                                                        : read<false>(stencil, set, team);
    if (team.lane() != 0) return;
    if (fields.data == nullptr) return receiver.add(atom, set, field);
    fields(atom, set) = field;
  }

  template <bool Wraps, class Team>
  HALO_INLINE Field read(const Stencil<T>& stencil, int set, const Team& team) const {
    using Points = LanePoints<T, Team, Wraps>;
    constexpr int kCount = Points::kCount;
    const Points points(*frame, stencil, team);
    T value[kCount] = {}, slope0[kCount] = {}, slope1[kCount] = {};
    planes.for_each(*frame, stencil, set, [&](int a, T* plane) {
      HALO_ACROSS_LANES
      for (int k = 0; k < kCount; ++k) {
        T sum = 0, slope = 0;
        HALO_UNROLL
        for (int b = 0; b < kOrder; ++b) {
          const T point = *points.at(plane, b, k);
          sum += stencil.weight[b][1] * point;
          slope += stencil.slope[b][1] * point;
        }
        value[k] += stencil.weight[a][0] * sum;
        slope0[k] += stencil.slope[a][0] * sum;
        slope1[k] += stencil.weight[a][0] * slope;
      }
    });
    const auto weigh = [&](const T* weights, const T* values) {
      T sum = 0;
      HALO_UNROLL
      for (int k = 0; k < kCount; ++k) sum += weights[k] * values[k];
      return double{team.sum(sum)};
    };
    const double slopes[3] = {weigh(points.weight, slope0), weigh(points.weight, slope1),
                              weigh(points.slope, value)};
    Field field{weigh(points.weight, value), {}};
    HALO_UNROLL
    for (int a = 0; a < 3; ++a) {
      const double factor = slopes[a] * frame->size[a];
      const Vec3<double>&b = frame->reciprocal[a], &g = field.gradient;
      field.gradient = {g.x + factor * b.x, g.y + factor * b.y, g.z + factor * b.z};
    }
    return field;
  }
};

/// An atom's charges go to the *holders* of its planes, which are ranks, and the fields come back.
struct Routes {
  struct Copy {
    int holder;  ///< -1 after the atom's last
    int place;
  };

  Copy* copies;      ///< [owned][kOrder]
  const int* first;  ///< [holders]: where the holder's copies begin in a message

  template <class Visit>
  HALO_INLINE void for_each(int atom, const Visit& visit) const {
    const Copy* copy = copies + std::int64_t{kOrder} * atom;
    for (int k = 0; k < kOrder && copy[k].holder >= 0; ++k)
      visit(first[copy[k].holder] + copy[k].place);
  }
};

struct FindRoutes : Work {
  BySet<Charge> charges;
  const Frame* frame;
  const int* holder_of_plane;
  Routes routes;
  int* count;  ///< [holders]

  template <class Team>
  HALO_INLINE void operator()(int atom, int /*set*/, const Team& team, double* /*totals*/) const {
    const int first = static_cast<int>(mesh_coordinate(*frame, 0, charges(atom, 0).x));
    Routes::Copy* copies = routes.copies + std::int64_t{kOrder} * atom;
    int found = 0;
    for (int a = 0; a < kOrder; ++a) {
      const int holder = holder_of_plane[wrapped(first + a, frame->size[0])];
      // A short axis may lead back to the first holder.
      if (found > 0 && (holder == copies[found - 1].holder || holder == copies[0].holder)) continue;
      copies[found++] = {holder, team.take(count + holder)};
    }
    if (found < kOrder) copies[found].holder = -1;
  }
};

struct PackCharges : Work {
  BySet<Charge> charges, message;
  Routes routes;

  template <class Team>
  HALO_INLINE void operator()(int atom, int set, const Team& /*team*/, double* /*totals*/) const {
    routes.for_each(atom, [&](int place) { message(place, set) = charges(atom, set); });
  }
};

struct UnpackFields : Work {
  BySet<Field> message;
  Routes routes;
  Receiver receiver;

  template <class Team>
  HALO_INLINE void operator()(int atom, int set, const Team& /*team*/, double* /*totals*/) const {
    Field sum{};
    routes.for_each(atom, [&](int place) {
      const Field& part = message(place, set);
      const Vec3<double>&g = sum.gradient, &more = part.gradient;
      sum = {sum.potential + part.potential, {g.x + more.x, g.y + more.y, g.z + more.z}};
    });
    receiver.add(atom, set, sum);
  }
};

}  // namespace halo::coulomb
