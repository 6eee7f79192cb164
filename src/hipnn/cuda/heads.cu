#include "hipnn/cuda/heads.h"

#include "hipnn/cuda/energy_sums.cuh"
#include "hipnn/formulas/hierarchicality.h"

namespace halo::hipnn::gpu {
namespace {

/// A thread for each owned atom.
template <class T>
__global__ void sum_terms(HeadView<T> head, HeadQuantity quantity, Atoms atoms,
                          MatrixView<double> per_atom, EnergySums sums) {
  const std::int64_t i = cuda::thread_in_grid();
  const int element = i < head.owned ? atoms.element(static_cast<int>(i)) : -1;
  double result = 0;
  if (element >= 0) {
    double previous = head.offset[element];
    if (quantity == HeadQuantity::value) result = previous;
    for (int block = 0; block < head.blocks; ++block) {
      const double term = *head.terms[std::int64_t{block} * head.owned + i] + head.bias[block];
      if (quantity == HeadQuantity::value) {
        result += term;
      } else if (block > 0 || head.offset_is_a_term) {
        result += hierarchy_share(term, previous);
      }
      previous = term;
    }
    if (per_atom.data != nullptr) *per_atom[i] += sums.weight * result;
  }
  add_energy(sums, result);
}

}  // namespace

template <class T>
void HeadKernels<T>::add(const HeadView<T>& head, HeadQuantity quantity, const Atoms& atoms,
                         const MatrixView<double>& per_atom, const EnergySums& sums,
                         cudaStream_t stream) {
  cuda::launch(sum_terms<T>, cuda::thread_each(head.owned), stream, head, quantity, atoms, per_atom,
               sums);
}

template struct HeadKernels<float>;
template struct HeadKernels<double>;

}  // namespace halo::hipnn::gpu
