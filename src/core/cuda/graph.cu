#include "core/cuda/graph.h"

#include <limits>
#include <string>

#include "core/cuda/totals.cuh"
#include "core/cuda/warp.cuh"
#include "core/edge_tally.h"
#include "core/error.h"

namespace halo::cuda {
namespace {

/// The length of each centre's list. A thread for each centre.
__global__ void copy_counts(NeighborList list, int* count) {
  const std::int64_t k = thread_in_grid();
  if (k < list.centres) count[list.centre[k]] = list.count[list.centre[k]];
}

/// Copies the list into the slots. A warp for each owned atom, a lane for each entry.
__global__ void copy_list(NeighborList list, const int* first_slot, int* listed_atom) {
  const int i = warp_in_grid();
  if (i >= list.owned) return;
  const int first = first_slot[i];
  const int count = first_slot[i + 1] - first;
  for (int k = lane_index(); k < count; k += kWarp) listed_atom[first + k] = list.neighbor(i, k);
}

/// Finds u and r of the entries within the cutoff, and packs them at the front of their centre's
/// slots. A warp for each owned atom, a lane for each list entry.
template <class T>
__global__ void __launch_bounds__(kBlock)
    pack_edges(GraphView<T> graph, Atoms atoms, double cutoff_squared, TotalsView totals) {
  const int i = warp_in_grid();
  if (i >= graph.list.owned) return;
  const int first = graph.first_slot[i];
  const int end = graph.first_slot[i + 1];
  const bool is_seen = atoms.element(i) >= 0;
  if (is_seen && lane_index() < 3 && !isfinite(atoms.x[3L * i + lane_index()])) {
    report_bad_pair(totals, i, i);
  }

  int filled = first;
  double closest_squared = INFINITY;
  for (int batch = first; batch < end; batch += kWarp) {
    const int slot = batch + lane_index();
    const bool is_listed = slot < end;
    const int j = is_listed ? graph.listed_atom[slot] : i;
    const Vec3<double> d = atoms.separation(i, j);
    const int element = atoms.element(j);
    const int row = graph.list.row(j);
    const double squared = dot(d, d);
    bool is_edge = is_listed && is_seen && element >= 0;
    if (is_edge && !is_sound_distance(squared)) {
      report_bad_pair(totals, i, j);
      is_edge = false;
    }
    is_edge = is_edge && squared < cutoff_squared;

    const int edge = compact_place(is_edge, filled);
    const T r = sqrt(T(squared));
    if (is_listed) graph.link[slot] = {is_edge ? edge : -1, r};
    if (is_edge) {
      const T inverse = 1 / r;
      graph.edge[edge] = {{T(d.x) * inverse, T(d.y) * inverse, T(d.z) * inverse}, r};
      graph.edge_row[edge] = row;
      graph.edge_element[edge] = static_cast<std::int16_t>(element);
      graph.gradient[edge] = {};
      closest_squared = fmin(closest_squared, squared);
    }
  }
  if (lane_index() == 0) graph.edge_count[i] = filled - first;
  if (totals.sums != nullptr) report_closest(totals, sqrt(closest_squared));
}

/// Forces and virials by core/edge_tally.h, from g = scale dE/dd.
/// A warp for each owned atom, a lane for each edge. Atomics on one address queue up, so a block
/// adds its virial once.
template <class T, bool kVirial>
__global__ void __launch_bounds__(kBlock)
    tally_edges(GraphView<T> graph, double scale, Tallies tallies, TotalsView totals) {
  __shared__ Vec3<double> force_of[kBlock];
  __shared__ int target_of[kBlock];
  __shared__ double virial_of[kWarpsPerBlock][6];
  const int i = warp_in_grid();
  const bool is_owned = i < graph.list.owned;
  const int first = is_owned ? graph.first_slot[i] : 0;
  const int end = is_owned ? first + graph.edge_count[i] : 0;
  const int lane = lane_index();
  const int warp_start = warp_in_block() * kWarp;

  Vec3<double> force{};
  double virial[6] = {};
  for (int batch = first; batch < end; batch += kWarp) {
    if (batch + lane < end) {
      const Edge<T> edge = graph.edge[batch + lane];
      const EdgeGradient<T> parts = graph.gradient[batch + lane];
      const int j = graph.list.atom_in(graph.edge_row[batch + lane]);
      const Vec3<double> g{scale * (parts.grad_d.x + parts.grad_r * edge.u.x),
                           scale * (parts.grad_d.y + parts.grad_r * edge.u.y),
                           scale * (parts.grad_d.z + parts.grad_r * edge.u.z)};
      force = {force.x + g.x, force.y + g.y, force.z + g.z};
      force_of[threadIdx.x] = {-g.x, -g.y, -g.z};
      target_of[threadIdx.x] = j;
      if constexpr (kVirial) {
        const double r = edge.r;
        double w[9] = {};
        add_edge_virial<9>(Vec3<double>{r * edge.u.x, r * edge.u.y, r * edge.u.z}, g, w);
        for (int c = 0; c < 6; ++c) virial[c] += w[c];
        if (tallies.virial != nullptr) {
          for (int c = 0; c < 6; ++c) atomicAdd(tallies.virial + 6L * j + c, w[c] / 2);
        }
        if (tallies.centroid_virial != nullptr) {
          for (int c = 0; c < 9; ++c) atomicAdd(tallies.centroid_virial + 9L * j + c, w[c]);
        }
      }
    }
    // Adjacent lanes add one neighbour's x, y and z, which then travel as one request.
    __syncwarp();
    for (int k = lane; k < 3 * min(kWarp, end - batch); k += kWarp) {
      atomicAdd(tallies.force + 3L * target_of[warp_start + k / 3] + k % 3,
                reinterpret_cast<const double*>(force_of + warp_start)[k]);
    }
    __syncwarp();
  }
  report_unless_finite(totals, force.x + force.y + force.z);
  if (is_owned) {
    add_warp_sum(tallies.force + 3L * i, force.x);
    add_warp_sum(tallies.force + 3L * i + 1, force.y);
    add_warp_sum(tallies.force + 3L * i + 2, force.z);
  }
  if constexpr (kVirial) {
    for (int c = 0; c < 6; ++c) {
      const double sum = lane_sum(virial[c]);
      if (lane != 0) continue;
      virial_of[warp_in_block()][c] = sum;
      if (is_owned && tallies.virial != nullptr) atomicAdd(tallies.virial + 6L * i + c, sum / 2);
    }
    __syncthreads();
    if (threadIdx.x < 6 && totals.sums != nullptr) {
      double sum = 0;
      for (const auto& of_warp : virial_of) sum += of_warp[threadIdx.x];
      atomicAdd(totals.sums + TotalsView::kVirial + threadIdx.x, sum);
    }
  }
}

}  // namespace

template <class T>
void DeviceGraph<T>::count_slots(const NeighborList& list, cudaStream_t stream) {
  view_.list = list;
  view_.edge_count = edge_count_.reserve(list.owned);
  zero(view_.edge_count, list.owned, stream);
  launch(copy_counts, thread_each(list.centres), stream, list, view_.edge_count);
  const std::vector<int> counts = download(view_.edge_count, list.owned, stream);

  // Kernels step a slot index past the end by up to a block.
  constexpr std::int64_t kMostSlots = std::numeric_limits<int>::max() - kBlock;
  host_first_slot_.assign(counts.size() + 1, 0);
  std::int64_t slots = 0;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    slots += counts[i];
    host_first_slot_[i + 1] = static_cast<int>(slots);
  }
  if (slots > kMostSlots) {
    throw Error("one rank's neighbour list has " + std::to_string(slots) +
                " entries, and the GPU kernels take 2^31; use more ranks");
  }
}

