// The first layer's sums. Its input is one-hot, so an edge only adds Y_m s_nu to the entry of its
// neighbour's element. Lanes are the centres of a `Bundle`, so nothing is summed across them.
#pragma once

#include "models/hipnn/cpu/simd/edge_lanes.h"
#include "models/hipnn/cpu/simd/product.h"

namespace halo::hipnn::cpu::HALO_SIMD {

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
      for (int k = 0; k < edges.count; ++k) place[k] = k * kLanes<T> + lane;
    } else {
      for (int k = 0; k < edges.count; ++k) {
        place[k] = next[element[edges.neighbor[k]]][lane]++ * kLanes<T> + lane;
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
      *place++ += first_slot[element[edges.neighbor[k]]] * kLanes<T>;
    }
  }
}

/// Calls `visit(a centre's edges, one of them, its place)`.
template <class T, class Visit>
HALO_INLINE void for_each_place(const Bundle<T>& bundle, const Visit& visit) {
  const int* place = bundle.place;
  for (int lane = 0; lane < bundle.centres; ++lane) {
    const CentreEdges<T> edges = bundle.edges[lane];
    simd::for_each_indexed(place, edges.count,
                           [&](std::ptrdiff_t k, int own) { visit(edges, k, own); });
    place += edges.count;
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
  bundle.points = reinterpret_cast<Vec3<T>*>(take(3 * places));
  bundle.geometry = take(kGeometrySize * places);
  bundle.bells = take(layer.sensitivities * places);

  // An empty place stands for an edge beyond the cutoff, whose envelope is zero.
  Vec3<T>* const points = bundle.points;
  const Vector<T> far = broadcast(layer.envelope.cutoff);
  for (std::ptrdiff_t k = 0; k < 3 * places; k += kLanes<T>) store(&points->x + k, far);
  for_each_place(bundle, [=](const CentreEdges<T>& own, std::ptrdiff_t k, int place) {
    points[place] = own.separation[k];
  });
  EdgeLanes<T>* const geometry = geometry_of(bundle, 0);
  for (int slot = 0; slot < slots; ++slot) {
    geometry[slot].find_directions(points + slot * kLanes<T>, kLanes<T>);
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

  Vec3<T>* const points = bundle.points;
  for (int e = 0; e < layer.inputs; ++e) {
    for (int slot = bundle.first_slot[e]; slot < bundle.first_slot[e + 1]; ++slot) {
      const Vec3<Vector<T>> g =
          slot_gradient<T, L>(layer, *geometry_of(bundle, slot), bells_of(layer, bundle, slot),
                              {grad_environment[e], layer.inputs * kEntry});
      to_runs<T>(g).write(&points[slot * kLanes<T>].x);
    }
  }
  for_each_place(bundle, [=](const CentreEdges<T>& own, std::ptrdiff_t k, int place) {
    Vec3<T>& sum = reinterpret_cast<Vec3<T>*>(own.grad_separation)[k];
    const Vec3<T> g = points[place];
    sum = {sum.x + g.x, sum.y + g.y, sum.z + g.z};
  });
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
