// The sums over edges. F is a padded width. docs/kernels.md derives the formulas.
#pragma once

#include "core/cuda/graph.h"
#include "core/parallel.h"
#include "hipnn/cuda/layout.h"
#include "hipnn/parameters.h"

namespace halo::hipnn::gpu {

/// The work of one call: a chunk of centres, or its boundary or interior.
template <class T>
struct Piece {
  cuda::GraphView<T> graph;
  cuda::ForceTarget target;
  bool is_fast = false;  ///< `precision fast`

  Range chunk;           ///< rows. Arrays by centre start at its first.
  RowList centres;       ///< of the chunk
  bool is_part = false;  ///< `centres` is not the whole chunk

  /// The chunk has a Q for each row that it lists. Both are null where each row has the table of
  /// its own number.
  const int* row_of_table = nullptr;
  const int* table_of_row = nullptr;
  int tables_to_make = 0;  ///< before going forward; 0 if the boundary has made them
  RowList senders;         ///< rows whose centres will all have gone backward by the end ...
  Range sender_tables;     ///< ... and their tables
};

/// Sensitivities are taken in *octets*, the depth of a tensor-core product, and as many octets in a
/// *pass* as fit in registers.
constexpr int kOctet = 8;
constexpr int kOctetsInPass = 3;

/// A bell below this share of its height is lost in rounding, and may be left out.
template <class T>
constexpr T kFaintest = sizeof(T) == 4 ? 1e-8 : 1e-18;

/// One layer's sensitivities.
template <class T>
struct Basis {
  struct alignas(2 * sizeof(T)) Bell {
    T peak, sharpness;
  };
  /// Where rho lies outside these, all of an octet's bells are below `kFaintest`.
  struct alignas(2 * sizeof(T)) Reach {
    T lowest, highest;
  };

  Envelope<T> envelope;
  Radial radial;
  int count;   ///< S
  int octets;
  const Bell* bell;    ///< [octets][8]; the padding is zero at every distance
  const Reach* reach;  ///< [octets]

  HALO_INLINE int passes() const { return (octets + kOctetsInPass - 1) / kOctetsInPass; }
};

/// The tensors of a chunk's centres.
template <class T>
struct Tensors {
  int l_max = 0;
  int width = 0;
  MatrixView<T> out;  ///< [centres][M][F]: the tensors, and later G = dE/d out
  /// With `norm_scales` ([2][F]) the forward pass reduces the tensors at once. It leaves y in the
  /// row m = 0, and dy/d out in the others. The backward pass finds dE/dy in place of y, so G is
  /// that row times each other row.
  const T* norm_scales = nullptr;
  T cusp_reg = 0;
};

template <class T>
struct Tables {
  T* data;
  TableLayout layout;
};

/// The first layer's V, in the order in which lanes read it: [elements][octets][F / 16][32][4].
template <class T>
struct ElementWeights {
  int elements;
  const T* forward;
  const T* backward;
};

/// The first layer, whose input is one-hot. Its environment never leaves the registers.
template <class T>
struct FirstLayerKernels {
  /// Writes the tensors, and the one-hot input itself as [centres][elements].
  static void forward(const Piece<T>& piece, const Basis<T>& basis,
                      const ElementWeights<T>& weights, const Tensors<T>& tensors,
                      const MatrixView<T>& one_hot, cudaStream_t stream);
  /// Adds the forces that follow from G.
  static void backward(const Piece<T>& piece, const Basis<T>& basis,
                       const ElementWeights<T>& weights, const Tensors<T>& tensors,
                       cudaStream_t stream);
};

/// The sums into tables, on tensor cores.
template <class T>
struct TableKernels {
  /// env_i[nu][b] = sum over j of s_nu(r_ij) z_j[b], for the piece's centres; z is by row.
  static void sum_environment(const Piece<T>& piece, const Basis<T>& basis, const MatrixView<T>& z,
                              int width, const Tables<T>& env, cudaStream_t stream);
  /// For the piece's senders, replaces Q by dE/dQ and adds the forces that follow from G.
  static void send_backward(const Piece<T>& piece, const Basis<T>& basis, const Tensors<T>& tensors,
                            const Tables<T>& q, cudaStream_t stream);
};

/// The forward sums of a later layer with l_max from 1.
template <class T>
struct GatherKernels {
  /// The features of a slice of Q.
  static int slice_for(int width);
  /// out_i[m][a] = sum over j and nu of Y_m(u_ij) s_nu(r_ij) Q_j[nu][a]
  static void gather(const Piece<T>& piece, const Basis<T>& basis, const Tables<T>& q,
                     const Tensors<T>& tensors, cudaStream_t stream);
};

}  // namespace halo::hipnn::gpu
