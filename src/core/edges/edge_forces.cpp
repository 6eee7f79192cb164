#include "core/edges/edge_forces.h"

#include <algorithm>
#include <vector>

#include "core/edges/edge_tally.h"
#include "core/parallel.h"

namespace halo {
namespace {

template <class T>
Vec3<double> gradient_of(const T* gradient, std::int64_t edge) {
  return {gradient[3 * edge], gradient[3 * edge + 1], gradient[3 * edge + 2]};
}

template <class S>
Vec3<double> separation_of(const SpatialGraph<S>& graph, std::int64_t edge) {
  const Vec3<S>& d = graph.separation()[edge];
  return {d.x, d.y, d.z};
}

void add_to(Vec3<double>& sum, const Vec3<double>& v) {
  sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z};
}

/// Of some of `centres`, by row. Returns what `EdgeForces::add` does.
template <class S, class T>
std::array<double, 6> add_forces(const SpatialGraph<S>& graph, const PartAtoms& centres,
                                 Range range, const T* gradient, bool with_virial,
                                 PaddedVec3* force) {
  const auto add_edges = HALO_SIMD_CHOOSE(add_edge_forces<S, T>);
  std::array<double, 6> virial{};
  for (int k = range.begin; k < range.end; ++k) {
    const int centre = centres[k];
    const std::int64_t first = graph.first()[centre];
    const Vec3<double> on_centre =
        add_edges({static_cast<int>(graph.first()[centre + 1] - first), graph.neighbor() + first,
                   graph.separation() + first, gradient + 3 * first},
                  force, with_virial ? virial.data() : nullptr);
    add_to(force[centre].value, on_centre);
    virial[0] += 0 * (on_centre.x + on_centre.y + on_centre.z);
  }
  return virial;
}

template <class S, class T>
void add_atom_virials(const SpatialGraph<S>& graph, const NeighborList& list,
                      const PartAtoms& centres, const T* gradient, const Tallies& tallies) {
  for (int k = 0; k < centres.size(); ++k) {
    const std::ptrdiff_t centre = centres[k];
    for (std::int64_t edge = graph.first()[centre]; edge < graph.first()[centre + 1]; ++edge) {
      const std::ptrdiff_t neighbor = list.atom_in(graph.neighbor()[edge]);
      const Vec3<double> d = separation_of(graph, edge);
      const Vec3<double> g = gradient_of(gradient, edge);
      if (tallies.virial != nullptr) {
        const Vec3<double> half{g.x / 2, g.y / 2, g.z / 2};
        add_edge_virial<6>(d, half, tallies.virial + 6 * centre);
        add_edge_virial<6>(d, half, tallies.virial + 6 * neighbor);
      }
      if (tallies.centroid_virial != nullptr) {
        add_edge_virial<9>(d, g, tallies.centroid_virial + 9 * neighbor);
      }
    }
  }
}

}  // namespace

template <class S, class T>
std::array<double, 6> EdgeForces::add(const SpatialGraph<S>& graph, const NeighborList& list,
                                      const T* gradient, const Request& request, Part part) {
  const Tallies& tallies = request.tallies;
  const PartAtoms centres(list, part);
  const std::size_t rows = centres.rows();
  PaddedVec3* const forces = forces_.reserve(threads_ * static_cast<std::size_t>(graph.rows()));
  std::vector<std::array<double, 6>> virials(threads_);
  for_each_part({0, centres.size()}, threads_, [&](int thread, Range range) {
    PaddedVec3* force = forces + thread * rows;
    std::fill_n(force, rows, PaddedVec3{});
    virials[thread] = add_forces(graph, centres, range, gradient, request.totals, force);
  });

  for_each_part({0, centres.rows()}, threads_, [&](int /*thread*/, Range range) {
    for (int row = range.begin; row < range.end; ++row) {
      Vec3<double> sum{};
      for (int thread = 0; thread < threads_; ++thread)
        add_to(sum, forces[thread * rows + row].value);
      double* force = tallies.force + 3 * static_cast<std::ptrdiff_t>(list.atom_in(row));
      force[0] += sum.x;
      force[1] += sum.y;
      force[2] += sum.z;
    }
  });
  if (tallies.virial != nullptr || tallies.centroid_virial != nullptr) {
    add_atom_virials(graph, list, centres, gradient, tallies);
  }

  std::array<double, 6> total{};
  for (const std::array<double, 6>& virial : virials) {
    for (int k = 0; k < 6; ++k) total[k] += virial[k];
  }
  return total;
}

template std::array<double, 6> EdgeForces::add(const SpatialGraph<float>&, const NeighborList&,
                                               const float*, const Request&, Part);
template std::array<double, 6> EdgeForces::add(const SpatialGraph<double>&, const NeighborList&,
                                               const float*, const Request&, Part);
template std::array<double, 6> EdgeForces::add(const SpatialGraph<double>&, const NeighborList&,
                                               const double*, const Request&, Part);

}  // namespace halo
