// A warp's share of a sender's Q and dE/dQ, as operands of tensor-core products. Blocks along y
// share out the slices, and along z the bands.
//
// The rows of a tile are 16 features, and its columns an octet of sensitivities. Lane 4 g + t has
// *pack* g of a slice's features, for the sensitivities t and t + 4.
#pragma once

#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/cuda/geometry.cuh"
#include "models/hipnn/cuda/octet_product.cuh"
#include "models/hipnn/cuda/walk.cuh"

namespace halo::hipnn::gpu {

// L1 is several times faster when adjacent lanes read adjacent packs. So lane 8 t + g reads in
// place of lane 4 g + t of the products. These two carry values between them.
template <class T>
__device__ __forceinline__ T to_readers(T x) {
  return __shfl_sync(kAllLanes, x, lane_index() % 8 * 4 + lane_index() / 8);
}

template <class T>
__device__ __forceinline__ T from_readers(T x) {
  return __shfl_sync(kAllLanes, x, lane_index() % 4 * 8 + lane_index() / 4);
}

/// The features of a `Span`, for 8 columns. A lane has a pack of each slice.
template <class T, class Features>
struct Strip : Features {
  static constexpr int kPack = Features::kSlice / 8;  ///< of a whole slice
  static constexpr int kTiles = Features::kFeatures / 16;
  static constexpr int kOwn = 2 * kTiles;  ///< features of a lane

  Quad<T> tile[kTiles] = {};

  /// This lane's feature c, for column t + 4 k.
  __device__ __forceinline__ T& at(int k, int c) { return tile[c / 2][c % 2 * 2 + k]; }

  /// Calls visit(n, pack), with the number of this lane's features in slice n as a constant.
  template <class Visit>
  __device__ __forceinline__ static void for_each_slice(Visit visit) {
    visit(0, Constant<Features::width(0) / 8>{});
    if constexpr (Features::kSlices == 2) visit(1, Constant<Features::width(1) / 8>{});
  }
};

/// Which octets of a band's sensitivities reach the edges of a batch.
class Reach {
 public:
  /// All lanes call it, each with its edge.
  template <class T>
  __device__ __forceinline__ Reach(const Geometry<T>& edge, int first_nu) {
    const bool is_in_band = edge.first < first_nu + kBand;
#pragma unroll
    for (int octet = 0; octet < kOctetsInBand; ++octet) {
      edges_[octet] = __ballot_sync(kAllLanes, is_in_band && edge.end > first_nu + octet * kOctet);
    }
  }

  /// One past the last edge that any reaches.
  __device__ __forceinline__ int end() const {
    return kWarp - __clz(static_cast<int>(edges_[0]));
  }

  /// Whether `count` edges from `first` on need this octet or a later one. The earlier ones are
  /// then taken too: with rho = 1/r they belong to the many distant neighbours.
  __device__ __forceinline__ bool needs(int octet, int first, int count) const {
    return octet == 0 || (edges_[octet] >> first & ((1U << count) - 1)) != 0;
  }

 private:
  unsigned edges_[kOctetsInBand];
};

/// Without `kReadsQ` there is only dE/dQ. Unless the `Span` says where the slices end, the table
/// does.
template <class P, class S, bool kReadsQ, bool kIsWhole>
class SenderTable {
 public:
  using T = typename P::Real;

  S grad_q[kOctetsInBand];

  __device__ __forceinline__ static int first_nu() { return static_cast<int>(blockIdx.z) * kBand; }

  __device__ __forceinline__ SenderTable(const Tables<T>& tables, int table, int rows_in_use)
      : layout_(tables.layout),
        rows_(rows_in_use),
        data_(tables[table] + S::first_slice() * layout_.rows * S::kSlice) {
#pragma unroll
    for (int octet = 0; octet < kHeld && kReadsQ; ++octet) q_[octet] = read(octet);
  }

