// The first layer's sums. Its input is one-hot, so an edge only adds Y_m s_nu to the entry of its
// neighbour's element. Lanes are the centres of a `Bundle`, so nothing is summed across them.
#pragma once

#include "models/hipnn/cpu/simd/edge_lanes.h"
#include "models/hipnn/cpu/simd/product.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// Scalars from one slot's points to the next's. A point is moved as four scalars, which spoils the
/// one behind it. So a slot has room to spare, and its lanes are written in rising order.
template <class T>
constexpr int kSlotSize = 4 * kLanes<T>;

/// Gives each edge its place, and each element as many slots as any centre needs for it.
template <class T>
HALO_INLINE void place_edges(Bundle<T>& bundle, int elements, const int* element) {
  int* const first_slot = bundle.first_slot;
  int next[limits::kElements][kLanes<T>];
  __builtin_memset(next, 0, elements * sizeof next[0]);
  int* place = bundle.place;
  for (int lane = 0; lane < bundle.centres; ++lane) {
    const CentreEdges<T> edges = bundle.edges[lane];
    if (elements == 1) {
      next[0][lane] = edges.count;
      for (int k = 0; k < edges.count; ++k) place[k] = k * kSlotSize<T> + 3 * lane;
    } else {
      for (int k = 0; k < edges.count; ++k) {
        place[k] = next[element[edges.neighbor[k]]][lane]++ * kSlotSize<T> + 3 * lane;
      }
    }
    place += edges.count;
  }
  first_slot[0] = 0;
  for (int e = 0; e < elements; ++e) {
    int most = 0;
    for (const int count : next[e]) most = simd::max(most, count);
    first_slot[e + 1] = first_slot[e] + most;
  }
  place = bundle.place;
  for (int lane = 0; lane < bundle.centres && elements > 1; ++lane) {
    const CentreEdges<T> edges = bundle.edges[lane];
    for (int k = 0; k < edges.count; ++k) {
      *place++ += first_slot[element[edges.neighbor[k]]] * kSlotSize<T>;
    }
  }
}

/// grad_separation[k] += the point at place[k]
template <class T>
HALO_INLINE void add_places(const T* points, const int* place, int count, T* grad_separation) {
  int k = 0;
  for (; k + 4 <= count; k += 4, grad_separation += 12) {
    using Four = typename simd::PackOf<T, 4>::Unaligned;
    const Four a = *reinterpret_cast<const Four*>(points + place[k]);
    const Four b = *reinterpret_cast<const Four*>(points + place[k + 1]);
    const Four c = *reinterpret_cast<const Four*>(points + place[k + 2]);
    const Four d = *reinterpret_cast<const Four*>(points + place[k + 3]);
    *reinterpret_cast<Four*>(grad_separation) += Four{a[0], a[1], a[2], b[0]};
    *reinterpret_cast<Four*>(grad_separation + 4) += Four{b[1], b[2], c[0], c[1]};
    *reinterpret_cast<Four*>(grad_separation + 8) += Four{c[2], d[0], d[1], d[2]};
  }
  for (; k < count; ++k) {
    for (int axis = 0; axis < 3; ++axis) *grad_separation++ += points[place[k] + axis];
  }
}

/// Slots that share a window, and whose terms are added to the environment together.
constexpr int kSlotsAtOnce = 4;

/// Calls `work(Count<slots>(), first slot, element)`.
template <class T, class Work>
HALO_INLINE void for_each_slots(const Layer<T>& layer, const Bundle<T>& bundle, const Work& work) {
  for (int e = 0; e < layer.inputs; ++e) {
    const int first = bundle.first_slot[e];
    for_each_group<kSlotsAtOnce>(
        bundle.first_slot[e + 1] - first, [&](auto slots, int slot) __attribute__((always_inline)) {
          work(slots, first + slot, e);
        });
  }
}

template <class T>
HALO_INLINE EdgeLanes<T>* geometry_of(const Bundle<T>& bundle, int slot) {
  return reinterpret_cast<EdgeLanes<T>*>(bundle.geometry) + slot;
}

template <class T>
HALO_INLINE ByEdge<T>* bells_of(const Layer<T>& layer, const Bundle<T>& bundle,
                                std::ptrdiff_t slot) {
  return reinterpret_cast<ByEdge<T>*>(bundle.bells) + slot * layer.sensitivities;
}

template <int Slots, class T>
HALO_INLINE Window common_window(const EdgeLanes<T>* lanes) {
  Window window = lanes[0].window;
  HALO_UNROLL
  for (int k = 1; k < Slots; ++k) window = cover(window, lanes[k].window);
  return window;
}

