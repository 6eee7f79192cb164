// What a set of host kernels does for the host's back end: single blocks, forward and backward.
#pragma once

#include <cstddef>
#include <memory>

#include "core/edges/graph.h"
#include "core/memory/matrix_view.h"
#include "models/hipnn/moments.h"
#include "models/hipnn/schedule.h"

namespace halo::hipnn {

/// One block of one network. `grad_x` is dE/dx. Rows of atoms that the model does not see are left
/// alone. A first block has no `input` and no `grad_input`: it takes the graph's elements.
template <class T>
struct BlockTask {
  int network = 0;
  int block = 0;
  Part part = Part::all;  ///< the centres; `Backend` says what a part must finish and leave alone
  bool forward = false;
  bool backward = false;  ///< without `forward`, the same block has run forward before
  Pass pass = Pass::plain;
  Halo* halo = nullptr;  ///< if it has messages under way, and so needs `Halo::progress`

  MatrixView<const T> input;        ///< [rows][F_in]
  MatrixView<T> output;             ///< [owned][F_out], written going forward
  MatrixView<const T> grad_output;  ///< [owned][F_out]
  MatrixView<T> grad_input;         ///< [rows][F_in], added to going backward
  MomentViews<T> moments;           ///< of `grad_input`, added to going backward
  T* grad_separation = nullptr;     ///< [edges][3], added to going backward
};

template <class T>
class BlockKernels {
 public:
  virtual ~BlockKernels() = default;

  /// The memory needed with the smallest chunks. The graph may not have its edges yet.
  virtual std::size_t least_bytes(const Graph& /*graph*/, Pass /*pass*/) const { return 0; }
  /// Starts an evaluation, which may take `spare_bytes` more than the least.
  virtual void prepare(const Graph& /*graph*/, const NeighborList& /*list*/, const Atoms& /*atoms*/,
                       bool /*list_is_new*/, std::size_t /*spare_bytes*/) {}
  virtual void run(const SpatialGraph<T>& graph, const BlockTask<T>& task) = 0;
  virtual std::size_t memory_bytes() const { return 0; }
};

/// The kernels may refer to `parameters`. T is float or double.
template <class T>
std::unique_ptr<BlockKernels<T>> make_reference_kernels(const Parameters& parameters);

template <class T>
std::unique_ptr<BlockKernels<T>> make_cpu_kernels(const Parameters& parameters, int threads);

}  // namespace halo::hipnn
