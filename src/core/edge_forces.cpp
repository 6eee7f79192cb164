#include "core/edge_forces.h"

#include <algorithm>
#include <vector>

#include "core/edge_tally.h"
#include "core/parallel.h"

namespace halo {
namespace {

template <class T>
Vec3<double> gradient_of(const T* gradient, std::int64_t edge) {
  return {gradient[3 * edge], gradient[3 * edge + 1], gradient[3 * edge + 2]};
}

void add_to(Vec3<double>& sum, double sign, const Vec3<double>& v) {
  sum = {sum.x + sign * v.x, sum.y + sign * v.y, sum.z + sign * v.z};
}

template <class T>
void add_atom_virials(const Graph& graph, const NeighborList& list, const T* gradient,
                      const Tallies& tallies) {
  for (std::ptrdiff_t centre = 0; centre < graph.owned(); ++centre) {
    for (std::int64_t edge = graph.first()[centre]; edge < graph.first()[centre + 1]; ++edge) {
      const std::ptrdiff_t neighbor = list.atom_in(graph.neighbor()[edge]);
      const Vec3<double>& d = graph.separation()[edge];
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

template <class T>
std::array<double, 6> EdgeForces::add(const Graph& graph, const NeighborList& list,
                                      const T* gradient, const Tallies& tallies) {
  const std::size_t rows = graph.rows();
  Vec3<double>* const forces = forces_.reserve(threads_ * rows);
  std::vector<std::array<double, 6>> virials(threads_);
  for_each_part({0, graph.owned()}, threads_, [&](int part, Range centres) {
    Vec3<double>* force = forces + part * rows;
    std::fill_n(force, rows, Vec3<double>{});
    std::array<double, 6> virial{};
    for (int centre = centres.begin; centre < centres.end; ++centre) {
      Vec3<double> on_centre{};
      for (std::int64_t edge = graph.first()[centre]; edge < graph.first()[centre + 1]; ++edge) {
        const Vec3<double> g = gradient_of(gradient, edge);
        add_edge_virial<6>(graph.separation()[edge], g, virial.data());
        add_to(on_centre, 1, g);
        add_to(force[graph.neighbor()[edge]], -1, g);
      }
      add_to(force[centre], 1, on_centre);
    }
    virials[part] = virial;
  });

  for_each_part({0, graph.rows()}, threads_, [&](int /*part*/, Range range) {
    for (int row = range.begin; row < range.end; ++row) {
      Vec3<double> sum{};
      for (int part = 0; part < threads_; ++part) add_to(sum, 1, forces[part * rows + row]);
      double* force = tallies.force + 3 * static_cast<std::ptrdiff_t>(list.atom_in(row));
      force[0] += sum.x;
      force[1] += sum.y;
      force[2] += sum.z;
    }
  });
  if (tallies.virial != nullptr || tallies.centroid_virial != nullptr) {
    add_atom_virials(graph, list, gradient, tallies);
  }

  std::array<double, 6> total{};
  for (const std::array<double, 6>& virial : virials) {
    for (int k = 0; k < 6; ++k) total[k] += virial[k];
  }
  return total;
}

template std::array<double, 6> EdgeForces::add(const Graph&, const NeighborList&, const float*,
                                               const Tallies&);
template std::array<double, 6> EdgeForces::add(const Graph&, const NeighborList&, const double*,
                                               const Tallies&);

}  // namespace halo