/// Lays out a bundle whose `edges` and `centres` are set, from `room` on, and returns its end.
template <class T>
T* make_bundle(const Layer<T>& layer, const int* element, bool with_slopes, T* room,
               Bundle<T>& bundle) {
  const auto take = [&](std::ptrdiff_t scalars) {
    T* const taken = room;
    room += (scalars + kLanes<T> - 1) & -kLanes<T>;
    return taken;
  };
  int edges = 0;
  for (int lane = 0; lane < bundle.centres; ++lane) edges += bundle.edges[lane].count;
  bundle.place = reinterpret_cast<int*>(take(edges));
  place_edges(bundle, layer.inputs, element);
  const int slots = bundle.first_slot[layer.inputs];
  const std::ptrdiff_t places = std::ptrdiff_t{slots} * kLanes<T>;
  bundle.points = take(4 * places);
  bundle.geometry = take(kGeometrySize * places);
  bundle.bells = take(layer.sensitivities * places);

  // An empty place stands for an edge beyond the cutoff, whose envelope is zero.
  T* const points = bundle.points;
  const Vector<T> far = broadcast(layer.envelope.cutoff);
  for (int slot = 0; slot < slots; ++slot)
    Strip<T, 3>{{far, far, far}}.write(points + slot * kSlotSize<T>);
  const int* place = bundle.place;
  for (int lane = 0; lane < bundle.centres; place += bundle.edges[lane++].count) {
    const Vec3<T>* const separation = bundle.edges[lane].separation;
    simd::for_each_indexed(place, bundle.edges[lane].count, [=](std::ptrdiff_t k, int own) {
      __builtin_memcpy(points + own, separation + k, 4 * sizeof(T));
    });
  }
  EdgeLanes<T>* const geometry = geometry_of(bundle, 0);
  for (int slot = 0; slot < slots; ++slot) {
    geometry[slot].find_directions(reinterpret_cast<Vec3<T>*>(points + slot * kSlotSize<T>),
                                   kLanes<T>);
  }
  complete_geometry(layer, geometry, geometry + slots, with_slopes);

  const Layer<T> own_layer = layer;  // copies, which the stores cannot change
  for_each_slots(layer, bundle, [&](auto size, int slot, int /*element*/) {
    constexpr int kSlots = decltype(size)::kValue;
    const Window window = common_window<kSlots>(geometry + slot);
    ByEdge<T>* const bells = bells_of(layer, bundle, slot);
    Vector<T> rho[kSlots];
    HALO_UNROLL
    for (int k = 0; k < kSlots; ++k) rho[k] = geometry[slot + k].rho.value;
    for (int nu = window.first; nu < window.end; ++nu) {
      const T peak = own_layer.peak[nu], curvature = own_layer.curvature[nu];
      HALO_UNROLL
      for (int k = 0; k < kSlots; ++k) {
        store(bells[k * own_layer.sensitivities + nu], bell<T>(rho[k], peak, curvature));
      }
    }
  });
  return room;
}

/// Calls `work(Count<first>(), Count<size>())` for even runs of up to Most of M components.
template <int M, int Most, int First = 0, class Work>
HALO_INLINE void for_each_run(const Work& work) {
  constexpr int kRuns = (M - First + Most - 1) / Most;
  constexpr int kSize = (M - First + kRuns - 1) / kRuns;
  work(Count<First>(), Count<kSize>());
  if constexpr (kRuns > 1) for_each_run<M, Most, First + kSize>(work);
}

/// environment[nu][m] += sum over some slots of Y_m s_nu. Their Y stay in registers, as many as
/// fit.
template <class T, int L, int Slots>
__attribute__((noinline)) void add_slots(const EdgeLanes<T>* lanes, const ByEdge<T>* bells,
                                         std::ptrdiff_t sensitivities, MatrixView<T> environment) {
  constexpr int kM = components(L);
  const Window window = common_window<Slots>(lanes);
  const auto add_run = [&](auto first, auto size) __attribute__((always_inline)) {
    constexpr int kFirst = decltype(first)::kValue;
    using Part = Strip<T, decltype(size)::kValue>;
    Part y[Slots];
    HALO_UNROLL
    for (int k = 0; k < Slots; ++k) {
      const EdgeLanes<T>& own = *in_pointer(lanes + k);
      Vector<T> all[kM];
      harmonics<L, T>(own.u, all);
      HALO_UNROLL
      for (int m = 0; m < size.kValue; ++m) y[k].part[m] = all[kFirst + m] * own.envelope.value;
    }
    for (std::ptrdiff_t nu = window.first; nu < window.end; ++nu) {
      T* const at = environment[nu] + kFirst * kLanes<T>;
      Part sums = Part::from(at);
      HALO_UNROLL
      for (int k = 0; k < Slots; ++k) {
        const Vector<T> value = in_register(load(bells[k * sensitivities + nu]));
        HALO_UNROLL
        for (int m = 0; m < size.kValue; ++m) sums.part[m] += value * y[k].part[m];
      }
      sums.write(at);
    }
  };
  for_each_run<kM, simd::kRegisters / 8>(add_run);
}

/// environment[nu][element of j][m][centre] = sum over j of Y_m s_nu, and then
/// out[centre][m][a] = V environment.
template <class T, int L>
void sum_elements(const Layer<T>& layer, const Bundle<T>& bundle, const Panels<T>& weights,
                  T* environment, T* out) {
  constexpr int kM = components(L);
  constexpr int kEntry = kM * kLanes<T>;
  clear(environment, weights.depth * kEntry);
  for_each_slots(layer, bundle, [&](auto slots, int slot, int e) {
    add_slots<T, L, decltype(slots)::kValue>(geometry_of(bundle, slot),
                                             bells_of(layer, bundle, slot), layer.sensitivities,
                                             {environment + e * kEntry, layer.inputs * kEntry});
  });
  Product<T> product{bundle.centres,         {environment, 1}, weights, nullptr, {},
                     {out, kM * layer.width}};
  product.a_step = kEntry;
  for (int m = 0; m < kM; ++m, product.a.data += kLanes<T>, product.c.data += layer.width) {
    multiply(product);
  }
}

