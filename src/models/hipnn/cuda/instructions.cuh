// The instructions that CUDA C++ has no word for. In a warp's matrix product, lane 4 g + t holds
// the sums of the rows g and g + 8 for the columns 2 t and 2 t + 1, in that order. The PTX manual,
// under "mma", has the operands' layouts.
#pragma once

#include <cuda_runtime.h>

namespace halo::hipnn::gpu::ptx {

/// sum[16][8] += a[16][8] b[8][8]. Like the next, it truncates as it adds.
__device__ __forceinline__ void multiply_tf32(float (&sum)[4], const unsigned (&a)[4],
                                              const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/// The same with half the depth: a[16][4] b[4][8].
__device__ __forceinline__ void multiply_tf32(float (&sum)[4], unsigned a_upper, unsigned a_lower,
                                              unsigned b) {
  asm("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a_upper), "r"(a_lower), "r"(b));
}

/// sum[8][8] += a[8][4] b[4][8], of which a lane holds two sums.
__device__ __forceinline__ void multiply_doubles(double* sum, double a, double b) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+d"(sum[0]), "+d"(sum[1])
      : "d"(a), "d"(b));
}

/// sum[16][8] += a[16][16] b[16][8], with two values in each word.
__device__ __forceinline__ void multiply_halves(float* sum, const uint4& a, unsigned b_first,
                                                unsigned b_second) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_first), "r"(b_second));
}

/// sum[16][8] += a[16][8] b[8][8], laid out as in `multiply_tf32`. Hopper does it twice as fast in
/// one instruction.
__device__ __forceinline__ void multiply_doubles(double (&sum)[4], const double (&a)[4],
                                                 const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
#pragma unroll
  for (int k = 0; k < 4; ++k) multiply_doubles(sum + k % 2 * 2, a[k], b[k / 2]);
#endif
}

__device__ __forceinline__ unsigned shared_address(const void* place) {
  return static_cast<unsigned>(__cvta_generic_to_shared(place));
}

/// Reads four squares of 8 by 8 halves, as `multiply_halves` takes them. Each lane names one row.
__device__ __forceinline__ uint4 load_tile(unsigned address) {
  uint4 a;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
               : "r"(address)
               : "memory");
  return a;
}

/// Starts copying 16 bytes to shared memory, or zeros where `from` is not to be read.
__device__ __forceinline__ void start_copy(void* to, const void* from, bool is_read) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(is_read ? 16 : 0)
               : "memory");
}

/// Waits for this thread's copies.
__device__ __forceinline__ void finish_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

/// x as the tensor cores take it. Being volatile, it stays inside its loop, where it is cheaper to
/// repeat than to keep in a register.
__device__ __forceinline__ float cut_to_tf32(float x) {
  asm volatile("and.b32 %0, %0, 0xffffe000;" : "+f"(x));
  return x;
}

/// threadIdx.x. For the same reason, what follows from it stays where it is used.
__device__ __forceinline__ unsigned thread_here() {
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

/// Reads global memory without taking room in L1.
__device__ __forceinline__ int4 load_past_l1(const int4* from) {
  int4 x;
  asm volatile("ld.global.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "l"(from));
  return x;
}

__device__ __forceinline__ int2 load_past_l1(const int2* from) {
  int2 x;
  asm volatile("ld.global.L1::no_allocate.v2.b32 {%0, %1}, [%2];"
               : "=r"(x.x), "=r"(x.y)
               : "l"(from));
  return x;
}

/// Reads `count` values that the kernel does not change, or leaves x as it is. Written as a branch,
/// it would cost a copy of every register.
__device__ __forceinline__ void load_if(bool reads, const float* from, float (&x)[4],
                                        int count = 4) {
  if (count == 2) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p ld.global.nc.v2.f32 {%0, %1}, [%2];}"
                 : "+f"(x[0]), "+f"(x[1])
                 : "l"(from), "r"(reads ? 1 : 0));
    return;
  }
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4];}"
      : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3])
      : "l"(from), "r"(reads ? 1 : 0));
}

__device__ __forceinline__ void load_if(bool reads, const double* from, double (&x)[2],
                                        int /*count*/ = 2) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p ld.global.nc.v2.f64 {%0, %1}, [%2];}"
               : "+d"(x[0]), "+d"(x[1])
               : "l"(from), "r"(reads ? 1 : 0));
}

/// Writes global memory in one instruction, which the compiler would at times take apart.
__device__ __forceinline__ void store_whole(float* to, const float (&x)[4]) {
  asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(x[0]), "f"(x[1]),
               "f"(x[2]), "f"(x[3])
               : "memory");
}

/// first + row stride, in one instruction.
template <class T>
__device__ __forceinline__ T* row_in(T* first, int row, int stride) {
  T* place;
  asm("mad.wide.s32 %0, %1, %2, %3;"
      : "=l"(place)
      : "r"(row), "r"(stride * static_cast<int>(sizeof(T))), "l"(first));
  __builtin_assume(__isGlobal(place));
  return place;
}

__device__ __forceinline__ void prefetch_to_l2(const void* place) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(place));
}

}  // namespace halo::hipnn::gpu::ptx
