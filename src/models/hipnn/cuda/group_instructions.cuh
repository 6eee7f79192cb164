// Instructions that warps share: barriers in shared memory, and the products of a *warpgroup* of
// four warps. Each has a plainer form for the GPUs that lack Hopper's.
#pragma once

#include <cstdint>

#include "models/hipnn/cuda/instructions.cuh"

namespace halo::hipnn::gpu::ptx {

/// Counts arrivals, in rounds of alternating parity.
class Barrier {
 public:
#if __CUDA_ARCH__ >= 900
  static constexpr int kArrivalsOfCopy = 1;
#else
  static constexpr int kArrivalsOfCopy = 32;
#endif

  __device__ __forceinline__ void start(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  }

  __device__ __forceinline__ void arrive() {
    asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" ::"r"(address())
                 : "memory");
  }

  /// A whole warp calls it, to copy from global to shared memory.
  template <class Item>
  __device__ __forceinline__ void arrive_after_copy(Item& to, const Item& from) {
    constexpr int kBytes = sizeof(Item);
    const unsigned lane = threadIdx.x % 32;
#if __CUDA_ARCH__ >= 900
    if (lane == 0) {
      asm volatile(
          "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %3;"
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, "
          "[%0];" ::"r"(address()),
          "r"(shared_address(&to)), "l"(&from), "n"(kBytes)
          : "memory");
    }
#else
#pragma unroll 4
    for (unsigned k = lane; k < kBytes / 16; k += 32) {
      start_copy(reinterpret_cast<int4*>(&to) + k, reinterpret_cast<const int4*>(&from) + k, true);
    }
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address()) : "memory");
#endif
    __syncwarp();
  }

  /// Waits for the end of the round with this parity. The one before the first has ended.
  __device__ __forceinline__ void wait(int parity) const {
#if __CUDA_ARCH__ >= 900
#define HALO_POLL "try_wait"
#else
#define HALO_POLL "test_wait"
#endif
    asm volatile("{.reg .pred ended; again: mbarrier." HALO_POLL
                 ".parity.shared.b64 ended, [%0], %1; @!ended bra again;}" ::"r"(address()),
                 "r"(parity)
                 : "memory");
#undef HALO_POLL
  }

 private:
  __device__ __forceinline__ unsigned address() const {
    return shared_address(&state_);
  }

  std::uint64_t state_;
};

__device__ __forceinline__ void begin_group_products() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#endif
}

/// sum[16][16 kTiles] = a[16][16] b, plus `sum` if it `adds`, for each warp of a warpgroup. b lies
/// in shared memory, as [2 kTiles][2] squares of 8 columns by 8 halves.
template <int kTiles>
__device__ __forceinline__ void start_group_product(float* sum, const uint4& a, const void* b,
                                                    bool adds) {
  constexpr int kTileBytes = 512;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // The address, and the squares' strides along the depth and along the columns, in 16 bytes.
  const std::uint64_t matrix = shared_address(b) / 16 + (8U << 16) | std::uint64_t{16} << 32;
#define HALO_TILE(n)                                                                  \
  "+f"(sum[8 * n]), "+f"(sum[8 * n + 1]), "+f"(sum[8 * n + 2]), "+f"(sum[8 * n + 3]), \
      "+f"(sum[8 * n + 4]), "+f"(sum[8 * n + 5]), "+f"(sum[8 * n + 6]), "+f"(sum[8 * n + 7])
#define HALO_WGMMA(columns, sums, operands, flag, ...)                               \
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, " flag                           \
               ", 0;"                                                                \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" sums \
               "}, " operands ", adds, 1, 1, 0;}"                                    \
               : __VA_ARGS__                                                         \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(matrix), "r"(adds ? 1 : 0))
#define HALO_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define HALO_16 HALO_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define HALO_32 \
  HALO_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
  constexpr int kNow = kTiles >= 4 ? 4 : kTiles >= 2 ? 2 : 1;
  if constexpr (kNow == 4) {
    HALO_WGMMA(64, HALO_32, "{%32, %33, %34, %35}, %36", "%37", HALO_TILE(0), HALO_TILE(1),
               HALO_TILE(2), HALO_TILE(3));
  } else if constexpr (kNow == 2) {
    HALO_WGMMA(32, HALO_16, "{%16, %17, %18, %19}, %20", "%21", HALO_TILE(0), HALO_TILE(1));
  } else {
    HALO_WGMMA(16, HALO_8, "{%8, %9, %10, %11}, %12", "%13", HALO_TILE(0));
  }
#undef HALO_TILE
#undef HALO_WGMMA
#undef HALO_8
#undef HALO_16
#undef HALO_32
#else
  constexpr int kNow = 1;
  const uint4 tile = load_tile(shared_address(b) + threadIdx.x % 32 * 16);
#pragma unroll
  for (int k = 0; k < 8 && !adds; ++k) sum[k] = 0;
  multiply_halves(sum, a, tile.x, tile.y);
  multiply_halves(sum + 4, a, tile.z, tile.w);
#endif
  if constexpr (kTiles > kNow) {
    start_group_product<kTiles - kNow>(sum + 8 * kNow, a,
                                       static_cast<const char*>(b) + kNow * kTileBytes, adds);
  }
}

/// The sums may be read only after this.
template <int N>
__device__ __forceinline__ void finish_group_products([[maybe_unused]] float* sum) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (int k = 0; k < N; ++k) asm volatile("" : "+f"(sum[k])::"memory");
#endif
}

}  // namespace halo::hipnn::gpu::ptx
