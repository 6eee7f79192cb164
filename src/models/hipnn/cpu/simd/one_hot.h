// The first layer's sums over one centre's edges. Its input is one-hot, so an edge only adds
// Y_m s_nu to the entry of its neighbour's element: environment[m][nu][element].
#pragma once

#include "models/hipnn/cpu/simd/edge_lanes.h"

namespace halo::hipnn::cpu::HALO_SIMD {

/// The elements of a vector of neighbours. The lanes beyond them repeat the first.
template <class T>
struct Elements {
  Integers<T> of_lane{};
  bool are_alike = true;

  HALO_INLINE Elements(const Layer<T>& layer, const int* neighbor, int count, const int* element) {
    if (layer.inputs == 1) return;
    const int first = element[neighbor[0]];
    int differences = 0;
    HALO_UNROLL
    for (int edge = 0; edge < kLanes<T>; ++edge) {
      const int own = element[neighbor[edge < count ? edge : 0]];
      of_lane[edge] = own;
      differences |= own ^ first;
    }
    are_alike = differences == 0;
  }
};

/// The bells of the vector of edges from `first` on: [nu][edge].
template <class T>
HALO_INLINE ByEdge<T>* bells_of(const Layer<T>& layer, const CentreEdges<T>& edges,
                                std::ptrdiff_t first) {
  return reinterpret_cast<ByEdge<T>*>(edges.kept + first * layer.sensitivities);
}

/// Writes the bells within each vector's window. They serve both directions.
template <class T>
void find_bells(const Layer<T>& layer, const CentreEdges<T>& edges) {
  const Layer<T> own_layer = layer;  // a copy, which the stores cannot change
  for_each_lanes(edges, [&](const EdgeLanes<T> lanes, int first) {
    ByEdge<T>* bells = bells_of(own_layer, edges, first);
    for (int nu = lanes.window.first; nu < lanes.window.end; ++nu) {
      store(bells[nu], lanes.bell(own_layer, nu));
    }
  });
}

/// With M = 1. Lanes are edges, and `sums` has a vector for each entry of the environment, so every
/// element costs an addition.
template <class T>
HALO_INLINE void sum_few_elements(const Layer<T>& layer, const CentreEdges<T>& edges,
                                  const int* element, int entries, T* sums, T* environment) {
  const int elements = layer.inputs;
  clear(sums, entries * kLanes<T>);
  const auto add_edges = [&](const EdgeLanes<T> lanes, int first) {
    const Elements<T> own(layer, edges.neighbor + first, lanes.count, element);
    const ByEdge<T>* bells = bells_of(layer, edges, first);
    const int last = static_cast<int>(own.are_alike ? own.of_lane[0] : elements - 1);
    for (int e = own.are_alike ? last : 0; e <= last; ++e) {
      const Vector<T> envelope = own.of_lane == e ? lanes.envelope.value : Vector<T>{};
      for (int nu = lanes.window.first; nu < lanes.window.end; ++nu) {
        T* sum = sums + (nu * elements + e) * kLanes<T>;
        store(sum, load(sum) + envelope * load(bells[nu]));
      }
    }
  };
  for_each_lanes(edges, add_edges);
  for (int k = 0; k < entries; k += kLanes<T>) {
    store(environment + k, sum_each<T>(reinterpret_cast<Vector<T>*>(sums) + k));
  }
}

/// With M = 1, and a number at a time.
template <class T>
HALO_INLINE void sum_many_elements(const Layer<T>& layer, const CentreEdges<T>& edges,
                                   const int* element, int entries, T* environment) {
  const std::ptrdiff_t elements = layer.inputs;
  clear(environment, entries);
  const auto add_edges = [&](const EdgeLanes<T>& lanes, int first) {
    const ByEdge<T>* bells = bells_of(layer, edges, first);
    const Window window = lanes.window;
    for (int edge = 0; edge < lanes.count; ++edge) {
      const T envelope = lanes.envelope.value[edge];
      T* sums = environment + element[edges.neighbor[first + edge]];
      for (int nu = window.first; nu < window.end; ++nu) {
        sums[nu * elements] += envelope * bells[nu][edge];
      }
    }
  };
  for_each_lanes(edges, add_edges);
}

/// With M > 1. Lanes are the components m.
template <class T, int L>
HALO_INLINE void sum_tensors_by_element(const Layer<T>& layer, const CentreEdges<T>& edges,
                                        const int* element, int entries, T* environment) {
  constexpr int kM = components(L);
  constexpr int kVectors = (kM + kLanes<T> - 1) / kLanes<T>;
  constexpr int kPadded = kVectors * kLanes<T>;
  const int stride = layer.inputs * kPadded;
  clear(environment, entries * kPadded);
  const auto add_edges = [&](const EdgeLanes<T>& lanes, int first) {
    const Elements<T> own(layer, edges.neighbor + first, lanes.count, element);
    const ByEdge<T>* bells = bells_of(layer, edges, first);
    Vector<T> y[kPadded];
    harmonics<L, T>(lanes.u, y);
    HALO_UNROLL
    for (int m = 0; m < kPadded; ++m) y[m] = m < kM ? y[m] * lanes.envelope.value : Vector<T>{};
    alignas(64) T by_edge[kLanes<T>][kPadded];
    HALO_UNROLL
    for (int m = 0; m < kPadded; m += kLanes<T>) {
      transpose<T>(y + m);
      store_column<kLanes<T>>(by_edge[0] + m, kPadded, y + m);
    }
    if (own.are_alike) {
      for_each_group<2>(kVectors, [&](auto vectors, int vector) {
        const int m = vector * kLanes<T>;
        add_over_edges<decltype(vectors)::kValue, T>(
            lanes, bells, [&](std::ptrdiff_t edge) { return by_edge[edge] + m; },
            {environment + own.of_lane[0] * kPadded + m, stride});
      });
      return;
    }
    const Window window = lanes.window;
    const int count = lanes.count;
    for (int edge = 0; edge < count; ++edge) {
      const auto row = Strip<T, kVectors>::from(by_edge[edge]);
      T* sum = environment + (window.first * layer.inputs + own.of_lane[edge]) * kPadded;
      for (int nu = window.first; nu < window.end; ++nu, sum += stride) {
        row.add_to(sum, bells[nu][edge]);
      }
    }
  };
  for_each_lanes(edges, add_edges);
}

/// environment[nu][element of j][m] = sum over j of Y_m s_nu, for the first `entries` of
/// [nu][element]. With M > 1, m is padded. `sums` is room for kMostLanes scalars for each entry.
template <class T, int L>
void sum_elements(const Layer<T>& layer, const CentreEdges<T>& edges, const int* element,
                  int entries, T* sums, T* environment) {
  if constexpr (L > 0) {
    sum_tensors_by_element<T, L>(layer, edges, element, entries, environment);
  } else if (layer.inputs <= kLanes<T> / 2) {
    sum_few_elements(layer, edges, element, entries, sums, environment);
  } else {
    sum_many_elements(layer, edges, element, entries, environment);
  }
}

/// For the components from First on: by_value[m] = sum over nu of bell_nu entry_of(m, nu), and
/// by_slope[m] likewise with ds/dr. As many at a time as the registers hold.
template <class T, int M, int First = 0, class EntryOf>
HALO_INLINE void sum_over_window(Window window, const ByEdge<T>* bells, const ByEdge<T>* slopes,
                                 const EntryOf& entry_of, Vector<T>* by_value,
                                 Vector<T>* by_slope) {
  constexpr int kMost = simd::kRegisters * 3 / 8;
  constexpr int kGroups = (M - First + kMost - 1) / kMost;
  constexpr int kCount = (M - First + kGroups - 1) / kGroups;
  Vector<T> values[kCount];
  Vector<T> derivatives[kCount];
  HALO_UNROLL
  for (int k = 0; k < kCount; ++k) values[k] = derivatives[k] = in_register(Vector<T>{});
  for (std::ptrdiff_t nu = window.first; nu < window.end; ++nu) {
    const Vector<T> bell = in_register(load(bells[nu]));
    const Vector<T> slope = in_register(load(slopes[nu]));
    HALO_UNROLL
    for (int k = 0; k < kCount; ++k) {
      const Vector<T> entry = in_register(entry_of(First + k, nu));
      if (First + k > 0) values[k] += bell * entry;  // Y_0 is constant
      derivatives[k] += slope * entry;
    }
  }
  HALO_UNROLL
  for (int k = 0; k < kCount; ++k) {
    by_value[First + k] = values[k];
    by_slope[First + k] = derivatives[k];
  }
  if constexpr (kGroups > 1) {
    sum_over_window<T, M, First + kCount>(window, bells, slopes, entry_of, by_value, by_slope);
  }
}

/// dE/dY_m = sum over nu of grad_environment s_nu
/// dE/dr = sum over m, nu of grad_environment Y_m s'_nu
/// `grad_environment` is [m][nu][element]. Lanes are edges, so nothing is summed across them. It
/// reads a vector beyond the last row.
template <class T, int L>
void sum_elements_backward(const Layer<T>& layer, const CentreEdges<T>& edges, const int* element,
                           MatrixView<const T> grad_environment) {
  constexpr int kM = components(L);
  const int elements = layer.inputs;
  Sensitivities<T> slopes;
  const auto add_edges = [&](const EdgeLanes<T>& lanes, int first) {
    const Elements<T> own(layer, edges.neighbor + first, lanes.count, element);
    const ByEdge<T>* bells = bells_of(layer, edges, first);
    const Window window = lanes.window;
    const RelativeSlope<T> relative_slope(layer, lanes);
    for (int nu = window.first; nu < window.end; ++nu) {
      store(slopes.rows[nu], relative_slope(nu) * load(bells[nu]));
    }
    Vector<T> by_value[kM];
    Vector<T> by_slope[kM];
    if (own.are_alike) {
      const MatrixView<const T> of_element = grad_environment.from(0, own.of_lane[0]);
      const auto entry_of = [&](int m, std::ptrdiff_t nu) {
        return broadcast(of_element[m][nu * elements]);
      };
      sum_over_window<T, kM>(window, bells, slopes.rows, entry_of, by_value, by_slope);
    } else {
      const auto entry_of = [&](int m, std::ptrdiff_t nu) {
        return look_up(grad_environment[m] + nu * elements, elements, own.of_lane);
      };
      sum_over_window<T, kM>(window, bells, slopes.rows, entry_of, by_value, by_slope);
    }
    Vector<T> y[kM];
    harmonics<L, T>(lanes.u, y);
    Vector<T> grad_r[2] = {};  // two short chains of additions
    HALO_UNROLL
    for (int m = 0; m < kM; ++m) grad_r[m % 2] += y[m] * by_slope[m];
    // The envelope that `by_value` lacks goes in with 1 / r.
    add_points<T>(edge_gradient(lanes.u, lanes.inverse_r * lanes.envelope.value,
                                grad_r[0] + grad_r[1], harmonics_gradient<L, T>(lanes.u, by_value)),
                  lanes.count, edges.grad_separation + 3 * first);
  };
  for_each_lanes(edges, add_edges);
}

}  // namespace halo::hipnn::cpu::HALO_SIMD
