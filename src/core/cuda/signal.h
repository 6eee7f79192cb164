// Tells the host that a kernel has done its work. An event would keep the next kernel from starting
// early, and the host would hear of it later.
#pragma once

#include "core/cuda/runtime.h"
#include "core/cuda/signal_view.h"

namespace halo::cuda {

class Signal {
 public:
  Signal() { *raised_.reserve(1) = 0; }

  /// For one launch, which must not be empty or recorded. Such launches must not overlap.
  SignalView next() { return {ended_.data(), raised_.data(), ++number_}; }
  /// Waits for the last of them, which is queued on `stream`.
  void wait(cudaStream_t stream) const;

 private:
  DeviceBuffer<unsigned> ended_{std::vector<unsigned>(1)};
  Buffer<unsigned> raised_{kPinnedMemory};
  unsigned number_ = 0;
};

}  // namespace halo::cuda
