#include "core/cuda/signal.h"

#include <chrono>

#include "core/error.h"

namespace halo::cuda {

void Signal::wait(cudaStream_t stream) const {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kPatience(50);
  Clock::time_point last_asked = Clock::now();
  const auto is_raised = [&] {
    return __atomic_load_n(raised_.data(), __ATOMIC_ACQUIRE) == number_;
  };
  while (!is_raised()) {
    if (Clock::now() - last_asked < kPatience) continue;
    // After a fault no signal comes.
    const cudaError_t status = cudaStreamQuery(stream);
    if (status != cudaErrorNotReady) check(status, "waiting for the GPU");
    if (status == cudaSuccess && !is_raised()) throw Error("a GPU kernel ended without its signal");
    last_asked = Clock::now();
  }
}

}  // namespace halo::cuda
