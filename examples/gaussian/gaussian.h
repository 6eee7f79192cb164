// energy[j] = sum over the edges (i, j) of epsilon exp(-(r / sigma)^2). It knows nothing of ranks.
#pragma once

#include <cmath>
#include <cstdint>

struct Gaussian {
  std::int64_t edges;
  const double* vectors;          // [edges][3]
  const std::int64_t* receivers;  // [edges]
  double epsilon;
  double sigma;
  double* energy;  // [rows], zero at first

#ifdef __CUDACC__
  __device__
#endif
      double
      term(std::int64_t edge) const {
    const double* d = vectors + 3 * edge;
    return epsilon * exp(-(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]) / (sigma * sigma));
  }
};

// Returns whether the kernel was launched.
bool add_on_gpu(const Gaussian& gaussian, int device, void* stream);
