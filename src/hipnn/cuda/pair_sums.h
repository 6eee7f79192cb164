// Coulomb, repulsion and ZBL, summed in float64 straight from the full list.
#pragma once

#include "core/cuda/graph.h"
#include "hipnn/cuda/heads.h"
#include "hipnn/formulas/pair_terms.h"

namespace halo::hipnn::gpu {

template <class T>
struct PairJob {
  cuda::GraphView<T> graph;
  Atoms atoms;
  Tallies tallies;
  EnergySums sums;
};

template <class T>
struct PairKernels {
  /// `charges` is by row. Adds the member's own dE/dq, without its weight, to `grad_charges`.
  static void add_coulomb(const PairJob<T>& job, const CoulombKernel& kernel,
                          const MatrixView<double>& charges, const MatrixView<T>& grad_charges,
                          cudaStream_t stream);
  /// The tables are [elements][elements].
  static void add_repulsion(const PairJob<T>& job, const RepulsionKernel& kernel,
                            const double* strength, const double* shape, int elements,
                            cudaStream_t stream);
  /// `number` is by element.
  static void add_zbl(const PairJob<T>& job, const Zbl& zbl, const int* number,
                      cudaStream_t stream);
};

}  // namespace halo::hipnn::gpu