  /// Call once before the first `q`, as late as can be, since it waits for Q.
  __device__ __forceinline__ void arrange() {
#pragma unroll
    for (int octet = 0; octet < kHeld && kReadsQ; ++octet) q_[octet] = arranged(q_[octet]);
    if constexpr (kHoists) first_ = split(q_[0]);
  }

  __device__ __forceinline__ Values<Left<P>, S::kTiles> q(int octet) const {
    if (kHoists && octet == 0) return first_;
    return split(octet < kHeld ? q_[octet % kHeld] : arranged(read(octet)));
  }

  /// Brings the same share of another table into L2.
  __device__ __forceinline__ static void prefetch_other(const Tables<T>& tables, int table,
                                                        int rows_in_use) {
    const Sliced& layout = tables.layout;
    S::for_each_slice([&](int n, auto /*size*/) {
      const int slice = S::first_slice() + n;
      prefetch(tables[table] + slice * layout.rows * S::kSlice, rows_in_use * layout.stride(slice));
    });
  }

  /// Puts dE/dQ in the place of Q.
  __device__ __forceinline__ void write() {
#pragma unroll
    for (int octet = 0; octet < kOctetsInBand; ++octet) {
      if (first_nu() + octet * kOctet >= rows_) break;
      for_each_row(octet, [&](int n, auto size, int k, bool exists, T* place) {
        Values<T, size> pack;
#pragma unroll
        for (int c = 0; c < size; ++c) pack[c] = to_readers(grad_q[octet].at(k, n * S::kPack + c));
        if (exists) store(place, pack);
      });
    }
  }

 private:
  /// The last octet of Q serves the few closest edges, so it is read when a run needs it.
  static constexpr int kHeld = 2;
  /// Whether there are registers to keep the first octet split.
  static constexpr bool kHoists = S::kTiles == 1;

  /// Of each tile, in the order of a left operand.
  struct Columns {
    T value[S::kTiles][4] = {};
  };

  /// Calls visit(slice, size, k, exists, place) for a reading lane's packs.
  template <class Visit>
  __device__ __forceinline__ void for_each_row(int octet, Visit visit) const {
    S::for_each_slice([&](int n, auto size) {
      const int feature = lane_index() % 8 * size;
      const int stride = kIsWhole ? 8 * size : layout_.stride(S::first_slice() + n);
      const int nu = first_nu() + lane_index() / 8;
      T* const first = data_ + (n * layout_.rows * S::kSlice + nu * stride + feature);
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        const int row = octet * kOctet + 4 * k;
        visit(n, size, k, feature < stride && nu + row < rows_, first + row * stride);
      }
    });
  }

  __device__ __forceinline__ Columns read(int octet) const {
    Columns q;
    for_each_row(octet, [&](int n, auto size, int k, bool exists, const T* place) {
      using Pack = Values<T, size>;
      const Pack pack = exists ? load_once<Pack>(place) : Pack{};
#pragma unroll
      for (int c = 0; c < size; ++c) q.value[(n * S::kPack + c) / 2][2 * k + c % 2] = pack[c];
    });
    return q;
  }

  __device__ __forceinline__ static Columns arranged(Columns q) {
#pragma unroll
    for (int n = 0; n < 4 * S::kTiles; ++n)
      q.value[n / 4][n % 4] = from_readers(q.value[n / 4][n % 4]);
    return q;
  }

  __device__ __forceinline__ static Values<Left<P>, S::kTiles> split(const Columns& whole) {
    Values<Left<P>, S::kTiles> left;
#pragma unroll
    for (int n = 0; n < 4 * S::kTiles; ++n) {
      left[n / 4].template set<Split::cut>(n % 4, whole.value[n / 4][n % 4]);
    }
    return left;
  }

  const Sliced& layout_;
  int rows_;  ///< in use
  T* data_;
  Columns q_[kHeld];
  Values<Left<P>, S::kTiles> first_;
};

}  // namespace halo::hipnn::gpu
