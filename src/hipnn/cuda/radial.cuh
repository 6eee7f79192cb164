// What the kernels that sum over sensitivities have in common.
#pragma once

#include <algorithm>
#include <cmath>

#include "hipnn/cuda/edge_kernels.h"
#include "hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

constexpr int kQuadsInPass = 5;
constexpr int kPass = kQuadsInPass * kQuad;

/// As many sensitivities as fit in registers. A layer with more takes several launches.
template <class T>
struct Pass {
  Envelope<T> envelope;
  Radial radial;
  int first;  ///< sensitivity
  int quads;
  int total;  ///< S
  T peak[kPass], sharpness[kPass];
  /// Where rho lies outside these, all of a quad's bells are below 1e-8 (float) or 1e-18 (double)
  /// of their height, and so lost in rounding.
  T lowest[kQuadsInPass], highest[kQuadsInPass];

  /// Of the first value of an atom's table, which is [S][width].
  __device__ __forceinline__ std::int64_t place(std::int64_t atom, int width) const {
    return (atom * total + first) * width;
  }
};

template <class T, class Run>
void for_each_pass(const Sensitivities<T>& all, Run run) {
  constexpr T kReach = sizeof(T) == 4 ? 6.07 : 9.1;  // in t
  for (int first = 0; first < all.count(); first += kPass) {
    Pass<T> pass{all.envelope, all.radial, first, std::min(kPass, all.count() - first) / kQuad,
                 all.count()};
    std::fill_n(pass.lowest, kQuadsInPass, INFINITY);
    std::fill_n(pass.highest, kQuadsInPass, -INFINITY);
    for (int nu = 0; nu < pass.quads * kQuad; ++nu) {
      pass.peak[nu] = all.peak[first + nu];
      pass.sharpness[nu] = all.sharpness[first + nu];
      const T reach = kReach / std::abs(pass.sharpness[nu]);
      pass.lowest[nu / kQuad] = std::min(pass.lowest[nu / kQuad], pass.peak[nu] - reach);
      pass.highest[nu / kQuad] = std::max(pass.highest[nu / kQuad], pass.peak[nu] + reach);
    }
    run(pass);
  }
}

/// The edges around each of a chunk's atoms, be they centres or senders.
template <class T>
struct EdgeLists {
  int atoms;
  const int* first;  ///< [atoms]: the place of an atom's first edge
  const int* count;  ///< [atoms]
  const T* r;        ///< by place, `r_stride` apart
  int r_stride;
  const int* partner;  ///< an edge's row of features is partner - first_partner
  int first_partner;
};

/// Reads one atom's edges, a lane for each and a batch ahead. Lanes past the end repeat the last.
template <class T>
class EdgeReader {
 public:
  __device__ __forceinline__ EdgeReader(const EdgeLists<T>& lists, int atom)
      : lists_(lists), next_(lists.first[atom]), end_(next_ + lists.count[atom]) {
    if (next_ < end_) read_ahead();
  }

  /// Moves to the next batch, if there is one.
  __device__ __forceinline__ bool advance() {
    if (next_ >= end_) return false;
    count = min(kWarp, end_ - next_);
    place = min(next_ + lane_index(), end_ - 1);
    r = next_r_;
    row = next_partner_ - lists_.first_partner;
    next_ += kWarp;
    read_ahead();
    return true;
  }

  int count = 0;  ///< edges in the batch
  int place = 0;  ///< of this lane's edge, in the arrays of `EdgeLists`
  int row = 0;
  T r = 0;

 private:
  __device__ __forceinline__ void read_ahead() {
    const std::int64_t k = min(next_ + lane_index(), end_ - 1);
    next_r_ = lists_.r[k * lists_.r_stride];
    next_partner_ = lists_.partner[k];
  }

  const EdgeLists<T>& lists_;
  int next_;
  int end_;
  T next_r_ = 0;
  int next_partner_ = 0;
};

/// hippynn's envsum: table[nu] = sum over an atom's edges of s_nu x[partner], as [atoms][S][width].
/// Going forward the atoms are centres, x is z and the table is env. Going backward they are
/// senders, x is U, and the table holds Q at first and dE/dQ at the end; each edge then also gets
/// dE/dr = sum over nu of s'_nu Q[nu] . U.
template <class T>
struct EnvsumJob {
  EdgeLists<T> lists;
  MatrixView<T> x;
  int width;
  T* tables;
  const int* edge_of;  ///< by place in the lists; null in the forward pass
  EdgeGradient<T>* gradient;
};

constexpr int kNarrowWidth = 16;

/// For widths up to kNarrowWidth.
void envsum_narrow(const Pass<float>& pass, const EnvsumJob<float>& job, cudaStream_t stream);

}  // namespace halo::hipnn::gpu
