// The sums over edges. F is a padded width. docs/develop/kernels.md derives the formulas.
#pragma once

#include "core/cuda/graph.h"
#include "core/parallel.h"
#include "models/hipnn/cuda/basis.h"
#include "models/hipnn/cuda/layout.h"

namespace halo::hipnn::gpu {

/// Of the first block's forward pass. A fused kernel does both as `sums`.
enum class Half : std::uint8_t { both, sums, dense_layers };

/// The work of one call: a chunk of centres, or a portion of it. Any of its lists may be empty.
template <class T>
struct Piece {
  cuda::GraphView<T> graph;
  cuda::ForceTarget target;
  bool is_fast = false;  ///< `precision fast`

  Range chunk;      ///< rows. Arrays by centre start at its first.
  RowList centres;  ///< of the chunk

  /// The chunk has a Q for each row that it lists. Where there are several chunks, `senders` names
  /// those rows, and this gives their places. Otherwise each row has the table of its own number.
  const int* table_of_row = nullptr;
  RowList new_tables;  ///< rows whose Q is made first; going backward, whose dE/dQ is used last
  /// Rows whose edges go backward, once the centres have. In the first layer these are centres.
  RowList senders;
  /// Takes the gradients of the ghosts, which are then the first of the senders. May be absent.
  Outbox outbox;
  /// The boundary's kernels came just before, and the first layer's need not wait for them.
  bool follows_boundary = false;
  Half half = Half::both;

  /// For the first layer's backward sums.
  Piece of_senders() const {
    Piece piece = *this;
    piece.centres = senders;
    return piece;
  }
};

/// The tensors of a chunk's centres, and later G = dE/d out.
template <class T>
struct Tensors {
  int l_max = 0;
  int width = 0;
  MatrixView<T> scalars;  ///< [centres][F]: the component m = 0
  MatrixView<T> higher;   ///< [centres], each with the other M - 1 as `layout` has them
  Sliced layout;
  /// With `norm_scales` ([2][F]) the forward pass reduces the tensors at once. It leaves y in
  /// `scalars`, and dy/d out in `higher`. The backward pass finds dE/dy in place of y, so G is
  /// `scalars`, and `scalars` times `higher`.
  const T* norm_scales = nullptr;
  T cusp_reg = 0;
};

/// The rows of formulas/invariants.h, padded to a power of two.
constexpr int kPaddedInvariants = 16;

/// HIP-HOP-NN's, of a chunk's centres.
template <class T>
struct Invariants {
  int n_max = 0;
  int features = 0;  ///< without the padding, which the group norm must not see
  bool normalised = false;
  T eps = 0;
  MatrixView<T> value;    ///< [centres][K][F]: J, and later dE/dJ
  MatrixView<T> moments;  ///< [centres][2][kPaddedInvariants]: mean I, and 1 / sqrt(var I + eps)
};

/// An atom's *table* is its Q or dE/dQ, with a row for each sensitivity.
template <class T>
struct Tables {
  MatrixView<T> all;
  Sliced layout;
  RowsInUse in_use;  ///< by the atom's row

  HALO_INLINE T* operator[](int table) const { return all[table]; }
};

/// What `send_backward` needs to add (15) itself, in a layer of one slice. A lane's share of a band
/// of dE/dQ is a pack of features for each quad of sensitivities, and a *word* is four such values.
template <class T>
struct InputGradient {
  /// [bands][words][tiles][8 steps][2][lanes][4]; see `store_sender_weights`. Null if it is not to.
  const T* weights = nullptr;
  int words = 0;
  int inputs = 0;  ///< padded
  MatrixView<T> sums;

