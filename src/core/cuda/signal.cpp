#include "core/cuda/signal.h"

#include <chrono>

namespace halo::cuda {

void Signal::wait(cudaStream_t stream) const {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kPatience(50);
  Clock::time_point last_asked = Clock::now();
  while (__atomic_load_n(raised_.data(), __ATOMIC_ACQUIRE) != number_) {
    if (Clock::now() - last_asked < kPatience) continue;
    // After a fault no signal comes.
    const cudaError_t status = cudaStreamQuery(stream);
    if (status != cudaErrorNotReady) return check(status, "waiting for the GPU");
    last_asked = Clock::now();
  }
}

}  // namespace halo::cuda
