// The sums over the edges of one chunk. Arrays by centre, slot or sender start at the chunk's
// first; F is the padded width. docs/kernels.md derives the formulas.
#pragma once

#include <vector>

#include "core/cuda/graph.h"
#include "core/cuda/senders.h"
#include "hipnn/cuda/layout.h"
#include "hipnn/parameters.h"

namespace halo::hipnn::gpu {

template <class T>
struct ChunkEdges {
  cuda::GraphView<T> graph;
  cuda::SendersView<T> senders;
  cuda::Chunk chunk;
};

/// One layer's sensitivities, padded with copies of the last.
template <class T>
struct Sensitivities {
  explicit Sensitivities(const Interaction& layer)
      : envelope(layer.envelope.as<T>()),
        radial(layer.radial),
        peak(layer.peak.begin(), layer.peak.end()),
        sharpness(layer.sharpness.begin(), layer.sharpness.end()) {
    peak.resize(padded(layer.sensitivities()), peak.back());
    sharpness.resize(peak.size(), sharpness.back());
    device_peak = cuda::DeviceBuffer<T>(peak);
    device_sharpness = cuda::DeviceBuffer<T>(sharpness);
  }

  int count() const { return static_cast<int>(peak.size()); }

  Envelope<T> envelope;
  Radial radial;
  std::vector<T> peak, sharpness;
  cuda::DeviceBuffer<T> device_peak, device_sharpness;
};

/// The tensors of the centres, and how HIP-NN-TS reduces them.
template <class T>
struct Tensors {
  int l_max = 0;
  int width = 0;
  T* out = nullptr;  ///< [centres][M][F]
  /// With `norm_scales` ([2][F]) the forward pass writes `y` and leaves dy/d out in `out`; the
  /// backward pass reads dE/dy from `y`. Without, `out` holds the tensors, and later dE/d out.
  const T* norm_scales = nullptr;
  T cusp_reg = 0;
  MatrixView<T> y;
};

/// The first layer, whose input is one-hot. env is [centres][M][elements][S].
template <class T>
struct OneHotKernels {
  /// env_i[m][b][nu] = sum over the neighbours of element b of Y_m s_nu
  static void sum_environment(const ChunkEdges<T>& edges, const Sensitivities<T>& sensitivities,
                              int l_max, int elements, T* env, cudaStream_t stream);
  /// Adds the edge gradients that follow from dE/d env.
  static void differentiate(const ChunkEdges<T>& edges, const Sensitivities<T>& sensitivities,
                            int l_max, int elements, const T* grad_env, cudaStream_t stream);
  static void encode(const Atoms& atoms, int owned, const MatrixView<T>& one_hot,
                     cudaStream_t stream);
};

/// The sums over sensitivities. env is [centres][S][F], Q is [senders][S][F] and w is [slots][F].
template <class T>
struct RadialKernels {
  /// env_i[nu][b] = sum over j of s_nu(r_ij) z_j[b]; z is by row.
  static void sum_environment(const ChunkEdges<T>& edges, const Sensitivities<T>& sensitivities,
                              const MatrixView<T>& z, int width, T* env, cudaStream_t stream);
  /// w_ij[a] = sum over nu of s_nu(r_ij) Q_j[nu][a]
  static void send_messages(const ChunkEdges<T>& edges, const Sensitivities<T>& sensitivities,
                            const T* q, const MatrixView<T>& w, cudaStream_t stream);
  /// From U = dE/dw, adds dE/dr to the edges and replaces Q by dE/dQ. A scalar layer has one row of
  /// U for each centre; the others have one for each slot.
  static void send_messages_backward(const ChunkEdges<T>& edges,
                                     const Sensitivities<T>& sensitivities, const MatrixView<T>& u,
                                     bool u_is_by_centre, int width, T* q, cudaStream_t stream);
};

/// The sums over directions, for l_max from 1.
template <class T>
struct AngularKernels {
  /// out_i[m][a] = sum over j of Y_m(u_ij) w_ij[a]
  static void gather(const ChunkEdges<T>& edges, const T* w, const Tensors<T>& tensors,
                     cudaStream_t stream);
  /// With G = dE/d out, adds dE/du to the edges and replaces w by U = sum over m of Y_m G[m].
  static void gather_backward(const ChunkEdges<T>& edges, T* w, const Tensors<T>& tensors,
                              cudaStream_t stream);
};

}  // namespace halo::hipnn::gpu