  HALO_INLINE static constexpr int words_for(int rows, int slice) {
    return ((rows + kQuad - 1) / kQuad * (slice / kOctet) + kQuad - 1) / kQuad;
  }
  HALO_INLINE int tiles() const { return (inputs + 15) / 16; }
};

/// Calls run(tensors, tables) for a later layer. A tensor layer whose last slice is cut short has
/// kernels of their own for its last two slices, which then follow as if they were a layer.
template <class T, class Run>
void for_each_part(Tensors<T> tensors, Tables<T> tables, const Run& run) {
  const Sliced whole = tables.layout;
  if (tensors.l_max == 0 || whole.cut == 0 || whole.slices == 2) return run(tensors, tables);
  const int width = tensors.width;
  tensors.width = (whole.slices - 2) * whole.slice;
  tables.layout = {whole.rows, whole.slices - 2, whole.slice};
  run(tensors, tables);

  const int done = tensors.width;
  tensors.width = width - done;
  tensors.scalars = tensors.scalars.from(0, done);
  tensors.higher = tensors.higher.from(0, done * tensors.layout.rows);
  if (tensors.norm_scales != nullptr) tensors.norm_scales += done;
  run(tensors, Tables<T>{tables.all.from(0, done * whole.rows),
                         {whole.rows, 2, whole.slice, whole.cut},
                         tables.in_use});
}

/// The first layer's V, as [elements][S][F] and [elements][F / 4][S][4], with S in whole octets.
template <class T>
struct ElementWeights {
  int elements;
  const T* forward;
  const T* backward;
};

/// The first layer, whose input is one-hot. Its environment never leaves the chip.
template <class T>
struct FirstLayerKernels {
  /// Writes the tensors, and the one-hot input itself as [centres][elements]. Returns whether it
  /// has written the invariants too, if there are any.
  static bool forward(const Piece<T>& piece, const Basis<T>& basis,
                      const ElementWeights<T>& weights, const Tensors<T>& tensors,
                      const Invariants<T>& invariants, const MatrixView<T>& one_hot,
                      cudaStream_t stream);
  /// Whether `backward` finds G itself, from the tensors and dE/dJ.
  static bool differentiates(const Tensors<T>& tensors, const Invariants<T>& invariants);
  /// Adds the forces that follow from G.
  static void backward(const Piece<T>& piece, const Basis<T>& basis,
                       const ElementWeights<T>& weights, const Tensors<T>& tensors,
                       const Invariants<T>& invariants, cudaStream_t stream);
};

/// What `envsum` needs to take (2) itself, so that env never leaves the chip. It can in float32,
/// with one band, and with up to kWidest inputs and features.
template <class T>
struct EnvProduct {
  static constexpr int kWidest = 16;

  const T* weights = nullptr;  ///< [kBand][2][lanes][4]; null if it is not to
  MatrixView<T> out;
};

/// The forward sums of a later scalar layer.
template <class T>
struct EnvsumKernels {
  /// env_i[nu][b] = sum over j of s_nu(r_ij) z_j[b], for the piece's centres; z is by row.
  static void sum_environment(const Piece<T>& piece, const Basis<T>& basis, const MatrixView<T>& z,
                              const Tables<T>& env, const EnvProduct<T>& product,
                              cudaStream_t stream);
};

/// The backward sums of a later layer.
template <class T>
struct SenderKernels {
  /// For the piece's senders, replaces Q by dE/dQ and adds the forces that follow from G.
  /// With an `axis` from 0 to 2, it adds no forces, and writes the first moment of dE/dQ along that
  /// axis, whatever Q was.
  /// Returns whether it has added to the input's gradient instead of writing dE/dQ.
  static bool backward(const Piece<T>& piece, const Basis<T>& basis, const Tensors<T>& tensors,
                       const Tables<T>& q, const InputGradient<T>& input, int axis,
                       cudaStream_t stream);
  static constexpr int kNoAxis = -1;
};

/// The forward sums of a later layer with l_max from 1.
template <class T>
struct GatherKernels {
  /// out_i[m][a] = sum over j and nu of Y_m(u_ij) s_nu(r_ij) Q_j[nu][a]
  static void gather(const Piece<T>& piece, const Basis<T>& basis, const Tables<T>& q,
                     const Tensors<T>& tensors, cudaStream_t stream);
};

}  // namespace halo::hipnn::gpu
