// Launches with much shared memory, and launches that start early.
#pragma once

#include <algorithm>

#include "core/cuda/warp.cuh"

namespace halo::cuda {

/// The two halves of `await_turn`. Once all thread blocks have called the second, or ended, the
/// next kernel may start. A kernel that calls them apart must have some thread call the first, so
/// that kernels end in their order.
__device__ __forceinline__ void await_last_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// See `launch_early`. In a kernel that has it, every thread block calls it, also one without work.
__device__ __forceinline__ void await_turn() {
  await_last_kernel();
  let_next_kernel_start();
}

/// In its place, for a kernel that needs nothing of the one before it. Only a spare thread block at
/// the end of the grid waits.
__device__ __forceinline__ void run_beside() {
  let_next_kernel_start();
  if (blockIdx.x + 1 == gridDim.x) await_last_kernel();
}

/// For `run_beside`. An empty grid stays empty.
inline dim3 with_spare_block(dim3 blocks, bool is_wanted = true) {
  if (is_wanted && blocks.x > 0) ++blocks.x;
  return blocks;
}

/// Whether this build's kernels have `await_turn` on this GPU. Graphs know of it from CUDA 12.3 on.
inline bool can_launch_early(const void* any_kernel) {
  static const bool can = [&] {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, any_kernel), "asking about a kernel");
    return CUDART_VERSION >= 12030 && attributes.ptxVersion >= 90;
  }();
  return can;
}

/// The shared memory that a kernel with dynamic shared memory declares besides, at most.
constexpr int kMostDeclared = 6 << 10;

template <class Kernel>
void reserve_shared(Kernel kernel, int bytes) {
  constexpr int kUnasked = 32 << 10;  // beside what a kernel declares
  if (bytes <= kUnasked) return;
  // The most, since a kernel's recorded launches share this limit.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             std::max(bytes, most_shared_bytes() - kMostDeclared)),
        "reserving shared memory");
}

/// As `launch`, for a kernel that may need more shared memory than it gets without asking.
template <class... Parameters, class... Arguments>
void launch_with_shared(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
                        const Arguments&... arguments) {
  reserve_shared(kernel, grid.shared_bytes);
  launch(kernel, grid, stream, arguments...);
}

/// The same, for a kernel that may start while the one before it still runs. Until it calls
/// `await_turn` it must write nothing, and read only what was written before the last kernel that
/// called `await_turn` itself. Like any launch, this one is taken to leave no old lines in L1.
/// Kernels that depend on a large L1 are slower this way, after one that takes much shared memory.
template <class... Parameters, class... Arguments>
void launch_early(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
                  const Arguments&... arguments) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0) return;
  reserve_shared(kernel, grid.shared_bytes);
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      grid.blocks,
      dim3(grid.threads),
      static_cast<std::size_t>(grid.shared_bytes),
      stream,
      &early,
      can_launch_early(reinterpret_cast<const void*>(kernel)) ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace halo::cuda
