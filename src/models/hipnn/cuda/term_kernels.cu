#include "models/hipnn/cuda/term_kernels.h"

#include "models/hipnn/cuda/pair_sums.cuh"

namespace halo::hipnn::gpu {
namespace {

/// Sums a head's terms to its value or hierarchicality (`head_quantity`), and adds that to
/// `per_atom` and to the energies that the job's share names. A thread for each owned atom.
template <class T>
__global__ void sum_head(TermJob<T> job, HeadView<T> head, HeadQuantity quantity,
                         MatrixView<double> per_atom) {
  const std::int64_t i = thread_in_grid();
  const std::int64_t owned = job.graph.list.owned;
  const int element = i < owned ? job.atoms.element(static_cast<int>(i)) : -1;
  double result = 0;
  if (element >= 0) {
    result = head_quantity(quantity, head.offset[element], head.offset_is_a_term, head.blocks,
                           [&](int n) { return *head.products[n * owned + i] + head.bias[n]; });
    if (per_atom.data != nullptr) *per_atom[i] += job.share.weight * result;
  }
  add_energy(job.totals, job.share, result);
}

/// A warp for each owned atom.
template <class T, class Term>
__global__ void __launch_bounds__(kBlock)
    sum_pairs(TermJob<T> job, Term term, Potentials<T> potentials) {
  const int i = warp_in_grid();
  if (i >= job.graph.list.owned) return;
  // Most atoms are far from a wall. The margin is for the rounding of their edges.
  const float* const shortest = job.graph.shortest;
  if (shortest != nullptr && term.cutoff * (1 + 1e-5) < shortest[i]) return;
  if (job.atoms.element(i) >= 0) add_pairs_of(i, job, term, potentials);
}

/// Adds sums that were made elsewhere, with a thread for each owned atom.
template <class T>
__global__ void __launch_bounds__(kBlock)
    take_sums(TermJob<T> job, FarSums far, Potentials<T> potentials) {
  const auto i = static_cast<int>(thread_in_grid());
  PairSums sums;
  if (i < job.graph.list.owned && job.atoms.element(i) >= 0) {
    sums = far[i];
    sums.tally(job.tallies, i, nullptr, job.share.weight,
               [](double* to, double value) { *to += value; });
    const auto add_to = [&](const MatrixView<T>& rows, double value) {
      if (rows.data != nullptr) *rows[i] += T(value);
    };
    add_to(potentials.grad_charges, sums.potential);
    add_to(potentials.moments.along[0], sums.moment.x);
    add_to(potentials.moments.along[1], sums.moment.y);
    add_to(potentials.moments.along[2], sums.moment.z);
  }
  report_unless_finite(job.totals, sums.force[0] + sums.force[1] + sums.force[2]);
  add_energy(job.totals, job.share, sums.energy);
  if (job.totals.sums == nullptr) return;
#pragma unroll
  for (int c = 0; c < 6; ++c) {
    add_warp_sum(job.totals.sums + TotalsView::kVirial + c, job.share.weight * sums.virial[c]);
  }
}

/// A thread for each number.
template <class T>
__global__ void project_moments(Projection<T> projection, std::int64_t count) {
  if (thread_in_grid() < count) projection(thread_in_grid());
}

}  // namespace

template <class T>
void TermKernels<T>::add_head(const TermJob<T>& job, const HeadView<T>& head, HeadQuantity quantity,
                              MatrixView<double> per_atom, cudaStream_t stream) {
  launch(sum_head<T>, thread_each(job.graph.list.owned), stream, job, head, quantity, per_atom);
}

template <class T>
void TermKernels<T>::add_pairs(const TermJob<T>& job, const AnyPairTerm& term,
                               const Potentials<T>& potentials, cudaStream_t stream) {
  const auto launch_for = [&](auto chosen) {
    launch(sum_pairs<T, decltype(chosen)>, warp_each(job.graph.list.owned), stream, job, chosen,
           potentials);
  };
  std::visit(launch_for, term);
}

template <class T>
void TermKernels<T>::add_sums(const TermJob<T>& job, const FarSums& sums,
                              const Potentials<T>& potentials, cudaStream_t stream) {
  launch(take_sums<T>, thread_each(job.graph.list.owned), stream, job, sums, potentials);
}

template <class T>
void project(const Projection<T>& projection, std::size_t count, cudaStream_t stream) {
  const auto numbers = static_cast<std::int64_t>(count);
  launch(project_moments<T>, thread_each(numbers), stream, projection, numbers);
}

template void project(const Projection<float>&, std::size_t, cudaStream_t);
template void project(const Projection<double>&, std::size_t, cudaStream_t);
template struct TermKernels<float>;
template struct TermKernels<double>;

}  // namespace halo::hipnn::gpu