template <class T>
void DeviceGraph<T>::fill_slots(cudaStream_t stream) {
  view_.first_slot = first_slot_.assign(host_first_slot_, stream);
  view_.listed_atom = listed_atom_.reserve(slots());
  view_.link = link_.reserve(slots());
  view_.edge = edge_.reserve(slots());
  view_.edge_row = edge_row_.reserve(slots());
  view_.edge_element = edge_element_.reserve(slots());
  view_.gradient = gradient_.reserve(slots());
  launch(copy_list, warp_each(view_.list.owned), stream, view_.list, view_.first_slot,
         view_.listed_atom);
}

template <class T>
void DeviceGraph<T>::find_edges(const Atoms& atoms, double cutoff, const TotalsView& totals,
                                cudaStream_t stream) const {
  launch(pack_edges<T>, warp_each(view_.list.owned), stream, view_, atoms, cutoff * cutoff, totals);
}

template <class T>
void DeviceGraph<T>::tally(double scale, const Tallies& tallies, const TotalsView& totals,
                           cudaStream_t stream) const {
  const bool wants_virial =
      totals.sums != nullptr || tallies.virial != nullptr || tallies.centroid_virial != nullptr;
  launch(wants_virial ? tally_edges<T, true> : tally_edges<T, false>, warp_each(view_.list.owned),
         stream, view_, scale, tallies, totals);
}

template <class T>
std::size_t DeviceGraph<T>::memory_bytes() const {
  return first_slot_.bytes() + listed_atom_.bytes() + edge_count_.bytes() + edge_row_.bytes() +
         link_.bytes() + edge_.bytes() + edge_element_.bytes() + gradient_.bytes();
}

template class DeviceGraph<float>;
template class DeviceGraph<double>;

}  // namespace halo::cuda
