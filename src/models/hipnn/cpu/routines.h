// The inner loops of the CPU kernels, which exist once for each SIMD level (cpu/simd/), and the
// plain data that they take. `grad_x` is dE/dx. A *padded* width is a whole number of vectors; the
// padding of weights is zero, and that of other arrays is finite.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/edges/graph.h"
#include "core/memory/matrix_view.h"
#include "core/simd/simd_level.h"
#include "models/hipnn/file/limits.h"
#include "models/hipnn/formulas/sensitivity.h"

namespace halo::hipnn::cpu {

/// The right-hand side of a product: `depth` rows of `columns` (padded), cut into panels of
/// `Routines::panel` columns.
template <class T>
struct Panels {
  const T* data;
  int depth;
  int columns;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t panel_stride;
};

/// c = (a b + bias + addend) factor, entry by entry. `bias`, `addend.data` and `factor` may be
/// null, and `addend` may be `c`.
template <class T>
struct Product {
  int rows;
  MatrixView<const T> a;
  Panels<T> b;
  const T* bias;
  MatrixView<const T> addend;
  MatrixView<T> c;
  const int* row_of_c = nullptr;  ///< [rows], to scatter the result
  const int* row_of_a = nullptr;  ///< [rows], to gather the operand
  const T* factor = nullptr;      ///< laid out as `c`, but never scattered
  std::ptrdiff_t a_step = 1;      ///< from one entry of a row of `a` to the next
};

/// Holds the sensitivities that are not zero to rounding at some distance. Both bounds are
/// monotonic in the distance. A window is empty where `first` is not below `end`.
struct Window {
  std::uint16_t first;
  std::uint16_t end;
};

constexpr int kWindowBins = 256;
constexpr double kLog2 = 0.6931471805599453;

/// An interaction layer, apart from its matrices.
template <class T>
struct Layer {
  Envelope<T> envelope;
  Radial radial;
  int sensitivities;      ///< S
  const T* peak;          ///< [S]
  const T* curvature;     ///< [S]: a bell is 2^(curvature (rho - peak)^2)
  const Window* windows;  ///< [kWindowBins + 1], by r kWindowBins / cutoff

  int inputs;  ///< F, padded; in a first block, the number of elements
  int width;   ///< D, padded

  const T* norm_scales;  ///< [l_max][width]
  T cusp_reg;

  int n_max;
  bool group_norm;
  T group_norm_eps;
  int features;         ///< D, not padded
  const T* is_feature;  ///< [width]: 1, and 0 in the padding
};

/// The edges of one centre.
template <class T>
struct CentreEdges {
  int count;
  const int* neighbor;
  const Vec3<T>* separation;
  T* grad_separation;  ///< [count][3], added to going backward
  T* geometry;         ///< [count, padded][kGeometrySize], as `find_geometry` leaves it
  T* kept;  ///< [count, padded][2 width + S], as `sum_messages` leaves it for `scatter_messages`
};

/// The edges of up to a vector of centres, for a first layer. A *slot* is a vector with an edge of
/// each centre, all to one element, and an edge's *place* is where `points` has it. The lists are
/// sorted, so the edges of a slot have nearly the same length, and a narrow window.
template <class T>
struct Bundle {
  const CentreEdges<T>* edges;
  int centres;
  int first_slot[limits::kElements + 1];  ///< by element
  int* place;                             ///< of each edge, centre after centre
  T* points;                              ///< [slots][4 lanes]: d, and going backward dE/dd
  T* geometry;                            ///< [slots][kGeometrySize][lanes]
  T* bells;                               ///< [slots][S][lanes]
};

/// The edges of one neighbour, the sender.
template <class T>
struct SenderEdges {
  int count;
  const EdgesByNeighbor::Entry* entries;
  const std::int64_t* first_edge;  ///< by the entries' place
  const Vec3<T>* separation;       ///< [edges]
  T* grad_separation;              ///< [edges][3], added to
};

/// What the invariants of some atoms keep for the way back.
template <class T>
struct InvariantArrays {
  T* out;                ///< [atoms][M][width]; going backward it is replaced by `grad_out`
  T* normalised;         ///< J: [atoms][K][width]
  T* inverse_deviation;  ///< [atoms][K]
};

/// For one l_max. Each is described where it is defined.
template <class T>
struct Routines {
  int lanes;
  int panel;

  void (*multiply)(const Product<T>& product);
  void (*softplus)(T* y, T* slope, std::size_t count, T beta, T threshold);
  void (*silu)(T* y, T* slope, std::size_t count);

  void (*norms)(const Layer<T>& layer, int atoms, T* out, T* y);
  void (*norms_backward)(const Layer<T>& layer, int atoms, T* slope, const T* grad_y);
  void (*invariants)(const Layer<T>& layer, int atoms, const InvariantArrays<T>& arrays);
  void (*invariants_backward)(const Layer<T>& layer, int atoms, const InvariantArrays<T>& arrays,
                              T* grad_normalised);

  void (*find_geometry)(const Layer<T>& layer, const CentreEdges<T>* edges, int centres,
                        bool with_slopes);
  T* (*make_bundle)(const Layer<T>& layer, const int* element, bool with_slopes, T* room,
                    Bundle<T>& bundle);
  void (*sum_elements)(const Layer<T>& layer, const Bundle<T>& bundle, const Panels<T>& weights,
                       T* environment, T* out);
  void (*sum_elements_backward)(const Layer<T>& layer, const Bundle<T>& bundle, int entries,
                                const T* weights, const T* grad_out, T* room);
  void (*sum_features)(const Layer<T>& layer, const CentreEdges<T>& edges, const T* z,
                       T* environment);
  void (*sum_features_backward)(const Layer<T>& layer, const CentreEdges<T>& edges, const T* z,
                                const T* grad_environment, T* grad_z);
  void (*sum_messages)(const Layer<T>& layer, const CentreEdges<T>& edges, MatrixView<const T> q,
                       const int* slot_of_row, T* messages, T* out);
  void (*scatter_messages)(const Layer<T>& layer, const CentreEdges<T>& edges, const T* grad_out,
                           const int* slot_of_row, MatrixView<T> grad_q);
  void (*sum_messages_backward)(const Layer<T>& layer, const SenderEdges<T>& edges, const T* q,
                                const T* grad_out, T* grad_q);
  void (*sum_moments)(const Layer<T>& layer, const SenderEdges<T>& edges, const T* grad_out,
                      T* returned, MatrixView<T> sums);
};

constexpr int kFewestLanes = 2, kMostLanes = 16;  ///< of a vector, at any SIMD level
constexpr int kGeometrySize = 11;                 ///< scalars for each edge
constexpr int kMessages = 32;                     ///< edges whose messages are summed together
constexpr int kMostScatterVectors = 4;            ///< of the width, for `scatter_messages`
static_assert(kMostLanes <= Graph::kSpareEdges);

HALO_SIMD_DECLARE(template <class T> Routines<T> routines(int l_max);)

}  // namespace halo::hipnn::cpu
