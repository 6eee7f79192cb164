#include "gaussian.h"

// A thread for each edge.
__global__ void add_terms(Gaussian gaussian) {
  const std::int64_t edge = static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (edge >= gaussian.edges) return;
  atomicAdd(gaussian.energy + gaussian.receivers[edge], gaussian.term(edge));
}

bool add_on_gpu(const Gaussian& gaussian, int device, void* stream) {
  cudaSetDevice(device);
  add_terms<<<gaussian.edges / 256 + 1, 256, 0, static_cast<cudaStream_t>(stream)>>>(gaussian);
  return cudaGetLastError() == cudaSuccess;
}