/// dE/dY_m = sum over nu of grad_environment[nu][m] s_nu
/// dE/dr = sum over m, nu of grad_environment[nu][m] Y_m s'_nu
/// Returns dE/dd of one slot.
template <class T, int L>
HALO_INLINE Vec3<Vector<T>> slot_gradient(const Layer<T>& layer, const EdgeLanes<T>& lanes,
                                          const ByEdge<T>* bells,
                                          MatrixView<const T> grad_environment) {
  constexpr int kM = components(L);
  const Window window = lanes.window;
  const RelativeSlope<T> relative_slope(layer, lanes);
  Sensitivities<T> slopes;
  Vector<T> grad_y[kM];
  Vector<T> grad_r{};
  const auto sum_run = [&](auto first, auto size) __attribute__((always_inline)) {
    constexpr int kFirst = decltype(first)::kValue;
    constexpr int kSize = decltype(size)::kValue;
    Vector<T> by_value[kSize];
    Vector<T> by_slope[kSize];
    HALO_UNROLL
    for (int m = 0; m < kSize; ++m) by_value[m] = by_slope[m] = in_register(Vector<T>{});
    for (std::ptrdiff_t nu = window.first; nu < window.end; ++nu) {
      const Vector<T> value = in_register(load(bells[nu]));
      const Vector<T> slope =
          in_register(kFirst == 0 ? relative_slope(nu) * value : load(slopes.rows[nu]));
      if (kFirst == 0 && kSize < kM) store(slopes.rows[nu], slope);
      const T* const entries = grad_environment[nu] + kFirst * kLanes<T>;
      HALO_UNROLL
      for (int m = 0; m < kSize; ++m) {
        const Vector<T> entry = in_register(load(entries + m * kLanes<T>));
        if (kFirst + m > 0) by_value[m] += value * entry;  // Y_0 is constant
        by_slope[m] += slope * entry;
      }
    }
    Vector<T> y[kM];
    harmonics<L, T>(in_pointer(&lanes)->u, y);
    HALO_UNROLL
    for (int m = 0; m < kSize; ++m) {
      grad_y[kFirst + m] = by_value[m];
      grad_r += y[kFirst + m] * by_slope[m];
    }
  };
  for_each_run<kM, simd::kRegisters * 3 / 8>(sum_run);
  // The envelope that `grad_y` lacks goes in with 1 / r.
  return edge_gradient(lanes.u, lanes.inverse_r * lanes.envelope.value, grad_r,
                       harmonics_gradient<L, T>(lanes.u, grad_y));
}

/// Adds to the bundle's `grad_separation`. `weights` is V as [entries][width], where an entry is a
/// sensitivity and an element. `room` takes [width + entries][M][lanes].
template <class T, int L>
void sum_elements_backward(const Layer<T>& layer, const Bundle<T>& bundle, int entries,
                           const T* weights, const T* grad_out, T* room) {
  constexpr int kM = components(L);
  constexpr int kEntry = kM * kLanes<T>;
  const int width = layer.width;
  const int centres = bundle.centres;
  // grad_out goes from [centre][m][a] to [a][m][centre].
  for (int m = 0; m < kM; ++m) {
    for (int a = 0; a < width; a += kLanes<T>) {
      Vector<T> rows[kLanes<T>];
      const T* row = grad_out + m * width + a;
      HALO_UNROLL
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        rows[lane] = load(row);
        row = in_pointer(row + (lane + 1 < centres ? kM * width : 0));
      }
      transpose<T>(rows);
      store_column<kLanes<T>>(room + a * kEntry + m * kLanes<T>, kEntry, rows);
    }
  }
  const MatrixView<T> grad_environment{room + width * kEntry, kEntry};
  const Panels<T> turned{room, layer.features, kEntry, kEntry, kPanelVectors * kLanes<T>};
  multiply<T>({entries, {weights, width}, turned, nullptr, {}, grad_environment});

  for (int e = 0; e < layer.inputs; ++e) {
    for (int slot = bundle.first_slot[e]; slot < bundle.first_slot[e + 1]; ++slot) {
      const Vec3<Vector<T>> g =
          slot_gradient<T, L>(layer, *geometry_of(bundle, slot), bells_of(layer, bundle, slot),
                              {grad_environment[e], layer.inputs * kEntry});
      to_runs<T>(g).write(bundle.points + slot * kSlotSize<T>);
    }
  }
  const int* place = bundle.place;
  for (int lane = 0; lane < centres; place += bundle.edges[lane++].count) {
    add_places(bundle.points, place, bundle.edges[lane].count, bundle.edges[lane].grad_separation);
  }
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
