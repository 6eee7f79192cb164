#include "hipnn/cuda/pair_sums.h"

#include "core/edge_tally.h"
#include "hipnn/cuda/energy_sums.cuh"

namespace halo::hipnn::gpu {
namespace {

using namespace halo::cuda;

struct End {
  int row;
  int element;
};

struct PairValue {
  ValueSlope<double> own;  ///< the energy that the pair gives its centre
  double other_slope;      ///< of what it gives the neighbour
  double potential;        ///< dE/dq of the centre
};

__device__ PairValue shared_equally(double factor, const ValueSlope<double>& pair,
                                    double potential = 0) {
  return {{factor * pair.value / 2, factor * pair.slope / 2}, factor * pair.slope / 2, potential};
}

struct CoulombTerm {
  CoulombKernel kernel;
  MatrixView<double> charges;

  __device__ PairValue operator()(double r, End centre, End neighbor) const {
    const ValueSlope<double> screened = kernel(r);
    const double other = *charges[neighbor.row];
    return shared_equally(*charges[centre.row] * other, screened, other * screened.value);
  }
};

struct RepulsionTerm {
  RepulsionKernel kernel;
  const double* strength;
  const double* shape;
  int elements;

  __device__ PairValue operator()(double r, End centre, End neighbor) const {
    const int out = centre.element * elements + neighbor.element;
    const int back = neighbor.element * elements + centre.element;
    return {kernel(r, strength[out], shape[out]), kernel(r, strength[back], shape[back]).slope, 0};
  }
};

struct ZblTerm {
  Zbl zbl;
  const int* number;

  __device__ PairValue operator()(double r, End centre, End neighbor) const {
    return shared_equally(1, faded_zbl(zbl, r, number[centre.element], number[neighbor.element]));
  }
};

/// A warp for each owned atom, a lane for each list entry. The centre takes the force of both
/// directions of its pairs, so nothing lands on a ghost. `find_edges` reports unsound pairs.
template <class T, class Term>
__global__ void __launch_bounds__(kBlock)
    sum_pairs(PairJob<T> job, Term term, double cutoff, MatrixView<T> grad_charges) {
  const int i = warp_in_grid();
  if (i >= job.graph.list.owned || job.atoms.element(i) < 0) return;
  const End centre{i, job.atoms.element(i)};
  double energy = 0;
  double potential = 0;
  double force[3] = {};
  double virial[6] = {};
  double centroid[9] = {};
  for (int slot = job.graph.first_slot[i] + lane_index(); slot < job.graph.first_slot[i + 1];
       slot += kWarp) {
    const int j = job.graph.listed_atom[slot];
    const End neighbor{job.graph.list.row(j), job.atoms.element(j)};
    const Vec3<double> d = job.atoms.separation(i, j);
    const double squared = dot(d, d);
    if (neighbor.element < 0 || squared >= cutoff * cutoff || !is_sound_distance(squared)) continue;
    const double r = sqrt(squared);
    const PairValue pair = term(r, centre, neighbor);
    const auto along = [&](double slope) {
      const double factor = job.sums.weight * slope / r;
      return Vec3<double>{factor * d.x, factor * d.y, factor * d.z};
    };
    const Vec3<double> half = along((pair.own.slope + pair.other_slope) / 2);
    energy += pair.own.value;
    potential += pair.potential;
    force[0] += 2 * half.x;
    force[1] += 2 * half.y;
    force[2] += 2 * half.z;
    add_edge_virial<6>(d, half, virial);
    add_edge_virial<9>(d, along(pair.other_slope), centroid);
  }

  const auto add = [&](double* totals, int index, const auto& values) {
    constexpr int kCount = sizeof(values) / sizeof(double);
    if (totals == nullptr) return;
#pragma unroll
    for (int c = 0; c < kCount; ++c)
      add_warp_sum(totals + std::int64_t{index} * kCount + c, values[c]);
  };
  double* const sums = job.sums.totals.sums;
  add(job.tallies.force, i, force);
  add(job.tallies.virial, i, virial);
  add(job.tallies.centroid_virial, i, centroid);
  add(sums == nullptr ? nullptr : sums + TotalsView::kVirial, 0, virial);
  if (job.tallies.energy != nullptr) add_warp_sum(job.tallies.energy + i, job.sums.weight * energy);
  add_energy(job.sums, energy);
  if (grad_charges.data != nullptr) {
    potential = lane_sum(potential);
    if (lane_index() == 0) *grad_charges[i] += T(potential);
  }
}

template <class T, class Term>
void launch_term(const PairJob<T>& job, const Term& term, double cutoff, cudaStream_t stream,
                 const MatrixView<T>& grad_charges = {}) {
  launch(sum_pairs<T, Term>, warp_each(job.graph.list.owned), stream, job, term, cutoff,
         grad_charges);
}

}  // namespace

template <class T>
void PairKernels<T>::add_coulomb(const PairJob<T>& job, const CoulombKernel& kernel,
                                 const MatrixView<double>& charges,
                                 const MatrixView<T>& grad_charges, cudaStream_t stream) {
  launch_term(job, CoulombTerm{kernel, charges}, kernel.radius, stream, grad_charges);
}

template <class T>
void PairKernels<T>::add_repulsion(const PairJob<T>& job, const RepulsionKernel& kernel,
                                   const double* strength, const double* shape, int elements,
                                   cudaStream_t stream) {
  launch_term(job, RepulsionTerm{kernel, strength, shape, elements}, kernel.cutoff, stream);
}

template <class T>
void PairKernels<T>::add_zbl(const PairJob<T>& job, const Zbl& zbl, const int* number,
                             cudaStream_t stream) {
  launch_term(job, ZblTerm{zbl, number}, zbl.outer, stream);
}

template struct PairKernels<float>;
template struct PairKernels<double>;

}  // namespace halo::hipnn::gpu
