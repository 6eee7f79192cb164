// Registers the kernel as gaussian::energy. Torch's stable interface compiles in seconds, and the
// library then works with later versions of Torch too.
#include "gaussian.h"

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

using torch::stable::contiguous;
using torch::stable::Tensor;

Tensor energy(Tensor species, Tensor receivers, Tensor vectors, double epsilon, double sigma) {
  receivers = contiguous(receivers);
  vectors = contiguous(vectors);
  Tensor result = torch::stable::new_zeros(vectors, {species.size(0)});
  const Gaussian gaussian{receivers.size(0),
                          vectors.const_data_ptr<double>(),
                          receivers.const_data_ptr<std::int64_t>(),
                          epsilon,
                          sigma,
                          result.mutable_data_ptr<double>()};
#ifdef USE_CUDA
  if (vectors.is_cuda()) {
    // Torch's current stream is the one that LAMMPS works on.
    void* stream = nullptr;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(vectors.get_device_index(), &stream));
    STD_TORCH_CHECK(add_on_gpu(gaussian, vectors.get_device_index(), stream), "launch failed");
    return result;
  }
#endif
  for (std::int64_t edge = 0; edge < gaussian.edges; ++edge) {
    gaussian.energy[gaussian.receivers[edge]] += gaussian.term(edge);
  }
  return result;
}

STABLE_TORCH_LIBRARY(gaussian, m) {
  m.def(
      "energy(Tensor species, Tensor receivers, Tensor vectors, float epsilon, float sigma) -> "
      "Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(gaussian, CPU, m) {
  m.impl("energy", TORCH_BOX(&energy));
}

#ifdef USE_CUDA
STABLE_TORCH_LIBRARY_IMPL(gaussian, CUDA, m) {
  m.impl("energy", TORCH_BOX(&energy));
}
#endif
