// A warp's share of an atom's table, in registers: kSlices slices of kTiles tiles of 16 features,
// and the sensitivities of one pass. Blocks along y share out the slices, and along z the passes.
// Of a slice, a lane has a *pack* of 2 kTiles adjacent features. In the products, lane 4 g + t has
// pack g of the edges, or the sensitivities, 2 t and 2 t + 1.
#pragma once

#include "hipnn/cuda/edge_kernels.h"
#include "hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

template <class T, int kTilesInSlice, int kSlicesInWarp>
struct TableTiles {
  static constexpr int kTiles = kTilesInSlice;
  static constexpr int kSlices = kSlicesInWarp;
  static constexpr int kSlice = 16 * kTiles;
  using Pack = Values<T, 2 * kTiles>;
  using Tiles = Quad<T>[kTiles];

  Tiles slice[kSlices][kOctetsInPass] = {};

  static dim3 grid(int width, const Basis<T>& basis) {
    return dim3(1, ceil_div(width, kSlices * kSlice), basis.passes());
  }

  __device__ __forceinline__ static int first_nu() { return static_cast<int>(blockIdx.z) * kPass; }
  __device__ __forceinline__ static int first_slice() {
    return static_cast<int>(blockIdx.y) * kSlices;
  }
  __device__ __forceinline__ static int feature_of(int n, int pack) {
    return (first_slice() + n) * kSlice + pack * 2 * kTiles;
  }

  /// Between the packs of two columns, and tiles.
  __device__ __forceinline__ static void join(const Pack (&two)[2], Tiles& tiles) {
#pragma unroll
    for (int k = 0; k < 4 * kTiles; ++k) tiles[k / 4][k % 4] = two[k % 2][k / 2];
  }
  __device__ __forceinline__ static void part(const Tiles& tiles, Pack (&two)[2]) {
#pragma unroll
    for (int k = 0; k < 4 * kTiles; ++k) two[k % 2][k / 2] = tiles[k / 4][k % 4];
  }

  __device__ __forceinline__ void read(const Tables<T>& tables, int table) {
    for_each_pair(tables, table, [&](Tiles& tiles, const T* even, const T* odd) {
      const Pack two[2] = {load_once<Pack>(even), load_once<Pack>(odd)};
      join(two, tiles);
    });
  }

  __device__ __forceinline__ void write(const Tables<T>& tables, int table) {
    for_each_pair(tables, table, [&](Tiles& tiles, T* even, T* odd) {
      Pack two[2];
      part(tiles, two);
      store(even, two[0]);
      store(odd, two[1]);
    });
  }

 private:
  /// Visits this lane's pairs of rows that exist. A table has an even number of rows.
  template <class Visit>
  __device__ __forceinline__ void for_each_pair(const Tables<T>& tables, int table, Visit visit) {
    const Sliced& layout = tables.layout;
    // A table of one slice may be narrower than the tiles.
    const int stride = kSlices > 1 || kTiles > 1 || sizeof(T) == 8 ? kSlice : layout.slice;
    const int nu = first_nu() + lane_index() % 4 * 2;
    const int pack = lane_index() / 4;
    T* const first = tables.data + std::int64_t{table} * layout.size() +
                     ((first_slice() * layout.rows + nu) * stride + pack * 2 * kTiles);
#pragma unroll
    for (int n = 0; n < kSlices; ++n) {
      T* const rows = first + n * layout.rows * stride;
#pragma unroll
      for (int octet = 0; octet < kOctetsInPass; ++octet) {
        if (nu + octet * kOctet >= layout.rows || (first_slice() + n) >= layout.slices || pack * 2 * kTiles >= stride) continue;
        visit(slice[n][octet], rows + octet * kOctet * stride, rows + (octet * kOctet + 1) * stride);
      }
    }
  }
};

}  // namespace halo::hipnn::gpu
