// Lets one formula compile for the host and for the device.
#pragma once

#ifdef __CUDACC__
#define HALO_INLINE __host__ __device__ __forceinline__
#else
#define HALO_INLINE inline __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__) || defined(__clang__)
#define HALO_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define HALO_UNROLL
#else
#define HALO_UNROLL _Pragma("GCC unroll 32")
#endif

namespace halo {

template <class T>
struct Vec3 {
  T x, y, z;
};

template <class T>
HALO_INLINE T dot(const Vec3<T>& a, const Vec3<T>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

}  // namespace halo
